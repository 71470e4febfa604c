"""`ledger backup` and `ledger copy`, through the installed program and on real PostgreSQL."""

import json
import os
import pty
import signal
import sqlite3
import stat
import subprocess
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import pytest
from sqlalchemy import insert, select

from gateway.ledger.records import STATE
from gateway.ledger.sql import tables
from tests.lab.processes import LOOPBACK, free_port, wait_for
from tests.ledger import formats
from tests.ledger.apps import sha
from tests.ledger.cluster import Namespace, settled
from tests.ledger.reading import on_database, stored_rows
from tests.running import serving

pytestmark = pytest.mark.slow

PROGRAM = Path(sysconfig.get_path("scripts")) / "gitops-gateway"
ANSWERS = json.loads((formats.FOLDER / f"{tables.REVISION}.json").read_text())
EVENT_COUNT = ANSWERS["data"]["gitOpsEvents"]["totalCount"]


def run(*words, **variables):
    return subprocess.run([PROGRAM, "ledger", *words], env=os.environ | variables, capture_output=True, text=True)


def succeed(*words, **variables):
    done = run(*words, **variables)
    assert (done.returncode, done.stderr) == (0, "")
    assert "pw-" not in done.stdout
    return done.stdout


def refusal(*words):
    done = run(*words)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (1, "", 1), done.stderr
    assert "pw-" not in done.stderr
    return done.stderr


def url_of(file):
    return f"sqlite:///{file}"


def edit(file, script):
    with closing(sqlite3.connect(file)) as connection:
        connection.executescript(script)


def add_blobs(file, count):
    numbers = f"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count})"
    edit(file, f"{numbers} INSERT INTO blobs (app_id, digest, used_at, content) SELECT -1, i, 0, randomblob(9) FROM n")


def rows_of(url):
    every = tables.metadata.sorted_tables
    return {table.name: stored_rows(url, select(table).order_by(*table.primary_key)) for table in every}


@pytest.fixture
def file(tmp_path):
    """A ledger in the default place under XDG_STATE_HOME=tmp_path."""
    path = tmp_path / "gitops-gateway" / "ledger.db"
    path.parent.mkdir()
    edit(path, (formats.FOLDER / f"{tables.REVISION}.sql").read_text())
    return path


def test_a_ledger_goes_to_postgresql_and_back_with_the_same_rows_and_answers(file, postgres, tmp_path):
    add_blobs(file, 2_500)
    before, database, backup = file.read_bytes(), postgres.database(), tmp_path / "a b?c%20#'[red].db"
    without_password = database.replace(f":{postgres.password}", "")
    said = succeed("copy", url_of(file), without_password, PGPASSWORD=postgres.password)
    assert said.startswith(f"Copied {EVENT_COUNT} events from {file} to postgresql://{LOOPBACK}")
    assert succeed("backup", backup, GATEWAY_LEDGER=database).endswith(f" to {backup}\n")
    assert file.read_bytes() == before
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600
    for url in (database, url_of(backup)):
        assert rows_of(url) == rows_of(url_of(file))
        assert formats.answers(tmp_path, url) == ANSWERS


def test_backup_finds_the_ledger_as_serve_does(file, tmp_path):
    (tmp_path / "config.yaml").write_text(f"ledger: {url_of(file)}\n")
    folder = tmp_path / "backups"
    folder.mkdir()
    succeed("backup", folder / "default", XDG_STATE_HOME=str(tmp_path))
    succeed("backup", folder / "config", "--config", tmp_path / "config.yaml")
    succeed("backup", folder / "flag", "--ledger", url_of(file), GATEWAY_LEDGER="sqlite:///absent.db")
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()}
    assert modes == {"default": 0o600, "config": 0o600, "flag": 0o600}
    assert rows_of(url_of(folder / "default")) == rows_of(url_of(file))


def test_a_server_goes_on_from_a_copy_that_was_made_while_another_wrote(kubernetes, postgres, tmp_path):
    cluster, stop = Namespace(kubernetes), threading.Event()
    app, first, database = cluster.app("web"), url_of(tmp_path / "ledger.db"), postgres.database()

    def deploy():
        deploys = 0
        while deploys < 1_000 and not stop.wait(0.1):
            app.sync(sha(deploys))
            deploys += 1
        return deploys

    with serving(ledger=first, **cluster.settings) as client, ThreadPoolExecutor(1) as pool:
        settled(client)
        deploying = pool.submit(deploy)
        try:
            settled(client, lambda found: found["totalCount"] > 3)
            succeed("backup", tmp_path / "backup.db", "--ledger", first)
            succeed("copy", first, database)
        finally:
            stop.set()
        deploys = deploying.result()
        app.sync(sha("after the copies"))
        recorded = settled(client, lambda found: found["totalCount"] == deploys + 2)["nodes"]

    for url in (url_of(tmp_path / "backup.db"), database):
        assert 3 < len(stored_rows(url, select(tables.events).where(tables.events.c.kind > STATE))) < len(recorded)
        with serving(ledger=url, **cluster.settings) as client:
            found = settled(client, lambda found: found["totalCount"] >= len(recorded))
        assert (found["nodes"], found["coverage"]["gaps"]) == (recorded, [])


