"""Serving while the ledger's database is down, silent, full or read-only."""

import asyncio
import resource as limits
from contextlib import suppress

import pytest

from gateway.errors import SourceUnavailable
from tests.lab.processes import free_port, wait_for
from tests.lab.proxy import Proxy
from tests.ledger.apps import APPS_AT, DEPLOYS, EVENTS, sha
from tests.ledger.cluster import counts, flags, has, metric, settled
from tests.ledger.reading import on_database
from tests.running import run_command, serving, serving_command

A = sha("a")


def through(proxy, postgres):
    return postgres.database().replace(f":{postgres.port}/", f":{proxy.port}/")


def select_one(connection):
    return connection.exec_driver_sql("SELECT 1").scalar()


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
        before = {name: metric(client, f"gateway_ledger_{name}_total") for name in ("write_failures", "events")}
        postgres.stop()
        try:
            for number in range(12):
                app.sync(sha(number), "Failed")
                app.sync(sha(number))
            assert_degrades(client, deploys=10)
            assert 0 < metric(client, "gateway_ledger_queued_bytes") < queue_bytes + 1_000
            wait_for("the last deploy", lambda: client.data(DEPLOYS)["nodes"][0]["deployId"] == 11)
            assert metric(client, "gateway_ledger_write_failures_total") > before["write_failures"]
            assert metric(client, "gateway_ledger_lag_seconds") > 0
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
            assert metric(client, "gateway_ledger_events_total") == before["events"] + 24
        else:
            assert counts(found)["SYNC_FAILED"] < 12
            assert len(found["coverage"]["gaps"]) == 1
            assert metric(client, "gateway_ledger_dropped_changes_total") > 0
        assert metric(client, "gateway_ledger_up") == 1


def test_a_database_that_falls_silent_holds_up_no_live_query(home, postgres, monkeypatch):
    app = home.app("web")
    with Proxy(postgres.port) as proxy, serving(ledger=through(proxy, postgres), **home.settings) as client:
        settled(client)
        monkeypatch.setattr("gateway.ledger.service._SILENT_SECONDS", 3)
        proxy.black_hole()
        app.sync(A)
        wait_for(
            "the deploy",
            lambda: client.data("{ gitOpsApps { nodes { appliedRevision } } }")["nodes"][0]["appliedRevision"],
        )
        found = client.data(DEPLOYS)
        assert (found["totalCount"], found["coverage"]["complete"]) == (1, False)
        wait_for("the alarm", lambda: metric(client, "gateway_ledger_up") == 0, 30)
        assert_degrades(client, deploys=1)
        proxy.restore()
        proxy.cut()
        assert counts(settled(client, has("DEPLOYED"))) == {"CREATED": 1, "DEPLOYED": 1}


@pytest.mark.slow
def test_a_connection_that_stays_silent_is_replaced(postgres, monkeypatch, caplog):
    """After a failover the old connections carry nothing and are never closed, while new ones work."""
    monkeypatch.setattr("gateway.ledger.sql.database._STATEMENT_SECONDS", 2)

    async def job(database):
        def fall_silent(connection):
            proxy.black_hole()
            return select_one(connection)

        with pytest.raises(SourceUnavailable, match="no answer in time"):
            await asyncio.wait_for(database.write(fall_silent), 30)
        proxy.restore()
        assert await database.write(select_one) == 1
        proxy.silence()
        with suppress(SourceUnavailable):
            await asyncio.wait_for(database.write(select_one), 30)
        return await database.write(select_one)

    with Proxy(postgres.port) as proxy:
        assert on_database(through(proxy, postgres), job) == 1
    assert "Traceback" not in caplog.text


@pytest.mark.slow
def test_a_connection_that_was_closed_between_queries_fails_none(postgres):
    url = postgres.database()

    def restart():
        postgres.stop()
        postgres.start()

    def end_sessions():
        postgres.sql(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{url.split('/')[-1]}'")

    async def job(database):
        for close in (restart, end_sessions, proxy.cut):
            await database.write(select_one)
            close()
            assert await database.write(select_one) == 1

    with Proxy(postgres.port) as proxy:
        on_database(url.replace(f":{postgres.port}/", f":{proxy.port}/"), job)


def test_a_silent_database_does_not_hold_up_a_stop(home, postgres, tmp_path):
    app = home.app("web")
    with (
        Proxy(postgres.port) as proxy,
        serving_command(*flags(home), f"--ledger={through(proxy, postgres)}", log=tmp_path / "log") as client,
    ):
        settled(client)
        proxy.black_hole()
        app.sync(A)
        wait_for("a write that waits", lambda: metric(client, "gateway_ledger_lag_seconds") > 1)
        client.process.terminate()
        assert client.process.wait(25) == 0
    assert "Traceback" not in (tmp_path / "log").read_text()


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


def test_a_database_that_becomes_read_only_loses_nothing_and_doctor_names_the_cause(home, postgres):
    app, url = home.app("web"), postgres.database()
    name = url.rpartition("/")[2]

    def set_read_only(value):
        postgres.sql(f"ALTER DATABASE {name} SET default_transaction_read_only = {value}")
        postgres.sql(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'")

    with serving(ledger=url, **home.settings) as client:
        settled(client)
        set_read_only("on")
        app.sync(A)
        assert_degrades(client, deploys=1)
        assert "cannot be written: it is read-only" in run_command("doctor", *flags(home), "--ledger", url).stdout
        set_read_only("off")
        found = settled(client, has("DEPLOYED"))
        assert (counts(found), found["coverage"]["gaps"]) == ({"CREATED": 1, "DEPLOYED": 1}, [])


def test_doctor_names_the_right_that_a_user_lacks_and_a_schema_of_its_own_is_enough(home, postgres):
    owner = postgres.database()
    user = f"user_{owner.rpartition('/')[2]}"
    url = owner.replace("//gateway:", f"//{user}:")
    postgres.sql(f"CREATE USER {user} PASSWORD '{postgres.password}'")

    def doctor():
        return run_command("doctor", *flags(home), "--ledger", url).stdout

    assert "this user may not create tables" in doctor()
    postgres.sql(f"CREATE TABLE orders (id integer); CREATE SCHEMA ledger AUTHORIZATION {user}", owner)
    url += "?search_path=ledger"
    assert "`serve` will set up" in doctor()
    home.app("web")
    with serving(ledger=url, **home.settings) as client:
        assert counts(settled(client)) == {"CREATED": 1}
    assert "ledger: recorded until" in doctor()
    postgres.sql(f"REVOKE DELETE ON ledger.events FROM {user}", owner)
    assert "this user lacks DELETE on the table events" in doctor()
