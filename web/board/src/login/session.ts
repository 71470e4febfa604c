// The caller's token.

/** Returns the token to send, or null if the gateway asks for none. */
export async function currentToken(): Promise<string | null> {
  return sessionStorage.getItem("token");
}

/** Notes that the gateway has refused the token. */
export function reportRefusal(): void {
  sessionStorage.removeItem("token");
}
