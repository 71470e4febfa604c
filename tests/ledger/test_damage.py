"""A ledger that is corrupt, or whose file is deleted or replaced, is reported by queries, the metric and `doctor`."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.lab.processes import wait_for
from tests.ledger.apps import EVENTS, sha
from tests.ledger.cluster import counts, flags, has, metric, settled
from tests.ledger.databases import execute
from tests.running import run_command, serving, serving_command


@pytest.fixture
def file(home, tmp_path):
    """A ledger with one deploy, which no process has open."""
    home.app("web").sync(sha("a"))
    with serving(ledger=f"sqlite:///{tmp_path}/ledger.db", **home.settings) as client:
        settled(client)
    return tmp_path / "ledger.db"


def corrupt(file, name):
    """Overwrite the first page of a table or an index."""
    with closing(sqlite3.connect(file)) as connection:
        ((page, size),) = connection.execute(
            "SELECT rootpage, page_size FROM sqlite_master, pragma_page_size WHERE name = ?", [name]
        )
    with file.open("r+b") as stream:
        stream.seek((page - 1) * size)
        stream.write(b"\xff" * size)


def assert_is_down(client, *causes):
    wait_for("the metric", lambda: metric(client, "gateway_ledger_up") == 0, 30)
    code, message = client.error(EVENTS)
    names_cause = any(cause in message for cause in causes)
    assert (code, names_cause, client.is_ready()) == ("SOURCE_UNAVAILABLE", True, True), message


def problem(home, url):
    result = run_command("doctor", *flags(home), "--ledger", url)
    assert result.exit_code == 1
    return next(line for line in result.stdout.splitlines() if line.startswith("problem ledger:"))


@pytest.mark.parametrize("name", ["events", "events_by_time", "missing_deploys_by_app"])
def test_a_corrupt_page_is_found_without_a_query(home, file, name):
    corrupt(file, name)
    assert "the ledger is damaged" in problem(home, f"sqlite:///{file}")
    with serving(ledger=f"sqlite:///{file}", **home.settings) as client:
        assert_is_down(client, "the ledger is damaged")


def test_a_write_that_succeeds_does_not_hide_the_damage(home, file):
    corrupt(file, "missing_deploys_by_app")
    with serving(ledger=f"sqlite:///{file}", **home.settings) as client:
        assert_is_down(client, "the ledger is damaged")
        written = metric(client, "gateway_ledger_events_total")
        for number in range(1, 30):  # The gateway tries to recover every second, which some of these outlast.
            home.app(f"app-{number}")
            wait_for(
                "the write", lambda wanted=written + number: metric(client, "gateway_ledger_events_total") >= wanted
            )
            assert metric(client, "gateway_ledger_up") == 0


@pytest.mark.parametrize(("ending", "fate"), [("", "deleted"), ("", "replaced"), ("-wal", "deleted")])
def test_a_file_that_is_lost_while_serving_is_noticed(home, file, tmp_path, ending, fate):
    shutil.copy(file, tmp_path / "copy.db")
    with serving_command(*flags(home), f"--ledger=sqlite:///{file}", log=tmp_path / "log") as client:
        settled(client)
        lost = file.with_name(file.name + ending)
        if fate == "deleted":
            lost.unlink()
        else:
            (tmp_path / "copy.db").replace(lost)
        # A new connection makes a deleted write-ahead log anew, and the gateway then rightly finds it replaced.
        fates = (fate, "replaced") if ending == "-wal" else (fate,)
        assert_is_down(client, *(f"{lost} was {each} while in use" for each in fates))


def test_a_file_that_is_put_back_loses_nothing(home, file):
    with serving(ledger=f"sqlite:///{file}", **home.settings) as client:
        settled(client)
        moved = file.rename(file.with_name("moved.db"))
        home.app("api")
        assert_is_down(client, "was deleted")
        moved.rename(file)
        found = settled(client, has("CREATED", 2))
        assert (counts(found), found["coverage"]["gaps"]) == ({"CREATED": 2, "DEPLOYED": 1}, [])
        assert metric(client, "gateway_ledger_up") == 1


def test_a_table_that_is_gone_is_noticed_until_it_is_back(home, url):
    home.app("web")
    with serving(ledger=url, **home.settings) as client:
        settled(client)
        execute(url, "ALTER TABLE events RENAME TO away")
        assert client.error(EVENTS)[0] == "SOURCE_UNAVAILABLE"
        assert metric(client, "gateway_ledger_up") == 0
        assert "events" in problem(home, url)
        execute(url, "ALTER TABLE away RENAME TO events")
        assert counts(settled(client)) == {"CREATED": 1}
        assert metric(client, "gateway_ledger_up") == 1


def test_a_corrupt_page_in_postgresql_is_reported(home, postgres):
    url = postgres.database()
    home.app("web")
    with serving(ledger=url, **home.settings) as client:
        settled(client)
    postgres.sql("CHECKPOINT")
    table = postgres.folder / "data" / postgres.sql("SELECT pg_relation_filepath('events')", url).strip()
    postgres.stop()
    try:
        table.write_bytes(b"\xff" * 8_192)
    finally:
        postgres.start()
    assert "the ledger is damaged" in problem(home, url)
    with serving(ledger=url, **home.settings) as client:
        assert_is_down(client, "the ledger is damaged")
    postgres.sql(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")


@pytest.mark.parametrize("fate", ["missing", "empty"])
def test_doctor_reports_a_file_that_is_lost_while_serving(home, file, tmp_path, fate):
    url = f"sqlite:///{file}"
    with serving_command(*flags(home), "--ledger", url, log=tmp_path / "log") as client:
        settled(client)
        if fate == "missing":
            file.unlink()
        else:
            file.write_bytes(b"")
        assert f"is {fate} although" in problem(home, url)
