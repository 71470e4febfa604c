"""Opening a ledger: creation, migration, refusals, and the first stored format."""

import sqlite3
import stat
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import select

from gateway.errors import SourceUnavailable, StartupError
from gateway.ledger.location import parse_location
from gateway.ledger.sql import schema, tables
from gateway.ledger.sql.reading.deploys import read_deploys
from gateway.ledger.sql.schema import Refused, prepare
from gateway.ledger.sql.writing import try_writing
from tests.ledger import formats
from tests.ledger.databases import execute, opened
from tests.ledger.reading import on_database, stored_rows


def content(request, url):
    file = parse_location(url).file
    return file.read_bytes() if file else request.getfixturevalue("postgres").dump(url)


def test_the_migrations_give_the_declared_tables(url):
    execute(url, "SELECT 1")
    on_database(url, lambda database: database.write(schema.run_migrations))
    on_database(url, lambda database: database.write(try_writing))

    def differences(connection):
        context = MigrationContext.configure(connection, opts={"version_table": tables.VERSION_TABLE})
        return compare_metadata(context, tables.metadata)

    assert on_database(url, lambda database: database.read(differences)) == []
    assert ScriptDirectory(Path(schema.__file__).with_name("migrations")).get_heads() == [tables.REVISION]


@pytest.mark.slow
def test_replicas_that_start_together_migrate_once(url):
    start = f"from tests.ledger.databases import opened; import sys; sys.stdin.read(); opened({url!r})"
    with ThreadPoolExecutor(3) as pool:
        runs = list(
            pool.map(lambda _: subprocess.run([sys.executable, "-c", start], input=b"", capture_output=True), range(3))
        )
    assert [run.stderr.decode() for run in runs if run.returncode] == []
    assert len(stored_rows(url, select(tables.ledger))) == 1


def test_opening_a_file_waits_for_a_replica_that_is_writing(tmp_path):
    file = tmp_path / "ledger.db"
    opened(f"sqlite:///{file}")
    with closing(sqlite3.connect(file, isolation_level=None, check_same_thread=False)) as replica:
        replica.execute("PRAGMA journal_mode = DELETE")
        replica.execute("BEGIN IMMEDIATE")
        commit = threading.Timer(0.5, replica.commit)
        commit.start()
        try:
            on_database(f"sqlite:///{file}", prepare)
        finally:
            commit.join()
    with closing(sqlite3.connect(file)) as connection:
        assert connection.execute("PRAGMA journal_mode").fetchone() == ("wal",)


@pytest.mark.parametrize(
    ("is_ledger", "statement", "message"),
    [
        (True, "UPDATE ledger_version SET version_num = '9000'", "format 9000, from a newer release"),
        (False, "CREATE TABLE orders (id INTEGER)", "not a ledger: it holds other tables, such as 'orders'"),
    ],
)
def test_another_database_is_refused_by_name_and_left_untouched(request, url, is_ledger, statement, message):
    if is_ledger:
        opened(url)
    execute(url, statement)
    before = content(request, url)
    with pytest.raises(Refused, match=message) as refused:
        opened(url)
    assert str(parse_location(url)) in str(refused.value)
    assert "pw-" not in str(refused.value)
    assert content(request, url) == before


def test_a_replica_stops_writing_once_a_newer_one_has_migrated(url):
    opened(url)
    execute(url, "UPDATE ledger_version SET version_num = '9000'")
    with pytest.raises(SourceUnavailable, match="newer release"):
        on_database(url, lambda database: database.write(try_writing))


def test_a_file_of_another_kind_is_refused_and_left_untouched(tmp_path):
    file = tmp_path / "notes.txt"
    file.write_text("Not a database.\n" * 100)
    with pytest.raises(Refused, match=r"notes\.txt is not a ledger"):
        opened(f"sqlite:///{file}")
    assert (file.read_text(), list(tmp_path.iterdir())) == ("Not a database.\n" * 100, [file])


def test_only_its_user_can_read_a_new_file(tmp_path):
    url = f"sqlite:///{tmp_path}/new folder/a?b%20#c.db"
    opened(url)

    async def modes(database):
        await database.write(try_writing)
        return {path.name: stat.S_IMODE(path.stat().st_mode) for path in (tmp_path / "new folder").iterdir()}

    assert on_database(url, modes) == {f"a?b%20#c.db{ending}": 0o600 for ending in ("", "-wal", "-shm")}


@pytest.mark.parametrize(
    "url",
    [
        "ledger.db",
        "sqlite://",
        "sqlite:///:memory:",
        "mysql://u:hunter2@db/x",
        "postgresql://u:hun/ter2@db/x",
        "postgresql://u:hunter2@db:x/y",
        "postgresql://u:hunter2@a:5432,b:5432/y",
        "postgresql://u:hunter2@db/y?sslmode",
        "postgresql://u:hunter2@db/y?connect_timeout=soon",
    ],
)
def test_a_bad_url_is_refused_without_repeating_it(url):
    with pytest.raises(StartupError, match="--ledger: ") as refused:
        parse_location(url)
    assert "ter2" not in str(refused.value)


def test_a_port_that_is_no_number_is_refused():
    with pytest.raises(Refused, match="a value that is not valid"):
        opened("postgresql:///ledger?host=127.0.0.1&port=high")


def test_a_location_is_shown_without_its_password():
    location = parse_location("postgres://gateway:hunter2@db:5432/ledger?password=hunter2")
    assert str(location) == "postgresql://db:5432/ledger"
    assert "hunter2" not in repr(location)


@pytest.mark.parametrize("name", sorted(path.name.removesuffix(".sql") for path in formats.FOLDER.glob("*.sql")))
def test_a_ledger_of_every_released_format_opens_whole(tmp_path, name):
    file = tmp_path / "ledger.db"
    with closing(sqlite3.connect(file)) as connection:
        connection.executescript((formats.FOLDER / f"{name}.sql").read_text())
    expected = formats.recorded_answers(name)
    assert formats.answers(tmp_path, f"sqlite:///{file}") == expected


@pytest.mark.parametrize("table", ["apps", "realms", "subjects", "blobs"])
def test_a_deploy_that_has_lost_a_row_is_an_error(tmp_path, table):
    file = tmp_path / "ledger.db"
    with closing(sqlite3.connect(file)) as connection:
        connection.executescript((formats.FOLDER / f"{tables.REVISION}.sql").read_text())
    url = f"sqlite:///{file}"
    seqs = [row.seq for row in stored_rows(url, select(tables.deploys))]

    def read(database):
        return database.read(lambda connection: read_deploys(connection, seqs))

    assert sorted(on_database(url, read)) == sorted(seqs)
    execute(url, f"DELETE FROM {table}")
    with pytest.raises((LookupError, TypeError)):
        on_database(url, read)


def test_the_present_format_has_a_fixture_with_rows_in_every_table():
    fixture = formats.FOLDER / f"{tables.REVISION}.sql"
    assert fixture.exists(), "write it with `python -m tests.ledger.formats`"
    assert [name for name in tables.metadata.tables if f'INSERT INTO "{name}"' not in fixture.read_text()] == []
