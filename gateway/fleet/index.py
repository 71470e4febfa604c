"""Keeps records sorted, and finds them by other properties without a scan."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Generic, Protocol, TypeVar

from sortedcontainers import SortedKeyList

SORT_KEY = attrgetter("sort_key")


class Sortable(Protocol):
    @property
    def sort_key(self) -> str: ...


T = TypeVar("T", bound=Sortable)


class Index(Generic[T]):
    """Indexes one kind of record. `facets` maps each look-up's name to a function that gives a record's values."""

    def __init__(self, facets: Mapping[str, Callable[[T], Iterable[Hashable]]]) -> None:
        self._facets = facets
        self._groups: dict[str, dict[Hashable, dict[str, T]]] = {facet: {} for facet in facets}
        self._sorted: SortedKeyList[T, str] = SortedKeyList(key=SORT_KEY)
        self._ordered: list[T] | None = None
        self.version = 0  # grows with every change

    def ordered(self) -> list[T]:
        """Return the records in `sort_key` order. Callers share the list, so they must not alter it."""
        if self._ordered is None:
            self._ordered = list(self._sorted)
        return self._ordered

    def find(self, facet: str, value: Hashable) -> Collection[T]:
        group = self._groups[facet].get(value)
        return group.values() if group else ()

    def change(self, changes: Sequence[tuple[T | None, T | None]]) -> None:
        """Apply pairs of an old and a new record. The old is None for an addition, and the new for a removal."""
        self.version += 1
        self._ordered = None
        removed = [old for old, _ in changes if old is not None]
        added = [new for _, new in changes if new is not None]
        if len(removed) * 10 > len(self._sorted):  # Past a tenth of the records, one rebuild is quicker.
            gone = set(map(SORT_KEY, removed))
            self._sorted = SortedKeyList([item for item in self._sorted if item.sort_key not in gone], key=SORT_KEY)
        else:
            for old in removed:
                del self._sorted[self._sorted.bisect_key_left(old.sort_key)]
        self._sorted.update(added)
        for facet, values in self._facets.items():
            groups = self._groups[facet]
            for old in removed:
                for value in values(old):
                    if (group := groups.get(value)) and group.pop(old.sort_key, None) and not group:
                        del groups[value]
            for new in added:
                for value in values(new):
                    groups.setdefault(value, {})[new.sort_key] = new
