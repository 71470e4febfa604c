"""Guesses the inputs of a source that may read any file, as a plugin may."""

import posixpath

from gateway.errors import InvalidSourceData
from gateway.formats.globs import path_glob
from gateway.render.batch_files import RepoAtCommit
from gateway.render.inputs.collector import Collector
from gateway.render.inputs.generate_paths import GLOB_SYNTAX, entries
from gateway.render.request import RenderRequest
from gateway.render.source_types import SourceFolder, resolve_repo_path


def add_plugin_inputs(collector: Collector, request: RenderRequest, source: SourceFolder) -> None:
    """Count a source's whole folder, and the paths in the app's manifest-generate-paths annotation."""
    collector.reasons.append(f"a plugin renders {source.describe()}, and may read any file")
    paths = [source.path, *(resolve_repo_path(source.path, path) for path in entries(request.generate_paths))]
    collector.reader.map_prefetching(lambda path: _add_path_or_glob(collector, source.tree, path), paths)


def _add_path_or_glob(collector: Collector, tree: RepoAtCommit, path: str) -> None:
    if not GLOB_SYNTAX.search(path):
        collector.add_tree(tree, path)
        return
    try:
        matches = path_glob(path, doublestar=False)
    except ValueError as error:
        raise InvalidSourceData(f"manifest-generate-paths: {error}") from None
    folder = posixpath.dirname(GLOB_SYNTAX.split(path, maxsplit=1)[0])
    collector.add_tree(tree, folder, lambda name: matches(posixpath.join(folder, name)))
