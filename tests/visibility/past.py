"""The two teams' past: apps that were deleted, and apps that moved from one team to the other."""

import asyncio
import json
from contextlib import contextmanager
from dataclasses import replace

from sqlalchemy import insert

from gateway.ledger.observations import observe
from gateway.ledger.records import to_seconds
from gateway.ledger.sql.tables import gaps
from tests.subscriptions.stage import staged
from tests.visibility import teams
from tests.visibility.teams import MINE, THEIRS

START = to_seconds("2026-11-03T00:00:00Z")
NOW = to_seconds("2026-11-10T00:00:00Z")


def _seen(item, hours, **options):
    return observe(json.dumps(item).encode(), "files", START + hours * 3600, **options)


def _life(team, name, commits):
    item = teams._app(team, name, commits)
    item["metadata"] |= {"uid": f"{name}-uid", "creationTimestamp": "2026-10-01T00:00:00Z"}
    return item


def _deleted(team, commits):
    item = _life(team, f"{team}-deleted", commits)
    return [_seen(item, 0), _seen(item, 5, deleted=True)]


def _moved(name, commits, origin, target):
    """It was deployed by the team that it left. In each team's hands it has that team's labels and destination."""
    before, after = _life(origin, name, commits), _life(target, name, commits)
    before["status"] = {"health": {"status": "Healthy"}, "history": before["status"]["history"]}
    after["status"] = {"health": {"status": "Healthy"}}
    return [_seen(before, 1), _seen(after, 2), _seen(after, 3, deleted=True)]


def history(commits, *, with_theirs):
    other = THEIRS if with_theirs else "third"
    seen = [
        *_deleted(MINE, commits),
        *(_deleted(THEIRS, commits) if with_theirs else ()),
        *_moved("given", commits, MINE, other),
        *_moved("taken", commits, other, MINE),
    ]
    return sorted(seen, key=lambda observation: observation.seen_at)


@contextmanager
def staged_with_past(folder, objects, past=(), **settings):
    """A gateway on files whose ledger holds `past`, and takes the files to be as of one fixed time."""
    with staged(folder, objects, **settings) as stage:
        ledger = stage.client.gateway.services.ledger
        ledger.started_at = NOW
        ledger.options = replace(ledger.options, past=lambda: past)
        yield stage


def add_gap(stage):
    ledger = stage.client.gateway.services.ledger
    gap = insert(gaps).values(id=0, plane="files", since=START - 60, until=START)

    async def add():
        await ledger.require_available()
        await ledger.write(lambda connection: connection.execute(gap))

    asyncio.run_coroutine_threadsafe(add(), stage.client.loop).result(120)
