import { HISTORY_PLUGIN, History } from "@graphiql/plugin-history";
import { useGraphiQL } from "@graphiql/react";
import { useRef } from "react";
import { useOpenTab } from "./tabs.js";

const choosesEntry = (event) => event.target.closest(".graphiql-history-item-label");

/** GraphiQL's History writes the chosen entry over the active tab, so this opens a new tab just before it does. */
function HistoryInNewTabs() {
  const openTab = useOpenTab();
  const headerEditor = useGraphiQL((state) => state.headerEditor);
  const headers = useRef("");

  function beforeClick(event) {
    if (!choosesEntry(event)) return;
    headers.current = headerEditor.getValue();
    openTab({});
  }

  function afterClick(event) {
    if (choosesEntry(event) && !headerEditor.getValue()) headerEditor.setValue(headers.current);
  }

  return (
    <div role="none" className="gateway-history" onClickCapture={beforeClick} onClick={afterClick}>
      <History />
    </div>
  );
}

export const HISTORY = { ...HISTORY_PLUGIN, content: HistoryInNewTabs };
