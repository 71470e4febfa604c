"""Opening a ledger of format 0001: its history stays, gains no false event, and loses its clear passwords."""

import json
import sqlite3
import subprocess
import zlib
from contextlib import closing

import pytest
from sqlalchemy import select, text

from gateway.ledger.location import parse_location
from gateway.ledger.sql import tables
from gateway.ledger.sql.files import run_on_file
from gateway.ledger.stored import pack
from tests.lab.processes import wait_for
from tests.ledger import formats, upgrading
from tests.ledger.apps import EVENTS, sha
from tests.ledger.cluster import Namespace, counts, has, settled
from tests.ledger.databases import opened
from tests.ledger.reading import on_database, stored_rows
from tests.ledger.upgrading import PASSWORDS, SETTINGS
from tests.running import serving

pytestmark = pytest.mark.slow

BINARY_COLUMNS = {"apps": "memory", "events": "detail", "blobs": "content", "subjects": "metadata"}


def outline(found):
    """The events, less the uids that `restore_for` replaces and the changed values that are masked now."""
    return [
        event
        | {"deploy": event["deploy"] and event["deploy"] | {"appUid": None}}
        | {"changes": [change["path"] for change in event["changes"]]}
        for event in found["nodes"]
    ]


def recorded_answer():
    return json.loads(upgrading.ANSWER.read_text())


def cells_with_passwords(url):
    cells = [
        row[0]
        for table, name in BINARY_COLUMNS.items()
        for row in stored_rows(url, text(f"SELECT {name} FROM {table}"))
    ]
    texts = {cell: zlib.decompress(cell[1:]) if cell[:1] == b"z" else cell for cell in cells if cell}
    return {cell: content for cell, content in texts.items() if b"hunter2" in content}


def test_the_first_format_opens_whole_in_postgresql(postgres, tmp_path):
    url = postgres.database()
    upgrading.restore(url, formats.FOLDER / "0001.sql")
    assert formats.answers(tmp_path, url) == formats.recorded_answers("0001")


@pytest.mark.parametrize("saw_projects", [True, False])
def test_the_same_cluster_keeps_its_history_and_gets_only_true_events(home, url, saw_projects):
    apps, before = upgrading.live(home), recorded_answer()
    upgrading.restore_for(home, url, saw_projects=saw_projects)
    with serving(ledger=url, **SETTINGS, **home.settings) as client:
        found = settled(client)
        assert (outline(found), found["coverage"]) == (outline(before), before["coverage"])
        for app in apps.values():
            app.label(seen="again")
        apps["job"].source["helm"]["values"] = "colour: red\nsize: 2\n"
        apps["job"].edit()
        apps["web"].sync(sha("a"))  # with the second password, as in deploy 1, which Argo CD has dropped by then
        found = settled(client, has("DEPLOYED", counts(before)["DEPLOYED"] + 1))
    known = {event["id"] for event in before["nodes"]}
    new = {event["kind"]: event for event in outline(found) if event["id"] not in known}
    assert counts(found) - counts(before) == {"SPEC_CHANGED": 1, "DEPLOYED": 1}
    assert new["SPEC_CHANGED"]["changes"] == ["spec.source.helm.values"]
    assert new["DEPLOYED"]["deploy"]["rollbackOf"] == 1


def test_another_cluster_of_the_same_name_does_not_inherit_the_history(home, kubernetes, url):
    upgrading.live(home)
    upgrading.restore_for(home, url)
    other = Namespace(kubernetes)
    other.app("own")
    with serving(ledger=url, **SETTINGS, **other.settings) as client:
        assert counts(settled(client)) == {"CREATED": 1}
    with serving(ledger=url, **SETTINGS, **home.settings) as client:
        assert outline(settled(client)) == outline(recorded_answer())


def test_stored_passwords_are_masked_and_erased_from_the_file(home, url):
    upgrading.live(home)
    upgrading.restore_for(home, url)
    in_clear = cells_with_passwords(url)
    assert [each for each in PASSWORDS if each.encode() not in b"".join(in_clear.values())] == []
    digests = set(stored_rows(url, text("SELECT sources FROM deploys")))
    file = parse_location(url).file
    if file:  # Some builds of SQLite overwrite what is deleted, and others leave it as this does.
        with closing(sqlite3.connect(file, isolation_level=None)) as connection:
            connection.execute("PRAGMA secure_delete = OFF")
            connection.execute("INSERT INTO blobs VALUES (0, 0, 0, ?)", [b"hunter2" * 50_000])
            connection.execute("DELETE FROM blobs WHERE app_id = 0")
        assert b"hunter2" in file.read_bytes()

    with serving(ledger=url, **SETTINGS, **home.settings) as client:
        found = settled(client)
        assert "hunter2" not in str(found)
        assert cells_with_passwords(url) == {}
        for path in file.parent.glob("ledger.db*") if file else ():
            # In another process, since closing a file would drop this one's locks on it.
            content = subprocess.run(["cat", path], capture_output=True, check=True).stdout
            assert [old for old in (b"hunter2", *in_clear) if old in content] == []
    assert len(digests & set(stored_rows(url, text("SELECT sources FROM deploys")))) == 1  # that of `gone`
    of_web = select(tables.deploys.c.secrets).join(tables.apps, tables.apps.c.id == tables.deploys.c.app_id)
    first, second, third = stored_rows(url, of_web.where(tables.apps.c.name == "web").order_by(tables.deploys.c.seq))
    assert (0,) != first != second == third != (0,)
    assert stored_rows(url, select(tables.ledger.c.remask_after_app)) == [(None,)]


