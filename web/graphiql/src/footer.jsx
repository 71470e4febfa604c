// What stands under the reply in both views: its errors, warnings and coverage, and the state of a subscription.
import { pick, useGraphiQL } from "@graphiql/react";
import { formatResult } from "@graphiql/toolkit";
import { useEffect, useMemo, useState } from "react";

function useResponseText() {
  const editor = useGraphiQL((state) => state.responseEditor);
  const [text, setText] = useState("");
  useEffect(() => {
    if (!editor) return;
    setText(editor.getValue());
    const listener = editor.onDidChangeModelContent(() => setText(editor.getValue()));
    return () => listener.dispose();
  }, [editor]);
  return text;
}

/** Yields a sentence for each answer in `value`, at any depth, that the ledger does not wholly cover. */
function* incompleteAnswers(value, path = []) {
  if (typeof value !== "object" || value === null) return;
  if (value.coverage?.complete === false) {
    yield `${path.join(".")} is incomplete: ${value.reason ?? "the ledger may have missed part of the period."}`;
  }
  for (const [key, part] of Object.entries(value)) {
    yield* incompleteAnswers(part, Array.isArray(value) ? path : [...path, key]);
  }
}

function Notices({ reply, isTable }) {
  const { data, errors = [], extensions = {} } = reply;
  const { warnings = [], stalePlanes } = extensions;
  const notices = [
    ...errors.map(({ message, path }) => ({ kind: "Error", text: path ? `${path.join(".")}: ${message}` : message })),
    ...warnings.map(({ message }) => ({ kind: "Warning", text: message })),
    ...[...new Set(incompleteAnswers(data))].map((text) => ({ kind: "Warning", text })),
  ];
  if (stalePlanes) {
    notices.push({ kind: "Warning", text: `The data of these planes may be out of date: ${stalePlanes.join(", ")}.` });
  }
  if (isTable && data) {
    notices.push({ kind: "Note", text: "The table may leave out some fields of this reply. JSON shows them all." });
  }
  return (
    <ul className="gateway-notices" aria-label="Errors and warnings" aria-live="polite">
      {notices.map(({ kind, text }, index) => (
        <li key={index} data-kind={kind}>
          <strong>{kind}</strong> {text}
        </li>
      ))}
    </ul>
  );
}

function describeSubscription(isRunning, events) {
  const count = events?.count ?? 0;
  const received = `${count.toLocaleString("en")} ${count === 1 ? "event" : "events"}`;
  if (isRunning) return `Running, with ${received} so far. Leaving this tab stops it.`;
  return events ? `Stopped after ${received}. Press Run to start again.` : "Not running. Press Run to start.";
}

function Subscription({ isRunning, events }) {
  return (
    <section className="gateway-subscription" aria-label="Subscription">
      <p data-running={isRunning}>{describeSubscription(isRunning, events)}</p>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: the list scrolls, so the keyboard must reach it */}
      <ol aria-label="Recent events" tabIndex={0}>
        {events?.recent.map(({ number, receivedAt, body }) => (
          <li key={number}>
            <time dateTime={receivedAt.toISOString()}>{receivedAt.toLocaleTimeString("en-GB")}</time>{" "}
            <code>{JSON.stringify(body.errors || body.extensions ? body : Object.values(body.data)[0])}</code>
          </li>
        ))}
      </ol>
    </section>
  );
}

function showsSubscription({ operations = [], operationName }) {
  const active = operations.find(({ name }) => name?.value === operationName) ?? operations[0];
  return active?.operation === "subscription";
}

function runsSubscription({ subscription, executingOperation }) {
  return Boolean(subscription) && executingOperation?.operation === "subscription"; // a query sets `subscription` too
}

export function ReplyFooter() {
  const { lastResponse, responseView } = useGraphiQL(pick("lastResponse", "responseView"));
  const isRunning = useGraphiQL(runsSubscription);
  const isSubscription = useGraphiQL(showsSubscription);
  const text = useResponseText();

  // GraphiQL draws the table and the HTTP status from the last response, even when a later run got none.
  // app.css hides both when they belong to an earlier run.
  const isCurrent = useMemo(
    () => Boolean(lastResponse) && formatResult(lastResponse.body) === text,
    [lastResponse, text],
  );
  const reply = isCurrent ? lastResponse.body : JSON.parse(text || "{}");
  const events = isCurrent ? lastResponse.events : undefined;

  return (
    <div className="gateway-footer" data-response-is-current={isCurrent}>
      <Notices reply={reply} isTable={responseView === "table"} />
      {(isRunning || events || isSubscription) && <Subscription isRunning={isRunning} events={events} />}
    </div>
  );
}
