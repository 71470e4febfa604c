"""The records that hold an app's values, and the look-ups and comparisons on them."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

from gateway.errors import SourceUnavailable
from gateway.formats.json import json_equal
from gateway.model.metadata import Record
from gateway.render.helm.certainty import EVERY_PATH, Certainty
from gateway.render.helm.trees import PackedTrees, Trees, in_thread
from gateway.runtime.cache import MISS, Miss
from gateway.values.diff import ValueChange, differences, masked_changes
from gateway.values.parsing import Values
from gateway.values.paths import ValuePath, format_path, leaves, nested_value_at

T = TypeVar("T")

_MAX_CANDIDATES = 32  # Every import to the top level matches any path, and doubles the paths to search.


class Declaration(Record, frozen=True):
    repo_url: str
    path: str
    revision: str
    automated: bool | None
    trees: Trees | PackedTrees
    size: int = 0  # approximate bytes, for the cache

    @property
    def values(self) -> Values:
        """All of the values, masked."""
        return self.trees.at(()).masked


class Layer(Record, frozen=True):
    """The values of one file, of the inline block or of the parameters. A subchart's apply below `mount`."""

    name: str
    values: Values
    mount: ValuePath = ()

    def __repr__(self) -> str:
        return f"Layer({self.name!r})"


class IncompleteReason(Record, frozen=True):
    """Says why a layer could not be read or reproduced.

    Two reasons with the same `identity` stand for the same content, so deploys that share one can still be compared.
    An identity of None equals no other.
    """

    reason: str
    identity: Hashable = None


_PROJECT_OF_TODAY = IncompleteReason("they are read with the $ARGOCD_APP_PROJECT_NAME of today, which may have changed")


class ChartVersion(Record, frozen=True):
    """A chart as it was used, with all its subcharts, also those that the values switch off."""

    name: str
    version: str | None  # None if the chart was not read
    repository: str | None = None  # a dependency's, as Chart.yaml writes it but without credentials
    alias: str | None = None
    dependencies: tuple["ChartVersion", ...] = ()
    pinned: str | None = None  # for a dependency that was not read, the one version that its parent admits
    floats: bool = False  # It is today's highest version in a range that no lock file fixes.


class Provenance(Record, frozen=True):
    """Where a chart's defaults come from."""

    layers: tuple[Layer, ...] = ()  # strongest first
    imports: tuple[tuple[ValuePath, ValuePath], ...] = ()  # each as its target and its source


@dataclass(frozen=True, eq=False, repr=False)
class Defaults:
    """What a chart gives to an app that sets nothing. Apps share the parts of it that they do not override."""

    values: Values
    masked: Values
    provenance: Provenance


class ValueEntry(NamedTuple):
    path: str
    value: Any
    origin: str | None


