// build.js defines EXAMPLES as the texts of the files in examples/.
import { getOperationAST, parse } from "graphql";

const DAY_MS = 24 * 60 * 60 * 1000;
const thirtyDaysAgo = `${new Date(Date.now() - 30 * DAY_MS).toISOString().slice(0, 10)}T00:00:00Z`;

/** An example is named after its operation, and the first paragraph of its comment describes it. */
function readExample(text) {
  const paragraph = text.match(/^(# .*\r?\n)*/)[0];
  return {
    query: text.replaceAll("THIRTY_DAYS_AGO", thirtyDaysAgo),
    name: getOperationAST(parse(text)).name.value,
    summary: paragraph.replace(/^# /gm, ""),
  };
}

export const examples = EXAMPLES.map(readExample);

/** Returns the name of the example that has exactly this text, if one has. */
export const exampleName = (text) => examples.find(({ query }) => query === text)?.name;
