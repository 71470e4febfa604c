// The two places for a token: the field in the top bar, and the Headers pane. The schema, too, needs the token.
import { pick, useGraphiQL, useGraphiQLActions, useHeadersEditorState } from "@graphiql/react";
import { useEffect, useEffectEvent, useRef } from "react";
import { setToken } from "./transport.js";

const TYPING_PAUSE_MS = 300;

export function TokenField() {
  const { introspect } = useGraphiQLActions();
  const pause = useRef();

  function onChange(event) {
    setToken(event.target.value);
    clearTimeout(pause.current);
    pause.current = setTimeout(introspect, TYPING_PAUSE_MS);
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

/** While the schema is missing, asks for it again after each edit of the headers. Clears the error once it has come. */
export function RetrySchema() {
  const { introspect } = useGraphiQLActions();
  const { schema, fetchError, responseEditor } = useGraphiQL(pick("schema", "fetchError", "responseEditor"));
  const [headers] = useHeadersEditorState();
  const lastError = useRef(null);

  const retry = useEffectEvent(() => {
    if (fetchError || !schema) introspect();
  });

  useEffect(() => {
    if (!headers) return;
    const pause = setTimeout(() => retry(), TYPING_PAUSE_MS);
    return () => clearTimeout(pause);
  }, [headers]);

  useEffect(() => {
    if (fetchError) lastError.current = fetchError;
    else if (schema && responseEditor?.getValue() === lastError.current) responseEditor.setValue("");
  }, [schema, fetchError, responseEditor]);

  return null;
}
