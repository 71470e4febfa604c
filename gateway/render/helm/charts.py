"""Loads a chart with its subcharts, as `helm template` finds them after Argo CD has built its dependencies.

An app's values, used charts, inputs and objects all follow from this one loader, so they cannot disagree.
"""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import msgspec

from gateway.errors import InvalidSourceData
from gateway.formats.semver import is_exact_version
from gateway.formats.urls import without_credentials
from gateway.render.batch_files import BatchFileReader, FileTree
from gateway.render.helm.chart_files import ChartFiles
from gateway.render.helm.chart_metadata import (
    Requirement,
    Scalar,
    as_dependency,
    decode_metadata,
    satisfies,
    wanted_version,
)
from gateway.render.helm.coalescing import MAX_CHART_BYTES, Chart, without_nulls
from gateway.render.helm.packages import PackageAccess, read_package, shortest
from gateway.render.helm.results import ChartVersion, IncompleteReason
from gateway.render.helm.sources import HelmSource
from gateway.render.helm.submodules import submodule_reason
from gateway.render.helm.versions import HelmVersion
from gateway.render.source_types import resolve_repo_path
from gateway.sources.git import InSubmodule
from gateway.values.parsing import Parsed, Values

MAX_CHARTS = 500  # counting each alias
MAX_CHART_DEPTH = 10

_NO_CHART = Chart("", {})
_NEEDED_EVEN_IF_OFF = ". Helm needs a dependency even if the values switch it off, in Argo CD too"


@dataclass(frozen=True, eq=False, repr=False)
class ChartFolder:
    """Where a chart's files lie, and those of the subcharts that Helm finds under its charts/."""

    files: ChartFiles
    subcharts: tuple["ChartFolder", ...]


@dataclass(frozen=True, repr=False)
class _Found:
    chart: Chart
    version: Scalar = None  # None when the chart was not read
    count: int = 1
    size: int = 0
    alters_itself: bool = False  # it has aliases or imports, which Helm applies to its first use only
    dependencies: tuple[ChartVersion, ...] = ()
    pinned: str | None = None
    folder: ChartFolder | None = None  # None when the chart was not read
    floats: bool = False  # It is the highest version in a range that no lock file fixes.

    @property
    def version_text(self) -> str | None:
        return None if self.version is None else str(self.version)

    @property
    def chart_version(self) -> ChartVersion:
        return ChartVersion(self.chart.name, self.version_text, dependencies=self.dependencies)


class UnreadPart(NamedTuple):
    """A part of a chart that could not be read or reproduced."""

    reason: IncompleteReason
    dependency: str | None = None  # the name under which it is used, if the part is one dependency of the top chart
    is_missing: bool = True  # False if it was read, and only our merge of its values is in doubt


@dataclass
class BuiltDependencies:
    """Where `helm dependency build` gets a chart's dependencies. It is empty if they are all under charts/."""

    folders: list[str] = field(default_factory=list)  # in the chart's own repository
    versions: list[str | None] = field(default_factory=list)  # of the others; None where the lock is out of date
    has_absolute_path: bool = False  # one is elsewhere on Argo CD's own disk


@dataclass(repr=False)
class LoadedChart:
    chart: Chart
    unread: list[UnreadPart]
    size: int = 0
    version: ChartVersion | None = None
    lifetime: float | None = None  # in seconds, if a dependency floats or could not be fetched
    needs_packages: bool = False
    folder: ChartFolder | None = None

    @property
    def missing_parts(self) -> list[str]:
        """The reason for each part that was not read, without which the chart cannot be rendered."""
        conditional = {each.name for each in self.chart.dependencies or () if each.conditions or each.tags}
        return [
            part.reason.reason + (_NEEDED_EVEN_IF_OFF if part.dependency in conditional else "")
            for part in self.unread
            if part.is_missing
        ]


def load_chart(
    reader: BatchFileReader, tree: FileTree, folder: str, version: HelmVersion | None, access: PackageAccess
) -> LoadedChart:
    """Load a chart once for the batch. One with remote dependencies is loaded once for each `access`.

    `version` is the Helm that reads the charts' default values. Without it, they are left out.
    """

    def load(access: PackageAccess | None) -> LoadedChart:
        loader = _Loader(reader, version, access)
        try:
            found = loader.load(ChartFiles.in_folder(reader, tree, folder), 0)
        except InSubmodule as error:
            return unread_chart(submodule_reason(reader, tree, folder, error))
        return LoadedChart(
            found.chart,
            loader.unread,
            found.size,
            found.chart_version,
            loader.lifetime,
            loader.needs_packages,
            found.folder,
        )

    key = ("chart", tree, folder, version)
    shared = reader.memoize(key, lambda: load(None))
    return reader.memoize((key, access), lambda: load(access)) if shared.needs_packages else shared


