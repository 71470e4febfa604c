"""Recording from a real API server: the import, stops, lost rights, other clusters and a database that fails."""

import json
import os
import resource as limits
import sqlite3
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

from gateway.history.ledger.records import from_seconds
from tests.history.apps import APPS_AT, DEPLOYS, EVENTS, sha
from tests.history.cluster import Namespace, settled
from tests.lab.fleet import ARGO
from tests.lab.processes import free_port, wait_for
from tests.lab.proxy import Proxy
from tests.running import run_command, serving, serving_command
from tests.subscriptions.objects import may_read

A, B, C = map(sha, "abc")


@pytest.fixture
def home(kubernetes):
    return Namespace(kubernetes)


def counts(found):
    return Counter(event["kind"] for event in found["nodes"])


def has(kind, count=1):
    return lambda found: counts(found)[kind] >= count


def flags(home):
    return "--kubeconfig", home.kubernetes.kubeconfig, "--namespace", home.name, "--argocd-namespace", home.name


def names_now(client):
    return [app["name"] for app in client.data(APPS_AT, time=from_seconds(int(time.time()) + 5))["nodes"]]


def metric(client, name):
    lines = client.http.get("/metrics").text.splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith(name))


def test_with_no_flag_it_imports_history_into_the_state_folder(home):
    app = home.app("web")
    app.set_health("Healthy")
    for number in range(12):
        app.sync(sha(number))
    app.sync(A, "Failed")
    with serving(**home.settings) as client:
        found = settled(client)
        assert counts(found) == {"CREATED": 1, "DEPLOYED": 10, "SYNC_FAILED": 1}
        assert {event["subject"]["health"] for event in found["nodes"]} == {None}
        assert (found["coverage"]["complete"], found["coverage"]["gaps"]) == (False, [])
        assert client.data(EVENTS, since=found["coverage"]["since"])["coverage"]["complete"]
        assert not client.data(DEPLOYS)["coverage"]["complete"]
    assert (Path(os.environ["XDG_STATE_HOME"]) / "gitops-gateway/ledger.db").stat().st_size


def test_where_the_state_folder_cannot_be_written_the_ledger_is_temporary(home, tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "file"))
    home.app("web")
    with serving(**home.settings) as client:
        assert counts(settled(client)) == {"CREATED": 1}
    assert "The ledger is temporary" in caplog.text
    assert "warning ledger:" in run_command("doctor", *flags(home)).stdout


def test_after_a_stop_it_reads_what_it_missed_or_else_records_a_gap(home, url):
    def live_through(name):
        app = home.app(name)
        app.sync(A, "Failed")
        app.sync(A)
        app.set_health("Healthy")
        home.app(f"{name}-brief").delete()

    doomed = home.app("doomed")
    with serving(ledger=url, **home.settings) as client:
        settled(client)
    live_through("resumed")
    with serving(ledger=url, **home.settings) as client:
        found = settled(client)
        assert counts(found) == {"CREATED": 3, "SYNC_FAILED": 1, "DEPLOYED": 1, "HEALTH_CHANGED": 1, "DELETED": 1}
        assert found["coverage"]["gaps"] == []
    live_through("lost")
    doomed.delete()
    home.expire_watches()
    with serving(ledger=url, **home.settings) as client:
        later = settled(client)
        assert counts(later) - counts(found) == {"CREATED": 1, "DEPLOYED": 1, "DELETED": 1}
        (gap,) = later["coverage"]["gaps"]
        assert not client.data(EVENTS, since=gap["since"])["coverage"]["complete"]
        assert names_now(client) == ["lost", "resumed"]
    command = run_command("query", *flags(home), "--ledger", url, "{ gitOpsEvents { totalCount } }")
    assert json.loads(command.stdout)["data"]["gitOpsEvents"]["totalCount"] == later["totalCount"]
    report = run_command("doctor", *flags(home), "--ledger", url).stdout
    assert "gaps in the last 7 days: 1" in report
    assert "pw-" not in report


