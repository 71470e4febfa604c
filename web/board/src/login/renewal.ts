// Renews a session's token with its refresh token.
import { asFailure, type Failure, Outage } from "./failures";
import type { Tokens } from "./oidc";
import { loginState, type Session, type TokenKind, update } from "./store";
import { lifetimeOf } from "./tokens";

const RENEW_AFTER_SHARE = 0.7;
const RETRY_MS = 10_000;
const RELOAD_MS = 3_000; // how long the page before a reload may take to release its lock

let claim: Promise<void> = Promise.resolve();
let running: Promise<Failure | null> | null = null;

/** Returns the part of a session that new tokens decide. */
export function sessionFields(tokens: Tokens, kind: TokenKind): Pick<Session, "token" | "expiresAt" | "renewal"> {
  const { idToken, refreshToken, [kind]: token } = tokens;
  const lifetime = lifetimeOf(token);
  const dueAt = Date.now() + lifetime * RENEW_AFTER_SHARE;
  const renewal = refreshToken ? { refreshToken, idToken, kind, dueAt } : undefined;
  return { token, expiresAt: Date.now() + lifetime, renewal };
}

/** Changes the session, unless the user has signed out of it meanwhile. Returns whether it did. */
function amend(id: string, change: Partial<Session>): boolean {
  const { session } = loginState();
  if (session?.id === id) update({ session: { ...session, ...change } });
  return session?.id === id;
}

/** Takes a lock until the page closes, unless another page has it. Returns whether it did. */
function tryLock(name: string): Promise<boolean> {
  return new Promise((settle) => {
    const hold = (lock: Lock | null) => {
      settle(lock !== null);
      return lock && new Promise(() => {});
    };
    navigator.locks.request(name, { ifAvailable: true }, hold).catch(() => settle(false));
  });
}

async function lockOrForget(id: string): Promise<void> {
  const name = `session ${id}`;
  if (await tryLock(name)) return;
  await new Promise((resume) => setTimeout(resume, RELOAD_MS));
  if (!(await tryLock(name))) amend(id, { renewal: undefined });
}

/**
 * Makes this tab the only one to use the session's refresh token, or else forgets that token.
 * A duplicated tab has a copy, and a provider that rotates tokens ends the whole session if one is used twice.
 */
export function claimRefreshToken({ id, renewal }: Session): void {
  if (!renewal) return;
  import("./oidc").catch(() => {}); // now, since an upgrade of the gateway may remove the file
  claim = lockOrForget(id);
}

/** Has the provider revoke a refresh token. If it is down, the token is still forgotten here. */
export function revoke(refreshToken: string | undefined): void {
  if (refreshToken) import("./oidc").then((oidc) => oidc.revoke(refreshToken)).catch(() => {});
}

async function renewOnce(): Promise<Failure | null> {
  await claim;
  const { session } = loginState();
  if (!session?.renewal) return null;
  const { id, renewal } = session;
  try {
    const oidc = await import("./oidc");
    const tokens = await oidc.refresh(renewal.idToken, renewal.refreshToken);
    const fields = sessionFields(tokens, renewal.kind);
    // A provider need not give a new ID token, and the old one lasts no longer than it did.
    if (fields.token === session.token) fields.expiresAt = session.expiresAt;
    if (!amend(id, fields)) revoke(tokens.refreshToken);
  } catch (error) {
    const failure = asFailure(error);
    if (failure instanceof Outage) {
      amend(id, { renewal: { ...renewal, dueAt: Date.now() + RETRY_MS } });
      return failure;
    }
    amend(id, { renewal: undefined, renewalRefusal: failure.detail });
  }
  return null;
}

/** Renews the token if it can be, one request at a time. Returns the outage that prevented it, if any. */
export function renew(): Promise<Failure | null> {
  running ??= renewOnce().finally(() => {
    running = null;
  });
  return running;
}
