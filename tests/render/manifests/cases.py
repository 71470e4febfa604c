"""Sources that real Argo CD and the gateway must render alike. Each path is from the case's own folder."""

import json
from typing import NamedTuple

from tests.lab.git import Symlink
from tests.render.manifests.building import component, config_map, deployment, kustomization
from tests.render.manifests.helm_cases import INFLATED, REFUSED, RENDERED
from tests.render.manifests.jsonnet_cases import EVALUATED, FAILING, in_folder

DIGEST = "sha256:" + "ab" * 32
SERVICE = "apiVersion: v1\nkind: Service\nmetadata: {name: web}\nspec: {selector: {app: web}, ports: [{port: 80}]}\n"
SHARED_BASE = "SHARED_BASE"  # stands for the URL of a folder in another repository, without its ref


class Case(NamedTuple):
    files: dict
    source: dict  # its path is `app`
    refused: bool = False
    needs_options: bool = False  # those of BUILD_OPTIONS


BUILD_OPTIONS = {
    "kustomize.buildOptions": "--load-restrictor LoadRestrictionsNone --enable-helm --enable-managedby-label=false",
}


def overlay(settings=None, files=None, *, refused=False, needs_options=False, **fields):
    base = {
        "base/kustomization.yaml": kustomization(resources=["web.yaml", "service.yaml"]),
        "base/web.yaml": deployment(),
        "base/service.yaml": SERVICE,
        "part/kustomization.yaml": component(resources=["map.yaml"], commonAnnotations={"part": "one"}),
        "part/map.yaml": config_map("part"),
        "app/kustomization.yaml": kustomization(**{"resources": ["../base"]} | fields),
    }
    return Case(base | (files or {}), {"kustomize": settings} if settings else {}, refused, needs_options)


def directory(settings=None, files=None, *, refused=False):
    tree = ("a.yaml", "b.yml", "notes.txt", "sub/c.yaml", "sub/deep/d.yaml", "sub.yaml", ".hidden/e.yaml", "F.YAML")
    base = {f"app/{path}": config_map(f"map-{index}") for index, path in enumerate(tree)}
    return Case(base | (files or {}), {"directory": settings} if settings else {}, refused)


def json_patch(path, value):
    operations = [{"op": "replace", "path": path, "value": value}]
    return {"target": {"kind": "Deployment"}, "patch": json.dumps(operations)}


def json_object(name):
    return json.dumps({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}})


REPLICAS_PATCH = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec: {replicas: 7}\n"
IMAGE_PATH = "/spec/template/spec/containers/0/image"
TAGGED = [{"name": "nginx", "newName": "mirror.example.test/nginx", "newTag": "1.0"}]
OUTSIDE = {"outside.yaml": config_map("outside")}
PLUGIN = "apiVersion: builtin\nkind: PatchTransformer\nmetadata: {name: p}\npath: replicas.yaml\n"

