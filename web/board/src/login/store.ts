// The state of the login. The session is kept in sessionStorage too, so that it outlasts a reload but not the tab.
import type { Failure } from "./failures";
import { AUTHENTICATES, BOARD_URL, OIDC } from "./settings";

// Gateways under different path prefixes share one storage, and must not get each other's tokens.
const KEY = `gitops-gateway session ${BOARD_URL}`;

export type TokenKind = "idToken" | "accessToken";

export type Renewal = { refreshToken: string; idToken: string; kind: TokenKind; dueAt: number };

export type Session = {
  /** New for each sign-in, and the same after a renewal. */
  id: string;
  name: string;
  isPasted: boolean;
  token: string;
  /** By this computer's clock. Null if it is not known. */
  expiresAt: number | null;
  renewal?: Renewal;
  /** Why the provider would not renew the token. */
  renewalRefusal?: string;
};

export type LoginState = {
  session: Session | null;
  /** With a session, it says why that cannot be used for now. */
  failure: Failure | null;
  isBusy: boolean;
};

function storedSession(): Session | null {
  try {
    const session: Session | null = JSON.parse(sessionStorage.getItem(KEY) ?? "null");
    return session?.token && (session.isPasted || OIDC) ? session : null;
  } catch {
    return null;
  }
}

function storeSession(session: Session | null): void {
  try {
    sessionStorage.removeItem(KEY);
    if (session) sessionStorage.setItem(KEY, JSON.stringify(session));
  } catch {
    // The storage is full or forbidden, so the session lasts until the next reload.
  }
}

let state: LoginState = { session: AUTHENTICATES ? storedSession() : null, failure: null, isBusy: false };
const listeners = new Set<() => void>();

export function loginState(): LoginState {
  return state;
}

export function update(change: Partial<LoginState>): void {
  state = { ...state, ...change };
  if ("session" in change) storeSession(state.session);
  for (const listener of listeners) listener();
}

export function subscribe(listener: () => void): () => void {
  listeners.add(listener);
  return () => listeners.delete(listener);
}
