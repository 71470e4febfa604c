import { pick, useGraphiQL, useGraphiQLActions } from "@graphiql/react";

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
