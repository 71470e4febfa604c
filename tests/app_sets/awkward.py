"""ApplicationSets that are easy to get wrong. Real Argo CD says what each should give."""

import json

from tests.app_sets.sets import directories, files, listed, matrix, merge, spec
from tests.lab.git import Symlink

SCALARS = """\
id: scalars
words: [yes, No, on, OFF, y, n, ~, null, "yes", True]
numbers: [1, 1.0, 1.50, -0, 010, 0o14, 0x1F, 1_000, 1e3, 1000000, 123456789, 0.00001, 1e-7, 1e21, 0b11, +5, .5]
big: [9007199254740993, 12345678901234567890, 123456789012345678901234]
texts: [2026-01-02, 2026-01-02T03:04:05Z, "1:30", 1:30, 1.2.3, 089, "<a&b>", é世😀, ""]
keys: {1: a, true: b, 1.5: c, no: d, a.b: e}
empty: {map: {}, list: [], nothing: }
anchored: &base {a: 1, b: {c: 2}}
merged: {<<: *base, a: 3}
text: |
  two
  lines
path: overwritten
values: {own: kept-unless-replaced}
"""
DATA = {
    "s": "Hello_World.Foo--bar baz",
    "n": 3,
    "big": 25000000,
    "f": 1.5,
    "t": True,
    "null": None,
    "e": "",
    "l": ["b", "a", "b", 1],
    "m": {"z": 1, "a": {"b": "c"}, "a10": [], "a9": {}, "B": None, "_": "yes"},
    "texts": ["1", "a: b", "x\ny", "x\n", " x", "", "~", "2026-01-02", "1:30", "é😀", "- a", "a #b", "word " * 30],
    "numbers": [1e21, 1234567.5, 1e-7, 0.5, 1000000, -3],
}
FILES = {
    "root.yaml": "id: root\n",
    "data.json": json.dumps(DATA, indent="\t", ensure_ascii=False),
    "odd/scalars.yaml": SCALARS,
    "odd/Empty_File.yaml": "",
    "odd/comment.yaml": "# nothing\n",
    "odd/saved.yaml": "\ufeff# from Windows\r\n---\r\nid: saved\r\ntext: |\r\n  a\r\n  b\r\n",
    "odd/two.yaml": "id: first\n---\nid: second\n",
    "odd/late.yaml": "---\n---\nid: second\n",
    "odd/twice.yaml": "id: a\nid: b\n",
    "odd/link.yaml": Symlink("../root.yaml"),
    "lists/many.yaml": "- id: one\n  n: [1, {k: v}]\n- id: two\n",
    "lists/many.json": '[{"id": "three", "n": 1.0}]',
    "lists/none.yaml": "[]",
    "apps/Web_App/config.yaml": "id: web\ntier: gold\nport: 80\nenvs: [{env: dev}, {env: prod, size: 2}]\n",
    "apps/api/config.yaml": "id: api\ntier: base\nport: 8080\nenvs: [{env: dev}]\n",
    "apps/api/deep/config.yaml": "id: deep\ntier: base\nport: 1\nenvs: []\n",
    "apps/.hidden/config.yaml": "id: hidden\ntier: none\nenvs: []\n",
    "apps/config.yaml": "id: top\nenvs: []\n",
    "broken/bad.yaml": "a: [\n",
    "broken/scalar.txt": "just text\n",
}
CLUSTERS = {
    "Prod_EU": {"labels": {"env": "prod", "example.test/zone": "a"}, "annotations": {"note": "1"}, "project": "p"},
    "dev": {"labels": {"env": "dev"}},
}
EXPRESSIONS = {
    "missing": [
        *(".nope", ".null", ".nope.deeper", "(.null).deeper", '.nope | default "d"', ".nope | quote", ".nope | toJson"),
        *(".nope | toString", 'eq .nope "x"', 'ne .null "x"', "eq .nope nil", 'printf "%s %v" .nope .null'),
        *(
            "print .nope 1 2 .s",
            'hasKey .nope "a"',
            'index . "nope"',
            'or .nope .e "last"',
            "and .s .nope",
            "not .nope",
        ),
        *('dig "a" "x" "d" .m', 'get .m "nope"', "empty .nope", "list .nope 1", "kindOf .nope", 'cat .nope "a"'),
        *("toYaml .nope", 'coalesce .nope .e "c"', ".nope | int", 'index (split "_" .s) "_9"', 'has "a" .nope'),
    ],
    "numbers": [
        *(".n", ".big", ".f", ".numbers", 'printf "%d %s %.2f %v %03d" .n .n .f .big (int .n)', "int .big", "add .n 1"),
        *("div .big 7", "mulf .f 3", "toString .big", "quote .big", "kindOf .n", "typeOf .n", "eq .n 3.0", "gt .f 1.0"),
        *("round .f 0", "ceil .f", "max .n 2", "toJson .numbers", "0x1e", "1e3", "'a'", "has 1 .l", "has 1.0 .l"),
        *("seq 3", "untilStep 0 10 4", 'atoi "12"', "len .l", "int64 .f", 'float64 "2.50"', "mod 7 .n", "mulf -1 0"),
    ],
    "texts": [
        *("normalize .s", 'normalize "-É.İ_x."', "slugify .s", "slugify 13 .s", "slugify 12 false .s", "slugify 3 .s"),
        *("slugify 15 true .s", "slugify 0 .s", "trunc 5 .s", "trunc -3 .s", "kebabcase .s", "snakecase .s"),
        *("camelcase .s", "title .s", '.s | replace "_" "-" | lower', "sha256sum .s | trunc 8", "b64enc .s"),
        *('splitList "." .s | last', '(split "." .s)._0', "substr 1 4 .s", 'trimAll "Hz" .s', "abbrev 8 .s"),
        *(
            'printf "%-6s|%q|%x" "a" .s "hi"',
            'printf "%s %q" .l (list "a")',
            'printf "%s" .m.a',
            "urlquery .s",
            'printf "a" .l',
        ),
        *('base "a/b/"', 'dir "a"', 'ext "a.tar.gz"', "adler32sum .s", 'indent 2 "a\\nb"', "nospace .s", "index .s 1"),
        *('semverCompare ">=1.2" "v1.10.0"', '(semver "1.2.3-rc.1").Minor', '(urlParse "git://h:1/a?b").host'),
    ],
    "versions": [
        f'semverCompare "{constraint}" "{version}"'
        for constraint in ("^1.x", "~1.2.x", ">1.x", "<=1.2.x", "!=1.x", ">=1.2-0", "1.0 - 1.2", "^0.0 || >=2, <3", "*")
        for version in ("1.2.3", "v1.3.0-eks.1", "2.0.0")
    ],
    "regexes": [
        *('regexReplaceAll "(\\\\w)_(?P<x>\\\\w)" .s "${x}-$1x$$$1"', 'regexReplaceAll "a*" "baaéc" "-"'),
        *('regexReplaceAllLiteral "[._]" .s "$1"', 'regexFind "[a-z]+" .s', 'regexFindAll "o." .s 2'),
        *('regexSplit "[_.-]" .s -1', 'regexSplit "[_.-]" .s 2', 'regexSplit "" "abc" -1', 'regexMatch "(" .s'),
        *(
            'regexMatch "(?i)^hello" .s',
            'regexReplaceAll "^." "abc" ""',
            "regexQuoteMeta .s",
            'regexFindAll "x" .s -1 | toJson',
        ),
    ],
    "structures": [
        *(".m", ".l", ".path.segments", "index .path.segments 0", "toYaml .m", "toYaml .texts", "toYaml .numbers"),
        *("toYaml .s", "toYaml .e", "toYaml .n", 'toYaml "a\\nb"', "toYaml (list .m.a (list 1))", "toPrettyJson .m"),
        *('toRawJson "<>"', 'fromYaml "a: 1\\nb: [no]" | toJson', 'fromYamlArray "- 1e6"', 'fromYaml ""', "uniq .l"),
        *(
            '(fromJson "{\\"a\\": 1000000}").a',
            "keys .m .m | uniq | sortAlpha",
            'join "," .l',
            "slice .l 1 3",
            'without .l "b"',
        ),
        *('merge (dict "z" 0 "q" 1) .m | toJson', 'mergeOverwrite (dict "a" (dict "k" 1)) .m | toJson', "compact .l"),
        *('pick .m "z"', 'ternary "a" "b" .t', 'pluck "z" .m', "concat .l (list 2)", 'deepEqual .m.a (dict "b" "c")'),
    ],
}
CONTROL = [
    "{{ range $k, $v := .m }}{{ $k }}={{ $v }},{{ end }}",
    "{{ range $i, $v := .l }}{{ if eq $i 1 }}{{ continue }}{{ else if eq $i 3 }}{{ break }}{{ end }}{{ . }}{{ end }}",
    "{{ range .nope }}x{{ else }}none{{ end }}{{ range 3 }}{{ . }}{{ $.n }}{{ end }}",
    "{{ with .e }}a{{ else with .m.a }}{{ .b }}{{ end }}",
    '{{ $x := "a" }}{{ range .l }}{{ $x = print $x . }}{{ $x := 0 }}{{ end }}{{ $x }}',
    '{{ define "t" }}[{{ . }}{{ $ }}]{{ end }}{{ template "t" .n }}{{ template "t" }}'
    '{{ block "b" .s }}{{ . }}{{ end }}',
    "a  {{- /* note */ -}}  b {{ `raw\\n` }} }}",
    '{{ $d := dict }}{{ $_ := set $d "k" (list 1) }}{{ toJson $d }}',
]
KINDS_OF_VALUE = {
    "text": "a",
    "blank": "",
    "number": 1,
    "zero": 0,
    "no": False,
    "null": None,
    "list": [1],
    "nolist": [],
    "map": {"k": 1, "both": {"x": 1}},
    "nomap": {},
}
LEFT = {f"{a}-{b}": value for a, value in KINDS_OF_VALUE.items() for b in KINDS_OF_VALUE}
RIGHT = {f"{a}-{b}": value for a in KINDS_OF_VALUE for b, value in KINDS_OF_VALUE.items()}
RIGHT |= {"map-map": {"j": 2, "both": {"y": 2}}, "text-text": "b", "list-list": [2, 3]}
FILE_NAME = "{{ .path.path | normalize }}x{{ .path.filenameNormalized }}"
OURS = {"selector": {"matchLabels": {"parameters-test": "yes"}}}


