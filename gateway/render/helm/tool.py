"""Helm as a tool: a source reads its chart, value files and file parameters, and the program renders a copy."""

import posixpath
import re
from contextlib import suppress
from functools import partial
from operator import call

import msgspec

from gateway.errors import InvalidSourceData
from gateway.formats.globs import path_glob
from gateway.model.capabilities import UNKNOWN_CAPABILITIES
from gateway.render.batch_files import BatchFileReader, FileNotFetched, RepoAtCommit
from gateway.render.helm.chart_copy import SubmoduleInChart, lay_out
from gateway.render.helm.chart_inputs import chart_inputs, mentions_files
from gateway.render.helm.charts import chart_of
from gateway.render.helm.command import capabilities_for, read_command, release_name, release_namespace, with_overrides
from gateway.render.helm.job import HelmJob
from gateway.render.helm.packages import may_change_soon, shortest
from gateway.render.helm.results import IncompleteReason
from gateway.render.helm.sources import HelmSource, helm_sources
from gateway.render.helm.value_files import is_glob, locate
from gateway.render.helm.versions import ASSUMED_HELM, shipped_helm_version
from gateway.render.inputs.collector import Collector
from gateway.render.manifests.plans import Build, SourcePlan
from gateway.render.request import RenderRequest, no_revision_reason
from gateway.render.source_types import SourceFolder
from gateway.runtime.budget import Budget
from gateway.sources.git import InSubmodule

_GLOB_SYNTAX = re.compile(r"[*?\[{\\]")
_URL = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]*:")


def add_inputs(collector: Collector, request: RenderRequest, source: SourceFolder) -> None:
    add_source_inputs(collector, request)


def add_source_inputs(collector: Collector, request: RenderRequest) -> None:
    """Count the inputs of the source at the request's position, which may be a packaged chart."""
    reader, pinned = collector.reader, request.sources[request.position or 0]
    if not pinned.revision:
        collector.reasons.append(no_revision_reason(request, pinned))
    if helm := _helm_source(reader, request):
        _add_chart_and_values(collector, helm)


def plan(collector: Collector, request: RenderRequest, source: SourceFolder) -> SourcePlan:
    return plan_source(collector, request, source.describe())


def plan_source(collector: Collector, request: RenderRequest, subject: str) -> SourcePlan:
    """Plan the source at the request's position, which may be a packaged chart."""
    helm = _helm_source(collector.reader, request)
    if helm is None:
        return SourcePlan(subject, reasons=(f"{subject} is an OCI artifact and no chart, so it is not rendered",))
    try:
        return _plan_chart(collector, helm, subject)
    except (InSubmodule, SubmoduleInChart) as error:
        return SourcePlan(subject, reasons=(str(error),))


def _plan_chart(collector: Collector, helm: HelmSource, subject: str) -> SourcePlan:
    reader, request = collector.reader, helm.request
    steps = (
        partial(chart_of, reader, helm, with_values=False),
        partial(read_command, reader, helm),
        partial(_add_chart_and_values, collector, helm),
    )
    loaded, command, uses_files = reader.map_prefetching(call, steps)
    may_change = may_change_soon(shortest(helm.package.lifetime, loaded.lifetime))
    unread = [*loaded.missing_parts, *command.unread]
    if unread or loaded.folder is None:
        reasons = tuple(f"{subject} is not rendered: {reason}" for reason in unread)
        return SourcePlan(subject, reasons=reasons, may_change=may_change)
    chart = reader.memoize((loaded.folder, uses_files), partial(lay_out, loaded.folder, uses_files=uses_files))
    job = HelmJob(
        tuple(command.arguments),
        command.written,
        command.parameters,
        (release_name(helm), release_namespace(helm)),
        capabilities_for(helm),
        shipped_helm_version(request.scope.installation.argocd_version),
        with_overrides(UNKNOWN_CAPABILITIES, helm.settings.kube_version, helm.settings.api_versions),
    )
    build = Build.of(request, helm.tree.remote if helm.tree else None, job, chart | command.copied)
    return SourcePlan(
        subject, build, tuple(command.doubts), may_change=may_change, uses_project_name=helm.uses_project_name
    )


