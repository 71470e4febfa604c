"""The one door to git. Content is cached by commit, for good; only heads are polled."""

import asyncio
import logging
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, TypeVar, cast

from cachetools import LRUCache

from gateway.errors import Forbidden, GatewayError, SourceUnavailable
from gateway.model.installation import Installation
from gateway.runtime.cache import MISS
from gateway.runtime.yielding import LoopYielder
from gateway.sources.git import objects
from gateway.sources.git.disk import DiskCache
from gateway.sources.git.github import AppTokens
from gateway.sources.git.heads import Heads
from gateway.sources.git.options import GitOptions
from gateway.sources.git.processes import Job, Runner
from gateway.sources.git.records import Commit, File, FolderListing, Head, is_commit_id, is_full_id
from gateway.sources.git.remotes import Remote, Remotes
from gateway.sources.git.repositories import (
    LISTING_SECONDS,
    CommitGone,
    FetchedRepository,
    GitResources,
    Mirror,
    Repository,
)
from gateway.sources.git.revisions import resolve

log = logging.getLogger(__name__)
V = TypeVar("V")
CacheKey = tuple[str, ...]  # one or more commit ids, then perhaps a path

_ENTRY_BYTES = 600  # a key, its place in the cache and the record around the content
_LISTED_FILE_BYTES = 250


def _size_in_bytes(value: object) -> int:
    if isinstance(value, File):
        return _ENTRY_BYTES + len(value.content)
    if isinstance(value, Commit):
        return _ENTRY_BYTES + len(value.message)
    return _ENTRY_BYTES + (len(value) * _LISTED_FILE_BYTES if isinstance(value, dict) else 0)


@dataclass
class _Tracked:
    repository: Repository
    heads: Heads
    used_at: float = 0
    reading: asyncio.Lock = field(default_factory=asyncio.Lock)


