"""Random monorepos with a Kustomize app and a Helm app, and random changes to one of their files.

Each file holds the word `old`, mostly where it reaches the output if the file is read. Every optional file always
exists, and only the reference to it is left to chance, so each is an input in some repositories and not in others.
"""

import json
from typing import NamedTuple

from tests.lab.git import Symlink
from tests.render.helm.building import chart
from tests.render.manifests.building import component, config_map, kustomization

OVERLAY, CHART = "kustomize/overlay", "helm/web"
NEW_FILES = {
    f"{OVERLAY}/kustomization.yml": kustomization(namePrefix="new-"),
    f"{OVERLAY}/new.yaml": config_map("new"),
    "kustomize/base/new.yaml": config_map("new"),
    f"{CHART}/templates/new.yaml": config_map("new"),
    f"{CHART}/crds/new.yaml": config_map("new-crd"),
    f"{CHART}/files/new.txt": "new",
    f"{CHART}/teams/new.yaml": "word: new\n",
    f"{CHART}/values.schema.json": '{"required": ["absent"]}',
    f"{CHART}/charts/new/Chart.yaml": "name: another\n",
    "helm/library/templates/new.yaml": config_map("new-in-library"),
    "helm/optional.yaml": "optional: new\n",
    "README.md": "new",
}


class Monorepo(NamedTuple):
    files: dict
    helm_settings: dict


def monorepo(random):
    helm_files, helm_settings = _helm(random)
    return Monorepo(_kustomize(random) | helm_files, helm_settings)


def change_to(path, files, random):
    """Add, delete or edit one file, and return what to commit."""
    content = files.get(path)
    if content is None:
        return {path: NEW_FILES[path]}
    if random.random() < 0.25:
        return {path: None}
    if isinstance(content, Symlink):
        return {path: Symlink(content.target.replace("old", "new"))}
    return {path: content.replace("old", "new") if "old" in content else f"{content}\n"}


def _some(random, *items):
    return [item for item in items if random.random() < 0.55]


def _annotating(key):
    return f"apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: main, annotations: {{{key}: old}}}}\n"


def _kustomize(random):
    main = {"kind": "ConfigMap", "name": "main"}
    replacement = {
        "source": main | {"fieldPath": "data.word"},
        "targets": [{"select": main, "fieldPaths": ["data.old"], "options": {"create": True}}],
    }
    labeller = {"apiVersion": "builtin", "kind": "LabelTransformer", "metadata": {"name": "labeller"}}
    labeller |= {"labels": {"transformed": "old"}, "fieldSpecs": [{"path": "metadata/labels", "create": True}]}
    patcher = {"apiVersion": "builtin", "kind": "PatchTransformer", "metadata": {"name": "patcher"}}
    generator = {"name": "generated", "files": _some(random, "key=data.txt"), "envs": _some(random, "data.env")}
    overlay = kustomization(
        resources=["../base", *_some(random, "own.yaml", "link.yaml", "../shared")],
        components=_some(random, "../component"),
        patches=_some(random, {"path": "patch.yaml"}, {"path": "operations.json", "target": main}),
        patchesStrategicMerge=_some(random, "merge.yaml"),
        replacements=_some(random, {"path": "replacement.yaml"}),
        transformers=_some(random, "labeller.yaml", "patcher.yaml"),
        configurations=_some(random, "fields.yaml"),
        configMapGenerator=[generator],
        secretGenerator=_some(random, {"name": "secret", "files": ["secret.txt"]}),
        commonAnnotations={"overlay": "old"},
    )
    in_overlay = {
        "kustomization.yaml": overlay,
        "own.yaml": config_map("own", word="old"),
        "link.yaml": Symlink("targets/old.yaml"),
        "targets/old.yaml": config_map("linked", word="old"),
        "targets/new.yaml": config_map("linked", word="other"),
        "patch.yaml": _annotating("patched"),
        "merge.yaml": _annotating("merged"),
        "operations.json": '[{"op": "add", "path": "/data/added", "value": "old"}]',
        "replacement.yaml": json.dumps(replacement),
        "labeller.yaml": json.dumps(labeller),
        "patcher.yaml": json.dumps(patcher | {"path": "indirect.yaml"}),
        "indirect.yaml": _annotating("indirect"),
        "fields.yaml": "commonAnnotations: [{path: old/annotations, kind: ConfigMap, create: true}]\n",
        "data.txt": "old",
        "data.env": "WORD=old\n",
        "secret.txt": "old",
    }
    return {f"{OVERLAY}/{name}": content for name, content in in_overlay.items()} | {
        "kustomize/base/kustomization.yaml": kustomization(resources=["main.yaml", *_some(random, "../deep")]),
        "kustomize/base/main.yaml": config_map("main", word="old"),
        "kustomize/deep/Kustomization": kustomization(resources=["deep.yaml"], nameSuffix="-old"),
        "kustomize/deep/deep.yaml": config_map("deep", word="old"),
        "kustomize/shared/kustomization.yml": kustomization(resources=["shared.yaml"], nameSuffix="-old"),
        "kustomize/shared/shared.yaml": config_map("shared", word="old"),
        "kustomize/component/kustomization.yaml": component(patches=[{"path": "patch.yaml"}], nameSuffix="-old"),
        "kustomize/component/patch.yaml": _annotating("component"),
    }


def _template(name, expression):
    return (
        f"apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\ndata:\n  old: {{{{ {expression} | toJson }}}}\n"
    )


def _helm(random):
    reads_files = random.choice(
        ['"none"', '"none"', '.Files.Get "files/page.txt"', '(.Files.Glob "files/*").AsConfig', "tpl .Values.text ."]
    )
    dependencies = _some(random, {"name": "library", "repository": "file://../library"})
    in_chart = {
        "templates/values.yaml": _template("values", ".Values"),
        "templates/files.yaml": _template("files", reads_files),
        "templates/helped.yaml": _template("helped", 'include "helper" .'),
        "templates/_helpers.tpl": '{{ define "helper" }}old{{ end }}',
        "templates/maybe.yaml": config_map("maybe", word="old"),
        ".helmignore": "\n".join(["# old", *_some(random, "templates/maybe.yaml", "*.txt")]),
        "crds/definition.yaml": config_map("definition", word="old"),
        "charts/inner/templates/values.yaml": _template("inner", ".Values"),
        "files/page.txt": "old",
        "teams/shop.yaml": "shop: old\ntext: '{{ .Files.Get \"files/page.txt\" }}'\n",
        "teams/bank.yaml": "bank: old\n",
        "teams/link.yaml": Symlink("../../old.yaml"),
    }
    files = {f"{CHART}/{name}": content for name, content in in_chart.items()}
    files |= chart("web", "word: old\ntext: plain\n", dependencies, at=f"{CHART}/")
    files |= chart("inner", "word: old\n", at=f"{CHART}/charts/inner/")
    files |= chart("library", "word: old\n", at="helm/library/")
    files |= {
        "helm/library/templates/values.yaml": _template("library", ".Values"),
        "helm/old.yaml": "linked: old\n",
        "helm/new.yaml": "linked: other\n",
        "helm/common.yaml": "common: old\n",
        "helm/banner.txt": "old",
    }
    settings = {
        "valueFiles": _some(random, "teams/shop.yaml", "teams/link.yaml", "../common.yaml", "../optional.yaml"),
        "ignoreMissingValueFiles": True,
        "fileParameters": _some(random, {"name": "banner", "path": "../banner.txt"}),
    }
    return files, settings
