import { useGraphiQLActions } from "@graphiql/react";
import { useEffect } from "react";

const HANDLES_ITS_OWN_KEYS = ".graphiql-query-editor, .graphiql-editor-tool, [role=dialog]";

/** Makes Ctrl-Enter run the open tab after a click on a tab or a panel. GraphiQL binds it only inside its editors. */
export function RunShortcut() {
  const { run } = useGraphiQLActions();

  useEffect(() => {
    function onKeyDown(event) {
      const isShortcut = event.key === "Enter" && (event.ctrlKey || event.metaKey);
      if (!isShortcut || event.target.closest(HANDLES_ITS_OWN_KEYS)) return;
      event.preventDefault(); // or the button that has the focus would be pressed too
      event.stopPropagation();
      if (!event.repeat) run();
    }
    document.addEventListener("keydown", onKeyDown, true);
    return () => document.removeEventListener("keydown", onKeyDown, true);
  }, [run]);

  return null;
}
