// What a token says of itself, and whether the gateway accepts it.
import { Outage } from "./failures";
import { BOARD_URL } from "./settings";

const PATIENCE_MS = 30_000;

/** Returns a JWT's claims, unchecked, or null for any other token. */
export function claimsOf(token: string): Record<string, unknown> | null {
  try {
    const base64 = (token.split(".")[1] ?? "").replaceAll("-", "+").replaceAll("_", "/");
    const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
    return JSON.parse(new TextDecoder().decode(bytes));
  } catch {
    return null;
  }
}

export function nameIn(token: string): string | undefined {
  const claims = claimsOf(token);
  const names = [claims?.email, claims?.preferred_username, claims?.name, claims?.sub];
  return names.find((name): name is string => typeof name === "string" && name !== "");
}

/** Returns when the token says that it expires, in milliseconds, or null if it does not say. */
export function expiryOf(token: string): number | null {
  const expiry = claimsOf(token)?.exp;
  return typeof expiry === "number" ? expiry * 1000 : null;
}

/** Returns how long a new token lasts, in milliseconds. That is right even if this computer's clock is not. */
export function lifetimeOf(token: string): number {
  const issued = claimsOf(token)?.iat;
  return (expiryOf(token) ?? 0) - (typeof issued === "number" ? issued * 1000 : Date.now());
}

/** Returns why the gateway refuses the token, or null if it accepts it. Throws an Outage if it cannot tell. */
export async function refusalOf(token: string): Promise<string | null> {
  const response = await fetch(new URL("../graphql", BOARD_URL), {
    method: "POST",
    headers: { "content-type": "application/json", authorization: `Bearer ${token}` },
    body: JSON.stringify({ query: "query CheckToken { __typename }" }),
    signal: AbortSignal.timeout(PATIENCE_MS),
  }).catch(() => {
    throw new Outage("The gateway cannot be reached.", "", "Check your connection, and try again.");
  });
  const reply = await response.json().catch(() => null);
  if (reply?.data) return null;
  const message = String(reply?.errors?.[0]?.message ?? `HTTP status ${response.status}`);
  if (response.status === 401) return message;
  throw new Outage("The gateway could not check the token.", message, "Try again in a moment.");
}
