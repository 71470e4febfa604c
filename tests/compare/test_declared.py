"""A deploy lists the commits of a parent or an ApplicationSet that edited its Application, and no others."""

import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.compare.declared.history import Branch
from gateway.errors import InvalidSourceData
from gateway.sources.git import BranchCommit
from tests.compare.building import URL, between, changes, merge, pending, source
from tests.compare.declaring import (
    CHILD_CHART,
    application_set,
    child_source,
    commit_at,
    git_files,
    manifest,
    parent_chart,
    timed,
)
from tests.lab.oidc import Issuer
from tests.render.manifests.building import kustomization
from tests.subscriptions.objects import policy

pytestmark = pytest.mark.slow
SELECTION = "commits { message } removedCommits { message } reason"
APPS = source("apps")
CHILDREN = [("Application", "shop"), ("Application", "other")]


def listing(*commits, removed=()):
    return {"commits": list(commits), "removedCommits": list(removed), "reason": None}


def declared(**tags):
    """Every Application in one file, so that the names of the files tell nothing."""
    return {"apps/all.yaml": "\n---\n".join(manifest(name, child_source(tag)) for name, tag in tags.items())}


@pytest.fixture
def child(other_repository):
    """Make an app that was deployed with a tag, or a whole source, at each minute."""
    revision = commit_at(other_repository, 0, "Chart", CHILD_CHART)

    def make(tags, name="shop", **options):
        sources = {minute: child_source(tag) if isinstance(tag, str) else tag for minute, tag in tags.items()}
        options = options if "app_set" in options else {"parent": "root"} | options
        return timed(name, {minute: (each, revision) for minute, each in sources.items()}, **options)

    return make


def root(revisions, **options):
    return timed("root", {minute: (APPS, each) for minute, each in revisions.items()}, children=CHILDREN, **options)


def layout(kind, **tags):
    if kind == "helm":
        return parent_chart() | {"apps/values.yaml": json.dumps({"tags": tags})}
    return declared(**tags) | (
        {"apps/kustomization.yaml": kustomization(resources=["all.yaml"])} if kind == "kustomize" else {}
    )


@pytest.mark.parametrize("kind", ["plain", "helm", "kustomize"])
def test_only_the_commits_that_edited_this_application(repository, gateway, child, kind):
    first = commit_at(repository, 1, "Begin", layout(kind, shop="a", other="a"))
    commit_at(repository, 10, "Release b", layout(kind, shop="b", other="a"))
    commit_at(repository, 20, "Release the other", layout(kind, shop="b", other="b"))
    commit_at(repository, 30, "Release c", layout(kind, shop="c", other="b"))
    last = commit_at(repository, 40, "Release the other again", layout(kind, shop="c", other="c"))
    with gateway(root({2: first, 41: last}), child({3: "a", 42: "c"})) as client:
        assert changes(client, SELECTION) == [listing("Release c", "Release b")]
        history = client.data('{ gitOpsApp(name: "shop") { history { commit { message } } } }')["history"]
        assert [deploy["commit"]["message"] for deploy in history] == ["Release c", "Chart"]
        metrics = client.data(
            '{ gitOpsDeliveryMetrics(since: "2026-01-01T00:00:00Z", until: "2026-01-02T00:00:00Z", '
            'where: {name: ["shop"]}) { rows { leadTime { count medianSeconds } } } }'
        )
        assert metrics["rows"] == [{"leadTime": {"count": 2, "medianSeconds": (12 + 32) * 60 / 2}}]


@pytest.fixture
def releases(repository):
    tags = enumerate("abc")
    return [commit_at(repository, 1 + 10 * at, f"Release {tag}", declared(shop=tag, other="a")) for at, tag in tags]


def test_an_edit_by_hand_lists_no_commit(gateway, child, releases):
    parent = root({2: releases[0], 12: releases[1], 22: releases[2]})
    both = child_source("c", debug=True)
    shop = child({3: "a", 13: "b", 15: "by-hand", 23: both, 30: "c", 35: "a"})
    shop["status"]["history"][-1]["initiatedBy"] = {"automated": True}
    with gateway(parent, shop) as client:
        assert changes(client, SELECTION) == [
            listing("Release b"),
            listing(),
            listing("Release c"),
            listing(),
            listing(),
        ]


