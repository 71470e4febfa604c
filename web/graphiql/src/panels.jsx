// The Examples and History panels. Each lists requests that open in a new tab.
import { HistoryIcon, PanelHeader, StarFilledIcon, StarIcon, UnStyledButton } from "@graphiql/react";
import { useEffect, useReducer } from "react";
import { examples } from "./examples.js";
import { CLOSED, entries, FAVORITES, isFavorite, onHistoryChange, RUNS, toggleFavorite } from "./history.js";
import { useOpenTab } from "./tabs.js";

const SUMMARY_LENGTH = 120;

function OpenButton({ request, title, children }) {
  const openTab = useOpenTab();
  return (
    <UnStyledButton type="button" className="gateway-open" disabled={!openTab} onClick={() => openTab(request)}>
      <strong>{title}</strong> {children}
    </UnStyledButton>
  );
}

function Examples() {
  return (
    <section className="graphiql-side-panel-content">
      <PanelHeader title="Examples" subtitle="Each opens in a new tab." />
      <ul className="gateway-requests">
        {examples.map(({ query, name, summary }) => (
          <li key={name}>
            <OpenButton request={{ query }} title={name}>
              <span>{summary}</span>
            </OpenButton>
          </li>
        ))}
      </ul>
    </section>
  );
}

const summarize = (text) =>
  text
    .replace(/^\s*#.*/gm, "")
    .replace(/\s+/g, " ")
    .slice(0, SUMMARY_LENGTH);

function HistoryEntry({ request }) {
  const { query, variables, operationName, label } = request; // only 0.1.0 gave labels
  const title =
    label || operationName || query.match(/^\s*(?:query|mutation|subscription)\s+(\w+)/m)?.[1] || "Untitled";
  const isStarred = isFavorite(request);
  const Star = isStarred ? StarFilledIcon : StarIcon;
  return (
    <li>
      <OpenButton request={request} title={title}>
        <code>{summarize(query)}</code>
        {variables && <code>{summarize(variables)}</code>}
      </OpenButton>
      <UnStyledButton
        type="button"
        className="gateway-star"
        aria-label={`Favourite: ${title}`}
        aria-pressed={isStarred}
        onClick={() => toggleFavorite(request)}
      >
        <Star aria-hidden="true" />
      </UnStyledButton>
    </li>
  );
}

function HistoryList({ title, list, whenEmpty }) {
  const requests = entries(list).toReversed();
  if (requests.length === 0) return whenEmpty && <p>{whenEmpty}</p>;
  return (
    <>
      <h3>{title}</h3>
      <ul className="gateway-requests" aria-label={title}>
        {requests.map((request, index) => (
          <HistoryEntry key={index} request={request} />
        ))}
      </ul>
    </>
  );
}

function History() {
  const [, redraw] = useReducer((count) => count + 1, 0);
  useEffect(() => onHistoryChange(redraw), []);
  return (
    <section className="graphiql-side-panel-content">
      <PanelHeader title="History" subtitle="Each opens in a new tab." />
      <div className="gateway-history">
        <HistoryList title="Favourites" list={FAVORITES} />
        <HistoryList title="Runs" list={RUNS} whenEmpty="No queries run yet." />
        <HistoryList title="Closed tabs" list={CLOSED} />
      </div>
    </section>
  );
}

function ListIcon(props) {
  return (
    <svg
      aria-hidden="true"
      viewBox="0 0 24 24"
      fill="none"
      stroke="currentColor"
      strokeWidth="1.5"
      strokeLinecap="round"
      {...props}
    >
      <path d="M3 5h2M9 5h12M3 12h2M9 12h12M3 19h2M9 19h12" />
    </svg>
  );
}

export const EXAMPLES_PLUGIN = { title: "Examples", icon: ListIcon, content: Examples };
export const HISTORY_PLUGIN = { title: "History", icon: HistoryIcon, content: History };
