// node oidc-provider.js: a certified OIDC provider, at which clients register themselves and anyone may sign in.
// Its own development pages load a font from the internet, so it gets plain ones.
import { generateKeyPairSync } from "node:crypto";
import http from "node:http";
import Provider from "oidc-provider";

const HOUR = 3600;
const API = "urn:example:gateway";
const FORMS = {
  login: '<input name="user" aria-label="User"><button>Continue</button>',
  consent: "<button>Allow</button>",
};

const issuer = `http://127.0.0.1:${process.env.PORT}`;
const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
// A renewed token lasts longer, so that a test can move a clock to where only the first has expired.
const lifetime = (context) => (context.oidc.params.grant_type === "refresh_token" ? 100 * HOUR : HOUR);

const provider = new Provider(issuer, {
  jwks: { keys: [privateKey.export({ format: "jwk" })] },
  cookies: { keys: ["for tests only"] },
  claims: { openid: ["sub"], email: ["email"], groups: ["groups"] },
  conformIdTokenClaims: false,
  findAccount: (_, user) => ({
    accountId: user,
    claims: () => ({ sub: user, email: `${user}@example.test`, groups: [`team-${user}`] }),
  }),
  rotateRefreshToken: true,
  ttl: { IdToken: lifetime, AccessToken: lifetime },
  features: {
    devInteractions: { enabled: false },
    registration: { enabled: true },
    revocation: { enabled: true },
    resourceIndicators: {
      defaultResource: (_, client) => (client.clientName === "with JWT access tokens" ? API : undefined),
      useGrantedResource: () => true,
      getResourceServerInfo: () => ({ scope: "groups", accessTokenFormat: "jwt" }),
    },
  },
});

async function interact(request, response) {
  const { prompt, params, session } = await provider.interactionDetails(request, response);
  const answer = new URL(request.url, issuer).searchParams;
  if (!answer.has("answered")) {
    const deny = '<input type="hidden" name="answered"><button name="deny">Deny</button>';
    response.writeHead(200, { "content-type": "text/html" }).end(`<form>${FORMS[prompt.name]}${deny}</form>`);
    return;
  }
  if (answer.has("deny")) {
    await provider.interactionFinished(request, response, { error: "access_denied", error_description: "<b>No</b>" });
    return;
  }
  const accountId = answer.get("user") ?? session.accountId;
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  grant.addResourceScope(API, "groups");
  await provider.interactionFinished(request, response, {
    login: { accountId },
    consent: { grantId: await grant.save() },
  });
}

const protocol = provider.callback();
const route = (request, response) => (request.url.startsWith("/interaction/") ? interact : protocol)(request, response);
http.createServer(route).listen(process.env.PORT, "127.0.0.1");
