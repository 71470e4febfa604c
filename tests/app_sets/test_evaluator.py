"""A set is run once per change of its inputs, and only what changed is done again."""

import asyncio
import dataclasses

import pytest

from gateway.app_sets import evaluator as evaluator_module
from gateway.errors import SourceUnavailable
from tests.app_sets.sets import app, app_set, directories, files, listed, matrix, spec
from tests.lab.git import Symlink


@pytest.fixture
def reads(git, monkeypatch):
    """The paths of each batch of files read from git."""
    batches, read_files = [], git.read_files

    def recording(remote, wanted):
        batches.append(sorted(path for _, path in wanted))
        return read_files(remote, wanted)

    monkeypatch.setattr(git, "read_files", recording)
    return batches


async def until(condition):
    async with asyncio.timeout(60):
        while not (result := await condition()):
            await asyncio.sleep(0.02)
    return result


async def test_one_run_serves_until_an_input_changes(evaluator, unrestricted):
    first, second = (app_set(spec("{{ .id }}", listed({"id": name}))) for name in "ab")
    assert evaluator.peek(first, unrestricted) is None
    evaluation = await evaluator.evaluate(first, unrestricted)
    assert evaluator.peek(first, unrestricted) is evaluation
    assert evaluator.peek(second, unrestricted) is None
    assert evaluator.peek(first, dataclasses.replace(unrestricted)) is None
    evaluator.forget(first.id)
    assert evaluator.peek(first, unrestricted) is None
    both = await asyncio.gather(*(evaluator.evaluate(version, unrestricted) for version in (first, second)))
    assert [one.names() for one in both] == [{"a"}, {"b"}]


async def test_callers_share_a_run_that_outlives_the_first(evaluate, repository, reads):
    repository.commit("Files", {"a": ""})
    template = spec("{{ .path.filename }}", files(repository.url, "*"))
    first, *others = (asyncio.ensure_future(evaluate(template)) for _ in range(5))
    await asyncio.sleep(0)
    first.cancel()
    assert len(set(await asyncio.gather(*others))) == 1
    assert reads == [["a"]]


async def test_a_commit_costs_only_the_files_it_changed(evaluator, unrestricted, repository, reads):
    repository.commit("Files", {"same": "k: 1", "edited": "k: 1", "gone": "k: 1", "link": Symlink("edited")})
    fleet = app_set(spec("{{ .path.filename }}", files(repository.url, "*")))
    untouched = (await evaluator.evaluate(fleet, unrestricted)).values_for(app("same"))
    repository.commit("Change", {"edited": "k: 2", "gone": None, "new": ""})

    async def noticed():
        evaluation = await evaluator.evaluate(fleet, unrestricted)
        return evaluation if "new" in evaluation.names() else None

    evaluation = await until(noticed)
    assert reads[1:] == [["edited", "link", "new"]]
    assert evaluation.values_for(app("same")) is untouched
    assert [evaluation.values_for(app(name)).values["k"] for name in ("edited", "link")] == [2, 2]
    assert evaluation.generates(app("gone")) is False


async def test_a_matrix_reads_the_files_of_all_its_rows_at_once(evaluate, repository, reads):
    repository.commit("Files", {f"team-{n}/app.yaml": "" for n in range(20)})
    teams, each = directories(repository.url, "*", pathParamPrefix="d"), files(repository.url, "{{ .d.path.path }}/*")
    assert len((await evaluate(spec("{{ .path.basename }}", matrix(teams, each)))).names()) == 20
    assert len(reads) == 1


async def test_an_outage_is_not_remembered(evaluate, repository, monkeypatch):
    monkeypatch.setattr(evaluator_module, "RETRY_SECONDS", 0.01)
    repository.commit("Files", {"a": ""})
    away = repository.folder.rename(repository.folder.with_suffix(".away"))
    template = spec("{{ .path.filename }}", files(repository.url, "*"))
    assert isinstance((await evaluate(template)).generates(app("a")), SourceUnavailable)
    away.rename(repository.folder)

    async def recovered():
        return (await evaluate(template)).generates(app("a")) is True

    await until(recovered)


@pytest.mark.parametrize(
    ("generator", "change", "is_kept"),
    [
        (files, {"README.md": ""}, True),
        (files, {"apps/a/config.yaml": "k: 2"}, False),
        (files, {".gitmodules": ""}, False),
        (directories, {"apps/a/config.yaml": "k: 2"}, True),
        (directories, {"apps/b/config.yaml": ""}, False),
    ],
)
@pytest.mark.slow
async def test_a_run_outlasts_a_commit_that_its_generators_cannot_see(
    evaluator, unrestricted, repository, generator, change, is_kept
):
    repository.commit("Files", {"apps/a/config.yaml": "k: 1"})
    fleet = app_set(spec("{{ .path.basename }}", generator(repository.url, "apps/*")))
    before = await evaluator.evaluate(fleet, unrestricted)
    head = repository.commit("Change", change)

    async def noticed():
        evaluation = await evaluator.evaluate(fleet, unrestricted)
        return evaluation if evaluator._results[fleet.id].heads[0][2] == head else None

    assert (await until(noticed) is before) == is_kept
