"""Lays out the folder that kustomize builds: the graph's files, and nothing else.

Kustomizations and plugin configurations are written anew, as JSON, from what was parsed and followed. Each reference
in them becomes `./` and a path of plain characters, which kustomize cannot take for a URL or for inline YAML. So it
reads only what the graph read, however differently it would have understood the original text.
"""

import hashlib
import json
import posixpath
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from gateway.render.batch_files import Location, RepoAtCommit
from gateway.render.kustomize.graph import Graph
from gateway.render.kustomize.references import Reference, Use, field, replace_in_kustomization, replace_in_plugin
from gateway.render.manifests.objects import list_items
from gateway.render.manifests.plans import CopiedFile
from gateway.values.parsing import Values

SOURCE_FOLDER = "repository"

_CHART_FIELDS = ("helmcharts", "helmchartinflationgenerator", "helmglobals")
_FROM_HELM = "internal.config.kubernetes.io/helm-generated"
_NOT_PLAIN = re.compile(r"[^A-Za-z0-9._/-]")
_ESCAPED_BYTES = re.compile(r"(?:%[0-9A-F]{2})+")
_WRITES_NAMES = re.compile(rb'"buildmetadata"|"ValueAddTransformer"')
_MAX_NAME_LENGTH = 255
# YAML refuses or folds these characters unless they are escaped. An escaped slash keeps inline text from being a path.
_ESCAPED_IN_JSON = re.compile("[/\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]")


class ScratchCopy(NamedTuple):
    """All of the copy but the files that come from git as they are. Each path is from the top of the copy."""

    root: str  # the folder to build
    written: dict[str, bytes]
    symlinks: dict[str, str]  # their targets
    chart_outputs: tuple[str, ...] = ()  # where each chart's objects are to be written

    def resolve(self, path: str) -> str:
        """Return the path that this one leads to through the symlinks."""
        path = posixpath.normpath(path)
        for _ in self.symlinks:
            link = next((link for link in self.symlinks if f"{path}/".startswith(f"{link}/")), None)
            if link is None:
                break
            path = posixpath.normpath(posixpath.join(posixpath.dirname(link), self.symlinks[link]) + path[len(link) :])
        return path

    def may_show_escaped_names(self, copied: Iterable[str]) -> bool:
        """Tell whether a name was escaped, and a kustomization puts the names of files or folders into objects."""
        has_escapes = any("%" in path for path in (*copied, *self.written, *self.symlinks))
        return has_escapes and any(map(_WRITES_NAMES.search, self.written.values()))


def lay_out(
    graph: Graph, edit_root: Callable[[Values], Values], chart_users: Sequence[Location] = ()
) -> tuple[ScratchCopy, dict[str, CopiedFile]]:
    """Return the copy, and the files to read into it from git. `chart_users` has the kustomization of each chart."""
    layout = _Layout(graph)
    written = {layout.place(location): layout.plugins(each).encode() for location, each in graph.configurations.items()}
    for folder, patch in graph.inline_patches:
        written[posixpath.join(layout.place(folder), _name_for_content(patch))] = patch.encode(errors="replace")
    for folder, kustomization in graph.kustomizations.items():
        content = layout.kustomization(folder)
        if outputs := [f"./{_chart_output(index)}" for index, user in enumerate(chart_users) if user == folder]:
            content = content | {"resources": [*field(content, "resources"), *outputs]}
        path = posixpath.join(layout.place(folder), kustomization.name)
        written[path] = _json(edit_root(content) if folder == graph.root else content).encode()
    copied = {layout.place(location): CopiedFile(location, blob) for location, blob in graph.files.items()}
    symlinks = {layout.place(location): _plain_path(target) for location, target in graph.symlinks.items()}
    chart_outputs = (posixpath.join(layout.place(user), _chart_output(at)) for at, user in enumerate(chart_users))
    return ScratchCopy(layout.place(graph.root), written, symlinks, tuple(chart_outputs)), copied


def chart_resource(documents: list[Values]) -> bytes:
    """Write a chart's objects, marked as kustomize marks those of `helmCharts`. It removes the mark at the end."""

    def marked(item: Values) -> Values:
        metadata = item["metadata"] if type(item.get("metadata")) is dict else {}
        annotations = metadata["annotations"] if type(metadata.get("annotations")) is dict else {}
        return item | {"metadata": metadata | {"annotations": annotations | {_FROM_HELM: "true"}}}

    return _json(*(marked(item) for document in documents for item in list_items(document))).encode()


def _chart_output(index: int) -> str:
    return _name_for_content(f"chart {index}")


def with_repository_paths(message: str) -> str:
    """Name the files in one of kustomize's messages as the repository does."""
    message = message.replace(f"{SOURCE_FOLDER}/", "").replace("'./", "'")
    return _ESCAPED_BYTES.sub(lambda found: bytes.fromhex(found[0].replace("%", "")).decode(errors="replace"), message)


class _Layout:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._folders: dict[RepoAtCommit, str] = {graph.root.tree: SOURCE_FOLDER}

    def place(self, location: Location) -> str:
        folder = self._folders.setdefault(location.tree, f"remote-{len(self._folders)}")
        return posixpath.join(folder, _plain_path(location.path)).rstrip("/")

    def kustomization(self, folder: Location) -> Values:
        """Point the remote bases that were read at their copies, and leave out the other ones and the charts."""
        kustomization = self._graph.kustomizations[folder]
        bases = kustomization.remote_bases

        def replace(reference: Reference) -> str | None:
            if reference.use not in (Use.RESOURCE, Use.COMPONENT) or reference.written not in bases:
                return self._local_reference(reference)
            base = bases[reference.written]
            return base and "./" + posixpath.relpath(f"/{self.place(base)}", f"/{self.place(folder)}")

        content = {name: value for name, value in kustomization.content.items() if name not in _CHART_FIELDS}
        if len(content) < len(kustomization.content) or None in bases.values():
            content["resources"] = content.get("resources") or []  # Kustomize refuses a kustomization with no field.
        return replace_in_kustomization(content, replace)

    def plugins(self, configurations: list[Values]) -> str:
        return _json(*(replace_in_plugin(each, self._local_reference) for each in configurations))

    def _local_reference(self, reference: Reference) -> str | None:
        if reference.use is Use.INLINE_PLUGIN:
            return self.plugins(self._graph.inline_plugins.get(reference.written, [])) or None
        if reference.use is Use.INLINE_PATCH:
            return "./" + _name_for_content(reference.written)
        return "./" + _plain_path(posixpath.normpath(reference.written))


def _plain_path(path: str) -> str:
    """Escape all but the plainest characters, as in a URL. A name that gets too long is replaced by its digest."""
    escaped = _NOT_PLAIN.sub(lambda found: "%" + found[0].encode(errors="surrogatepass").hex("%").upper(), path)
    names = escaped.split("/")
    return "/".join(name if len(name) <= _MAX_NAME_LENGTH else _name_for_content(name) for name in names)


def _name_for_content(text: str) -> str:
    """Return a name that no file of a repository gets, since an escape never has a dash."""
    return "%-" + hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]


def _json(*documents: Any) -> str:
    text = "\n---\n".join(json.dumps(document, ensure_ascii=False) for document in documents)
    return _ESCAPED_IN_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
