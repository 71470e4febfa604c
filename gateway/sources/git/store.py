"""The entry point for reading git. A commit never changes, so content is cached by commit and only heads are polled."""

import asyncio
import copy
import logging
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

from cachetools import LRUCache

from gateway.errors import Forbidden, GatewayError
from gateway.model.installation import Installation
from gateway.runtime.cache import BatchCache
from gateway.runtime.tasks import BackgroundTasks
from gateway.sources.git import objects, tree_walks
from gateway.sources.git.disk import DiskCache
from gateway.sources.git.fetching import LISTING_SECONDS, FetchedRepository
from gateway.sources.git.github import AppTokens
from gateway.sources.git.heads import Heads
from gateway.sources.git.mirror import Mirror
from gateway.sources.git.options import GitOptions
from gateway.sources.git.probes import Probe, Probes
from gateway.sources.git.processes import Runner
from gateway.sources.git.proposals import ProposalRepository, Proposals
from gateway.sources.git.ranges.ancestry import read_ancestry, read_known_ancestry
from gateway.sources.git.ranges.commits import read_range_commits
from gateway.sources.git.ranges.files import read_file_changes
from gateway.sources.git.ranges.history import read_path_histories
from gateway.sources.git.ranges.records import CommitRange, FileChange, HistoryRequest, PathHistory, RangeCommits
from gateway.sources.git.records import (
    Commit,
    File,
    FolderListing,
    Head,
    Merge,
    NotReadYet,
    ResolvedPath,
    RevisionNotFound,
    is_commit_id,
    is_full_id,
)
from gateway.sources.git.remotes import Remote, Remotes
from gateway.sources.git.repositories import (
    BatchRead,
    CommitGone,
    GitResources,
    Repository,
    Request,
)

log = logging.getLogger(__name__)
V = TypeVar("V")

_ENTRY_BYTES = 600  # a key, its place in the cache and the record around the content
_RANGE_BYTES = 2_000  # an entry whose key also holds a range's paths, of which there are about 15
_LISTED_FILE_BYTES = 250


def _size_in_bytes(value: object) -> int:
    if value is None or isinstance(value, ResolvedPath):  # by far the most common
        return _ENTRY_BYTES
    if isinstance(value, File):
        return _ENTRY_BYTES + len(value.content)
    if isinstance(value, Commit):
        return _ENTRY_BYTES + len(value.message)
    if isinstance(value, RangeCommits):
        return (
            _RANGE_BYTES + sum(1 + len(commit.paths) for commit in (*value.added, *value.removed)) * _LISTED_FILE_BYTES
        )
    if isinstance(value, PathHistory):
        return _RANGE_BYTES + len(value.commits) * _LISTED_FILE_BYTES
    if isinstance(value, tuple):  # of changed files
        return _RANGE_BYTES + len(value) * _LISTED_FILE_BYTES
    return _ENTRY_BYTES + (len(value) * _LISTED_FILE_BYTES if isinstance(value, dict) else 0)


class _ReadKind(NamedTuple):
    """What the requests of one batch have in common."""

    remote: Remote
    read: BatchRead[object]
    commits_each: int  # how many items at the start of a request are commit ids


class _CacheKey(NamedTuple):
    kind: _ReadKind
    request: Request


@dataclass
class _Tracked:
    """The state of a remote that has been used recently."""

    repository: Repository
    heads: Heads
    used_at: float = 0
    with_proposals: ProposalRepository | None = None


