"""Builds the declarations and Helm values of one batch of requests from their layers."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

from msgspec.structs import replace

from gateway.errors import InvalidSourceData
from gateway.render.batch_files import BatchFileReader, FileLocation, RepoAtCommit
from gateway.render.helm.certainty import EVERY_PATH, Certainty
from gateway.render.helm.charts import LoadedChart, chart_of
from gateway.render.helm.coalescing import (
    Chart,
    coalesce,
    content_signature,
    merge_files,
    provenance,
    subchart_signature,
    with_imports,
    without_disabled,
)
from gateway.render.helm.layers import (
    Parameters,
    ValueFiles,
    check_hydration_settings,
    read_inline,
    read_parameters,
    read_value_files,
    stronger_than_unread_files,
)
from gateway.render.helm.packages import shortest
from gateway.render.helm.parameters import Assignment, apply_parameters, parameters_alone
from gateway.render.helm.results import Declaration, Defaults, HelmValues, IncompleteReason, Layer
from gateway.render.helm.sources import HelmSource, helm_sources
from gateway.render.helm.trees import PackedTrees, Trees
from gateway.render.helm.unknown_version import (
    REFUSED_BY_HELM_4,
    MergeComparer,
    VersionDoubt,
    are_defaults_alike,
    are_layers_read_alike,
)
from gateway.render.helm.unread_charts import UnreadCharts
from gateway.render.helm.value_files import read_listed_file, value_files
from gateway.render.helm.versions import ASSUMED_HELM, HelmVersion, shipped_helm_version
from gateway.render.request import RenderRequest
from gateway.render.source_types import NoRevision
from gateway.sources.git import InSubmodule
from gateway.values.masking import Masker
from gateway.values.packing import LARGE_BYTES
from gateway.values.parsing import Parsed, Values, size_of
from gateway.values.paths import ValuePath, nested_value_at

_ENTRY_BYTES = 600  # the result, its key and the cache's own records
_LAYER_BYTES = 150
_BYTES_PER_WORK = 40  # merging and masking this much memory takes as long as parsing one byte
_MAX_PACKED_COPIES = 8  # of one file in a batch; together they take less memory than a plain one


@dataclass(frozen=True, eq=False, repr=False)
class ChartDefaults(Defaults):
    """A chart's defaults for one choice of subcharts, with the chart that values are merged with."""

    chart: Chart
    size: int


DefaultsByContent: TypeAlias = WeakValueDictionary[Hashable, ChartDefaults]


