"""Works out which components an app's own settings add to its kustomization."""

import posixpath
import re

from gateway.errors import InvalidSourceData
from gateway.formats.globs import path_glob
from gateway.render.batch_files import RepoAtCommit
from gateway.render.inputs.collector import Collector
from gateway.render.kustomize.references import texts
from gateway.render.kustomize.remote_bases import is_remote
from gateway.render.source_types import resolve_repo_path
from gateway.values.parsing import Values

_GLOB_SYNTAX = re.compile(r"[*?\[]")


def app_components(collector: Collector, tree: RepoAtCommit, folder: str, settings: Values) -> list[str]:
    """Return the entries to append to `components` in the kustomization of `folder`."""
    components = texts(settings, "components")
    if settings.get("ignoreMissingComponents"):
        # Argo CD looks each up as a literal path, so this also drops globs and URLs.
        found = collector.follow_all(tree, [resolve_repo_path(folder, written) for written in components])
        return [written for written, at in zip(components, found, strict=True) if not at or at.kind != "missing"]
    expanded = collector.reader.map_prefetching(lambda written: _expand(collector, tree, folder, written), components)
    return [entry for entries in expanded for entry in entries]


def _expand(collector: Collector, tree: RepoAtCommit, folder: str, written: str) -> list[str]:
    """Expand a glob as `kustomize edit add component` does. One without matches stays, and is reported as missing."""
    if is_remote(written) or written.startswith("/") or not _GLOB_SYNTAX.search(written):
        return [written]
    pattern = resolve_repo_path(folder, written)
    start = posixpath.dirname(_GLOB_SYNTAX.split(pattern, maxsplit=1)[0])
    rest = pattern.removeprefix(start).lstrip("/")
    try:
        matches = path_glob(rest, doublestar=False)
    except ValueError as error:
        raise InvalidSourceData(f"kustomize.components: {error}") from None

    def leading_part(name: str) -> str:
        return "/".join(name.split("/")[: rest.count("/") + 1])

    found = collector.follow(tree, start)
    if found is None or found.kind != "folder":
        return [written]
    names = collector.select(tree, found.path, lambda name: matches(leading_part(name)))
    paths = sorted({posixpath.join(start, leading_part(name)) for name in names})
    visible = [path for path in paths if not _is_hidden(path) or _is_hidden(pattern)]
    return [posixpath.relpath(f"/{path}", f"/{folder}") for path in visible] or [written]


def _is_hidden(path: str) -> bool:
    return posixpath.basename(path).startswith(".")
