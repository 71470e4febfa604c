"""Works out which of a chart's unread parts matter to one app, and which of its values they may change."""

from collections.abc import Iterator

from gateway.render.helm.certainty import EVERY_PATH, overlaps
from gateway.render.helm.charts import LoadedChart, UnreadPart
from gateway.render.helm.coalescing import Chart, Dependency, merge_files
from gateway.render.helm.results import Provenance
from gateway.values.parsing import Values
from gateway.values.paths import ValuePath, nested_value_at

# A subchart's defaults can add to the globals of other charts, but only from this depth on, as in `global.a.b.c`.
_SHARED_GLOBAL_DEPTH = 4


class UnreadCharts:
    """The unread parts of a chart, given the values that an app passes to it."""

    def __init__(self, loaded: LoadedChart, enabled: Chart, given: Values) -> None:
        self._chart = loaded.chart
        values = merge_files(loaded.chart.values, given)
        # The subcharts whose defaults may hold a condition that switches each dependency on or off.
        self._consulted = [
            (dependency.name, set(_consulted_subcharts(dependency, values)))
            for dependency in loaded.chart.dependencies or ()
        ]
        relevant = {subchart.name for subchart in enabled.subcharts}.union(*(names for _, names in self._consulted))
        self.parts = [part for part in loaded.unread if part.dependency is None or part.dependency in relevant]

    def open_paths(self, provenance: Provenance) -> tuple[ValuePath, ...]:
        """List the paths that the unread parts may set."""
        if not self.parts:
            return ()
        global_paths = [(*layer.mount, "global") for layer in provenance.layers]
        imports_globals = any(overlaps(source, global_paths) for _, source in provenance.imports)
        if imports_globals or _has_condition_in_shared_globals(self._chart) or any(map(self._spreads, self.parts)):
            return EVERY_PATH
        return (*global_paths, *((part.dependency,) for part in self.parts if part.dependency))

    def _spreads(self, part: UnreadPart) -> bool:
        """Tell whether a part may change values other than the globals and those below its own name."""
        name = part.dependency
        is_imported = any(each.name == name and each.imports for each in self._chart.dependencies or ())
        switches_another = any(other != name and name in names for other, names in self._consulted)
        return name is None or is_imported or switches_another


def _consulted_subcharts(dependency: Dependency, values: Values) -> Iterator[str | int]:
    """Yield the first key of each condition that Helm tries before it finds one that `values` sets."""
    for path in dependency.conditions:
        if type(nested_value_at(values, path)) is bool:
            return
        yield path[0]


def _has_condition_in_shared_globals(chart: Chart) -> bool:
    conditions = (path for dependency in chart.dependencies or () for path in dependency.conditions)
    if any("global" in path and len(path) >= _SHARED_GLOBAL_DEPTH for path in conditions):
        return True
    return any(map(_has_condition_in_shared_globals, chart.subcharts))
