"""A ledger that release 0.1.0 recorded from a real API server, and the means to put it before another such server.

`python -m tests.ledger.upgrading CHECKOUT` wrote it, with a checkout of that release. Never write it again.
"""

import json
import os
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from gateway.ledger.location import parse_location
from gateway.ledger.sql import schema, tables
from gateway.ledger.stored import pack
from tests.lab.fleet import ARGO
from tests.lab.kubernetes import Kubernetes
from tests.ledger.apps import Clock, sha
from tests.ledger.cluster import Namespace, flags, has, settled
from tests.ledger.formats import FOLDER
from tests.ledger.reading import on_database
from tests.running import serving_command

ROWS, ANSWER = FOLDER / "served/0001.sql", FOLDER / "served/0001.json"
PASSWORDS = ("first-hunter2", "second-hunter2", "plugin-hunter2", "array-hunter2", "args-hunter2")
SETTINGS = {"plane_name": "hub", "ledger_retention_days": 36_500}
_NAMESPACE = "recorded"


def live(home):
    """Take some apps through their lives, and return those that remain. All but `gone` store a password in clear."""
    home.clock = Clock()
    env = [{"name": "extraEnv.0.name", "value": "DB_PASSWORD"}, {"name": "extraEnv.0.value", "value": PASSWORDS[0]}]
    web = home.app("web", limit=2, helm={"parameters": env})
    web.sync(sha("a"), applied="web:a")
    env[1]["value"] = PASSWORDS[1]
    web.edit()
    web.sync(sha("a"), "Failed", message="a hook failed")
    web.sync(sha("a"))
    web.sync(sha("b"))
    web.set_health("Degraded")

    parameters = [{"name": "password", "string": PASSWORDS[2]}, {"name": "password", "array": [PASSWORDS[3]]}]
    plugin = home.app("plugin", plugin={"name": "vault", "parameters": parameters})
    plugin.sync(sha("a"))
    arguments = [{"name": "args[0]", "value": "--password"}, {"name": "args[1]", "value": PASSWORDS[4]}]
    # The release ran with a pattern that hid `colour`, as its rules hid some settings that today's show.
    helm = {"parameters": arguments, "values": "colour: red\nsize: 1\n", "valuesObject": {"colour": "red"}}
    job = home.app("job", helm=helm)
    job.sync(sha("a"))
    gone = home.app("gone")
    gone.sync(sha("a"))
    gone.delete()
    return {"web": web, "plugin": plugin, "job": job}


def listed(home, plural):
    return home.kubernetes.request("GET", f"/apis/{ARGO}/namespaces/{home.name}/{plural}")[1]


def restore(url, dump, *statements):
    """Fill an empty database with a dump of format 0001, after running the statements on it."""
    with closing(sqlite3.connect(":memory:")) as memory:
        memory.executescript(dump.read_text())
        for statement in statements:
            memory.execute(*statement)
        memory.commit()
        if file := parse_location(url).file:
            with closing(sqlite3.connect(file)) as target:
                memory.backup(target)
                target.execute("PRAGMA journal_mode = WAL")
            return
        with sa.create_engine("sqlite://", creator=lambda: memory).connect() as source:
            stored = sa.MetaData()
            stored.reflect(source)
            rows = {table.name: source.execute(sa.select(table)).mappings().all() for table in stored.sorted_tables}
    del rows[tables.VERSION_TABLE]

    def fill(connection):
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(Path(schema.__file__).with_name("migrations")))
        command.upgrade(config, "0001")
        connection.execute(sa.text("DELETE FROM ledger"))
        for name in filter(rows.get, rows):
            table = sa.Table(name, sa.MetaData(), autoload_with=connection)
            connection.execute(sa.insert(table), list(map(dict, rows[name])))

    on_database(url, lambda database: database.write(fill))


def restore_for(home, url, *, saw_projects=True):
    """Restore the ledger as if it had been recorded from `home`: with that server's namespace, uids and versions."""
    apps, projects = listed(home, "applications"), listed(home, "appprojects")["items"]
    anchors = [project["metadata"]["uid"] for project in projects if saw_projects]
    statements = [(f"UPDATE {table} SET namespace = ?", [home.name]) for table in ("streams", "realms", "apps")]
    statements += [
        ("UPDATE streams SET anchors = ?, position = ?", [pack(anchors), int(apps["metadata"]["resourceVersion"])]),
        ("UPDATE apps SET version = 1",),
    ]
    for metadata in (app["metadata"] for app in apps["items"]):
        statements.append(("UPDATE apps SET uid = ? WHERE name = ?", [metadata["uid"], metadata["name"]]))
    restore(url, ROWS, *statements)


def write(checkout):
    with tempfile.TemporaryDirectory() as name, Kubernetes(Path(name) / "kubernetes") as server:
        home, file = Namespace(server.boot(), _NAMESPACE), Path(name) / "ledger.db"
        options = (f"--ledger=sqlite:///{file}", "--plane-name=hub", "--ledger-retention-days=36500")
        options += ("--secret-key-pattern=password|colour",)
        released = {"cwd": checkout, "env": os.environ | {"PYTHONPATH": checkout}}
        with serving_command(*flags(home), *options, log=Path(name) / "log", **released) as client:
            settled(client)
            live(home)
            ANSWER.write_text(json.dumps(settled(client, has("DELETED")), indent=1) + "\n")
        with closing(sqlite3.connect(file)) as connection:
            lines = (line.rstrip() for statement in connection.iterdump() for line in statement.splitlines())
            ROWS.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    write(sys.argv[1])
