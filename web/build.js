// node build.js FOLDER: writes the board and GraphiQL there, each with its page, scripts and licence notices.
import { copyFileSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { build } from "esbuild";

const read = (...path) => readFileSync(join(...path), "utf8");

// Roboto's and Fira Code's notices are those in the fonts' own name tables.
const GRAPHIQL_PREFACE = `GraphiQL's page is made of the packages below.
They embed three fonts, unchanged, under licences of their own:

Roboto: Copyright 2011 Google Inc. All Rights Reserved.
  Apache License 2.0, http://www.apache.org/licenses/LICENSE-2.0
Fira Code: Copyright 2014-2020 The Fira Code Project Authors (https://github.com/tonsky/FiraCode)
  SIL Open Font License, http://scripts.sil.org/OFL
Codicons: by Microsoft and contributors (https://github.com/microsoft/vscode-codicons)
  Creative Commons Attribution 4.0, https://creativecommons.org/licenses/by/4.0/legalcode`;

function notice(folder) {
  const { name, version, license } = JSON.parse(read(folder, "package.json"));
  const texts = readdirSync(folder)
    .filter((file) => /^(licen[cs]e|notice|third.?party)/i.test(file))
    .map((file) => read(folder, file).trim());
  return [`${name} ${version} (${license})`, ...texts].join("\n\n");
}

/** Names the chunks that the page's script imports, so that the browser need not read that script to find them. */
function withPreloads(html, metafile) {
  const [, script] = Object.entries(metafile.outputs).find(([path]) => basename(path) === "app.js");
  const chunks = script.imports.filter(({ kind }) => kind === "import-statement").map(({ path }) => basename(path));
  return html.replace(/<script type="module" src="(.*)app\.js"><\/script>/, (tag, folder) =>
    [...chunks.map((chunk) => `<link rel="modulepreload" href="${folder}${chunk}" />`), tag].join("\n    "),
  );
}

/** Bundles one page. The pages share no chunk, so that the board loads nothing of GraphiQL's. */
async function bundle(page, preface, options) {
  const outdir = join(process.argv[2], page);
  const { metafile } = await build({
    outdir,
    bundle: true,
    splitting: true,
    format: "esm",
    minify: true,
    jsx: "automatic",
    metafile: true,
    logLevel: "warning",
    ...options,
  });
  const bundled = Object.values(metafile.outputs).flatMap((output) => Object.keys(output.inputs));
  const packages = new Set(bundled.flatMap((path) => path.match(/^.*node_modules\/(@[^/]+\/)?[^/]+/)?.[0] ?? []));
  const notices = [preface, ...[...packages].sort().map(notice)];
  writeFileSync(join(outdir, "LICENSES.txt"), notices.join(`\n\n${"=".repeat(80)}\n`));
  writeFileSync(join(outdir, "index.html"), withPreloads(read(page, "src", "index.html"), metafile));
  copyFileSync("icon.svg", join(outdir, "icon.svg"));
}

const exampleNames = readdirSync("graphiql/examples").sort();
const examples = exampleNames.map((name) => read("graphiql/examples", name));

await bundle("board", "The board is made of the packages below.", { entryPoints: { app: "board/src/main.tsx" } });
await bundle("graphiql", GRAPHIQL_PREFACE, {
  entryPoints: {
    app: "graphiql/src/app.jsx",
    "editor.worker": "monaco-editor/editor/editor.worker.js",
    "json.worker": "monaco-editor/languages/features/json/json.worker.js",
    "graphql.worker": "monaco-graphql/esm/graphql.worker.js",
  },
  loader: { ".ttf": "file" },
  define: { EXAMPLES: JSON.stringify(examples) },
});