def selecting(generator, *expressions, **labels):
    keys = ("key", "operator", "values")
    return generator | {
        "selector": {"matchLabels": labels, "matchExpressions": [dict(zip(keys, e, strict=False)) for e in expressions]}
    }


def accepted(url):
    def rendering(sources, **options):
        values = {f"{number:02} {source}": source for number, source in enumerate(sources)}
        return spec("x", files(url, "data.json", values=values), **options)

    configs = files(url, "apps/*/config.yaml")
    envs = listed({"env": "dev"}, {"env": "prod"})
    typed = listed(
        {"id": "a", "n": 1000000, "on": True, "m": {"k": ["x"]}, "z": None}, {"id": "b", "n": 2}, {"id": "c"}
    )
    own = {"metadata": {"name": "own-{{ .id }}"}, "spec": {"project": "", "destination": {"namespace": "{{ .id }}"}}}
    patch = "{{ if .n }}metadata: {name: parameters-renamed-{{ .id }}}\n"
    patch += "spec:\n  destination: {namespace: n{{ .id }}}{{ end }}"
    return {
        **{f"functions-{name}": rendering(f"{{{{ {e} }}}}" for e in group) for name, group in EXPRESSIONS.items()},
        "control": rendering(CONTROL),
        "missingkey-zero": rendering(["{{ .nope }}", '{{ (split "_" .s)._9 }}'], goTemplateOptions=["missingkey=zero"]),
        "list-types": spec("{{ .id }}", typed, listed({"id": "data", **DATA})),
        "list-yaml": spec("{{ .id }}", listed({"id": "a"}, elementsYaml="- " + SCALARS.replace("\n", "\n  "))),
        "list-legacy": spec("{{ id }}", listed({"id": "a", "x.y": "{{id}}", "values": {"k": "v"}}), go=False),
        "list-legacy-yaml": spec("{{id}}", listed(elementsYaml="- {id: a, k: 1, values: {k: v}}"), go=False),
        "files-odd": spec(FILE_NAME, files(url, "odd/*")),
        "files-odd-legacy": spec("{{path.filenameNormalized}}", files(url, "odd"), go=False),
        "files-lists": spec('{{ .id | default "none" }}', files(url, "lists/")),
        "files-empty-list-legacy": spec("{{path.filename}}", files(url, "lists/none.yaml", "root.yaml"), go=False),
        "files-lists-legacy": spec("{{id}}", files(url, "./lists/*", pathParamPrefix="p"), go=False),
        "files-root": spec("{{ .id }}", files(url, "root.yaml", "r[n-p]o?.yaml")),
        "files-root-legacy": spec("{{id}}", files(url, "root.yaml", values={"v": "{{path[0]}}{{nope}}"}), go=False),
        "files-star": spec("{{ .id }}", configs),
        "files-globstar": spec("{{ .id }}", files(url, "apps/**/config.yaml", "{root,x}.yaml")),
        "files-exclude": spec("{{ .id }}", files(url, "!apps/api", "*config.yaml", "!*/[^a-z]hidden/*")),
        "files-magic": spec("{{ .id }}", files(url, ":(glob)apps/*/config.yaml")),
        "files-prefix": spec(
            "{{ .id }}", files(url, "odd/scalars.yaml", pathParamPrefix="empty", values={"a": "{{ .values.own }}"})
        ),
        "directories": spec("{{ .path.basenameNormalized }}", directories(url, "apps/*", "apps/*/*", "[")),
        "directories-exclude": spec("{{ .path.basename }}", directories(url, "!a*", "*", "!odd/", "apps/api/")),
        "directories-stars": spec("{{ .p.path.basenameNormalized }}", directories(url, "apps/**", pathParamPrefix="p")),
        "directories-legacy": spec(
            "{{path.basenameNormalized}}", directories(url, "apps/*", values={"v": "{{path[1]}}"}), go=False
        ),
        "clusters": spec(
            "{{ .nameNormalized }}",
            {
                "clusters": OURS
                | {"values": {"z": '{{ index .metadata.labels "example.test/zone" }}|{{ .metadata.labels.nope }}'}}
            },
        ),
        "clusters-legacy": spec(
            "{{nameNormalized}}", {"clusters": OURS | {"values": {"e": "{{metadata.labels.env}}"}}}, go=False
        ),
        "clusters-local": spec(
            "{{ .name }}", selecting({"clusters": {"values": {"n": "{{ .name }}"}}}, name="in-cluster")
        ),
        "clusters-flat": spec(
            "x", {"clusters": selecting({"flatList": True}, env="prod", **OURS["selector"]["matchLabels"])}
        ),
        "clusters-flat-none": spec("x", {"clusters": selecting({"flatList": True}, env="nowhere")}),
        "clusters-selected": spec("{{ .name }}", selecting({"clusters": OURS}, **{"metadata.labels.env": "dev"})),
        "clusters-not-selected": spec(
            "{{ .nameNormalized }}", selecting({"clusters": OURS}, ("metadata.labels.env", "NotIn", ["dev"]))
        ),
        "selector-types": spec("{{ .id }}", selecting(typed, n="1e+06", on="true", z="<nil>", **{"m.k.0": "x"})),
        "selector-operators": spec("{{ .id }}", selecting(typed, ("n", "NotIn", ["2"]), ("m", "DoesNotExist"))),
        "selector-segments": spec("{{ .id }}", selecting(configs, ("path.segments", "In", ["[apps api]"]))),
        "matrix-first-wins": spec(
            "{{.team}}-{{.svc}}",
            matrix(listed({"team": "pay-eu", "tier": "gold"}), listed({"svc": "api", "tier": "base"}, {"svc": "web"})),
        ),
        "matrix-clashes": spec("x", matrix(listed(LEFT), listed(RIGHT))),
        "matrix-rendered": spec(
            "{{ .id }}",
            matrix(
                typed, listed({"{{ .id }}": "{{ .n }}", "gone": None, "l": [None, {"gone": None, "v": "{{ .m }}"}]})
            ),
        ),
        "matrix-yaml": spec("{{ .id }}-{{ .env }}", matrix(configs, listed(elementsYaml="{{ .envs | toJson }}"))),
        "matrix-git-git": spec(
            "{{ .id }}",
            matrix(directories(url, "apps/*", pathParamPrefix="d"), files(url, "{{ .d.path.path }}/config.yaml")),
        ),
        "matrix-paths-clash": spec("{{ .id }}", matrix(directories(url, "lists"), files(url, "apps/api/config.yaml"))),
        "matrix-values": spec(
            "{{ .env }}", matrix(envs, files(url, "root.yaml", values={"first": "{{ .env }}", "own": "{{ .id }}"}))
        ),
        "matrix-two-values": spec(
            "{{ .nameNormalized }}",
            matrix(
                {"clusters": OURS | {"values": {"a": "1", "b": ""}}},
                files(url, "root.yaml", values={"b": "2", "c": "3"}),
            ),
        ),
        "matrix-clusters": spec(
            "{{ .env }}", matrix(envs, {"clusters": selecting({}, env="{{ .env }}", **OURS["selector"]["matchLabels"])})
        ),
        "matrix-selector-unrendered": spec(
            "{{ .env }}-{{ .id }}",
            matrix(selecting(envs, env="dev"), selecting(listed({"id": "dev"}), ("id", "NotIn", ["{{ .env }}"]))),
        ),
        "matrix-legacy": spec(
            "{{id}}-{{env}}",
            matrix(
                files(url, "apps/api/config.yaml"),
                listed({"env": "dev", "tier": "{{tier}}"}, elementsYaml="[{env: e, k: [1e6]}]"),
            ),
            go=False,
        ),
        "matrix-nested": spec(
            "{{ .env }}-{{ .a }}",
            matrix(
                envs,
                matrix(listed({"a": "x{{ .env }}"}), listed({"b": "{{ .a }}", "c": "{{ `{{ .a }}` }}", "z": None})),
            ),
        ),
        "merge-clashes": spec("x", merge(["id"], listed(LEFT | {"id": 1}), listed(RIGHT | {"id": 1}))),
        "merge-three": spec(
            "{{ .id }}",
            merge(
                ["id", "n"],
                typed,
                listed({"id": "b", "n": "2", "k": 1}, {"id": "c", "k": 2}),
                listed({"id": "c", "k": 3}, {"id": "d"}),
            ),
        ),
        "merge-legacy": spec(
            "{{id}}",
            merge(["path.basename"], configs, listed({"path.basename": "api", "tier": "", "values": {"k": "v"}})),
            go=False,
        ),
        "merge-map-key": spec(
            "{{ .id }}", merge(["m"], listed({"id": "a", "m": {"k": 1}}), listed({"m": {"k": 1.0}, "v": 1}))
        ),
        "merge-of-matrix": spec(
            "{{ .id }}-{{ .env }}",
            merge(
                ["id", "env"],
                matrix(listed({"id": "a", "m": {"k": 1}}), envs),
                listed({"id": "a", "env": "dev", "m": {"k": 2}, "v": 1}),
            ),
        ),
        "matrix-of-merge": spec(
            "{{ .id }}-{{ .env }}", matrix(selecting(merge(["id"], typed, listed({"id": "b", "k": 1})), k="1"), envs)
        ),
        "own-template": spec("{{ .id }}", listed({"id": "a"}, template=own), listed({"id": "b"})),
        "own-template-nested": spec("{{ .id }}-{{ .env }}", matrix(listed({"id": "a"}, template=own), envs)),
        "patch": spec("{{ .id }}", typed, templatePatch=patch),
        "patch-removes": spec("{{ .id }}", typed, templatePatch='{"spec": {"destination": {"namespace": null}}}'),
        "patch-printed": spec(
            "x", listed({"p": {"spec": {"destination": {"namespace": "printed"}}}}), templatePatch="{{ toYaml .p }}"
        ),
        "patch-indented": spec(
            "x", listed({"p": {"metadata": {"name": "parameters-indented"}}}), templatePatch="  {{ toJson .p }}"
        ),
        "patch-replaces": spec(
            "x",
            envs | {"selector": {"matchLabels": {"env": "dev"}}},
            templatePatch="spec: {destination: {$patch: replace, name: in-cluster}}",
        ),
        "merge-nested": spec(
            "{{ .id }}",
            merge(
                ["id"],
                merge(["id"], typed, listed({"id": "a", "m": {"j": 1}})),
                matrix(listed({"m": {"i": None}}), listed({"id": "a"})),
            ),
        ),
        "matrix-static-nulls": spec("{{ .id }}", matrix(listed({"k": None}), typed)),
        "matrix-flat": spec(
            "{{ .env }}",
            matrix(
                {
                    "clusters": OURS
                    | {"flatList": True, "selector": {"matchLabels": {"env": "dev", "parameters-test": "yes"}}}
                },
                listed(elementsYaml="{{ range .clusters }}- env: {{ .metadata.labels.env }}{{ end }}"),
            ),
        ),
        "merge-clusters": spec(
            "{{ .nameNormalized }}",
            merge(
                ["server"],
                {"clusters": OURS | {"values": {"a": "1", "b": "1"}}},
                {"clusters": {"selector": {"matchLabels": {"env": "dev"}}, "values": {"b": "2"}}},
            ),
        ),
        "merge-typed-into-plain": spec(
            "{{ .id }}",
            merge(["id"], listed({"id": "root", "values": {"a": 1}}), files(url, "root.yaml", values={"b": "2"})),
        ),
        "patch-legacy": spec("{{env}}", envs, go=False, templatePatch="spec: {destination: {namespace: 'n-{{env}}'}}"),
    }


