"""Reads the annotation manifest-generate-paths, which names the paths whose edits make Argo CD render a source anew."""

import posixpath
from contextlib import suppress

from gateway.errors import InvalidSourceData
from gateway.formats.globs import path_glob
from gateway.render.source_types import resolve_repo_path


def listed_paths(annotation: str | None, folder: str) -> list[str]:
    """Return the annotation's paths and globs from the repository's root, for a source in `folder`."""
    written = filter(None, map(str.strip, (annotation or "").split(";")))
    return [resolve_repo_path(folder, path) for path in written]


def covers(annotation: str, folder: str, file: str) -> bool:
    """Tell whether the annotation names a file, or a folder above it. One that is malformed names none."""
    with suppress(InvalidSourceData, ValueError):
        return any(_names(path, file) for path in listed_paths(annotation, folder))
    return False


def _names(path: str, file: str) -> bool:
    return posixpath.commonpath([path, file]) == path or path_glob(path, doublestar=False)(file)
