// The Examples panel. build.js defines EXAMPLES as the texts of the files in examples/.
import { PanelHeader, UnStyledButton } from "@graphiql/react";
import { getOperationAST, parse } from "graphql";
import { useOpenTab } from "./tabs.js";

/** An example is named after its operation, and the first paragraph of its comment describes it. */
function readExample(query) {
  const paragraph = query.match(/^(# .*\r?\n)*/)[0];
  return { query, name: getOperationAST(parse(query)).name.value, summary: paragraph.replace(/^# /gm, "") };
}

export const examples = EXAMPLES.map(readExample);

function Examples() {
  const openTab = useOpenTab();
  return (
    <section className="graphiql-side-panel-content">
      <PanelHeader title="Examples" subtitle="Each opens in a new tab." />
      <ul className="gateway-examples">
        {examples.map(({ query, name, summary }) => (
          <li key={name}>
            <UnStyledButton type="button" disabled={!openTab} onClick={() => openTab({ query })}>
              <strong>{name}</strong> <span>{summary}</span>
            </UnStyledButton>
          </li>
        ))}
      </ul>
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
