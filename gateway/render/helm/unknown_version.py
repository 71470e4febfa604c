"""Finds where Helm 4 would merge a source's values otherwise than Helm 3, for a plane whose release is not known.

Most sources have nothing that the two treat differently, and are not merged a second time.
"""

import hashlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from gateway.render.batch_files import BatchFileReader
from gateway.render.helm.certainty import EVERY_PATH
from gateway.render.helm.charts import ChartFolder, LoadedChart
from gateway.render.helm.coalescing import Chart, without_nulls
from gateway.render.helm.documents import is_file_read_alike, is_read_alike
from gateway.render.helm.layers import ValueFiles
from gateway.render.helm.results import IncompleteReason
from gateway.render.helm.sources import HelmSource
from gateway.runtime.cache import MISS
from gateway.values.diff import Difference, differences
from gateway.values.parsing import Values
from gateway.values.paths import ValuePath

_REASON = "Argo CD's release is not known, and {}. Helm 3 was followed; --helm-version settles it"
_DIFFERENT = _REASON.format("Helm 3 and 4 merge these values differently")
_BYTES_PER_PATH = 100


class VersionDoubt(NamedTuple):
    """The values that depend on the version of Helm."""

    reason: IncompleteReason
    paths: tuple[ValuePath, ...]

    @property
    def size(self) -> int:
        return _BYTES_PER_PATH * len(self.paths)


REFUSED_BY_HELM_4 = VersionDoubt(IncompleteReason(_REASON.format("Helm 4 refuses these values")), EVERY_PATH)


class MergeComparer:
    """Compares the two merges of each app that uses one chart. Defaults that it leaves alone are compared only once."""

    def __init__(self, defaults_3: Values, defaults_4: Values) -> None:
        self._defaults = defaults_3, defaults_4
        self._in_defaults: dict[ValuePath, list[Difference]] = {}

    def doubt(self, merged_3: Values, merged_4: Values) -> VersionDoubt | None:
        found = self._differences((), merged_3, merged_4, *self._defaults)
        if not found:
            return None
        # Two states with the same differences have the same changes under either version.
        identity = hashlib.sha256(repr(sorted(map(repr, found))).encode()).digest()
        return VersionDoubt(IncompleteReason(_DIFFERENT, identity), tuple(path for path, _, _ in found))

    def _differences(self, path: ValuePath, by_3: Any, by_4: Any, default_3: Any, default_4: Any) -> list[Difference]:
        if by_3 is default_3 and by_4 is default_4:
            if path not in self._in_defaults:
                self._in_defaults[path] = list(differences(by_3, by_4, path))
            return self._in_defaults[path]
        maps = (by_3, by_4, default_3, default_4)
        if any(type(each) is not dict for each in maps):
            return list(differences(by_3, by_4, path))
        found = []
        for key in by_3.keys() | by_4.keys():
            below = [each.get(key, MISS) for each in maps]
            if below[0] is not below[1]:
                found += self._differences((*path, key), *below)
        return found


def are_layers_read_alike(reader: BatchFileReader, helm: HelmSource, files: ValueFiles) -> bool:
    """Tell whether both versions are sure to read the value files and the inline values alike.

    Parameters need no check, since Helm 3 refuses those that Helm 4 reads otherwise.
    """
    text = helm.settings.values
    if text and helm.settings.values_object is None and not is_read_alike(text.encode()):
        return False
    return all(is_file_read_alike(reader, *location) for location in files.locations)


def are_defaults_alike(reader: BatchFileReader, loaded: LoadedChart) -> bool:
    """Tell whether both versions are sure to get the same defaults from a chart that was loaded for Helm 3."""

    def check() -> bool:
        if any(_has_nulls(reader, chart) for chart in _charts_in(loaded.chart)):
            return False
        return loaded.folder is None or _are_files_read_alike(reader, loaded.folder)

    return reader.memoize(("defaults alike", loaded.chart), check)


def _charts_in(chart: Chart) -> Iterator[Chart]:
    yield chart
    for subchart in chart.subcharts:
        yield from _charts_in(subchart)


def _has_nulls(reader: BatchFileReader, chart: Chart) -> bool:
    return reader.memoize(("has nulls", chart.content_id), lambda: without_nulls(chart.values) is not chart.values)


def _are_files_read_alike(reader: BatchFileReader, folder: ChartFolder) -> bool:
    files = folder.files
    if not is_file_read_alike(reader, files.tree, files.path("values.yaml")):
        return False
    return all(_are_files_read_alike(reader, subchart) for subchart in folder.subcharts)
