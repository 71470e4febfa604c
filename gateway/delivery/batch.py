"""Analyzes a batch of deploys: whether each changed anything, which commits it added, and which deploy it undid."""

import asyncio
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

from gateway.compare import Comparer, Comparison
from gateway.compare.commits import RepoCommit
from gateway.compare.results import Compared
from gateway.delivery.records import DeployAnalysis, Rules
from gateway.delivery.sql.analyses import COMMIT_BYTES, Entry, Result, read_since
from gateway.formats.urls import without_credentials
from gateway.ledger.joins import LedgerJoins, compare_deploys
from gateway.ledger.records import AnalysisStatus, to_seconds
from gateway.ledger.sql.tables import DAY
from gateway.render.inputs.records import Inputs

# A revert is found by comparing files, so only this many earlier deploys are tried. A rollback needs no comparison.
MAX_REVERT_DEPTH = 10
_FIRST_RETRY_SECONDS = 15
_LAST_RETRY_SECONDS = 7 * DAY


class _Changes(NamedTuple):
    """The result of comparing a deploy with the one before it in git."""

    status: AnalysisStatus
    added: Sequence[RepoCommit] = ()
    removed: Sequence[RepoCommit] = ()
    repositories: tuple[str, ...] = ()
    failed: bool = False  # a source could not be read, so the deploy is tried again later


class _Reversed(NamedTuple):
    """The recent deploys that a later deploy reversed: it has the inputs and settings that the app had before them."""

    seqs: frozenset[int] = frozenset()
    failed: bool = False  # a comparison failed, so the later deploy is tried again