def test_what_the_application_has_forgotten_is_remembered_across_a_restart(home, url):
    state = """{ gitOpsApps { nodes { appliedRevision history { rollbackOf } } }
                 partly: gitOpsApps(where: {finding: [PARTLY_APPLIED]}) { nodes { name } } }"""
    expected = {
        "gitOpsApps": {
            "nodes": [
                {"appliedRevision": A, "history": []},
                {"appliedRevision": A, "history": [{"rollbackOf": 0}, {"rollbackOf": None}]},
            ]
        },
        "partly": {"nodes": [{"name": "bare"}]},
    }
    with serving(ledger=url, **home.settings) as client:
        settled(client)
        bare, short = home.app("bare", limit=0), home.app("short", limit=2)
        for revision in (A, B, C, A):
            short.sync(revision)
        bare.sync(A)
        bare.sync(B, "Failed", applied="web:2")
        bare.sync(B, dryRun=True)
        settled(client, has("SYNC_WITHOUT_DEPLOY"))
        assert client.reply(state)["data"] == expected
    with serving(ledger=url, **home.settings) as client:
        settled(client)
        assert client.reply(state)["data"] == expected
        bare.sync(C)
        settled(client, has("DEPLOYED", 6))
        assert client.reply(state)["data"]["partly"]["nodes"] == []


def test_leaving_the_watched_namespaces_is_no_deletion(home, kubernetes, url):
    other = Namespace(kubernetes)
    home.app("stays")
    other.app("leaves")
    with serving(ledger=url, **home.settings | {"namespace": [home.name, other.name]}) as client:
        assert counts(settled(client)) == {"CREATED": 2}
    with serving(ledger=url, **home.settings) as client:
        assert counts(settled(client)) == {"CREATED": 2}
        assert names_now(client) == ["stays"]


def test_a_plane_that_points_at_another_cluster_deletes_nothing(home, kubernetes, url):
    home.app("old")
    with serving(ledger=url, **home.settings) as client:
        settled(client)
    # Another cluster has other objects in the same places, and nothing else tells it apart.
    for plural in ("applications", "appprojects"):
        kubernetes.request("DELETE", f"/apis/{ARGO}/namespaces/{home.name}/{plural}")
    home.add_project()
    home.app("new")
    with serving(ledger=url, **home.settings) as client:
        found = settled(client)
        assert (counts(found), len(found["coverage"]["gaps"])) == ({"CREATED": 2}, 1)
        assert names_now(client) == ["new"]


def test_a_lost_right_is_an_open_gap_and_no_deletion(home, kubernetes, url):
    app = home.app("web")
    with serving(ledger=url, **home.settings) as client:
        since = settled(client)["coverage"]["since"]
    kubeconfig = kubernetes.write_kubeconfig("ledger-reader", {"token": kubernetes.tokens["reader"]})
    app.set_health("Degraded")
    with serving(ledger=url, wait=False, **home.settings | {"kubeconfig": kubeconfig}) as client:
        wait_for("the refusal", lambda: client.gateway.fleet.settled)
        found = client.data(EVENTS)
        assert (counts(found), len(found["coverage"]["gaps"])) == ({"CREATED": 1}, 1)
    kubernetes.apply(*may_read("reader", home.name))
    with serving(ledger=url, **home.settings | {"kubeconfig": kubeconfig}) as client:
        assert counts(settled(client)) == {"CREATED": 1, "HEALTH_CHANGED": 1}
        assert client.data(EVENTS, since=since)["coverage"]["complete"]


def assert_degrades(client, deploys):
    wait_for("the error", lambda: "errors" in client.reply(EVENTS))
    assert client.error(EVENTS)[0] == client.error(APPS_AT, time="2030-01-01T00:00:00Z")[0] == "SOURCE_UNAVAILABLE"
    wait_for("Argo CD's history", lambda: client.data(DEPLOYS)["totalCount"] == deploys)
    assert not client.data(DEPLOYS)["coverage"]["complete"]
    wait_for("the metric", lambda: metric(client, "gateway_ledger_up") == 0)
    assert client.is_ready()