def test_a_terminal_gets_a_progress_bar(file, postgres):
    ours, theirs = pty.openpty()
    words = [PROGRAM, "ledger", "copy", url_of(file), postgres.database()]
    with subprocess.Popen(words, stderr=theirs, stdout=subprocess.DEVNULL, env=os.environ | {"TERM": "xterm"}) as copy:
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # Linux reports the end of a terminal's output as an error.
            while more := os.read(ours, 65_536):
                shown += more
    os.close(ours)
    assert copy.returncode == 0
    assert b"Copying" in shown
    assert b"100%" in shown


def test_a_database_that_holds_anything_is_left_as_it_is(file, postgres):
    ledger, other = postgres.database(), postgres.database()
    succeed("copy", url_of(file), ledger)
    postgres.sql("CREATE TABLE orders (id integer)", other)
    for database in (ledger, other):
        before = postgres.dump(database)
        assert "is not empty, and was left as it is" in refusal("copy", url_of(file), database)
        assert postgres.dump(database) == before


def test_no_file_is_overwritten(file, tmp_path):
    before = file.read_bytes()
    (tmp_path / "old.db-wal").touch()
    (tmp_path / "link").symlink_to("nowhere")
    for target in (file, file.parent, tmp_path / "old.db", tmp_path / "link"):
        assert "exists, and was left as it is" in refusal("backup", target, "--ledger", url_of(file))
    assert "No such file or directory" in refusal("backup", tmp_path / "absent/new.db", "--ledger", url_of(file))
    assert "use `ledger copy`" in refusal("backup", "postgresql://gateway:pw-1@db/x", "--ledger", url_of(file))
    assert file.read_bytes() == before
    assert {path.name for path in tmp_path.iterdir()} == {"gitops-gateway", "old.db-wal", "link"}


def test_a_source_that_is_not_a_usable_ledger_is_refused(file, postgres, tmp_path):
    database, closed = postgres.database(), f"postgresql://gateway:pw-1@{LOOPBACK}:{free_port()}/ledger"
    assert "cannot copy to postgresql://" in refusal("copy", url_of(file), closed)
    assert "password authentication failed" in refusal("copy", url_of(file), database.replace("pw-", "pw-x"))
    assert "TO_URL: expected sqlite:///FILE" in refusal("copy", url_of(file), "ledger.db")
    assert "is empty, so there is no ledger" in refusal("copy", database, url_of(file))  # the two are swapped
    assert "there is no such file" in refusal("copy", url_of(tmp_path / "absent.db"), database)
    edit(file, "UPDATE ledger_version SET version_num = '9000'")
    assert "from a newer release" in refusal("copy", url_of(file), database)
    assert postgres.sql("SELECT count(*) FROM pg_tables WHERE schemaname = 'public'", database) == "0\n"


def test_a_damaged_source_leaves_no_part_of_a_copy(file, postgres, tmp_path):
    add_blobs(file, 5_000)
    with file.open("r+b") as content:
        content.seek(-5 * 4096, os.SEEK_END)
        content.write(b"\xff" * 5 * 4096)
    database = postgres.database()
    empty = postgres.dump(database)
    assert "malformed" in refusal("copy", url_of(file), database)
    assert "malformed" in refusal("backup", tmp_path / "backup.db", "--ledger", url_of(file))
    assert postgres.dump(database) == empty
    assert list(tmp_path.iterdir()) == [file.parent]


def test_a_row_that_postgresql_refuses_undoes_the_copy(file, postgres):
    row = insert(tables.realms).values(id=-1, plane="a\0b", namespace="")
    on_database(url_of(file), lambda database: database.write(lambda connection: connection.execute(row).close()))
    database = postgres.database()
    empty = postgres.dump(database)
    assert "cannot copy to postgresql://" in refusal("copy", url_of(file), database)
    assert postgres.dump(database) == empty


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_copy_leaves_the_database_empty(file, postgres, sent):
    add_blobs(file, 500_000)
    database = postgres.database()
    empty = postgres.dump(database)
    inserting = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'INSERT INTO blobs%'"
    words = [PROGRAM, "ledger", "copy", url_of(file), database]
    heed_interrupts = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # A shell's background job ignores them.
    with subprocess.Popen(words, stderr=subprocess.PIPE, preexec_fn=heed_interrupts) as copy:
        wait_for("the first rows", lambda: postgres.sql(inserting, database))
        copy.send_signal(sent)
        assert b"Traceback" not in copy.stderr.read()
    assert copy.returncode != 0
    assert postgres.dump(database) == empty