class GitStore:
    """Reads heads, commits and files. Enter it with `async with` before any call but `remote`."""

    def __init__(self, options: GitOptions, parent_tasks: BackgroundTasks | None = None) -> None:
        self._options = options
        self._tasks = BackgroundTasks(parent_tasks)
        self._remotes = Remotes(options)
        self._tracked: dict[Remote, _Tracked] = {}
        self._results = self._new_cache(options.max_memory_bytes)
        self._listeners: list[Callable[[], None]] = []
        self._proposals = Proposals()
        self._reads_proposals = False

    def _new_cache(self, max_bytes: int) -> BatchCache[_CacheKey, Any]:
        return BatchCache(self._load, LRUCache(max_bytes, _size_in_bytes), lambda key: key.kind)

    @asynccontextmanager
    async def with_own_cache(self, max_bytes: int, *, reads_proposals: bool = False) -> AsyncIterator[Self]:
        """Give a store that shares this one's clones and heads, but keeps what it reads apart.

        Only one that `reads_proposals` can read the commits that `merge` gives.
        """
        store = copy.copy(self)
        store._reads_proposals = reads_proposals
        store._results = store._new_cache(max_bytes)
        try:
            yield store
        finally:
            await store._results.close()

    async def __aenter__(self) -> Self:
        options = self._options
        disk = await asyncio.to_thread(DiskCache, options.cache_dir, options.max_disk_bytes)
        runner = Runner(options.timeout_seconds)
        runner.held = (disk.lock,)
        tokens = AppTokens(min(options.timeout_seconds, LISTING_SECONDS))
        self._resources = GitResources(options, runner, disk, tokens, self._tasks)
        self._probes = Probes(self._resources)
        self._tasks.start("forgetting idle repositories", self._forget_idle())
        self._tasks.start("stopping idle git processes", self._resources.kept_processes.sweep_forever())
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._results.close()
        await self._tasks.close()
        self._resources.runner.close()
        await asyncio.to_thread(self._resources.kept_processes.close)
        await asyncio.to_thread(self._resources.disk.close)

    def remote(self, url: str, project: str, installation: Installation) -> Remote:
        """Decide whether a project may read `url`, as a resource writes it, and with which credentials.

        Raises Forbidden if it may not, and SourceUnavailable if the projects are unknown.
        """
        return self._remotes.get(url, project, installation)

    async def require_argocd_access(
        self, url: str, project: str, installation: Installation, base_of: str | None = None
    ) -> None:
        """Raise Forbidden unless the remote lets in what Argo CD has for it: a Secret, or no credentials at all.

        Raises SourceUnavailable if the remote cannot be asked. For `base_of`, see `Remotes.argocd_credentials`.
        """
        if isinstance(self.remote(url, project, installation).origin, Path) and not installation.in_cluster:
            return  # The operator supplied both the apps and the mirror, and there is no Argo CD.
        credentials = self._remotes.argocd_credentials(url, project, installation, base_of)
        await self._probes.require_success(Probe(credentials, is_isolated=True))

    async def is_git_remote(self, url: str, project: str, installation: Installation) -> bool:
        """Tell whether `url` is known to be a git repository: it has a mirror, or it lets the gateway in as one."""
        try:
            origin = self.remote(url, project, installation).origin
            if not isinstance(origin, Path):
                await self._probes.require_success(Probe(origin, is_isolated=False))
        except GatewayError:
            return False
        return True

    async def head(self, remote: Remote, revision: str | None, tag_prefix: str | None = None) -> Head:
        """Resolve a revision by the last poll. Raises SourceUnavailable. As in Argo CD, a full id is not checked."""
        if head := self.known_head(remote, revision, tag_prefix):
            return head
        revision, tracked = revision or "HEAD", self._track(remote)
        if head := await tracked.heads.get((revision, tag_prefix or "")):
            return head
        if not is_commit_id(revision):
            among = f" with the tagPrefix {tag_prefix[:100]!r}" if tag_prefix else ""
            raise RevisionNotFound(f"{remote.url} has no branch or tag that matches {revision[:100]!r}{among}")
        return Head(await self._read_one(remote, objects.full_ids, revision), is_branch=False)

    async def current_head(self, remote: Remote, revision: str | None, tag_prefix: str | None = None) -> Head | None:
        """Ask the remote what a revision stands for at this moment. None if it has no such ref, range or commit.

        Raises SourceUnavailable if the remote cannot be read. Raises Forbidden if a mirror stands in for it, since a
        mirror may be out of date and its remote is never contacted.
        """
        if isinstance(remote.origin, Path):
            raise Forbidden(f"repository {remote.url} is not contacted: a --git-mirror stands in for it")
        revision, tracked = revision or "HEAD", self._track(remote)
        if head := await tracked.heads.get_afresh((revision, tag_prefix or "")):
            return head
        if not is_commit_id(revision):
            return None
        tracked.repository.forget_missing(revision)
        try:
            return Head(await self._read_one(remote, objects.full_ids, revision), is_branch=False)
        except CommitGone:
            return None

    async def merge(self, remote: Remote, revision: str, base: str | None) -> Merge:
        """Merge a revision into a branch, by default HEAD's. Neither the remote nor a mirror is changed."""
        return await self._with_proposals(remote).merge(revision, base)

    def known_head(self, remote: Remote, revision: str | None, tag_prefix: str | None = None) -> Head | None:
        """Resolve a revision without waiting. None if its head is not known, or no longer fresh."""
        if revision and len(revision) == 40 and is_full_id(revision):
            return Head(revision.lower(), is_branch=False)
        tracked = self._tracked.get(remote)
        return tracked.heads.known((revision or "HEAD", tag_prefix or "")) if tracked else None

    def saw_commit(self, remote: Remote, commit: str) -> None:
        """Note that an app reported this commit. If it is new, the heads are unknown until the next poll."""
        if (tracked := self._tracked.get(remote)) and is_full_id(commit):
            tracked.heads.saw(commit)

    def on_heads_moved(self, listener: Callable[[], None]) -> None:
        """Call `listener` when a head that was asked for moves, and when polling fails, recovers or stops."""
        self._listeners.append(listener)

    async def list_files(self, remote: Remote, commit: str) -> FolderListing:
        """List every file, symlink and submodule of a commit."""
        return await self._read_one(remote, tree_walks.list_files, commit)

    async def are_ancestors(self, remote: Remote, pairs: Sequence[tuple[str, str]]) -> list[bool | GatewayError]:
        """For each older and newer commit, tell whether the newer has the older. A commit is its own ancestor."""
        return await self._read_many(remote, read_ancestry, pairs, commits_each=2)

    async def have_head(self, remote: Remote, head: str, commits: Sequence[str]) -> list[bool | GatewayError]:
        """Tell which commits have a branch's head. Even a shallow mirror can, since it has what is newer than that."""
        return await self._read_many(remote, read_known_ancestry, [(head, each) for each in commits], commits_each=2)

    async def full_ids(self, remote: Remote, commits: Sequence[str]) -> list[str | GatewayError]:
        """For each commit, fetched if need be, return its full id or why it is missing."""
        return await self._read_many(remote, objects.full_ids, [(commit,) for commit in commits])

    async def find_commit(self, remote: Remote, prefix: str) -> str | None:
        """Return the full id of the commit whose id starts with `prefix`, or None if no branch or tag has one.

        Raises Ambiguous if several do, and SourceUnavailable if the remote is needed and cannot be read.
        """
        tracked = self._track(remote)
        if not is_commit_id(prefix) and (head := await tracked.heads.get(("HEAD", ""))):
            # So few digits may fit an old commit as well as a new one that has not been fetched yet.
            await self._read_one(remote, objects.full_ids, head.commit)
        return await tracked.repository.find_commit(prefix)

    async def read_files(self, remote: Remote, wanted: Sequence[tuple[str, str]]) -> list[tree_walks.FileResult]:
        """For each commit and path from the root, return the file, None if there is none, or why it is not read."""
        results = await self.read_some_files(remote, wanted)
        while postponed := [index for index, result in enumerate(results) if isinstance(result, NotReadYet)]:
            sizes = {result.blob: len(result.content) for result in results if isinstance(result, File)}
            if sum(sizes.values()) > objects.MAX_BATCH_BYTES:
                break
            found = await self.read_some_files(remote, [wanted[index] for index in postponed])
            for index, result in zip(postponed, found, strict=True):
                results[index] = result
        return results

    async def read_some_files(self, remote: Remote, wanted: Sequence[tuple[str, str]]) -> list[tree_walks.FileResult]:
        """Do as `read_files`, but give NotReadYet for the large files that come after the first few megabytes."""
        return await self._read_many(remote, tree_walks.read_files, wanted)

    async def list_folders(self, remote: Remote, wanted: Sequence[tuple[str, str]]) -> list[tree_walks.FolderResult]:
        """For each commit and folder, list what is below it. The result is None for a folder behind a symlink."""
        return await self._read_many(remote, tree_walks.list_folders, wanted)

    async def resolve_paths(
        self, remote: Remote, wanted: Sequence[tuple[str, str]]
    ) -> list[ResolvedPath | GatewayError]:
        """For each commit and path, follow the symlinks and tell what is there. No file's content is read."""
        return await self._read_many(remote, tree_walks.resolve_paths, wanted)

    async def may_have_names(self, remote: Remote, wanted: Sequence[tuple[str, str, str]]) -> list[bool | GatewayError]:
        """For each commit, folder and prefix, tell whether a name directly in the folder may start with the prefix.

        It is False only for a folder that exists, and is behind no symlink.
        """
        return await self._read_many(remote, tree_walks.search_names, wanted)

    async def read_commits(self, remote: Remote, shas: Sequence[str]) -> list[Commit | GatewayError]:
        """For each id, return the commit or why it is not read."""
        return await self._read_many(remote, objects.read_commits, [(sha,) for sha in shas])

    async def range_commits(self, remote: Remote, ranges: Sequence[CommitRange]) -> list[RangeCommits | GatewayError]:
        """For each range, return the commits that only one side has and that touch its paths.

        A range's error is CommitGone if a force-push removed a side, and UnrelatedHistories if they share no ancestor.
        """
        return await self._read_many(remote, read_range_commits, ranges, commits_each=2)

    async def changed_files(
        self, remote: Remote, ranges: Sequence[CommitRange]
    ) -> list[tuple[FileChange, ...] | GatewayError]:
        """For each range, return the files under its paths that differ, by path. The commits need not be related."""
        return await self._read_many(remote, read_file_changes, ranges, commits_each=2)

    async def path_histories(
        self, remote: Remote, wanted: Sequence[HistoryRequest]
    ) -> list[PathHistory | GatewayError]:
        """For each request, return the commits at which its paths changed on the branch. Each takes one process."""
        return await self._read_many(remote, read_path_histories, wanted)

    async def _read_one(self, remote: Remote, read: BatchRead[V], *commits: str) -> V:
        (result,) = await self._read_many(remote, read, [commits], commits_each=len(commits))
        if isinstance(result, GatewayError):
            raise type(result)(*result.args)
        return result

    async def _read_many(
        self, remote: Remote, read: BatchRead[V], requests: Sequence[Request], commits_each: int = 1
    ) -> list[V | GatewayError]:
        """Serve requests from memory, and the rest with one call of `read`."""
        kind = _ReadKind(remote, read, commits_each)
        return await self._results.get_many(_CacheKey(kind, request) for request in requests)

    async def _load(self, keys: list[_CacheKey]) -> list[object]:
        remote, read, commits_each = keys[0].kind
        repository = self._with_proposals(remote) if self._reads_proposals else self._track(remote).repository
        return await repository.read_batch(read, [key.request for key in keys], commits_each)

    def _with_proposals(self, remote: Remote) -> ProposalRepository:
        tracked = self._track(remote)
        if tracked.with_proposals is None:
            tracked.with_proposals = ProposalRepository(remote, tracked.repository, self._resources, self._proposals)
        return tracked.with_proposals

    def _track(self, remote: Remote) -> _Tracked:
        if (tracked := self._tracked.get(remote)) is None:
            origin, resources = remote.origin, self._resources
            repository = (
                Mirror(remote.url, origin, resources)
                if isinstance(origin, Path)
                else FetchedRepository(origin, resources)
            )
            heads = Heads(repository, resources, self._notify_listeners)
            tracked = self._tracked[remote] = _Tracked(repository, heads)
        tracked.used_at = time.monotonic()
        return tracked

    def _notify_listeners(self) -> None:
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
