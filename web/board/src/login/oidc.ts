// The OIDC code flow with PKCE. This file and its library are loaded only when they are needed.
import { ErrorResponse, OidcClient, type SigninResponse, type UserProfile, WebStorageStateStore } from "oidc-client-ts";
import { Failure, Outage } from "./failures";
import { CALLBACK_URL, OIDC, type OidcSettings } from "./settings";

const PATIENCE_SECONDS = 15;
const USUAL_SCOPES = ["profile", "email", "groups", "offline_access"];
const PASSING_ERRORS = ["server_error", "temporarily_unavailable"];

export type Tokens = { idToken: string; accessToken: string; refreshToken?: string };

/** What is kept in this tab while the user is at the provider. */
export type Departure = { returnTo: string; lacksConsent: boolean };

const settings = OIDC as OidcSettings;

/** Returns a new client each time, since one would keep the provider's discovery and so miss an outage. */
function newClient(): OidcClient {
  return new OidcClient({
    authority: settings.issuer,
    client_id: settings.clientId,
    redirect_uri: CALLBACK_URL,
    stateStore: new WebStorageStateStore({ store: sessionStorage }),
    requestTimeoutInSeconds: PATIENCE_SECONDS,
  });
}

function explain(error: unknown): never {
  const detail = error instanceof Error ? error.message : String(error);
  if (!(error instanceof ErrorResponse)) {
    const advice = `Check your connection, and try again. The provider must also allow requests from ${location.origin} (CORS).`;
    throw new Outage("The identity provider gave no usable answer.", `${settings.issuer}: ${detail}`, advice);
  }
  const said = [error.error, error.error_description].filter(Boolean).join(": ");
  if (PASSING_ERRORS.includes(error.error ?? "")) {
    throw new Outage("The identity provider has a fault.", said, "Try again in a moment.");
  }
  const advice = `Try again. If it is refused again, ask the provider's administrator whether you may use the client ${settings.clientId}, and whether that is a public client.`;
  throw new Failure("The identity provider refused the sign-in.", said, advice);
}

/** Returns the scopes to ask for. Dex gives groups and a refresh token only if asked, and others refuse an unknown scope. */
function chooseScopes(offered = ["profile", "email"]): Set<string> {
  const chosen = settings.scopes.length ? settings.scopes : USUAL_SCOPES.filter((scope) => offered.includes(scope));
  return new Set(["openid", ...chosen]);
}

function tokensIn(response: SigninResponse): Tokens {
  if (!response.id_token) {
    const advice = `Ask its administrator to allow the scope openid for the client ${settings.clientId}.`;
    throw new Failure("The identity provider gave no ID token.", "", advice);
  }
  return { idToken: response.id_token, accessToken: response.access_token, refreshToken: response.refresh_token };
}

/** Returns the provider's address at which the user signs in. */
export async function signInUrl(returnTo: string, askConsent: boolean): Promise<string> {
  const client = newClient();
  const discovery = await client.metadataService.getMetadata().catch(explain);
  const scopes = chooseScopes(discovery.scopes_supported);
  const departure: Departure = { returnTo, lacksConsent: scopes.has("offline_access") && !askConsent };
  const request = await client.createSigninRequest({
    scope: [...scopes].join(" "),
    prompt: askConsent ? "consent" : undefined,
    nonce: crypto.randomUUID(),
    state: departure,
  });
  return request.url;
}

/** Returns the departure that the provider's answer belongs to. Throws if this tab made none. */
export async function departureOf(answerUrl: string): Promise<Departure> {
  try {
    const { state } = await newClient().readSigninResponseState(answerUrl);
    return state.data as Departure;
  } catch {
    throw new Failure("This sign-in was already used, or began in another tab.", "", "Sign in again here.", "warn");
  }
}

export async function redeemCode(answerUrl: string): Promise<Tokens> {
  return tokensIn(await newClient().processSigninResponse(answerUrl).catch(explain));
}

/** Returns new tokens for the same user. Those that the provider does not replace stay as they were. */
export async function refresh(idToken: string, refreshToken: string): Promise<Tokens> {
  const state = { id_token: idToken, refresh_token: refreshToken, session_state: null, profile: {} as UserProfile };
  const response = await newClient().useRefreshToken({ state, timeoutInSeconds: PATIENCE_SECONDS }).catch(explain);
  return { ...tokensIn(response), refreshToken: response.refresh_token ?? refreshToken };
}

export async function revoke(refreshToken: string): Promise<void> {
  const client = newClient();
  if (await client.metadataService.getRevocationEndpoint()) await client.revokeToken(refreshToken, "refresh_token");
}
