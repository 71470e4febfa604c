"""Plans a kustomization's `helmCharts`. The gateway runs Helm itself, and gives kustomize the objects as a resource.

So kustomize starts no program, and a chart comes from git or from the gateway's own store.
"""

import posixpath
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, NamedTuple

import msgspec

from gateway.errors import InvalidSourceData
from gateway.formats.urls import without_credentials
from gateway.model.capabilities import UNKNOWN_CAPABILITIES, Capabilities
from gateway.render.batch_files import BatchFileReader, FileLocation, FileTree, Location
from gateway.render.helm.chart_copy import SubmoduleInChart, lay_out
from gateway.render.helm.charts import load_chart
from gateway.render.helm.command import VALUES_FOLDER, require_plain_text, with_overrides
from gateway.render.helm.job import HelmJob, HelmOutput
from gateway.render.helm.packages import PackageAccess, may_change_soon, read_package
from gateway.render.helm.versions import shipped_helm_version
from gateway.render.inputs.collector import Collector
from gateway.render.kustomize.chart_values import merged_values
from gateway.render.kustomize.graph import Graph
from gateway.render.kustomize.options import BuildOptions
from gateway.render.kustomize.overrides import KustomizeSettings
from gateway.render.kustomize.references import field, texts
from gateway.render.kustomize.remote_bases import is_remote
from gateway.render.manifests.plans import CopiedFile
from gateway.render.renderers import Renderers
from gateway.render.request import RenderRequest
from gateway.render.source_types import resolve_repo_path
from gateway.runtime.budget import Budget
from gateway.sources.git import InSubmodule
from gateway.values.masking import Masker
from gateway.values.parsing import Values

MAX_CHARTS = 20  # of one source

_FIRST_VALUES = f"{VALUES_FOLDER}/0.yaml"


class _Entry(msgspec.Struct, rename=lambda name: name.replace("_", "")):
    """An item of `helmCharts`, with its field names in lower case."""

    name: str
    version: str | None = None
    repo: str | None = None
    release_name: str | None = None
    name_template: str | None = None
    namespace: str | None = None
    values_file: str | None = None
    additional_values_files: list[str] | None = None
    values_inline: dict[str, Any] | None = None
    values_merge: Literal["", "merge", "override", "replace"] | None = None
    include_crds: bool | None = None
    skip_hooks: bool | None = None
    skip_tests: bool | None = None
    api_versions: list[str] | None = None
    kube_version: str | None = None


@dataclass(frozen=True)
class ChartJob:
    helm: HelmJob
    inline: Values
    values_merge: str

    def run(self, contents: dict[str, bytes], renderers: Renderers, masker: Masker, budget: Budget) -> HelmOutput:
        if not self.inline:
            return self.helm.run(contents, renderers, masker, budget)
        values = merged_values(contents[_FIRST_VALUES], self.inline, self.values_merge, budget)
        helm = replace(self.helm, written={_FIRST_VALUES: msgspec.json.encode(values) + b"\n"})
        return helm.run(contents, renderers, masker, budget)


class PlannedChart(NamedTuple):
    kustomization: Location
    job: ChartJob
    files: dict[str, CopiedFile]


class _LeftOut(Exception):
    """Says why a chart cannot be rendered."""


