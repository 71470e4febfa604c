import { type SubmitEvent, useState } from "react";
import { Notice } from "../ui/Notice";
import type { Failure } from "./failures";
import { OIDC } from "./settings";
import { signInWithProvider, signInWithToken } from "./signIn";

function FailureNotice({ failure }: { failure: Failure }) {
  return (
    <Notice tone={failure.tone} title={failure.title}>
      {failure.advice}
      {failure.detail && <code className="sign-in-detail">{failure.detail}</code>}
    </Notice>
  );
}

function InsecureNotice() {
  return (
    <Notice tone="warn" title="This connection is not encrypted.">
      Open the board over https, or on localhost. {OIDC && "Browsers allow single sign-on only there. "}A token that you
      paste here can be read on the network.
    </Notice>
  );
}

function TokenForm({ isBusy }: { isBusy: boolean }) {
  const [token, setToken] = useState("");

  function submit(event: SubmitEvent) {
    event.preventDefault();
    if (isBusy) return;
    signInWithToken(token);
    setToken(""); // The next one must not be appended to one that was refused.
  }

  return (
    <form className="stack tight" onSubmit={submit}>
      <label className="field">
        Bearer token
        <input
          type="password"
          autoComplete="off"
          placeholder="Paste it here"
          required
          value={token}
          onChange={(event) => setToken(event.target.value)}
        />
      </label>
      <button type="submit" className={OIDC ? undefined : "primary"} aria-disabled={isBusy}>
        Use token
      </button>
    </form>
  );
}

export function SignInPage({ failure, isBusy }: { failure: Failure | null; isBusy: boolean }) {
  return (
    <main className="sign-in stack">
      <p className="sign-in-product row">
        <img src="assets/icon.svg" alt="" width="22" height="22" />
        gitops-gateway
      </p>
      <div className="card stack">
        <div>
          <h1>Sign in</h1>
          <p className="muted">You see the same apps as in Argo CD.</p>
        </div>
        {failure && <FailureNotice failure={failure} />}
        {!isSecureContext && <InsecureNotice />}
        {OIDC && (
          <>
            <button
              type="button"
              className="primary"
              disabled={!isSecureContext}
              aria-disabled={isBusy}
              onClick={() => isBusy || signInWithProvider()}
            >
              Sign in with {new URL(OIDC.issuer).hostname}
            </button>
            <p className="sign-in-or muted">or</p>
          </>
        )}
        <TokenForm isBusy={isBusy} />
      </div>
      <p className="sign-in-note muted" role="status">
        {isBusy ? "Signing in…" : "Your token is kept in this tab only."}
      </p>
    </main>
  );
}
