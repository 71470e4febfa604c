"""Records in order, and by whatever else they are looked up."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from operator import attrgetter
from typing import Generic, Protocol, TypeVar

from sortedcontainers import SortedKeyList

SORT_KEY = attrgetter("sort_key")


class Sortable(Protocol):
    @property
    def sort_key(self) -> str: ...


T = TypeVar("T", bound=Sortable)


class Index(Generic[T]):
    """`facets` gives, for each way of looking records up, the values under which a record is found."""

    def __init__(self, facets: Mapping[str, Callable[[T], Iterable[Hashable]]]) -> None:
        self._facets = facets
        self._groups: dict[str, dict[Hashable, dict[str, T]]] = {facet: {} for facet in facets}
        self._sorted: SortedKeyList[T, str] = SortedKeyList(key=SORT_KEY)

    def ordered(self) -> list[T]:
        return list(self._sorted)

    def find(self, facet: str, value: Hashable) -> Collection[T]:
        group = self._groups[facet].get(value)
        return group.values() if group else ()

    def change(self, old: T | None, new: T | None) -> None:
        if old is not None:
            del self._sorted[self._sorted.bisect_key_left(old.sort_key)]
            for facet, values in self._facets.items():
                groups = self._groups[facet]
                for value in set(values(old)):
                    del groups[value][old.sort_key]
                    if not groups[value]:
                        del groups[value]
        if new is not None:
            self._sorted.add(new)
            for facet, values in self._facets.items():
                for value in values(new):
                    self._groups[facet].setdefault(value, {})[new.sort_key] = new
