"""Looks up what is already recorded of one app, for the few transitions that need more than its last known state."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, Table, bindparam, select

from gateway.ledger.records import RELEASE_ID, EventKind, to_seconds
from gateway.ledger.sql.tables import deploys, events
from gateway.ledger.stored import digest
from gateway.ledger.transitions import EarlierState
from gateway.model.application import Deploy

AppKey = tuple[str, str, str, str]  # the plane, namespace, name and uid

_EVENT_KEY_BYTES = 10
_STATES = (
    select(deploys.c.state, deploys.c.state_since, deploys.c.deploy_id)
    .where(deploys.c.app_id == bindparam("app_id"))
    .order_by(deploys.c.seq)
)


def event_key(app: AppKey, kind: int, distinction: object) -> bytes:
    """Return an event's public id, which every replica works out alike."""
    return digest((*app, kind, distinction), _EVENT_KEY_BYTES)


class EarlierRows:
    """One app's rows: those that are stored, and those that the transaction has yet to write."""

    def __init__(
        self, connection: Connection, unwritten: Mapping[Table, Sequence[dict[str, Any]]], app_id: int, app: AppKey
    ) -> None:
        self._connection, self._unwritten, self._app_id, self._app = connection, unwritten, app_id, app

    def states(self, *, has_stored_rows: bool) -> dict[int, EarlierState]:
        stored = self._connection.execute(_STATES, {"app_id": self._app_id}) if has_stored_rows else ()
        unwritten = [(row["state"], row["state_since"], row["deploy_id"]) for row in self._unwritten_rows(deploys)]
        states: dict[int, EarlierState] = {}
        for state, since, deploy_id in (*stored, *unwritten):
            if deploy_id != RELEASE_ID or state not in states:
                states[state] = EarlierState(since, deploy_id)
        return states

    def has_deploy(self, deploy: Deploy) -> bool:
        deployed_at = to_seconds(deploy.deployed_at) if deploy.deployed_at else None
        return self._has(deploys, deploy_id=deploy.deploy_id, deployed_at=deployed_at)

    def has_operation(self, started: int) -> bool:
        kinds = (EventKind.SYNC_FAILED, EventKind.SYNC_WITHOUT_DEPLOY)
        keys = (event_key(self._app, kind.value, (started, 1)) for kind in kinds)
        return self._has(deploys, started_at=started) or any(self._has(events, key=key) for key in keys)

    def _unwritten_rows(self, table: Table) -> list[dict[str, Any]]:
        return [row for row in self._unwritten.get(table, ()) if row["app_id"] == self._app_id]

    def _has(self, table: Table, **values: object) -> bool:
        if any(values.items() <= row.items() for row in self._unwritten_rows(table)):
            return True
        found = select(table.c.seq).filter_by(app_id=self._app_id, **values).limit(1)
        return self._connection.scalar(found) is not None