@pytest.mark.parametrize("queue_bytes", [2**20, 3_000])
def test_while_the_database_is_down_changes_queue_and_an_overflow_is_a_gap(home, postgres, queue_bytes):
    app, url = home.app("web"), postgres.database()
    with serving(ledger=url, ledger_queue_bytes=queue_bytes, **home.settings) as client:
        settled(client)
        postgres.stop()
        try:
            for number in range(12):
                app.sync(sha(number), "Failed")
                app.sync(sha(number))
            assert_degrades(client, deploys=10)
            assert 0 < metric(client, "gateway_ledger_queued_bytes") < queue_bytes + 1_000
            wait_for("the last deploy", lambda: client.data(DEPLOYS)["nodes"][0]["deployId"] == 11)
            app.label(last="yes")
            if queue_bytes < 2**20:
                home.expire_watches()
        finally:
            postgres.start()
        found = settled(
            client, lambda found: any(each["deploy"] and each["deploy"]["deployId"] == 11 for each in found["nodes"])
        )
        if queue_bytes == 2**20:
            assert (counts(found), found["coverage"]["gaps"]) == ({"CREATED": 1, "SYNC_FAILED": 12, "DEPLOYED": 12}, [])
        else:
            assert counts(found)["SYNC_FAILED"] < 12
            assert len(found["coverage"]["gaps"]) == 1
            assert metric(client, "gateway_ledger_dropped_changes_total") > 0
        assert metric(client, "gateway_ledger_up") == 1


def test_a_database_that_falls_silent_holds_up_no_live_query(home, postgres):
    app = home.app("web")
    with Proxy(postgres.port) as proxy:
        url = postgres.database().replace(f":{postgres.port}/", f":{proxy.port}/")
        with serving(ledger=url, **home.settings) as client:
            settled(client)
            proxy.black_hole()
            app.sync(A)
            wait_for(
                "the deploy",
                lambda: client.data("{ gitOpsApps { nodes { appliedRevision } } }")["nodes"][0]["appliedRevision"],
            )
            found = client.data(DEPLOYS)
            assert (found["totalCount"], found["coverage"]["complete"]) == (1, False)
            proxy.restore()
            proxy.cut()
            assert counts(settled(client, has("DEPLOYED"))) == {"CREATED": 1, "DEPLOYED": 1}


def test_it_serves_while_the_database_has_never_answered(home):
    home.app("web").sync(A)
    url = f"postgresql://gateway:hunter2@127.0.0.1:{free_port()}/ledger"
    with serving(ledger=url, **home.settings) as client:
        assert_degrades(client, deploys=1)
        assert "hunter2" not in str(client.reply(EVENTS))
    result = run_command("doctor", *flags(home), "--ledger", url)
    assert (result.exit_code, "problem ledger:" in result.stdout, "hunter2" in result.stdout) == (1, True, False)


def test_a_file_that_cannot_grow_loses_nothing_once_it_can(home, tmp_path):
    app = home.app("web")
    with serving_command(*flags(home), f"--ledger=sqlite:///{tmp_path}/ledger.db", log=tmp_path / "log") as client:
        settled(client)
        unlimited = limits.prlimit(client.process.pid, limits.RLIMIT_FSIZE)
        full = (tmp_path / "ledger.db-wal").stat().st_size
        limits.prlimit(client.process.pid, limits.RLIMIT_FSIZE, (full, unlimited[1]))
        app.sync(A, "Failed")
        app.sync(A)
        assert_degrades(client, deploys=1)
        limits.prlimit(client.process.pid, limits.RLIMIT_FSIZE, unlimited)
        found = settled(client, has("DEPLOYED"))
        assert (counts(found), found["coverage"]["gaps"]) == ({"CREATED": 1, "SYNC_FAILED": 1, "DEPLOYED": 1}, [])


def test_serve_refuses_a_file_that_is_no_ledger(home, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
        connection.execute("CREATE TABLE orders (id)")
    result = run_command("serve", "--port=0", *flags(home), f"--ledger=sqlite:///{tmp_path}/shop.db")
    assert result.exit_code == 1
    assert f"{tmp_path}/shop.db is not a ledger" in result.stderr
