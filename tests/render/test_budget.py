"""All of an app's files share one budget, so many files that are each within the limits cannot add up."""

import asyncio
import threading

import pytest

from gateway.errors import InvalidSourceData
from gateway.formats.yaml import read_documents
from gateway.render.helm.results import HelmValues
from gateway.render.reader import RenderReader
from gateway.render.request import request_for
from gateway.render.state import AppState
from gateway.runtime import budget as budget_module
from gateway.runtime.budget import VALUE_COST, Budget, OverBudget, TimedOut
from gateway.sources.git import GitOptions
from gateway.sources.git.store import GitStore
from gateway.values.masking import Masker
from tests.lab.git import Repository
from tests.render.helm.building import FILES, app, chart, packed, subchart

pytestmark = pytest.mark.slow

URL = "https://git.example.test/cfg"
OVER = "the app's files together are over the limit"


def aliases(number):
    """Return YAML that expands to 111,000 values, which is under the limit for one file."""
    lines = [f"number: {number}", f"a: &a [{','.join(['[]'] * 10)}]"]
    lines += [f"{name}: &{name} [{','.join(['*' + below] * 10)}]" for below, name in ("ab", "bc", "cd", "de")]
    return "\n".join(lines) + "\n"


def many(files_of, count=40):
    return {path: content for number in range(count) for path, content in files_of(number).items()}


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "cfg.git", URL)


@pytest.fixture
async def git(repository):
    async with GitStore(GitOptions(mirrors={URL: repository.folder})) as store:
        yield store


def app_at(commit, name="shop", **source):
    return app({"repoURL": URL, "path": "app"} | source, commit, name)


def archive(number):
    return {f"app/charts/s{number}.tgz": packed(f"s{number}", chart(f"s{number}") | {"blank": bytes(30 << 20)})}


VALUE_FILES = {"helm": {"valueFiles": [f"{number}.yaml" for number in range(40)]}}
CHARTS = {
    "subcharts": (lambda: many(lambda n: subchart(f"s{n}", aliases(n), at="app/")), {}),
    "value files": (lambda: many(lambda n: {f"app/{n}.yaml": aliases(n)}), VALUE_FILES),
    "documents of JSON": (lambda: many(lambda n: {f"app/{n}.yaml": f'{{"a": [{"[]," * 400_000}{n}]}}'}), VALUE_FILES),
    "large files": (lambda: many(lambda n: {f"app/{n}.yaml": f"a: {n}\n#" + "x" * 4_000_000}), VALUE_FILES),
    "archives": (lambda: many(archive, 6), {}),
}


@pytest.mark.parametrize(("files", "source"), CHARTS.values(), ids=CHARTS)
async def test_a_charts_files_are_bounded_in_sum(git, repository, files, source):
    commit = repository.commit("Add", chart("app", at="app/") | files())
    (result,) = await RenderReader(git, Masker()).get_helm_values(
        [request_for(AppState.compared(app_at(commit, **source)), FILES)]
    )
    assert isinstance(result, InvalidSourceData)
    assert OVER in str(result)


@pytest.mark.parametrize(
    "files",
    [
        many(lambda n: {f"app/{n}.yaml": f"apiVersion: v1\nkind: X\nmetadata: {{name: c{n}}}\n{aliases(n)}"}),
        many(lambda n: {f"app/{n}/kustomization.yaml": aliases(n)})
        | {"app/kustomization.yaml": f"resources: {[str(n) for n in range(40)]}"},
    ],
    ids=["manifests", "kustomizations"],
)
async def test_a_folders_files_are_bounded_in_sum(git, repository, files):
    request = request_for(AppState.compared(app_at(repository.commit("Add", files))), FILES)
    (result,) = await RenderReader(git, Masker()).get_manifests([request])
    assert isinstance(result, InvalidSourceData)
    assert OVER in str(result)


async def test_an_app_costs_the_same_whatever_other_apps_have_read(git, repository):
    commit = repository.commit("Add", chart("app", at="app/") | many(lambda n: {f"app/{n}.yaml": aliases(n)}, 3))
    reader = RenderReader(git, Masker())

    def request(*numbers):
        return request_for(
            AppState.compared(app_at(commit, helm={"valueFiles": [f"{number}.yaml" for number in numbers]})), FILES
        )

    results = await reader.get_helm_values([request(0, 1, 2), request(2), request(0, 1), request(2, 1, 0)])
    results += await reader.get_helm_values([request(1, 0, 2), request(1, 2)])
    assert [isinstance(each, HelmValues) for each in results] == [False, True, True, False, False, True]


@pytest.mark.parametrize(
    "text", ["[" + "1," * 99 + "1]", "- a\n" * 100, "? a\n" * 100, "- " * 99 + "a", "a: 1\n" * 100]
)
def test_a_text_is_refused_before_it_is_parsed(text):
    budget = Budget()
    budget.spend(budget_module.MAX_COST - 98 * VALUE_COST)
    with pytest.raises(OverBudget):
        read_documents(text + "\n\t: this does not parse", "file", budget)


def work_until_stopped(budget, started):
    started.set()
    while True:
        budget.check_time()


async def test_time_is_bounded(monkeypatch):
    monkeypatch.setattr(budget_module, "MAX_CPU_SECONDS", 0.01)
    budget = Budget()
    with pytest.raises(OverBudget) as caught:
        await budget.run_in_thread(lambda: work_until_stopped(budget, threading.Event()))
    assert isinstance(caught.value.error, TimedOut)


async def test_a_cancelled_caller_stops_the_thread(monkeypatch):
    monkeypatch.setattr(budget_module, "MAX_CPU_SECONDS", 10_000)
    budget, started = Budget(), threading.Event()
    caller = asyncio.create_task(budget.run_in_thread(lambda: work_until_stopped(budget, started)))
    await asyncio.to_thread(started.wait)
    caller.cancel()
    await asyncio.wait([caller])  # It ends only once the thread has.
    assert caller.cancelled()