@dataclass(frozen=True, slots=True, weakref_slot=True, eq=False, repr=False)
class HelmValues:
    trees: Trees | PackedTrees
    _layer_names: tuple[str, ...]  # strongest first
    _defaults: Defaults
    reasons: tuple[IncompleteReason, ...]
    _certainty: Certainty | None  # None when the values are complete
    size: int  # approximate bytes, for the cache
    chart: ChartVersion | None = None  # None if the chart was not read
    lifetime: float | None = None  # the seconds for which an outage or a version range lets it be cached
    uses_project_name: bool = False

    @classmethod
    def unknown(cls, reason: str) -> "HelmValues":
        """Return values of which no layer could be read."""
        certainty = Certainty({}, EVERY_PATH, EVERY_PATH)
        return cls(Trees({}, {}, (), {}), (), Defaults({}, {}, Provenance()), (IncompleteReason(reason),), certainty, 0)

    @property
    def values(self) -> Values:
        """All of the values, masked."""
        return self.trees.at(()).masked

    @property
    def complete(self) -> bool:
        return not self.reasons

    @property
    def reason(self) -> str | None:
        return "; ".join(dict.fromkeys(each.reason for each in self.reasons)) or None

    def of_unknown_project(self) -> "HelmValues":
        """Return the same values for a deploy whose project is not recorded, with a reason that says so."""
        return replace(self, reasons=(*self.reasons, _PROJECT_OF_TODAY))

    def equals(self, other: "HelmValues") -> bool:
        """Tell whether both are complete and known to have the same values."""
        return self.complete and other.complete and self.trees.equals(other.trees)

    def origin(self, path: ValuePath) -> str | None:
        """Name the layer that set the value. For a map or a list, name the strongest layer that has a part in it."""
        return self._origin_in(self.trees.at(*_outer_globals(path)), path)

    def entries(self) -> list[ValueEntry]:
        """List every single value, masked, with its origin."""
        trees = self.trees.at(())
        found = (ValueEntry(format_path(at), value, self._origin_in(trees, at)) for at, value in leaves(trees.masked))
        return sorted(found, key=attrgetter("path"))

    def _origin_in(self, trees: Trees, path: ValuePath) -> str | None:
        chart = self._defaults.provenance
        value = nested_value_at(trees.unmasked, path)
        if value is MISS:
            return None
        found = _set_by((*map(Layer, self._layer_names, trees.layers), *chart.layers), path, value)
        candidates = [path]
        for target, source in chart.imports:  # Outer charts come first, so that chains are followed.
            candidates += [
                source + candidate[len(target) :]
                for candidate in candidates[:_MAX_CANDIDATES]
                if candidate[: len(target)] == target
            ]
        return found or next(
            filter(None, (_set_by(chart.layers, candidate, value) for candidate in candidates[1:])), None
        )

    def decides(self, path: ValuePath, equals: Any | Miss) -> bool:
        """Tell whether `matches` would give the same result whatever the unread layers hold."""
        return self._certainty is None or self._certainty.decides(self.trees.at(path).certain, path, equals)

    def matches(self, path: ValuePath, equals: Any | Miss) -> bool:
        """Tell whether the value equals `equals` or, for MISS, exists. One with any masked part equals nothing."""
        trees = self.trees.at(path)
        value = nested_value_at(trees.masked, path)
        if value is MISS or equals is MISS:
            return value is not MISS
        return json_equal(value, equals) and json_equal(value, nested_value_at(trees.unmasked, path))


async def reading(results: Iterable[object], read: Callable[[], T]) -> T:
    """Call `read`, which looks into these results. If one is packed, that takes so long that a thread does it."""
    for result in results:
        if isinstance(result, HelmValues) and isinstance(result.trees, PackedTrees):
            return await in_thread(read)
    return read()


def _outer_globals(path: ValuePath) -> list[ValuePath]:
    """List where each chart above a subchart has the global at `path`, outermost first, and then `path` itself."""
    depth = path.index("global", 1) if "global" in path[1:] else 0
    return [path[:outer] + path[depth:] for outer in range(depth + 1)]


def _set_by(layers: tuple[Layer, ...], path: ValuePath, value: Any) -> str | None:
    candidates = _outer_globals(path)  # An outer chart's globals win.
    if not any(layer.mount == path[: len(candidates) - 1] for layer in layers):
        candidates = [path]
    for candidate in candidates:
        for layer in layers:
            if candidate[: len(layer.mount)] == layer.mount:
                given = nested_value_at(layer.values, candidate[len(layer.mount) :])
                if type(given) is type(value) if type(value) in (dict, list) else json_equal(given, value):
                    return layer.name
    return None


def value_changes(before: HelmValues, after: HelmValues) -> list[ValueChange]:
    """List the leaves that differ. Raises SourceUnavailable if the unread layers of the two sides may differ."""
    for side, other in ((before, after), (after, before)):
        shared = {each.identity for each in other.reasons} - {None}
        for unknown in side.reasons:
            if unknown.identity not in shared:
                raise SourceUnavailable(
                    f"cannot list the changed values, as what is not known may differ: {unknown.reason}"
                )

    found = list(differences(before.trees.all_unmasked(), after.trees.all_unmasked()))
    paths = [path for path, _, _ in found]
    return masked_changes(found, before.trees.at(*paths).masked, after.trees.at(*paths).masked)
