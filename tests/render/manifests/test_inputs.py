"""An app's inputs hold every file that can alter what it renders, and few others."""

import pytest
from msgspec.structs import replace

from gateway.render.request import request_for
from gateway.render.state import AppState
from tests.lab.git import Symlink
from tests.render.helm.building import FILES, app, chart, packed
from tests.render.manifests.building import (
    OTHER_URL,
    URL,
    component,
    config_map,
    deployment,
    kustomization,
    only,
    paths,
    touches,
)

CHART = chart("app", "replicas: 1\n", at="app/") | {
    "app/templates/map.yaml": config_map("{{ .Release.Name }}"),
    "app/values/shop.yaml": "replicas: 2\n",
    "app/values/other.yaml": "replicas: 3\n",
    "app/README.md": "",
}
OWN_VALUES = {"valueFiles": ["values/shop.yaml"]}


async def test_another_apps_value_file_in_a_shared_chart_is_not_an_input(render):
    inputs = await render.inputs(CHART, helm=OWN_VALUES)
    assert paths(inputs) == {"app/Chart.yaml", "app/values.yaml", "app/templates", "app/values/shop.yaml"}
    assert inputs.complete
    assert not touches(inputs, "app/values/other.yaml")


@pytest.mark.parametrize(
    "path",
    [
        "app/templates/new.yaml",
        "app/crds/new.yaml",
        "app/Chart.lock",
        "app/.helmignore",
        "app/.argocd-source-shop.yaml",
    ],
)
async def test_a_file_that_helm_would_read_counts_before_it_exists(render, path):
    inputs = await render.inputs(CHART, helm=OWN_VALUES)
    assert touches(inputs, path)
    assert not touches(inputs, "app/.argocd-source-other.yaml")


@pytest.mark.parametrize(
    "files",
    [
        {"app/templates/files.yaml": '{{ .Files.Get "README.md" }}'},
        {"app/templates/files.yaml": '{{ (index . "Files").Get "README.md" }}'},
        {"app/values/shop.yaml": "text: '{{ .Files.Get \"README.md\" }}'"},
        {"app/charts/lib-1.0.0.tgz": packed("lib", {"templates/_all.tpl": '{{ .Files.Glob "*" }}'})},
    ],
)
async def test_a_use_of_files_makes_the_whole_chart_an_input(render, files):
    inputs = await render.inputs(CHART | files, helm=OWN_VALUES)
    assert touches(inputs, "app/README.md") and touches(inputs, "app/values/other.yaml")


async def test_helmignore_keeps_files_out_of_a_whole_chart(render):
    files = {"app/templates/files.yaml": "{{ .Files }}", "app/.helmignore": "values/\r\n"}
    inputs = await render.inputs(CHART | files, helm=OWN_VALUES)
    assert touches(inputs, "app/README.md") and touches(inputs, "app/values/shop.yaml")
    assert not touches(inputs, "app/values/other.yaml")


async def test_local_dependencies_file_parameters_and_globs_are_inputs(render):
    files = CHART | chart("app", "", [{"name": "lib", "repository": "file://../lib"}], at="app/")
    files |= chart("lib", "", at="lib/") | {"lib/notes.txt": "", "certs/ca.pem": "", "env/a.yaml": "", "env/b.txt": ""}
    helm = {"valueFiles": ["/env/*.yaml"], "fileParameters": [{"name": "ca", "path": "../certs/ca.pem"}]}
    inputs = await render.inputs(files, helm=helm)
    assert {"lib/Chart.yaml", "lib/values.yaml", "certs/ca.pem", "env/a.yaml"} <= paths(inputs)
    assert touches(inputs, "env/new.yaml")
    assert not touches(inputs, "env/b.txt") and not touches(inputs, "lib/notes.txt")


async def test_a_packaged_chart_has_only_its_ref_files_as_inputs(render, other_repository):
    commit = other_repository.commit("Values", {"shop.yaml": "a: 1\n", "other.yaml": ""})
    packaged = {"repoURL": "https://charts.example.test", "chart": "web", "targetRevision": "1.0.0"}
    helm = {"valueFiles": ["values-small.yaml", "$cfg/shop.yaml"]}
    one = app([packaged | {"helm": helm}, {"repoURL": OTHER_URL, "ref": "cfg"}], ["1.0.0", commit])
    inputs = only(await render.reader.get_inputs([request_for(AppState.compared(one), FILES)]))
    assert [(each.tree.repo_url, each.position, each.paths) for each in inputs.repositories] == [
        (OTHER_URL, 1, ("shop.yaml",))
    ]
    assert inputs.complete, inputs.reason


