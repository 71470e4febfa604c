"""Recording from a real API server: the import, stops, lost rights, other clusters and retention."""

import json
import os
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from gateway.errors import StartupError
from gateway.ledger.records import from_seconds
from tests.lab.kubernetes import collection_path
from tests.lab.processes import wait_for
from tests.lab.proxy import Proxy
from tests.ledger.apps import APPS_AT, DEPLOYS, EVENTS, sha
from tests.ledger.cluster import Namespace, counts, flags, has, metric, settled
from tests.running import run_command, serving
from tests.subscriptions.objects import may_read

A, B, C = map(sha, "abc")


def names_now(client):
    return [app["name"] for app in client.data(APPS_AT, time=from_seconds(int(time.time()) + 5))["nodes"]]


def test_with_no_flag_it_imports_history_into_the_state_folder(home, caplog):
    caplog.set_level("INFO", "gateway")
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
    file = Path(os.environ["XDG_STATE_HOME"]) / "gitops-gateway/ledger.db"
    assert file.stat().st_size
    assert f"The ledger is kept in {file}" in caplog.text
    assert f"ok ledger: {file}, in format" in " ".join(run_command("doctor", *flags(home)).stdout.split())


def test_the_counters_of_losses_start_at_zero(home):
    with serving(plane_name="lossless", **home.settings) as client:
        text = client.http.get("/metrics").text
    for name in ("gaps", "dropped_changes"):
        assert f'gateway_ledger_{name}_total{{plane="lossless"}} 0.0' in text


def test_files_the_demo_and_one_shot_commands_keep_no_ledger(home, tmp_path):
    app = home.app("web")
    app.sync(A)
    (tmp_path / "web.json").write_text(json.dumps(app.manifest))
    for source in (flags(home), ["--files", tmp_path / "web.json"], ["--demo"]):
        found = json.loads(run_command("query", *source, EVENTS).stdout)["data"]["gitOpsEvents"]
        assert counts(found)["DEPLOYED"] > 0
        assert (found["coverage"]["complete"], bool(found["coverage"]["since"])) == (False, True)
    with serving(files=[str(tmp_path / "web.json")]) as client:
        assert counts(client.data(EVENTS)) == {"DEPLOYED": 1}  # The fleet's records hold no time of creation.
    assert "`serve` will create" in run_command("doctor", *flags(home)).stdout
    assert not Path(os.environ["XDG_STATE_HOME"]).exists()


def test_where_the_state_folder_cannot_be_written_serve_stops_and_gives_the_choices(home, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "file"))
    choices = r"cannot be kept in .* --ledger sqlite:.* --ledger postgresql:.* --ledger memory to accept"
    with pytest.raises(StartupError, match=choices), serving(**home.settings):
        pass
    result = run_command("doctor", *flags(home))
    assert (result.exit_code, "problem ledger:" in result.stdout) == (1, True)


def test_a_ledger_in_memory_records_until_the_gateway_stops(home, caplog):
    app = home.app("web")
    with serving(ledger="memory", **home.settings) as client:
        settled(client)
        app.sync(A, "Failed")
        app.sync(A)
        assert counts(settled(client, has("DEPLOYED"))) == {"CREATED": 1, "SYNC_FAILED": 1, "DEPLOYED": 1}
    with serving(ledger="memory", **home.settings) as client:
        assert counts(settled(client)) == {"CREATED": 1, "DEPLOYED": 1}
    assert "the history is lost when the gateway stops" in caplog.text
    assert "warning ledger: with --ledger memory" in run_command("doctor", *flags(home), "--ledger=memory").stdout
    assert run_command("query", *flags(home), "--ledger=memory", EVENTS).exit_code == 0
    assert not Path(os.environ["XDG_STATE_HOME"]).exists()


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
        gaps_before = metric(client, "gateway_ledger_gaps_total")
    live_through("lost")
    doomed.delete()
    home.expire_watches()
    with serving(ledger=url, **home.settings) as client:
        later = settled(client)
        assert metric(client, "gateway_ledger_gaps_total") == gaps_before + 1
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


def test_a_right_that_is_lost_while_serving_deletes_nothing(home, kubernetes, caplog):
    app, (role, binding) = home.app("web"), may_read("reader", home.name)
    kubernetes.apply(role, binding)
    with Proxy(kubernetes.port) as proxy:
        kubeconfig = kubernetes.write_kubeconfig("ledger-loser", {"token": kubernetes.tokens["reader"]}, proxy.url)
        with serving(**home.settings | {"kubeconfig": kubeconfig}) as client:
            settled(client)
            kubernetes.request("DELETE", f"{collection_path(binding)}/{binding['metadata']['name']}")

            def is_refused():
                proxy.cut()  # Kubernetes checks the right only when a watch begins.
                time.sleep(1)
                return "HTTP 403: applications.argoproj.io is forbidden" in caplog.text

            wait_for("the refusal", is_refused)
            app.set_health("Degraded")
            found = client.reply(EVENTS)["data"]["gitOpsEvents"]
            assert (counts(found), len(found["coverage"]["gaps"])) == ({"CREATED": 1}, 1)
            kubernetes.apply(binding)
            assert counts(settled(client, has("HEALTH_CHANGED"))) == {"CREATED": 1, "HEALTH_CHANGED": 1}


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


def test_serve_removes_what_is_older_than_its_retention(home, url):
    app = home.app("web", limit=1)  # The namespace's clock runs eleven days behind.
    with serving(ledger=url, **home.settings) as client:
        settled(client)
        app.sync(A)
        app.sync(B, "Failed")
        app.sync(B)
        settled(client, has("DEPLOYED", 2))
    with serving(ledger=url, ledger_retention_days=1, **home.settings) as client:
        found = settled(client, lambda found: not counts(found)["SYNC_FAILED"])
        assert counts(found) == {"CREATED": 1, "DEPLOYED": 1}
        assert [each["revision"] for each in client.data(DEPLOYS)["nodes"]] == [B]
        assert not client.data(DEPLOYS)["coverage"]["complete"]


def test_recording_goes_on_if_retention_fails(home, monkeypatch, caplog):
    monkeypatch.setattr("gateway.ledger.retention.remove_before", lambda *_, **__: 1 / 0)
    with serving(**home.settings) as client:
        wait_for("the failure", lambda: "Removing old events from the ledger failed" in caplog.text)
        home.app("web")
        assert counts(settled(client, has("CREATED"))) == {"CREATED": 1}


def test_serve_refuses_a_file_that_is_no_ledger(home, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
        connection.execute("CREATE TABLE orders (id)")
    result = run_command("serve", "--port=0", *flags(home), f"--ledger=sqlite:///{tmp_path}/shop.db")
    assert result.exit_code == 1
    assert f"{tmp_path}/shop.db is not a ledger" in result.stderr
