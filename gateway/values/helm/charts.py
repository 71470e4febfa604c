"""Loads a chart with its subcharts, as `helm template` finds them after Argo CD has built its dependencies."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from gateway.errors import InvalidSourceData
from gateway.formats.semver import in_range
from gateway.formats.urls import without_credentials
from gateway.model.metadata import WireStruct
from gateway.values.batch_files import BatchFileReader, RepoAtCommit
from gateway.values.helm.chart_files import ChartFiles
from gateway.values.helm.coalescing import MAX_CHART_BYTES, Chart, Dependency
from gateway.values.helm.results import IncompleteReason
from gateway.values.helm.sources import resolve_repo_path
from gateway.values.paths import ValuePath

MAX_CHARTS = 500  # counting each alias
MAX_CHART_DEPTH = 10

_Scalar = str | int | float | None  # Helm takes an unquoted number where it expects text


class _Import(WireStruct):
    child: str
    parent: str


class _Requirement(WireStruct):
    name: str
    version: _Scalar = None
    repository: str | None = None
    alias: str | None = None
    condition: str | None = None
    tags: list[str] | None = None
    import_values: list[str | _Import] | None = msgspec.field(name="import-values", default=None)


class _Metadata(WireStruct):
    name: str = ""
    version: _Scalar = None
    dependencies: list[_Requirement] | None = None


@dataclass(frozen=True, repr=False)
class _Found:
    chart: Chart
    version: _Scalar = None  # None when the chart was not read
    count: int = 1
    size: int = 0
    alters_itself: bool = False  # it has aliases or imports, which Helm applies to its first use only


@dataclass(repr=False)
class LoadedChart:
    chart: Chart
    gaps: dict[str, IncompleteReason] = field(default_factory=dict)  # by the subchart it matters to; "" for the whole
    size: int = 0


def load_chart(reader: BatchFileReader, tree: RepoAtCommit, folder: str) -> LoadedChart:
    loader = _Loader(reader)
    found = loader.load(ChartFiles.in_git(reader, tree, folder), 0)
    return LoadedChart(found.chart, loader.gaps, found.size)


class _Loader:
    def __init__(self, reader: BatchFileReader) -> None:
        self._reader = reader
        self._loaded = 0
        self.gaps: dict[str, IncompleteReason] = {}

    def load(self, files: ChartFiles, depth: int) -> _Found:
        self._loaded += 1
        self._check_extent(files, self._loaded, depth)
        below = files.subcharts()
        chart_file, requirements, defaults = map(files.values, ("Chart.yaml", "requirements.yaml", "values.yaml"))
        if chart_file is None:
            raise InvalidSourceData(f"there is no file {files.describe('Chart.yaml')}")
        metadata = _metadata(chart_file.values | (requirements.values if requirements else {}), files, "Chart.yaml")
        required = metadata.dependencies
        found = self._reader.map_prefetching(lambda subchart: self.load(subchart, depth + 1), below or ())
        if below is None:
            self.gaps[""] = IncompleteReason(
                f"{files.path('charts')} is behind a symlink, so its subcharts cannot be listed"
            )
        elif depth == 0 and required and not {r.name for r in required} <= {sub.chart.name for sub in found}:
            found = self._build(files, required, found)
        used = [(requirement, _match(requirement, found)) for requirement in required or ()]
        undeclared = [sub for sub in found if not any(_fits(requirement, sub) for requirement, _ in used)]
        named = [(sub.chart.name, sub) for sub in undeclared] + [(r.alias or r.name, sub) for r, sub in used if sub]
        count = 1 + sum(sub.count for _, sub in named)
        self._check_extent(files, count, depth)
        self._note_ambiguity(files, named)
        size = 1000 + (defaults.size if defaults else 0) + sum(sub.size for _, sub in named)
        if size > MAX_CHART_BYTES:
            raise InvalidSourceData(
                f"{files.describe('Chart.yaml')}: its defaults take over {MAX_CHART_BYTES >> 20} MB"
            )
        chart = Chart(
            metadata.name,
            defaults.values if defaults else {},
            files.path("values.yaml"),
            None if required is None else tuple(map(_dependency, required)),
            tuple(sub.chart for sub in found),
            tuple(replace(sub.chart, name=name) for name, sub in named),
        )
        alters_itself = any(r.alias or r.import_values for r in required or ()) or any(s.alters_itself for s in found)
        return _Found(chart, metadata.version, count, size, alters_itself)

    def _check_extent(self, files: ChartFiles, count: int, depth: int) -> None:
        if count > MAX_CHARTS or depth > MAX_CHART_DEPTH:
            limits = f"more than {MAX_CHARTS} subcharts, or more than {MAX_CHART_DEPTH} levels of them"
            raise InvalidSourceData(f"{files.describe('Chart.yaml')}: {limits}")

    def _note_ambiguity(self, files: ChartFiles, named: list[tuple[str, _Found]]) -> None:
        where = files.path("Chart.yaml")
        if any(uses > 1 for uses in Counter(name for name, _ in named).values()):
            self.gaps[""] = IncompleteReason(
                f"{where} has two subcharts of one name, which Helm takes in no fixed order"
            )
        if any(uses > 1 for uses in Counter(id(sub) for _, sub in named if sub.alters_itself).values()):
            self.gaps[""] = IncompleteReason(
                f"{where} uses twice a subchart with aliases or imports, which is not reproduced"
            )

    def _build(self, files: ChartFiles, required: list[_Requirement], present: list[_Found]) -> list[_Found]:
        """When any dependency is missing, Argo CD runs `helm dependency build`, which fetches them all anew."""
        locks = [
            lock for lock in self._reader.map_prefetching(files.values, ("Chart.lock", "requirements.lock")) if lock
        ]
        locked = _metadata(locks[0].values, files, "Chart.lock").dependencies or [] if locks else []
        fetched: dict[tuple[str, _Scalar], _Found] = {}

        def fetch(requirement: _Requirement) -> None:
            repository, key = requirement.repository or "", (requirement.name, requirement.version)
            if repository.startswith("file://") and not repository.startswith("file:///"):
                folder = resolve_repo_path(files.folder, repository.removeprefix("file://"))
                found = self.load(ChartFiles.in_git(self._reader, files.tree, folder), 1)
                fetched[found.chart.name, found.version] = found
            elif repository:
                fetched[key] = _Found(Chart(requirement.name, {}))
                self.gaps[requirement.alias or requirement.name] = _remote_gap(requirement, locked)
            elif all(sub.chart.name != requirement.name for sub in present):
                raise InvalidSourceData(f"{files.describe('Chart.yaml')}: {requirement.name} is not under charts/")

        self._reader.map_prefetching(fetch, required)
        replaced = {name for name, _ in fetched}
        # Archives that the build did not write are deleted.
        kept = [sub for sub in present if sub.chart.name not in replaced]
        local = {requirement.name for requirement in required}
        kept = [
            sub for sub in kept if sub.chart.name in local or not sub.chart.values_file.endswith(".tgz/values.yaml")
        ]
        return kept + list(fetched.values())


def _metadata(values: Any, files: ChartFiles, name: str) -> _Metadata:
    try:
        return msgspec.convert(values, _Metadata)
    except msgspec.ValidationError as error:
        raise InvalidSourceData(f"{files.describe(name)}: {error}") from None


def _remote_gap(requirement: _Requirement, locked: list[_Requirement]) -> IncompleteReason:
    repository = without_credentials(requirement.repository or "")
    versions = tuple(entry.version for entry in locked if entry.name == requirement.name) or (requirement.version,)
    # Without a lock file, a range means whatever was newest on the day.
    exact = all(str(v).count(".") >= 2 and _satisfies(v, v) for v in versions)
    imports = msgspec.json.encode(requirement.import_values)
    identity = (repository, requirement.name, requirement.alias, versions, imports) if exact else None
    return IncompleteReason(f"the defaults of dependency {requirement.name} are in {repository}, not in git", identity)


def _satisfies(constraint: _Scalar, version: _Scalar) -> bool:
    try:
        return bool(constraint) and in_range(str(constraint), str(version))
    except ValueError:
        return False


def _fits(requirement: _Requirement, found: _Found) -> bool:
    unread = found.version is None
    return requirement.name == found.chart.name and (unread or _satisfies(requirement.version, found.version))


def _match(requirement: _Requirement, found: list[_Found]) -> _Found | None:
    return next((subchart for subchart in found if _fits(requirement, subchart)), None)


def _dependency(requirement: _Requirement) -> Dependency:
    def places(entry: str | _Import) -> tuple[ValuePath, ValuePath]:
        if isinstance(entry, str):
            return (), ("exports", *entry.split("."))
        return () if entry.parent == "." else tuple(entry.parent.split(".")[:100]), tuple(entry.child.split("."))

    return Dependency(
        requirement.alias or requirement.name,
        requirement.condition or "",
        tuple(requirement.tags or ()),
        tuple(map(places, requirement.import_values or ())),
    )
