"""Finds the inputs of each of an app's sources, whichever tool renders it."""

import re
from collections.abc import Iterator
from functools import partial
from operator import call
from typing import NamedTuple

from msgspec.structs import replace

from gateway.errors import InvalidSourceData
from gateway.model.argocd_settings import Answer
from gateway.model.sources import PinnedSource, Source
from gateway.render.batch_files import BatchFileReader, RepoAtCommit
from gateway.render.helm.sources import dry_source_of
from gateway.render.helm.tool import add_source_inputs
from gateway.render.inputs.collector import Collector
from gateway.render.inputs.records import BaseUse, Inputs, PackagedSource, RepoInputs, Role
from gateway.render.request import RenderRequest, no_revision_reason
from gateway.render.source_types import (
    NoRevision,
    SourceType,
    declared_type,
    known_type,
    marker_paths,
    may_have_overrides,
    override_paths,
    read_source_folder,
    resolve_repo_path,
    tree_of,
)
from gateway.render.tools import TOOLS
from gateway.render.unsupported import doubts_about

_REVISION_VARIABLE = re.compile(r"\$\{?ARGOCD_APP_REVISION")


class _Part(NamedTuple):
    """One source to read. A hydrated app has two for its one position."""

    position: int
    role: Role
    pinned: PinnedSource
    reported_type: str | None


class _PartInputs(NamedTuple):
    collected: Collector
    repositories: list[RepoInputs]
    uses_revision: bool


def find_inputs(reader: BatchFileReader, request: RenderRequest) -> Inputs:
    parts = list(_parts(reader, request))
    found = reader.map_prefetching(lambda part: _read_part(reader, request, part), parts)
    packaged = [(part.position, part.pinned) for part in parts if not part.pinned.source.is_git]
    return Inputs(
        repositories=tuple(repository for each in found for repository in each.repositories),
        packages=tuple(
            PackagedSource(at, each.source.repo_url, each.source.chart, each.revision) for at, each in packaged
        ),
        reasons=tuple(dict.fromkeys(reason for each in found for reason in each.collected.reasons)),
        uses_revision=any(each.uses_revision for each in found),
        may_change=any(each.collected.may_change for each in found),
        remote_bases=tuple(
            BaseUse(part.pinned.source, repository.tree.repo_url)
            for part, each in zip(parts, found, strict=True)
            for repository in each.repositories
            if repository.role is Role.REMOTE_BASE
        ),
        unread_bases=tuple(base for each in found for base in each.collected.unread_bases),
    )


def _parts(reader: BatchFileReader, request: RenderRequest) -> Iterator[_Part]:
    for position, pinned in enumerate(request.sources):
        if not pinned.source.renders:
            continue
        reported = request.source_types[position] if request.source_types else None
        try:
            dry, _ = dry_source_of(reader, request, pinned)
        except NoRevision:
            dry = pinned
        if dry is pinned:
            yield _Part(position, Role.SOURCE, pinned, reported)
        else:
            yield _Part(position, Role.SOURCE, dry, None)
            yield _Part(position, Role.HYDRATED, pinned, reported)


def _read_part(reader: BatchFileReader, request: RenderRequest, part: _Part) -> _PartInputs:
    collector = Collector(reader)
    source = part.pinned.source
    settings: object = (source.helm, source.kustomize, source.directory, source.plugin)
    try:
        if source.is_git:
            settings = _add_git_source(collector, request, part)
        else:
            add_source_inputs(collector, _narrowed(request, part))
            collector.reasons += doubts_about(Answer.INPUTS, request, source, SourceType.HELM.value)
    except NoRevision:
        collector.reasons.append(no_revision_reason(request, part.pinned))

    def position_of(tree: RepoAtCommit) -> int:
        """Return the position of the source that a tree belongs to, which differs from the part's for a `$ref`."""
        matching = [
            position
            for position, pinned in enumerate(request.sources)
            if (pinned.source.repo_url, pinned.revision) == (tree.repo_url, tree.commit)
        ]
        return part.position if part.position in matching or not matching else matching[0]

    uses_revision = _REVISION_VARIABLE.search(repr(settings)) is not None
    return _PartInputs(collector, collector.repositories(position_of, part.role), uses_revision)


def _add_git_source(collector: Collector, request: RenderRequest, part: _Part) -> object:
    """Collect a git source's inputs, and return its settings."""
    reader, source = collector.reader, part.pinned.source
    tree = tree_of(reader, request, part.pinned)
    path = resolve_repo_path("", source.path or "")
    _add_deciding_files(collector, request, source, tree, path)
    # A request starts again after each round of reads, so the steps that it has finished are remembered.
    key = ("source folder", tree, source, request.instance_name, request.scope)
    try:
        folder = reader.memoize(key, lambda: read_source_folder(reader, request, part.pinned))
        # Git cannot show that a plugin claims a folder by discovery, so only Argo CD's status tells.
        is_plugin = known_type(source, part.reported_type) is SourceType.PLUGIN
        tool = TOOLS[SourceType.PLUGIN if is_plugin else folder.type]
        tool.add_inputs(collector, _narrowed(request, part), folder)
        collector.reasons += doubts_about(Answer.INPUTS, request, source, folder.type.value, folder.settings)
    except InvalidSourceData as error:
        # The commit that broke the source is the one that people look for, so its folder still counts.
        collector.record(tree, path)
        collector.reasons.append(str(error))
        return None
    return folder.settings


def _add_deciding_files(
    collector: Collector, request: RenderRequest, source: Source, tree: RepoAtCommit, folder: str
) -> None:
    """Count the files that decide which tool renders a source, and with which settings."""
    reader, is_declared = collector.reader, declared_type(source) is not None

    def examine_folder() -> tuple[Collector, bool]:
        markers = [] if is_declared else marker_paths(folder)
        reader.prefetch(tree, *markers)
        shared = Collector(reader)
        steps = (
            partial(shared.follow_all, tree, [folder, *markers]),
            partial(may_have_overrides, reader, tree, folder),
        )
        _, has_overrides = reader.map_prefetching(call, steps)
        return shared, has_overrides

    shared, has_overrides = reader.memoize(("deciding files", tree, folder, is_declared), examine_folder)
    collector.include(shared)
    overrides = override_paths(request, folder)
    if has_overrides:
        reader.prefetch(tree, *overrides)
        collector.follow_all(tree, overrides)
    else:
        for path in overrides:
            collector.record(tree, path, exists=False)


def _narrowed(request: RenderRequest, part: _Part) -> RenderRequest:
    """Return the request for one part alone, in which a hydrated app's dry source stands in for the app's source."""
    sources = (*request.sources[: part.position], part.pinned, *request.sources[part.position + 1 :])
    return replace(request, sources=sources, position=part.position, hydrator=None, source_types=())