def test_a_rollback_of_the_parent_or_of_the_child_takes_the_commit_out(gateway, child, releases):
    expected = [listing("Release b"), listing(removed=["Release b"])]
    for deploys in ({2: releases[0], 12: releases[1], 15: releases[0]}, {2: releases[0], 12: releases[1]}):
        with gateway(root(deploys, compared=(APPS, releases[1])), child({3: "a", 13: "b", 16: "a"})) as client:
            assert changes(client, SELECTION) == expected


def test_git_stands_in_for_the_deploys_that_the_parent_does_not_list(gateway, child, releases):
    shop = child({3: "a", 13: "b", 23: "c"})
    for deploys in ({50: releases[2]}, {2: releases[0]}):  # Its history was trimmed, or self-heals left no entry.
        with gateway(root(deploys, compared=(APPS, releases[2])), shop) as client:
            assert changes(client, SELECTION) == [listing("Release b"), listing("Release c")]


def test_pending_settings_list_their_commit(gateway, child, releases):
    shop = child({3: "a"})
    shop["spec"]["sources"] = [child_source("b")]
    with gateway(root({2: releases[0], 12: releases[1]}, compared=(APPS, releases[2])), shop) as client:
        assert pending(client, SELECTION) == listing("Release b")


def test_a_merge_gives_its_commit_and_a_broken_commit_is_passed_over(repository, gateway, child):
    first = commit_at(repository, 1, "Begin", declared(shop="a", other="a"))
    commit_at(repository, 4, "Break", {"apps/broken.yaml": "kind: ["})
    commit_at(repository, 5, "Mend", {"apps/broken.yaml": None})
    repository.git("branch", "topic", "main")
    commit_at(repository, 6, "Release b", declared(shop="b", other="a"), "topic")
    commit_at(repository, 7, "Release the other", declared(shop="b", other="b"), "topic")
    last = merge(repository, "topic", "Merge pull request #7 from org/topic")
    with gateway(root({2: first, 12: last}), child({3: "a", 13: "b"})) as client:
        (found,) = changes(client, "commits { message pullRequestUrl } complete")
    assert found == {"commits": [("Release b", "https://github.example.test/org/cfg/pull/7")], "complete": True}


def test_a_grandparent_that_sets_the_parents_values_or_revision(repository, gateway, child):
    def parent_source(revision, **tags):
        return source("apps", targetRevision=revision, helm={"valuesObject": {"tags": tags}})

    def declaring(minute, message, one_source):
        return commit_at(repository, minute, message, {"top/root.yaml": manifest("root", one_source)})

    v1 = commit_at(repository, 0, "Chart", parent_chart() | {"apps/values.yaml": "tags: {shop: a}"})
    sources = [parent_source("v1", other="a"), parent_source("v1", other="b"), parent_source("v1", other="b", shop="b")]
    sources.append(parent_source("v2", other="b"))
    first = declaring(1, "Begin", sources[0])
    declaring(8, "Release the other", sources[1])
    second = declaring(10, "Release b", sources[2])
    v2 = commit_at(repository, 15, "Default to c", {"apps/values.yaml": "tags: {shop: c}"})
    third = declaring(20, "Use the defaults of v2", sources[3])
    top_deploys = {2: (source("top"), first), 11: (source("top"), second), 21: (source("top"), third)}
    top = timed("top", top_deploys, children=[("Application", "root")])
    deploys = {3: (sources[0], v1), 12: (sources[2], v1), 22: (sources[3], v2)}
    parent = timed("root", deploys, parent="top", children=CHILDREN)
    with gateway(top, parent, child({4: "a", 13: "b", 23: "c"})) as client:
        assert changes(client, SELECTION) == [listing("Release b"), listing("Use the defaults of v2", "Default to c")]


def test_a_parent_that_cannot_be_rendered_is_named_and_costs_no_outcome(gateway, child, releases):
    plugin = source("apps", plugin={"name": "own"})
    parent = timed("root", {2: (plugin, releases[0]), 12: (plugin, releases[1])}, children=CHILDREN)
    with gateway(parent, child({3: "a", 13: "b"})) as client:
        (found,) = changes(client, SELECTION)
        assert found["commits"] is None and "edited the Application may be missing" in found["reason"]
        assert client.data('{ gitOpsApp(name: "shop") { lastDeploy { outcome } } }')["lastDeploy"]["outcome"]


