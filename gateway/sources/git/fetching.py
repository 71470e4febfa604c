"""Fetches a remote into the disk cache."""

import asyncio
import hashlib
import logging
import re
import time
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec
from cachetools import TTLCache

from gateway.errors import SourceUnavailable
from gateway.sources.git import disk
from gateway.sources.git.disk import Clone
from gateway.sources.git.github import uses_app
from gateway.sources.git.isolation import IsolatedGitAuth
from gateway.sources.git.processes import GitError, GitExitError, Job, Lender
from gateway.sources.git.progress import Progress
from gateway.sources.git.records import is_full_id
from gateway.sources.git.remotes import RemoteCredentials
from gateway.sources.git.repositories import CommitGone, GitResources, Repository
from gateway.sources.git.revisions import parse_refs
from gateway.sources.git.transport import GitAuth, is_access_denied

log = logging.getLogger(__name__)
T = TypeVar("T")

LISTING_SECONDS = 20
_LONGEST_FETCH_SECONDS = 6 * 3600  # even with progress, which a remote could feign for ever
_CHECK_SECONDS = 0.5  # between looks at a running fetch
_RETRY_WAIT_SECONDS = 2  # how long a request waits for a remote that has just failed
_OVERSIZE_RETRY_FACTOR = 40  # a repository that was too large is retried rarely, since each try fills the cache
_MAX_SINGLE_FETCHES = 8  # commits that are fetched one by one, after the remote refused them together
_BRANCHES_AND_TAGS = ("+refs/heads/*:refs/fetched/heads/*", "+refs/tags/*:refs/fetched/tags/*")
# A fetch always stores a pack, which appears whole or not at all. Loose objects could leave a commit without its files.
_FETCH = (
    "-c",
    "fetch.unpackLimit=1",
    "fetch",
    "--progress",
    "--no-tags",
    "--no-recurse-submodules",
    "--no-write-fetch-head",
)
# git says these of a damaged clone, but also of a damaged remote.
_SUGGESTS_DAMAGE = re.compile(r"object|unresolved delta|not a git repository: '|[Cc]ould not read [0-9a-f]{40}").search
_DEFAULT_BRANCH = re.compile(rb"^ref: refs/heads/(.+)\tHEAD$", re.MULTILINE).search


@dataclass(frozen=True)
class _Failure:
    """The last failure to reach a remote. Until it expires, requests get its message without a new try."""

    message: str
    until: float
    of_listing: bool


