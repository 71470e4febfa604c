// Links to a request: opening one, and making one.
import { Button, Dialog, Input, pick, useGraphiQL } from "@graphiql/react";
import { useEffect, useEffectEvent, useState } from "react";
import { useOpenTab } from "./tabs.js";
import { url } from "./transport.js";

/** Returns the request that the page's address holds after `#` or `?`, or null. Headers are never read from it. */
export function linkedRequest() {
  const parts = [location.hash, location.search].map((part) => new URLSearchParams(part.slice(1)));
  const parameters = parts.find((part) => part.get("query"));
  if (!parameters) return null;
  return {
    query: parameters.get("query"),
    variables: parameters.get("variables") ?? "",
    operationName: parameters.get("operationName"),
  };
}

/** Opens the address's request in a new tab. It is not run, because a link may hold a mutation. */
export function OpenLinkedRequest() {
  const openTab = useOpenTab();
  const isReady = openTab !== null;

  const open = useEffectEvent(() => {
    const request = linkedRequest();
    if (!request) return;
    history.replaceState(null, "", url); // or each reload would open it again
    openTab(request);
  });

  useEffect(() => {
    if (!isReady) return;
    const listener = () => open();
    listener();
    addEventListener("hashchange", listener);
    return () => removeEventListener("hashchange", listener);
  }, [isReady]);

  return null;
}

/** The request goes after `#`, which a browser does not send, so it reaches no proxy's log or limit on length. */
function linkTo(request) {
  const given = Object.entries(request).filter(([, value]) => value?.trim());
  return `${url}#${new URLSearchParams(given)}`;
}

export function ShareButton() {
  const { queryEditor, variableEditor, operationName } = useGraphiQL(
    pick("queryEditor", "variableEditor", "operationName"),
  );
  const [link, setLink] = useState(null);
  const [isCopied, setCopied] = useState(false);

  function share() {
    const made = linkTo({ query: queryEditor.getValue(), variables: variableEditor.getValue(), operationName });
    setLink(made);
    setCopied(false);
    // A page served by plain HTTP has no clipboard, and a browser may refuse it. The dialog shows the link either way.
    navigator.clipboard?.writeText(made).then(
      () => setCopied(true),
      () => setCopied(false),
    );
  }

  return (
    <>
      <Button type="button" className="gateway-share-button" disabled={!queryEditor} onClick={share}>
        Share
      </Button>
      <Dialog open={link !== null} onOpenChange={() => setLink(null)}>
        <Dialog.Header>{isCopied ? "Link copied" : "Copy this link"}</Dialog.Header>
        <div className="gateway-share">
          <Input
            readOnly
            monospace
            autoFocus
            aria-label="Link"
            value={link ?? ""}
            onFocus={(event) => event.target.select()}
          />
          <Dialog.Description>
            It holds this tab's query and variables, but no token, headers or reply.
          </Dialog.Description>
        </div>
      </Dialog>
    </>
  );
}