@dataclass
class ChartPlanner:
    collector: Collector
    request: RenderRequest
    graph: Graph
    settings: KustomizeSettings
    options: BuildOptions

    @property
    def _reader(self) -> BatchFileReader:
        return self.collector.reader

    def plan(self) -> list[PlannedChart | None]:
        """Plan every chart of the graph. One that is left out gives None, and adds a reason to the collector."""
        kustomizations = self.graph.kustomizations.items()
        entries = [(folder, entry) for folder, each in kustomizations for entry in field(each.content, "helmcharts")]
        if len(entries) > MAX_CHARTS:
            raise InvalidSourceData(f"it has more than {MAX_CHARTS} helmCharts")
        return self._reader.map_prefetching(lambda pair: self._plan_or_note(*pair), entries)

    def _plan_or_note(self, folder: Location, written: Any) -> PlannedChart | None:
        try:
            return self._plan(folder, _decoded(written, folder))
        except (_LeftOut, InSubmodule, SubmoduleInChart) as cause:
            self.collector.reasons.append(f"one of the helmCharts of {folder.describe()} is not rendered: {cause}")
            return None

    def _plan(self, folder: Location, entry: _Entry) -> PlannedChart:
        if not self.options.enables_helm:
            raise _LeftOut("argocd-cm's kustomize.buildOptions lack --enable-helm")
        release = (entry.release_name or entry.name_template or "release-name", self._namespace(folder, entry))
        if "{{" in release[0]:
            raise _LeftOut("its release's name is a template, which could look up a host's name")
        chart, files = self._chart(folder, entry)
        first = self._values_file(folder, entry.values_file) if entry.values_file else self._defaults(folder, chart)
        further = self._reader.map_prefetching(partial(self._values_file, folder), entry.additional_values_files or ())
        value_files = {f"{VALUES_FOLDER}/{position}.yaml": file for position, file in enumerate((first, *further))}
        arguments = _arguments(entry, *release, list(value_files))
        version = shipped_helm_version(self.request.scope.installation.argocd_version)
        given, own = (self._capabilities(entry, each) for each in (self.request.capabilities, UNKNOWN_CAPABILITIES))
        helm = HelmJob(arguments, {}, {}, release, given, version, own)
        job = ChartJob(helm, entry.values_inline or {}, entry.values_merge or "override")
        return PlannedChart(folder, job, files | value_files)

    def _capabilities(self, entry: _Entry, cluster: Capabilities) -> Capabilities:
        of_app = with_overrides(cluster, self.settings.kube_version, self.settings.api_versions)
        return with_overrides(of_app, entry.kube_version, entry.api_versions)

    def _namespace(self, folder: Location, entry: _Entry) -> str:
        """Return the entry's namespace, or else that of the nearest kustomization above it that has one."""
        if entry.namespace:
            return entry.namespace
        namespaces, pending, seen = set(), [folder], {folder}
        while pending:
            current = pending.pop()
            own = texts(self.graph.kustomizations[current].content, "namespace")
            if current == self.graph.root:
                namespaces.add(self.settings.namespace or "".join(own))
            elif own:
                namespaces.add("".join(own))
            else:
                pending += self.graph.users[current] - seen
                seen |= self.graph.users[current]
        if len(namespaces) != 1:
            raise _LeftOut("the kustomizations that use it give it different namespaces")
        return namespaces.pop()

    def _chart(self, folder: Location, entry: _Entry) -> tuple[FileLocation, dict[str, CopiedFile]]:
        """Return a chart's folder, in git if it is there and else in its archive, and the files to give Helm."""
        reader = self._reader
        access = PackageAccess(self.request.scope, self.request.is_deploy, passes_credentials=False)
        tree: FileTree = folder.tree
        path = self._local_folder(folder, entry)
        if reader.resolve(folder.tree, path).kind != "folder":
            if not entry.repo:
                raise InvalidSourceData(f"there is no chart {tree.describe(path)}, and its entry names no repo")
            read = read_package(reader, access, entry.repo, entry.name, entry.version or "*", is_dependency=True)
            self.collector.may_change |= may_change_soon(read.lifetime)
            if read.tree is None:
                raise _LeftOut(f"{entry.name[:100]} in {without_credentials(entry.repo)[:200]}: {read.cause}")
            tree, path = read.tree, ""
        loaded = load_chart(reader, tree, path, None, access)
        self.collector.may_change |= may_change_soon(loaded.lifetime)
        if loaded.missing_parts or loaded.folder is None:
            raise _LeftOut("; ".join(loaded.missing_parts))
        files = reader.memoize((loaded.folder, True), partial(lay_out, loaded.folder, uses_files=True))
        return FileLocation(tree, path), files

    def _local_folder(self, folder: Location, entry: _Entry) -> str:
        homes = texts(self.graph.kustomizations[folder].content, "helmglobals", "charthome")
        home = homes[0] if homes else "charts"
        if home.startswith("/"):
            raise _LeftOut("its chartHome is outside the repository")
        if entry.repo and entry.version:
            home = f"{home}/{entry.name}-{entry.version}"
        return resolve_repo_path(folder.path, f"{home}/{entry.name}")

    def _defaults(self, folder: Location, chart: FileLocation) -> CopiedFile:
        """Return the chart's own values.yaml, which kustomize passes if the entry names no `valuesFile`."""
        return self._file(folder, FileLocation(chart.tree, posixpath.join(chart.path, "values.yaml")))

    def _values_file(self, folder: Location, written: str) -> CopiedFile:
        if is_remote(written) or written.startswith("/"):
            raise _LeftOut("one of its values files is not in git")
        return self._file(folder, FileLocation(folder.tree, resolve_repo_path(folder.path, written)))

    def _file(self, folder: Location, location: FileLocation) -> CopiedFile:
        is_outside = location.tree == folder.tree and not location.path.startswith(posixpath.join(folder.path, ""))
        if is_outside and self.options.restricts_loading:
            raise InvalidSourceData(f"{location.describe()} is not in or below {folder.path}, which kustomize refuses")
        file = self._reader.file(*location)
        if file is None:
            raise InvalidSourceData(f"there is no file {location.describe()}")
        return CopiedFile(location, file.blob)


def _decoded(written: Any, folder: Location) -> _Entry:
    fields = {key.casefold(): value for key, value in written.items()} if type(written) is dict else written
    try:
        return msgspec.convert(fields, _Entry)
    except msgspec.ValidationError as error:
        raise InvalidSourceData(f"the helmCharts of {folder.describe()}: {error}") from None


def _arguments(entry: _Entry, release: str, namespace: str, value_files: list[str]) -> tuple[str, ...]:
    switches = {"--include-crds": entry.include_crds, "--skip-tests": entry.skip_tests, "--no-hooks": entry.skip_hooks}
    arguments = [f"--name-template={release}", *(f"--values={name}" for name in value_files)]
    arguments += [f"--namespace={namespace}"] if namespace else []
    arguments += (flag for flag, is_set in switches.items() if is_set)
    require_plain_text(arguments)
    return tuple(arguments)
