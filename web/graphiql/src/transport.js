// Sends GraphiQL's requests: queries and mutations by HTTP, subscriptions over a WebSocket.
import { createTransport, isAsyncIterable } from "@graphiql/toolkit";
import { createClient, TerminatedCloseEvent } from "graphql-ws";

export const url = location.origin + location.pathname;
const RECENT_EVENTS = 50;
const PING_SECONDS = 5;
const SILENCE_SECONDS = 15;

// The token lives in this variable and nowhere else, so it goes when the page does.
let token = "";

export function setToken(pasted) {
  token = pasted.trim().replace(/^bearer\s+/i, "");
}

/** Closes the client's socket once nothing has come for too long, not even a pong. A frozen server leaves it open. */
function endWhenSilent(client) {
  let deadline;
  function restart() {
    clearTimeout(deadline);
    deadline = setTimeout(client.terminate, SILENCE_SECONDS * 1000);
  }
  client.on("connecting", restart);
  client.on("message", restart);
  client.on("closed", () => clearTimeout(deadline));
}

// A socket for each subscription, so that each uses the token of its own moment.
function subscriptionClient(connectionParams) {
  return {
    iterate(request) {
      const client = createClient({
        url: url.replace("http", "ws"),
        connectionParams,
        keepAlive: PING_SECONDS * 1000,
        retryAttempts: 0, // a quiet reconnection would hide that events were missed
      });
      endWhenSilent(client);
      return client.iterate(request);
    },
  };
}

/** Turns what graphql-ws rejects with, which is a list of GraphQL errors or a socket event, into GraphQL errors. */
function subscriptionErrors(failure) {
  if (Array.isArray(failure)) return failure;
  const reason =
    failure instanceof TerminatedCloseEvent
      ? `the gateway has not answered for ${SILENCE_SECONDS} s`
      : failure.reason || failure.message || "the gateway cannot be reached";
  return [{ message: `The subscription has ended: ${reason}` }];
}

/**
 * Adds `events` to each response of a subscription: how many have come, and the recent ones, newest first.
 * GraphiQL keeps each tab's last response, so the events stay with their tab. A failure becomes the last response.
 */
function withRecentEvents(responses) {
  let events = { count: 0, recent: [] };

  async function next() {
    try {
      const { done, value } = await responses.next();
      if (done) return { done };
      const event = { number: events.count + 1, receivedAt: new Date(), body: value.body };
      events = { count: event.number, recent: [event, ...events.recent].slice(0, RECENT_EVENTS) };
      return { value: { ...value, events } };
    } catch (failure) {
      return { value: { ok: false, body: { errors: subscriptionErrors(failure) }, timing: {}, size: {}, events } };
    }
  }

  // Not a generator, whose `return` would wait for the next event before it closed the socket.
  return { [Symbol.asyncIterator]: () => ({ next, return: () => responses.return() }) };
}

// The failures below are plain objects, because GraphiQL prints an Error with its stack.

function requestHeaders(typed = {}) {
  try {
    const headers = new Headers(typed);
    if (token && !headers.has("authorization")) headers.set("authorization", `Bearer ${token}`);
    return Object.fromEntries(headers);
  } catch {
    throw { message: "Request not sent. The token or a header holds a character that HTTP does not allow." };
  }
}

function explainNoAnswer() {
  throw { message: `The gateway at ${url} cannot be reached. Check that it is running, then run again.` };
}

/** Replaces a reply that is not GraphQL, such as a proxy's error page, with a sentence. */
function explainOtherReply(response) {
  const isGraphQL =
    response.headers["content-type"]?.includes("json") && (response.body?.data || response.body?.errors);
  if (isGraphQL) return response;
  const message = `The reply, with HTTP status ${response.status}, is not GraphQL. A proxy may have answered in place of the gateway.`;
  return { ...response, ok: false, body: { errors: [{ message }] } };
}

function transportFor(headers) {
  return createTransport({
    url,
    headers,
    supportedMethods: ["POST"], // a GET would put the query in the URL
    enableIncrementalDelivery: false,
    subscriptionClient: subscriptionClient(headers),
  });
}

function send(request) {
  const sent = transportFor(requestHeaders(request.headers)).send(request);
  return isAsyncIterable(sent) ? withRecentEvents(sent) : sent.then(explainOtherReply, explainNoAnswer);
}

export const transport = { ...transportFor({}), send };