def chart_of(reader: BatchFileReader, helm: HelmSource, *, with_values: bool = True) -> LoadedChart:
    """Load a source's chart, from git or from its archive."""
    helm_version = helm.version if with_values else None
    if helm.tree:
        return load_chart(reader, helm.tree, helm.folder, helm_version, helm.package_access)
    if helm.unread_folder:
        return unread_chart(helm.unread_folder)
    cause = helm.package.cause
    if helm.package.tree:
        try:
            return load_chart(reader, helm.package.tree, helm.folder, helm_version, helm.package_access)
        except InvalidSourceData as error:
            cause = str(error)
    source = helm.source
    version = helm.revision or source.target_revision
    name = f"chart {source.chart} {version}" if source.chart else f"the artifact {version}"
    reason = f"the defaults of {name} in {source.repo_url} are not read: {cause}"
    return unread_chart(IncompleteReason(reason, helm.package_identity))


def built_dependencies(reader: BatchFileReader, tree: FileTree, folder: str) -> tuple[BuiltDependencies, bool]:
    """Load a chart without its values or packages. Return what was learnt, and whether the whole chart loaded."""
    loader = _Loader(reader, None, None)
    try:
        loader.load(ChartFiles.in_folder(reader, tree, folder), 0)
    except InvalidSourceData:
        return loader.dependencies, False
    return loader.dependencies, True


def unread_chart(reason: IncompleteReason) -> LoadedChart:
    """Return a chart with no defaults, to stand in for one that could not be read."""
    return LoadedChart(_NO_CHART, [UnreadPart(reason)])


