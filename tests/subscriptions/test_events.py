"""What a subscriber hears, and what it is spared."""

import socket

import pytest

from gateway.model.kinds import FeedState, Kind
from tests.lab.processes import LOOPBACK
from tests.subscriptions.objects import REPO, app, app_set, git_files, listing, palette_app, profile, project
from tests.subscriptions.stage import brief, staged, subscription


def test_snapshot_then_added_modified_removed(tmp_path):
    document = "subscription { gitOpsAppChanged(initial: true) { type appId cdAppId app { health } } }"

    def event(type, name, health=None):
        ids = {"appId": f"GitOpsApp:files/argocd/{name}", "cdAppId": f"CdApp:files/argocd/{name}"}
        return {"type": type, **ids, "app": health and {"health": health}}

    with staged(tmp_path, [app("b"), app("a")]) as stage, stage.client.subscribe(document) as stream:
        assert [stream.event(), stream.event()] == [event("ADDED", "a", "Healthy"), event("ADDED", "b", "Healthy")]
        assert stream.event() == {"type": "SNAPSHOT_END", "appId": None, "cdAppId": None, "app": None}
        stage.put(app("c"))
        assert stream.event() == event("ADDED", "c", "Healthy")
        stage.put(app("a", health="Degraded"))
        assert stream.event() == event("MODIFIED", "a", "Degraded")
        stage.delete(app("b"))
        assert stream.event() == event("REMOVED", "b")
        stage.relist([app("a", health="Degraded"), app("c")])
        assert stage.heard(stream) == []


@pytest.mark.parametrize("fields", ["name", "helmValues { complete }", "findings { kind }"])
def test_without_a_snapshot_only_changes_come(tmp_path, fields):
    objects = [app("a"), app("b"), app("c")]
    with staged(tmp_path, objects) as stage, stage.client.subscribe(subscription(fields, initial=False)) as stream:
        stage.await_subscribers(1)
        stage.delete(app("b"))
        assert brief(stream.event()) == "REMOVED b"
        stage.put(app("a", health="Degraded"))
        assert stage.heard(stream) == ["MODIFIED a"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("where", "inside"),
    [
        ({"health": ["degraded"]}, {"health": "Degraded"}),
        ({"project": ["shop"]}, {"project": "shop"}),
        ({"not": {"destinationNamespace": ["web"]}}, {"destination": "api"}),
        ({"value": {"path": "tag", "equals": "two"}}, {"helm": {"valuesObject": {"tag": "two"}}}),
        ({"finding": ["OUT_OF_SYNC"]}, {"sync": "OutOfSync"}),
    ],
)
def test_an_app_enters_and_leaves_a_filter(tmp_path, repository, where, inside):
    outside, matching = app("a", commit=repository.head), app("a", commit=repository.head, **inside)
    with (
        staged(tmp_path, [outside], **repository.settings) as stage,
        stage.client.subscribe(subscription(), where=where) as stream,
    ):
        assert stream.snapshot() == []
        for _ in range(2):
            stage.put(app("a", commit=repository.head, summary={"images": ["unheard"]}))
            stage.put(matching)
            assert brief(stream.event()) == "ADDED a"
            stage.put(outside)
            while (heard := brief(stream.event())) == "MODIFIED a":
                pass  # both changes may have been in hand when the first was judged
            assert heard == "REMOVED a"


def test_a_commit_alone_moves_an_app_into_a_finding_filter_and_changes_its_findings(tmp_path, repository):
    objects = [app("a", commit=repository.head), app("unrelated")]
    with (
        staged(tmp_path, objects, **repository.settings) as stage,
        stage.client.subscribe(subscription(), where={"finding": ["BEHIND_TARGET"]}) as filtered,
        stage.client.subscribe(subscription("findings { kind }")) as selecting,
    ):
        assert filtered.snapshot() == []
        assert [event["app"] for event in selecting.snapshot()] == [{"findings": []}] * 2
        newer = repository.commit("More", {"chart/values.yaml": "tag: two\n"})
        assert brief(filtered.event()) == "ADDED a"
        assert selecting.event()["app"] == {"findings": [{"kind": "BEHIND_TARGET"}]}
        stage.put(app("a", commit=newer))
        assert brief(filtered.event()) == "REMOVED a"
        assert selecting.event()["app"] == {"findings": []}
        assert stage.heard(selecting) == []


