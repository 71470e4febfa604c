"""Caches what builds render, and counts only once the memory that several of them share."""

from collections import Counter
from collections.abc import Iterable

from cachetools import LRUCache

from gateway.errors import GatewayError
from gateway.render.manifests.plans import Build
from gateway.render.manifests.records import Manifests, PackedObject
from gateway.sources.charts import ChartArchive

_ENTRY_BYTES = 900

_Part = PackedObject | ChartArchive
_Result = Manifests | GatewayError


class HeldParts:
    """Adds up the sizes of distinct objects and archives."""

    def __init__(self) -> None:
        self.size = 0
        self._holders: Counter[_Part] = Counter()

    def add(self, parts: Iterable[_Part]) -> None:
        for part in parts:
            self._holders[part] += 1
            if self._holders[part] == 1:
                self.size += _size_of(part)

    def remove(self, parts: Iterable[_Part]) -> None:
        for part in parts:
            self._holders[part] -= 1
            if not self._holders[part]:
                del self._holders[part]
                self.size -= _size_of(part)


class ResultCache(LRUCache[Build, _Result]):
    """Keeps its entries, their objects, and the archives that their keys hold within `maxsize` bytes."""

    def __init__(self, maxsize: int) -> None:
        super().__init__(maxsize, lambda _: _ENTRY_BYTES)
        self._held = HeldParts()
        self._parts: dict[Build, list[_Part]] = {}

    def __setitem__(self, build: Build, result: _Result) -> None:
        parts: list[_Part] = [*build.archives, *(result.packed if isinstance(result, Manifests) else ())]
        if build in self or _ENTRY_BYTES + sum(map(_size_of, parts)) > self.maxsize:
            return
        super().__setitem__(build, result)
        self._parts[build] = parts
        self._held.add(parts)
        while self.currsize + self._held.size > self.maxsize:
            self.popitem()

    def __delitem__(self, build: Build) -> None:
        super().__delitem__(build)
        self._held.remove(self._parts.pop(build))


def _size_of(part: _Part) -> int:
    return part.packed_size if isinstance(part, PackedObject) else part.size
