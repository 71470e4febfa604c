"""Keeps the times in which one app could not be recorded. Only answers that could include that app are incomplete."""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import Connection, func, select

from gateway.ledger.observations import Observation
from gateway.ledger.records import EventKind
from gateway.ledger.sql.database import upsert
from gateway.ledger.sql.tables import app_gaps, deploys, events
from gateway.ledger.stored import LastKnownState, pack, unpack
from gateway.ledger.transitions import CLOCK_SKEW_SECONDS
from gateway.model.application import App


def _key(app: App) -> tuple[str, str, str, str]:
    return app.plane, app.namespace, app.name, app.uid or ""


class OpenAppGaps:
    """The open gaps of one cluster, in a transaction that holds the lock. Call `flush` last."""

    def __init__(self, connection: Connection, ids: Iterator[int], cluster_number: int) -> None:
        self._connection, self._ids, self._cluster_number = connection, ids, cluster_number
        stored = select(app_gaps).where(app_gaps.c.cluster_number == cluster_number, app_gaps.c.until.is_(None))
        self._open = {
            (row.plane, row.namespace, row.name, row.uid): row._asdict() for row in connection.execute(stored)
        }
        self._changed: dict[int, dict[str, Any]] = {}

    def version_of(self, app: App) -> int | None:
        """Return the app's newest version that was left out, or None if it has no open gap."""
        gap = self._open.get(_key(app))
        return None if gap is None else int(gap["version"])

    def leave_out(self, observation: Observation, last_known: LastKnownState | None, at: int) -> bool:
        """Put the observation in its app's open gap. Return whether that gap is new."""
        app = observation.app
        is_new = _key(app) not in self._open
        if is_new:
            self._open[_key(app)] = dict(zip(("plane", "namespace", "name", "uid"), _key(app), strict=True)) | {
                "id": next(self._ids),
                "cluster_number": self._cluster_number,
                "projects": pack([last_known.project] if last_known else []),
                "since": at if last_known else min(at, observation.created_at or at),
                "until": None,
            }
        gap = self._open[_key(app)]
        projects = {*unpack(gap["projects"], list[str]), app.effective_project}
        gap |= {"projects": pack(sorted(projects)), "version": observation.version}
        self._changed[gap["id"]] = gap
        return is_new

    def add_lost_syncs(self, observation: Observation, app_id: int, before: LastKnownState, at: int) -> bool:
        """Open a gap from the app's sync that was dated ahead, for the caller to close. Return whether it is new."""
        deployed = select(func.min(deploys.c.at)).where(
            deploys.c.app_id == app_id, deploys.c.started_at >= before.finished_start
        )
        kinds = (EventKind.SYNC_FAILED.value, EventKind.SYNC_WITHOUT_DEPLOY.value)
        synced = select(func.max(events.c.at)).where(events.c.app_id == app_id, events.c.kind.in_(kinds))
        recorded_at = self._connection.scalar(deployed) or self._connection.scalar(synced) or before.at
        return self.leave_out(observation, before, min(at, recorded_at - CLOCK_SKEW_SECONDS))

    def close(self, app: App, at: int) -> None:
        if gap := self._open.pop(_key(app), None):
            self._changed[gap["id"]] = gap | {"until": max(at, gap["since"])}

    def flush(self) -> None:
        if self._changed:
            statement = upsert(self._connection, app_gaps)
            values = {name: statement.excluded[name] for name in ("projects", "version", "until")}
            statement = statement.on_conflict_do_update(index_elements=["id"], set_=values)
            self._connection.execute(statement, list(self._changed.values()))
