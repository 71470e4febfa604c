"""Jsonnet that real Argo CD and the gateway must evaluate alike: each case as its files and its settings."""

from tests.lab.git import Symlink
from tests.render.manifests.building import config_map

CASE_FOLDER = "CASE_FOLDER"  # stands for the case's own folder in `libs`, which start at the repository's root


def holding(value, name="main"):
    """The code of a ConfigMap that holds the value of an expression."""
    return f"{{apiVersion: 'v1', kind: 'ConfigMap', metadata: {{name: '{name}'}}, data: {{value: {value}}}}}"


def variable(name, value, *, code=False):
    return {"name": name, "value": value, "code": code}


def main(code, files=None, **settings):
    return {"app/main.jsonnet": code} | (files or {}), {"directory": {"jsonnet": settings}} if settings else {}


def in_folder(folder, case):
    files, source = case
    if "libs" not in (settings := source.get("directory", {}).get("jsonnet", {})):
        return case
    libs = [path.replace(CASE_FOLDER, folder) for path in settings["libs"]]
    return files, {"directory": {"jsonnet": settings | {"libs": libs}}}


ARGOCD_VARIABLES = "$ARGOCD_APP_NAME ${ARGOCD_APP_NAMESPACE} $ARGOCD_APP_REVISION $ARGOCD_APP_SOURCE_PATH $NONE $$x"
SPELLINGS = r"""
// import 'commented.libsonnet'
local quote = '"', verbatim = @'\', block = |||
  it's /* not a comment
    |||
|||;  # it's
local a = import /* ' */ "\u0061.libsonnet", b = import@'it''s.libsonnet', c = import
  # between
  'c.libsonnet';
"""
ORDER = {
    "app/a.yaml": config_map("a"),
    "app/b.jsonnet": f"[{holding(1, 'b2')}, {holding(2, 'b1')}]",
    "app/c/d.jsonnet": holding(3, "d"),
    "app/c.yaml": config_map("c"),
    "app/e.libsonnet": holding(4, "not-selected"),
    "app/excluded.jsonnet": "error 'not selected'",
}
LIBRARIES = {
    **{f"{folder}/own.libsonnet": repr(folder) for folder in ("app", "first", "last")},
    **{f"{folder}/both.libsonnet": repr(folder) for folder in ("first", "last")},
    "first/deep/nested.libsonnet": "[import 'own.libsonnet', import '../own.libsonnet', import 'app-only.libsonnet']",
    "app/app-only.libsonnet": "'app only'",
}
LINKED = {
    "real/x.libsonnet": "import 'beside.libsonnet'",
    "real/beside.libsonnet": "'beside the target'",
    "app/beside.libsonnet": "'beside the link'",
    "app/x.libsonnet": Symlink("../real/x.libsonnet"),
    "app/linked.jsonnet": Symlink("../real/entry.jsonnet"),
    "real/entry.jsonnet": holding("import 'beside.libsonnet'", "linked"),
    "vendor/package": Symlink("../real"),
}

EVALUATED = {
    "object": main(holding("'a'")),
    "order": (ORDER, {"directory": {"recurse": True, "exclude": "excluded.*"}}),
    "list": main(f"{{apiVersion: 'v1', kind: 'List', items: [{holding(1, 'one')}, {holding(2, 'two')}]}}"),
    "nothing": main("[]", {"app/null.jsonnet": "null", "app/a.yaml": config_map("a")}),
    "null-item": main(f"[null, {holding(1)}]"),
    "types": main(holding("[0.1, 1.0, 1e3, 1/3, -7, 1e15, true, null, 'é\\n😀', {}, []]")),
    "skip-marker": main("# +argocd:skip-file-rendering\nerror 'skipped'", {"app/z.jsonnet": holding(1)}),
    "tlas": main(
        f"function(text, number, unset='default') {holding('[text, number, unset]')}",
        {"app/no-function.jsonnet": holding(1, "no-function")},
        tlas=[variable("text", '1 + "1" \\ é\n'), variable("number", "1 + 1", code=True)],
    ),
    "ext-vars": main(
        holding("[std.extVar(name) for name in ['text', 'object', 'twice', 'empty']]"),
        extVars=[
            variable("text", "{a: 1}"),
            variable("object", "{a: std.extVar('text')}", code=True),
            variable("twice", "1", code=True),
            variable("twice", "2"),
            variable("empty", ""),
        ],
    ),
    "argocd-variables": main(
        "function(a) " + holding("[a, std.extVar('b')]"),
        tlas=[variable("a", ARGOCD_VARIABLES)],
        extVars=[variable("b", "std.asciiUpper('$ARGOCD_APP_NAME')", code=True)],
    ),
    "libs": main(
        holding("[import 'own.libsonnet', import 'both.libsonnet', import 'deep/nested.libsonnet']"),
        LIBRARIES,
        libs=[f"{CASE_FOLDER}/first", f"/{CASE_FOLDER}/last", f"{CASE_FOLDER}/missing"],
    ),
    "import-in-a-variable": main(
        holding("std.extVar('own')"),
        LIBRARIES,
        libs=[f"{CASE_FOLDER}/first"],
        extVars=[variable("own", "[import 'own.libsonnet', import 'app-only.libsonnet']", code=True)],
    ),
    "import-kinds": main(
        holding(
            "[importstr '../a.txt', importbin '../b.bin', import '../c.json', std.parseYaml(importstr '../d.yaml')]"
        ),
        {"a.txt": "import 'x'\n", "b.bin": b"\0\xff\n", "c.json": '{"a": 1}', "d.yaml": "a: [b]\n"},
    ),
    "import-spellings": main(
        SPELLINGS + holding("[a, b, c, quote, verbatim, block]"),
        {"app/a.libsonnet": "1", "app/it's.libsonnet": "2", "app/c.libsonnet": "3"},
    ),
    "lazy-imports": main(
        "local missing = import 'missing', broken = import 'broken'; " + holding("(import 'a').value"),
        {"app/broken": "{", "app/a": "{value: (import 'b').value, own: 1}", "app/b": "{value: (import 'a').own}"},
    ),
    "links": main(
        holding("[import 'x.libsonnet', import 'package/x.libsonnet']"), LINKED, libs=[f"{CASE_FOLDER}/vendor"]
    ),
    "linked-lib": main(
        holding("import '../near.libsonnet'"),
        {"lib": Symlink("a/b"), "a/b/keep": "", "a/near.libsonnet": "'near the target'"},
        libs=[f"{CASE_FOLDER}/lib"],
    ),
    "override-file": main(
        holding("std.extVar('a')"),
        {"app/.argocd-source.yaml": "directory: {jsonnet: {extVars: [{name: a, value: overridden}]}}\n"},
    ),
}

FAILING = {
    "syntax": main("{"),
    "error": main("error 'no'"),
    "no-kind": main("{a: 1}"),
    "text": main("'a'"),
    "nested-array": main(f"[[{holding(1)}]]"),
    "missing-import": main(holding("import 'missing.libsonnet'")),
    "import-of-a-folder": main(holding("import 'a'"), {"app/a/b": "", "lib/a": "1"}, libs=[f"{CASE_FOLDER}/lib"]),
    "missing-variable": main(holding("std.extVar('a')")),
    "unknown-tla": main(f"function() {holding(1)}", tlas=[variable("a", "1")]),
    "lib-outside": main(holding(1), libs=["../outside"]),
    "endless-recursion": main("local f(n) = 1 + f(n); f(1)"),
}
