"""Gateways that share a ledger: each answers for, judges and trims only its own clusters."""

import asyncio
import json
import time

import pytest
from sqlalchemy import select

from gateway.ledger.recorder import Recorder
from gateway.ledger.records import EventKind, from_seconds
from gateway.ledger.sql.tables import apps, events, judgements
from tests.lab.fleet import ARGO
from tests.lab.kubernetes import Kubernetes
from tests.lab.processes import wait_for
from tests.lab.proxy import Proxy
from tests.ledger.apps import APPS_AT, EVENTS, sha
from tests.ledger.cluster import Namespace, counts, flags, has, settled
from tests.ledger.reading import stored_rows
from tests.running import run_command, serving
from tests.subscriptions.objects import may_read

A, B = map(sha, "ab")
METRICS = "query($since: DateTime!) { gitOpsDeliveryMetrics(since: $since) { rows { failedSyncs } } }"


@pytest.fixture(scope="module")
def second_cluster(tmp_path_factory):
    with Kubernetes(tmp_path_factory.mktemp("second")) as server:
        yield server.boot()


def names(found):
    return {event["subject"]["name"] for event in found["nodes"]}


def names_now(client):
    return [app["name"] for app in client.data(APPS_AT, time=from_seconds(int(time.time()) + 5))["nodes"]]


def fail_and_deploy_twice(app):
    for revision in (A, B):
        app.sync(revision, "Failed")
        app.sync(revision)


def reader_of(home, name, *, resources=None, server=None):
    """The settings for an account that has rights in one namespace alone."""
    role, binding = may_read("reader", home.name)
    role["rules"][0]["resources"] = resources or role["rules"][0]["resources"]
    home.kubernetes.apply(role, binding)
    user = {"token": home.kubernetes.tokens["reader"]}
    return home.settings | {"kubeconfig": home.kubernetes.write_kubeconfig(name, user, *filter(None, [server]))}


def test_two_clusters_with_one_name_are_kept_apart(home, second_cluster, url):
    away = Namespace(second_cluster, home.name)
    here, there = home.app("web"), away.app("web")
    home.app("only-here")
    away.app("only-there")
    with serving(ledger=url, **home.settings) as first, serving(ledger=url, **away.settings) as second:
        assert list(first.gateway.fleet.planes) == list(second.gateway.fleet.planes)
        settled(first)
        settled(second)
        here.sync(A)
        there.sync(B, "Failed")
        own = settled(first, has("DEPLOYED"))
        assert (counts(own), names(own), own["coverage"]["gaps"]) == (
            {"CREATED": 2, "DEPLOYED": 1},
            {"web", "only-here"},
            [],
        )
        found = settled(second, has("SYNC_FAILED"))
        assert (counts(found), names(found)) == ({"CREATED": 2, "SYNC_FAILED": 1}, {"web", "only-there"})
        assert (own["totalCount"], found["totalCount"], found["coverage"]["gaps"]) == (3, 3, [])
        assert (names_now(first), names_now(second)) == (["only-here", "web"], ["only-there", "web"])
        since = from_seconds(home.clock.now - 1_000)
        assert [each.data(METRICS, since=since)["rows"][0]["failedSyncs"] for each in (first, second)] == [0, 1]
    for cluster, expected in ((home, own), (away, found)):
        reply = json.loads(run_command("query", *flags(cluster), "--ledger", url, EVENTS).stdout)
        assert reply["data"]["gitOpsEvents"]["nodes"] == expected["nodes"]
    assert "whose history is kept apart: 1" in run_command("doctor", *flags(home), "--ledger", url).stdout
    with serving(ledger=url, **home.settings) as client:
        assert settled(client) == own


@pytest.mark.parametrize("is_flow_schema_given", [True, False])
def test_an_account_that_may_list_only_apps_tells_clusters_apart(
    home, second_cluster, monkeypatch, is_flow_schema_given
):
    if not is_flow_schema_given:
        monkeypatch.setattr("gateway.sources.kubernetes.identity._FLOW_SCHEMA_HEADER", "X-Dropped-By-A-Proxy")
    away = Namespace(second_cluster, home.name)
    app = home.app("here")
    app.sync(A, "Failed")
    away.app("there")
    settings = [reader_of(each, "apps-only", resources=["applications"]) for each in (home, away)]
    with serving(**settings[0]) as client:
        before = settled(client)
    with serving(**settings[1]) as client:
        assert names(settled(client)) == {"there"}
    with serving(**settings[0]) as client:
        assert settled(client)["nodes"] == before["nodes"]
        assert settled(client)["coverage"] == before["coverage"]


def test_a_cluster_is_recognized_at_another_address_by_another_account(home, kubernetes):
    app = home.app("web")
    with serving(**home.settings) as client:
        settled(client)
        app.sync(A, "Failed")
        app.delete()
        before = settled(client, has("DELETED"))
    with Proxy(kubernetes.port) as proxy, serving(**reader_of(home, "moved", server=proxy.url)) as client:
        assert settled(client) == before


