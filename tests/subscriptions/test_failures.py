"""An unexpected error in one part of the change feed costs the other parts nothing, and is never silent."""

import pytest

from gateway.joins.readers import Readers
from gateway.subscriptions import app_set_invalidation
from gateway.subscriptions.app_set_invalidation import ParameterChanges
from gateway.subscriptions.palette_invalidation import PaletteChanges
from tests.subscriptions.objects import app, app_set, listing, palette_app, profile
from tests.subscriptions.stage import brief, staged, subscription


def fail(*_, **__):
    raise RuntimeError("a bug")


def test_a_fleet_listener_that_raises_keeps_no_change_from_the_others(tmp_path, caplog):
    with staged(tmp_path, [app("a")]) as stage, stage.client.subscribe(subscription()) as stream:
        stream.snapshot()
        stage.fleet.listeners.insert(0, fail)
        stage.put(app("b"))
        assert brief(stream.event()) == "ADDED b"
    assert "a bug" in caplog.text


def test_a_change_is_sent_though_telling_git_of_it_fails(tmp_path, monkeypatch):
    with staged(tmp_path, [app("a")]) as stage, stage.client.subscribe(subscription()) as stream:
        stream.snapshot()
        monkeypatch.setattr(Readers, "_report_new_commits", fail)
        stage.put(app("b"))
        assert brief(stream.event()) == "ADDED b"


@pytest.mark.parametrize("method", ["apps_changed", "recheck"])
def test_a_subscriber_that_raises_is_reset_and_the_others_miss_nothing(tmp_path, monkeypatch, method):
    with (
        staged(tmp_path, [app("a")]) as stage,
        stage.client.subscribe(subscription()) as one,
        stage.client.subscribe(subscription()) as two,
    ):
        one.snapshot(), two.snapshot()
        monkeypatch.setattr(next(iter(stage.changes.listeners)), method, fail)
        stage.put(app_set("set", listing()))  # every subscriber is asked to recheck
        stage.put(app("a", health="Degraded"))
        assert sorted(brief(stream.event()) for stream in (one, two)) == ["MODIFIED a", "RESET"]


def test_a_change_that_the_feed_cannot_process_resets_every_subscriber(tmp_path, monkeypatch):
    with staged(tmp_path, [app("a")]) as stage, stage.client.subscribe(subscription()) as stream:
        stream.snapshot()
        with monkeypatch.context() as patch:
            patch.setattr(PaletteChanges, "affected", fail)
            stage.put(app("b"))
            assert brief(stream.event()) == "RESET"
        stage.heard(stream)
        stage.delete(app("b"))  # the client has it from its query, so it must hear that it has gone
        assert brief(stream.event()) == "REMOVED b"


def test_a_failed_periodic_recheck_resets_every_subscriber(tmp_path, monkeypatch):
    with staged(tmp_path, [app("a")]) as stage, stage.client.subscribe(subscription()) as stream:
        stream.snapshot()
        monkeypatch.setattr(ParameterChanges, "check_all", fail)
        stage.inside(stage.changes.sources_changed)
        assert brief(stream.event()) == "RESET"


def test_a_feed_whose_preparation_fails_still_starts_and_misses_no_change(tmp_path, monkeypatch):
    monkeypatch.setattr(PaletteChanges, "snapshot_targets", fail)
    objects = [app("a"), palette_app("shop", "argocd/a", applicationProfileUidRef={"name": "web"}), profile("web", "1")]
    with staged(tmp_path, objects) as stage, stage.client.subscribe(subscription()) as stream:
        assert len(stream.snapshot()) == 1
        stage.delete(objects[-1])
        assert brief(stream.event()) == "MODIFIED a"


def test_parameters_that_cannot_be_compared_count_as_changed(tmp_path, monkeypatch):
    objects = [app("a", owner="set"), app_set("set", listing(a="1"))]
    document = subscription('appSetValues { values(path: "tag") }')
    with staged(tmp_path, objects) as stage, stage.client.subscribe(document) as stream:
        stream.snapshot()
        monkeypatch.setattr(app_set_invalidation, "_outcome", fail)
        stage.put(app_set("set", listing(a="2")))
        assert stream.event()["app"] == {"appSetValues": {"values": "2"}}
