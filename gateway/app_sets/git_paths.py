"""Selects the files and directories of a commit that a git generator's patterns match."""

import posixpath
import re
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from functools import partial

from gateway.app_sets.spec import PathRule
from gateway.errors import InvalidSourceData
from gateway.formats.globs import Matcher, path_glob
from gateway.runtime.yielding import LoopYielder

_LITERAL_START = re.compile(r"[^*?\[{\\]*")
_MAGIC = re.compile(r":\((glob|literal|top)\)|:/")


class PathIndex:
    def __init__(self, blobs: Mapping[str, str]) -> None:
        self.blobs = blobs
        self._files = sorted(blobs)
        self._directories: list[str] | None = None
        self._yield_if_due = LoopYielder().yield_if_due

    async def directories(self, rules: Sequence[PathRule], *, hidden: bool) -> list[str]:
        included: set[str] = set()
        excluded: set[str] = set()
        for rule in rules:
            try:
                matches = path_glob(rule.path, doublestar=False)
            except ValueError:
                continue  # as the controller does
            directories = await self._all_directories()
            chosen = excluded if rule.exclude else included
            chosen.update(await self._find(directories, rule.path, matches))
        return sorted(path for path in included - excluded if hidden or "/." not in f"/{path}")

    async def files(self, rules: Sequence[PathRule], *, new_globbing: bool) -> list[str]:
        included: set[str] = set()
        excluded: set[str] = set()
        for rule in rules:
            find = self._by_doublestar if new_globbing else self._by_pathspec
            chosen = excluded if rule.exclude else included
            try:
                chosen.update(await find(rule.path))
            except ValueError:
                raise InvalidSourceData("a path of the git generator is not a valid pattern") from None
        return sorted(included - excluded)

    async def _by_doublestar(self, pattern: str) -> list[str]:
        pattern = posixpath.normpath(pattern.lstrip("/"))
        matches = path_glob(pattern, doublestar=True)
        if pattern == "." or await self._find(await self._all_directories(), pattern.removesuffix("/**"), matches):
            raise InvalidSourceData("a path of the git files generator matches a directory, which Argo CD refuses")
        return await self._find(self._files, pattern, matches)

    async def _by_pathspec(self, pattern: str) -> list[str]:
        """Match as `git ls-files` does: a directory stands for all below it, and `*` crosses `/`."""
        magic = _MAGIC.match(pattern)
        written = pattern[magic.end() :] if magic else pattern
        pattern = posixpath.normpath(written)
        if written.startswith(("/", ":")) or pattern.partition("/")[0] == "..":
            raise InvalidSourceData("a path of the git generator leaves the repository, or uses unsupported magic")
        if pattern == ".":
            return self._files
        found = _starting_with(self._files, f"{pattern}/")
        if written.endswith("/"):
            return found
        found += [pattern] if pattern in self.blobs else []
        if magic and magic[1] == "literal":
            return found
        if magic and magic[1] == "glob":
            matches = path_glob(re.sub(r"[{}]", r"\\\g<0>", pattern), doublestar=True)
        else:
            # fnmatch has no escapes, and negates only with `!`.
            wildcards = re.sub(r"\\(.)|\[\^", lambda part: f"[{part[1]}]" if part[1] else "[!", pattern)
            matches = partial(fnmatchcase, pat=wildcards)
        return found + await self._find(self._files, pattern, matches)

    async def _find(self, paths: list[str], pattern: str, matches: Matcher) -> list[str]:
        # Narrowing by prefix keeps a matrix with a pattern per row linear.
        start = _LITERAL_START.match(pattern)
        found = []
        for path in _starting_with(paths, start[0] if start else ""):
            await self._yield_if_due()
            if matches(path):
                found.append(path)
        return found

    async def _all_directories(self) -> list[str]:
        if self._directories is None:
            seen: set[str] = set()
            for path in self._files:
                await self._yield_if_due()
                while (path := path.rpartition("/")[0]) and path not in seen:
                    seen.add(path)
            self._directories = sorted(seen)
        return self._directories


def may_reach(rules: Sequence[PathRule], directory: str) -> bool:
    """Say whether a pattern whose `*` stops at `/` could match `directory` or something in it."""
    return any(
        all(fnmatchcase(name, step) or "{" in step for name, step in zip(directory.split("/"), steps, strict=False))
        and (len(steps) > directory.count("/") or "**" in rule.path)
        for rule in rules
        if not rule.exclude
        for steps in [re.sub(r"\*\*.*", "*", posixpath.normpath(rule.path.lstrip("/"))).split("/")]
    )


def _starting_with(paths: list[str], prefix: str) -> list[str]:
    return paths[bisect_left(paths, prefix) : bisect_left(paths, prefix + "\U0010ffff")]
