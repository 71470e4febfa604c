"""Reads the files of a batch of requests from git, in rounds.

Each request is computed by synchronous code that asks a BatchFileReader for files. Asking for one that has not been
fetched stops that request, which starts again after the next round. A round fetches what all requests want, so the
number of git processes depends on the depth of a chart, not on the number of apps or commits.
"""

import asyncio
import threading
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from cachetools import LRUCache

from gateway.errors import GatewayError, InvalidSourceData
from gateway.model.application import Source
from gateway.runtime.threads import NeedsThread
from gateway.runtime.yielding import LoopYielder
from gateway.sources.charts import ChartRequest, ChartStore, Package
from gateway.sources.git import File, GitStore, Remote
from gateway.sources.git import FolderListing as FolderListing
from gateway.values.packaged_tree import PackagedTree
from gateway.values.parsing import Parsed, parse_values
from gateway.values.request import ProjectRepoScope

T = TypeVar("T")
R = TypeVar("R")

HEAVY_BYTES = 8_000  # of YAML: a few milliseconds of parsing
_ENTRY_BYTES = 350


class RepoAtCommit(NamedTuple):
    remote: Remote
    commit: str
    repo_url: str

    def describe(self, path: str) -> str:
        return f"{path} in {self.repo_url} at {self.commit[:8]}"


FileTree = RepoAtCommit | PackagedTree


class FileNotFetched(Exception):
    """Stops a request until the next round has fetched the file that it asked for."""


class ParsedFiles:
    """Caches parsed files by blob id, for all the commits and apps that share them. It is thread-safe."""

    def __init__(self, max_bytes: int) -> None:
        self._cache: LRUCache[str, Parsed] = LRUCache(max_bytes, lambda parsed: parsed.size + _ENTRY_BYTES)
        self._lock = threading.Lock()

    def get(self, blob: str) -> Parsed | None:
        with self._lock:
            return self._cache.get(blob)

    def put(self, blob: str, parsed: Parsed) -> None:
        with self._lock:
            if parsed.size + _ENTRY_BYTES <= self._cache.maxsize:
                self._cache[blob] = parsed


