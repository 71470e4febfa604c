"""Selects deploys by their outcome in the database, as `Failures.outcome` decides it for one deploy."""

from collections.abc import Collection

from sqlalchemy import ColumnElement, Connection, exists, false, or_, select

from gateway.delivery.failures import Failures
from gateway.delivery.records import DeployOutcome
from gateway.delivery.report import IsHidden
from gateway.delivery.sql.figures import in_period
from gateway.ledger.records import AnalysisStatus, IdentitySet, Period
from gateway.ledger.sql.database import among
from gateway.ledger.sql.tables import events, judgements

_STATUS = judgements.c.verdict


def has_outcome(
    connection: Connection, wanted: Collection[DeployOutcome], failures: Failures, now: int, hidden: Collection[int]
) -> ColumnElement[bool]:
    """Match the events of the deploys that have one of the outcomes, but for the seqs in `hidden`."""

    def one_of(seqs: Collection[int]) -> ColumnElement[bool]:
        return among(connection, judgements.c.seq + 0, seqs).is_(True)

    may_fail = _STATUS.in_((AnalysisStatus.UNREADABLE.value, AnalysisStatus.CHANGED.value))
    has_not_failed = may_fail & ~one_of(failures.failed.keys())
    is_pending = (judgements.c.at > now - failures.rules.settle_seconds) | one_of(failures.progressing)
    conditions = {
        DeployOutcome.NO_CHANGE: _STATUS.in_([AnalysisStatus.NO_CHANGE.value]),
        DeployOutcome.PENDING: has_not_failed & is_pending,
        DeployOutcome.GOOD: has_not_failed & ~is_pending,
    }
    choices = [condition for outcome, condition in conditions.items() if outcome in wanted]
    if failed := [seq for seq, failure in failures.failed.items() if failure.outcome in wanted]:
        choices.append(may_fail & one_of(failed))
    return exists().where(judgements.c.seq == events.c.seq, or_(false(), *choices), ~one_of(hidden))


def has_waiting(connection: Connection, identity_set: IdentitySet, period: Period) -> bool:
    """Tell whether a deploy has no outcome yet."""
    found = select(judgements.c.seq).where(in_period(connection, identity_set, period))
    return connection.scalar(found.where(_STATUS.in_([AnalysisStatus.WAITING.value])).limit(1)) is not None


def find_hidden(connection: Connection, identity_set: IdentitySet, period: Period, is_hidden: IsHidden) -> list[int]:
    """Return the seqs of the deploys whose outcome the caller may not see."""
    found = select(judgements.c.seq, judgements.c.realm_id, judgements.c.repositories)
    rows = connection.execute(found.where(in_period(connection, identity_set, period)))
    return [seq for seq, project_key_id, repositories in rows if is_hidden(project_key_id, repositories)]
