"""Finds the deploys that are due to be analyzed, and stores their analyses in the table `judgements`."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, select, update

from gateway.delivery.records import DeployAnalysis
from gateway.ledger.records import AnalysisStatus
from gateway.ledger.sql.clusters import ClusterNumbers, of_clusters
from gateway.ledger.sql.database import among, upsert
from gateway.ledger.sql.tables import deploys, judgements, realms, repository_sets
from gateway.ledger.sql.writing import locked
from gateway.ledger.stored import number_digest, pack

COMMIT_BYTES = 6  # Commits are only ever compared within one app.


class Entry(NamedTuple):
    """A deploy, with its stored analysis."""

    seq: int
    app_id: int
    at: int
    previous_seq: int | None
    state: int  # a digest of its revisions and settings
    rollback_of: int | None
    project_key_id: int
    attempts: int
    status: int
    change_seq: int | None
    undoes_seq: int | None
    packed_commits: bytes | None

    @property
    def commits(self) -> frozenset[bytes]:
        packed = self.packed_commits or b""
        return frozenset(packed[start : start + COMMIT_BYTES] for start in range(0, len(packed), COMMIT_BYTES))


class Result(NamedTuple):
    entry: Entry
    analysis: DeployAnalysis | None  # None keeps the stored analysis
    retry_at: int | None


_ENTRIES = select(
    *(deploys.c[name] for name in ("seq", "app_id", "at", "previous_seq", "state", "rollback_of")),
    *(judgements.c[name] for name in ("realm_id", "attempts", "verdict", "change_seq", "undoes_seq", "commits")),
).join_from(deploys, judgements, judgements.c.seq == deploys.c.seq)


def read_due(
    connection: Connection, clusters: ClusterNumbers, now: int, limit: int, app_ids: Collection[int] | None = None
) -> list[Entry]:
    """Return due deploys of these clusters, in the order of recording.

    Without `app_ids`, it takes the apps with the newest deploys that have never been tried. It goes app by app and
    starts with each app's oldest, since an analysis depends on those of the app's earlier deploys.
    """
    own_project_keys = select(realms.c.id).where(of_clusters(realms, clusters))
    is_own = (judgements.c.realm_id + 0).in_(own_project_keys)
    if app_ids is None:
        newest = select(judgements.c.app_id).where(judgements.c.due_at <= now, is_own)
        newest = newest.order_by(judgements.c.due_at, judgements.c.at.desc())
        app_ids = connection.scalars(newest.limit(limit)).all()
    ranks = {app_id: rank for rank, app_id in enumerate(dict.fromkeys(app_ids))}
    if not ranks:
        return []
    of_apps = select(deploys.c.app_id, deploys.c.seq).join_from(deploys, judgements, judgements.c.seq == deploys.c.seq)
    of_apps = of_apps.where(among(connection, deploys.c.app_id, ranks), judgements.c.due_at + 0 <= now, is_own)
    ranked = sorted((ranks[app_id], seq) for app_id, seq in connection.execute(of_apps))
    return sorted(read_entries(connection, [seq for _, seq in ranked[:limit]]))


def read_entries(connection: Connection, seqs: Collection[int]) -> list[Entry]:
    return list(map(Entry._make, connection.execute(_ENTRIES.where(among(connection, deploys.c.seq, seqs)))))


def read_since(connection: Connection, since_by_app: Mapping[int, int], last_seq: int) -> list[Entry]:
    """Return each app's deploys from its own time up to `last_seq`, and the deploy before the first, oldest first."""
    of_app = _ENTRIES.where(
        deploys.c.app_id == bindparam("app"), deploys.c.at >= bindparam("since"), deploys.c.seq <= last_seq
    )
    found = {
        row.seq: Entry._make(row)
        for app_id, since in since_by_app.items()
        for row in connection.execute(of_app, {"app": app_id, "since": since})
    }
    previous = {entry.previous_seq for entry in found.values() if entry.previous_seq} - found.keys()
    return sorted([*found.values(), *read_entries(connection, previous)])


def write_results(connection: Connection, results: Sequence[Result]) -> None:
    """Store each result, unless another replica has stored one since its entry was read."""
    is_target = (judgements.c.seq == bindparam("target")) & (judgements.c.attempts == bindparam("tried"))
    analyzed = [(result, result.analysis) for result in results if result.analysis]
    sets = {
        (result.entry.project_key_id, analysis.repositories) for result, analysis in analyzed if analysis.repositories
    }
    with locked(connection):
        if sets:
            rows = [
                {"realm_id": project_key_id, "digest": number_digest(urls), "urls": pack(urls)}
                for project_key_id, urls in sets
            ]
            connection.execute(upsert(connection, repository_sets).on_conflict_do_nothing(), rows)
        if analyzed:
            rows = [_schedule(result) | _columns(analysis) for result, analysis in analyzed]
            connection.execute(update(judgements).where(is_target), rows)
        if kept := [_schedule(result) for result in results if not result.analysis]:
            connection.execute(update(judgements).where(is_target), kept)
        # Once an unreadable deploy has been read, the app's later deploys are analyzed again, since they depend on it.
        for result, analysis in analyzed:
            entry = result.entry
            if entry.status == AnalysisStatus.UNREADABLE and analysis.status is not AnalysisStatus.UNREADABLE:
                later = select(deploys.c.seq).where(deploys.c.app_id == entry.app_id, deploys.c.seq > entry.seq)
                connection.execute(update(judgements).where(judgements.c.seq.in_(later)).values(due_at=0))


def _schedule(result: Result) -> dict[str, Any]:
    entry = result.entry
    return {"target": entry.seq, "tried": entry.attempts, "attempts": entry.attempts + 1, "due_at": result.retry_at}


def _columns(analysis: DeployAnalysis) -> dict[str, Any]:
    return {
        "verdict": analysis.status.value,
        "change_seq": analysis.change_seq,
        "undoes_seq": analysis.undoes_seq,
        "repositories": number_digest(analysis.repositories) if analysis.repositories else None,
        "lead_times": ",".join(map(str, analysis.lead_times)) or None,
        "commits": b"".join(sorted(analysis.commits)) or None,
    }