KUSTOMIZE = {
    "plain": overlay(),
    "prefix-replaces-the-files": overlay({"namePrefix": "app-"}, namePrefix="file-"),
    "prefix-like-an-option": overlay({"nameSuffix": "--help"}),
    "suffix": overlay({"nameSuffix": "-v2"}, nameSuffix="-v1"),
    "namespace": overlay({"namespace": "elsewhere"}, namespace="here"),
    "image-tag": overlay({"images": ["nginx:2"]}),
    "image-tag-drops-the-files-name": overlay({"images": ["nginx:2"]}, images=TAGGED),
    "image-name": overlay({"images": ["nginx=registry.example.test:5000/web"]}, images=TAGGED),
    "image-name-and-tag": overlay({"images": ["nginx=registry.example.test:5000/team/web:3"]}),
    "image-digest": overlay({"images": [f"nginx@{DIGEST}"]}, images=TAGGED),
    "image-tag-and-digest": overlay({"images": [f"nginx=web:3@{DIGEST}"]}),
    "image-keeps-the-name": overlay({"images": ["nginx=*:2"]}, images=TAGGED),
    "image-keeps-the-tag": overlay({"images": ["nginx=web:*"]}, images=TAGGED),
    "images-are-sorted": overlay({"images": ["nginx=apache", "apache:9"]}),
    "image-twice": overlay({"images": ["nginx:2", "nginx:3"]}),
    "image-variables": overlay({"images": ["nginx=$ARGOCD_APP_NAME:${ARGOCD_APP_REVISION_SHORT}"]}),
    "image-alone": overlay({"images": ["nginx"]}, refused=True),
    "replicas": overlay({"replicas": [{"name": "web", "count": 0}]}, replicas=[{"name": "web", "count": 5}]),
    "replicas-as-text": overlay({"replicas": [{"name": "web", "count": "4"}]}),
    "replicas-of-nothing": overlay({"replicas": [{"name": "absent", "count": 4}]}, refused=True),
    "images-and-replicas-beat-patches": overlay(
        {
            "images": ["nginx:2"],
            "replicas": [{"name": "web", "count": 3}],
            "patches": [json_patch("/spec/replicas", 9), json_patch(IMAGE_PATH, "nginx:9")],
        }
    ),
    "labels-reach-selectors": overlay({"commonLabels": {"team": "a", "app-name": "$ARGOCD_APP_NAME", "empty": ""}}),
    "labels-clash": overlay({"commonLabels": {"team": "a"}}, commonLabels={"team": "b"}, refused=True),
    "labels-forced": overlay({"commonLabels": {"team": "a"}, "forceCommonLabels": True}, commonLabels={"team": "b"}),
    "labels-without-selector": overlay({"commonLabels": {"team": "a"}, "labelWithoutSelector": True}),
    "labels-in-templates": overlay(
        {"commonLabels": {"team": "a"}, "labelWithoutSelector": True, "labelIncludeTemplates": True},
        labels=[{"pairs": {"tier": "web"}}],
    ),
    "labels-in-templates-alone": overlay({"commonLabels": {"team": "a"}, "labelIncludeTemplates": True}, refused=True),
    "labels-beside-a-group": overlay({"commonLabels": {"team": "a"}}, labels=[{"pairs": {"team": "b"}}]),
    "annotations-are-not-expanded": overlay(
        {"commonAnnotations": {"of": "$ARGOCD_APP_NAME", "url": "https://a.example.test/b,c", "quoted": '"x"'}}
    ),
    "annotations-expanded": overlay(
        {"commonAnnotations": {"of": "$ARGOCD_APP_NAMESPACE $$ $NONE."}, "commonAnnotationsEnvsubst": True}
    ),
    "annotations-clash": overlay({"commonAnnotations": {"a": "1"}}, commonAnnotations={"a": "2"}, refused=True),
    "annotations-forced": overlay(
        {"commonAnnotations": {"a": "1"}, "forceCommonAnnotations": True}, commonAnnotations={"a": "2", "b": "3"}
    ),
    "patches-are-appended": overlay(
        {"patches": [json_patch("/spec/replicas", 9)]}, patches=[json_patch("/spec/replicas", 2)]
    ),
    "patch-from-a-file": overlay({"patches": [{"path": "replicas.yaml"}]}, {"app/replicas.yaml": REPLICAS_PATCH}),
    "components": overlay({"components": ["../part"]}),
    "component-already-listed": overlay({"components": ["../part"]}, components=["../part"]),
    "component-glob": overlay({"components": ["../pa*"]}),
    "component-missing": overlay({"components": ["../absent"]}, refused=True),
    "component-missing-is-skipped": overlay({"components": ["../absent", "../part"], "ignoreMissingComponents": True}),
    "override-files": overlay(
        {"images": ["nginx:2"], "namePrefix": "spec-", "commonLabels": {"a": "spec"}},
        {
            "app/.argocd-source.yaml": "kustomize: {images: ['other:1'], namePrefix: all-, commonLabels: {b: all}}\n",
            "app/.argocd-source-render-override-files.yaml": "kustomize: {namePrefix: own-}\npath: base\n",
        },
    ),
    "generators-and-replacements": overlay(
        files={"app/a.env": "A=1\r\n# note\r\n", "app/logo.bin": b"\xff\x00", "app/text.txt": "é\n"},
        configMapGenerator=[{"name": "made", "envs": ["a.env"], "files": ["logo.bin", "key=text.txt"]}],
        replacements=[
            {
                "source": {"kind": "Service", "fieldPath": "spec.ports.0.port"},
                "targets": [{"select": {"kind": "Deployment"}, "fieldPaths": ["spec.replicas"]}],
            }
        ],
    ),
    "built-in-plugins": overlay(
        files={"app/plugin.yaml": PLUGIN, "app/replicas.yaml": REPLICAS_PATCH},
        transformers=[
            "plugin.yaml",
            "apiVersion: builtin\nkind: PrefixTransformer\nmetadata: {name: q}\nprefix: a/\n"
            "fieldSpecs: [{path: metadata/name}]\n",
        ],
    ),
    "as-typed": overlay(
        {"nameSuffix": "-x"},
        {"app/kustomization.yaml": "\ufeff---\r\n# note\r\nbases:\r\n- ../base/\r\nNamePrefix: &p é-\r\npatches:\r\n"},
    ),
    "linked-base": overlay(files={"app/link": Symlink("../base")}, resources=["link"]),
    "remote-base-at-a-tag": overlay({"images": ["nginx:2"]}, resources=[f"{SHARED_BASE}?ref=v1"]),
    "version": overlay({"version": "v5.8.1", "namePrefix": "a-"}, needs_options=True),
    "file-outside": overlay(files=OUTSIDE, resources=["../outside.yaml"], refused=True),
    "file-outside-unrestricted": overlay(files=OUTSIDE, resources=["../outside.yaml"], needs_options=True),
    "inline-plugin-with-a-distant-file": overlay(
        files={
            "app/a/b/kustomization.yaml": kustomization(
                resources=["../../../base"], transformers=[PLUGIN.replace("replicas.yaml", "../../../replicas.yaml")]
            ),
            "replicas.yaml": REPLICAS_PATCH,
        },
        resources=["a/b"],
        needs_options=True,
    ),
    "cycle": overlay(files={"base/kustomization.yaml": kustomization(resources=["../app"])}, refused=True),
    "missing-file": overlay(resources=["absent.yaml"], refused=True),
    "two-kustomizations": overlay(files={"app/Kustomization": kustomization(resources=["../base"])}, refused=True),
    "unknown-field": overlay(resorces=["x"], refused=True),
}

