"""Writes, in the transaction that records events, the rows from which outcomes are later found."""

from typing import Any

from sqlalchemy import BigInteger, Connection, bindparam, func, insert, select, update

from gateway.ledger.records import AnalysisStatus, EventKind, to_seconds
from gateway.ledger.sql.tables import degradations, judgements, rollouts
from gateway.ledger.transitions import NewEvent, Outcome
from gateway.model.application import App

_OF_APP = degradations.c.app_id == bindparam("app")
_EARLIER = _OF_APP & (degradations.c.seq < bindparam("event"))
_STARTED = bindparam("started", type_=BigInteger)
_DEGRADATION_AT_START = (
    select(func.max(degradations.c.seq))
    .where(_OF_APP, degradations.c.deploy_seq < bindparam("event"), degradations.c.at <= _STARTED)
    .where(func.coalesce(degradations.c.ended_at, _STARTED) >= _STARTED)
    .scalar_subquery()
)
_ADD_ANALYSIS = insert(judgements).values(
    seq=bindparam("event"),
    app_id=bindparam("app"),
    degradation_seq=_DEGRADATION_AT_START,
    verdict=AnalysisStatus.WAITING.value,
    due_at=0,
    attempts=0,
)
_END = update(degradations).where(_EARLIER, degradations.c.ended_at.is_(None)).values(ended_at=bindparam("time"))
_HEAL = update(degradations).where(_EARLIER, degradations.c.healthy_at.is_(None)).values(healthy_at=bindparam("time"))

_TIME = bindparam("time", type_=BigInteger)
_UNFINISHED = (rollouts.c.app_id == bindparam("app")) & rollouts.c.healthy_at.is_(None)
# Pods often start before the sync ends, and so before its deploy is recorded.
_CLAIM_ROLLOUTS = (
    update(rollouts).where(_UNFINISHED, rollouts.c.at.between(_STARTED, _TIME)).values(deploy_seq=bindparam("event"))
)
_END_ROLLOUTS = (
    update(rollouts)
    .where(_UNFINISHED, rollouts.c.seq < bindparam("event"))
    .values(seconds=func.coalesce(rollouts.c.seconds, _TIME - rollouts.c.at), healthy_at=bindparam("healthy"))
)


class DeliveryRows:
    """Collects the rows of one transaction. Call `add` for each outcome in order, and then `flush`."""

    def __init__(self) -> None:
        self._degradations: list[dict[str, Any]] = []
        self._ends: list[dict[str, int]] = []
        self._recoveries: list[dict[str, int]] = []
        self._analyses: list[dict[str, int]] = []
        self._rollouts: list[dict[str, Any]] = []
        self._claims: list[dict[str, int]] = []
        self._rollout_ends: list[dict[str, Any]] = []

    def add(self, app_id: int, app: App, outcome: Outcome, *, is_new: bool) -> None:
        place = {
            "app": app_id,
            "realm_id": outcome.last_known.project_key_id,
            "subject_id": outcome.last_known.identity_id,
        }
        for new in outcome.deploys:
            started = to_seconds(new.deploy.started_at) if new.deploy.started_at else new.at
            self._analyses.append(place | {"event": new.seq, "at": new.at, "started": started})
            self._claims.append({"app": app_id, "event": new.seq, "time": new.at, "started": started})
        if is_new and app.health_changed_at:
            # No event tells of the health that an app is first seen with, but Argo CD says when it began.
            self._add_start(app_id, app.health, outcome.events[-1], to_seconds(app.health_changed_at), outcome)
        for event in outcome.events:
            if event.kind != EventKind.HEALTH_CHANGED.value:
                continue
            change = {"app": app_id, "event": event.seq, "time": event.at}
            self._add_start(app_id, event.health, event, event.at, outcome)
            if event.detail and event.detail.changes[0].before == "Degraded":
                self._ends.append(change)
            if event.health == "Healthy":
                self._recoveries.append(change)
            if event.health in ("Healthy", "Suspended"):  # A canary that waits to be promoted is Suspended.
                self._rollout_ends.append(change | {"healthy": event.at if event.health == "Healthy" else None})

    def _add_start(self, app_id: int, health: str | None, event: NewEvent, at: int, outcome: Outcome) -> None:
        """Add the degradation or the rollout that starts with this health, if one does."""
        deploy_seq = event.deploy_seq
        for new in reversed(outcome.deploys):  # These were seen at once with the change, and may have come after it.
            if new.at > at:
                deploy_seq = new.previous_seq
        row = {"seq": event.seq, "app_id": app_id, "at": at, "deploy_seq": deploy_seq}
        if health == "Degraded" and deploy_seq:
            self._degradations.append(row)
        elif health == "Progressing":
            self._rollouts.append(row)

    def flush(self, connection: Connection) -> None:
        steps = (
            (insert(degradations), self._degradations),
            (_END, self._ends),
            (_HEAL, self._recoveries),
            (_ADD_ANALYSIS, self._analyses),
            (insert(rollouts), self._rollouts),
            (_CLAIM_ROLLOUTS, self._claims),
            (_END_ROLLOUTS, self._rollout_ends),
        )
        for statement, rows in steps:
            if rows:
                connection.execute(statement, rows)