class AnalysisBatch:
    """Analyzes one batch. `comparer` and `ledger_joins` must belong to no caller, so that they see every app."""

    def __init__(self, comparer: Comparer, ledger_joins: LedgerJoins, rules: Rules, now: int) -> None:
        self._comparer, self._ledger_joins, self._rules, self._now = comparer, ledger_joins, rules, now
        self._entries: dict[int, Entry] = {}  # by seq: the batch's deploys, and the same apps' earlier ones

    async def run(self, due: Sequence[Entry]) -> list[Result]:
        """Return a result for each deploy. Give the deploys in the order of their seqs."""
        compared = await asyncio.gather(*map(self._compare_with_previous, due))
        changes_by_entry = dict(zip(due, compared, strict=True))

        self._entries = await self._read_earlier_entries(changes_by_entry, last_seq=due[-1].seq)
        for entry, changes in changes_by_entry.items():
            status = entry.status if _keeps_stored_analysis(entry, changes) else changes.status
            self._entries[entry.seq] = entry._replace(status=status)

        changing = [entry for entry in due if changes_by_entry[entry].status is not AnalysisStatus.NO_CHANGE]
        found = await asyncio.gather(*map(self._find_reversed, changing))
        reversed_by_entry = dict(zip(changing, found, strict=True))
        return [
            self._result(entry, changes_by_entry[entry], reversed_by_entry.get(entry, _Reversed())) for entry in due
        ]

    async def _read_earlier_entries(self, changes_by_entry: dict[Entry, _Changes], last_seq: int) -> dict[int, Entry]:
        """Read the deploys that the batch's deploys may have undone, or that may already have had their commits."""
        since_by_app: dict[int, int] = {}
        for entry, changes in changes_by_entry.items():
            # A deploy cannot have had a commit that was made after it. A day allows for the committer's clock.
            commit_times = [to_seconds(commit.committed_at) - DAY for commit in changes.added]
            since = min([entry.at - self._rules.undo_seconds, *commit_times])
            since_by_app[entry.app_id] = min(since, since_by_app.get(entry.app_id, since))
        read = partial(read_since, since_by_app=since_by_app, last_seq=last_seq)
        return {entry.seq: entry for entry in await self._ledger_joins.ledger.read(read)}

    def unreadable(self, entry: Entry) -> Result:
        """Return the result for a deploy on which `run` failed. It will be tried again."""
        return self._result(entry, _Changes(AnalysisStatus.UNREADABLE, failed=True), _Reversed())

    # Comparing deploys in git

    async def _compare_with_previous(self, entry: Entry) -> _Changes:
        later = await self._ledger_joins.deploy(entry.seq)
        if later is None:
            return _Changes(AnalysisStatus.UNREADABLE, failed=True)  # This replica does not watch its plane.
        comparison = await self._ledger_joins.comparison(later)
        if comparison is None:
            # An app's first deploy has nothing to be compared with. For any other, the ledger lacks the previous one.
            return _Changes(AnalysisStatus.CHANGED if later.deploy.deploy_id == 0 else AnalysisStatus.UNREADABLE)
        if not (comparison.earlier.sources and comparison.later.sources):
            return _Changes(AnalysisStatus.UNREADABLE)  # An entry of the history names no source.
        comparer = self._comparer
        changed, inputs, added, removed = await asyncio.gather(
            comparer.changed(comparison),
            comparer.inputs(comparison),
            comparer.commits(comparison),
            comparer.removed_commits(comparison),
        )
        repositories = _repositories(comparison, inputs)
        if changed.value is False:
            return _Changes(AnalysisStatus.NO_CHANGE, added.value or (), removed.value or (), repositories)
        failed = any(part.error for part in (changed, added, removed)) or any(each.may_change for each in inputs)
        # A parent that cannot be read costs the deploy a lead time, and not its outcome.
        own, declaring = await asyncio.gather(
            comparer.input_commits(comparison), comparer.declaring_commits(comparison)
        )
        if changed.value is None or (added.value is None and own.value is None):
            return _Changes(AnalysisStatus.UNREADABLE, repositories=repositories, failed=failed)
        failed = declaring.added.error is not None
        return _Changes(AnalysisStatus.CHANGED, added.value or (), removed.value or (), repositories, failed)

    async def _find_reversed(self, entry: Entry) -> _Reversed:
        predecessors: dict[int, Entry] = {}  # by the seq of a recent deploy, newest first: the deploy before it
        for recent in self._recent_changes(entry):
            previous = self._previous(recent)
            if previous and previous.state != recent.state:
                predecessors[recent.seq] = previous
        # A rollback has the same revisions and settings as the predecessor.
        rolled_back = {seq for seq, previous in predecessors.items() if previous.state == entry.state}
        # A revert has new revisions, but the same files.
        candidates = [seq for seq in islice(predecessors, MAX_REVERT_DEPTH) if seq not in rolled_back]
        answers = await asyncio.gather(*(self._differ(predecessors[seq], entry) for seq in candidates))
        reverted = {seq for seq, differs in zip(candidates, answers, strict=True) if differs.value is False}
        return _Reversed(frozenset(rolled_back | reverted), failed=any(answer.error for answer in answers))

    async def _differ(self, earlier: Entry, later: Entry) -> Compared[bool]:
        old, new = await asyncio.gather(self._ledger_joins.deploy(earlier.seq), self._ledger_joins.deploy(later.seq))
        if old is None or new is None:
            return Compared()
        return await self._comparer.changed(compare_deploys(old, new))

    # Relating a deploy to the app's earlier deploys

    def _previous(self, entry: Entry) -> Entry | None:
        """Return the deploy just before this one, or None if that is unknown or was not read."""
        return self._entries.get(entry.previous_seq) if entry.previous_seq else None

    def _earlier_deploys(self, entry: Entry) -> Iterator[Entry]:
        """Yield the app's earlier deploys, newest first, for as long as each has a known previous one."""
        earlier = self._previous(entry)
        while earlier:
            yield earlier
            earlier = self._previous(earlier)

    def _recent_changes(self, entry: Entry) -> Iterator[Entry]:
        """Yield the deploys that changed something within --undo-seconds before this one, newest first."""
        for earlier in self._earlier_deploys(entry):
            if entry.at - earlier.at > self._rules.undo_seconds:
                return
            if earlier.status != AnalysisStatus.NO_CHANGE:
                yield earlier

    def _undone_seq(self, entry: Entry, reversed_seqs: frozenset[int]) -> int | None:
        """Return the newest of the reversed deploys that was still in effect, and was not itself a rollback or undo."""
        undone_from = entry.seq  # The deploys from this seq on had already been undone.
        for earlier in self._recent_changes(entry):
            if earlier.seq >= undone_from:
                continue
            if earlier.undoes_seq:
                undone_from = earlier.undoes_seq
            elif earlier.rollback_of is None and earlier.seq in reversed_seqs:
                return earlier.seq
        return None

    def _lead_times(self, entry: Entry, changes: _Changes) -> tuple[int, ...]:
        """Return the lead time of each commit that this deploy was the first to deploy."""
        if changes.status is not AnalysisStatus.CHANGED or not changes.added:
            return ()
        # This includes the commits that an earlier deploy removed, since the app's first deploy may have had them.
        already_deployed = {id for earlier in self._earlier_deploys(entry) for id in earlier.commits}
        new_commits = [commit for commit in changes.added if _short_id(commit) not in already_deployed]
        return tuple(_lead_time(commit, entry) for commit in new_commits)

    def _result(self, entry: Entry, changes: _Changes, reversed_deploys: _Reversed) -> Result:
        """Build a deploy's result. Call it for an app's deploys in order, since each result is used for the next."""
        retry_at = None
        if changes.failed or reversed_deploys.failed:
            retry_at = self._now + _retry_delay(entry.attempts)
        if _keeps_stored_analysis(entry, changes):
            return Result(entry, None, retry_at)
        change_seq = None
        previous = self._previous(entry)
        if changes.status is AnalysisStatus.NO_CHANGE and previous:
            change_seq = previous.change_seq or previous.seq
        analysis = DeployAnalysis(
            status=changes.status,
            change_seq=change_seq,
            undoes_seq=self._undone_seq(entry, reversed_deploys.seqs),
            lead_times=self._lead_times(entry, changes),
            commits=frozenset(map(_short_id, (*changes.added, *changes.removed))),
            repositories=changes.repositories,
        )
        self._entries[entry.seq] = entry._replace(
            status=analysis.status,
            change_seq=change_seq,
            undoes_seq=analysis.undoes_seq,
            packed_commits=b"".join(analysis.commits),
        )
        return Result(entry, analysis, retry_at)