class GitStore:
    def __init__(self, options: GitOptions) -> None:
        self._options = options
        self._remotes = Remotes(options)
        self._tracked: dict[Remote, _Tracked] = {}
        self._kept: LRUCache[Hashable, Any] = LRUCache(options.max_memory_bytes, _size_in_bytes)
        self._listeners: list[Callable[[], None]] = []

    async def __aenter__(self) -> Self:
        options = self._options
        disk = await asyncio.to_thread(DiskCache, options.cache_dir, options.max_disk_bytes)
        runner = Runner(options.timeout_seconds)
        runner.held = (disk.lock,)
        self._resources = GitResources(options, runner, disk, AppTokens(min(options.timeout_seconds, LISTING_SECONDS)))
        self._resources.spawn(self._forget_idle())
        return self

    async def __aexit__(self, *_: object) -> None:
        while tasks := list(self._resources.tasks):
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
        self._resources.runner.close()
        await asyncio.to_thread(self._resources.disk.close)

    def remote(self, url: str, project: str, installation: Installation) -> Remote:
        """`url` is as written. Raises Forbidden, or SourceUnavailable if the projects are unknown."""
        return self._remotes.get(url, project, installation)

    async def head(self, remote: Remote, revision: str | None) -> Head:
        """Raises SourceUnavailable. A full commit id is taken at its word, as in Argo CD."""
        if head := self.known_head(remote, revision):
            return head
        revision, tracked = revision or "HEAD", self._track(remote)
        if head := await tracked.heads.get(revision):
            return head
        if not is_commit_id(revision):
            raise SourceUnavailable(f"{remote.url} has no branch or tag that matches {revision[:100]!r}")
        return Head(await self._one(remote, "id", (revision,), lambda job, commit: commit), is_branch=False)

    async def current_head(self, remote: Remote, revision: str | None) -> Head | None:
        """Ask the remote what a revision stands for at this moment. None if it has no such ref, range or commit.

        Raises SourceUnavailable if the remote cannot be read. Raises Forbidden if a mirror stands in for it, since a
        mirror may be out of date and its remote is never contacted.
        """
        if isinstance(remote.origin, Path):
            raise Forbidden(f"repository {remote.url} is not contacted: a --git-mirror stands in for it")
        revision, repository = revision or "HEAD", self._track(remote).repository
        refs = await repository.refs()
        if is_full_id(revision):
            revision = revision.lower()
            if revision in refs.values():
                return Head(revision, is_branch=False)
        elif head := await asyncio.to_thread(resolve, refs, revision):
            return head
        if not is_commit_id(revision):
            return None
        repository.forget_missing(revision)
        try:
            return Head(await self._one(remote, "id", (revision,), lambda job, commit: commit), is_branch=False)
        except CommitGone:
            return None

    def known_head(self, remote: Remote, revision: str | None) -> Head | None:
        """None if it is not known, or no longer fresh."""
        if revision and len(revision) == 40 and is_full_id(revision):
            return Head(revision.lower(), is_branch=False)
        tracked = self._tracked.get(remote)
        return tracked.heads.known(revision or "HEAD") if tracked else None

    def saw_commit(self, remote: Remote, commit: str) -> None:
        """An app reported this commit. If it is news, the heads are unknown until they have been polled again."""
        if (tracked := self._tracked.get(remote)) and is_full_id(commit):
            tracked.heads.saw(commit)

    def on_heads_moved(self, listener: Callable[[], None]) -> None:
        """Called after a head that was asked for moves, and when polling starts to fail, recovers or stops."""
        self._listeners.append(listener)

    async def list_files(self, remote: Remote, commit: str) -> FolderListing:
        """List every file, symlink and submodule of a commit."""
        return await self._one(remote, "listing", (commit,), objects.list_files)

    async def is_ancestor(self, remote: Remote, older: str, newer: str) -> bool:
        """A commit is its own ancestor."""
        return await self._one(remote, "ancestry", (older, newer), objects.is_ancestor)

    async def read_files(self, remote: Remote, wanted: Sequence[tuple[str, str]]) -> list[objects.FileResult]:
        """For each commit and path from the root: the file, None if there is no such file, or why it is not read."""
        return await self._at_paths(remote, "file", wanted, objects.read_files)

    async def list_folders(self, remote: Remote, wanted: Sequence[tuple[str, str]]) -> list[objects.FolderResult]:
        """For each commit and folder: the blob id of every file below it, by path from it. None behind a symlink."""
        return await self._at_paths(remote, "folder", wanted, objects.list_folders)

    async def _at_paths(
        self, remote: Remote, kind: str, wanted: Sequence[CacheKey], work: Callable[..., Mapping[Any, V | GatewayError]]
    ) -> list[V | GatewayError]:
        def read(job: Job, questions: list[CacheKey]) -> list[V | GatewayError]:
            found = work(job, remote.url, questions)
            return [found[question] for question in questions]

        return await self._many(remote, kind, wanted, read)

    async def read_commits(self, remote: Remote, shas: Sequence[str]) -> list[Commit | GatewayError]:
        def read(job: Job, questions: list[CacheKey]) -> list[Commit | GatewayError]:
            commits = objects.read_commits(job, remote.url, {sha for (sha,) in questions})
            return [commits[sha] for (sha,) in questions]

        return await self._many(remote, "commit", [(sha,) for sha in shas], read)

    async def _one(self, remote: Remote, kind: str, commits: CacheKey, work: Callable[..., V]) -> V:
        def read(job: Job, questions: list[CacheKey]) -> list[V]:
            return [work(job, *questions[0])]

        (result,) = await self._many(remote, kind, [commits], read, commits_each=len(commits))
        if isinstance(result, GatewayError):
            raise type(result)(*result.args)
        return result

    async def _many(
        self,
        remote: Remote,
        kind: str,
        questions: Sequence[CacheKey],
        read: Callable[[Job, list[CacheKey]], Sequence[V | GatewayError]],
        commits_each: int = 1,
    ) -> list[V | GatewayError]:
        """Answer from memory, and the rest with one job, in which `read` gets full ids of commits that are present."""
        answers: dict[CacheKey, V | GatewayError] = {}
        yielder = LoopYielder()

        async def recall(asked: Sequence[CacheKey]) -> list[CacheKey]:
            unanswered: dict[CacheKey, None] = {}
            for question in asked:
                if (answer := self._kept.get((remote, kind, question), MISS)) is MISS:
                    unanswered[question] = None
                else:
                    answers[question] = answer
                await yielder.yield_if_due()
            return list(unanswered)

        async def look_up(asked: list[CacheKey]) -> None:
            tracked = self._track(remote)
            async with tracked.repository.open() as clone:
                found = await tracked.repository.find(clone, {name for each in asked for name in each[:commits_each]})
                async with tracked.reading:  # Those who ask the same at once find it in memory when their turn comes.
                    readable: dict[CacheKey, CacheKey] = {}
                    for question in await recall(asked):
                        commits = [found[name] for name in question[:commits_each]]
                        if failure := next((commit for commit in commits if not isinstance(commit, str)), None):
                            answers[question] = failure
                        else:
                            readable[question] = (*cast(list[str], commits), *question[commits_each:])
                        await yielder.yield_if_due()
                    if not readable:
                        return
                    results: Sequence[V | GatewayError]
                    try:
                        results = await tracked.repository.read(clone, lambda job: read(job, list(readable.values())))
                    except SourceUnavailable as error:
                        results = [error.with_traceback(None)] * len(readable)
                    for question, result in zip(readable, results, strict=True):
                        answers[question] = result
                        if not isinstance(result, SourceUnavailable) and _size_in_bytes(result) <= self._kept.maxsize:
                            self._kept[remote, kind, question] = result
                        await yielder.yield_if_due()

        if unanswered := await recall(questions):
            await asyncio.shield(self._resources.spawn(look_up(unanswered)))
        return [answers[question] for question in questions]

    def _track(self, remote: Remote) -> _Tracked:
        if (tracked := self._tracked.get(remote)) is None:
            origin, resources = remote.origin, self._resources
            repository = (
                Mirror(remote.url, origin, resources)
                if isinstance(origin, Path)
                else FetchedRepository(origin, resources)
            )
            tracked = self._tracked[remote] = _Tracked(repository, Heads(repository, resources, self._tell_listeners))
        tracked.used_at = time.monotonic()
        return tracked

    def _tell_listeners(self) -> None:
        for listener in self._listeners:
            try:
                listener()
            except Exception:
                log.exception("a listener for moved heads failed")

    async def _forget_idle(self) -> None:
        idle_seconds = self._options.idle_seconds
        while True:
            await asyncio.sleep(idle_seconds)
            for remote, tracked in list(self._tracked.items()):
                if not tracked.heads.polling and time.monotonic() > tracked.used_at + idle_seconds:
                    del self._tracked[remote]
