"""Judges a batch of deploys: whether each changed anything, which commits it brought, and which deploy it undid."""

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
from gateway.joins.joins import Joins
from gateway.ledger.joins import LedgerJoins, compare_deploys
from gateway.ledger.records import AnalysisStatus, to_seconds
from gateway.ledger.sql.tables import DAY
from gateway.render.inputs.records import Inputs
from gateway.runtime.batches import Batches

# A revert is found by comparing files, so only this many earlier deploys are tried. A rollback needs no comparison.
MAX_REVERT_DEPTH = 10
_FIRST_RETRY_SECONDS = 15
_LAST_RETRY_SECONDS = 7 * DAY


class _Changes(NamedTuple):
    """What git says of a deploy and the one before it."""

    status: AnalysisStatus
    added: Sequence[RepoCommit] = ()
    removed: Sequence[RepoCommit] = ()
    repositories: tuple[str, ...] = ()
    failed: bool = False  # a source could not be read, so another try may say more


class _Restored(NamedTuple):
    """The recent deploys that replaced the inputs and settings which a later one has."""

    seqs: frozenset[int] = frozenset()
    failed: bool = False


class AnalysisBatch:
    """Judges one batch. `joins` and `past` must belong to no caller, so that they see every app."""

    def __init__(self, joins: Joins, ledger_joins: LedgerJoins, rules: Rules, now: int) -> None:
        self._joins, self._ledger_joins, self._rules, self._now = joins, ledger_joins, rules, now
        self._comparer = Comparer(joins, Batches())
        self._entries: dict[int, Entry] = {}

    async def run(self, due: Sequence[Entry]) -> list[Result]:
        changes = dict(zip(due, await asyncio.gather(*map(self._changes, due)), strict=True))
        since_by_app: dict[int, int] = {}
        for entry, found in changes.items():
            # A deploy cannot have had a commit that was made after it. A day allows for the committer's clock.
            made = [to_seconds(commit.committed_at) - DAY for commit in found.added]
            since = min([entry.at - self._rules.undo_seconds, *made])
            since_by_app[entry.app_id] = min(since, since_by_app.get(entry.app_id, since))
        earlier = await self._ledger_joins.ledger.read(
            partial(read_since, since_by_app=since_by_app, last_seq=due[-1].seq)
        )
        self._entries = {entry.seq: entry for entry in earlier}
        for entry, found in changes.items():
            self._entries[entry.seq] = entry if self._keeps(entry, found) else entry._replace(status=found.status)

        changing = [entry for entry, found in changes.items() if found.status is not AnalysisStatus.NO_CHANGE]
        restored = dict(zip(changing, await asyncio.gather(*map(self._restored, changing)), strict=True))
        return [self._result(entry, found, restored.get(entry, _Restored())) for entry, found in changes.items()]

    def unreadable(self, entry: Entry) -> Result:
        """Return the result for a deploy on which `run` failed. It will be tried again."""
        return self._result(entry, _Changes(AnalysisStatus.UNREADABLE, failed=True), _Restored())

    # What git says

    async def _changes(self, entry: Entry) -> _Changes:
        later = await self._ledger_joins.deploy(entry.seq)
        if later is None:
            return _Changes(AnalysisStatus.UNREADABLE, failed=True)  # This replica does not watch its plane.
        comparison = await self._ledger_joins.comparison(later)
        if comparison is None:
            # An app's first deploy has nothing to be compared with. For any other, what came before is not known.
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
        if changed.value is None or added.value is None:
            return _Changes(AnalysisStatus.UNREADABLE, repositories=repositories, failed=failed)
        return _Changes(AnalysisStatus.CHANGED, added.value, removed.value or (), repositories)

    async def _restored(self, entry: Entry) -> _Restored:
        replaced = {
            candidate.seq: before
            for candidate in self._recent(entry)
            if (before := self._entries.get(candidate.previous_seq or 0)) and before.state != candidate.state
        }
        same = {seq for seq, before in replaced.items() if before.state == entry.state}
        compared = [seq for seq in islice(replaced, MAX_REVERT_DEPTH) if seq not in same]
        answers = await asyncio.gather(*(self._compare(replaced[seq], entry) for seq in compared))
        same.update(seq for seq, answer in zip(compared, answers, strict=True) if answer.value is False)
        return _Restored(frozenset(same), any(answer.error for answer in answers))

    async def _compare(self, earlier: Entry, later: Entry) -> Compared[bool]:
        old, new = await asyncio.gather(self._ledger_joins.deploy(earlier.seq), self._ledger_joins.deploy(later.seq))
        return await self._comparer.changed(compare_deploys(old, new)) if old and new else Compared()

    # What follows from the deploys before

    def _before(self, entry: Entry) -> Iterator[Entry]:
        """Yield the app's earlier deploys that were read, newest first, up to one whose predecessor is unknown."""
        while earlier := self._entries.get(entry.previous_seq or 0):
            yield (entry := earlier)

    def _recent(self, entry: Entry) -> Iterator[Entry]:
        """Yield the deploys that changed something within --undo-seconds before this one, newest first."""
        for earlier in self._before(entry):
            if entry.at - earlier.at > self._rules.undo_seconds:
                return
            if earlier.status != AnalysisStatus.NO_CHANGE:
                yield earlier

    def _undone_by(self, entry: Entry, restored: frozenset[int]) -> int | None:
        """Choose the newest deploy that is still in effect, is no rollback itself, and whose work this one undid."""
        in_effect_before = entry.seq
        for earlier in self._recent(entry):
            if earlier.seq >= in_effect_before:
                continue
            if earlier.undoes_seq:
                in_effect_before = earlier.undoes_seq
            elif earlier.rollback_of is None and earlier.seq in restored:
                return earlier.seq
        return None

    def _keeps(self, entry: Entry, changes: _Changes) -> bool:
        """Tell whether the stored judgement stands, because it was read once and cannot be read now."""
        return changes.status is AnalysisStatus.UNREADABLE and entry.status in (
            AnalysisStatus.CHANGED,
            AnalysisStatus.NO_CHANGE,
        )

    def _result(self, entry: Entry, changes: _Changes, restored: _Restored) -> Result:
        """Call it for the deploys of an app in their order, since each result is used for the next."""
        delay = min(_FIRST_RETRY_SECONDS * 4 ** min(entry.attempts, 10), _LAST_RETRY_SECONDS)
        retry_at = self._now + delay if changes.failed or restored.failed else None
        if self._keeps(entry, changes):
            return Result(entry, None, retry_at)
        change_seq = None
        if changes.status is AnalysisStatus.NO_CHANGE and (previous := next(self._before(entry), None)):
            change_seq = previous.change_seq or previous.seq
        # A commit that an earlier deploy removed had been brought too, though perhaps by the app's first deploy.
        brought = {id for earlier in self._before(entry) for id in earlier.commits} if changes.added else set()
        first_brought = [commit for commit in changes.added if _short_id(commit) not in brought]
        lead_times = tuple(_lead_time(commit, entry) for commit in first_brought)
        analysis = DeployAnalysis(
            status=changes.status,
            change_seq=change_seq,
            undoes_seq=self._undone_by(entry, restored.seqs),
            lead_times=lead_times if changes.status is AnalysisStatus.CHANGED else (),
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


def _short_id(commit: RepoCommit) -> bytes:
    return bytes.fromhex(commit.sha)[:COMMIT_BYTES]


def _lead_time(commit: RepoCommit, entry: Entry) -> int:
    return max(0, entry.at - to_seconds(commit.committed_at))


def _repositories(comparison: Comparison, inputs: Sequence[Inputs]) -> tuple[str, ...]:
    """List the repositories that `--strict-values` would ask of a caller who compared the two deploys."""
    urls = {part.tree.repo_url for each in inputs for part in each.repositories}
    for state in (comparison.earlier, comparison.later):
        urls.update(pinned.source.repo_url for pinned in state.sources)
        if state.app.hydrator:
            urls.add(state.app.hydrator.dry_source.repo_url)
    return tuple(sorted(map(without_credentials, urls)))
