// The history: three lists of requests in localStorage, oldest first. An entry never has headers, which may hold a token.
//
// No window keeps a copy. Each change reads a list and writes it back, so it keeps what other windows did.
import { useGraphiQL, useGraphiQLPluginContext } from "@graphiql/react";
import { useEffect } from "react";
import { exampleName } from "./examples.js";

export const RUNS = { name: "queries", most: 20 };
export const CLOSED = { name: "closed", most: 20 };
export const FAVORITES = { name: "favorites", most: Number.POSITIVE_INFINITY };

const CHANGED = "gateway:history"; // the browser's `storage` event tells only the other windows

const isSame = (one, other) => one.query === other.query && (one.variables ?? "") === (other.variables ?? "");
const without = (list, request) => entries(list).filter((entry) => !isSame(entry, request));

export function entries({ name }) {
  try {
    return JSON.parse(localStorage.getItem(`graphiql:${name}`))[name].filter(({ query }) => typeof query === "string");
  } catch {
    return []; // absent, or damaged text that the next save replaces
  }
}

/** Returns whether the list was saved. A full storage must not stop the editor. */
function save({ name, most }, requests) {
  try {
    localStorage.setItem(`graphiql:${name}`, JSON.stringify({ [name]: requests.slice(-most) }));
  } catch (error) {
    console.warn("The history could not be saved.", error);
    return false;
  }
  dispatchEvent(new Event(CHANGED));
  return true;
}

/** Makes the request the newest of the list, and returns whether it was saved. */
function add(list, { query, variables, operationName, label }) {
  const entry = { query: query ?? "", variables: variables ?? "", operationName, label };
  return save(list, [...without(list, entry), entry]);
}

export const isFavorite = (request) => entries(FAVORITES).some((entry) => isSame(entry, request));

/** A former favourite joins the runs, so that a slip of the hand can be undone. */
export function toggleFavorite(request) {
  if (!isFavorite(request)) add(FAVORITES, request);
  else if (add(RUNS, request)) save(FAVORITES, without(FAVORITES, request));
}

/** Adds a tab to the closed ones, unless it holds no work. Returns false if its work could not be saved. */
export function keepClosedTab(tab) {
  const isOwnQuery = tab.query?.trim() && !exampleName(tab.query);
  return isOwnQuery || tab.variables?.trim() ? add(CLOSED, tab) : true;
}

/** Calls `listener` after each change by any window, until the function that this returns is called. */
export function onHistoryChange(listener) {
  const stopper = new AbortController();
  for (const type of [CHANGED, "storage"]) addEventListener(type, listener, { signal: stopper.signal });
  return () => stopper.abort();
}

/** Adds each request to the runs as it is sent, except GraphiQL's own for the schema. */
export function RecordRuns() {
  const { transport } = useGraphiQLPluginContext();
  const variableEditor = useGraphiQL((state) => state.variableEditor);
  const schemaQueryName = useGraphiQL((state) => state.introspectionQueryName);

  useEffect(
    () =>
      transport.onBeforeSend((request) => {
        // The editor has the variables as they were typed, with their comments.
        if (request.operationName !== schemaQueryName) add(RUNS, { ...request, variables: variableEditor?.getValue() });
        return request;
      }),
    [transport, variableEditor, schemaQueryName],
  );

  return null;
}
