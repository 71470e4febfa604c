"""The two kinds of repository: a mirror that is read in place, and a remote that is fetched into the cache."""

import asyncio
import hashlib
import logging
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Collection, Coroutine
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import msgspec
from cachetools import TTLCache

from gateway.errors import SourceUnavailable
from gateway.sources.git import disk, objects
from gateway.sources.git.disk import Clone, DiskCache
from gateway.sources.git.github import AppTokens, uses_app
from gateway.sources.git.options import GitOptions
from gateway.sources.git.processes import NETWORK_JOBS, GitError, GitExitError, Job, Runner
from gateway.sources.git.records import is_commit_id, is_full_id
from gateway.sources.git.remotes import RemoteCredentials
from gateway.sources.git.revisions import parse_refs
from gateway.sources.git.transport import GitAuth, is_refusal, summary

log = logging.getLogger(__name__)
T = TypeVar("T")

LISTING_SECONDS = 20
_RETRY_PATIENCE_SECONDS = 2
_OVERSIZE_RETRY_FACTOR = 40  # finding out again costs a download the size of the cache
_SINGLE_TRIES = 8
_BRANCHES_AND_TAGS = ("+refs/heads/*:refs/fetched/heads/*", "+refs/tags/*:refs/fetched/tags/*")
# Always a pack: it appears whole or not at all, where loose objects could leave a commit without its files.
_FETCH = (
    "-c",
    "fetch.unpackLimit=1",
    "fetch",
    "--quiet",
    "--no-tags",
    "--no-recurse-submodules",
    "--no-write-fetch-head",
)


class CommitGone(SourceUnavailable):
    """The remote itself was asked, and has the commit on no branch."""


