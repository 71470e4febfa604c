"""Decides, for each source of an app, exactly what is to be rendered. No file's content is needed for that."""

import hashlib
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from gateway.errors import InvalidSourceData
from gateway.model.application import PinnedSource
from gateway.render.directory.files import read_directory
from gateway.render.helm.sources import expand_variables
from gateway.render.inputs.collector import Collector
from gateway.render.inputs.path_reader import PathReader
from gateway.render.inputs.records import BaseUse
from gateway.render.inputs.request import RenderRequest
from gateway.render.inputs.sources import no_revision_reason
from gateway.render.kustomize.graph import Location, read_graph
from gateway.render.kustomize.options import parse_build_options
from gateway.render.kustomize.overrides import apply_overrides, read_settings
from gateway.render.kustomize.scratch_copy import CopiedFile, ScratchCopy, lay_out
from gateway.render.source_types import NoRevision, SourceFolder, SourceType, known_type, read_source_folder
from gateway.sources.git import InSubmodule, Remote

Flags = tuple[str, ...]

_RENDERED = (SourceType.KUSTOMIZE, SourceType.DIRECTORY)
_BYTES_PER_FILE = 400


@dataclass(frozen=True, repr=False)
class Build:
    """One rendering. Builds of equal content are equal, at whatever commit, so they share one result."""

    remote: Remote
    digest: bytes
    tool: SourceType = field(compare=False)
    copy: ScratchCopy = field(compare=False)  # for a directory, only `copied`, in order
    flags: Flags = field(compare=False)
    app: Hashable = field(compare=False)  # whose turns at the renderers it uses

    @classmethod
    def of(cls, request: RenderRequest, source: SourceFolder, copy: ScratchCopy, flags: Flags = ()) -> "Build":
        blobs = [(path, file.blob) for path, file in copy.copied.items()]
        content = repr((source.type, copy.root, blobs, copy.written, copy.symlinks, flags))
        digest = hashlib.sha256(content.encode(errors="surrogatepass")).digest()
        app = (request.values.scope.installation.plane, request.values.instance_name)
        return cls(source.tree.remote, digest, source.type, copy, flags, app)

    @property
    def size(self) -> int:
        return sum(map(len, self.copy.written.values())) + _BYTES_PER_FILE * len(self.copy.copied)


class SourcePlan(NamedTuple):
    subject: str  # names the source in messages
    build: Build | None = None  # None if nothing can be rendered
    reasons: tuple[str, ...] = ()
    is_ours: bool = True  # False for a source that Helm or a plugin renders
    version: str | None = None  # of kustomize, if the app asks for one
    remote_bases: tuple[BaseUse, ...] = ()
    may_change: bool = False


def plan_manifests(reader: PathReader, request: RenderRequest) -> tuple[SourcePlan, ...]:
    """Plan each source that renders something. Return nothing if none is Kustomize or a directory."""
    positions = [index for index, pinned in enumerate(request.values.sources) if pinned.source.renders]
    plans = reader.map_prefetching(lambda position: _plan_source(reader, request, position), positions)
    return tuple(plans) if any(plan.is_ours for plan in plans) else ()


def _plan_source(reader: PathReader, request: RenderRequest, position: int) -> SourcePlan:
    values = request.values
    pinned = values.sources[position]
    source = pinned.source
    subject = f"{source.path or source.chart or '.'} in {source.repo_url}"
    tool = known_type(source, values.source_types[position] if values.source_types else None)
    if tool is None or tool in _RENDERED:
        if not source.is_git:
            return SourcePlan(subject, reasons=(f"{subject} is an OCI artifact, which is not rendered",))
        try:
            folder = read_source_folder(reader, values, pinned)
        except NoRevision:
            return SourcePlan(subject, reasons=(no_revision_reason(values, pinned),))
        except InSubmodule as error:
            return SourcePlan(subject, reasons=(str(error),))
        if folder.type is SourceType.KUSTOMIZE:
            return _plan_kustomize(Collector(reader), request, pinned, folder)
        if folder.type is SourceType.DIRECTORY:
            return _plan_directory(Collector(reader), request, folder)
        tool = folder.type
    renderer = "Helm" if tool is SourceType.HELM else "a plugin"
    return SourcePlan(
        subject, reasons=(f"the objects of {subject} are left out: {renderer} renders it",), is_ours=False
    )


def _plan_directory(collector: Collector, request: RenderRequest, source: SourceFolder) -> SourcePlan:
    subject = source.tree.describe(source.path or ".")
    directory = read_directory(collector, source)
    if not directory.exists:
        raise InvalidSourceData(f"there is no folder {subject}")
    copied = {file.name: CopiedFile(Location(source.tree, file.path), file.blob) for file in directory.files}
    return SourcePlan(subject, Build.of(request, source, ScratchCopy("", copied, {}, {})), tuple(collector.reasons))


def _plan_kustomize(
    collector: Collector, request: RenderRequest, pinned: PinnedSource, source: SourceFolder
) -> SourcePlan:
    subject = source.tree.describe(source.path or ".")
    graph = read_graph(collector, source, request.values.scope)
    if graph.errors:
        raise InvalidSourceData(graph.errors[0])
    options = parse_build_options(request.build_options)
    reasons = [*collector.reasons, *(f"kustomize's build option {name} is not applied" for name in options.unknown)]
    expand = partial(expand_variables, request.values, pinned.source, pinned.revision)
    try:
        settings = read_settings(source.settings)
        collector.reader.charge_cpu(200 * len(graph.kustomizations))
        copy = lay_out(graph, lambda content: apply_overrides(content, settings, expand))
    except InvalidSourceData as error:
        raise InvalidSourceData(f"{subject}: {error}") from None
    for path in copy.written.keys() & copy.copied.keys():
        reasons.append(f"{copy.copied[path].location.describe()} is both configuration and data, so it may differ")
    if collector.remote_bases and graph.kustomizations[graph.root].content.get("buildmetadata"):
        reasons.append(f"the buildMetadata annotations of {subject} do not name its remote bases")
    if copy.may_show_escaped_names:
        reasons.append(f"the names of some files of {subject} may be spelled otherwise in its objects")
    base_urls = sorted({tree.repo_url for tree in collector.remote_bases})
    return SourcePlan(
        subject,
        Build.of(request, source, copy, options.flags) if graph.buildable else None,
        tuple(reasons),
        version=settings.version,
        remote_bases=tuple(BaseUse(pinned.source, url) for url in base_urls),
        may_change=collector.may_change,
    )
