"""Loads a chart with its subcharts, as `helm template` finds them after Argo CD has built its dependencies."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import msgspec

from gateway.errors import InvalidSourceData
from gateway.formats.semver import in_range
from gateway.formats.urls import without_credentials
from gateway.model.metadata import WireStruct
from gateway.sources.git import InSubmodule
from gateway.values.batch_files import BatchFileReader, RepoAtCommit
from gateway.values.helm.chart_files import ChartFiles
from gateway.values.helm.coalescing import MAX_CHART_BYTES, Chart, Dependency, without_nulls
from gateway.values.helm.results import IncompleteReason
from gateway.values.helm.submodules import submodule_reason
from gateway.values.helm.versions import HelmVersion
from gateway.values.paths import ValuePath
from gateway.values.source_types import resolve_repo_path

MAX_CHARTS = 500  # counting each alias
MAX_CHART_DEPTH = 10

_NO_CHART = Chart("", {})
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


class UnreadPart(NamedTuple):
    """A part of a chart that could not be read or reproduced."""

    reason: IncompleteReason
    dependency: str | None = None  # the name under which it is used, if the part is one dependency of the top chart


@dataclass(repr=False)
class LoadedChart:
    chart: Chart
    unread: list[UnreadPart]
    size: int = 0


def load_chart(reader: BatchFileReader, tree: RepoAtCommit, folder: str, version: HelmVersion) -> LoadedChart:
    loader = _Loader(reader, version)
    try:
        found = loader.load(ChartFiles.in_git(reader, tree, folder), 0)
    except InSubmodule as error:
        return unread_chart(submodule_reason(reader, tree, folder, error))
    return LoadedChart(found.chart, loader.unread, found.size)


def unread_chart(reason: IncompleteReason) -> LoadedChart:
    """Return a chart with no defaults, to stand in for one that could not be read."""
    return LoadedChart(_NO_CHART, [UnreadPart(reason)])


class _Loader:
    def __init__(self, reader: BatchFileReader, version: HelmVersion) -> None:
        self._reader, self._version = reader, version
        self._loaded = 0
        self.unread: list[UnreadPart] = []

    def load(self, files: ChartFiles, depth: int) -> _Found:
        self._loaded += 1
        self._check_extent(files, self._loaded, depth)
        below = self._list_subcharts(files)
        chart_file = files.values("Chart.yaml")
        requirements = files.values("requirements.yaml")
        defaults = files.values("values.yaml", self._version)
        if chart_file is None:
            raise InvalidSourceData(f"there is no file {files.describe('Chart.yaml')}")
        metadata = _metadata(chart_file.values | (requirements.values if requirements else {}), files, "Chart.yaml")
        required = metadata.dependencies
        attempts = self._reader.map_prefetching(lambda subchart: self._load_subchart(subchart, depth + 1), below or ())
        found = [subchart for subchart in attempts if subchart]
        if depth == 0 and required and below is not None:
            absent = {requirement.name for requirement in required} - {sub.chart.name for sub in found}
            unread_count = len(attempts) - len(found)  # Each of these may be one of the absent dependencies.
            if len(absent) > unread_count:
                found = self._build(files, required, found, all_read=unread_count == 0)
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
        values = defaults.values if defaults else {}
        non_null_values = None
        if self._version == 4:
            self._reader.charge_cpu(defaults.size // 100 if defaults else 0)
            non_null_values = without_nulls(values)
        chart = Chart(
            metadata.name,
            values,
            files.path("values.yaml"),
            None if required is None else tuple(map(_dependency, required)),
            tuple(sub.chart for sub in found),
            tuple(replace(sub.chart, name=name) for name, sub in named),
            non_null_values,
        )
        alters_itself = any(r.alias or r.import_values for r in required or ()) or any(s.alters_itself for s in found)
        return _Found(chart, metadata.version, count, size, alters_itself)

    def _list_subcharts(self, files: ChartFiles) -> list[ChartFiles] | None:
        """List what is under charts/. If that cannot be done, record why and return None."""
        folder = files.path("charts")
        try:
            below = files.subcharts()
        except InSubmodule as error:
            self.unread.append(UnreadPart(submodule_reason(self._reader, files.tree, folder, error)))
            return None
        if below is None:
            self._note(f"{folder} is behind a symlink, so its subcharts cannot be listed")
        return below

    def _load_subchart(self, files: ChartFiles, depth: int) -> _Found | None:
        """Load a chart under charts/. If it is in a submodule, record that and return None."""
        try:
            return self.load(files, depth)
        except InSubmodule as error:
            self.unread.append(UnreadPart(submodule_reason(self._reader, files.tree, files.folder, error)))
            return None

    def _note(self, reason: str) -> None:
        self.unread.append(UnreadPart(IncompleteReason(reason)))

    def _check_extent(self, files: ChartFiles, count: int, depth: int) -> None:
        if count > MAX_CHARTS or depth > MAX_CHART_DEPTH:
            limits = f"more than {MAX_CHARTS} subcharts, or more than {MAX_CHART_DEPTH} levels of them"
            raise InvalidSourceData(f"{files.describe('Chart.yaml')}: {limits}")

    def _note_ambiguity(self, files: ChartFiles, named: list[tuple[str, _Found]]) -> None:
        where = files.path("Chart.yaml")
        if any(uses > 1 for uses in Counter(name for name, _ in named).values()):
            self._note(f"{where} has two subcharts of one name, which Helm takes in no fixed order")
        if any(uses > 1 for uses in Counter(id(sub) for _, sub in named if sub.alters_itself).values()):
            self._note(f"{where} uses twice a subchart with aliases or imports, which is not reproduced")

    def _build(
        self, files: ChartFiles, required: list[_Requirement], present: list[_Found], *, all_read: bool
    ) -> list[_Found]:
        """Return the subcharts after `helm dependency build`, which Argo CD runs when any dependency is missing."""
        locks = [
            lock for lock in self._reader.map_prefetching(files.values, ("Chart.lock", "requirements.lock")) if lock
        ]
        locked = _metadata(locks[0].values, files, "Chart.lock").dependencies or [] if locks else []
        fetched: dict[tuple[str, _Scalar], _Found] = {}

        def leave_unread(requirement: _Requirement, reason: IncompleteReason) -> None:
            fetched[requirement.name, requirement.version] = _Found(Chart(requirement.name, {}))
            self.unread.append(UnreadPart(reason, requirement.alias or requirement.name))

        def fetch(requirement: _Requirement) -> None:
            repository = requirement.repository or ""
            if repository.startswith("file://") and not repository.startswith("file:///"):
                folder = resolve_repo_path(files.folder, repository.removeprefix("file://"))
                try:
                    found = self.load(ChartFiles.in_git(self._reader, files.tree, folder), 1)
                    fetched[found.chart.name, found.version] = found
                except InSubmodule as error:
                    leave_unread(requirement, submodule_reason(self._reader, files.tree, folder, error))
            elif repository:
                leave_unread(requirement, _remote_reason(requirement, locked))
            elif all_read and all(sub.chart.name != requirement.name for sub in present):
                raise InvalidSourceData(f"{files.describe('Chart.yaml')}: {requirement.name} is not under charts/")

        self._reader.map_prefetching(fetch, required)
        replaced = {name for name, _ in fetched}
        # The build deletes the archives that no dependency names.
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


def _remote_reason(requirement: _Requirement, locked: list[_Requirement]) -> IncompleteReason:
    repository = without_credentials(requirement.repository or "")
    versions = tuple(entry.version for entry in locked if entry.name == requirement.name) or (requirement.version,)
    # Without a lock file, a range gives the newest version at render time, which may differ between deploys.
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

    conditions = filter(None, (requirement.condition or "").strip().split(","))
    return Dependency(
        requirement.alias or requirement.name,
        tuple(tuple(condition.split(".")) for condition in conditions),
        tuple(requirement.tags or ()),
        tuple(map(places, requirement.import_values or ())),
    )
