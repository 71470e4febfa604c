"""Reads what git knows of one commit. All the apps of an operation share the answers, and git's processes."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

from gateway.errors import GatewayError
from gateway.joins.git_history import GitHistory
from gateway.model.sources import Source
from gateway.render.inputs.paths import ChangedPaths
from gateway.runtime.batches import Batches
from gateway.sources.git import CommitGone, CommitRange, Remote


class Change(NamedTuple):
    """A commit as one repository has it. A merge is compared with its first parent, the branch that it went into."""

    remote: Remote
    commit: str
    parent: str | None
    paths: ChangedPaths


class CommitReader:
    def __init__(self, git: GitHistory, batches: Batches, commit: str) -> None:
        self._git, self._batches, self.commit = git, batches, commit

    def change(self, remote: Remote) -> asyncio.Future[Change | None]:
        """Return what the commit changed, or None if the repository lacks it."""
        return self._load("change", remote, self._changes, remote)

    async def is_in(self, change: Change, revision: str) -> bool:
        """Tell whether a revision descends from the commit. One that a force push has removed does not."""
        read = partial(self._git.are_ancestors, change.remote)
        try:
            return bool(await self._load("ancestry", change.remote, read, (change.commit, revision)))
        except CommitGone:
            return False

    async def is_tracked_by(self, change: Change, source: Source) -> bool:
        """Tell whether the head of the source's `targetRevision` has the commit, so that a sync would bring it."""
        head = await self._git.head(change.remote, source.target_revision, source.tag_prefix)
        return await self.is_in(change, head.commit)

    async def differing_paths(self, change: Change, earlier: str, later: str, paths: tuple[str, ...]) -> set[str]:
        read = partial(self._git.changed_files, change.remote)
        return {path for path, _ in await self._load("files", change.remote, read, CommitRange(earlier, later, paths))}

    def _load(
        self, name: str, remote: Remote, read: Callable[[list[Any]], Awaitable[Sequence[Any]]], key: Hashable
    ) -> asyncio.Future[Any]:
        return self._batches.load((self, name, remote), read, key, remember=True)

    async def _changes(self, remotes: list[Remote]) -> list[Change | GatewayError | None]:
        return [await self._read_change(remote) for remote in remotes]

    async def _read_change(self, remote: Remote) -> Change | GatewayError | None:
        full_id = await self._git.find_commit(remote, self.commit)
        if full_id is None:
            return None
        self._git.saw_commit(remote, full_id)  # It may have been pushed since the last poll.
        (commit,) = await self._git.read_commits(remote, [full_id])
        if isinstance(commit, GatewayError):
            return commit
        if commit.first_parent is None:
            return Change(remote, full_id, None, ChangedPaths([""]))
        (files,) = await self._git.changed_files(remote, [CommitRange(commit.first_parent, full_id, ("",))])
        if isinstance(files, GatewayError):
            return files
        return Change(remote, full_id, commit.first_parent, ChangedPaths.of(files))
