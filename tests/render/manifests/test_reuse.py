"""Inputs are carried over to a later commit only when reading them again would give the same."""

import random

import pytest
from prometheus_client import REGISTRY

from gateway.render import reader as reader_module
from gateway.render.reader import RenderReader
from gateway.render.request import request_for
from gateway.render.state import AppState
from gateway.values.masking import Masker
from tests.lab.git import Symlink
from tests.render.helm.building import FILES, app, chart
from tests.render.manifests.building import URL, config_map, kustomization

START = chart("web", "", at="chart/") | {
    "chart/templates/a.yaml": "",
    "env/a/values.yaml": "",
    "overlay/kustomization.yaml": kustomization(resources=["../base"]),
    "base/kustomization.yaml": kustomization(resources=["a.yaml"]),
    "base/a.yaml": config_map("a"),
    "plain/a.yaml": config_map("a"),
}
SOURCES = [
    {"path": "chart", "helm": {"valueFiles": ["/env/*/values.yaml"]}},
    {"path": "overlay"},
    {"path": "plain"},
    {"path": "plain", "directory": {"recurse": True}},
]
EDITS = [
    {"chart/templates/a.yaml": "{{ .Files }}"},
    {"chart/notes.txt": ""},
    {"chart/.helmignore": "templates/a.yaml"},
    {"env/b/values.yaml": ""},
    {"env/linked": Symlink("../base")},
    {"base/kustomization.yaml": kustomization(resources=["b.yaml"]), "base/b.yaml": ""},
    {"base/a.yaml": None},
    {"base/Kustomization": "{}"},
    {"overlay/.argocd-source.yaml": "kustomize: {components: [../plain]}"},
    {"plain/kustomization.yaml": kustomization(resources=["a.yaml"])},
    {"plain/sub/b.yaml": ""},
    {"plain/link.yaml": Symlink("../base/a.yaml")},
    {"README": "one"},
    {f"docs/{number}.md": "" for number in range(40)},
]


def requests_at(commit):
    return [request_for(AppState.compared(app({"repoURL": URL} | source, commit)), FILES) for source in SOURCES]


def described(inputs):
    return inputs.reasons, [(each.tree, each.paths, each.reads.whole, each.reads.roots) for each in inputs.repositories]


def git_processes():
    return REGISTRY.get_sample_value("gateway_upstream_calls_total", {"system": "git", "outcome": "ok"})


async def test_after_an_unrelated_commit_no_app_is_read_again(render, repository, monkeypatch):
    await render.reader.get_inputs(requests_at(repository.commit("Start", START)))
    monkeypatch.setattr(reader_module, "find_inputs", lambda *_: pytest.fail("an app was read again"))
    for files in ({"README": "one"}, {f"docs/{number}.md": "" for number in range(40)}):
        commit, before = repository.commit("Unrelated", files), git_processes()
        found = await render.reader.get_inputs(requests_at(commit))
        assert [each.tree.commit for inputs in found for each in inputs.repositories] == [commit] * len(SOURCES)
        assert git_processes() - before <= 3


@pytest.mark.parametrize("seed", range(3))
async def test_warm_inputs_equal_those_read_afresh(render, git, repository, seed):
    chance = random.Random(seed)
    await render.reader.get_inputs(requests_at(repository.commit("Start", START)))
    for edit in chance.sample(EDITS, len(EDITS)):
        noise = {f"noise/{number}": str(chance.random()) for number in range(chance.choice([0, 40]))}
        undo = {path: START.get(path) for path in edit}
        for files in (edit | noise, undo) if chance.random() < 0.7 else (edit | noise,):
            requests = requests_at(repository.commit("Edit", files))
            warm = await render.reader.get_inputs(requests)
            fresh = await RenderReader(git, Masker()).get_inputs(requests)
            assert list(map(described, warm)) == list(map(described, fresh)), files