def accepted_with_new_globbing(url):
    return {
        "new-star": spec("{{ .id }}", files(url, "apps/*/config.yaml", revision="new")),
        "new-globstar": spec("{{ .id }}", files(url, "apps/**/config.yaml", "!**/deep/*.yaml", revision="new")),
        "new-braces": spec(
            "{{ .id }}", files(url, "/{root,x}.yaml", "./lists/many.{json,yaml}", "apps/[!a]*/c*", revision="new")
        ),
    }


def refused(url):
    def naming(expression, **options):
        return spec(f"{{{{ {expression} }}}}", listed(DATA), **options)

    one = listed({"id": "a"})
    return {
        "env": naming('env "HOME"'),
        "float-for-int": naming("trunc .n .s"),
        "number-for-text": naming("lower .n"),
        "missing-for-text": naming(".nope | lower"),
        "compare-kinds": naming("eq .n 3"),
        "field-of-null": naming(".null.x"),
        "field-of-text": naming(".s.upper"),
        "index-of-missing": naming('index .nope "a"'),
        "missingkey": naming(".nope", goTemplateOptions=["missingkey=error"]),
        "typed-map": spec('{{ hasKey .metadata.labels "env" }}', {"clusters": OURS}),
        "legacy-number": spec("{{id}}", listed({"id": "a", "n": 1}), go=False),
        "legacy-clash": spec("{{id}}", matrix(one, listed({"id": "b"})), go=False),
        "matrix-of-three": spec("{{ .id }}", matrix(one, one, one)),
        "merge-duplicates": spec("{{ .id }}", merge(["m.k"], listed({"id": "a", "m": {"k": 1}}, {"id": "b"}), one)),
        "bad-file": spec("x", files(url, "broken/bad.yaml")),
        "scalar-file": spec("x", files(url, "broken/scalar.txt")),
        "bad-patch": spec("x", one, templatePatch="metadata: {name: 1}"),
    }
