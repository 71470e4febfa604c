"""Awkward Helm configurations. No answer is written here: real Argo CD gives it.

A case's files are relative to its own chart folder, unless they start with a slash.
"""

from dataclasses import dataclass, field

from tests.lab.git import Symlink
from tests.lab.releases import argocd_is_before
from tests.render.helm.building import chart, packed, subchart

NO_GLOBS = argocd_is_before("3.4")
DEFAULTS = """\
replicas: 1
image: {repository: shop, tag: latest, pull: {policy: Always, retries: 3}}
env: [{name: A, value: a}, {name: B, value: b}]
nothing: null
empty: {}
label: text
"""


@dataclass
class Case:
    helm: dict | None = None
    files: dict = field(default_factory=dict)
    referenced: dict | None = None  # the files of a second repository, whose ref is `cfg`
    refused: bool = False


def files(*texts, **more):
    named = {f"v{number}.yaml": text for number, text in enumerate(texts)}
    return Case({"valueFiles": list(named)}, named, **more)


def parameters(*pairs, **more):
    return [{"name": name, "value": value, **more} for name, _, value in (pair.partition("=") for pair in pairs)]


def sets(*pairs, **more):
    return Case({"parameters": parameters(*pairs)}, **more)


def ordered(*paths):
    """Files that reveal the order of every pair among them."""
    keys = [(left, right) for left in paths for right in paths if left < right]
    return {path: "".join(f"'{a} {b}': '{path}'\n" for a, b in keys if path in (a, b)) for path in paths}


def umbrella(values, dependencies, below, inline=None, **more):
    return Case({"values": inline} if inline else None, chart("app", values, dependencies) | below, **more)


DB = subchart("db", "port: 5432\nauth: {user: app, mode: md5}\nglobal: {zone: db, own: 1}\n")
WEB = subchart("web", "enabled: false\nport: 80\n")
TREE = ordered(
    "e/b.yaml", "e/a.yaml", "e/z.yaml", "e/Z.yaml", "e/a/x.yaml", "e/a/m/y.yaml", "e/a-b/x.yaml", "e/.h.yaml"
)

