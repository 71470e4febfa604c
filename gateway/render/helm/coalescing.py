"""Lays values over the defaults of a chart and its subcharts, as Helm does. Public functions change no argument."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

from gateway.errors import InvalidSourceData
from gateway.model.metadata import Record
from gateway.render.helm.results import Layer, Provenance
from gateway.values.parsing import Values, size_of
from gateway.values.paths import ValuePath, nested_value_at

MAX_CHART_BYTES = 64 * 2**20  # of defaults in memory; aliases and imports multiply them


class Dependency(Record, frozen=True):
    """An entry of `dependencies` in Chart.yaml."""

    name: str  # its alias, if it has one
    conditions: tuple[ValuePath, ...]
    tags: tuple[str, ...]
    imports: tuple[tuple[ValuePath, ValuePath], ...]  # to the parent's path, from the subchart's


@dataclass(frozen=True, eq=False, repr=False)
class Chart:
    name: str
    values: Values
    values_file: str = ""
    dependencies: tuple[Dependency, ...] | None = None
    subcharts: tuple["Chart", ...] = ()  # under their own names
    aliased: tuple["Chart", ...] = ()  # `subcharts` under their aliases, in the order of `dependencies`
    non_null_values: Values | None = None  # `values` without their nulls under Helm 4, and None under Helm 3
    content_id: str = ""  # of `values`


def merge_files(weaker: Values, stronger: Values) -> Values:
    """Merge two value files. A null deletes nothing yet: it is kept until it meets the chart's defaults."""
    if not weaker:
        return stronger
    merged = weaker | stronger
    for key, value in stronger.items():
        if type(value) is dict and type(weaker.get(key)) is dict:
            merged[key] = merge_files(weaker[key], value)
    return merged


def without_nulls(values: Values) -> Values:
    """Drop the nulls of a map and of the maps within it. A map that has none is returned itself, so it stays shared."""
    kept = {
        key: without_nulls(value) if type(value) is dict else value
        for key, value in values.items()
        if value is not None
    }
    is_unchanged = len(kept) == len(values) and all(value is values[key] for key, value in kept.items())
    return values if is_unchanged else kept


def coalesce(chart: Chart, values: Values, *, keep_nulls: bool = False) -> Values:
    result = dict(values)
    _Coalescer().chart(chart, result, keep_nulls)
    return result


class _Coalescer:
    """Merges in place as Helm does, since some of Helm's results depend on which maps are shared.

    Each map is copied before its first change, which keeps cached files intact.
    """

    def __init__(self) -> None:
        self._copies: dict[int, Values] = {}

    def _copy(self, values: Values) -> Values:
        copy = dict(values)
        self._copies[id(copy)] = copy
        return copy

    def _own(self, holder: Values, key: str) -> Values:
        if id(holder[key]) not in self._copies:
            holder[key] = self._copy(holder[key])
        owned: Values = holder[key]
        return owned

    def _own_throughout(self, holder: Values, key: str) -> Values:
        owned = self._own(holder, key)
        for inner, value in owned.items():
            if type(value) is dict:
                self._own_throughout(owned, inner)
        return owned

    def chart(self, chart: Chart, values: Values, keep_nulls: bool) -> None:
        names = {subchart.name for subchart in chart.subcharts}
        defaults = chart.values if keep_nulls else _effective_defaults(chart, values, names)
        # A null meant for a subchart must last until that subchart's defaults are laid under it.
        self.tables(values, defaults, keep_nulls, names)
        for subchart in chart.subcharts:
            if type(values.setdefault(subchart.name, {})) is not dict:
                raise InvalidSourceData(f"the values for subchart {subchart.name} are not a map")
            below = self._own(values, subchart.name)
            self._globals(below, values)
            self.chart(subchart, below, keep_nulls)

    def tables(self, values: Values, defaults: Values, keep_nulls: bool, keep_nulls_in: Any = ()) -> None:
        for key, default in defaults.items():
            if key not in values:
                values[key] = default
            elif values[key] is None and not keep_nulls:
                del values[key]
            elif type(default) is dict and type(values[key]) is dict:
                self.tables(self._own(values, key), default, keep_nulls or key in keep_nulls_in)

    def _globals(self, below: Values, above: Values) -> None:
        if type(below.get("global", {})) is not dict or type(above.get("global", {})) is not dict:
            return
        below.setdefault("global", {})
        own = self._own(below, "global")
        # Helm copies only two levels, so deeper maps are shared and a subchart's additions show in its parent.
        for key, value in self._own_throughout(above, "global").items() if "global" in above else ():
            if type(value) is not dict:
                if type(own.get(key)) is not dict:
                    own[key] = value
            elif type(own.get(key, {})) is dict:
                merged = self._copy(value)
                self.tables(merged, own.get(key, {}), True)
                own[key] = merged


