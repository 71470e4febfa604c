// node apollo-client.js URL POLICIES: what Apollo Client does with the gateway, as JSON.
// POLICIES is a module that exports `typePolicies`.
import { createHash } from "node:crypto";
import { ApolloClient, gql, HttpLink, InMemoryCache } from "@apollo/client";
import { PersistedQueryLink } from "@apollo/client/link/persisted-queries";

const [uri, policies] = process.argv.slice(2);
const { typePolicies } = await import(policies);

// Two components of one page, which want different fields of the same objects.
const page = (fields) => gql`{ gitOpsApp(name: "shop-checkout") { id ${fields} } }`;
const PAIRS = {
  operation: ["operation { phase }", "operation { finishedAt }"],
  destination: ["destination { namespace }", "destination { server }"],
  declaration: ["declaration { path }", "declaration { revision }"],
  appSetValues: ["appSetValues { complete }", "appSetValues { generator }"],
  helmValues: ["helmValues { complete }", "helmValues { reason }"],
  history: ["history { deployId revision }", "history { deployId deployedAt }"],
  cd: ["cd { id namespace } namespace", "cd { id phase }"],
};

async function lostFromCache(typePolicies) {
  const lost = [];
  for (const [name, pair] of Object.entries(PAIRS)) {
    const client = new ApolloClient({ link: new HttpLink({ uri }), cache: new InMemoryCache({ typePolicies }) });
    const { data } = await client.query({ query: page(pair[0]) });
    await client.query({ query: page(pair[1]) });
    if (JSON.stringify(client.readQuery({ query: page(pair[0]) })) !== JSON.stringify(data)) lost.push(name);
  }
  return lost;
}

async function persistedRequests() {
  const sent = [];
  function recording(url, options) {
    sent.push({ method: options.method, hasText: "query" in JSON.parse(options.body ?? "{}") });
    return fetch(url, options);
  }
  const sha256 = (text) => createHash("sha256").update(text).digest("hex");
  const http = new HttpLink({ uri, fetch: recording, headers: { "apollo-require-preflight": "true" } });
  const link = new PersistedQueryLink({ sha256, useGETForHashedQueries: true }).concat(http);
  const client = new ApolloClient({ link, cache: new InMemoryCache() });
  const ask = async () => (await client.query({ query: page("name"), fetchPolicy: "no-cache" })).data.gitOpsApp.name;
  return { names: [await ask(), await ask()], sent };
}

console.log(
  JSON.stringify({
    lostByDefault: await lostFromCache({}),
    lostWithPolicies: await lostFromCache(typePolicies),
    persisted: await persistedRequests(),
    typePolicies,
  }),
);
