"""Large ledgers. The gateway records and analyzes a year of ten apps, and the database copies their rows for others."""

import json
import random
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy import Connection

from gateway.demo import history
from gateway.ledger.location import parse_location
from gateway.ledger.marks import finished_mark, newest_entry
from gateway.ledger.observations import Observation, observe
from gateway.ledger.records import from_seconds
from gateway.ledger.sql import tables
from gateway.ledger.sql.database import Database
from gateway.ledger.sql.schema import create_file, prepare
from gateway.ledger.stored import LastKnownState, pack, unpack
from tests.lab import fleet
from tests.running import serving

PLANE = "bench"
DAYS = 360
SAMPLE_APPS = 10
Rows = dict[sa.Table, list[dict]]

_REPO = "https://git.example.test/universe.git"
_SEQS = {"seq", "deploy_seq", "state_since", "previous_seq", "degradation_seq", "change_seq", "undoes_seq"}
_TIMES = {"at", "started_at", "deployed_at", "ended_at", "healthy_at", "used_at"}
_COPIED = (tables.events, tables.deploys, tables.judgements, tables.degradations, tables.rollouts, tables.blobs)
_SHIFT_SECONDS = 60  # between one copy's events and the next's


def _states(app: fleet.Member, times: list[int], commits: list[str]) -> Iterator[tuple[int, dict]]:
    """Each deploy makes five events. One in twenty turns the app Degraded, and one in twenty follows a failed sync."""
    chance, manifest = random.Random(app.number), fleet.application(app, _REPO, commits[:1], "")
    manifest["metadata"] |= {"uid": f"sample-{app.number}", "creationTimestamp": from_seconds(times[0])}
    status = manifest["status"]
    entry, operation = status["history"].pop(), status.pop("operationState")
    status["health"] = {"status": "Healthy"}

    def health(at: int, name: str) -> tuple[int, dict]:
        status["health"] = {"status": name, "lastTransitionTime": from_seconds(at)}
        return at, manifest

    def sync(at: int, phase: str, revision: str) -> tuple[int, dict]:
        span = {"startedAt": from_seconds(at - 20), "finishedAt": from_seconds(at)}
        result = operation["syncResult"] | {"revision": revision}
        status["operationState"] = operation | span | {"phase": phase, "syncResult": result}
        return at, manifest

    def deploy(at: int, revision: str) -> Iterator[tuple[int, dict]]:
        id = status["history"][-1]["id"] + 1 if status["history"] else 0
        span = {"deployStartedAt": from_seconds(at - 20), "deployedAt": from_seconds(at)}
        status["history"] = [*status["history"][-9:], entry | span | {"id": id, "revision": revision}]
        status["sync"]["status"] = "Synced"
        yield sync(at, "Succeeded", revision)
        yield health(at + 5, "Progressing")

    made = 0
    for position, (committed, commit) in enumerate(zip(times, commits, strict=True)):
        if made == len(times):
            return
        status["sync"] |= {"status": "OutOfSync", "revision": commit}
        yield committed + 10, manifest
        at = committed + chance.randrange(120, 3_600)
        if chance.random() < 0.05:
            yield sync(at - 60, "Failed", commit)
        yield from deploy(at, commit)
        made += 1
        if position and made < len(times) and chance.random() < 0.05:
            yield health(at + 600, "Degraded")
            at += chance.randrange(900, 3_600)
            yield from deploy(at, commits[position - 1])
            made += 1
        yield health(at + 60, "Healthy")


def record_sample(folder: Path, deploys: int, now: int) -> Rows:
    """Returns the rows of a ledger that has recorded and analyzed so many deploys of each of ten apps."""
    folder.mkdir(parents=True)
    apps, spacing = fleet.members(SAMPLE_APPS, orgs=1), (DAYS - 2) * history.DAY // deploys
    ages = {app: [DAYS * history.DAY - spacing * n - 7 * app.number - 1 for n in range(deploys)] for app in apps}
    chart = {"charts/app/Chart.yaml": {"apiVersion": "v2", "name": "app", "version": "1.0.0"}}
    commits = [
        history.Commit(age, "Lab", f"Release {n}", chart | {f"charts/app/{app.values_file}": {"image": {"tag": n}}})
        for app in apps
        for n, age in enumerate(ages[app])
    ]
    past = history.write_repository(folder / "git", commits, now)
    seen: list[Observation] = []
    for app in apps:
        states = _states(app, [now - age * 60 for age in ages[app]], list(map(past.head, ages[app])))
        seen += (observe(json.dumps(manifest).encode(), PLANE, at) for at, manifest in states)
    seen.sort(key=lambda observation: observation.seen_at)

    project = folder / "project.json"
    project.write_text(json.dumps(fleet.resource(fleet.ARGO, "AppProject", "org-00", "argocd") | {"spec": {}}))
    sources = {"files": [str(project)], "git_mirror": [f"{_REPO}={folder / 'git'}"], "plane_name": PLANE}
    with serving(**sources, max_operation_seconds=120) as client:
        ledger = client.gateway.services.ledger
        ledger.options = replace(ledger.options, past=lambda: seen)
        query = "query($since: DateTime!) { gitOpsDeliveryMetrics(since: $since) { rows { deploys unjudged } } }"
        found = client.data(query, since=from_seconds(now - DAYS * tables.DAY))["rows"]
        if found != [{"deploys": deploys * SAMPLE_APPS, "unjudged": 0}]:
            raise RuntimeError(f"the sample ledger has {found}")
        with closing(sqlite3.connect(ledger.location.file)) as source:
            engine = sa.create_engine("sqlite://", creator=lambda: source)
            with engine.connect() as connection:
                read = connection.execute
                return {
                    table: [row._asdict() for row in read(sa.select(table))] for table in tables.metadata.sorted_tables
                }