async def test_every_kind_of_kustomize_reference_is_followed(render):
    transformer = "apiVersion: builtin\nkind: PatchTransformer\nmetadata: {name: p}\npath: by-plugin.yaml\n"
    overlay = kustomization(
        resources=["../base"],
        components=["../part"],
        patches=[{"path": "patch.yaml"}],
        patchesStrategicMerge=["merge.yaml"],
        patchesJson6902=[{"path": "json.yaml"}],
        replacements=[{"path": "replace.yaml"}],
        configMapGenerator=[{"name": "a", "files": ["key=one.txt", "two.txt"], "envs": ["a.env"]}],
        secretGenerator=[{"name": "b", "env": "b.env"}],
        transformers=["plugin.yaml"],
        configurations=["fields.yaml"],
        crds=["crd.json"],
        openapi={"path": "schema.json"},
    )
    data = "patch.yaml merge.yaml json.yaml replace.yaml one.txt two.txt a.env b.env by-plugin.yaml fields.yaml"
    files = {f"app/{name}": "" for name in (*data.split(), "crd.json", "schema.json")} | {
        "app/kustomization.yaml": overlay,
        "app/plugin.yaml": transformer,
        "base/kustomization.yml": kustomization(resources=["web.yaml"]),
        "base/web.yaml": deployment(),
        "part/Kustomization": component(resources=["map.yaml"]),
        "part/map.yaml": config_map("map"),
    }
    inputs = await render.inputs(files | {"app/unused.yaml": "", "base/unused.yaml": ""})
    assert paths(inputs) == set(files)
    assert inputs.complete, inputs.reason
    assert not touches(inputs, "base/unused.yaml")


async def test_a_symlink_and_its_target_are_both_inputs(render):
    files = {"app/kustomization.yaml": kustomization(resources=["base"]), "app/base": Symlink("../real")}
    inputs = await render.inputs(files | {"real/kustomization.yaml": kustomization(resources=[])})
    assert paths(inputs) == {"app/kustomization.yaml", "app/base", "real/kustomization.yaml"}


async def test_the_value_files_of_helm_charts_are_inputs(render):
    charts = [{"name": "web", "repo": "https://charts.example.test", "valuesFile": "values.yaml"}]
    inputs = await render.inputs({"app/kustomization.yaml": kustomization(helmCharts=charts), "app/values.yaml": ""})
    assert "app/values.yaml" in paths(inputs)
    assert "helmCharts" in inputs.reason


async def test_a_broken_kustomization_is_still_an_input(render):
    inputs = await render.inputs({"app/kustomization.yaml": "resources: [a"})
    assert touches(inputs, "app/kustomization.yaml")
    assert "app/kustomization.yaml" in inputs.reason


async def test_a_directory_counts_the_files_that_its_rules_select_now_or_later(render):
    files = dict.fromkeys(["app/a.yaml", "app/sub/b.json", "app/skip/c.yaml", "app/README.md"], "")
    inputs = await render.inputs(files, directory={"recurse": True, "exclude": "skip/*"})
    assert paths(inputs) == {"app/a.yaml", "app/sub/b.json"}
    assert touches(inputs, "app/new/d.yml")
    assert not touches(inputs, "app/skip/d.yaml")


async def test_a_new_kustomization_would_change_how_a_folder_is_rendered(render):
    inputs = await render.inputs({"app/a.yaml": config_map("a")})
    assert touches(inputs, "app/Kustomization")
    assert not touches(inputs, "app/sub/b.yaml")


async def test_a_plugin_has_its_folder_and_its_generate_paths(render, repository):
    commit = repository.commit("Add", dict.fromkeys(["app/a.cue", "lib/b.cue", "env/c.json", "env/d.md"], ""))
    one = app({"repoURL": URL, "path": "app", "plugin": {"name": "cue"}}, commit)
    annotated = replace(one, generate_paths=".; ../lib;/env/*.json")
    inputs = only(await render.reader.get_inputs([request_for(AppState.compared(annotated), FILES)]))
    assert paths(inputs) == {"app", "lib", "env/c.json"}
    assert "plugin" in inputs.reason
