"""What is known of an app's values, and the questions that can be put to it."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from gateway.errors import SourceUnavailable
from gateway.formats.json import json_equal
from gateway.model.metadata import Record
from gateway.runtime.cache import MISS, Miss
from gateway.values.diff import ValueChange, changed_leaves
from gateway.values.helm.certainty import EVERY_PATH, Certainty
from gateway.values.parsing import Values
from gateway.values.paths import ValuePath, nested_value_at

_MAX_PLACES = 32  # imports to the top level all match, and would double the places to look at


class Declaration(Record, frozen=True):
    repo_url: str
    path: str
    revision: str
    automated: bool | None
    values: Values  # masked
    size: int = 0  # approximate bytes, for the cache


class Layer(Record, frozen=True):
    """Values from one place. A subchart's apply below `mount`."""

    name: str
    values: Values
    mount: ValuePath = ()

    def __repr__(self) -> str:
        return f"Layer({self.name!r})"


class IncompleteReason(Record, frozen=True):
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
    reasons: tuple[IncompleteReason, ...]
    _certainty: Certainty | None  # None when the values are complete
    size: int  # approximate bytes, for the cache

    @classmethod
    def unknown(cls, reason: str) -> "HelmValues":
        """Return values of which no layer could be read."""
        return cls({}, {}, (), Provenance(), (IncompleteReason(reason),), Certainty({}, {}, EVERY_PATH, EVERY_PATH), 0)

    @property
    def complete(self) -> bool:
        return not self.reasons

    @property
    def reason(self) -> str | None:
        return "; ".join(dict.fromkeys(each.reason for each in self.reasons)) or None

    def origin(self, path: ValuePath) -> str | None:
        """The layer that set the value. For a map or a list, the strongest layer that has a part in it."""
        value = nested_value_at(self._unmasked, path)
        if value is MISS:
            return None
        found = _set_by((*self._layers, *self._chart.layers), path, value)
        places = [path]
        for target, source in self._chart.imports:  # outer charts' come first, so a chain of imports is followed
            places += [
                source + place[len(target) :] for place in places[:_MAX_PLACES] if place[: len(target)] == target
            ]
        return found or next(filter(None, (_set_by(self._chart.layers, place, value) for place in places[1:])), None)

    def decides(self, path: ValuePath, equals: Any | Miss) -> bool:
        """Tell whether `matches` would give the same result whatever the unread layers hold."""
        return self._certainty is None or self._certainty.decides(path, equals)

    def matches(self, path: ValuePath, equals: Any | Miss) -> bool:
        """With MISS the path need only exist. A value with anything masked in it equals nothing."""
        value = nested_value_at(self.values, path)
        if value is MISS or equals is MISS:
            return value is not MISS
        return json_equal(value, equals) and json_equal(value, nested_value_at(self._unmasked, path))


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
                if type(given) is type(value) if type(value) in (dict, list) else json_equal(given, value):
                    return layer.name
    return None


def value_changes(before: HelmValues, after: HelmValues) -> list[ValueChange]:
    """Each leaf that differs, by path. A side that lacks the leaf is None. A changed secret is listed, masked."""
    for side, other in ((before, after), (after, before)):
        shared = {each.identity for each in other.reasons} - {None}
        for unknown in side.reasons:
            if unknown.identity not in shared:
                raise SourceUnavailable(
                    f"cannot list the changed values, as what is not known may differ: {unknown.reason}"
                )

    return changed_leaves(before._unmasked, after._unmasked, before.values, after.values)