def test_values_are_fresh_in_each_event(tmp_path, repository):
    document = subscription('helmValues { values(path: "tag") }')
    with (
        staged(tmp_path, [app("a", commit=repository.head)], **repository.settings) as stage,
        stage.client.subscribe(document) as stream,
    ):
        assert stream.snapshot()[0]["app"] == {"helmValues": {"values": "one"}}
        stage.put(app("a", commit=repository.commit("More", {"chart/values.yaml": "tag: two\n"})))
        assert stream.event()["app"] == {"helmValues": {"values": "two"}}


def test_the_palette_counterpart_and_its_references_are_part_of_the_app(tmp_path):
    def counterpart(of="argocd/a", **details):
        return palette_app("shop", of, applicationProfileUidRef={"name": "web"}, **details)

    objects = [app("a"), app("b"), counterpart(), profile("web", "1"), profile("unused", "1")]
    document = subscription("palette { ready profile { version } }")
    with staged(tmp_path, objects) as stage, stage.client.subscribe(document) as stream:
        stream.snapshot()
        stage.put(counterpart(ready="False"))
        assert stream.event()["app"] == {"palette": {"ready": False, "profile": {"version": "1"}}}
        stage.put(profile("web", "2"))
        assert stream.event()["app"] == {"palette": {"ready": False, "profile": {"version": "2"}}}
        stage.put(profile("unused", "2"))
        stage.put(profile("web", "2", unserved="label"))
        stage.put(palette_app("unmatched"))
        assert stage.heard(stream) == []
        stage.delete(profile("web", "2"))
        assert stream.event()["app"] == {"palette": {"ready": False, "profile": None}}
        stage.put(counterpart("argocd/b"))
        assert stage.heard(stream) == ["MODIFIED a", "MODIFIED b"]
        stage.delete(counterpart())
        assert stage.heard(stream) == ["MODIFIED b"]


def test_a_namesake_takes_away_a_counterpart_that_is_annotated_with_a_bare_name(tmp_path):
    with (
        staged(tmp_path, [app("a"), palette_app("shop", "a")]) as stage,
        stage.client.subscribe(subscription("palette { name }"), where={"appNamespace": ["argocd"]}) as stream,
    ):
        stream.snapshot()
        stage.put(app("a", "other"))
        assert stream.event()["app"] == {"palette": None}
        stage.put(palette_app("shop", "a", ready="False"))
        assert stage.heard(stream) == []
        stage.delete(app("a", "other"))
        assert stream.event()["app"] == {"palette": {"name": "shop"}}


def test_a_change_of_a_set_reaches_only_the_apps_whose_parameters_changed(tmp_path):
    objects = [app("a", owner="set"), app("b", owner="set"), app_set("set", listing(a="1", b="1"))]
    document = subscription('appSetValues { values(path: "tag") }')
    with staged(tmp_path, objects) as stage, stage.client.subscribe(document) as stream:
        stream.snapshot()
        stage.put(app_set("set", listing(a="1", b="1")) | {"status": {"conditions": [{"type": "Busy"}]}})
        stage.put(app_set("set", listing(a="1", b="2", c="1")))
        event = stream.event()
        assert (brief(event), event["app"]) == ("MODIFIED b", {"appSetValues": {"values": "2"}})
        assert stage.heard(stream) == []
        stage.delete(objects[-1])
        assert [stream.event()["app"] for _ in "ab"] == [{"appSetValues": {"values": None}}] * 2


@pytest.fixture
def dead_remote():
    """A git server that accepts, and never answers."""
    with socket.create_server((LOOPBACK, 0)) as listener:
        listener.settimeout(60)
        yield listener, f"git://{LOOPBACK}:{listener.getsockname()[1]}/dead.git"


