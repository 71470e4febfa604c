"""Changes that land after a subscription has joined, but before it has evaluated the apps."""

import asyncio

import pytest

from gateway.model.kinds import FeedState, Kind
from gateway.runtime.yielding import LoopYielder
from tests.subscriptions.objects import app, app_set, listing, palette_app, profile
from tests.subscriptions.stage import brief, staged, subscription

FIELDS = 'health stale palette { profile { version } } appSetValues { values(path: "tag") }'
OBJECTS = [
    app("a", owner="set"),
    app_set("set", listing(a="old")),
    palette_app("shop", "argocd/a", applicationProfileUidRef={"name": "web"}),
    profile("web", "old"),
]
CHANGES = {
    "app": (Kind.APPLICATION, app("a", owner="set", health="new"), {"health": "new"}),
    "profile": (Kind.PALETTE_PROFILE, profile("web", "new"), {"palette": {"profile": {"version": "new"}}}),
    "set": (Kind.APP_SET, app_set("set", listing(a="new")), {"appSetValues": {"values": "new"}}),
    "watch": (Kind.APPLICATION, None, {"stale": True}),
}


@pytest.mark.slow
@pytest.mark.parametrize("initial", [False, True])
@pytest.mark.parametrize("what", CHANGES)
def test_a_change_during_the_start_is_not_lost(tmp_path, monkeypatch, what, initial):
    kind, item, wanted = CHANGES[what]
    monkeypatch.setattr(LoopYielder, "yield_if_due", lambda self: asyncio.sleep(0.01))  # as in a large fleet
    unrelated = [palette_app(f"other-{number}") for number in range(5)]
    with staged(tmp_path, [*OBJECTS, *unrelated]) as stage:
        join = stage.changes.join

        def join_then_change(member):
            join(member)
            if item:
                stage.feed(kind).put(*stage.records([item]).popitem())
            else:
                stage.feed(kind).report(FeedState.STALE, "cut")

        monkeypatch.setattr(stage.changes, "join", join_then_change)
        with stage.client.subscribe(subscription(FIELDS, initial)) as stream:
            while not wanted.items() <= (stream.event()["app"] or {}).items():
                pass


def test_a_pong_means_that_the_subscription_before_it_has_joined(tmp_path):
    with staged(tmp_path, [app("a")]) as stage, stage.client.subscribe(subscription(initial=False)) as stream:
        stream.socket.send('{"type": "ping"}')
        assert stream.message() == {"type": "pong"}
        assert len(stage.changes.listeners) == 1
        stage.delete(app("a"))
        assert brief(stream.event()) == "REMOVED a"
