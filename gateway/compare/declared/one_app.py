"""Finds the commits that edited an Application between two of its states."""

from dataclasses import dataclass, field
from typing import Any

from gateway.compare.declared.history import MAX_COMMITS, Branch, Reading, history_of
from gateway.compare.declared.locating import Followed, Moment, commits_since, counterpart_of, locate
from gateway.compare.declared.records import Declarer, NotTraceable, Version
from gateway.compare.edits import Edit
from gateway.joins.git_history import GitHistory
from gateway.values.diff import differences

MAX_DECLARERS = 4  # above one app. An app may be its own parent.


@dataclass
class Trace:
    """Gathers the edits of one declarer after another, from the nearest up."""

    git: GitHistory
    is_recent: bool  # Argo CD may have acted on a commit that the gateway has not yet seen
    added: list[Edit] = field(default_factory=list)
    removed: list[Edit] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)  # why edits may be missing

    async def follow(
        self, declarer: Declarer, earlier: Moment, later: Moment, effect: Reading | None = None, depth: int = 1
    ) -> None:
        """Add the commits by which a declarer took its object from one moment's settings to the other's.

        Above the nearest declarer, `effect` gives the app's own settings for a version, and only changes of them count.
        """
        followed = Followed(declarer, [path for path, _, _ in differences(earlier.settings, later.settings)])
        new, is_certain = await locate(self.git, followed, later, earlier)
        if self.is_recent and not await followed.are_given_by(new, later.settings) and await declarer.refresh():
            new, is_certain = await locate(self.git, followed, later, earlier)
        await self._note_gaps(declarer, new, "later", is_certain)
        followed = await followed.narrowed_to(new, later.settings)
        if not followed.paths:
            return
        old, is_certain = await locate(self.git, followed, earlier)
        await self._note_gaps(declarer, old, "earlier", is_certain)
        read = effect or followed.read
        added = await self._edits(declarer, new, old, read)
        removed = await self._edits(declarer, old, new, read)
        # After a branch was merged into another and fast-forwarded, one commit can be on both lines.
        on_both = {edit.sha for edit in added} & {edit.sha for edit in removed}
        self.added += (edit for edit in added if edit.sha not in on_both)
        self.removed += (edit for edit in removed if edit.sha not in on_both)

        async def read_through(upper: Version) -> Any:
            spec = await upper.declared()
            return None if spec is None else await read(await new.with_spec(spec, old))

        if old.settings != new.settings and (upper := declarer.own_declarer()):
            if depth == MAX_DECLARERS:
                raise NotTraceable(f"only {MAX_DECLARERS} levels of parents are searched")
            moments = earlier._replace(settings=old.settings), later._replace(settings=new.settings)
            await self.follow(upper, *moments, read_through, depth + 1)

    async def _note_gaps(self, declarer: Declarer, version: Version, state: str, is_certain: bool) -> None:
        if not is_certain:
            self.gaps.append(f"the history of {declarer.label} does not reach back to the {state} state")
        elif not declarer.keeps_history and not await _had_its_files(self.git, version):
            self.gaps.append(f"{declarer.label} did not declare it in the same files at the {state} state")

    async def _edits(self, declarer: Declarer, version: Version, other: Version, read: Reading) -> list[Edit]:
        """List the edits among the commits that only `version` has."""
        edits: list[Edit] = []
        for track in await version.tracks():
            if counterpart_of(track, await other.tracks()) is None:
                continue  # Its own settings name another repository, and the edit of those is the one that counts.
            commits, history = await commits_since(self.git, track, other), await history_of(self.git, track)
            if history.is_cut and commits and len(commits) == len(history.commits):
                self.gaps.append(f"only the newest {MAX_COMMITS:,} commits of {declarer.label} are searched")
            branch = Branch(version, track, commits, read)
            async for change in branch.changes():
                edits += await branch.edits(self.git, change)
                self.gaps += (f"{declarer.label} does not render at {each.sha[:8]}" for each in change.skipped)
            if not await branch.has_readable_start():
                self.gaps.append(f"{declarer.label} does not render before {commits[-1].sha[:8]}")
        return edits


async def _had_its_files(git: GitHistory, version: Version) -> bool:
    """Tell whether a set declared the app, and any of the files that make its row today existed by then."""
    histories = [await history_of(git, track) for track in await version.tracks()]
    return await version.declared() is not None and all(history.commits for history in histories)