def test_masking_that_was_interrupted_goes_on_and_nothing_is_served_meanwhile(home, tmp_path, monkeypatch):
    url = f"sqlite:///{tmp_path}/ledger.db"
    upgrading.live(home)
    upgrading.restore_for(home, url)
    opened(url)
    with closing(sqlite3.connect(tmp_path / "ledger.db")) as connection:
        fault = "SELECT RAISE(ABORT, 'the disk is full')"
        connection.execute(f"CREATE TRIGGER fault BEFORE UPDATE ON apps WHEN new.name = 'job' BEGIN {fault}; END")
    monkeypatch.setattr("gateway.ledger.sql.remasking._APPS_AT_ONCE", 1)
    with serving(ledger=url, **SETTINGS, **home.settings) as client:
        wait_for("the fault", lambda: "the disk is full" in client.error(EVENTS)[1])
    assert {PASSWORDS[4].encode() in content for content in cells_with_passwords(url).values()} == {True}
    with closing(sqlite3.connect(tmp_path / "ledger.db")) as connection:
        connection.execute("DROP TRIGGER fault")
    with serving(ledger=url, **SETTINGS, **home.settings) as client:
        assert outline(settled(client)) == outline(recorded_answer())
    assert cells_with_passwords(url) == {}


def test_erasing_that_failed_at_the_start_is_tried_again(home, tmp_path, monkeypatch, caplog):
    url, failures = f"sqlite:///{tmp_path}/ledger.db", [sqlite3.OperationalError("database is locked")]
    upgrading.live(home)
    upgrading.restore_for(home, url)

    async def fail_once(file, statement, **options):
        if failures:
            raise failures.pop()
        return await run_on_file(file, statement, **options)

    monkeypatch.setattr("gateway.ledger.sql.remasking.run_on_file", fail_once)
    monkeypatch.setattr("gateway.ledger.retention._FIRST_RETRY_SECONDS", 0)
    with serving(ledger=url, **SETTINGS, **home.settings):
        wait_for("the warning", lambda: "will be rewritten later" in caplog.text)
        wait_for("the erasing", lambda: stored_rows(url, select(tables.ledger.c.remask_after_app)) == [(None,)])


def test_erasing_gives_way_to_a_reader_and_does_not_copy_the_file_meanwhile(home, tmp_path, monkeypatch, caplog):
    url, statements = f"sqlite:///{tmp_path}/ledger.db", []
    upgrading.live(home)
    upgrading.restore_for(home, url)
    opened(url)

    def run_and_note(file, statement, **options):
        statements.append(statement)
        return run_on_file(file, statement, **options)

    monkeypatch.setattr("gateway.ledger.sql.remasking.run_on_file", run_and_note)
    monkeypatch.setattr("gateway.ledger.retention._FIRST_RETRY_SECONDS", 0)
    with closing(sqlite3.connect(tmp_path / "ledger.db")) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM apps").fetchall()
        with serving(ledger=url, **SETTINGS, **home.settings) as client:
            wait_for("the second try", lambda: caplog.text.count("later: it is in use") == 2)
            assert outline(settled(client)) == outline(recorded_answer())
    assert "VACUUM" not in statements
    assert "no answer in time" not in caplog.text


def test_streams_of_two_clusters_are_told_apart_by_their_projects(url):
    add_stream = "INSERT INTO streams (id, plane, api_group, namespace, epoch, anchors) VALUES (?, 'hub', '', ?, 1, ?)"
    upgrading.restore(
        url,
        upgrading.ROWS,
        ("UPDATE streams SET anchors = ?", [pack(["a", "b"])]),
        (add_stream, [-1, "same", pack(["b"])]),
        (add_stream, [-2, "other", pack(["c"])]),
        ("INSERT INTO gaps VALUES (-3, 'hub', 5, 9, NULL, NULL)",),
        ("UPDATE ledger SET retained_since = 3",),
    )
    opened(url)
    streams, gaps = tables.streams.c, tables.gaps.c
    found = stored_rows(url, select(streams.namespace, streams.cluster_number, streams.retained_since))
    assert sorted(found) == [("other", 1, 3), ("recorded", 0, 3), ("same", 0, 3)]
    assert sorted(stored_rows(url, select(gaps.cluster_number, gaps.since, gaps.until))) == [(0, 5, 9), (1, 5, 9)]


