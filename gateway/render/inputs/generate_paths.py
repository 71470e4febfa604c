"""Reads the annotation manifest-generate-paths, which names the paths whose edits make Argo CD render a source anew."""

import re
from contextlib import suppress

from gateway.errors import InvalidSourceData
from gateway.formats.globs import path_glob
from gateway.render.source_types import resolve_repo_path

GLOB_SYNTAX = re.compile(r"[*?\[\\]")


def entries(annotation: str | None) -> list[str]:
    """Return the paths and globs as they are written: from a source's folder, or from the root after a slash."""
    return list(filter(None, map(str.strip, (annotation or "").split(";"))))


def covers(annotation: str | None, folder: str, path: str) -> bool:
    """Tell whether an edit to a path makes Argo CD render the source in `folder`. With no entry, every edit does."""
    written = entries(annotation)
    return not written or any(_names(entry, folder, path) for entry in written)


def _names(entry: str, folder: str, path: str) -> bool:
    """Tell whether an entry names a path, or a folder above it. One that is malformed names none."""
    with suppress(InvalidSourceData, ValueError):
        named = resolve_repo_path(folder, entry)
        if GLOB_SYNTAX.search(named) and path_glob(named, doublestar=False)(path):
            return True
        return named in ("", path) or path.startswith(f"{named}/")
    return False
