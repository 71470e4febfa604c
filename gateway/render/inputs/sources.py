"""Finds the inputs of each of an app's sources, whichever tool renders it."""

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from gateway.errors import InvalidSourceData
from gateway.formats.globs import path_glob
from gateway.model.application import PinnedSource, Source
from gateway.render.batch_files import RepoAtCommit
from gateway.render.directory.files import read_directory
from gateway.render.helm.inputs import add_helm_inputs
from gateway.render.helm.sources import dry_source_of, helm_sources
from gateway.render.inputs.collector import Collector
from gateway.render.inputs.path_reader import PathReader
from gateway.render.inputs.records import BaseUse, Inputs, Package, RepoInputs, Role
from gateway.render.inputs.request import RenderRequest
from gateway.render.kustomize.graph import read_graph
from gateway.render.request import ValuesRequest
from gateway.render.source_types import (
    KUSTOMIZATION_FILES,
    NoRevision,
    SourceFolder,
    SourceType,
    declared_type,
    known_type,
    override_paths,
    read_source_folder,
    resolve_repo_path,
    tree_of,
)

_GLOB_SYNTAX = re.compile(r"[*?\[\\]")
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


def find_inputs(reader: PathReader, request: RenderRequest) -> Inputs:
    parts = list(_parts(reader, request.values))
    found = reader.map_prefetching(lambda part: _read_part(reader, request, part), parts)
    packaged = [(part.position, part.pinned) for part in parts if not part.pinned.source.is_git]
    return Inputs(
        repositories=tuple(repository for each in found for repository in each.repositories),
        packages=tuple(Package(at, each.source.repo_url, each.source.chart, each.revision) for at, each in packaged),
        reasons=tuple(dict.fromkeys(reason for each in found for reason in each.collected.reasons)),
        uses_revision=any(each.uses_revision for each in found),
        may_change=any(each.collected.may_change for each in found),
        remote_bases=tuple(
            BaseUse(part.pinned.source, repository.tree.repo_url)
            for part, each in zip(parts, found, strict=True)
            for repository in each.repositories
            if repository.role is Role.REMOTE_BASE
        ),
    )


def no_revision_reason(request: ValuesRequest, pinned: PinnedSource) -> str:
    cause = request.unresolved or "Argo CD has not resolved its revision"
    return f"{pinned.source.path or pinned.source.chart or '.'} in {pinned.source.repo_url} is not read: {cause}"


def _parts(reader: PathReader, request: ValuesRequest) -> Iterator[_Part]:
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


def _read_part(reader: PathReader, request: RenderRequest, part: _Part) -> _PartInputs:
    collector = Collector(reader)
    source = part.pinned.source
    settings: object = (source.helm, source.kustomize, source.directory, source.plugin)
    try:
        if source.is_git:
            settings = _add_git_source(collector, request, part)
        else:
            _add_helm(collector, request.values, part)
    except NoRevision:
        collector.reasons.append(no_revision_reason(request.values, part.pinned))

    def position_of(tree: RepoAtCommit) -> int:
        """Return the position of the source that a tree belongs to, which differs from the part's for a `$ref`."""
        matching = [
            position
            for position, pinned in enumerate(request.values.sources)
            if (pinned.source.repo_url, pinned.revision) == (tree.repo_url, tree.commit)
        ]
        return part.position if part.position in matching or not matching else matching[0]

    uses_revision = _REVISION_VARIABLE.search(repr(settings)) is not None
    return _PartInputs(collector, collector.repositories(position_of, part.role), uses_revision)


def _add_git_source(collector: Collector, request: RenderRequest, part: _Part) -> object:
    """Collect a git source's inputs, and return its settings."""
    reader, values, source = collector.reader, request.values, part.pinned.source
    tree = tree_of(reader, values, part.pinned)
    path = resolve_repo_path("", source.path or "")
    # A request starts again after each round of reads, so the steps that it has finished are remembered.
    key = (tree, source, values.instance_name)
    collector.include(reader.memoize(("deciding files", key), lambda: _deciding_files(reader, values, source, tree)))
    try:
        folder = reader.memoize(("source folder", key), lambda: read_source_folder(reader, values, part.pinned))
        if SourceType.PLUGIN in (folder.type, known_type(source, part.reported_type)):
            collector.reasons.append(f"a plugin renders {tree.describe(path or '.')}, and may read any file")
            _add_guessed(collector, folder, request.generate_paths)
        elif folder.type is SourceType.HELM:
            _add_helm(collector, values, part)
        elif folder.type is SourceType.KUSTOMIZE:
            read_graph(collector, folder, values.scope)
        elif (libraries := read_directory(collector, folder).jsonnet_libraries) is not None:
            _add_guessed(collector, folder, request.generate_paths)
            reader.map_prefetching(lambda library: collector.add_tree(tree, resolve_repo_path("", library)), libraries)
    except InvalidSourceData as error:
        # The commit that broke the source is the one that people look for, so its folder still counts.
        collector.record(tree, path)
        collector.reasons.append(str(error))
        return None
    return folder.settings


def _deciding_files(reader: PathReader, request: ValuesRequest, source: Source, tree: RepoAtCommit) -> Collector:
    """Collect the files that decide which tool renders a source, and with which settings."""
    path = resolve_repo_path("", source.path or "")
    deciding = override_paths(request, path)
    if declared_type(source) is None:
        deciding += [posixpath.join(path, name) for name in ("Chart.yaml", *KUSTOMIZATION_FILES)]
    reader.prefetch(tree, *deciding)
    collector = Collector(reader)
    collector.follow_all(tree, [path, *deciding])
    return collector


def _add_helm(collector: Collector, request: ValuesRequest, part: _Part) -> None:
    if not part.pinned.revision:
        collector.reasons.append(no_revision_reason(request, part.pinned))
    sources = (*request.sources[: part.position], part.pinned, *request.sources[part.position + 1 :])
    alone = replace(request, sources=sources, position=part.position, hydrator=None, source_types=())
    reader = collector.reader
    # Every version of Helm reads the same files.
    for helm in reader.memoize(("helm sources", alone), lambda: list(helm_sources(reader, alone, 3))):
        add_helm_inputs(collector, helm)


def _add_guessed(collector: Collector, folder: SourceFolder, generate_paths: str | None) -> None:
    """Count a source's whole folder, and the paths in the app's manifest-generate-paths annotation."""
    written = filter(None, map(str.strip, (generate_paths or "").split(";")))
    paths = [folder.path, *(resolve_repo_path(folder.path, path) for path in written)]
    collector.reader.map_prefetching(lambda path: _add_path_or_glob(collector, folder.tree, path), paths)


def _add_path_or_glob(collector: Collector, tree: RepoAtCommit, path: str) -> None:
    if not _GLOB_SYNTAX.search(path):
        collector.add_tree(tree, path)
        return
    try:
        matches = path_glob(path, doublestar=False)
    except ValueError as error:
        raise InvalidSourceData(f"manifest-generate-paths: {error}") from None
    folder = posixpath.dirname(_GLOB_SYNTAX.split(path, maxsplit=1)[0])
    collector.add_tree(tree, folder, lambda name: matches(posixpath.join(folder, name)))
