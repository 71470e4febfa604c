// Hive Gateway's settings: npx hive-gateway supergraph SUPERGRAPH. It reports nothing unless told where to.
export const gatewayConfig = {
  host: "127.0.0.1",
  propagateHeaders: {
    fromClientToSubgraphs: ({ request }) => ({
      // Each user's own token goes on, so that each sees what Argo CD would show them.
      authorization: request.headers.get("authorization"),
      // Hive opens a subscription with a GET, which the gateway would otherwise refuse as a possible forgery.
      "apollo-require-preflight": "true",
    }),
  },
};