@dataclass
class GitResources:
    """What all the repositories of a store share."""

    options: GitOptions
    runner: Runner
    disk: DiskCache
    tokens: AppTokens
    tasks: set[asyncio.Task[Any]] = field(default_factory=set)
    # So that one dead host cannot take every place.
    hosts: defaultdict[str, asyncio.Semaphore] = field(
        default_factory=lambda: defaultdict(lambda: asyncio.Semaphore(NETWORK_JOBS // 2))
    )

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Work that outlives the request that asked for it, but not the store."""
        task = asyncio.create_task(work)
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)
        task.add_done_callback(lambda done: done.cancelled() or done.exception())
        return task


class Repository(ABC):
    _absent: ClassVar[type[SourceUnavailable]] = SourceUnavailable  # a mirror may only be out of date

    def __init__(self, url: str, resources: GitResources) -> None:
        self.url, self._resources = url, resources

    @abstractmethod
    async def refs(self) -> dict[str, str]:
        """Raises SourceUnavailable."""

    @abstractmethod
    def open(self) -> AbstractAsyncContextManager[Clone]: ...

    @abstractmethod
    async def _ensure_commits(self, clone: Clone, missing: list[str]) -> dict[str, str]:
        """Raises SourceUnavailable if the repository could not be asked."""

    def forget_missing(self, commit: str) -> None:  # noqa: B027 - a mirror remembers no missing commit
        """Make the next `find` look for this commit again, even if it was missing a moment ago."""

    async def find(self, clone: Clone, ids: Collection[str]) -> dict[str, str | SourceUnavailable]:
        """The full id of each commit, fetched if need be, or why it is not to be had."""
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
        return failure or self._absent(f"commit {name} is not in {self.url}: a force-push may have removed it")

    async def read(self, clone: Clone, work: Callable[[Job], T]) -> T:
        try:
            return await self._resources.runner.run(clone.folder, work)
        except GitError as error:
            clone.damaged |= isinstance(error, GitExitError)
            cause = summary(str(error).replace(str(clone.folder), "."))
            raise SourceUnavailable(f"reading the local copy of {self.url} failed: {cause}") from None

    async def _locate(self, clone: Clone, ids: list[str]) -> dict[str, str]:
        async with clone.locating:
            found = {name: clone.commits[name] for name in ids if name in clone.commits}
            if clone.exists and (unknown := [name for name in ids if name not in found and name not in clone.absent]):
                found |= await self.read(clone, lambda job: objects.locate(job, unknown))
                clone.commits.update(found)
                clone.absent.update({name: True for name in unknown if name not in found})
        return found


class Mirror(Repository):
    def __init__(self, url: str, folder: Path, resources: GitResources) -> None:
        super().__init__(url, resources)
        self._clone = Clone(folder / ".git" if (folder / ".git").exists() else folder, exists=True)

    async def refs(self) -> dict[str, str]:
        return await self.read(self._clone, self._list_refs)

    @staticmethod
    def _list_refs(job: Job) -> dict[str, str]:
        refs = parse_refs(job.run("show-ref", "--head", "--dereference", ok=1))
        # A working clone has most branches only as origin's, and its own HEAD is whatever is checked out.
        origin = {name[20:]: commit for name, commit in refs.items() if name.startswith("refs/remotes/origin/")}
        has_default = origin.pop("HEAD", None)
        refs = {f"refs/heads/{name}": commit for name, commit in origin.items()} | refs
        if has_default:
            default = job.run("symbolic-ref", "-q", "refs/remotes/origin/HEAD", ok=1).decode(errors="replace").strip()
            refs["HEAD"] = refs.get(f"refs/heads/{default[20:]}", has_default)
        return refs

    def open(self) -> AbstractAsyncContextManager[Clone]:
        return nullcontext(self._clone)

    async def _ensure_commits(self, clone: Clone, missing: list[str]) -> dict[str, str]:
        clone.absent.clear()  # its owner may have added to it at any time
        return await self._locate(clone, missing)


@dataclass(frozen=True)
class _Failure:
    message: str
    until: float
    of_listing: bool


class FetchedRepository(Repository):
    _absent = CommitGone

    def __init__(self, access: RemoteCredentials, resources: GitResources) -> None:
        super().__init__(access.address.url, resources)
        self._access, self._name = access, ""
        self._failure: _Failure | None = None
        self._retry_began = self._fetch_began = 0.0
        self._lost: TTLCache[str, bool] = TTLCache(100_000, resources.options.retry_seconds)

    async def refs(self) -> dict[str, str]:
        def list_refs(job: Job, transport: GitAuth) -> dict[str, str]:
            return parse_refs(transport.run(job, "ls-remote", "--", self.url))

        try:
            refs = await self._contact(Path("/dev/null"), "listing the branches of", list_refs, LISTING_SECONDS)
        except SourceUnavailable as error:
            if self._failure is None or self._failure.of_listing:
                self._remember(error, of_listing=True)
            raise
        if self._failure and self._failure.of_listing:
            self._failure = None
        for commit in self._lost.keys() & refs.values() if self._lost else ():
            self._lost.pop(commit, None)
        return refs

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Clone]:
        self._name = self._name or await asyncio.to_thread(self._folder_name)
        async with self._resources.disk.use(self._name) as clone:
            yield clone

    def forget_missing(self, commit: str) -> None:
        self._lost.pop(commit, None)

    def _folder_name(self) -> str:
        # A slow hash, because the name is on disk and a password is among its inputs.
        return hashlib.pbkdf2_hmac("sha256", msgspec.json.encode(self._access), self.url.encode(), 20_000).hex()[:40]

    def _remember(self, error: SourceUnavailable, *, of_listing: bool = False, factor: int = 1) -> None:
        self._failure = _Failure(
            str(error), time.monotonic() + self._resources.options.retry_seconds * factor, of_listing
        )

    async def _ensure_commits(self, clone: Clone, missing: list[str]) -> dict[str, str]:
        asked_at = time.monotonic()
        found = await self._locate(clone, [name for name in missing if name not in self._lost])
        if not (missing := [name for name in missing if name not in found and name not in self._lost]):
            return found
        failure = self._failure
        if failure and (asked_at < failure.until or self._retry_is_slow(clone)):
            raise SourceUnavailable(failure.message)
        if not clone.writing.locked():
            self._retry_began = asked_at
        fetch = self._resources.spawn(self._fetch(missing, asked_at))
        # A remote that has just failed is tried again, but nobody waits out a second timeout for it.
        await asyncio.wait([fetch], timeout=_RETRY_PATIENCE_SECONDS if failure else None)
        if failure and not fetch.done():
            raise SourceUnavailable(failure.message)
        return found | fetch.result()

    def _retry_is_slow(self, clone: Clone) -> bool:
        return clone.writing.locked() and time.monotonic() > self._retry_began + _RETRY_PATIENCE_SECONDS

    async def _fetch(self, ids: list[str], asked_at: float) -> dict[str, str]:
        async with self.open() as clone, clone.writing:
            found: dict[str, str] = {}

            async def still_missing() -> list[str]:
                found.update(
                    await self._locate(clone, [name for name in ids if name not in found and name not in self._lost])
                )
                return [name for name in ids if name not in found and name not in self._lost]

            if self._fetch_began and not await still_missing():  # fetched while this one queued
                return found
            if self._failure and self._failure.until > asked_at:
                raise SourceUnavailable(self._failure.message)
            if self._fetch_began < asked_at or not clone.exists:
                await self._download(clone, _BRANCHES_AND_TAGS)
            # What is left is on no branch: a pull request's commit, or one that a force-push left behind.
            by_id = [f"{name}:refs/kept/{name}" for name in await still_missing() if is_full_id(name)]
            if by_id and not await self._download(clone, by_id, may_be_refused=True):
                # One refused id fails them all, and some servers refuse every id.
                await self._download(clone, ["+refs/*:refs/fetched/*"])
                for name in list(filter(is_full_id, await still_missing()))[: _SINGLE_TRIES * (len(by_id) > 1)]:
                    await self._download(clone, [f"{name}:refs/kept/{name}"], may_be_refused=True)
            self._lost.update(dict.fromkeys(await still_missing(), True))
            return found

    async def _download(self, clone: Clone, refspecs: Collection[str], *, may_be_refused: bool = False) -> bool:
        def fetch(job: Job, transport: GitAuth) -> bool:
            disk.prepare_for_fetch(job)
            try:
                transport.run(job, *_FETCH, "--prune", "--stdin", "--", self.url, stdin="\n".join(refspecs).encode())
            except GitExitError as error:
                if may_be_refused:
                    return False
                clone.damaged |= any(sign in str(error) for sign in ("bad object", "not a git repository: '"))
                raise
            return True

        began, limit = time.monotonic(), self._resources.options.max_disk_bytes
        download = self._resources.spawn(self._contact(clone.folder, "fetching", fetch))
        finished = False
        while not finished:
            finished = bool((await asyncio.wait([download], timeout=0.5))[0])
            clone.size = await asyncio.to_thread(disk.measure, clone.folder)
            if clone.size > limit:
                download.cancel()
                await asyncio.wait([download])
                clone.damaged = True
                error = SourceUnavailable(
                    f"fetching {self.url} failed: it is larger than the git cache's {limit:,} bytes"
                )
                self._remember(error, factor=_OVERSIZE_RETRY_FACTOR)
                raise error
        try:
            succeeded = download.result()
        except SourceUnavailable as error:
            log.warning("%s", error)
            self._remember(error)
            raise
        async with clone.locating:
            clone.exists = True
            clone.absent.clear()
        self._failure, self._fetch_began = None, began if refspecs is _BRANCHES_AND_TAGS else self._fetch_began
        if await asyncio.to_thread(disk.needs_packing, clone.folder):
            self._resources.spawn(self._pack())
        return succeeded

    async def _pack(self) -> None:
        async with self.open() as clone, clone.writing:
            if await asyncio.to_thread(disk.needs_packing, clone.folder):
                with suppress(GitError):  # many packs only make reading slower
                    await self._resources.runner.run(clone.folder, disk.pack)
                clone.size = await asyncio.to_thread(disk.measure, clone.folder)

    async def _contact(self, folder: Path, step: str, work: Callable[[Job, GitAuth], T], seconds: float = 0) -> T:
        resources, access = self._resources, self._access
        try:
            token = await resources.tokens.get(access) if uses_app(access.secret) else ""
        except SourceUnavailable as error:
            raise SourceUnavailable(f"{step} {self.url} failed: {error}") from None
        transport = GitAuth(access, token)
        try:
            async with resources.hosts[f"{access.address.host}:{access.address.port}"]:
                return await resources.runner.run(
                    folder, lambda job: work(job, transport), network=True, seconds=seconds
                )
        except GitError as error:
            if token and is_refusal(str(error)):
                resources.tokens.forget(access)
            cause = transport.explain(error).replace(str(folder), ".")
        raise SourceUnavailable(f"{step} {self.url} failed: {cause}")
