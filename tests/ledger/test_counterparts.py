"""Recording Palette counterparts from a real API server, which has provider-palette's definitions."""

import asyncio
import time

import pytest
from sqlalchemy import delete

from gateway.ledger.records import PALETTE_KINDS, from_seconds, to_seconds
from gateway.ledger.sql.retention import remove_before
from gateway.ledger.sql.tables import events, streams
from tests.fleet.manifests import palette
from tests.lab import crds
from tests.lab.kubernetes import Kubernetes, collection_path
from tests.lab.processes import wait_for
from tests.ledger.apps import EVENTS
from tests.ledger.cluster import Namespace, has, settled
from tests.ledger.reading import on_database
from tests.running import serving
from tests.subscriptions.objects import send

pytestmark = pytest.mark.slow

KIND = ["PALETTE_CHANGED"]
READY_AT = "query($time: DateTime!) { gitOpsAppsAt(time: $time) { nodes { health paletteReady } } }"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Kubernetes(tmp_path_factory.mktemp("palette")) as server:
        yield server.boot(crds.argocd() + crds.provider_palette())


def next_second():
    """Wait for a new second and return it, since the ledger's times are whole seconds."""
    time.sleep(1.01 - time.time() % 1)
    return int(time.time())


class Counterpart:
    """The app `web` and its Palette Application, whose status the test writes in place of Crossplane."""

    def __init__(self, server):
        self.home = Namespace(server)
        self.home.app("web").set_health("Healthy")
        parameters = {
            "name": "web",
            "applicationProfileUidRef": {"name": "web"},
            "config": [{"clusterContext": "project"}],
        }
        notes = {"gitops-gateway/application": f"{self.home.name}/web"}
        self.item = palette("web", self.home.name, annotations=notes, forProvider=parameters)
        self.profile = palette(
            "web",
            self.home.name,
            kind="Profile",
            forProvider={"name": "web", "version": "1.0.0", "pack": [{"name": "api"}]},
        )
        for each in (self.item, self.profile):
            send(server, "POST", each)
        self.set_ready(True, int(time.time()) - 60)

    def set_ready(self, ready, at=None):
        at = at or next_second()
        condition = {"type": "Ready", "status": str(ready), "reason": "Test", "lastTransitionTime": from_seconds(at)}
        path, patch = f"{collection_path(self.item)}/web", {"status": {"conditions": [condition]}}
        request = self.home.kubernetes.request
        assert request("PATCH", f"{path}/status", patch)[0] == 200 or request("PATCH", path, patch)[0] == 200
        return at


def ready_at(client, second):
    (node,) = client.data(READY_AT, time=from_seconds(second))["nodes"]
    return node["paletteReady"]


def changes(found):
    return [{each["path"]: each["after"] for each in event["changes"]} for event in reversed(found["nodes"])]


def test_a_failure_and_its_recovery_come_back_once_across_a_restart(server, url):
    web = Counterpart(server)
    with serving(ledger=url, **web.home.settings) as client:
        first = settled(client, kind=KIND)
        since = first["coverage"]["since"]
        assert (first["nodes"], first["coverage"]["complete"]) == ([], False)
        failed_at = web.set_ready(False)
        failure = settled(client, has("PALETTE_CHANGED"), kind=KIND)["nodes"]
    with serving(ledger=url, **web.home.settings) as client:
        assert settled(client, kind=KIND)["nodes"] == failure
        recovered_at = web.set_ready(True)
        found = settled(client, has("PALETTE_CHANGED", 2), kind=KIND, since=since)
        assert changes(found) == [{"palette.ready": False}, {"palette.ready": True}]
        assert [to_seconds(event["at"]) for event in found["nodes"]] == [recovered_at, failed_at]
        assert (found["totalCount"], found["coverage"]["complete"]) == (2, True)
        assert {event["subject"]["health"] for event in found["nodes"]} == {"Healthy"}
        assert [ready_at(client, at) for at in (failed_at - 1, failed_at, recovered_at)] == [True, False, True]
        stream = client.gateway.services.ledger.recorders[0].stream

    on_database(url, lambda database: database.write(lambda link: remove_before(link, stream, recovered_at)))
    with serving(ledger=url, **web.home.settings) as client:
        assert changes(settled(client, kind=KIND)) == [{"palette.ready": True}]
        (node,) = client.data(READY_AT, time=from_seconds(recovered_at - 1))["nodes"]
        assert node == {"health": "Healthy", "paletteReady": False}


