import "./login.css";
import { Fragment, type ReactNode, useSyncExternalStore } from "react";
import { SignInPage } from "./SignInPage";
import { AUTHENTICATES } from "./settings";
import { signOut, startLogin } from "./signIn";
import { loginState, subscribe } from "./store";

startLogin();

/** Shows its children to a caller who has signed in, and mounts them anew for each caller. */
export function Login({ children }: { children: ReactNode }) {
  const { session, failure, isBusy } = useSyncExternalStore(subscribe, loginState);
  if (!AUTHENTICATES) return children;
  if (!session || failure || isBusy) return <SignInPage failure={failure} isBusy={isBusy} />;
  return <Fragment key={session.id}>{children}</Fragment>;
}

/** Says who is signed in, and lets them sign out. */
export function Account() {
  const name = useSyncExternalStore(subscribe, () => loginState().session?.name);
  if (name === undefined) return null;
  return (
    <div className="account">
      <span className="muted" title={`Signed in as ${name}`}>
        {name}
      </span>
      <button type="button" onClick={signOut}>
        Sign out
      </button>
    </div>
  );
}