class BatchFileReader:
    """Holds the files of one batch. Its synchronous methods are for the `job` that `run_batch` calls.

    Without `charts`, no packaged chart is read.
    """

    def __init__(self, git: GitStore, parsed_files: ParsedFiles, charts: ChartStore | None = None) -> None:
        self._git, self._parsed_files = git, parsed_files
        self.charts = charts
        self._packages: dict[ChartRequest, Package | GatewayError] = {}
        self._wanted_packages: set[ChartRequest] = set()
        self._files: dict[tuple[FileTree, str], File | GatewayError | None] = {}
        self._listings: dict[tuple[FileTree, str], FolderListing | GatewayError | None] = {}
        self._wanted_files: set[tuple[RepoAtCommit, str]] = set()
        self._wanted_listings: set[tuple[RepoAtCommit, str]] = set()
        self._done: dict[Hashable, Any] = {}
        self._waiting: set[Hashable] = set()
        self._parsed: dict[str, Parsed] = {}
        self._in_thread = False
        self._work = 0

    async def run_batch(self, job: Callable[[R], T], requests: Sequence[R]) -> list[T | GatewayError]:
        """Return what `job` returns or raises for each request. It may be called several times for the same one."""
        yielder = LoopYielder()
        results: dict[int, T | GatewayError] = {}
        while len(results) < len(requests):
            await self._fetch(yielder)
            for index, request in enumerate(requests):
                if index not in results:
                    try:
                        results[index] = await self._attempt(job, request)
                    except GatewayError as error:
                        results[index] = _detached(error)
                    except (RecursionError, OverflowError):
                        results[index] = InvalidSourceData("the values are nested too deeply, or a number is too large")
                    except FileNotFetched:
                        pass
                    await yielder.yield_if_due()
        return [results[index] for index in range(len(requests))]

    async def _attempt(self, job: Callable[[R], T], request: R) -> T:
        self._in_thread, self._work = False, 0
        try:
            return job(request)
        except NeedsThread:
            self._in_thread = True
        return await asyncio.to_thread(job, request)

    def charge_cpu(self, yaml_bytes: int) -> None:
        """Announce work comparable to parsing this much YAML. Too much of it restarts the request in a thread."""
        self._work += yaml_bytes
        if self._work > HEAVY_BYTES and not self._in_thread:
            raise NeedsThread

    def memoize(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Compute a result once for all the requests of the batch that ask for it under this key."""
        if key not in self._done:
            if key in self._waiting:
                raise FileNotFetched
            try:
                self._done[key] = compute()
            except GatewayError as error:
                self._done[key] = _detached(error)
            except FileNotFetched:
                self._waiting.add(key)
                raise
        return unwrapped(self._done[key])  # type: ignore[no-any-return]

    def map_prefetching(self, step: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
        """Apply `step` to each item, so that the files of all the items are fetched in the same round."""
        results, waiting = [], False
        for item in items:
            try:
                results.append(step(item))
            except FileNotFetched:
                waiting = True
        if waiting:
            raise FileNotFetched
        return results

    def tree(self, source: Source, commit: str, scope: ProjectRepoScope) -> RepoAtCommit:
        """Return a source's repository at a commit. Raises Forbidden if the project may not read it."""

        def admit() -> RepoAtCommit:
            remote = self._git.remote(source.fetch_url, scope.project, scope.installation)
            return RepoAtCommit(remote, commit, source.repo_url)

        return self.memoize((source.fetch_url, commit, scope), admit)

    def package(self, request: ChartRequest) -> Package:
        """Return a packaged chart, or raise the reason why it cannot be read."""
        if request not in self._packages:
            self._wanted_packages.add(request)
            raise FileNotFetched
        return unwrapped(self._packages[request])

    def prefetch(self, tree: FileTree, *paths: str) -> None:
        """Have these fetched in the next round, if there is one."""
        if isinstance(tree, RepoAtCommit):
            self._wanted_files.update((tree, path) for path in paths if (tree, path) not in self._files)

    def file(self, tree: FileTree, path: str) -> File | None:
        """Return the file, or None if there is none. Raises InSubmodule for a path in or under a submodule."""
        if (tree, path) not in self._files:
            if isinstance(tree, PackagedTree):
                file = self._files[tree, path] = tree.file(path)
                return file
            self._wanted_files.add((tree, path))
            raise FileNotFetched
        return unwrapped(self._files[tree, path])

    def paths_under(self, tree: FileTree, folder: str) -> FolderListing | None:
        """List the files and submodules below a folder. None for a folder behind a symlink, which git does not list.

        Raises InSubmodule if the folder is a submodule or lies under one.
        """
        if isinstance(tree, PackagedTree):
            self.charge_cpu(len(tree.archive.files))
            return tree.paths_under(folder)
        if (tree, folder) not in self._listings:
            self._wanted_listings.add((tree, folder))
            raise FileNotFetched
        return unwrapped(self._listings[tree, folder])

    def values(self, tree: FileTree, path: str) -> Parsed | None:
        """Return a values file, parsed, or None if there is no such file."""
        file = self.file(tree, path)
        if file is None:
            return None
        parsed = self._parsed.get(file.blob) or self._parsed_files.get(file.blob)
        if parsed is None:
            name = tree.describe(path)
            try:
                parsed = self.parse(file.content, name)
            except InvalidSourceData as error:
                self._files[tree, path] = _detached(error)
                raise
            self._parsed_files.put(file.blob, parsed)
        self._parsed[file.blob] = parsed
        return parsed

    def parse(self, data: bytes, name: str) -> Parsed:
        # A few aliases can stand for far more than the file's length.
        self.charge_cpu(len(data) * (1 + data.count(b"*") if b"&" in data else 1))
        return parse_values(data, name)

    async def _fetch(self, yielder: LoopYielder) -> None:
        files, listings = self._wanted_files, self._wanted_listings
        self._wanted_files, self._wanted_listings, self._waiting = set(), set(), set()
        if not files and not listings:
            # Packages come last and all at once, so that the waits for several silent registries do not add up.
            packages, self._wanted_packages = self._wanted_packages, set()
            await asyncio.gather(*map(self._fetch_package, packages))
        await asyncio.gather(
            fill(self._files, files, self._git.read_files, yielder),
            fill(self._listings, listings, self._git.list_folders, yielder),
        )

    async def _fetch_package(self, request: ChartRequest) -> None:
        assert self.charts  # A request is made with a repository that the store has admitted.
        try:
            self._packages[request] = await self.charts.get(request)
        except GatewayError as error:
            self._packages[request] = _detached(error)


async def fill(
    fetched: dict[tuple[FileTree, str], T | GatewayError],
    wanted: set[tuple[RepoAtCommit, str]],
    read: Callable[[Remote, list[tuple[str, str]]], Awaitable[Sequence[T | GatewayError]]],
    yielder: LoopYielder,
) -> None:
    async def from_remote(remote: Remote, locations: list[tuple[RepoAtCommit, str]]) -> None:
        try:
            found = await read(remote, [(tree.commit, path) for tree, path in locations])
        except GatewayError as error:
            found = [_detached(error)] * len(locations)
        for location, result in zip(locations, found, strict=True):
            fetched[location] = result
            await yielder.yield_if_due()

    by_remote: defaultdict[Remote, list[tuple[RepoAtCommit, str]]] = defaultdict(list)
    for location in wanted:
        by_remote[location[0].remote].append(location)
        await yielder.yield_if_due()
    await asyncio.gather(*(from_remote(remote, locations) for remote, locations in by_remote.items()))


def _detached(error: GatewayError) -> GatewayError:
    """Remove an error's traceback and causes, through which a cached error would hold the whole batch in memory."""
    error.__context__ = error.__cause__ = None
    return error.with_traceback(None)


def unwrapped(result: T | GatewayError) -> T:
    if isinstance(result, GatewayError):
        raise result.with_traceback(None)
    return result