def _keeps_stored_analysis(entry: Entry, changes: _Changes) -> bool:
    """Tell whether git cannot be read now but could be at an earlier attempt, whose analysis then stays."""
    was_read = entry.status in (AnalysisStatus.CHANGED, AnalysisStatus.NO_CHANGE)
    return was_read and changes.status is AnalysisStatus.UNREADABLE


def _retry_delay(attempts: int) -> int:
    factor: int = 4 ** min(attempts, 10)
    return min(_FIRST_RETRY_SECONDS * factor, _LAST_RETRY_SECONDS)


def _short_id(commit: RepoCommit) -> bytes:
    return bytes.fromhex(commit.sha)[:COMMIT_BYTES]


def _lead_time(commit: RepoCommit, entry: Entry) -> int:
    return max(0, entry.at - to_seconds(commit.committed_at))


def _repositories(comparison: Comparison, inputs: Sequence[Inputs]) -> tuple[str, ...]:
    """List the repositories that a caller must be allowed to get to compare the two deploys under --strict-values."""
    urls = {part.tree.repo_url for each in inputs for part in each.repositories}
    for state in (comparison.earlier, comparison.later):
        urls.update(pinned.source.repo_url for pinned in state.sources)
        if state.app.hydrator:
            urls.add(state.app.hydrator.dry_source.repo_url)
    return tuple(sorted(map(without_credentials, urls)))