DIRECTORIES = {
    "flat": directory(),
    "recurse": directory({"recurse": True}),
    "include": directory({"recurse": True, "include": "sub/*"}),
    "include-several": directory({"recurse": True, "include": "{a.yaml,*/d.yaml}"}),
    "include-without-recurse": directory({"include": "{*.yml,sub/*}"}),
    "exclude": directory({"recurse": True, "exclude": "{sub/deep/*,?.yml}"}),
    "exclude-beats-include": directory({"recurse": True, "include": "*.yaml", "exclude": "sub*"}),
    "include-other-extension": directory({"include": "{*.txt,a.yaml}"}),
    "beats-a-kustomization": directory({"recurse": True, "exclude": "kust*"}, {"app/kustomization.yaml": "bad: ["}),
    "override-file": directory(files={"app/.argocd-source.yaml": "directory: {recurse: true}\n"}),
    "documents": directory(files={"app/a.yaml": f"---\n# note\n---\n{config_map('x')}---\n\n---\n{config_map('y')}"}),
    "as-typed": directory(
        files={
            "app/a.yaml": "\ufeff" + config_map("bom").replace("\n", "\r\n"),
            "app/b.yml": config_map("wide", text="é").encode("utf-16"),
            "app/empty.yaml": "",
            "app/types.yaml": config_map("types") + "spec: {a: yes, b: 010, c: 2026-01-01, d: 1.0, e: 1e3, f: ~}\n",
        }
    ),
    "json": directory(files={"app/one.json": json_object("one")}),
    "json-twice": directory(files={"app/two.json": json_object("one") + json_object("two")}, refused=True),
    "json-of-another-kind": directory(files={"app/package.json": '{"name": "web"}'}, refused=True),
    "json-list": directory(files={"app/list.json": "[1]"}, refused=True),
    "lists": directory(
        files={
            "app/list.yaml": f"apiVersion: v1\nkind: List\nitems: [{json_object('one')}, {json_object('two')}]\n",
            "app/null.yaml": "apiVersion: v1\nkind: ConfigMapList\nitems: null\n",
        }
    ),
    "other-yaml": directory(files={"app/values.yaml": "replicas: 1\n", "app/broken.yaml": "a: [\n"}),
    "skip-marker": directory(files={"app/a.yaml": "# +argocd:skip-file-rendering\n" + config_map("skipped")}),
    "broken-manifest": directory(files={"app/a.yaml": config_map("x") + "a: [\n"}, refused=True),
    "broken-second-document": directory(files={"app/a.yaml": "kind: Pod\n---\na: [\n"}, refused=True),
    "second-document-without-kind": directory(files={"app/a.yaml": config_map("x") + "---\na: 1\n"}, refused=True),
    "links": directory(
        {"recurse": True},
        OUTSIDE
        | {"app/link.yaml": Symlink("../outside.yaml"), "app/gone.yaml": Symlink("x"), "app/dir": Symlink("sub")},
    ),
    "missing-folder": Case({"other/a.yaml": ""}, {}, refused=True),
}

KUSTOMIZED_CHARTS = {name: Case(*case, needs_options=True) for name, case in INFLATED.items()}
CHARTS = {name: Case(*case, refused=name in REFUSED) for name, case in (RENDERED | REFUSED).items()}
JSONNET = {
    f"jsonnet-{name}": Case(*in_folder(f"jsonnet-{name}", case), refused=name in FAILING)
    for name, case in (EVALUATED | FAILING).items()
}

CASES = (
    KUSTOMIZE
    | JSONNET
    | {f"dir-{name}": case for name, case in DIRECTORIES.items()}
    | {f"helm-{name}": case for name, case in CHARTS.items()}
    | {f"charts-{name}": case for name, case in KUSTOMIZED_CHARTS.items()}
)
