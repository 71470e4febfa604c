"""Charts and Helm settings that real Argo CD and the gateway must render alike: each as its files and its settings."""

import json

from tests.lab.git import Symlink
from tests.render.helm.building import chart, packed, subchart
from tests.render.manifests.building import config_map, kustomization

FACTS = """\
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Chart.Name }}-facts}
data:
  release: {{ .Release.Name }} in {{ .Release.Namespace }}
  values: {{ toJson .Values | quote }}
  template: {{ .Template.Name }}
"""
CLUSTER = """\
apiVersion: v1
kind: ConfigMap
metadata: {name: cluster}
data:
  version: {{ .Capabilities.KubeVersion.Version }}
  has: "{{ .Capabilities.APIVersions.Has "example.test/v1/Thing" }} {{ .Capabilities.APIVersions.Has "other/v1" }}"
"""
LISTS_FILES = """\
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Chart.Name }}-files}
data:
  {{- range $path, $_ := .Files.Glob "**" }}
  {{ $path | replace "/" "-" }}: {{ $.Files.Get $path | quote }}
  {{- end }}
"""
CRD = "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: things.example.test}\n"
LIST = "apiVersion: v1\nkind: List\nitems: [{apiVersion: v1, kind: ConfigMap, metadata: {name: listed}}]\n"
SCHEMA = json.dumps({"properties": {"size": {"type": "integer"}}})


def hook(name, kind):
    return f"apiVersion: v1\nkind: Pod\nmetadata: {{name: {name}, annotations: {{helm.sh/hook: {kind}}}}}\n"


def web(files=None, dependencies=None, **helm):
    own = chart("web", "size: 1\n", dependencies) | {"templates/facts.yaml": FACTS} | (files or {})
    placed = {path[1:] if path[0] == "/" else f"app/{path}": content for path, content in own.items()}
    return placed, {"helm": helm} if helm else {}


def library(name, at="", **files):
    own = {"templates/facts.yaml": FACTS, "templates/files.yaml": LISTS_FILES, "note.txt": name, **files}
    return chart(name, "own: 1\n", at=at) | {at + path: content for path, content in own.items()}


HOOKS = {
    "templates/test.yaml": hook("test", "test"),
    "templates/before.yaml": hook("before", "pre-install"),
    "templates/unknown.yaml": hook("unknown", "no-such-hook"),
}
RENDERED = {
    "plain": web(),
    "release-name": web(releaseName="other"),
    "namespace": web(namespace="elsewhere"),
    "cluster": web({"templates/cluster.yaml": CLUSTER}, kubeVersion="1.29.3", apiVersions=["example.test/v1/Thing"]),
    "crds": web({"crds/thing.yaml": CRD}),
    "skip-crds": web({"crds/thing.yaml": CRD}, skipCrds=True),
    "hooks": web(HOOKS),
    "skip-tests": web(HOOKS, skipTests=True),
    "schema": web({"values.schema.json": SCHEMA}),
    "skip-schema": web({"values.schema.json": SCHEMA}, values="size: large", skipSchemaValidation=True),
    "variables": web(parameters=[{"name": "app", "value": "$ARGOCD_APP_NAME, in $ARGOCD_APP_NAMESPACE"}]),
    "value-files": web(
        {"a.yaml": "size: 2\ndeep: {a: 1, b: 1}\n", "/b.yaml": "size: ~\ndeep: {b: 2}\n"},
        valueFiles=["a.yaml", "gone.yaml", "../b.yaml"],
        ignoreMissingValueFiles=True,
        values="deep: {c: 3}\n",
    ),
    "values-object": web(values="ignored: true\n", valuesObject={"size": 1234567, "list": ["a", {"b": 1.5}]}),
    "parameters": web(
        {"note.txt": "from\na file\n"},
        parameters=[
            {"name": "size", "value": "2"},
            {"name": "text", "value": "2", "forceString": True},
            {"name": "deep.list", "value": "{a,true}"},
        ],
        fileParameters=[{"name": "note", "path": "note.txt"}],
    ),
    "helms-differ": web({"values.yaml": "blank: ~\nsize: 1\n---\nsize: 2\n"}, values="text: |\n  unended"),
    "override-file": web({".argocd-source.yaml": "helm: {releaseName: patched}\n"}),
    "notes-and-helpers": web(
        {"templates/NOTES.txt": "Hello", "templates/_helpers.tpl": "", "templates/.draft.yaml": "{{ broken"}
    ),
    "list": web({"templates/list.yaml": LIST}),
    "crlf-and-bom": web({"templates/facts.yaml": "\ufeff" + FACTS.replace("\n", "\r\n")}),
    "files": web(
        {
            "templates/files.yaml": LISTS_FILES,
            "config/a.txt": "a",
            "config/b.log": "ignored",
            ".helmignore": "*.log\n",
            "linked": Symlink("../shared"),
            "/shared/c.txt": "c",
        }
    ),
    "linked-templates": web({"templates/more": Symlink("../../shared"), "/shared/a.yaml": hook("a", "pre-install")}),
    "subcharts": web(
        library("folder", "charts/folder/", **{"x.log": "ignored"})
        | subchart("inner", "deep: 1\n", at="charts/folder/")
        | {"charts/packed-1.0.0.tgz": packed("packed", library("packed", **{"x.log": "kept"}))}
        | {".helmignore": "*.log\n"},
        [{"name": "folder", "alias": "renamed"}, {"name": "packed"}],
    ),
    "switched-off": web(
        library("db", "charts/db/"), [{"name": "db", "condition": "db.enabled"}], values="db: {enabled: false}"
    ),
    "file-dependency": web(library("common", "/common/"), [{"name": "common", "repository": "file://../common"}]),
}
REFUSED = {
    "bad-schema": web({"values.schema.json": SCHEMA}, values="size: large"),
    "failing": web({"templates/fail.yaml": '{{ required "name a host" .Values.host }}'}),
    "long-release-name": web(releaseName="a" * 54),
    "missing-value-file": web(valueFiles=["gone.yaml"]),
    "switched-off-and-missing": web(
        dependencies=[{"name": "db", "repository": "file://../gone", "condition": "db.enabled"}],
        values="db: {enabled: false}",
    ),
    "no-kind": web({"templates/bare.yaml": "name: value\n"}),
}

