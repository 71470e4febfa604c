import { HISTORY_PLUGIN } from "@graphiql/plugin-history";
import { QUERY_BUILDER_PLUGIN } from "@graphiql/plugin-query-builder";
import { useGraphiQLActions } from "@graphiql/react";
import { GraphiQL } from "graphiql";
import { useRef } from "react";
import { createRoot } from "react-dom/client";
import { storage } from "./storage.js";
import { setToken, transport } from "./transport.js";
import "graphiql/style.css";
import "./app.css";

const TYPING_PAUSE_MS = 300;
const root = document.getElementById("graphiql");
const asset = (name) => new URL(name, import.meta.url).href;

globalThis.MonacoEnvironment = {
  getWorker(_, language) {
    const name = ["json", "graphql"].includes(language) ? language : "editor";
    return new Worker(asset(`${name}.worker.js`), { type: "module" });
  },
};

function TokenField() {
  const { introspect } = useGraphiQLActions();
  const pause = useRef();

  function onChange(event) {
    setToken(event.target.value);
    clearTimeout(pause.current);
    pause.current = setTimeout(introspect, TYPING_PAUSE_MS); // the schema, too, needs the token
  }

  return (
    <input
      className="gateway-token"
      type="password"
      autoComplete="off"
      aria-label="Bearer token"
      placeholder="Paste a bearer token to begin"
      title="Sent with every request. Forgotten when this page is closed or reloaded."
      onChange={onChange}
    />
  );
}

const brand = (
  <>
    <img className="graphiql-top-bar-logo" src={asset("icon.svg")} alt="" />
    <span className="gateway-name">gitops-gateway</span>
    {root.dataset.authenticates === "true" && <TokenField />}
  </>
);

createRoot(root).render(
  <GraphiQL
    brand={brand}
    transport={transport}
    storage={storage}
    plugins={[HISTORY_PLUGIN, QUERY_BUILDER_PLUGIN]} // not Collections, which saves headers
    shouldPersistHeaders={false}
    defaultTabs={EXAMPLES.map((query) => ({ query }))}
  />,
);
