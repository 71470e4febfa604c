"""Helm as a tool: a source reads its value files, its file parameters and its chart."""

import posixpath
import re
from contextlib import suppress

import msgspec

from gateway.errors import InvalidSourceData
from gateway.formats.globs import path_glob
from gateway.render.batch_files import FileNotFetched, RepoAtCommit
from gateway.render.helm.chart_inputs import chart_inputs, mentions_files, scan_templates
from gateway.render.helm.results import IncompleteReason
from gateway.render.helm.sources import HelmSource, helm_sources
from gateway.render.helm.value_files import is_glob, locate
from gateway.render.inputs.collector import Collector
from gateway.render.request import RenderRequest, no_revision_reason
from gateway.render.source_types import SourceFolder

_GLOB_SYNTAX = re.compile(r"[*?\[{\\]")
_URL = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]*:")


def add_inputs(collector: Collector, request: RenderRequest, source: SourceFolder) -> None:
    add_source_inputs(collector, request)


def add_source_inputs(collector: Collector, request: RenderRequest) -> None:
    """Count the inputs of the source at the request's position, which may be a packaged chart."""
    reader, pinned = collector.reader, request.sources[request.position or 0]
    if not pinned.revision:
        collector.reasons.append(no_revision_reason(request, pinned))
    # Every version of Helm reads the same files.
    for helm in reader.memoize(("helm sources", request), lambda: list(helm_sources(reader, request, 3))):
        _add_chart_and_values(collector, helm)


def _add_chart_and_values(collector: Collector, helm: HelmSource) -> None:
    reader, settings = collector.reader, helm.settings
    written = [(path, True) for path in settings.value_files or ()]
    written += [(parameter.path or "", False) for parameter in settings.file_parameters or ()]
    if helm.unread_folder:
        collector.reasons.append(helm.unread_folder.reason)
    if helm.tree:
        with suppress(FileNotFetched):  # The chart is read in the same rounds as the value files.
            chart_inputs(reader, helm.tree, helm.folder, values_use_files=False)
    uses_files = reader.map_prefetching(lambda item: _add_listed(collector, helm, *item), written)
    if helm.tree:
        values_use_files = any(uses_files) or mentions_files(msgspec.json.encode(settings))
        collector.include(chart_inputs(reader, helm.tree, helm.folder, values_use_files=values_use_files))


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
    uses = reader.map_prefetching(lambda path: reader.parsed(tree, path, blobs[path], scan_templates), blobs)
    return any(use.uses_files for use in uses)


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