class FetchedRepository(Repository):
    """A remote, read from a clone in the disk cache that is fetched whenever a commit is missing."""

    _missing_error_type = CommitGone

    def __init__(self, credentials: RemoteCredentials, resources: GitResources) -> None:
        super().__init__(credentials.address.url, resources)
        self._credentials, self._name = credentials, ""
        self._fetching = Progress("fetching", self.url, resources.options)
        self._failure: _Failure | None = None
        self._retry_began = self._fetch_began = 0.0
        self._lost: TTLCache[str, bool] = TTLCache(100_000, resources.options.retry_seconds)

    async def refs(self) -> dict[str, str]:
        def list_refs(job: Job, auth: GitAuth) -> dict[str, str]:
            return parse_refs(auth.run(job, "ls-remote", "--", self.url))

        seconds = min(LISTING_SECONDS, self._resources.options.timeout_seconds)
        try:
            with self.listing.running():
                refs = await self._contact(Path("/dev/null"), self.listing, list_refs, seconds)
        except SourceUnavailable as error:
            if self._failure is None or self._failure.of_listing:
                self._remember_failure(error, of_listing=True)
            raise
        if self._failure and self._failure.of_listing:
            self._failure = None
        for commit in self._lost.keys() & refs.values() if self._lost else ():
            self._lost.pop(commit, None)
        return refs

    async def default_branch(self) -> str | None:
        def list_head(job: Job, auth: GitAuth) -> bytes:
            return auth.run(job, "ls-remote", "--symref", "--", self.url, "HEAD")

        seconds = min(LISTING_SECONDS, self._resources.options.timeout_seconds)
        found = _DEFAULT_BRANCH(await self._contact(Path("/dev/null"), self.listing, list_head, seconds))
        return found[1].decode(errors="replace") if found else None

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Clone]:
        self._name = self._name or await asyncio.to_thread(self._folder_name)
        async with self._resources.disk.use(self._name) as clone:
            yield clone

    def forget_missing(self, commit: str) -> None:
        self._lost.pop(commit, None)

    def _lender(self, clone: Clone, request_count: int) -> AbstractAsyncContextManager[Lender]:
        return self._resources.kept_processes.lender_for(clone, request_count)

    def _folder_name(self) -> str:
        # The hash is a slow one, because the name is on disk and a password is among its inputs.
        return hashlib.pbkdf2_hmac("sha256", msgspec.json.encode(self._credentials), self.url.encode(), 20_000).hex()[
            :40
        ]

    def _remember_failure(self, error: SourceUnavailable, *, of_listing: bool = False, factor: int = 1) -> None:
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
        self._fetching.check(asked_at)
        if not clone.writing.locked():
            self._retry_began = asked_at
        fetch = self._resources.tasks.share(self._fetch(missing, asked_at))
        # A remote that has just failed is tried again, but the request does not wait for a second timeout.
        if failure:
            await asyncio.wait([fetch], timeout=min(_RETRY_WAIT_SECONDS, self._resources.options.silence_seconds))
            if not fetch.done():
                raise SourceUnavailable(failure.message)
        return found | await self._fetching.wait_for(fetch)

    def _retry_is_slow(self, clone: Clone) -> bool:
        return clone.writing.locked() and time.monotonic() > self._retry_began + _RETRY_WAIT_SECONDS

    async def _fetch(self, ids: list[str], asked_at: float) -> dict[str, str]:
        async with self.open() as clone, clone.writing:
            with self._fetching.running():
                return await self._fetch_into(clone, ids, asked_at)

    async def _fetch_into(self, clone: Clone, ids: list[str], asked_at: float) -> dict[str, str]:
        """Fetch the branches and tags, then by id whatever is still missing. Return the full ids found."""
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
            singles = list(filter(is_full_id, await still_missing())) if len(by_id) > 1 else []
            for name in singles[:_MAX_SINGLE_FETCHES]:
                await self._download(clone, [f"{name}:refs/kept/{name}"], may_be_refused=True)
        self._lost.update(dict.fromkeys(await still_missing(), True))
        return found

    async def _download(self, clone: Clone, refspecs: Collection[str], *, may_be_refused: bool = False) -> bool:
        """Run one `git fetch`, within the disk limit. Return False if it `may_be_refused` and was."""
        started: list[Job] = []  # empty while the fetch is queued

        def fetch(job: Job, auth: GitAuth) -> bool:
            started.append(job)
            disk.prepare_for_fetch(job.git_dir)
            try:
                auth.run(job, *_FETCH, "--prune", "--stdin", "--", self.url, stdin="\n".join(refspecs).encode())
            except GitExitError as error:
                if _SUGGESTS_DAMAGE(str(error)) and not disk.is_intact(job):
                    clone.damaged = True
                elif may_be_refused:
                    return False
                raise
            return True

        began = time.monotonic()
        seconds = max(_LONGEST_FETCH_SECONDS, self._resources.options.timeout_seconds)
        download = self._resources.tasks.share(self._contact(clone.folder, self._fetching, fetch, seconds))
        await self._supervise(download, clone, lambda: sum(job.stderr_size() for job in started))
        try:
            succeeded = download.result()
        except SourceUnavailable as error:
            log.warning("%s", error)
            if not (clone.damaged and clone.exists):  # else the fault is the clone's, and a new one may work at once
                self._remember_failure(error)
            raise
        async with clone.locating:
            clone.exists = True
            clone.generation += 1
            clone.absent.clear()
        self._failure = None
        if refspecs is _BRANCHES_AND_TAGS:
            self._fetch_began = began
        if await asyncio.to_thread(disk.needs_packing, clone.folder):
            self._resources.tasks.share(self._pack())
        return succeeded

    async def _supervise(self, download: asyncio.Task[bool], clone: Clone, stderr_size: Callable[[], int]) -> None:
        """Wait for a fetch to end. Stop it, and raise SourceUnavailable, if it stalls or outgrows the cache.

        git cannot resume a fetch, so one that is cut off after a fixed time would be cut off at every try.
        """
        options = self._resources.options
        reported = 0
        finished = False
        while not finished:
            finished = bool((await asyncio.wait([download], timeout=_CHECK_SECONDS))[0])
            before = (clone.size, reported)
            clone.size = await asyncio.to_thread(disk.measure, clone.folder)
            reported = stderr_size()
            if (clone.size, reported) != before:
                self._fetching.received_data()
            is_oversize = max(clone.size, reported) > options.max_disk_bytes
            if is_oversize:
                cause = f"it is larger than the git cache's {options.max_disk_bytes:,} bytes"
            elif self._fetching.silent_seconds > options.timeout_seconds:
                cause = f"git made no progress within {options.timeout_seconds:g} s (--git-timeout-seconds)"
            else:
                continue
            download.cancel()
            await asyncio.wait([download])
            clone.damaged |= is_oversize
            error = SourceUnavailable(f"fetching {self.url} failed: {cause}")
            log.warning("%s", error)
            self._remember_failure(error, factor=_OVERSIZE_RETRY_FACTOR if is_oversize else 1)
            raise error

    async def _pack(self) -> None:
        async with self.open() as clone, clone.writing:
            if await asyncio.to_thread(disk.needs_packing, clone.folder):
                with suppress(GitError):  # many packs only make reading slower
                    await self._resources.runner.run(clone.folder, disk.pack)
                clone.generation += 1
                clone.size = await asyncio.to_thread(disk.measure, clone.folder)

    async def _contact(self, folder: Path, progress: Progress, work: Callable[[Job, GitAuth], T], seconds: float) -> T:
        """Run a job that talks to the remote. Raises SourceUnavailable, with no credential in its message."""
        resources, credentials, step = self._resources, self._credentials, progress.step
        try:
            with progress.listening():
                token = await resources.tokens.get(credentials) if uses_app(credentials.secret) else ""
        except SourceUnavailable as error:
            raise SourceUnavailable(f"{step} {self.url} failed: {error}") from None
        auth = IsolatedGitAuth(credentials) if credentials.is_anonymous else GitAuth(credentials, token)
        host = f"{credentials.address.host}:{credentials.address.port}"
        try:
            async with resources.network.hold(host, is_retry=self._failure is not None):
                with progress.listening():
                    return await resources.runner.run(
                        folder, lambda job: work(job, auth), network=True, seconds=seconds
                    )
        except GitError as error:
            if token and is_access_denied(str(error)):
                resources.tokens.forget(credentials)
            cause = auth.explain(error).replace(str(folder), ".")
        raise SourceUnavailable(f"{step} {self.url} failed: {cause}")
