// Signing in and out. Only a click leads to the provider, so no failure can cause a loop of redirects.
import { asFailure, Failure, signedOut } from "./failures";
import type { Tokens } from "./oidc";
import { claimRefreshToken, revoke, sessionFields } from "./renewal";
import { watchSession } from "./session";
import { AUTHENTICATES, BOARD_URL, CALLBACK_URL, OIDC } from "./settings";
import { loginState, type Session, type TokenKind, update } from "./store";
import { claimsOf, expiryOf, nameIn, refusalOf } from "./tokens";

const MAX_TOKEN_LENGTH = 64 * 1024; // the gateway's own limit
const REFUSED = "The gateway refused the token.";

function begin(fields: Omit<Session, "id">): void {
  const session = { ...fields, id: crypto.getRandomValues(new Uint32Array(2)).join("-") };
  update({ session, failure: null });
  claimRefreshToken(session);
}

async function attempt(step: () => Promise<void>): Promise<void> {
  update({ isBusy: true, failure: null, session: null });
  try {
    await step();
  } catch (error) {
    update({ failure: asFailure(error) });
  }
  update({ isBusy: false });
}

export function signInWithToken(pasted: string): Promise<void> {
  return attempt(async () => {
    const token = pasted.replace(/^\s*(authorization:\s*)?bearer\s+/i, "").replace(/\s/g, "");
    if (token.length > MAX_TOKEN_LENGTH || !/^[!-~]+$/.test(token)) {
      throw new Failure("That is not a token.", "", "A token is ASCII text of at most 64 KB. Copy it again.");
    }
    const refusal = await refusalOf(token);
    if (refusal !== null) throw new Failure(REFUSED, refusal, "Paste a new one that was made for this gateway.");
    begin({ name: nameIn(token) ?? "Pasted token", isPasted: true, token, expiresAt: expiryOf(token) });
  });
}

export function signInWithProvider(): Promise<void> {
  return attempt(async () => {
    const oidc = await import("./oidc");
    location.assign(await oidc.signInUrl(location.href, false));
  });
}

export function signOut(): void {
  const { session } = loginState();
  update({ session: null, failure: signedOut(!session?.isPasted) });
  revoke(session?.renewal?.refreshToken);
}

/** Returns the kind of token to send. That is the ID token, as for Argo CD, unless groups come from userinfo. */
async function acceptedKind({ idToken, accessToken }: Tokens): Promise<TokenKind> {
  if (OIDC?.prefersAccessToken && claimsOf(accessToken) && (await refusalOf(accessToken)) === null) {
    return "accessToken";
  }
  const refusal = await refusalOf(idToken);
  if (refusal === null) return "idToken";
  const advice = "The identity provider has just issued it, so show this message to whoever runs the gateway.";
  throw new Failure(REFUSED, refusal, advice);
}

async function finishSignIn(answerUrl: string): Promise<void> {
  const oidc = await import("./oidc");
  const { returnTo, lacksConsent } = await oidc.departureOf(answerUrl);
  history.replaceState(null, "", returnTo);
  const tokens = await oidc.redeemCode(answerUrl);
  const kind = await acceptedKind(tokens);
  begin({ name: nameIn(tokens.idToken) ?? "Signed in", isPasted: false, ...sessionFields(tokens, kind) });
  // The standard gives a refresh token only with `prompt=consent`, but some providers allow that only to
  // administrators. So it is asked for once, and only of a provider that has shown that it needs it.
  if (lacksConsent && !tokens.refreshToken) {
    location.replace(await oidc.signInUrl(returnTo, true));
    await new Promise(() => {}); // The page is leaving, so the board need not start.
  }
}

/** Takes the provider's answer out of the address and the history, and acts on it. */
async function handleCallback(): Promise<void> {
  const answerUrl = location.href;
  history.replaceState(null, "", BOARD_URL);
  update({ isBusy: true });
  try {
    await finishSignIn(answerUrl);
  } catch (error) {
    // A session outlasts an old answer, and a consent that was declined.
    if (!loginState().session) update({ failure: asFailure(error) });
  }
  update({ isBusy: false });
}

/** Takes up the tab's session, or the sign-in that is under way. Call it once, before anything reads the address. */
export function startLogin(): void {
  if (!AUTHENTICATES) return;
  const { session } = loginState();
  if (session) claimRefreshToken(session);
  if (OIDC && location.origin + location.pathname === CALLBACK_URL) handleCallback();
  watchSession();
  // Back can restore a page from memory, with a session that has ended since.
  addEventListener("pageshow", (event) => event.persisted && location.reload());
}