def test_a_cluster_keeps_its_history_when_argo_cd_is_installed_again(home, kubernetes):
    home.app("old")
    with serving(**home.settings) as client:
        settled(client)
    for plural in ("applications", "appprojects"):
        kubernetes.request("DELETE", f"/apis/{ARGO}/namespaces/{home.name}/{plural}")
    home.add_project()
    home.app("new")
    with serving(**home.settings) as client:
        assert counts(settled(client, has("CREATED", 2))) == {"CREATED": 2, "DELETED": 1}
        assert names_now(client) == ["new"]


def test_a_cluster_that_cannot_be_reached_has_only_the_history_from_its_own_address(home, kubernetes):
    home.app("web")
    with Proxy(kubernetes.port) as known, Proxy(kubernetes.port) as unknown:
        settings = [reader_of(home, f"unreachable-{each.port}", server=each.url) for each in (known, unknown)]
        with serving(**settings[0]) as client:
            settled(client)
        known.refuse()
        unknown.refuse()
        for chosen, expected in zip(settings, ({"web"}, set()), strict=True):
            with serving(wait=False, **chosen) as client:
                wait_for("the failure", lambda: client.gateway.fleet.settled)
                found = client.reply(EVENTS, since=from_seconds(int(time.time()) - 60))["data"]["gitOpsEvents"]
                assert (names(found), found["coverage"]["complete"]) == (expected, False)


@pytest.mark.parametrize("other", ["plane", "cluster", "namespace"])
def test_retention_leaves_what_the_gateway_does_not_watch(home, kubernetes, url, other):
    away = Namespace(kubernetes)  # The namespaces' clocks run eleven days behind.
    differences = {"plane": {"plane_name": "away"}, "cluster": {}, "namespace": {"argocd_namespace": home.name}}
    kept = away.settings | differences[other]
    for settings, namespace in ((kept, away), (home.settings, home)):
        with serving(ledger=url, **settings) as client:
            settled(client)
            fail_and_deploy_twice(namespace.app(namespace.name, limit=1))
            found = settled(client, has("DEPLOYED", 2), where={"name": [namespace.name]})
            if namespace is away:
                before = found
    with serving(ledger=url, ledger_retention_days=1, **home.settings) as client:
        settled(client, lambda found: not counts(found)["SYNC_FAILED"], where={"name": [home.name]})
    with serving(ledger=url, **kept) as client:
        assert settled(client, where={"name": [away.name]}) == before


def test_retention_does_not_wait_an_hour_for_a_cluster_that_answers_late(home, kubernetes, tmp_path):
    with Proxy(kubernetes.port) as proxy:
        settings = reader_of(home, f"late-{proxy.port}", server=proxy.url) | {"ledger": f"sqlite:///{tmp_path}/l.db"}
        with serving(**settings) as client:
            settled(client)
            fail_and_deploy_twice(home.app("web", limit=1))
            assert counts(settled(client, has("DEPLOYED", 2)))["SYNC_FAILED"] == 2
        proxy.refuse()
        with serving(wait=False, ledger_retention_days=1, **settings) as client:
            wait_for("the failure", lambda: client.gateway.fleet.settled)
            proxy.restore()
            settled(client, lambda found: not counts(found)["SYNC_FAILED"])


def test_retention_waits_for_no_other_watch_no_counterpart_and_no_later_write(home, kubernetes, tmp_path, monkeypatch):
    stuck, catch_up = Namespace(kubernetes), Recorder._catch_up
    stuck.app("waiting")
    ledger = f"sqlite:///{tmp_path}/l.db"
    with serving(ledger=ledger, **home.settings) as client:
        settled(client)
        fail_and_deploy_twice(home.app("web", limit=1))
        settled(client, has("SYNC_FAILED", 2))

    def has_failed_syncs():
        return any(row.kind == EventKind.SYNC_FAILED.value for row in stored_rows(ledger, select(events.c.kind)))

    async def hang(*_):
        await asyncio.Event().wait()

    async def catch_up_unless_stuck(recorder, target):
        stream = await (hang if recorder.key.namespace == stuck.name else catch_up)(recorder, target)
        recorder._append = hang
        return stream

    assert has_failed_syncs()
    monkeypatch.setattr(Recorder, "_catch_up", catch_up_unless_stuck)
    monkeypatch.setattr("gateway.ledger.counterpart_recorder.CounterpartRecorder._record", lambda _: 1 / 0)
    with serving(ledger=ledger, ledger_retention_days=1, **home.settings | {"namespace": [home.name, stuck.name]}):
        wait_for("the old events to go", lambda: not has_failed_syncs())


def test_a_gateway_does_not_judge_another_planes_deploys(home, kubernetes, url, monkeypatch):
    away = Namespace(kubernetes)
    away.app("theirs").sync(A)
    home.app("ours").sync(A)
    with monkeypatch.context() as patch:
        patch.setattr("gateway.delivery.analyzer.DeployAnalyzer.start", lambda *_: None)
        with serving(ledger=url, plane_name="away", **away.settings) as client:
            settled(client)
    attempts = select(apps.c.name, judgements.c.attempts).join(judgements, judgements.c.app_id == apps.c.id)
    with serving(ledger=url, **home.settings):
        wait_for("the judgement", lambda: dict(stored_rows(url, attempts)).get("ours"))
    assert dict(stored_rows(url, attempts))["theirs"] == 0
