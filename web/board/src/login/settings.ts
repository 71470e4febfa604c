// How to sign in, as the gateway wrote it into the page.

export type OidcSettings = {
  issuer: string;
  clientId: string;
  /** Empty unless the operator chose them. */
  scopes: string[];
  /** Some plane reads groups from the userinfo endpoint, which usually refuses an ID token. */
  prefersAccessToken: boolean;
};

const given = document.querySelector<HTMLElement>("[data-authenticates]")?.dataset;

export const AUTHENTICATES = given?.authenticates === "true";
export const OIDC: OidcSettings | null = given?.oidc ? JSON.parse(given.oidc) : null;

/** Every screen lies directly under this address. */
export const BOARD_URL = new URL("./", location.href).href;
export const CALLBACK_URL = `${BOARD_URL}callback`;
