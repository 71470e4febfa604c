"""One batch's declarations and Helm values, from their layers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

from gateway.errors import InvalidSourceData
from gateway.values.batch_files import BatchFileReader
from gateway.values.helm.charts import LoadedChart, load_chart
from gateway.values.helm.coalescing import (
    Chart,
    coalesce,
    merge_files,
    provenance,
    subchart_signature,
    with_imports,
    without_disabled,
)
from gateway.values.helm.parameters import Assignment, apply_parameters, parameters_alone, typed
from gateway.values.helm.results import Declaration, HelmValues, IncompleteReason, Layer, Provenance
from gateway.values.helm.sources import HelmSource, NoRevision, helm_sources
from gateway.values.helm.value_files import FileLocation, check_duplicate_symlink, locate, missing, value_files
from gateway.values.masking import Masker
from gateway.values.parsing import Parsed, Values, from_json, size_of
from gateway.values.paths import nested_value_at
from gateway.values.request import ValuesRequest

_ENTRY_BYTES = 600  # the result, its key and the cache's own records
_BYTES_PER_WORK = 40  # merging and masking this much memory takes as long as parsing one byte
_NO_CHART = Chart("", {})
_LOST_NULLS = IncompleteReason(
    "Argo CD drops the nulls of valuesObject from its history, so a deleted key may be shown", "nulls"
)


@dataclass(frozen=True, repr=False)
class _Defaults:
    """A chart with one choice of subcharts. Apps share whatever parts of it they leave alone."""

    chart: Chart
    values: Values
    masked: Values
    provenance: Provenance
    size: int


class ValuesMerger:
    def __init__(self, reader: BatchFileReader, masker: Masker) -> None:
        self._reader, self._masker = reader, masker
        self._charged: set[int] = set()

    def declaration(self, request: ValuesRequest) -> Declaration | None:
        """The first value file in git that Helm is given."""
        try:
            for helm in helm_sources(self._reader, request):
                for place in value_files(self._reader, helm):
                    if isinstance(place, FileLocation) and (parsed := self._value_file(helm, place)):
                        return self._declare(request, place, parsed)
        except NoRevision:
            pass
        return None

    def helm_values(self, request: ValuesRequest) -> HelmValues | None:
        """Of the first source that Helm renders."""
        try:
            helm = next(helm_sources(self._reader, request), None)
            return self._merge(helm) if helm and helm.revision else None
        except NoRevision:
            return None

    def _declare(self, request: ValuesRequest, place: FileLocation, parsed: Parsed) -> Declaration:
        def masked() -> tuple[Values, int]:
            self._reader.charge_cpu(parsed.size // _BYTES_PER_WORK)
            values = self._masker.mask(parsed.values)
            return values, parsed.size + size_of(values, parsed.values)

        values, size = self._reader.memoize(("masked", id(parsed)), masked)
        automated = nested_value_at(parsed.values, ("cd", "automated"))
        return Declaration(
            place.tree.repo_url,
            place.path,
            place.tree.commit,
            automated if type(automated) is bool else None,
            values,
            _key_size(request) + self._charge(parsed, size),
        )

    def _charge(self, shared: object, size: int) -> int:
        """What several results of a batch share counts against the first of them."""
        if id(shared) in self._charged:
            return 0
        self._charged.add(id(shared))
        return size

    def _value_file(self, helm: HelmSource, place: FileLocation) -> Parsed | None:
        parsed = self._reader.values(place.tree, place.path)
        if parsed is None and not helm.settings.ignore_missing_value_files:
            raise missing(place)
        return parsed

    def _merge(self, helm: HelmSource) -> HelmValues:
        steps: tuple[Callable[[HelmSource], Any], ...] = (self._chart, self._files, self._parameters)
        loaded, (files, file_gaps), (groups, parameter_gaps) = self._reader.map_prefetching(
            lambda step: step(helm), steps
        )
        inline = self._inline(helm)
        given = [*files, ("inline", inline)] if inline else files
        weight = sum(parsed.size for _, parsed in given) + (loaded.size if loaded.chart.subcharts else 0) // 20
        self._reader.charge_cpu(weight // _BYTES_PER_WORK + sum(map(_parameter_work, groups)))

        layers = [Layer(name, parsed.values) for name, parsed in given]
        values: Values = reduce(merge_files, (layer.values for layer in layers), {})
        values, disorder = apply_parameters(values, groups)
        size = _key_size(helm.request) + (inline.size if inline else 0)
        if any(groups):
            layers.append(Layer("parameter", parameters_alone(groups)))
            size += size_of(layers[-1].values)
        defaults = self._defaults(loaded, without_disabled(loaded.chart, values))
        merged = coalesce(defaults.chart, values)
        masked = self._masker.mask_like(merged, defaults.values, defaults.masked)

        size += size_of(merged, defaults.values, *(layer.values for layer in layers))
        size += size_of(masked, merged, defaults.masked) + self._charge(defaults, defaults.size)
        size += sum(self._charge(parsed, parsed.size) + 150 for _, parsed in files)
        live = {"", *(subchart.name for subchart in defaults.chart.subcharts)}
        gaps = [gap for name, gap in loaded.gaps.items() if name in live]
        gaps += filter(
            None, (*file_gaps, *parameter_gaps, disorder, _check_hydration_settings(helm, files, groups, inline))
        )
        if helm.request.may_lack_nulls and helm.settings.values_object is not None:
            gaps.append(_LOST_NULLS)
        return HelmValues(masked, merged, tuple(reversed(layers)), defaults.provenance, tuple(gaps), size)

    def _chart(self, helm: HelmSource) -> LoadedChart:
        if tree := helm.tree:
            return self._reader.memoize(
                ("chart", tree, helm.folder), lambda: load_chart(self._reader, tree, helm.folder)
            )
        source = helm.source
        name = f"chart {source.chart} {helm.revision}" if source.chart else f"the artifact {helm.revision}"
        identity = (source.repo_url, source.chart, source.path, helm.revision)
        return LoadedChart(
            _NO_CHART, {"": IncompleteReason(f"the defaults of {name} are in {source.repo_url}, not in git", identity)}
        )

    def _defaults(self, loaded: LoadedChart, enabled: Chart) -> _Defaults:
        def prepare() -> _Defaults:
            self._reader.charge_cpu(loaded.size // 10)
            chart = with_imports(enabled)
            values = coalesce(chart, {})
            masked = self._masker.mask(values)
            size = loaded.size + size_of(values, enabled.values) + size_of(masked, values)
            return _Defaults(chart, values, masked, provenance(enabled), size)

        return self._reader.memoize((loaded.chart, subchart_signature(enabled)), prepare)

    def _files(self, helm: HelmSource) -> tuple[list[tuple[str, Parsed]], list[IncompleteReason]]:
        entries = value_files(self._reader, helm)
        places = [entry for entry in entries if isinstance(entry, FileLocation)]
        read = self._reader.map_prefetching(lambda place: self._value_file(helm, place), places)
        # The same unread file can have another effect in another position.
        gaps = [
            IncompleteReason(entry.reason, entry.identity and (entry.identity, position))
            for position, entry in enumerate(entries)
            if isinstance(entry, IncompleteReason)
        ]
        gaps += filter(None, [check_duplicate_symlink(self._reader, places)])
        return [(place.path, parsed) for place, parsed in zip(places, read, strict=True) if parsed], gaps

    def _inline(self, helm: HelmSource) -> Parsed | None:
        """`valuesObject` replaces `values`; the two are not merged."""
        given, text = helm.settings.values_object, helm.settings.values
        if given is None:
            return self._reader.parse(text.encode(), "the inline values") if text else None
        if type(given) is not dict:
            raise InvalidSourceData("valuesObject is not a map")
        return from_json(given)

    def _parameters(self, helm: HelmSource) -> tuple[list[list[Assignment]], list[IncompleteReason]]:
        """--set, --set-string and --set-file, in Helm's order. A repeated name keeps its last value."""
        plain: dict[str, Assignment] = {}
        strings: dict[str, Assignment] = {}
        for parameter in helm.settings.parameters or ():
            name, text = parameter.name or "", helm.expand(parameter.value or "")
            group, convert = (strings, str) if parameter.force_string else (plain, typed)
            group[name] = Assignment(name, text, convert)

        def from_file(entry: tuple[str, str]) -> Assignment | IncompleteReason:
            name, place = entry[0], locate(self._reader, helm, entry[1])
            if isinstance(place, IncompleteReason):
                return IncompleteReason(place.reason, place.identity and (place.identity, name))
            if (file := self._reader.file(place.tree, place.path)) is None:
                raise missing(place)
            self._reader.charge_cpu(len(file.content) // 10)
            content = file.content.decode(errors="replace")
            return Assignment(name, f"./{place.path}", lambda _: content)

        paths = {parameter.name or "": parameter.path or "" for parameter in helm.settings.file_parameters or ()}
        read = self._reader.map_prefetching(from_file, paths.items())
        groups = [list(plain.values()), list(strings.values()), [one for one in read if isinstance(one, Assignment)]]
        return groups, [one for one in read if isinstance(one, IncompleteReason)]


def _key_size(request: ValuesRequest) -> int:
    return _ENTRY_BYTES + sum(len(pinned.source.helm or b"") for pinned in request.sources)


def _parameter_work(group: list[Assignment]) -> int:
    return sum(100 + len(one.text) // 4 + (10_000 if one.opens_long_list else 0) for one in group)


def _check_hydration_settings(
    helm: HelmSource, files: list[tuple[str, Parsed]], groups: list[list[Assignment]], inline: Parsed | None
) -> IncompleteReason | None:
    """An earlier hydration's settings are known only if the command it recorded is the one that today's make."""
    if helm.recorded_commands is None:
        return None
    flags = " ".join(helm.recorded_commands).split(" --")
    names = ("set", "set-string", "set-file")
    expected = {f"{name} {one.argument}" for name, group in zip(names, groups, strict=True) for one in group}
    if (
        flags[0].startswith("helm template")
        and not inline
        and [flag for flag in flags if flag.startswith("values ")] == [f"values ./{path}" for path, _ in files]
        and {flag for flag in flags if flag.startswith("set")} == expected
    ):
        return None
    return IncompleteReason("the Helm settings of this earlier hydration are not recorded, so today's were used")
