"""The two ways to hold one result's values: as they are, or packed if they are large and the app's own."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from gateway.formats.json import json_equal
from gateway.model.metadata import Record
from gateway.values.masking import Masker
from gateway.values.masking.aliases import shared_leaf_paths
from gateway.values.masking.paths import only_at, with_context
from gateway.values.packing import pack, unpack
from gateway.values.parsing import Values, size_of
from gateway.values.paths import ValuePath

T = TypeVar("T")

_LAST_READ_BYTES = 4_000
# One thread is enough, since only one can run Python at a time. More would take turns from the event loop.
_UNPACKING = ThreadPoolExecutor(1, "unpacking")


class Trees(Record, frozen=True):
    masked: Values
    unmasked: Values  # to tell a masked value from a plain one, and to see that a secret changed
    layers: tuple[Values, ...] = ()  # strongest first
    certain: Values | None = None  # of incomplete values, the layers that are stronger than every unread one

    def at(self, *paths: ValuePath) -> "Trees":
        return self

    def all_unmasked(self) -> Values:
        return self.unmasked

    def equals(self, other: "Trees | PackedTrees") -> bool:
        if not isinstance(other, Trees):
            return False
        return json_equal(self.unmasked, other.unmasked) and json_equal(self.masked, other.masked)


class PackedTrees:
    """Masks only what is asked for, because masking a whole file takes longer than parsing it."""

    def __init__(
        self, masker: Masker, unmasked: Values, layers: tuple[Values, ...] = (), certain: Values | None = None
    ) -> None:
        self._masker = masker
        self._packed = pack((unmasked, layers, certain, shared_leaf_paths(unmasked)))
        self._last_read: tuple[Sequence[ValuePath], Trees] | None = None
        self.size = len(self._packed) + _LAST_READ_BYTES

    def at(self, *paths: ValuePath) -> Trees:
        """Return trees that are right at and below `paths`, and may lack the rest. Call it within `in_thread`."""
        last = self._last_read
        if last and last[0] == paths:
            return last[1]
        unmasked, layers, certain, aliased = unpack(self._packed)
        masked = self._masker.mask(with_context(unmasked, paths, aliased))
        trees = Trees(
            masked=only_at(masked, paths),
            unmasked=only_at(unmasked, paths),
            layers=tuple(only_at(layer, paths) for layer in layers),
            certain=only_at(certain, paths),
        )
        is_whole = not all(paths)
        if not is_whole and size_of([trees.masked, trees.unmasked, trees.certain, *trees.layers]) <= _LAST_READ_BYTES:
            self._last_read = paths, trees
        return trees

    def all_unmasked(self) -> Values:
        unmasked: Values = unpack(self._packed)[0]
        return unmasked

    def equals(self, other: "Trees | PackedTrees") -> bool:
        """Compare without unpacking, so equal values that were packed differently count as unequal."""
        return isinstance(other, PackedTrees) and self._packed == other._packed


def in_thread(read: Callable[[], T]) -> asyncio.Future[T]:
    """Run a read of packed values off the event loop."""
    return asyncio.get_running_loop().run_in_executor(_UNPACKING, read)