class ValuesMerger:
    """Answers the requests of one batch. `helm_version` overrides the version that each plane's Argo CD ships."""

    def __init__(
        self, reader: BatchFileReader, masker: Masker, helm_version: HelmVersion | None, defaults: DefaultsByContent
    ) -> None:
        self._reader, self._masker, self._helm_version = reader, masker, helm_version
        self._defaults_by_content = defaults
        self._charged: dict[int, object] = {}
        self._packed_copies: Counter[str] = Counter()

    def declaration(self, request: RenderRequest) -> Declaration | None:
        """Read the first value file in git that Helm is given."""
        # Without `unresolved`, a file that has no commit ends the search. The next file must not pass for the first.
        request = replace(request, unresolved=None)
        try:
            for helm in helm_sources(self._reader, request, self._version(request)):
                if helm.unread_folder:
                    raise InSubmodule(helm.unread_folder.reason)
                for entry in value_files(self._reader, helm):
                    if isinstance(entry, FileLocation) and (parsed := read_listed_file(self._reader, helm, entry)):
                        return self._declare(request, entry, parsed)
        except NoRevision:
            pass
        return None

    def helm_values(self, request: RenderRequest) -> HelmValues | None:
        """Merge the values of the source at the request's position, or else of the first that Helm renders."""
        try:
            helm = next(helm_sources(self._reader, request, self._version(request)), None)
            return self._merge(helm) if helm and (helm.revision or request.unresolved) else None
        except NoRevision:
            return None

    def _version(self, request: RenderRequest) -> HelmVersion:
        return self._known_version(request) or ASSUMED_HELM

    def _known_version(self, request: RenderRequest) -> HelmVersion | None:
        return self._helm_version or shipped_helm_version(request.scope.installation.argocd_version)

    def _declare(self, request: RenderRequest, location: FileLocation, parsed: Parsed) -> Declaration:
        assert isinstance(location.tree, RepoAtCommit)  # Declarations are read with no store of packaged charts.

        def mask() -> Parsed:
            self._reader.charge_cpu(parsed.size // _BYTES_PER_WORK)
            values = self._masker.mask(parsed.values)
            return Parsed(values, parsed.size + size_of(values, parsed.values))

        trees: Trees | PackedTrees
        if self._should_pack([parsed]):
            trees = PackedTrees(self._masker, parsed.values)
            size = trees.size
        else:
            masked = self._reader.memoize(("masked", parsed.content_id), mask)
            trees, size = Trees(masked.values, {}), self._charge_once(masked, masked.size)
        automated = nested_value_at(parsed.values, ("cd", "automated"))
        return Declaration(
            location.tree.repo_url,
            location.path,
            location.tree.commit,
            automated if type(automated) is bool else None,
            trees,
            _key_size(request) + size,
        )

    def _should_pack(self, files: Sequence[Parsed]) -> bool:
        """Tell whether one of the files is large, and few results of the batch have it.

        For a file that many apps share, one plain copy is smaller than a packed one each. The batch then keeps it.
        """
        large = [file for file in files if file.size > LARGE_BYTES]
        rare = [file for file in large if self._packed_copies[file.content_id] < _MAX_PACKED_COPIES]
        self._reader.charge_cpu(sum(file.size for file in rare) // _BYTES_PER_WORK)
        self._packed_copies.update(file.content_id for file in rare)
        if not rare:
            for file in large:
                self._reader.keep(file)
        return bool(rare)

    def _charge_once(self, shared: object, size: int) -> int:
        """Return `size` only the first time, so that the cache counts an object that results share just once."""
        if id(shared) in self._charged:
            return 0
        self._charged[id(shared)] = shared  # It is held, so that its id cannot pass to another object.
        return size

    def _merge(self, helm: HelmSource) -> HelmValues:
        reader = self._reader
        steps: tuple[Callable[[BatchFileReader, HelmSource], Any], ...] = (chart_of, read_value_files, read_parameters)
        loaded, files, parameters = reader.map_prefetching(lambda step: step(reader, helm), steps)
        inline = read_inline(reader, helm)
        reader.charge_cpu(_merge_work(loaded, files, inline, parameters))

        layers = [Layer(path, parsed.values) for path, parsed in zip(files.paths, files.parsed, strict=True)]
        layers_size = 0
        if inline:
            layers.append(Layer("inline", inline.values))
            layers_size += inline.size
        given, overlap = _given_values(files, inline, parameters)
        if any(parameters.groups):
            layers.append(Layer("parameter", parameters_alone(parameters.groups)))
            layers_size += size_of(layers[-1].values)
        defaults = self._defaults(loaded, without_disabled(loaded.chart, given))
        merged = coalesce(defaults.chart, given)

        # These put the settings themselves in doubt, so no layer can be relied on.
        doubts = [overlap, check_hydration_settings(helm, files, inline, parameters), *helm.unknown_settings()]
        reasons = [*files.reasons, *parameters.unread.values(), *filter(None, doubts)]
        open_paths: tuple[ValuePath, ...] = EVERY_PATH if reasons else ()
        if loaded.unread:
            charts = UnreadCharts(loaded, defaults.chart, given)
            reasons = [*(part.reason for part in charts.parts), *reasons]
            open_paths += charts.open_paths(defaults.provenance)
        certainty = certain = None
        if reasons:
            unknown_paths = EVERY_PATH if any(doubts) else tuple(parameters.unread_paths())
            if files.reasons:
                certain, edited_lists = stronger_than_unread_files(files, inline, parameters)
                certainty = Certainty({}, open_paths, (*unknown_paths, *edited_lists))
            else:
                certain, certainty = given, Certainty(loaded.chart.values, open_paths, unknown_paths)
        doubt_size = 0
        if self._known_version(helm.request) is None and (
            doubt := self._version_doubt(helm, loaded, files, parameters, given, defaults, merged)
        ):
            reasons.append(doubt.reason)
            certainty = certainty or Certainty({}, (), ())
            certainty = replace(certainty, unknown_paths=(*certainty.unknown_paths, *doubt.paths))
            doubt_size = doubt.size

        layers.reverse()
        layer_values = tuple(layer.values for layer in layers)
        trees: Trees | PackedTrees
        if self._should_pack(files.parsed):
            trees = PackedTrees(self._masker, merged, layer_values, certain)
            size = trees.size
        else:
            masked = self._masker.mask_like(merged, defaults.values, defaults.masked)
            trees = Trees(masked, merged, layer_values, certain)
            size = layers_size + sum(self._charge_once(parsed, parsed.size) for parsed in files.parsed)
            size += size_of(merged, defaults.values, *layer_values) + size_of(masked, merged, defaults.masked)
            size += size_of(certain, merged, *layer_values)
        size += _key_size(helm.request) + _LAYER_BYTES * len(layers) + self._charge_once(defaults, defaults.size)
        size += doubt_size
        lifetime = shortest(helm.package.lifetime, loaded.lifetime)
        return HelmValues(
            trees,
            tuple(layer.name for layer in layers),
            defaults,
            tuple(reasons),
            certainty,
            size,
            loaded.version,
            lifetime,
            helm.uses_project_name,
        )

    def _version_doubt(
        self,
        helm: HelmSource,
        loaded: LoadedChart,
        files: ValueFiles,
        parameters: Parameters,
        given: Values,
        defaults: ChartDefaults,
        merged: Values,
    ) -> VersionDoubt | None:
        """Find where Helm 4 would differ from Helm 3, which `merged` follows. Only what may differ is read again."""
        reader = self._reader
        has_same_layers = are_layers_read_alike(reader, helm, files)
        has_same_defaults = are_defaults_alike(reader, loaded)
        if has_same_layers and has_same_defaults:
            return None
        helm_4 = dataclasses.replace(helm, version=4)
        try:
            if not has_same_layers:
                given, _ = _given_values(read_value_files(reader, helm_4), read_inline(reader, helm_4), parameters)
            if not has_same_defaults:
                loaded = chart_of(reader, helm_4)
            defaults_4 = self._defaults(loaded, without_disabled(loaded.chart, given))
            merged_4 = coalesce(defaults_4.chart, given)
        except InvalidSourceData:
            return REFUSED_BY_HELM_4
        comparer = reader.memoize((defaults, defaults_4), lambda: MergeComparer(defaults.values, defaults_4.values))
        return comparer.doubt(merged, merged_4)

    def _defaults(self, loaded: LoadedChart, enabled: Chart) -> ChartDefaults:
        """Return the defaults, which are worked out once for each content and last as long as a result uses them."""

        def prepare() -> ChartDefaults:
            content = content_signature(enabled)
            if known := self._defaults_by_content.get(content):
                return known
            self._reader.charge_cpu(loaded.size // 10)
            chart = with_imports(enabled)
            values = coalesce(chart, {})
            masked = self._masker.mask(values)
            size = loaded.size + size_of(values, enabled.values) + size_of(masked, values)
            defaults = ChartDefaults(values, masked, provenance(enabled), chart, size)
            return self._defaults_by_content.setdefault(content, defaults)

        return self._reader.memoize((loaded.chart, subchart_signature(enabled)), prepare)


def _given_values(
    files: ValueFiles, inline: Parsed | None, parameters: Parameters
) -> tuple[Values, IncompleteReason | None]:
    """Merge what Argo CD passes to Helm. Also return a reason if the order of the parameters affects that."""
    layers = [*files.parsed, inline] if inline else files.parsed
    return apply_parameters(reduce(merge_files, (layer.values for layer in layers), {}), parameters.groups)


def _key_size(request: RenderRequest) -> int:
    return _ENTRY_BYTES + sum(len(pinned.source.helm or b"") for pinned in request.sources)


def _merge_work(loaded: LoadedChart, files: ValueFiles, inline: Parsed | None, parameters: Parameters) -> int:
    """Estimate the work of merging and masking one source's layers, as the bytes of YAML that take as long to parse."""
    memory = sum(parsed.size for parsed in files.parsed) + (inline.size if inline else 0)
    if loaded.chart.subcharts:
        memory += loaded.size // 20
    return memory // _BYTES_PER_WORK + sum(_parameter_work(each) for group in parameters.groups for each in group)


def _parameter_work(assignment: Assignment) -> int:
    return 100 + len(assignment.text) // 4 + (10_000 if assignment.opens_long_list else 0)