def test_a_hidden_parent_gives_nothing_away(gateway, child, releases):
    parent = root({2: releases[0], 12: releases[1]})
    parent["spec"]["project"] = "platform"
    rules = [
        "p, ann, applications, get, default/*, allow",
        "p, ann, repositories, get, *, allow",
        "g, boss, role:admin",
    ]
    query = '{ gitOpsApp(name: "shop") { lastDeploy { commit { message } changes { commits { message } reason } } } }'
    with (
        Issuer("ES256") as issuer,
        gateway(
            parent, child({3: "a", 13: "b"}), policy(*rules), oidc_issuer=issuer.url, oidc_audience=["gateway"]
        ) as client,
    ):
        ann, boss = (client.data(query, issuer.token(user))["lastDeploy"] for user in ("ann", "boss"))
    assert ann == {"commit": {"message": "Chart"}, "changes": {"commits": [], "reason": None}}
    assert boss["changes"]["commits"] == [boss["commit"]] == [{"message": "Release b"}]


def rows(**tags):
    return {"rows/all.json": json.dumps([{"name": name, "tag": tag} for name, tag in tags.items()])}


def test_a_sets_generator_file_and_its_own_manifest(repository, gateway, child):
    def app_set(**values):
        patch = json.dumps({"spec": {"source": {"helm": {"valuesObject": values}}}})
        return application_set(git_files("rows/*.json"), child_source("{{ .tag }}"), templatePatch=patch)

    first = commit_at(repository, 1, "Begin", rows(shop="a", other="a") | {"apps/set.json": json.dumps(app_set())})
    commit_at(repository, 10, "Release b", rows(shop="b", other="a"))
    commit_at(repository, 11, "Release the other", rows(shop="b", other="b"))
    labelled = app_set()
    labelled["spec"]["template"]["metadata"]["labels"] = {"team": "shop"}
    commit_at(repository, 20, "Add a label", {"apps/set.json": json.dumps(labelled)})
    last = commit_at(repository, 21, "Add replicas", {"apps/set.json": json.dumps(app_set(replicas=2))})
    manager = timed("root", {2: (APPS, first), 22: (APPS, last)}, children=[("ApplicationSet", "fleet")])
    deploys = {3: "a", 13: "b", 23: child_source("b", replicas=2), 30: child_source("by-hand", replicas=2)}
    with gateway(manager, app_set(replicas=2), child(deploys, app_set="fleet")) as client:
        assert changes(client, SELECTION) == [listing("Release b"), listing("Add replicas"), listing()]


def test_a_generator_file_that_was_moved_is_named(repository, gateway, child):
    commit_at(repository, 1, "Begin", {"rows/old.json": json.dumps({"name": "shop", "tag": "a"})})
    commit_at(repository, 10, "Move", {"rows/old.json": None} | rows(shop="b"))
    app_set = application_set(git_files("rows/*.json"), child_source("{{ .tag }}"))
    with gateway(app_set, child({3: "a", 13: "b"}, app_set="fleet")) as client:
        (found,) = changes(client, SELECTION)
    assert found["commits"] == ["Move"] and "did not declare it in the same files" in found["reason"]


def test_between_environments_the_releases_that_were_not_promoted(repository, gateway, child):
    commit_at(repository, 1, "Begin", rows(prod="a", staging="a"))
    for minute, tag in enumerate("bcd", 10):
        commit_at(repository, minute, f"Release {tag}", rows(prod="a", staging=tag))
    commit_at(repository, 20, "Promote b", rows(prod="b", staging="d"))
    app_set = application_set(git_files("rows/*.json", URL), child_source("{{ .tag }}"))
    apps = [child({21: "b"}, "prod", app_set="fleet"), child({15: "d"}, "staging", app_set="fleet")]
    with gateway(app_set, *apps) as client:
        assert between(client, "prod", "staging", SELECTION) == listing("Release d", "Release c")


class _Numbered:
    """A declarer's version that is only a commit's name."""

    def at(self, track, commit):
        return commit


@given(st.lists(st.sampled_from(["same", "same", "edit", "broken"]), min_size=1, max_size=60))
def test_every_edit_of_a_branch_is_found_among_broken_commits(kinds):
    values, commits, value = {"start": 0}, [], 0
    for number, kind in enumerate(kinds):
        value += kind == "edit"
        values[str(number)] = None if kind == "broken" else value
        commits.insert(0, BranchCommit(str(number), number, commits[0].sha if commits else "start", False))

    async def read(commit):
        if values[commit] is None:
            raise InvalidSourceData("broken")
        return values[commit]

    async def found():
        return [change.commit.sha async for change in Branch(_Numbered(), None, commits, read).changes()]

    assert asyncio.run(found()) == [commit.sha for commit in commits if kinds[int(commit.sha)] == "edit"]
