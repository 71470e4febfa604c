"""Between apps with a values file or a folder each, the commits are those behind what differs."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.compare import own_files
from gateway.compare.divergence import Assignment, divergence
from tests.compare.building import between, deployed_at, merge, source
from tests.render.manifests.building import deployment, kustomization

pytestmark = pytest.mark.slow
CHART = {"chart/Chart.yaml": "apiVersion: v2\nname: shop\nversion: 1.0.0\n", "chart/values.yaml": "tag: zero\n"}
SELECTION = "commits { message } removedCommits { message }"


def helm_app(name, commit, *shared):
    return deployed_at(source("chart", helm={"valueFiles": [*shared, f"/envs/{name}.yaml"]}), commit, name=name)


def files(**by_environment):
    return {f"envs/{name}.yaml": text for name, text in by_environment.items()}


@pytest.fixture
def unreleased(repository, gateway):
    """Compare prod with staging, both at the head unless a commit is given."""

    def compare(prod=None, selection=SELECTION, shared=()):
        head = repository.git("rev-parse", "main")
        with gateway(helm_app("prod", prod or head, *shared), helm_app("staging", head, *shared)) as client:
            return tuple(between(client, "prod", "staging", selection).values())

    repository.commit("Begin", CHART | files(prod="tag: a\nreplicas: 9\n", staging="tag: a\nreplicas: 1\n"))
    return compare


def test_a_release_stays_listed_after_a_later_commit_reaches_prod(repository, unreleased):
    repository.commit("Release b", files(staging="tag: b\nreplicas: 1\n"))
    repository.commit("Fix prod", files(prod="tag: a\nreplicas: 9\nsize: 2\n"))
    repository.commit("Comment", files(staging="# Staging\ntag: b\nreplicas: 1\n"))
    assert unreleased() == (["Release b"], ["Fix prod"])


def test_a_promoted_release_is_not_listed_and_each_later_one_is(repository, unreleased):
    for tag in "bc":
        repository.commit(f"Release {tag}", files(staging=f"tag: {tag}\nreplicas: 1\n"))
    before_promotion = repository.git("rev-parse", "main")
    repository.commit("Promote c, release d", files(prod="tag: c\nreplicas: 9\n", staging="tag: d\nreplicas: 1\n"))
    repository.commit("Release e", files(staging="tag: e\nreplicas: 1\n"))
    assert unreleased() == (["Release e", "Promote c, release d"], [])
    assert unreleased(before_promotion) == (["Release e", "Promote c, release d", "Release c", "Release b"], [])


def test_a_rollback_of_prod_made_the_difference(repository, unreleased):
    repository.commit("Release b", files(staging="tag: b\nreplicas: 1\n"))
    repository.commit("Promote b", files(prod="tag: b\nreplicas: 9\n"))
    assert unreleased() == ([], [])
    repository.commit("Roll prod back", files(prod="tag: a\nreplicas: 9\n"))
    assert unreleased() == ([], ["Roll prod back"])


def test_a_value_that_was_never_the_same_lists_its_last_edit(repository, unreleased):
    for replicas in (2, 3):
        repository.commit(f"Scale to {replicas}", files(staging=f"tag: a\nreplicas: {replicas}\n"))
    assert unreleased() == (["Scale to 3"], [])


def test_a_value_that_was_promoted_through_a_shared_file_is_not_listed(repository, unreleased):
    repository.commit("Try the cache", files(staging="tag: a\nreplicas: 1\ncache: true\n", all="cache: false\n"))
    assert unreleased(shared=["/envs/all.yaml"]) == (["Try the cache"], [])
    repository.commit("Use the cache everywhere", files(all="cache: true\n"))
    assert unreleased(shared=["/envs/all.yaml"]) == ([], [])


def test_a_shared_file_lists_the_commits_between_the_deploys(repository, unreleased):
    prod = repository.commit("Release b", files(staging="tag: b\nreplicas: 1\n"))
    repository.commit("Edit the chart", {"chart/values.yaml": "tag: one\n"})
    repository.commit("Not yet synced to prod", files(prod="tag: a\nreplicas: 8\n"))
    assert unreleased(prod) == (["Edit the chart", "Release b"], [])


def test_a_merge_gives_the_commit_that_made_the_edit_with_its_pull_request(repository, unreleased):
    repository.git("branch", "topic", "main")
    repository.commit("Release b", files(staging="tag: b\nreplicas: 1\n"), "topic")
    repository.commit("Comment", files(staging="tag: b\nreplicas: 1\n# Staging\n"), "topic")
    repository.commit("Other", {"README.md": "text"})
    merge(repository, "topic", "Merge pull request #7 from org/topic")
    (commits,) = unreleased(selection="commits { message pullRequestUrl }")
    assert commits == [("Release b", "https://github.example.test/org/cfg/pull/7")]


def test_history_that_was_not_searched_is_named(repository, unreleased, monkeypatch):
    monkeypatch.setattr(own_files, "MAX_COMMITS", 2)
    for tag in "bcd":
        repository.commit(f"Release {tag}", files(staging=f"tag: {tag}\nreplicas: 1\n"))
    commits, removed, reason = unreleased(selection=f"{SELECTION} reason")
    assert (commits, removed) == (["Release d"], None) and "only the newest 2 are searched" in reason


def test_files_that_were_moved_give_no_empty_list(repository, gateway):
    repository.commit("Begin", CHART | {"prod.yaml": "tag: a\n", "staging.yaml": "tag: b\n"})
    head = repository.commit(
        "Move", {"prod.yaml": None, "staging.yaml": None} | files(prod="tag: a\n", staging="tag: b\n")
    )
    with gateway(helm_app("prod", head), helm_app("staging", head)) as client:
        found = between(client, "prod", "staging", "commits { message } reason")
    assert found["commits"] is None and "may have been moved there" in found["reason"]


def test_overlays_are_paired_file_by_file(repository, gateway):
    def overlay(name, tag, **settings):
        generator = [{"name": "settings", "envs": [f"{name}.env"]}]
        images = [{"name": "nginx", "newTag": tag}]
        return {
            f"{name}/kustomization.yaml": kustomization(
                resources=["../base"], images=images, configMapGenerator=generator
            ),
            f"{name}/{name}.env": "".join(f"{key}={value}\n" for key, value in settings.items()),
        }

    base = {"base/kustomization.yaml": kustomization(resources=["web.yaml"]), "base/web.yaml": deployment()}
    repository.commit("Begin", base | overlay("prod", "1", A=1, B=1) | overlay("staging", "1", A=1, B=1))
    repository.commit("Set A", overlay("staging", "1", A=2, B=1))
    repository.commit("Release 2", overlay("staging", "2", A=2, B=1))
    repository.commit("Set B", overlay("staging", "2", A=2, B=2))
    head = repository.commit("Promote A", overlay("prod", "1", A=2, B=1))
    with gateway(*(deployed_at(source(name), head, name=name) for name in ("prod", "staging"))) as client:
        found = between(client, "prod", "staging", f"{SELECTION} complete")
        back = between(client, "staging", "prod", SELECTION)
    assert found == {"commits": ["Set B", "Release 2"], "removedCommits": [], "complete": True}
    assert back == {"commits": [], "removedCommits": ["Set B", "Release 2"]}


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 3)), max_size=12))
def test_a_difference_always_has_an_edit_and_swapping_the_sides_swaps_the_lists(edits):
    sides = {is_later: [Assignment(0, (), None)] for is_later in (False, True)}
    for number, (is_later, value) in enumerate(edits):
        if sides[is_later][0].value != value:
            sides[is_later].insert(0, Assignment(value, (number,), number))
    earlier, later = sides.values()
    found, swapped = divergence(earlier, later, is_cut=False), divergence(later, earlier, is_cut=False)
    assert bool(found.earlier or found.later) == (earlier[0].value != later[0].value)
    assert (found.earlier, found.later) == (swapped.later, swapped.earlier)