CASES = {
    "defaults-only": Case(),
    "no-defaults": Case({"values": "a: 1"}, {"values.yaml": None}),
    "deep-merge": files("image: {tag: one, pull: {retries: 5}}\nenv: [x]", "image: {pull: {wait: 1}}\nenv: []"),
    "shapes-clash": files("image: plain\nlabel: {now: map}\nenv: {a: 1}\nnothing: {a: null}\nempty: [1]"),
    "nulls": files("replicas: null\nimage: {tag: ~, new: null, pull: {policy: }}\nnothing: null\nx: {y: null}\nz:"),
    "null-then-map": files("image: null\nextra: {a: 1}", "image: {tag: back}\nextra: null", "extra: {b: 2}"),
    "null-of-a-file-value": files("only: {here: 1}\nimage: {more: 1}", "only: {here: null}\nimage: {more: null}"),
    "numbers": files(
        "a: [1.0, 1.50, 1e3, 0x1F, 0o17, 017, 089, 1_000, +5, -0.5, .5, 1e21, 1e20, 1e-7, 1:30, 0b11, 1.2.3]\n"
        "big: [9007199254740993, 12345678901234567890, 123456789012345678901234, -9223372036854775808]"
    ),
    "words": files("a: [yes, No, on, OFF, y, n, ~, Null, '', 'true', 2026-01-02, 2026-01-02T03:04:05Z, !!str 5, <&>]"),
    "odd-keys": files("1: a\ntrue: b\n1.5: c\non: d\n'a.b': e\n'': f\nключ: 值"),
    "anchors": files("base: &b {x: 1, y: {z: 2}}\none: {<<: *b, x: 5}\ntwo: {x: 6, <<: *b}\nthree: *b", "base: {y: 0}"),
    "repeated-key": files("image: {tag: a}\nimage: {other: b}"),
    "many-documents": files("a: 1\n---\nb: 2\n", "# note\n---\nc: 3\n...\n---\nd: 4", "e: 5\n---\n: ] broken"),
    "empty-first-document": files("---\n---\na: 1\n", "---\n# nothing\n---\nb: 1", "--- {c: 1}\n--- {d: 1}"),
    "empty-files": files("", "# only a comment\n", "null", "{}", "---\n"),
    "saved-on-windows": files("\ufeff---\r\na: 1\r\ntext: |\r\n  one\r\n  two\r\n---\r\nb: 2\r\n"),
    "utf-16": files("a: é\n---\nb: 2\n".encode("utf-16")),
    "json-file": files('{\n\t"a": {"b": [1, 2.0, null]},\n\t"u": "\\u00e9"\n}\n'),
    "paths": Case(
        {"valueFiles": ["./a/../b.yaml", "/common/root.yaml", "../../common/up.yaml", "a//c.yaml"]},
        {"b.yaml": "b: 1", "/common/root.yaml": "root: 1", "/common/up.yaml": "up: 1", "a/c.yaml": "c: 1"},
    ),
    "repeated-file": Case({"valueFiles": ["a.yaml", "b.yaml", "./a.yaml"]}, ordered("a.yaml", "b.yaml")),
    "own-values-again": Case({"valueFiles": ["a.yaml", "values.yaml"]}, {"a.yaml": "replicas: 9\nkept: 1"}),
    "linked-file": Case({"valueFiles": ["l.yaml"]}, {"l.yaml": Symlink("real/r.yaml"), "real/r.yaml": "linked: 1"}),
    "missing-ignored": Case(
        {"valueFiles": ["no.yaml", "a.yaml", "none/*.yaml"], "ignoreMissingValueFiles": True}, {"a.yaml": "a: 1"}
    ),
    "glob": Case({"valueFiles": ["e/*.yaml"]}, TREE, refused=NO_GLOBS),
    "glob-recursive": Case({"valueFiles": ["e/**/*.yaml"]}, TREE, refused=NO_GLOBS),
    "glob-folders": Case({"valueFiles": ["e/*/?.yaml", "e/[a-b].yaml", "e/{z,Z}.y*ml"]}, TREE, refused=NO_GLOBS),
    "glob-and-named": Case({"valueFiles": ["e/z.yaml", "e/*.yaml", "e/a.yaml"]}, TREE, refused=NO_GLOBS),
    "glob-missing-ignored": Case({"valueFiles": ["e/*.yaml", "e/a.yaml"], "ignoreMissingValueFiles": True}, TREE),
    "variables-in-paths": Case(
        {
            "valueFiles": [
                "$ARGOCD_APP_NAMESPACE.yaml",
                "${ARGOCD_APP_PROJECT_NAME}-x$UNSET.yaml",
                "$typo/common/t.yaml",
            ]
        },
        {"helm-values.yaml": "a: 1", "helm-values-x.yaml": "b: 1", "/common/t.yaml": "c: 1"},
    ),
    "ref": Case(
        {
            "valueFiles": ["$cfg/prod/a.yaml", "own.yaml", "$cfg/g/*.yaml", "$cfg/$ARGOCD_APP_NAMESPACE.yaml"],
            "fileParameters": [{"name": "note", "path": "$cfg/note.txt"}],
        },
        {"own.yaml": "a: own\nb: own"},
        {"prod/a.yaml": "a: ref\nc: ref", "g/1.yaml": "b: glob", "helm-values.yaml": "d: 1", "note.txt": "hello\n"},
        refused=NO_GLOBS,
    ),
    "ref-named": Case(
        {
            "valueFiles": ["$cfg/prod/a.yaml", "own.yaml", "$cfg/$ARGOCD_APP_NAMESPACE.yaml"],
            "fileParameters": [{"name": "note", "path": "$cfg/note.txt"}],
        },
        {"own.yaml": "a: own\nb: own"},
        {"prod/a.yaml": "a: ref\nc: ref", "helm-values.yaml": "d: 1", "note.txt": "hello\n"},
    ),
    "inline": Case({"valueFiles": ["a.yaml"], "values": "a: $ARGOCD_APP_NAME\nimage: null"}, {"a.yaml": "a: 1\nb: 1"}),
    "object-beats-text": Case({"values": "text: 1", "valuesObject": {"object": ["1", "yes", "1e3", 1.5, 2**53 + 1]}}),
    "empty-object-beats-text": Case({"values": "text: 1", "valuesObject": {}}),
    "object-nulls": Case({"valuesObject": {"image": {"tag": None}, "new": None, "~": "null", "date": "2026-01-02"}}),
    "set-types": sets(
        *("a=1", "b=007", "c=1.5", "d=TRUE", "e=Null", "f=0", "g=-3", "h=+4", "i=", "j=1e3", "k=yes", "l=-007"),
        *("m=9223372036854775807", "n=9223372036854775808", "o= 1", "p=[]", "q=1_0", "r=-0", "s=٣", "t=-"),
    ),
    "set-escapes": sets(r"a\.b.c=1", "d=x,y", r"e=x\,y", r"f=C:\dir\\x", "g=a=b", "h=end\\", r"i\[0\]=1", "j=l1\nl2"),
    "set-lists": sets("a={1,two,null,true}", "b={}", r"c={x\,y,z}", 'd={"k":"v"}', "e={a,,b}", "f={a},g={b}"),
    "set-indexes": sets("env[1].value=x", "m[1][2]=y", "p[2]=z", "q[0].r[1].s=1", "t[0]={a,b}"),
    "set-into-a-files-list": Case(
        {"values": "env: [{name: A, value: a}, 5, {name: C}]", "parameters": parameters("env[0].value=", "env[1].x=1")}
    ),
    "set-empty-in-new-list": sets("a[0].b=", "c[0]=", "d.e="),
    "set-null": sets("image.tag=null", "replicas=null", "new.key=null"),
    "set-repeated": sets("a=1", "a=2", "image.pull=flat"),
    "set-string": Case(
        {"parameters": [*parameters("a=1", "b=null", "c={1,true}", forceString=True), *parameters("a=2", "d=3")]}
    ),
    "set-variables": sets(
        *("a=$ARGOCD_APP_NAME/${ARGOCD_APP_REVISION}", "b=v$ARGOCD_APP_REVISION_SHORT.$ARGOCD_APP_REVISION_SHORT_8"),
        *("c=$ARGOCD_APP_SOURCE_REPO_URL $ARGOCD_APP_SOURCE_PATH $ARGOCD_APP_SOURCE_TARGET_REVISION", "d=$$5 $5x $"),
        *("e=a${}b${open", "f=$HOME|$ |$-|${$}|$é", "$ARGOCD_APP_NAME=name", "g=$KUBE_VERSION"),
    ),
    "set-file": Case(
        {
            "parameters": parameters("a.b=weaker", forceString=True),
            "fileParameters": [{"name": "a.b", "path": "n.txt"}, {"name": "c[1]", "path": "/common/é, x.txt"}],
        },
        {"n.txt": "5", "/common/é, x.txt": "one, two\r\n{é}\\\n"},
    ),
    "override": Case(
        {"valueFiles": ["a.yaml"], "parameters": parameters("lost=1"), "valuesObject": {"o": {"a": 1, "b": 2}}},
        {
            "a.yaml": "a: 1",
            ".argocd-source.yaml": "path: x\nhelm:\n  parameters: [{name: p, value: '1'}]\n"
            "  valuesObject: {o: {a: ~, c: 3}}",
        },
    ),
    "override-for-app": Case(
        {"valueFiles": ["a.yaml"], "values": "inline: 1"},
        {
            "b.yaml": "b: 1",
            ".argocd-source.yaml": "helm: {valueFiles: [c.yaml], parameters: [{name: p, value: all}]}",
            ".argocd-source-helm-override-for-app.yaml": "helm: {valueFiles: [b.yaml], values: null}",
            ".argocd-source-other.yaml": "helm: {values: 'other: 1'}",
        },
    ),
    "override-by-image-updater": Case(
        None, {".argocd-source.yaml": "helm:\n  parameters:\n  - {name: image.tag, value: '12', forcestring: true}\n"}
    ),
    "override-inherits-by-position": Case(
        {"parameters": parameters("a=1", "b=2", "c=3", forceString=True), "valuesObject": {"kept": 1}},
        {".argocd-source.yaml": "helm: {valuesObject: ~, parameters: [{name: x, value: '5'}, {name: z}]}"},
    ),
    "override-in-other-case": Case(
        {"valueFiles": ["a.yaml"], "values": "v: spec"},
        ordered("a.yaml", "b.yaml") | {".argocd-source.yaml": "helm: {valuefiles: [b.yaml], Values: 'v: file'}"},
    ),
    "override-cannot-remove": Case({"values": "kept: 1"}, {".argocd-source.yaml": "helm: null"}),
    "override-null-in-list": Case(
        {"valuesObject": {"a": None, "replicas": None}},
        {".argocd-source.yaml": "helm: {valuesObject: {l: [~, {k: ~}], m: {k: ~}, label: ~}}"},
    ),
    "refused-empty-override": Case({"values": "kept: 1"}, {".argocd-source.yaml": "# nothing\n"}, refused=True),
    "refused-glob-of-folders": Case({"valueFiles": ["e/*"]}, TREE, refused=True),
    "glob-twice-recursive": Case({"valueFiles": ["**/a*/**/*.yaml"]}, TREE, refused=NO_GLOBS),
    "subchart-build-drops-archives": umbrella(
        "",
        [{"name": "lib", "repository": "file://../../common/lib"}],
        {"charts/db-1.0.0.tgz": packed("db", chart("db", "port: 1"))} | WEB,
    ),
    "subchart-undeclared": umbrella("db: {port: 1}", None, DB | WEB | subchart("_off", "a: 1"), "web: {port: 2}"),
    "subchart-globals": umbrella(
        "global: {zone: top, net: {a: 1}}", [{"name": "db"}], DB, "global: {net: {b: 2}}\ndb: {global: {zone: x, y: 1}}"
    ),
    "subchart-deep-globals": umbrella(
        "global: {a: {b: {top: 1}}, flat: 1, map: {k: 1}}",
        [{"name": "one"}, {"name": "two"}],
        subchart("one", "global: {a: {b: {one: 1}, c: 1}, flat: {k: 1}, map: 1}") | subchart("two", "global: {z: 1}"),
        "two: {global: {a: {b: {given: 1}}}}",
    ),
    "subchart-nulls": umbrella(
        "db: {auth: {mode: null}, extra: 1}\nglobal: {zone: top}",
        [{"name": "db"}],
        DB,
        "db: {port: null, extra: null, unknown: null}\nglobal: {zone: null}",
    ),
    "subchart-aliases": umbrella(
        "second: {port: 2}", [{"name": "db", "alias": "first"}, {"name": "db", "alias": "second", "version": "^1"}], DB
    ),
    "subchart-other-version": umbrella("", [{"name": "db", "alias": "first", "version": "2.x"}], DB),
    "subchart-wildcard-range": umbrella("", [{"name": "db", "alias": "first", "version": "^1.x.x"}], DB),
    "subchart-without-version": umbrella("", [{"name": "db", "alias": "first", "version": ""}], DB),
    "subchart-conditions": umbrella(
        "db: {enabled: true}",
        [{"name": "db", "condition": "no.such,db.port,db.enabled"}, {"name": "web", "condition": "web.enabled"}],
        DB | WEB,
        "db: {enabled: false}",
    ),
    "subchart-tags": umbrella(
        "tags: {back: false, front: false, extra: true}",
        [
            {"name": "db", "tags": ["back"]},
            {"name": "web", "tags": ["front", "extra"]},
            {"name": "db", "alias": "forced", "tags": ["back"], "condition": "force"},
        ],
        DB | WEB,
        "force: true",
    ),
    "subchart-nested": umbrella(
        "global: {g: 1}\nmid: {leaf: {a: 2}}",
        [{"name": "mid"}],
        subchart("mid", "global: {m: 1}", [{"name": "l", "alias": "leaf"}, {"name": "x", "condition": "x.use"}])
        | subchart("l", "a: 1\nb: 1", at="charts/mid/")
        | subchart("x", "use: true", at="charts/mid/"),
        "mid: {x: {use: false}, leaf: {b: null}}",
    ),
    "subchart-imports": umbrella(
        "mine: {user: parent}",
        [
            {"name": "db", "import-values": [{"child": "auth", "parent": "mine"}, {"child": "no", "parent": "x"}]},
            {"name": "lib", "import-values": ["data", {"child": "more", "parent": "mine"}]},
        ],
        DB | subchart("lib", "exports: {data: {top: {a: 1}}}\nmore: {mode: lib, level: 3}"),
        "db: {auth: {mode: given}}",
    ),
    "subchart-archive": umbrella(
        "global: {g: 1}",
        [{"name": "db", "version": "~1.0", "repository": "https://charts.example.test"}],
        {"charts/db-1.0.0.tgz": packed("db", chart("db", "port: 1") | subchart("in", "deep: 1"))},
    ),
    "subchart-by-path": umbrella(
        "lib: {a: 2}",
        [{"name": "lib", "repository": "file://../../common/lib"}, {"name": "db"}],
        chart("lib", "a: 1\nb: 1", at="/common/lib/") | DB,
    ),
    "subchart-linked": umbrella(
        "",
        None,
        {"charts/linked": Symlink("../../../common/linked")}
        | chart("linked", "a: 1", at="/common/linked/")
        | subchart("inner", "b: 1", at="/common/linked/"),
    ),
    "subchart-requirements": Case(
        None,
        {
            "Chart.yaml": "apiVersion: v1\nname: app\nversion: 1.0.0",
            "requirements.yaml": "dependencies: [{name: db, version: '>=0.9, <2', alias: old}]",
        }
        | DB,
    ),
    "helmignore": Case(None, {".helmignore": "# note\nweb/\n/values.yaml\n*.bak\n"} | DB | WEB),
    "refused-missing-file": Case({"valueFiles": ["no.yaml"]}, refused=True),
    "refused-unknown-ref": Case({"valueFiles": ["$typo/common/t.yaml"]}, {}, {"prod/b.yaml": ""}, refused=True),
    "refused-empty-glob": Case({"valueFiles": ["no/*.yaml"]}, refused=True),
    "refused-outside": Case({"valueFiles": ["../../../x.yaml"], "ignoreMissingValueFiles": True}, refused=True),
    "refused-missing-parameter-file": Case(
        {"fileParameters": [{"name": "a", "path": "no.txt"}], "ignoreMissingValueFiles": True}, refused=True
    ),
    "refused-broken-file": files("a: [1", refused=True),
    "refused-list-file": files("- a", refused=True),
    "refused-huge-index": sets("a[999999999]=x", refused=True),
    "refused-open-list": sets("a={b", refused=True),
    "refused-set-below-null": Case({"values": "a: null", "parameters": parameters("a.b=1")}, refused=True),
    "refused-subchart-not-a-map": umbrella("", [{"name": "db"}], DB, "db: off", refused=True),
}
