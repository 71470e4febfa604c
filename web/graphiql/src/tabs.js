import { pick, useGraphiQL, useGraphiQLActions } from "@graphiql/react";
import { useEffect, useImperativeHandle } from "react";
import { keepClosedTab } from "./history.js";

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

/** Gives `ref` the function to call before a tab closes. That saves the tab's text, and returns whether it may close. */
export function KeepClosedTabs({ ref }) {
  const { updateActiveTabValues } = useGraphiQLActions();
  const { tabs, activeTabIndex, queryEditor, variableEditor } = useGraphiQL(
    pick("tabs", "activeTabIndex", "queryEditor", "variableEditor"),
  );

  useImperativeHandle(ref, () => (index) => {
    // The open tab gets its editors' text only after a pause in typing.
    const typed = queryEditor &&
      variableEditor && { query: queryEditor.getValue(), variables: variableEditor.getValue() };
    if (typed) updateActiveTabValues(typed);
    const tab = index === activeTabIndex ? { ...tabs[index], ...typed } : tabs[index];
    return (
      keepClosedTab(tab) || confirm("The browser's storage is full, so History cannot keep this tab. Close it anyway?")
    );
  });

  return null;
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