def _effective_defaults(chart: Chart, values: Values, subchart_names: set[str]) -> Values:
    """Return the defaults to lay under `values`. Helm 4 drops their nulls, with two exceptions.

    A null default at the top level still lets a null in `values` delete its key. The defaults for a subchart keep
    their nulls if `values` has settings for that subchart.
    """
    if chart.non_null_values is None:
        return chart.values
    defaults = dict(chart.non_null_values)
    for key, value in values.items():
        if key in chart.values and (value is None or key in subchart_names):
            defaults[key] = chart.values[key]
    return defaults


def without_disabled(chart: Chart, values: Values, prefix: ValuePath = ()) -> Chart:
    """Return the chart with its subcharts under their aliases, less those that a condition or a tag switches off."""
    if chart.dependencies is None:
        return chart
    seen = coalesce(replace(chart, subcharts=chart.aliased), values)
    off = {dependency.name for dependency in chart.dependencies if not _enabled(dependency, seen, prefix)}
    kept = (subchart for subchart in chart.aliased if subchart.name not in off)
    return replace(
        chart,
        dependencies=tuple(dependency for dependency in chart.dependencies if dependency.name not in off),
        subcharts=tuple(without_disabled(subchart, seen, (*prefix, *subchart.name.split("."))) for subchart in kept),
    )


def _enabled(dependency: Dependency, values: Values, prefix: ValuePath) -> bool:
    for condition in dependency.conditions:
        switch = nested_value_at(values, prefix + condition)
        if type(switch) is bool:
            return switch
    tags = [nested_value_at(values, ("tags", tag)) for tag in dependency.tags]
    return any(tag is True for tag in tags) or not any(tag is False for tag in tags)


def subchart_signature(chart: Chart) -> tuple[Any, ...]:
    """Return a key that is equal for two copies of a chart when the same subcharts are switched on."""
    return chart.name, len(chart.dependencies or ()), *map(subchart_signature, chart.subcharts)


def content_signature(chart: Chart) -> Hashable:
    """Return a key that is equal for results of `without_disabled` with the same content, from whatever commit."""
    below = tuple(map(content_signature, chart.subcharts))
    return chart.name, chart.content_id, chart.values_file, chart.dependencies, chart.non_null_values is None, below


def with_imports(chart: Chart) -> Chart:
    """Return the chart with its subcharts' defaults, and then what `import-values` names, added to its own."""
    chart = replace(chart, subcharts=tuple(map(with_imports, chart.subcharts)))
    if not chart.dependencies:
        return chart
    values = _unshared(coalesce(chart, {}, keep_nulls=True))
    imported: Values = {}
    size = 0
    for dependency in chart.dependencies:
        for target, source in dependency.imports:
            table = nested_value_at(values, (dependency.name, *source))
            if type(table) is dict:
                size += size_of(table)
                if size > MAX_CHART_BYTES:
                    raise InvalidSourceData(f"chart {chart.name}: import-values copies over {MAX_CHART_BYTES >> 20} MB")
                table = table or {}  # Helm copies an empty map, so a later import cannot alter it.
                for step in reversed(target):
                    table = {step: table}
                _fill(imported, table, spread_nulls=chart.non_null_values is not None)
    values = _unshared(values)
    _fill(values, _unshared(imported), spread_nulls=False)
    non_null_values = None if chart.non_null_values is None else without_nulls(values)
    return replace(chart, values=values, non_null_values=non_null_values)


def _fill(values: Values, weaker: Values, *, spread_nulls: bool) -> None:
    """Add to `values` what only `weaker` has.

    Like Helm, this shares maps instead of copying them, so a second import to one path also alters the source of the
    first. With `spread_nulls`, as in Helm 4, the nulls of `values` are written into `weaker` too.
    """
    if spread_nulls:
        weaker.update({key: None for key, value in values.items() if value is None})
    for key, value in list(weaker.items()):
        if type(values.setdefault(key, value)) is dict and type(value) is dict and values[key] is not value:
            _fill(values[key], value, spread_nulls=spread_nulls)


def _unshared(values: Values) -> Values:
    return {key: _unshared(value) if type(value) is dict else value for key, value in values.items()}


def provenance(chart: Chart, mount: ValuePath = ()) -> Provenance:
    layers = [Layer(chart.values_file, chart.values, mount)]
    imports = [
        (mount + target, (*mount, dependency.name, *source))
        for dependency in chart.dependencies or ()
        for target, source in dependency.imports
    ]
    for subchart in chart.subcharts:
        below = provenance(subchart, (*mount, subchart.name))
        layers += below.layers
        imports += below.imports
    return Provenance(tuple(layers), tuple(imports))
