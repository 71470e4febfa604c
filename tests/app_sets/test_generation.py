"""Whole Applications, from sets whose branches are pinned."""

import msgspec
import pytest

from gateway.app_sets import Generation, Pin
from gateway.app_sets import evaluator as evaluator_module
from gateway.errors import InvalidSourceData, SourceUnavailable
from gateway.model.application_decoding import decode_application
from tests.app_sets.sets import app_set, files, listed, spec

FILES = {"apps/a": "zone: one", "apps/b": "zone: one", "apps/c": "zone: one"}


@pytest.fixture
def generate(evaluator, unrestricted):
    async def generate(set_spec, *pins):
        record = app_set(set_spec)
        return Generation(record, unrestricted, await evaluator.evaluate_at(record, unrestricted, pins))

    return generate


def by_file(repository, **more):
    return spec("{{ .path.filename }}", files(repository.url, "apps/*", **more), namespace="{{ .zone }}")


def propose(repository, edits):
    repository.git("branch", "pr", "main")
    return repository.commit("Proposed", edits, branch="pr")


def pin(repository, commit):
    return Pin.of_branch(repository.url, "main", commit, is_default=True)


async def test_a_generated_application_decodes_as_the_sets_own(generate):
    generation = await generate(spec("web-{{ .id }}", listed({"id": "a"}), labels={"{{ .id }}": "yes"}))
    manifest, refusal = (await generation.applications())["web-a"]
    app = decode_application(msgspec.json.encode(manifest), "lab")
    assert (app.labels, refusal, generation.app_set.owns(app)) == ({"a": "yes"}, None, True)


async def test_only_the_rows_that_a_commit_changes_differ(generate, repository):
    base = repository.commit("Files", FILES)
    proposed = propose(repository, {"apps/b": "zone: two", "apps/c": None, "apps/d": "zone: one"})
    before = await generate(by_file(repository), pin(repository, base))
    after = await generate(by_file(repository), pin(repository, proposed))
    assert after.differing_from(before) == {"b", "c", "d"}
    assert (before.may_generate("c"), after.may_generate("c")) == (True, False)
    applications = await after.applications(["b", "c"])
    assert {name: app.manifest["spec"]["destination"]["namespace"] for name, app in applications.items()} == {
        "b": "two"
    }


async def test_a_pin_leaves_other_branches_and_the_live_evaluation_alone(generate, repository, evaluator, unrestricted):
    repository.commit("Files", FILES)
    repository.commit("Release", {"apps/r": "zone: one"}, branch="release")
    proposed = propose(repository, {"apps/d": "zone: one"})
    live = await evaluator.evaluate(app_set(by_file(repository)), unrestricted)
    assert "d" in (await generate(by_file(repository), pin(repository, proposed))).names
    assert "d" not in (await generate(by_file(repository, revision="release"), pin(repository, proposed))).names
    assert await evaluator.evaluate(app_set(by_file(repository)), unrestricted) is live


async def test_a_commit_that_touches_no_generator_file_runs_nothing(git, repository, evaluator, unrestricted):
    repository.commit("Files", FILES | {"apps/a.values": "replicas: 1"})
    proposed = propose(repository, {"README": "hello", "apps/a.values": "replicas: 2"})
    fleet = app_set(spec("{{ .path.filename }}", files(repository.url, "apps/?")))
    live = await evaluator.evaluate(fleet, unrestricted)
    assert await evaluator.reading_from(git).evaluate_at(fleet, unrestricted, [pin(repository, proposed)]) is live


async def test_pinned_results_are_kept_within_a_bound(git, unrestricted, monkeypatch):
    monkeypatch.setattr(evaluator_module, "MAX_PINNED_BYTES", 30_000)
    evaluator = evaluator_module.AppSetEvaluator(git, lambda values: values)
    one, other = (app_set(spec("{{ .id }}", listed({"id": name}))) for name in "ab")
    first = await evaluator.evaluate_at(one, unrestricted, ())
    assert await evaluator.evaluate_at(one, unrestricted, ()) is first
    await evaluator.evaluate_at(other, unrestricted, ())
    assert await evaluator.evaluate_at(one, unrestricted, ()) is not first


async def test_an_edit_of_the_set_marks_the_rows_that_it_can_change(generate):
    before = await generate(spec("{{ .id }}", listed({"id": "a"}, {"id": "b"})))
    one_row = await generate(spec("{{ .id }}", listed({"id": "a"}, {"id": "b", "zone": "two"})))
    template = await generate(spec("{{ .id }}", listed({"id": "a"}, {"id": "b"}), namespace="other"))
    patched = await generate(spec("{{ .id }}", listed({"id": "a"}, {"id": "b"}), templatePatch="spec: {}"))
    assert [each.differing_from(before) for each in (one_row, template, patched)] == [{"b"}, {"a", "b"}, {"a", "b"}]


async def test_what_only_the_controller_knows_is_told_from_what_fails_there_too(generate, repository):
    repository.commit("Files", {"apps/a": "zone: one", "apps/broken": "zone: ["})
    broken = await generate(by_file(repository))
    assert (set(broken.names), broken.reasons) == ({"a"}, ())
    assert ["apps/broken" in str(failure) for failure in broken.failures] == [True]

    external = await generate(spec("pr-{{ .number }}", {"pullRequest": {"github": {}}}))
    assert (len(external.reasons), external.failures) == (1, ())
    assert (external.may_generate("pr-1"), external.may_generate("web")) == (True, False)

    namespace = '{{ if eq .id "a" }}{{ randAlpha 3 }}{{ else }}{{ fail "no" }}{{ end }}'
    fields = await generate(spec("{{ .id }}", listed({"id": "a"}, {"id": "b"}), namespace=namespace))
    errors = await fields.applications()
    assert {name: type(error) for name, error in errors.items()} == {"a": SourceUnavailable, "b": InvalidSourceData}
    assert all("spec.destination.namespace" in str(error) for error in errors.values())
