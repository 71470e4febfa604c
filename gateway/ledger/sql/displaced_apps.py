"""The step of migration 0002 that separates the clusters which format 0001 recorded in turn under one plane's name.

When the name came to point at another cluster, each living app got an UNWATCHED row. Those rows divide a stream into
periods, and periods that share an app were one cluster. The SQL is written out, since it must stay that of format 0002.
"""

from bisect import bisect_left
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from sqlalchemy import Connection, Row, text

from gateway.ledger.records import UNWATCHED, EventKind
from gateway.ledger.stored import pack, unpack

_CLOCK_SKEW_SECONDS = 300
_REALM_IN_MEMORY = 2  # the position of `project_key_id` in a packed LastKnownState


@dataclass
class _Switch:
    """One change of cluster."""

    ended_at: int  # when the earlier cluster was last watched
    last_seqs: dict[int, int] = field(default_factory=dict)  # of the UNWATCHED rows, by stream


def separate_displaced_apps(connection: Connection) -> None:
    """Give each earlier cluster its own number. Its apps are alive again, so that it is recognized by their uids."""
    for plane, number in connection.execute(text("SELECT plane, cluster_number FROM clusters")).all():
        _Plane(connection, plane, number).separate()


class _Plane:
    def __init__(self, connection: Connection, plane: str, number: int) -> None:
        self._connection, self._place = connection, {"plane": plane, "number": number}
        self._number = number
        self._marks = self._run(
            """SELECT e.seq, e.at, e.app_id, a.stream_id FROM apps a JOIN events e ON e.app_id = a.id
            WHERE a.plane = :plane AND a.cluster_number = :number AND e.kind = :kind ORDER BY e.seq""",
            kind=UNWATCHED,
        )
        self._switches = _find_switches(self._marks)
        self._stream_ids = {mark.stream_id for mark in self._marks}

    def _run(self, statement: str, **values: Any) -> list[Row[Any]]:
        result = self._connection.execute(text(statement), self._place | values)
        return list(result) if result.returns_rows else []

    def _new_id(self) -> int:
        self._run("UPDATE ledger SET next_id = next_id + 1")
        return int(self._run("SELECT next_id - 1 FROM ledger")[0][0])

    def _period(self, stream_id: int, seq: int) -> int:
        ends = [switch.last_seqs.get(stream_id, min(switch.last_seqs.values())) for switch in self._switches]
        return bisect_left(ends, seq)

    def separate(self) -> None:
        if not self._marks:
            return
        found = self._run(
            """SELECT a.id, a.stream_id, a.ended_at, min(e.seq) AS first_seq, max(e.seq) AS last_seq,
                min(CASE WHEN e.kind = :kind THEN e.at END) AS created_at
            FROM apps a JOIN events e ON e.app_id = a.id WHERE a.plane = :plane AND a.cluster_number = :number
            GROUP BY a.id, a.stream_id, a.ended_at""",
            kind=EventKind.CREATED.value,
        )
        apps = {app.id: app for app in found if app.stream_id in self._stream_ids}
        if not self._is_certain(apps):
            return
        latest = len(self._switches)
        last_periods = {
            id: latest if app.ended_at is None else self._period(app.stream_id, app.last_seq)
            for id, app in apps.items()
        }
        owners = list(range(latest + 1))  # For each period, the last period of the same cluster.
        for mark in self._marks:
            pair = owners[self._period(mark.stream_id, mark.seq)], owners[last_periods[mark.app_id]]
            owners = [max(pair) if owner in pair else owner for owner in owners]
        for owner in sorted(set(owners)):  # The latest comes last, since the others copy its streams and gaps.
            number = self._number
            if owner != latest:
                number = self._add_cluster()
                own_apps = [app for id, app in apps.items() if owners[last_periods[id]] == owner]
                self._move(own_apps, number, self._switches[owner].ended_at)
            self._limit_coverage(number, [period for period, each in enumerate(owners) if each == owner])

    def _is_certain(self, apps: dict[int, Row[Any]]) -> bool:
        """Return whether there really was another cluster.

        Without projects to go by, one cluster was also taken for another if all its apps were deleted during a stop.
        Then the proof is an app that came back, or one that already existed while the earlier cluster was watched.
        """
        stored = self._run("SELECT anchors FROM clusters WHERE plane = :plane AND cluster_number = :number")
        if unpack(stored[0].anchors, list[str]) or any(mark.seq < apps[mark.app_id].last_seq for mark in self._marks):
            return True
        for app in apps.values():
            period = self._period(app.stream_id, app.first_seq)
            if period and app.created_at and app.created_at < self._switches[period - 1].ended_at - _CLOCK_SKEW_SECONDS:
                return True
        return False

    def _add_cluster(self) -> int:
        """Add a cluster with the plane's gaps, and return its number."""
        new = int(self._run("SELECT max(cluster_number) + 1 FROM clusters WHERE plane = :plane")[0][0])
        add = "INSERT INTO clusters (plane, cluster_number, anchors) VALUES (:plane, :new, :anchors)"
        self._run(add, new=new, anchors=pack([]))
        for gap in self._run("SELECT since, until FROM gaps WHERE plane = :plane AND cluster_number = :number"):
            self._add_gap(new, gap.since, gap.until)
        return new

    def _add_gap(self, number: int, since: int, until: int) -> None:
        add = "INSERT INTO gaps (id, plane, cluster_number, since, until) VALUES (:id, :plane, :number, :since, :until)"
        self._run(add, id=self._new_id(), number=number, since=since, until=until)

    def _move(self, apps: list[Row[Any]], number: int, watched_until: int) -> None:
        new_streams = {old: self._copy_stream(old, number, watched_until) for old in sorted(self._stream_ids)}
        new_realms: dict[int, int] = {}
        mark_seqs = {mark.seq for mark in self._marks}
        for app in apps:
            memory = unpack(self._run("SELECT memory FROM apps WHERE id = :id", id=app.id)[0].memory, list[Any])
            for (old,) in self._run("SELECT DISTINCT realm_id FROM subjects WHERE app_id = :id", id=app.id):
                new_realms[old] = new_realms.get(old) or self._copy_realm(old, number)
                for table in ("subjects", "events", "judgements", "missing_deploys"):
                    move = f"UPDATE {table} SET realm_id = :new WHERE app_id = :id AND realm_id = :old"
                    self._run(move, id=app.id, old=old, new=new_realms[old])
            memory[_REALM_IN_MEMORY] = new_realms.get(memory[_REALM_IN_MEMORY], memory[_REALM_IN_MEMORY])
            move = "UPDATE apps SET cluster_number = :number, stream_id = :stream, memory = :memory WHERE id = :id"
            self._run(move, id=app.id, number=number, stream=new_streams[app.stream_id], memory=pack(memory))
            if app.last_seq in mark_seqs:
                self._run("DELETE FROM events WHERE seq = :seq", seq=app.last_seq)
                self._run("UPDATE apps SET ended_at = NULL, version = 0 WHERE id = :id", id=app.id)
        for realm in (*new_realms, *new_realms.values()):
            self._run("DELETE FROM event_counts WHERE realm_id = :realm", realm=realm)
            count = """INSERT INTO event_counts (realm_id, kind, day, events)
                SELECT realm_id, kind, at / 86400, count(*) FROM events WHERE realm_id = :realm AND kind > 0
                GROUP BY realm_id, kind, at / 86400"""
            self._run(count, realm=realm)

    def _copy_stream(self, old: int, number: int, watched_until: int) -> int:
        """Add a stream with no position, so that the time since it was watched becomes a gap."""
        new = self._new_id()
        copy = """INSERT INTO streams
            (id, plane, api_group, namespace, epoch, started_at, watched_until, cluster_number, retained_since)
            SELECT :new, plane, api_group, namespace, epoch, started_at, :until, :number, retained_since
            FROM streams WHERE id = :old"""
        self._run(copy, new=new, old=old, number=number, until=watched_until)
        return new

    def _copy_realm(self, old: int, number: int) -> int:
        new = self._new_id()
        copy = """INSERT INTO realms (id, plane, namespace, project, cluster_number)
            SELECT :new, plane, namespace, project, :number FROM realms WHERE id = :old"""
        self._run(copy, new=new, old=old, number=number)
        copy = """INSERT INTO repository_sets (realm_id, digest, urls)
            SELECT :new, digest, urls FROM repository_sets WHERE realm_id = :old"""
        self._run(copy, new=new, old=old)
        return new

    def _limit_coverage(self, number: int, periods: list[int]) -> None:
        """Count only the cluster's own periods as watched."""
        if periods[0]:
            start = """UPDATE streams SET started_at = :start
                WHERE plane = :plane AND cluster_number = :number AND started_at < :start"""
            self._run(start, number=number, start=self._start_of(periods[0]))
        for earlier, later in pairwise(periods):
            self._add_gap(number, self._switches[earlier].ended_at, self._start_of(later))

    def _start_of(self, period: int) -> int:
        """Return when the period's first list was read, which is the end of the gap that the switch left."""
        ended_at = self._switches[period - 1].ended_at
        first = """SELECT min(until) FROM gaps WHERE plane = :plane AND cluster_number = :number
            AND after_position IS NULL AND since < :at AND until >= :at"""
        return int(self._run(first, at=ended_at)[0][0] or ended_at)


def _find_switches(marks: list[Row[Any]]) -> list[_Switch]:
    """Group the UNWATCHED rows. At each switch, every stream wrote its rows at once, with consecutive seqs."""
    switches: list[_Switch] = []
    for mark in marks:
        if not switches or switches[-1].last_seqs.get(mark.stream_id, mark.seq - 1) != mark.seq - 1:
            switches.append(_Switch(mark.at))
        switches[-1].ended_at = min(switches[-1].ended_at, mark.at)
        switches[-1].last_seqs[mark.stream_id] = mark.seq
    return switches