DEFAULTS = "size: 1\nblank:\nnothing: null\nswitch: yes\nlist: [a, {b: }]\ndeep: {keep: 1, drop: 2}\n"
INLINE = {"size": 2, "list": ["c"], "deep": {"drop": None, "add": 3}, "new": {"gone": None}}


def inflated(entry=None, files=None, settings=None, at="app", home="charts", *, inherits=False, **fields):
    """A kustomization with one chart, which is in git."""
    own = {"templates/facts.yaml": FACTS, "crds/thing.yaml": CRD, **HOOKS} | chart("web", DEFAULTS)
    own_namespace = {} if inherits else {"namespace": "entry"}
    placed = {f"{at}/{home}/web/{path}": content for path, content in own.items()}
    placed[f"{at}/kustomization.yaml"] = kustomization(
        helmCharts=[{"name": "web"} | own_namespace | (entry or {})], **fields
    )
    return placed | (files or {}), {"kustomize": settings} if settings else {}


VALUE_FILES = {"app/a.yaml": "size: 3\nblank:\nnothing: ~\ndeep:\n  keep:\nswitch: off\n", "app/b.yaml": "size: 4\n"}
RENAME = [{"target": {"name": "web-facts"}, "patch": '[{"op": "add", "path": "/data/patched", "value": "yes"}]'}]
INFLATED = {
    "plain": inflated(),
    "settings": inflated({"releaseName": "mine", "namespace": "own", "includeCRDs": True, "skipTests": True}),
    "no-hooks": inflated({"skipHooks": True, "nameTemplate": "named"}),
    "value-files": inflated({"valuesFile": "a.yaml", "additionalValuesFiles": ["b.yaml"]}, VALUE_FILES),
    "inline": inflated({"valuesInline": INLINE}),
    **{
        f"inline-{how}": inflated({"valuesFile": "a.yaml", "valuesInline": INLINE, "valuesMerge": how}, VALUE_FILES)
        for how in ("override", "merge", "replace")
    },
    "transformed": inflated(
        files={"app/own.yaml": config_map("own")},
        resources=["own.yaml"],
        inherits=True,
        namespace="all",
        namePrefix="a-",
        patches=RENAME,
    ),
    "apps-namespace": inflated(settings={"namespace": "from-app"}, inherits=True),
    "in-a-base": inflated(
        files={"app/kustomization.yaml": kustomization(resources=["../base"], namespace="overlay")},
        at="base",
        inherits=True,
    ),
    "home": inflated(home="vendor", helmGlobals={"chartHome": "vendor"}),
    "pulled-before": inflated({"repo": "https://charts.example.test", "version": "1.0.0"}, home="charts/web-1.0.0"),
    "cluster": inflated(
        {"kubeVersion": "1.28.1"},
        {"app/charts/web/templates/cluster.yaml": CLUSTER},
        {"kubeVersion": "1.29.3", "apiVersions": ["other/v1"]},
    ),
}
