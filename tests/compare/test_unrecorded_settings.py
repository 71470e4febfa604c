"""What Argo CD's history lacks: a deploy's destination, its nulls, its bases' commits and its cluster's version."""

import copy
import json
import random
import sqlite3
from contextlib import closing

import pytest

from gateway.ledger.recall import amended
from gateway.ledger.stored import LastKnownState, unpack
from gateway.model.capabilities import Capabilities
from gateway.model.installation import Installation
from gateway.model.nulls import nulls_in, with_nulls
from gateway.model.source_decoding import decode_source
from gateway.model.sources import PinnedSource
from tests.compare.building import OTHER_URL, application, changes, deployed_at, pending, source
from tests.lab.git import Repository
from tests.ledger.apps import REPO, Clock, Life, Story
from tests.render.helm.building import chart
from tests.render.manifests.building import config_map, deployment, kustomization
from tests.subscriptions.stage import staged

VALUES = "changed values { path before after } settings { path }"
NULL_PATH = "sources[0].helm.valuesObject.limit"
MOVED = {"changed": True, "settings": [("destination.namespace", "web", "bank")]}
UNCHANGED = {"changed": False, "settings": []}
SETTINGS = "changed settings { path before after }"


@pytest.fixture
def git(tmp_path):
    return Repository(tmp_path / "fleet.git", REPO)


@pytest.fixture
def head(git):
    return git.commit("Add", chart("web", "limit: 5\n", at="chart/"))


def options(git):
    return {"git_mirror": [f"{REPO}={git.folder}"], "helm_version": 3}


def as_argocd_writes(manifest):
    def without_nulls(value):
        if isinstance(value, list):
            return list(map(without_nulls, value))
        if isinstance(value, dict):
            return {key: without_nulls(item) for key, item in value.items() if item is not None}
        return value

    return copy.deepcopy(manifest) | {"status": without_nulls(manifest["status"])}


def report(app, status, revision):
    compared = {"source": copy.deepcopy(app.source), "destination": app.spec["destination"]}
    app.status["sync"] = {"status": status, "revision": revision, "comparedTo": compared}
    app.status["reconciledAt"] = app.clock.tick()
    app.write()


def deploy(app, revision):
    report(app, "OutOfSync", revision)
    app.sync(revision)
    report(app, "Synced", revision)


def set_values(app, **values):
    app.source["helm"] = {"valuesObject": {"size": 1} | values}
    app.edit()


def move(app):
    app.edit(destination=app.spec["destination"] | {"namespace": "bank"})


@pytest.fixture
def watched(tmp_path, git, head):
    with staged(tmp_path, [Life("other", Clock(), lambda *_: None).manifest], **options(git)) as stage:
        app = Life("shop", Clock(), lambda _, manifest: stage.put(as_argocd_writes(manifest)))
        set_values(app)
        deploy(app, head)
        yield app, stage.client


def test_a_null_is_a_change_when_it_is_added_and_when_it_is_removed(watched, head):
    app, client = watched
    added = {"changed": True, "values": [("limit", 5, None)], "settings": [NULL_PATH]}
    removed = added | {"values": [("limit", None, 5)]}
    for values, expected in (({"limit": None}, added), ({}, removed)):
        set_values(app, **values)
        assert pending(client, VALUES) == expected
        deploy(app, head)
        assert pending(client, VALUES) == {"changed": False, "values": [], "settings": []}
    assert changes(client, VALUES) == [added, removed]
    history = client.data('{ gitOpsApp(name: "shop") { history { helmValues { values complete } } } }')["history"]
    assert history[1]["helmValues"] == {"values": {"size": 1}, "complete": True}


def test_only_the_deploy_to_a_new_destination_has_changed(watched, head):
    app, client = watched
    deploy(app, head)
    move(app)
    deploy(app, head)
    deploy(app, head)
    assert changes(client, SETTINGS) == [UNCHANGED, MOVED, UNCHANGED]


