// node subscribe.js URL DOCUMENT: a line of JSON for each event.
import { createClient } from "graphql-ws";

const [url, query] = process.argv.slice(2);
for await (const event of createClient({ url }).iterate({ query })) console.log(JSON.stringify(event));
