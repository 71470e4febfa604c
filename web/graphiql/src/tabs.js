import { pick, useGraphiQL, useGraphiQLActions } from "@graphiql/react";
import { useEffect } from "react";

/** Returns a function that opens a request in a new tab without running it, or null until the editors have loaded. */
export function useOpenTab() {
  const { addTab, setOperationName, updateActiveTabValues } = useGraphiQLActions();
  const { queryEditor, variableEditor, headerEditor } = useGraphiQL(
    pick("queryEditor", "variableEditor", "headerEditor"),
  );
  if (!queryEditor || !variableEditor || !headerEditor) return null;

  return ({ query = "", variables = "", operationName }) => {
    const headers = headerEditor.getValue(); // they may hold the token, which the new tab needs too
    addTab();
    queryEditor.setValue(query);
    variableEditor.setValue(variables);
    headerEditor.setValue(headers);
    updateActiveTabValues({ query, variables, headers });
    if (operationName) setOperationName(operationName);
  };
}

/** Scrolls the row of tabs to the open one, which is otherwise out of sight when the row is full. */
export function RevealOpenTab() {
  const { tabs, activeTabIndex, visiblePlugin } = useGraphiQL(pick("tabs", "activeTabIndex", "visiblePlugin"));
  const title = tabs[activeTabIndex]?.title; // A new tab gets its title, and so its width, a moment after it opens.

  useEffect(() => {
    document.querySelector(".graphiql-tab-active")?.scrollIntoView({ block: "nearest", inline: "nearest" });
  }, [activeTabIndex, title, visiblePlugin]);

  return null;
}
