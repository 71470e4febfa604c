// Loaded before each Node.js program of the tests, so that telemetry left on is a failure and not a request.
import net from "node:net";

const connect = net.Socket.prototype.connect;

net.Socket.prototype.connect = function (...given) {
  const [first, second] = given.flat();
  const host = (typeof first === "object" ? first.host : typeof second === "string" && second) || "localhost";
  if (!["127.0.0.1", "::1", "localhost"].includes(host)) {
    console.error(`Stopped before connecting to ${host}, which is not loopback.`);
    process.exit(1);
  }
  return connect.apply(this, given);
};
