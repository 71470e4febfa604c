"""Adds to a batch's file reader what following references takes: symlinks, tags, and parsing that is cached by blob."""

import asyncio
import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import TypeVar, cast

from cachetools import LRUCache

from gateway.errors import GatewayError, InvalidSourceData
from gateway.render.batch_files import (
    BatchFileReader,
    FileNotFetched,
    FileTree,
    RepoAtCommit,
    fill,
    unwrapped,
)
from gateway.render.parsed_files import ParsedFiles
from gateway.runtime.budget import Budget
from gateway.runtime.yielding import LoopYielder
from gateway.sources.git import GitStore, Head, Remote, ResolvedPath
from gateway.values.parsing import size_of

T = TypeVar("T")

_ENTRY_BYTES = 500


class ParsedBlobs:
    """Caches what a parser made of a blob, for all the commits and apps that share it. It is thread-safe."""

    def __init__(self, max_bytes: int) -> None:
        self._cache: LRUCache[Hashable, tuple[object, int]] = LRUCache(
            max_bytes, lambda entry: size_of(entry[0]) + _ENTRY_BYTES
        )
        self._lock = threading.Lock()

    def get(self, key: Hashable, parse: Callable[[], T], budget: Budget) -> T:
        with self._lock:
            known = self._cache.get(key)
        if known:
            parsed, cost = known
            budget.spend(cost)
            return cast(T, parsed)
        spent_before = budget.spent
        parsed = parse()
        entry = parsed, budget.spent - spent_before
        with self._lock, suppress(ValueError):  # It is larger than the whole cache.
            self._cache[key] = entry
        return parsed


class PathReader(BatchFileReader):
    def __init__(self, git: GitStore, parsed_files: ParsedFiles, parsed_blobs: ParsedBlobs) -> None:
        super().__init__(git, parsed_files)
        self._parsed_blobs = parsed_blobs
        self._resolved: dict[tuple[FileTree, str], ResolvedPath | GatewayError] = {}
        self._wanted_paths: set[tuple[RepoAtCommit, str]] = set()
        self._heads: dict[tuple[Remote, str], Head | GatewayError] = {}
        self._wanted_heads: set[tuple[Remote, str]] = set()

    def resolve(self, tree: RepoAtCommit, path: str) -> ResolvedPath:
        """Follow a path's symlinks. Raises InvalidSourceData if it leaves the repository or enters a submodule."""
        if (tree, path) not in self._resolved:
            self._wanted_paths.add((tree, path))
            raise FileNotFetched
        return unwrapped(self._resolved[tree, path])

    def head(self, remote: Remote, revision: str) -> Head:
        if (remote, revision) not in self._heads:
            self._wanted_heads.add((remote, revision))
            raise FileNotFetched
        return unwrapped(self._heads[remote, revision])

    def parsed(self, tree: RepoAtCommit, path: str, blob: str, parse: Callable[[bytes, str, Budget], T]) -> T:
        """Return what `parse` makes of a file's content and name. A blob is read at only one of its commits."""

        def read() -> T:
            file = self.file(tree, path)
            if file is None:
                raise InvalidSourceData(f"there is no file {tree.describe(path)}")
            self.charge_yaml(file.content)
            return parse(file.content, f"{path} in {tree.repo_url}", self.budget)

        key = (parse, tree.remote, path, blob)
        return self.memoize(key, lambda: self._parsed_blobs.get((parse, blob), read, self.budget))

    async def _fetch(self, yielder: LoopYielder) -> None:
        paths, heads = self._wanted_paths, self._wanted_heads
        self._wanted_paths, self._wanted_heads = set(), set()
        await asyncio.gather(
            super()._fetch(yielder),
            fill(self._resolved, paths, self._git.resolve_paths, yielder),
            *(self._fetch_head(remote, revision) for remote, revision in heads),
        )

    async def _fetch_head(self, remote: Remote, revision: str) -> None:
        try:
            self._heads[remote, revision] = await self._git.head(remote, revision)
        except GatewayError as error:
            self._heads[remote, revision] = error