def test_the_nulls_of_deploys_that_were_not_watched_are_in_doubt(tmp_path, git, head):
    app = Life("shop", Clock(), lambda *_: None)
    set_values(app, limit=None)
    deploy(app, head)
    deploy(app, head)
    with staged(tmp_path, [as_argocd_writes(app.manifest)], **options(git)) as stage:
        assert changes(stage.client, VALUES) == [{"changed": None, "values": None, "settings": None}]
        assert pending(stage.client, VALUES) == {"changed": False, "values": [], "settings": []}
        reply = stage.client.reply('{ gitOpsApp(name: "shop") { lastDeploy { valueChanges { path } } } }')
    assert "nulls of valuesObject" in reply["errors"][0]["message"]


def test_the_ledger_keeps_both_for_a_gateway_that_starts_later(tmp_path, git, head):
    story = Story()
    app = Life("shop", story.clock, lambda type, manifest: story._publish(type, as_argocd_writes(manifest)))
    set_values(app, limit=None)
    deploy(app, head)
    move(app)
    deploy(app, head)
    set_values(app)
    deploy(app, head)
    with story.recorded(tmp_path, f"sqlite:///{tmp_path}/ledger.db", **options(git)) as client:
        stored = client.data("{ gitOpsDeploys { nodes { changes { settings { path } } } } }")["nodes"]
    assert [each["changes"]["settings"] for each in stored[:2]] == [[], [{"path": "destination.namespace"}]]
    with closing(sqlite3.connect(tmp_path / "ledger.db")) as ledger:
        ((memory,),) = ledger.execute("SELECT memory FROM apps")
    recalled = amended(story.observations[-1].app, unpack(memory, LastKnownState)).deploys
    assert [each.destination and each.destination.namespace for each in recalled] == [None, None, "web"]
    assert [each.nulls for each in recalled] == [(), *[((0, ("valuesObject", "limit")),)] * 2]


@pytest.mark.parametrize("seed", range(20))
def test_a_recorded_source_with_its_nulls_is_the_written_one(seed):
    chance = random.Random(seed)

    def tree(depth):
        leaves = (None, 1, [None], ":null")
        return {key: tree(depth - 1) if depth and chance.random() < 0.5 else chance.choice(leaves) for key in "ba."}

    written = decode_source(json.dumps({"repoURL": REPO, "helm": {"valuesObject": tree(2)}}).encode())
    sources = (PinnedSource(written, None),)
    assert with_nulls((PinnedSource(written.as_recorded(), None),), nulls_in(sources)) == sources


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tag", "made_at", "cause"), [("v1.2.3", 1, None), ("v1.2.3", None, "has moved"), ("stable", 1, "may have moved")]
)
def test_a_deploy_says_if_the_tag_of_its_base_may_have_moved(
    gateway, repository, other_repository, tag, made_at, cause
):
    base = {"base/kustomization.yaml": kustomization(resources=["web.yaml"]), "base/web.yaml": deployment()}
    other_repository.commit("Base", base, seconds=made_at)
    other_repository.git("tag", tag)
    files = {"app/kustomization.yaml": kustomization(resources=[f"{OTHER_URL}//base?ref={tag}"])}
    with gateway(deployed_at(source("app"), repository.commit("Pin", files))) as client:
        found = client.data('{ gitOpsApp(name: "shop") { manifests { reason } history { manifests { reason } } } }')
    reason = found["history"][0]["manifests"]["reason"]
    assert found["manifests"]["reason"] is None
    assert cause in reason if cause else reason is None


@pytest.mark.slow
def test_an_earlier_deploy_says_that_its_chart_reads_the_cluster(gateway, repository, monkeypatch):
    monkeypatch.setattr(Installation, "capabilities_of", lambda *_: Capabilities("1.31.0", ("v1",)))
    template = {"chart/templates/a.yaml": config_map("a", minor="{{ .Capabilities.KubeVersion.Minor }}")}
    commit = repository.commit("Add", chart("web", "", at="chart/") | template)
    reading, pinned = source("chart"), source("chart", helm={"kubeVersion": "1.30.0"})
    with gateway(application("shop", *([(each, commit)] for each in (pinned, reading, reading)))) as client:
        history = client.data('{ gitOpsApp(name: "shop") { history { manifests { reason } } } }')["history"]
    last, earlier, first = (each["manifests"]["reason"] for each in history)
    assert (last, "the cluster's version" in earlier, first) == (None, True, None)
