"""What mirrors and fetched remotes have in common: finding commits in a local clone and reading them."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeAlias, TypeVar

from cachetools import TTLCache

from gateway.errors import Ambiguous, GatewayError, SourceUnavailable
from gateway.runtime.tasks import BackgroundTasks
from gateway.runtime.yielding import in_chunks
from gateway.sources.git import objects, tree_walks
from gateway.sources.git.disk import Clone, DiskCache
from gateway.sources.git.github import AppTokens
from gateway.sources.git.kept_processes import KeptProcesses
from gateway.sources.git.options import GitOptions
from gateway.sources.git.processes import LOCAL_JOBS, GitError, GitExitError, Job, Lender, Runner
from gateway.sources.git.progress import Progress
from gateway.sources.git.ranges.ancestry import objects_starting_with
from gateway.sources.git.ranges.files import read_file_changes
from gateway.sources.git.records import is_commit_id, is_full_id
from gateway.sources.git.slots import NetworkSlots
from gateway.sources.git.transport import summary

T = TypeVar("T")
Request = tuple[Any, ...]  # one or more commit ids, then perhaps what to read at them
# Runs in a job's thread. It gets the repository's URL, and requests with the full ids of commits that are present.
BatchRead: TypeAlias = Callable[[Job, str, list[Any]], Mapping[Any, T | GatewayError]]

# Each event of a subscription looks a commit up again, and an abbreviation would take a process each time.
_LOOK_UP_SECONDS = 2
# These use `git cat-file`, so they may borrow a kept process. Other reads need not wait for it.
_OBJECT_READS = (
    tree_walks.read_files,
    tree_walks.list_folders,
    tree_walks.resolve_paths,
    tree_walks.search_names,
    objects.read_commits,
    read_file_changes,
)


class CommitGone(SourceUnavailable):
    """The remote was reached and does not have the commit, as after a force-push."""


@dataclass
class GitResources:
    """What all the repositories of a store share."""

    options: GitOptions
    runner: Runner
    disk: DiskCache
    tokens: AppTokens
    tasks: BackgroundTasks
    network: NetworkSlots = field(default_factory=NetworkSlots)
    kept_processes: KeptProcesses = field(default_factory=KeptProcesses)


class Repository(ABC):
    """Reads a local clone. A subclass says where that is, and how missing commits get there."""

    # A mirror may just be out of date, so only a fetched repository reports CommitGone.
    _missing_error_type: ClassVar[type[SourceUnavailable]] = SourceUnavailable

    def __init__(self, url: str, resources: GitResources) -> None:
        self.url, self._resources = url, resources
        self.listing = Progress("listing the branches of", url, resources.options)
        self._local_jobs = asyncio.Semaphore(LOCAL_JOBS // 2)  # the other half stays free for other repositories
        self._looked_up: TTLCache[str, set[str]] = TTLCache(1_000, _LOOK_UP_SECONDS)

    @abstractmethod
    async def refs(self) -> dict[str, str]:
        """Return the commit of each ref, by the ref's full name. Raises SourceUnavailable."""

    @abstractmethod
    async def default_branch(self) -> str | None:
        """Return the name of the branch that HEAD stands for, or None if that is not known."""

    @abstractmethod
    def open(self) -> AbstractAsyncContextManager[Clone]:
        """Give the local clone, which is not evicted while it is open."""

    @abstractmethod
    async def _ensure_commits(self, clone: Clone, missing: list[str]) -> dict[str, str]:
        """Return the full id of each commit that can be had. Raises SourceUnavailable if that is unknown."""

    def forget_missing(self, commit: str) -> None:  # noqa: B027 - a mirror remembers no missing commit
        """Make the next read look for this commit again, even if it was missing a moment ago."""

    def _lender(self, clone: Clone, request_count: int) -> AbstractAsyncContextManager[Lender | None]:
        """Give what lends a kept process to a job. A mirror has none, since its owner may change it at any time."""
        return nullcontext()

    async def read_batch(
        self, read: BatchRead[T], requests: list[Request], commits_each: int
    ) -> list[T | GatewayError]:
        """Fetch the commits that the requests name, and read all of them in one job."""
        async with self.open() as clone:
            results = await self._read_from(clone, read, requests, commits_each)
        if clone.damaged:
            # Its files may have been deleted, so it is worth one more try if a new clone takes its place.
            async with self.open() as replacement:
                if replacement is not clone:
                    return await self._read_from(replacement, read, requests, commits_each)
        return results

    async def find_commit(self, prefix: str) -> str | None:
        """Return the commit that a full or abbreviated id stands for, or None. Raises Ambiguous if several fit."""
        if (commits := self._looked_up.get(prefix)) is None:
            commits = self._looked_up[prefix] = await self._look_up(prefix)
        if len(commits) > 1:
            raise Ambiguous(f"commit: {len(commits)} commits of {self.url} start with {prefix}; give more digits")
        return next(iter(commits), None)

    async def _look_up(self, prefix: str) -> set[str]:
        async with self.open() as clone:
            commits = await self._commits_starting_with(clone, prefix)
            if not commits:
                # An abbreviation fetches only branches and tags. A full id could fetch every pull request's ref, and
                # most repositories that are asked never had the commit.
                await self._ensure_commits(clone, [prefix[:39]])
                commits = await self._commits_starting_with(clone, prefix)
        return commits

    async def _commits_starting_with(self, clone: Clone, prefix: str) -> set[str]:
        candidates = [prefix]
        if clone.exists and not is_full_id(prefix):
            candidates = await self._run_locally(clone, lambda job: objects_starting_with(job, prefix))
        return set((await self._locate(clone, candidates)).values())

    async def _read_from(
        self, clone: Clone, read: BatchRead[T], requests: list[Request], commits_each: int
    ) -> list[T | GatewayError]:
        found = await self._find(clone, {name for request in requests for name in request[:commits_each]})
        resolved: list[Request | SourceUnavailable] = []  # each request with full ids, or why a commit is missing
        async for chunk in in_chunks(requests):
            for request in chunk:
                commits = [found[name] for name in request[:commits_each]]
                error = next((commit for commit in commits if isinstance(commit, SourceUnavailable)), None)
                resolved.append(error or (*commits, *request[commits_each:]))
        readable = [request for request in resolved if isinstance(request, tuple)]
        results: Mapping[Request, T | GatewayError] = {}
        if readable:
            try:
                results = await self._run_locally(
                    clone,
                    lambda job: read(job, self.url, readable),
                    object_requests=len(readable) if read in _OBJECT_READS else 0,
                )
            except SourceUnavailable as failure:
                results = dict.fromkeys(readable, failure.with_traceback(None))
            clone.damaged |= objects.ObjectMissing in map(type, results.values())
        return [results[request] if isinstance(request, tuple) else request for request in resolved]

    async def _find(self, clone: Clone, ids: Collection[str]) -> dict[str, str | SourceUnavailable]:
        """Return the full id of each commit, fetched if need be, or why it is missing."""
        found = {name: clone.commits[name] for name in ids if name in clone.commits}
        failure = None
        if missing := [name for name in ids if name not in found and is_commit_id(name)]:
            try:
                found |= await self._ensure_commits(clone, missing)
            except SourceUnavailable as error:
                failure = error.with_traceback(None)
        return {
            name: found.get(name) or clone.commits.get(name) or self._missing_commit_error(name, failure)
            for name in ids
        }

    def _missing_commit_error(self, name: str, failure: SourceUnavailable | None) -> SourceUnavailable:
        if not is_commit_id(name):
            return SourceUnavailable(f"{self.url} cannot be read at {name[:100]!r}: that is not a commit id")
        return failure or self._missing_error_type(
            f"commit {name} is not in {self.url}: a force-push may have removed it"
        )

    async def _run_locally(self, clone: Clone, work: Callable[[Job], T], *, object_requests: int = 0) -> T:
        """Run a job on the clone. One that has `object_requests` for `git cat-file` may borrow a kept process."""
        lending = self._lender(clone, object_requests) if object_requests else nullcontext()
        try:
            async with lending as lender, self._local_jobs:
                return await self._resources.runner.run(clone.folder, work, lender=lender)
        except GitError as error:
            clone.damaged |= isinstance(error, GitExitError)
            cause = summary(str(error).replace(str(clone.folder), "."))
            raise SourceUnavailable(f"reading the local copy of {self.url} failed: {cause}") from None

    async def _locate(self, clone: Clone, ids: list[str]) -> dict[str, str]:
        """Return the full id of each commit that the clone already holds."""
        async with clone.locating:
            found = {name: clone.commits[name] for name in ids if name in clone.commits}
            unknown = [name for name in ids if name not in found and name not in clone.absent]
            if clone.exists and unknown:
                found |= await self._run_locally(
                    clone, lambda job: objects.locate(job, unknown), object_requests=len(unknown)
                )
                clone.commits.update(found)
                clone.absent.update({name: True for name in unknown if name not in found})
        return found
