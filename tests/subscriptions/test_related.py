"""Events for the fields that change while the app's own object does not."""

import math
import time
from datetime import UTC, datetime

import pytest

from gateway.subscriptions import change_feed
from tests.fleet.related_objects import listing_apps, out_of_sync, rolling, settings, tracked, windowed
from tests.lab.oidc import Issuer
from tests.subscriptions.objects import app, policy, project
from tests.subscriptions.stage import brief, staged, subscription

BLOCKERS = subscription("blockers { kind until }")


@pytest.fixture(autouse=True)
def no_regular_recheck(monkeypatch):
    monkeypatch.setattr(change_feed, "RECHECK_SECONDS", 3600)


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "blocked"), [("deny", [True, False]), ("allow", [True, False, True])])
def test_a_window_opens_and_closes(tmp_path, kind, blocked):
    """The window began two hours ago and is about to end. The clock alone then brings the last event."""
    objects = [windowed("default"), out_of_sync("held"), app("synced")]
    with staged(tmp_path, objects) as stage, stage.client.subscribe(BLOCKERS) as stream:
        stream.snapshot()
        events = []
        start = datetime.fromtimestamp(time.time() // 60 * 60 - 7200, UTC)
        window = {"kind": kind, "schedule": f"{start.minute} {start.hour} * * *"}
        if kind == "allow":
            stage.put(windowed("default", window | {"duration": "1m"}))
            events.append(stream.event())
        end = math.ceil(time.time()) + 4
        stage.put(windowed("default", window | {"duration": f"{end - int(start.timestamp())}s"}))
        events += [stream.event(), stream.event()]
        assert time.time() >= end
        assert [(brief(event), bool(event["app"]["blockers"])) for event in events] == [
            ("MODIFIED held", expected) for expected in blocked
        ]
        assert stage.heard(stream) == []


def test_a_rollout_moves_on(tmp_path):
    def at(status):
        return rolling("set", [{}, {}], ("first", "1", status), ("second", "2", "Waiting"))

    objects = [
        project("default"),
        at("Progressing"),
        app("first", owner="set"),
        out_of_sync("second", None, owner="set"),
    ]
    with (
        staged(tmp_path, objects) as stage,
        stage.client.subscribe(BLOCKERS) as blockers,
        stage.client.subscribe(subscription("rollout { status }")) as rollout,
    ):
        blockers.snapshot()
        rollout.snapshot()
        stage.put(at("Healthy"))
        events = [blockers.event(), rollout.event()]
        assert [(brief(event), event["app"]) for event in events] == [
            ("MODIFIED second", {"blockers": []}),
            ("MODIFIED first", {"rollout": {"status": "Healthy"}}),
        ]
        assert stage.heard(blockers) == []


def test_a_new_address_of_argo_cd(tmp_path):
    with staged(tmp_path, [app("web"), settings()]) as stage, stage.client.subscribe(subscription("url")) as stream:
        stream.snapshot()
        stage.put(settings(url="https://cd.example.test"))
        assert stream.event()["app"] == {"url": "https://cd.example.test/applications/argocd/web"}


def test_a_parent_and_its_children_hear_of_each_other(tmp_path):
    document = subscription("parent { name } children { name }")
    with staged(tmp_path, [listing_apps("root", "child")]) as stage, stage.client.subscribe(document) as stream:
        stream.snapshot()
        stage.put(tracked("child", "root"))
        assert {brief(event): event["app"] for event in (stream.event(), stream.event())} == {
            "ADDED child": {"parent": {"name": "root"}, "children": []},
            "MODIFIED root": {"parent": None, "children": [{"name": "child"}]},
        }
        stage.delete(listing_apps("root"))
        assert {brief(event): event["app"] for event in (stream.event(), stream.event())} == {
            "REMOVED root": None,
            "MODIFIED child": {"parent": None, "children": []},
        }


def test_an_app_that_the_caller_may_not_see_is_absent_and_brings_no_event(tmp_path):
    rules = policy("p, member, applications, get, */*, allow", "p, member, applications, get, */hidden-*, deny")
    rollout = rolling(
        "set", [{}], ("mine", "1", "Waiting", "hidden-child is invalid"), ("hidden-child", "1", "Healthy")
    )
    mine = listing_apps("mine", "hidden-child", "seen", owner="set", labels={"instance": "hidden-root"})
    objects = [rules, rollout, listing_apps("hidden-root", "mine"), mine]
    document = subscription("parent { name } children { name } rollout { message }")
    with (
        Issuer() as issuer,
        staged(tmp_path, objects, oidc_issuer=issuer.url, oidc_audience=["gateway"]) as stage,
        stage.client.subscribe(document, issuer.token("member")) as stream,
    ):
        assert [event["app"] for event in stream.snapshot()] == [
            {"parent": None, "children": [], "rollout": {"message": None}}
        ]
        stage.put(tracked("hidden-child", "mine"))
        assert stage.heard(stream) == []
        stage.put(tracked("seen", "mine"))
        events = {brief(event): event["app"]["children"] for event in (stream.event(), stream.event())}
        assert events == {"ADDED seen": [], "MODIFIED mine": [{"name": "seen"}]}
