"""Values, used charts and inputs follow from one reading of a chart, so they agree."""

import pytest

from gateway.render.reader import RenderReader
from gateway.render.request import request_for
from gateway.render.state import AppState
from gateway.sources.git import GitOptions
from gateway.sources.git.store import GitStore
from gateway.values.masking import Masker
from tests.lab.git import Repository
from tests.render.helm.building import FILES, app, chart, packed, subchart
from tests.render.manifests.building import only, touches

URL = "https://git.example.test/cfg"


@pytest.fixture
async def read(tmp_path):
    repository = Repository(tmp_path / "cfg.git", URL)

    async def read(files):
        one = app({"repoURL": URL, "path": "app"}, repository.commit("Add", files))
        values = only(await RenderReader(git, Masker()).get_helm_values([request_for(AppState.compared(one), FILES)]))
        used = only(await RenderReader(git, Masker()).get_charts([request_for(AppState.compared(one), FILES)]))
        inputs = only(await RenderReader(git, Masker()).get_inputs([request_for(AppState.compared(one), FILES)]))
        return values, [(each.name, each.version) for each in used.charts], inputs

    async with GitStore(GitOptions(mirrors={URL: repository.folder})) as git:
        yield read


async def test_a_vendored_subchart_named_templates_is_read(read):
    archive = packed("db", chart("db") | subchart("templates", "size: 3\n"))
    values, charts, _ = await read(chart("app", at="app/") | {"app/charts/db-1.0.0.tgz": archive})
    assert values.values["db"]["templates"]["size"] == 3
    assert ("templates", "1.0.0") in charts


@pytest.mark.parametrize(
    ("version", "pinned"),
    [("6.0.0", "6.0.0"), ("=6.0.0", "6.0.0"), ("= 6.0.0", "6.0.0"), ("6.0", None), ("^6.0.0", None)],
)
async def test_a_version_is_exact_for_both_inputs_and_charts_or_for_neither(read, version, pinned):
    dependency = {"name": "db", "version": version, "repository": "https://charts.example.test"}
    _, charts, inputs = await read(chart("app", "", [dependency], at="app/"))
    assert charts == [("app", "1.0.0"), ("db", pinned)]
    assert inputs.complete == (pinned is not None)


async def test_a_dependency_at_an_absolute_path_is_not_in_the_repository(read):
    files = chart("app", "", [{"name": "lib", "repository": "file:///lib"}], at="app/") | chart(
        "lib", "a: 1", at="lib/"
    )
    values, _, inputs = await read(files)
    assert (values.complete, inputs.complete) == (False, False)
    assert not touches(inputs, "lib/values.yaml")