def test_a_commit_that_argocd_has_not_seen_changes_parameters_while_another_remote_hangs(
    tmp_path, repository, dead_remote
):
    listener, dead = dead_remote
    repository.commit("Apps", {f"apps/{name}.yaml": f"name: {name}\ntag: one\n" for name in "ab"})
    objects = [app("a", owner="set"), app("b", owner="set"), app_set("set", git_files(REPO))]
    with (
        staged(
            tmp_path, [*objects, app_set("dead", git_files(dead))], git_allow=[dead], **repository.settings
        ) as stage,
        stage.client.subscribe(subscription('appSetValues { values(path: "tag") }')) as stream,
        listener.accept()[0],
    ):
        stream.snapshot()
        repository.commit("Promote", {"apps/b.yaml": "name: b\ntag: two\n", "README": "irrelevant"})
        event = stream.event(15)
        assert (brief(event), event["app"]) == ("MODIFIED b", {"appSetValues": {"values": "two"}})
        assert stage.heard(stream) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fields", "where"),
    [("helmValues { complete }", None), ("findings { kind }", None), ("name", {"value": {"path": "tag"}})],
)
def test_a_dead_remote_holds_up_only_its_own_apps(tmp_path, repository, dead_remote, fields, where):
    listener, dead = dead_remote
    with (
        staged(tmp_path, [project("default")], git_allow=[dead], **repository.settings) as stage,
        stage.client.subscribe(subscription(fields), where=where) as stream,
    ):
        stream.snapshot()
        stage.put(app("stuck", repo=dead, commit="1" * 40))
        with listener.accept()[0]:
            stage.put(app("a", commit=repository.head))
            assert brief(stream.event(15)) == "ADDED a"
            listener.close()
        if where is None:
            reply = stream.message()["payload"]
            assert brief(reply["data"]["gitOpsAppChanged"]) == "ADDED stuck"
            assert reply["errors"][0]["extensions"]["code"] == "SOURCE_UNAVAILABLE"


def test_a_snapshot_names_the_apps_that_could_not_be_judged(tmp_path):
    with (
        staged(tmp_path, [app("a", commit="1" * 40)]) as stage,
        stage.client.subscribe(subscription(), where={"value": {"path": "tag"}}) as stream,
    ):
        reply = stream.message()["payload"]
        assert brief(reply["data"]["gitOpsAppChanged"]) == "SNAPSHOT_END"
        assert "could not be judged, such as GitOpsApp:files/argocd/a" in reply["errors"][0]["message"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("document", "hears"),
    [
        (subscription("name"), False),
        (subscription("reconciledAt: name"), False),
        (subscription("name reconciledAt @skip(if: true)"), False),
        (subscription("reconciledAt"), True),
        (subscription("at: reconciledAt"), True),
        (subscription("... on GitOpsApp { cd { ...Times } }") + "fragment Times on CdApp { at: reconciledAt }", True),
    ],
)
def test_reconciled_at_alone_goes_only_to_those_who_selected_it(tmp_path, document, hears):
    with staged(tmp_path, [app("a")]) as stage, stage.client.subscribe(document) as stream:
        stream.snapshot()
        stage.put(app("a", reconciledAt="2026-12-01T10:00:00Z"))
        assert stage.heard(stream) == ["MODIFIED a"] * hears


def test_those_who_selected_stale_hear_when_the_plane_is_lost_and_found(tmp_path):
    with (
        staged(tmp_path, [app("a")]) as stage,
        stage.client.subscribe(subscription("stale")) as selecting,
        stage.client.subscribe(subscription()) as other,
    ):
        selecting.snapshot(), other.snapshot()
        stage.inside(lambda: stage.feed(Kind.APPLICATION).report(FeedState.STALE, "cut"))
        reply = selecting.message()["payload"]
        assert reply["data"]["gitOpsAppChanged"]["app"] == {"stale": True}
        assert reply["extensions"] == {"stalePlanes": ["files"]}
        stage.inside(lambda: stage.feed(Kind.APPLICATION).report(FeedState.LIVE))
        assert selecting.event()["app"] == {"stale": False}
        assert stage.heard(other) == []
