import { GraphiQL } from "graphiql";
import { createRef } from "react";
import { createRoot } from "react-dom/client";
import { FitEditors } from "./editors.js";
import { examples } from "./examples.js";
import { ReplyFooter } from "./footer.jsx";
import { RecordRuns } from "./history.js";
import { linkedRequest, OpenLinkedRequest, ShareButton } from "./links.jsx";
import { EXAMPLES_PLUGIN, HISTORY_PLUGIN } from "./panels.jsx";
import { RunShortcut } from "./shortcut.js";
import { saveTabs, storage } from "./storage.js";
import { KeepClosedTabs, RevealOpenTab } from "./tabs.js";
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
    <a className="gateway-board" href="board/">
      Board
    </a>
    {root.dataset.authenticates === "true" && <TokenField />}
  </>
);

// GraphiQL's own are left out. Query Builder and History lose work, and Collections saves headers.
const plugins = [{ ...EXAMPLES_PLUGIN, sessionActions: ShareButton }, HISTORY_PLUGIN];
const beforeClosingTab = createRef();

createRoot(root).render(
  <GraphiQL
    brand={brand}
    transport={transport}
    storage={storage}
    plugins={plugins}
    shouldPersistHeaders={false}
    defaultTabs={examples.map(({ query }) => ({ query }))}
    defaultEditorToolsVisibility={linkedRequest()?.variables ? "variables" : undefined}
    confirmCloseTab={(index) => beforeClosingTab.current(index)}
    onTabChange={saveTabs} // GraphiQL's own save waits half a second, which a reload can cut short
  >
    <FitEditors />
    <KeepClosedTabs ref={beforeClosingTab} />
    <OpenLinkedRequest />
    <RecordRuns />
    <RetrySchema />
    <RevealOpenTab />
    <RunShortcut />
    <GraphiQL.Footer>
      <ReplyFooter />
    </GraphiQL.Footer>
  </GraphiQL>,
);
