import { HistoryStore } from "@graphiql/plugin-history";
import { QUERY_BUILDER_PLUGIN } from "@graphiql/plugin-query-builder";
import { GraphiQL } from "graphiql";
import { createRoot } from "react-dom/client";
import { FitEditors } from "./editors.js";
import { EXAMPLES_PLUGIN, examples } from "./examples.jsx";
import { ReplyFooter } from "./footer.jsx";
import { HISTORY } from "./history.jsx";
import { linkedRequest, OpenLinkedRequest, ShareButton } from "./links.jsx";
import { RunShortcut } from "./shortcut.js";
import { HISTORY_LENGTH, saveTabs, storage } from "./storage.js";
import { RevealOpenTab } from "./tabs.js";
import { RetrySchema, TokenField } from "./token.jsx";
import { transport } from "./transport.js";
import "graphiql/style.css";
import "./app.css";

const root = document.getElementById("graphiql");
const asset = (name) => new URL(name, import.meta.url).href;

globalThis.MonacoEnvironment = {
  getWorker(_, language) {
    const name = ["json", "graphql"].includes(language) ? language : "editor";
    return new Worker(asset(`${name}.worker.js`), { type: "module" });
  },
};

const brand = (
  <>
    <img className="graphiql-top-bar-logo" src={asset("icon.svg")} alt="" />
    <span className="gateway-name">gitops-gateway</span>
    {root.dataset.authenticates === "true" && <TokenField />}
  </>
);

const plugins = [{ ...EXAMPLES_PLUGIN, sessionActions: ShareButton }, HISTORY, QUERY_BUILDER_PLUGIN];

createRoot(root).render(
  <GraphiQL
    brand={brand}
    transport={transport}
    storage={storage}
    plugins={plugins} // not Collections, which saves headers
    shouldPersistHeaders={false}
    defaultTabs={examples.map(({ query }) => ({ query }))}
    defaultEditorToolsVisibility={linkedRequest()?.variables ? "variables" : undefined}
    onTabChange={saveTabs} // GraphiQL's own save waits half a second, which a reload can cut short
  >
    <HistoryStore maxHistoryLength={HISTORY_LENGTH}>{null}</HistoryStore>
    <FitEditors />
    <OpenLinkedRequest />
    <RetrySchema />
    <RevealOpenTab />
    <RunShortcut />
    <GraphiQL.Footer>
      <ReplyFooter />
    </GraphiQL.Footer>
  </GraphiQL>,
);
