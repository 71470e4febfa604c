import { createTransport } from "@graphiql/toolkit";
import { createClient } from "graphql-ws";

const url = location.origin + location.pathname;

// The token lives in this variable and nowhere else, so it goes when the page does.
let token = "";

export function setToken(pasted) {
  token = pasted.trim().replace(/^bearer\s+/i, "");
}

// A socket for each subscription, so that each uses the token of its own moment.
function subscriptionClient(connectionParams) {
  return {
    iterate(request) {
      // No retries: a quiet reconnection would hide that events were missed.
      const client = createClient({ url: url.replace("http", "ws"), connectionParams, retryAttempts: 0 });
      const events = client.iterate(request);
      return { next: () => events.next().catch(explain), return: () => events.return() };
    },
  };
}

// graphql-ws rejects with a list of GraphQL errors or with a socket event, and GraphiQL shows neither well.
function explain(failure) {
  if (Array.isArray(failure)) throw failure[0];
  if (!(failure instanceof Event)) throw failure;
  const reason = failure.reason || "the connection was lost";
  throw { message: `The subscription has ended: ${reason}` };
}

function transportFor(typed = {}) {
  const headers = token ? { authorization: `Bearer ${token}` } : {};
  new Headers(typed).forEach((value, name) => (headers[name] = value));
  return createTransport({
    url,
    headers,
    supportedMethods: ["POST"], // a GET would put the query in the URL
    enableIncrementalDelivery: false,
    subscriptionClient: subscriptionClient(headers),
  });
}

export const transport = { ...transportFor(), send: (request) => transportFor(request.headers).send(request) };