def change_stored(url, work):
    on_database(url, lambda database: database.write(work))


@pytest.mark.parametrize("later_deploys", [0, 3])
def test_syncs_that_were_left_out_after_one_dated_ahead_are_a_gap_of_that_app(home, url, later_deploys):
    web, before = upgrading.live(home)["web"], recorded_answer()
    home.clock.now -= 86_400  # The last recorded sync is now ahead of these, so format 0001 passed over them.
    for _ in range(2):
        web.sync(sha("c"), "Failed")
    for number in range(later_deploys):
        web.sync(sha(number))
    upgrading.restore_for(home, url)
    since = before["coverage"]["since"]
    with serving(ledger=url, **SETTINGS, **home.settings) as client:
        found = settled(client, where={"name": ["web"]})
        deployed = {event["deploy"]["deployId"] for event in found["nodes"] if event["kind"] == "DEPLOYED"}
        assert deployed == ({0, 1, 2, 4, 5} if later_deploys else {0, 1, 2})
        assert counts(found)["SYNC_FAILED"] == (1 if later_deploys else 2)
        assert not settled(client, where={"name": ["web"]}, since=since)["coverage"]["complete"]
        assert settled(client, where={"name": ["job"]}, since=since)["coverage"]["complete"]
    assert set(stored_rows(url, select(tables.streams.c.needs_comparing))) == {(False,)}


def mark_as_displaced(url, anchors):
    """End the living apps as format 0001 did when it took the plane for another cluster, which has these projects."""

    def mark(connection):
        marks = """INSERT INTO events (seq, key, at, kind, app_id, subject_id, realm_id)
            SELECT (SELECT next_seq FROM ledger) + row_number() OVER (ORDER BY app_id) - 1, :key,
                (SELECT watched_until FROM streams), -1, app_id, max(id), max(realm_id)
            FROM subjects WHERE app_id IN (SELECT id FROM apps WHERE ended_at IS NULL) GROUP BY app_id"""
        connection.execute(text(marks), {"key": b""})
        connection.execute(text("UPDATE ledger SET next_seq = next_seq + 3"))
        connection.execute(
            text("UPDATE apps SET ended_at = (SELECT watched_until FROM streams) WHERE ended_at IS NULL")
        )
        connection.execute(text("UPDATE streams SET position = NULL, anchors = :anchors"), {"anchors": pack(anchors)})

    change_stored(url, mark)


def test_a_displaced_cluster_gets_its_history_back_and_the_other_sees_none_of_it(home, kubernetes, url):
    apps, other = upgrading.live(home), Namespace(kubernetes)
    other.app("own")
    upgrading.restore_for(home, url)
    projects = upgrading.listed(other, "appprojects")["items"]
    mark_as_displaced(url, [project["metadata"]["uid"] for project in projects])
    apps["job"].delete()
    with serving(ledger=url, **SETTINGS, **other.settings) as client:
        found = settled(client)
        assert (counts(found), found["totalCount"]) == ({"CREATED": 1}, 1)
    with serving(ledger=url, **SETTINGS, **home.settings) as client:
        found = settled(client)
    deletion, *earlier = outline(found)
    assert (deletion["kind"], deletion["subject"]["name"]) == ("DELETED", "job")
    assert earlier == outline(recorded_answer())
    assert (found["totalCount"], len(found["coverage"]["gaps"])) == (len(earlier) + 1, 1)


def test_one_cluster_whose_apps_were_all_deleted_during_a_stop_keeps_their_past(home, url):
    apps = upgrading.live(home)
    upgrading.restore_for(home, url, saw_projects=False)
    mark_as_displaced(url, [])
    for app in apps.values():
        app.delete()
    opened(url)
    assert set(stored_rows(url, select(tables.apps.c.cluster_number))) == {(0,)}


def test_an_app_that_cannot_be_masked_value_by_value_is_masked_whole(home, url, monkeypatch):
    def fail(self, stored):
        raise RecursionError

    upgrading.live(home)
    upgrading.restore_for(home, url)
    monkeypatch.setattr("gateway.ledger.redaction.Remasker.source", fail)
    with serving(ledger=url, **SETTINGS, **home.settings) as client:
        found = settled(client)
        assert "errors" not in client.reply("{ gitOpsDeploys { nodes { changes { settings { path after } } } } }")
    assert [event["id"] for event in found["nodes"]] == [event["id"] for event in recorded_answer()["nodes"]]
    assert cells_with_passwords(url) == {}
