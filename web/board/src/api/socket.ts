// The WebSocket on which the gateway reports changes.
import { type Client, createClient } from "graphql-ws";
import { authorization, ENDPOINT } from "./request";

const PING_MS = 5_000;
const PONG_MS = 10_000;
const LONGEST_PAUSE_MS = 10_000;

/** Opens a socket that reconnects for ever. It counts as closed once the gateway stops answering pings. */
export function openSocket(onChange: (isOpen: boolean) => void): Client {
  let deadline: number | undefined;
  const socket = createClient({
    url: ENDPOINT.replace("http", "ws"),
    connectionParams: authorization,
    lazy: false,
    keepAlive: PING_MS,
    connectionAckWaitTimeout: PONG_MS,
    retryAttempts: Number.POSITIVE_INFINITY,
    shouldRetry: () => true,
    retryWait(retries) {
      const pause = Math.min(500 * 2 ** retries, LONGEST_PAUSE_MS) * (1 + Math.random());
      return new Promise((resolve) => setTimeout(resolve, pause));
    },
    on: {
      connected: () => onChange(true),
      ping(isReceived) {
        if (!isReceived) deadline = setTimeout(() => socket.terminate(), PONG_MS);
      },
      pong: () => clearTimeout(deadline),
      closed() {
        clearTimeout(deadline);
        onChange(false);
      },
    },
  });
  return socket;
}