class _Loader:
    def __init__(self, reader: BatchFileReader, version: HelmVersion | None, access: PackageAccess | None) -> None:
        self._reader, self._version, self._access = reader, version, access
        self.lifetime: float | None = None
        self.needs_packages = False
        self._loaded = 0
        self.dependencies = BuiltDependencies()
        self.unread: list[UnreadPart] = []

    def load(self, files: ChartFiles, depth: int) -> _Found:
        self._loaded += 1
        self._check_extent(files, self._loaded, depth)
        below = self._list_subcharts(files)
        chart_file = files.values("Chart.yaml")
        requirements = files.values("requirements.yaml")
        defaults = files.values("values.yaml", self._version) if self._version else None
        if chart_file is None:
            raise InvalidSourceData(f"there is no file {files.describe('Chart.yaml')}")
        declared = chart_file.values | (requirements.values if requirements else {})
        metadata = decode_metadata(declared, files.describe("Chart.yaml"))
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
        if any(_fits_several(requirement, found) for requirement in required or ()):
            where = files.path("Chart.yaml")
            self._note(f"two subcharts fit one dependency of {where}, and Helm takes them in no fixed order")
        size = 1000 + (defaults.size if defaults else 0) + sum(sub.size for _, sub in named)
        if size > MAX_CHART_BYTES:
            raise InvalidSourceData(
                f"{files.describe('Chart.yaml')}: its defaults take over {MAX_CHART_BYTES >> 20} MB"
            )
        # Masking finds aliases by identity, so the values with and without nulls must come from the same copy.
        defaults = self._reader.keep(defaults) if defaults else None
        values = defaults.values if defaults else {}
        non_null_values = None
        if self._version == 4:
            non_null_values = self._without_nulls(defaults) if defaults else {}
        chart = Chart(
            metadata.name,
            values,
            files.path("values.yaml"),
            None if required is None else tuple(map(as_dependency, required)),
            tuple(sub.chart for sub in found),
            tuple(replace(sub.chart, name=name) for name, sub in named),
            non_null_values,
            defaults.content_id if defaults else "",
        )
        alters_itself = any(r.alias or r.import_values for r in required or ()) or any(s.alters_itself for s in found)
        versions = [sub.chart_version for sub in undeclared] + [_version_as_used(r, sub) for r, sub in used if sub]
        folder = ChartFolder(files, tuple(sub.folder for sub in found if sub.folder))
        return _Found(chart, metadata.version, count, size, alters_itself, tuple(versions), folder=folder)

    def _without_nulls(self, defaults: Parsed) -> Values:
        def compute() -> Values:
            self._reader.charge_cpu(defaults.size // 100)
            return without_nulls(defaults.values)

        return self._reader.memoize(("without nulls", defaults.content_id), compute)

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

    def _note(self, reason: str, *, is_missing: bool = True) -> None:
        self.unread.append(UnreadPart(IncompleteReason(reason), is_missing=is_missing))

    def _check_extent(self, files: ChartFiles, count: int, depth: int) -> None:
        if count > MAX_CHARTS or depth > MAX_CHART_DEPTH:
            limits = f"more than {MAX_CHARTS} subcharts, or more than {MAX_CHART_DEPTH} levels of them"
            raise InvalidSourceData(f"{files.describe('Chart.yaml')}: {limits}")

    def _note_ambiguity(self, files: ChartFiles, named: list[tuple[str, _Found]]) -> None:
        where = files.path("Chart.yaml")
        if any(uses > 1 for uses in Counter(name for name, _ in named).values()):
            self._note(f"{where} has two subcharts of one name, which Helm takes in no fixed order")
        if any(uses > 1 for uses in Counter(id(sub) for _, sub in named if sub.alters_itself).values()):
            self._note(
                f"{where} uses twice a subchart with aliases or imports, which is not reproduced", is_missing=False
            )

    def _build(
        self, files: ChartFiles, required: list[Requirement], present: list[_Found], *, all_read: bool
    ) -> list[_Found]:
        """Return the subcharts after `helm dependency build`, which Argo CD runs when any dependency is missing."""
        locks = [
            lock for lock in self._reader.map_prefetching(files.values, ("Chart.lock", "requirements.lock")) if lock
        ]
        locked = decode_metadata(locks[0].values, files.describe("Chart.lock")).dependencies or [] if locks else None
        fetched: dict[tuple[str, Scalar], _Found] = {}

        def leave_unread(requirement: Requirement, reason: IncompleteReason, version: str | None = None) -> None:
            pinned = version if version and is_exact_version(version) else None
            fetched[requirement.name, None] = _Found(Chart(requirement.name, {}), pinned=pinned)
            self.unread.append(UnreadPart(reason, requirement.alias or requirement.name))

        def fetch(position: int) -> None:
            requirement = required[position]
            repository = requirement.repository or ""
            if repository.startswith("file://") and not repository.startswith("file:///"):
                folder = resolve_repo_path(files.folder, repository.removeprefix("file://"))
                self.dependencies.folders.append(folder)
                try:
                    found = self.load(ChartFiles.in_folder(self._reader, files.tree, folder), 1)
                    fetched[found.chart.name, found.version] = found
                except InSubmodule as error:
                    leave_unread(requirement, submodule_reason(self._reader, files.tree, folder, error))
            elif repository:
                version = wanted_version(requirement, position, locked)
                self.dependencies.versions.append(version)
                self.dependencies.has_absolute_path |= repository.startswith("file:///")
                result = self._load_remote(files, requirement, version)
                if isinstance(result, _Found):
                    fetched[result.chart.name, result.version] = result
                else:
                    what = f"the defaults of dependency {requirement.name} in {without_credentials(repository)}"
                    identity = _unread_identity(requirement, version)
                    leave_unread(requirement, IncompleteReason(f"{what} are not read: {result}", identity), version)
            elif all_read and all(sub.chart.name != requirement.name for sub in present):
                raise InvalidSourceData(f"{files.describe('Chart.yaml')}: {requirement.name} is not under charts/")

        self._reader.map_prefetching(fetch, range(len(required)))
        replaced = {name for name, _ in fetched}
        # The build deletes the archives that no dependency names.
        kept = [sub for sub in present if sub.chart.name not in replaced]
        local = {requirement.name for requirement in required}
        kept = [
            sub for sub in kept if sub.chart.name in local or not sub.chart.values_file.endswith(".tgz/values.yaml")
        ]
        return kept + sorted(fetched.values(), key=lambda sub: (sub.version is None, f"{sub.version}.tgz"))

    def _load_remote(self, files: ChartFiles, requirement: Requirement, version: str | None) -> _Found | str:
        """Load a dependency from its Helm or OCI repository, or return why that cannot be done."""
        self.needs_packages = True
        if version is None:
            return f"the lock file does not match {files.path('Chart.yaml')}, which Helm refuses"
        if self._access is None:
            return "its repository has not been asked"
        url = requirement.repository or ""
        read = read_package(self._reader, self._access, url, requirement.name, version, is_dependency=True)
        self.lifetime = shortest(self.lifetime, read.lifetime)
        if read.tree is None:
            return read.cause
        folder = files.path(f"charts/{requirement.name}-{read.tree.version}.tgz")
        try:
            found = self.load(ChartFiles(self._reader, read.tree._replace(prefix=f"{folder}/"), folder), 1)
        except InvalidSourceData as error:
            return str(error)
        if found.version is None or not _fits(requirement, found):
            return "its archive holds a chart of another name or version than the dependency asks for"
        return found if is_exact_version(version) else replace(found, floats=True)


def _unread_identity(requirement: Requirement, version: str | None) -> Hashable:
    """Identify a dependency that is not read. A range has no identity, since it may differ between deploys."""
    if version is None or not is_exact_version(version):
        return None
    imports = msgspec.json.encode(requirement.import_values)
    return without_credentials(requirement.repository or ""), requirement.name, requirement.alias, version, imports


def _version_as_used(requirement: Requirement, found: _Found) -> ChartVersion:
    repository = without_credentials(requirement.repository or "") or None
    return ChartVersion(
        requirement.name,
        found.version_text,
        repository,
        requirement.alias,
        found.dependencies,
        found.pinned,
        found.floats,
    )


def _fits(requirement: Requirement, found: _Found) -> bool:
    unread = found.version is None
    return requirement.name == found.chart.name and (unread or satisfies(requirement.version, found.version))


def _fits_several(requirement: Requirement, found: list[_Found]) -> bool:
    return len({sub.version for sub in found if sub.version is not None and _fits(requirement, sub)}) > 1


def _match(requirement: Requirement, found: list[_Found]) -> _Found | None:
    return next((subchart for subchart in found if _fits(requirement, subchart)), None)
