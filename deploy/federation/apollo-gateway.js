// node apollo-gateway.js SUPERGRAPH: Apollo Gateway. It serves queries and mutations, but no subscriptions.
import { readFileSync } from "node:fs";
import { ApolloGateway, RemoteGraphQLDataSource } from "@apollo/gateway";
import { ApolloServer } from "@apollo/server";
import {
  ApolloServerPluginLandingPageDisabled,
  ApolloServerPluginUsageReportingDisabled,
} from "@apollo/server/plugin/disabled";
import { startStandaloneServer } from "@apollo/server/standalone";

process.env.APOLLO_TELEMETRY_DISABLED = "true"; // or ApolloGateway probes for a cloud and reports to Apollo

// Each user's own token goes on, so that each sees what Argo CD would show them.
function willSendRequest({ request, context }) {
  if (context.authorization) request.http.headers.set("authorization", context.authorization);
}

const server = new ApolloServer({
  gateway: new ApolloGateway({
    supergraphSdl: readFileSync(process.argv[2], "utf8"),
    buildService: ({ url }) => new RemoteGraphQLDataSource({ url, willSendRequest }),
  }),
  plugins: [ApolloServerPluginLandingPageDisabled(), ApolloServerPluginUsageReportingDisabled()],
  includeStacktraceInErrorResponses: false,
});
const { url } = await startStandaloneServer(server, {
  listen: { host: "127.0.0.1", port: process.env.PORT ?? 4000 },
  context: ({ req }) => ({ authorization: req.headers.authorization }),
});
console.log(`Apollo Gateway: ${url}graphql`);
