"""Finds the commits of a branch at which something that a declarer renders changed, without rendering every commit."""

from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Sequence
from typing import Any, NamedTuple

from gateway.compare.declared.records import NotTraceable, Track, Version
from gateway.compare.edits import Edit, edits_of, required
from gateway.errors import InvalidSourceData
from gateway.formats.json import json_equal
from gateway.joins.git_history import GitHistory
from gateway.sources.git import BranchCommit, HistoryRequest, PathHistory

MAX_COMMITS = 2_000  # to a declarer's inputs
MAX_RENDERINGS = 100  # for one search of one branch

# Gives what is followed, as JSON. It is None where the object is not declared. Raises InvalidSourceData.
Reading = Callable[[Version], Awaitable[Any]]


class Change(NamedTuple):
    commit: BranchCommit
    before: Any
    after: Any
    earlier_commit: str | None  # at which `before` was read
    skipped: Sequence[BranchCommit]  # those just before `commit` that do not render, and may have made the change


async def history_of(git: GitHistory, track: Track) -> PathHistory:
    request = HistoryRequest(track.commit, track.location.paths, MAX_COMMITS)
    return required((await git.path_histories(track.location.remote, [request]))[0])


async def rewound(git: GitHistory, version: Version, seconds: float) -> Version:
    """Return the version at the commits that its branches had at that second, or else at the oldest known."""
    for track in await version.tracks():
        commits = (await history_of(git, track)).commits
        if commits and commits[0].seconds > seconds:
            oldest = commits[-1].parent or commits[-1].sha
            version = version.at(track, next((each.sha for each in commits if each.seconds <= seconds), oldest))
    return version


class Branch:
    """Consecutive commits of one track, newest first."""

    def __init__(self, version: Version, track: Track, commits: Sequence[BranchCommit], read: Reading) -> None:
        self._version, self._track, self._commits, self._read = version, track, commits, read
        self._shas = [*(each.sha for each in commits), commits[-1].parent] if commits else []
        self._values: dict[str | None, Any] = {None: None}  # by commit; before a root commit, nothing is declared

    async def changes(self) -> AsyncGenerator[Change, None]:
        """Yield the changes, newest first. One that was undone again between two renderings is missed."""
        newer, position = None, 0
        while position < len(self._shas):
            if await self._renders(position):
                if newer is not None:
                    async for change in self._bisect(newer, position):
                        yield change
                newer, position = position, max(position + 1, min(position * 2, len(self._commits)))
            else:
                position += 1

    async def has_readable_start(self) -> bool:
        """Tell whether the declarer renders just before the oldest commit, without which changes may be missed."""
        return not self._shas or await self._renders(len(self._commits))

    async def edits(self, git: GitHistory, change: Change) -> list[Edit]:
        async def is_edit(parent: str, commit: str) -> bool:
            before, after = await self._value(parent), await self._value(commit)
            return not isinstance(after, InvalidSourceData) and not json_equal(before, after)

        return await edits_of(git, self._track.location, change.commit, is_edit)

    async def _bisect(self, newer: int, older: int) -> AsyncIterator[Change]:
        after, before = self._values[self._shas[newer]], self._values[self._shas[older]]
        if json_equal(after, before):
            return
        for middle in sorted(range(newer + 1, older), key=lambda each: abs(2 * each - newer - older)):
            if await self._renders(middle):
                for half in ((newer, middle), (middle, older)):
                    async for change in self._bisect(*half):
                        yield change
                return
        yield Change(self._commits[newer], before, after, self._shas[older], self._commits[newer + 1 : older])

    async def _renders(self, position: int) -> bool:
        return not isinstance(await self._value(self._shas[position]), InvalidSourceData)

    async def _value(self, commit: str | None) -> Any:
        if commit is not None and commit not in self._values:
            if len(self._values) > MAX_RENDERINGS:
                raise NotTraceable(f"that takes over {MAX_RENDERINGS} renderings")
            try:
                self._values[commit] = await self._read(self._version.at(self._track, commit))
            except InvalidSourceData as error:
                self._values[commit] = error.with_traceback(None)
        return self._values[commit]
