// The example subgraph's server. A real one would read from a database what this one reads from company.json.
import { readFileSync } from "node:fs";
import { ApolloServer } from "@apollo/server";
import { ApolloServerPluginInlineTraceDisabled } from "@apollo/server/plugin/disabled";
import { startStandaloneServer } from "@apollo/server/standalone";
import { buildSubgraphSchema } from "@apollo/subgraph";
import { parse } from "graphql";

const read = (name) => readFileSync(new URL(name, import.meta.url), "utf8");
const { applications, incidents, services } = JSON.parse(read("company.json"));
const isSameApp = (one, other) => ["plane", "namespace", "name"].every((part) => one[part] === other[part]);

// To point at one of the gateway's objects, return its key. The router fetches the rest.
const resolvers = {
  Query: {
    applications: () => ({ nodes: applications, pageInfo: { hasNextPage: false, totalPages: 1 } }),
    incidents: () => incidents,
    services: () => services,
  },
  Service: { deployments: ({ name }) => ({ name }) },
  GitOpsService: { company: (key) => services.find(({ name }) => name === key.name) },
  GitOpsApp: { catalogue: (key) => applications.find(({ delivery }) => isSameApp(delivery, key)) },
  CdApp: { incidents: ({ id }) => incidents.filter(({ app }) => app.id === id) },
};

const server = new ApolloServer({
  schema: buildSubgraphSchema([{ typeDefs: parse(read("company.graphql")), resolvers }]),
  plugins: [ApolloServerPluginInlineTraceDisabled()],
});
const { url } = await startStandaloneServer(server, { listen: { host: "127.0.0.1", port: process.env.PORT ?? 4001 } });
console.log(`Company subgraph: ${url}`);
