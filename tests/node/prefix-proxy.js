// node prefix-proxy.js URL PREFIX: serves URL under PREFIX, which it strips as an ingress would.
import http from "node:http";

const [upstream, prefix] = process.argv.slice(2);

function forward({ url, method, headers }) {
  const path = url.startsWith(`${prefix}/`) ? url.slice(prefix.length) : "/outside-the-prefix";
  return http.request(upstream + path, { method, headers });
}

const server = http.createServer((request, response) => {
  const relay = (reply) => reply.pipe(response.writeHead(reply.statusCode, reply.headers));
  request.pipe(
    forward(request)
      .on("response", relay)
      .on("error", () => response.destroy()),
  );
});
server.on("upgrade", (request, socket) => {
  const splice = (reply, upstreamSocket) => {
    const headers = Object.entries(reply.headers).map(([name, value]) => `${name}: ${value}\r\n`);
    socket.write(`HTTP/1.1 101 Switching Protocols\r\n${headers.join("")}\r\n`);
    socket
      .on("error", () => upstreamSocket.destroy())
      .pipe(upstreamSocket)
      .pipe(socket);
  };
  forward(request).on("upgrade", splice).end();
});
server.listen(process.env.PORT, "127.0.0.1");
