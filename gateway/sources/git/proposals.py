"""Holds proposed commits, and their merges, in a second clone that borrows the objects of the first.

So a mirror is never written, and a pull request can neither fill nor lock the clone that queries read.
"""

import asyncio
import hashlib
import os
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary

from cachetools import LRUCache

from gateway.errors import BadUserInput, NotFound, SourceUnavailable
from gateway.sources.git import disk
from gateway.sources.git.disk import Clone
from gateway.sources.git.fetching import FetchedRepository
from gateway.sources.git.merging import merge_commits
from gateway.sources.git.processes import LOCAL_JOBS, Job, Lender
from gateway.sources.git.records import Merge, is_commit_id, is_full_id
from gateway.sources.git.remotes import Remote, RemoteCredentials
from gateway.sources.git.repositories import CommitGone, GitResources, Repository
from gateway.sources.git.revisions import resolve

DISK_SHARE = 8  # One repository's proposals may fill this fraction of the git cache.
_BRANCH_PREFIX = "refs/heads/"
_MAX_FETCHED_BY_ID = 8  # in one batch


class _Parents(NamedTuple):
    base: str
    head: str


@dataclass
class Proposals:
    """What the proposals of all repositories share."""

    # By the proposed or the merged commit. With it, a clone with other credentials comes to the same merge.
    parents: LRUCache[str, _Parents] = field(default_factory=lambda: LRUCache(10_000))
    merged: LRUCache[_Parents, str] = field(default_factory=lambda: LRUCache(10_000))
    local_jobs: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(LOCAL_JOBS // 2))


class _CommitFetcher(FetchedRepository):
    """Fetches single commits into the proposals' clone. One proposal's failure is never the answer for another."""

    def __init__(
        self,
        credentials: RemoteCredentials,
        resources: GitResources,
        open_clone: Callable[[], AbstractAsyncContextManager[Clone]],
    ) -> None:
        options = replace(resources.options, max_disk_bytes=resources.options.max_disk_bytes // DISK_SHARE)
        super().__init__(credentials, replace(resources, options=options))
        self._open_clone = open_clone

    async def fetch(self, commits: list[str]) -> None:
        await self._fetching.wait_for(self._resources.tasks.share(self._fetch_each(commits)))

    async def _fetch_each(self, commits: list[str]) -> None:
        async with self._open_clone() as clone, clone.writing:
            for commit in commits:
                if not await self._locate(clone, [commit]):
                    with self._fetching.running():
                        await self._download(clone, [f"{commit}:refs/kept/{commit}"], may_be_refused=True)

    def _remember_failure(self, error: SourceUnavailable, *, of_listing: bool = False, factor: int = 1) -> None:
        pass

    async def _pack(self) -> None:
        """Do nothing: the clone is replaced once it has many packs."""


class ProposalRepository(Repository):
    """Reads all that `origin` has, and also proposed commits and their merges."""

    _missing_error_type = CommitGone

    def __init__(self, remote: Remote, origin: Repository, resources: GitResources, proposals: Proposals) -> None:
        super().__init__(origin.url, resources)
        self._origin, self._proposals = origin, proposals
        self._local_jobs = proposals.local_jobs
        self._lenders: WeakKeyDictionary[Clone, Clone] = WeakKeyDictionary()
        self._fetcher = None
        if isinstance(remote.origin, RemoteCredentials):
            self._fetcher = _CommitFetcher(remote.origin, resources, self.open)

    async def refs(self) -> dict[str, str]:
        return await self._origin.refs()

    async def default_branch(self) -> str | None:
        return await self._origin.default_branch()

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Clone]:
        async with self._origin.open() as lender:
            name = f"proposals-{hashlib.sha256(bytes(lender.folder)).hexdigest()[:32]}"
            async with self._resources.disk.use(name) as clone:
                self._lenders[clone] = lender
                yield clone

    def _lender(self, clone: Clone, request_count: int) -> AbstractAsyncContextManager[Lender | None]:
        """Keep a process if `origin` does. git looks for new packs, also borrowed ones, when it misses an object."""
        return self._origin._lender(clone, request_count)

    async def merge(self, revision: str, base: str | None) -> Merge:
        """Merge a revision into a branch, as both are at this moment. Raises NotFound, Conflict or BadUserInput."""
        refs = await self.refs()
        branch, default = await self._branches(refs, base)
        base_commit = refs.get(_BRANCH_PREFIX + branch)
        if base_commit is None:
            raise NotFound(f"base: {self.url} has no branch {branch[:100]!r}")
        head = await self._head(refs, revision)
        parents = self._proposals.parents[head] = _Parents(base_commit, head)
        await self._replace_if_full()
        async with self.open() as clone:
            found = await self._find(clone, parents)
            for argument, commit in (("base", found[base_commit]), ("revision", found[head])):
                if isinstance(commit, CommitGone):
                    raise NotFound(f"{argument}: {commit}")
                if isinstance(commit, SourceUnavailable):
                    raise commit
            merged = self._proposals.merged.get(parents) or await self._merge(clone, parents)
        self._proposals.parents[merged] = parents
        return Merge(base_commit, head, merged, branch, is_default=branch == default, knows_default=bool(default))

    async def _branches(self, refs: dict[str, str], base: str | None) -> tuple[str, str | None]:
        """Return the names of the base and of the default branch. The remote is asked only if its refs do not tell."""
        at_head = [name for name, commit in refs.items() if commit == refs.get("HEAD")]
        branches = [name.removeprefix(_BRANCH_PREFIX) for name in at_head if name.startswith(_BRANCH_PREFIX)]
        default = branches[0] if len(branches) == 1 and self._fetcher else await self.default_branch()
        if base is None or base == "HEAD":
            if default is None:
                raise BadUserInput(f"base: the default branch of {self.url} is not known; name the branch")
            return default, default
        return base.removeprefix(_BRANCH_PREFIX), default

    async def _head(self, refs: dict[str, str], revision: str) -> str:
        if is_full_id(revision):
            return revision.lower()
        if head := await asyncio.to_thread(resolve, refs, revision):
            return head.commit
        if is_commit_id(revision) and (commit := await self._origin.find_commit(revision.lower())):
            return commit
        raise NotFound(f"revision: {self.url} has no branch, ref or commit {revision[:100]!r}")

    async def _replace_if_full(self) -> None:
        """Start a new clone while there is still room for a fetch. All that it holds can be made again."""
        async with self.open() as clone:
            is_large = clone.size > self._resources.options.max_disk_bytes // DISK_SHARE // 2
            if clone.exists and (is_large or await asyncio.to_thread(disk.needs_packing, clone.folder)):
                clone.damaged = True

    async def _ensure_commits(self, clone: Clone, missing: list[str]) -> dict[str, str]:
        if absent := await self._absent(clone, missing):
            proposed = {name: parents for name in absent if (parents := self._proposals.parents.get(name))}
            others = [name for name in absent if name not in proposed]
            await self._borrow(clone, [*others, *(parents.base for parents in proposed.values())])
            await self._fetch(clone, [*others, *(parents.head for parents in proposed.values())])
            for name, parents in proposed.items():
                if name not in parents and not await self._absent(clone, parents):
                    await self._merge(clone, parents)
            clone.absent.clear()
        return await self._locate(clone, missing)

    async def _absent(self, clone: Clone, commits: Collection[str]) -> list[str]:
        clone.absent.clear()  # The lender may have gained commits at any time.
        found = await self._locate(clone, list(commits))
        return [name for name in dict.fromkeys(commits) if name not in found]

    async def _borrow(self, clone: Clone, commits: list[str]) -> None:
        """Have the lender get these commits. Given abbreviations, it fetches only its branches and tags."""
        lender = self._lenders[clone]
        if absent := await self._absent(clone, commits):
            await self._origin._ensure_commits(lender, [name[:39] for name in absent])
        if lender.exists and not clone.exists:
            async with clone.writing:
                if not clone.exists:
                    objects, shallow = await self._origin._run_locally(lender, _object_paths)
                    await asyncio.to_thread(_create_borrowing, clone.folder, objects, shallow)
                    clone.exists = True

    async def _fetch(self, clone: Clone, commits: list[str]) -> None:
        if self._fetcher and clone.exists and (by_id := list(filter(is_full_id, await self._absent(clone, commits)))):
            await self._fetcher.fetch(by_id[:_MAX_FETCHED_BY_ID])

    async def _merge(self, clone: Clone, parents: _Parents) -> str:
        merged = await self._run_locally(clone, partial(merge_commits, self.url, *parents))
        self._proposals.merged[parents] = merged
        if merged not in parents:
            clone.size = await asyncio.to_thread(disk.measure, clone.folder)
        return merged


def _object_paths(job: Job) -> list[Path]:
    """Return a clone's folder of objects, and its list of the commits at which a shallow history ends."""
    listed = job.run("rev-parse", "--git-path", "objects", "--git-path", "shallow")
    return [Path(os.fsdecode(line)).absolute() for line in listed.splitlines()]


def _create_borrowing(folder: Path, objects: Path, shallow: Path) -> None:
    try:
        disk.prepare_for_fetch(folder)
        (folder / "objects/info").mkdir(exist_ok=True)
        (folder / "objects/info/alternates").write_bytes(bytes(objects) + b"\n")
        if shallow.exists() and not (folder / "shallow").is_symlink():
            (folder / "shallow").symlink_to(shallow)
    except OSError as error:
        raise SourceUnavailable(f"making a clone for proposals in the git cache failed: {error.strerror}") from None