async def fill(url: str, sample: Rows, apps: list[fleet.Member], manifests: dict[str, dict]) -> None:
    """Makes a ledger at `url` in which each app has the past of one of the sample's."""
    location = parse_location(url)
    if location.file:
        create_file(location.file)
    database = Database(location)
    try:
        await prepare(database)
        await database.write(lambda connection: _add_apps(connection, sample, apps, manifests))
        for table in _COPIED:
            await _multiply(database, table, sample[table], apps)
        await database.write(_count_events)
    finally:
        await database.close()


def _add_apps(connection: Connection, sample: Rows, members: list[fleet.Member], manifests: dict[str, dict]) -> None:
    """A number `n` of the sample becomes `n * copies + copy`, so that the copies' rows interleave as in a fleet."""
    copies, orgs = len(members) // SAMPLE_APPS, sorted({member.org for member in members})
    project_keys = [
        {"id": n + 1, "plane": PLANE, "namespace": "argocd", "project": members[n].org} for n in range(len(orgs))
    ]
    identity_of = {row["app_id"]: row for row in sample[tables.subjects]}
    apps, identities = [], []
    for member in members:
        original, copy = sample[tables.apps][member.number // copies], member.number % copies
        identity, last_known = identity_of[original["id"]], unpack(original["memory"], LastKnownState)
        id, name = original["id"] * copies + copy, member.application
        last_known.identity_id, last_known.project_key_id = identity["id"] * copies + copy, copy % len(orgs) + 1
        last_known.deploy.seq = last_known.deploy.seq * copies + copy
        last_known.deploy.state_since = last_known.deploy.state_since * copies + copy
        last_known.applied = None
        last_known.at += copy * _SHIFT_SECONDS
        today = observe(json.dumps(manifests[name]).encode(), PLANE, 0).app  # What the cluster shows is not news.
        last_known.spec, last_known.entry, last_known.finished = (
            None,
            newest_entry(today.deploys),
            finished_mark(today.operation),
        )
        apps.append(original | {"id": id, "name": name, "uid": today.uid, "memory": pack(last_known)})
        place = {"id": last_known.identity_id, "app_id": id, "realm_id": last_known.project_key_id}
        identities.append(identity | place | {"name": name, "destination_namespace": member.org})
    stream = sample[tables.streams][0] | {"api_group": "argoproj.io", "watched_until": None}
    rows = {tables.realms: project_keys, tables.apps: apps, tables.subjects: identities, tables.streams: [stream]}
    rows[tables.clusters] = [{"plane": PLANE, "cluster_number": 0, "anchors": pack([])}]
    for table, own in rows.items():
        connection.execute(sa.insert(table), own)
    (counters,) = sample[tables.ledger]
    connection.execute(
        sa.update(tables.ledger).values({name: counters[name] * copies for name in ("next_seq", "next_id")})
    )


async def _multiply(database: Database, table: sa.Table, rows: list[dict], members: list[fleet.Member]) -> None:
    copies, orgs = len(members) // SAMPLE_APPS, len({member.org for member in members})
    scratch = sa.MetaData()
    sample = sa.Table(
        f"sample_{table.name}", scratch, *(sa.Column(each.name, each.type) for each in table.c), prefixes=["TEMP"]
    )
    numbers = sa.Table(f"copies_{table.name}", scratch, sa.Column("copy", sa.BigInteger), prefixes=["TEMP"])
    copy = numbers.c.copy

    def value(column: sa.Column) -> sa.ColumnElement:
        if column.name in _SEQS or column.name in ("app_id", "subject_id"):
            return column * copies + copy
        if column.name in _TIMES:
            return column + copy * _SHIFT_SECONDS
        return copy % orgs + 1 if column.name == "realm_id" else column

    def prepare_tables(connection: Connection) -> None:
        scratch.create_all(connection, checkfirst=False)
        connection.execute(sa.insert(numbers), [{"copy": number} for number in range(copies)])
        for index in table.indexes:
            index.drop(connection)

    def add(some: list[dict]):
        def work(connection: Connection) -> None:
            connection.execute(sa.delete(sample))
            connection.execute(sa.insert(sample), some)
            product = sa.select(*map(value, sample.c)).select_from(sample.join(numbers, sa.true()))
            connection.execute(sa.insert(table).from_select(table.c, product.order_by(sample.c[0], copy)))

        return work

    await database.write(prepare_tables)
    for start in range(0, len(rows), 500):  # so that no statement outlasts the ledger's time limit
        await database.write(add(rows[start : start + 500]))
    for index in table.indexes:
        await database.write(index.create)


def _count_events(connection: Connection) -> None:
    events, counts = tables.events, tables.event_counts
    keys = (events.c.realm_id, events.c.kind, (events.c.at // tables.DAY).label("day"))
    by_project_key = sa.select(*keys, sa.func.count()).where(events.c.kind + 0 > 0).group_by(*keys)
    connection.execute(sa.insert(counts).from_select(counts.c, by_project_key))
    in_all = sa.select(sa.literal(tables.ALL_PROJECT_KEYS), counts.c.kind, counts.c.day, sa.func.sum(counts.c.events))
    connection.execute(sa.insert(counts).from_select(counts.c, in_all.group_by(counts.c.kind, counts.c.day)))