def _helm_source(reader: BatchFileReader, request: RenderRequest) -> HelmSource | None:
    # Every version of Helm reads the same files.
    return reader.memoize(("helm source", request), lambda: next(helm_sources(reader, request, ASSUMED_HELM), None))


def _add_chart_and_values(collector: Collector, helm: HelmSource) -> bool:
    """Count the source's files in git. Return whether a template may read any file of its chart."""
    reader, settings = collector.reader, helm.settings
    written = [(path, True) for path in settings.value_files or ()]
    written += [(parameter.path or "", False) for parameter in settings.file_parameters or ()]
    if helm.unread_folder:
        collector.reasons.append(helm.unread_folder.reason)
    if helm.tree:
        with suppress(FileNotFetched):  # The chart is read in the same rounds as the value files.
            chart_inputs(reader, helm.tree, helm.folder, values_use_files=False)
    uses_files = reader.map_prefetching(lambda item: _add_listed(collector, helm, *item), written)
    if helm.tree is None:
        return True
    values_use_files = any(uses_files) or mentions_files(msgspec.json.encode(settings))
    chart = chart_inputs(reader, helm.tree, helm.folder, values_use_files=values_use_files)
    collector.include(chart.collected)
    return chart.uses_files


def _add_listed(collector: Collector, helm: HelmSource, written: str, may_be_glob: bool) -> bool:
    """Count the files that one listed path stands for. Return whether any of them mentions `.Files`."""
    reader = collector.reader
    is_ref = written.startswith("$") and any(
        f"${each.source.ref}" == written.partition("/")[0] for each in helm.request.sources
    )
    if not helm.source.is_git and not is_ref and not _URL.match(helm.expand(written)):
        return False  # It is inside the packaged chart.
    location = locate(reader, helm, written)
    if isinstance(location, IncompleteReason):
        collector.reasons.append(location.reason)
        return False
    tree = location.tree
    assert isinstance(tree, RepoAtCommit), "files inside a packaged chart were passed over above"
    if may_be_glob and is_glob(helm, location):
        blobs = _add_glob(collector, tree, location.path)
    else:
        blobs = collector.add_tree(tree, location.path)
    if helm.tree is None:
        return False
    return any(reader.map_prefetching(lambda path: reader.parsed(tree, path, blobs[path], _scan_values), blobs))


def _scan_values(content: bytes, name: str, budget: Budget) -> bool:
    return mentions_files(content)


def _add_glob(collector: Collector, tree: RepoAtCommit, pattern: str) -> dict[str, str]:
    """Count a glob's present and future matches. Return the blob of each present one, by real path."""
    try:
        matches = path_glob(pattern, doublestar=True)
    except ValueError as error:
        raise InvalidSourceData(f"value files: {error}") from None
    folder = posixpath.dirname(_GLOB_SYNTAX.split(pattern, maxsplit=1)[0])
    found = collector.follow(tree, folder)
    if found is None or found.kind != "folder":
        return {}
    listing = collector.listing(tree, found.path)
    names = collector.select(tree, found.path, lambda name: matches(posixpath.join(folder, name)))
    links = listing.symlinks.intersection(names)
    if "**" in pattern or "/" in pattern.removeprefix(folder).lstrip("/"):
        # The glob enters folders, so a linked folder or a submodule may hold matches.
        collector.add_submodules(tree, found.path, listing.submodules)
        links = listing.symlinks
    blobs = {posixpath.join(found.path, name): listing[name] for name in names if name not in links}
    for linked in collector.reader.map_prefetching(
        lambda name: collector.add_tree(tree, posixpath.join(found.path, name)), sorted(links)
    ):
        blobs |= linked
    return blobs