def test_the_time_before_palette_was_recorded_is_unknown(server, url):
    def forget_palette(connection):
        connection.execute(delete(events).where(events.c.kind.in_(PALETTE_KINDS)))
        connection.execute(delete(streams).where(streams.c.api_group.startswith("palette:")))

    web = Counterpart(server)
    with serving(ledger=url, **web.home.settings) as client:
        since = settled(client, kind=KIND)["coverage"]["since"]
    on_database(url, lambda database: database.write(forget_palette))  # As an earlier release leaves a ledger.
    next_second()
    with serving(ledger=url, **web.home.settings) as client:
        found = settled(client, kind=KIND, since=since)
        assert (found["nodes"], found["coverage"]["complete"]) == ([], False)
        assert not client.data(EVENTS, since=since)["coverage"]["complete"]
        assert client.data(EVENTS, kind=["HEALTH_CHANGED"], since=since)["coverage"]["complete"]
        assert [ready_at(client, to_seconds(at)) for at in (since, found["coverage"]["since"])] == [None, True]


def test_what_changed_while_no_gateway_watched_is_unknown(server, url):
    web = Counterpart(server)
    with serving(ledger=url, **web.home.settings) as client:
        since = settled(client, kind=KIND)["coverage"]["since"]
    failed_at, recovered_at = web.set_ready(False), web.set_ready(True)
    with serving(ledger=url, **web.home.settings) as client:
        found = settled(client, kind=KIND, since=since)
        assert (found["nodes"], found["coverage"]["complete"]) == ([], False)
        assert [gap["until"] for gap in found["coverage"]["gaps"]] == [from_seconds(recovered_at)]
        assert [ready_at(client, at) for at in (failed_at, recovered_at)] == [None, True]
        assert client.data(EVENTS, kind=["HEALTH_CHANGED"], since=since)["coverage"]["complete"]
    send(server, "DELETE", web.item)
    with serving(ledger=url, **web.home.settings) as client:
        (went,) = changes(settled(client, kind=KIND))
        assert went == dict.fromkeys(("palette.id", "palette.ready", "palette.profile.name", "palette.profile.version"))


def test_two_replicas_record_each_change_once_and_subscribers_follow_the_filter(server, postgres):
    web, url = Counterpart(server), postgres.database()
    subscription = "subscription { gitOpsAppChanged(where: {palette: {ready: false}}, initial: true) { type } }"
    with serving(ledger=url, **web.home.settings) as one, serving(ledger=url, **web.home.settings) as other:
        for client in (one, other):
            settled(client, kind=KIND)
        with one.subscribe(subscription) as stream:
            assert stream.snapshot() == []
            web.set_ready(False)
            assert stream.event()["type"] != "REMOVED"
            web.set_ready(True)
            assert stream.event()["type"] == "REMOVED"
        send(server, "PATCH", web.profile | {"spec": {"forProvider": {"version": "1.1.0"}}})
        query = '{ gitOpsApp(name: "web") { palette { profile { version } } } }'
        wait_for("the new version", lambda: all("1.1.0" in str(client.data(query)) for client in (one, other)))
        first, second = (settled(client, has("PALETTE_CHANGED", 3), kind=KIND) for client in (one, other))
    assert changes(first) == [{"palette.ready": False}, {"palette.ready": True}, {"palette.profile.version": "1.1.0"}]
    assert first["nodes"] == second["nodes"]


def test_counterparts_of_apps_made_while_the_ledger_is_behind_are_not_put_off(server, url, monkeypatch):
    monkeypatch.setattr("gateway.ledger.counterpart_recorder.HEARTBEAT_SECONDS", 3600)  # What is put off stays so.
    home, names = Counterpart(server).home, [f"new-{number}" for number in range(12)]
    for name in names:
        notes = {"gitops-gateway/application": f"{home.name}/{name}"}
        parameters = {"name": name, "applicationProfileUid": "web", "config": [{"clusterContext": "project"}]}
        send(server, "POST", palette(name, home.name, annotations=notes, forProvider=parameters))
    with serving(ledger=url, **home.settings) as client:
        settled(client, kind=KIND)
        ledger = client.gateway.services.ledger

        async def write_slowly(*arguments, **options):
            await asyncio.sleep(0.3)
            return await ledger.write(*arguments, **options)

        monkeypatch.setattr(ledger.recorders[0], "_write", write_slowly)
        for name in names:
            home.app(name)
            time.sleep(0.1)
        found = settled(client, has("PALETTE_CHANGED", len(names)), kind=KIND)
        assert sorted(event["subject"]["name"] for event in found["nodes"]) == sorted(names)
