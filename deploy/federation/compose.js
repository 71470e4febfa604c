// node compose.js apollo|guild NAME=URL ...: prints the supergraph of running subgraphs. It needs no token.
import { parse } from "graphql";

const composers = {
  apollo: () => import("@apollo/composition"),
  guild: () => import("@theguild/federation-composition"),
};

async function fetchSubgraph(argument) {
  const [, name, url] = argument.match(/(.*?)=(.*)/);
  const reply = await fetch(url, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ query: "{ _service { sdl } }" }),
  });
  if (!reply.ok) throw new Error(`${name}: ${url} answered ${reply.status}: ${await reply.text()}`);
  return { name, url, typeDefs: parse((await reply.json()).data._service.sdl) };
}

const [composer, ...subgraphs] = process.argv.slice(2);
if (!(composer in composers) || !subgraphs.length || !subgraphs.every((argument) => argument.includes("="))) {
  console.error("Usage: node compose.js apollo|guild NAME=URL ...");
  process.exit(2);
}
const { composeServices } = await composers[composer]();
const { errors, supergraphSdl } = composeServices(await Promise.all(subgraphs.map(fetchSubgraph)));
if (errors) {
  for (const error of errors) console.error(error.message);
  process.exit(1);
}
console.log(supergraphSdl);
