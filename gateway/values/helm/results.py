"""What is known of an app's values, and the questions that can be put to it."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

from gateway.model.errors import SourceUnavailable
from gateway.model.metadata import Record
from gateway.sources.cache import MISS, Miss
from gateway.values.paths import ValuePath, format_path, nested_value_at

Values = dict[str, Any]

_MOST_PLACES = 32  # imports to the top level all match, and would double the places to look at


class Declaration(Record, frozen=True):
    repo_url: str
    path: str
    revision: str
    automated: bool | None
    values: Values  # masked
    size: int = 0  # approximate bytes, for the cache


class ValueChange(Record, frozen=True):
    path: str
    before: Any
    after: Any


class Layer(Record, frozen=True):
    """Values from one place. A subchart's apply below `mount`."""

    name: str
    values: Values
    mount: ValuePath = ()

    def __repr__(self) -> str:
        return f"Layer({self.name!r})"


class Gap(Record, frozen=True):
    """Something that could not be read or reproduced. Equal identities mean equal content; None promises nothing."""

    reason: str
    identity: Hashable = None


class Provenance(Record, frozen=True):
    """Where a chart's defaults come from."""

    layers: tuple[Layer, ...] = ()  # strongest first
    imports: tuple[tuple[ValuePath, ValuePath], ...] = ()  # to, from


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class HelmValues:
    values: Values  # masked
    _unmasked: Values  # to tell a masked value from a plain one, and to see that a secret changed
    _layers: tuple[Layer, ...]  # strongest first
    _chart: Provenance
    gaps: tuple[Gap, ...]
    size: int  # approximate bytes, for the cache

    @property
    def complete(self) -> bool:
        return not self.gaps

    @property
    def reason(self) -> str | None:
        return "; ".join(dict.fromkeys(gap.reason for gap in self.gaps)) or None

    def origin(self, path: ValuePath) -> str | None:
        """The layer that set the value. For a map or a list, the strongest layer that has a part in it."""
        value = nested_value_at(self._unmasked, path)
        if value is MISS:
            return None
        found = _set_by((*self._layers, *self._chart.layers), path, value)
        places = [path]
        for target, source in self._chart.imports:  # outer charts' come first, so a chain of imports is followed
            places += [
                source + place[len(target) :] for place in places[:_MOST_PLACES] if place[: len(target)] == target
            ]
        return found or next(filter(None, (_set_by(self._chart.layers, place, value) for place in places[1:])), None)

    def matches(self, path: ValuePath, equals: Any | Miss) -> bool:
        """With MISS the path need only exist. A value with anything masked in it equals nothing."""
        value = nested_value_at(self.values, path)
        if value is MISS or equals is MISS:
            return value is not MISS
        return _same(value, equals) and _same(value, nested_value_at(self._unmasked, path))


def _set_by(layers: tuple[Layer, ...], path: ValuePath, value: Any) -> str | None:
    places = [path]
    if "global" in path[1:]:  # an outer chart's globals win
        depth = path.index("global", 1)
        if any(layer.mount == path[:depth] for layer in layers):
            places = [path[:outer] + path[depth:] for outer in range(depth + 1)]
    for place in places:
        for layer in layers:
            if place[: len(layer.mount)] == layer.mount:
                given = nested_value_at(layer.values, place[len(layer.mount) :])
                if type(given) is type(value) if type(value) in (dict, list) else _same(given, value):
                    return layer.name
    return None


def _same(left: Any, right: Any) -> bool:
    """JSON equality: 1 equals 1.0, but not true."""
    if left is right:
        return True
    if type(left) is dict and type(right) is dict:
        return left.keys() == right.keys() and all(_same(item, right[key]) for key, item in left.items())
    if type(left) is list and type(right) is list:
        return len(left) == len(right) and all(map(_same, left, right))
    return bool(left == right) and (type(left) is bool) == (type(right) is bool)


def value_changes(before: HelmValues, after: HelmValues) -> list[ValueChange]:
    """Each leaf that differs, by path. A side that lacks the leaf is None. A changed secret is listed, masked."""
    for side, other in ((before, after), (after, before)):
        shared = {gap.identity for gap in other.gaps} - {None}
        for gap in side.gaps:
            if gap.identity not in shared:
                raise SourceUnavailable(
                    f"cannot list the changed values, as what is not known may differ: {gap.reason}"
                )

    def shown(side: HelmValues, path: ValuePath, value: Any) -> Any:
        masked = MISS if value is MISS else nested_value_at(side.values, path)
        return None if masked is MISS else masked

    changes = sorted(
        _differences(before._unmasked, after._unmasked, ()),
        key=lambda change: [(type(step) is str, step) for step in change[0]],
    )
    return [
        ValueChange(format_path(path), shown(before, path, old), shown(after, path, new)) for path, old, new in changes
    ]


def _children(value: Any) -> dict[Any, Any]:
    return value if type(value) is dict else dict(enumerate(value)) if type(value) is list else {}


def _differences(old: Any, new: Any, path: ValuePath) -> Iterator[tuple[ValuePath, Any, Any]]:
    if old is new:
        return
    old_children, new_children = _children(old), _children(new)
    for step in old_children.keys() | new_children.keys():
        yield from _differences(old_children.get(step, MISS), new_children.get(step, MISS), (*path, step))
    if type(old) is not type(new) or type(old) not in (dict, list):
        old_leaf, new_leaf = MISS if old_children else old, MISS if new_children else new
        if not _same(old_leaf, new_leaf):
            yield path, old_leaf, new_leaf
