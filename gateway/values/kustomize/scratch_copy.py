"""Lays out the folder that kustomize builds: the graph's files, and nothing else.

Kustomizations and plugin configurations are written anew, as JSON, from what was parsed and followed. So the program
cannot find a reference in them that the graph missed by reading their YAML differently.
"""

import json
import posixpath
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from gateway.values.batch_files import RepoAtCommit
from gateway.values.kustomize.graph import Graph, Kustomization, Location
from gateway.values.kustomize.references import PLUGIN_FIELDS, field, is_inline, parse_configurations
from gateway.values.parsing import Values

SOURCE_FOLDER = "repository"

_CHART_FIELDS = ("helmcharts", "helmchartinflationgenerator", "helmglobals")
# YAML refuses or folds these characters unless they are escaped. An escaped slash keeps inline text from being a path.
_ESCAPED = re.compile("[/\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]")


class CopiedFile(NamedTuple):
    location: Location
    blob: str


class ScratchCopy(NamedTuple):
    """Each path is from the top of the copy."""

    root: str  # the folder to build
    copied: dict[str, CopiedFile]
    written: dict[str, bytes]
    symlinks: dict[str, str]  # their targets


def lay_out(graph: Graph, edit_root: Callable[[Values], Values]) -> ScratchCopy:
    folders: dict[RepoAtCommit, str] = {graph.root.tree: SOURCE_FOLDER}

    def place(location: Location) -> str:
        folder = folders.setdefault(location.tree, f"remote-{len(folders)}")
        return posixpath.join(folder, location.path).rstrip("/")

    written = {place(location): _json(*documents).encode() for location, documents in graph.configurations.items()}
    for folder, kustomization in graph.kustomizations.items():
        content = _self_contained(kustomization, place(folder), place)
        path = posixpath.join(place(folder), kustomization.name)
        written[path] = _json(edit_root(content) if folder == graph.root else content).encode()
    copied = {place(location): CopiedFile(location, blob) for location, blob in graph.files.items()}
    symlinks = {place(location): target for location, target in graph.symlinks.items()}
    return ScratchCopy(place(graph.root), copied, written, symlinks)


def _self_contained(kustomization: Kustomization, folder: str, place: Callable[[Location], str]) -> Values:
    """Point the remote bases that were read at their copies, and leave out the other ones and the charts."""
    content = {name: value for name, value in kustomization.content.items() if name not in _CHART_FIELDS}
    bases = kustomization.remote_bases

    def local(entry: Any) -> list[Any]:
        if type(entry) is not str or entry not in bases:
            return [entry]
        location = bases[entry]
        return [posixpath.relpath(f"/{place(location)}", f"/{folder}")] if location else []

    for name in ("resources", "bases", "components"):
        if type(content.get(name)) is list:
            content[name] = [path for entry in content[name] for path in local(entry)]
    for name in PLUGIN_FIELDS:
        if name in content:
            content[name] = list(map(_rewritten_plugin, field(content, name)))
    if len(content) < len(kustomization.content) or None in bases.values():
        content["resources"] = content.get("resources") or []  # Kustomize refuses a kustomization with no field.
    return content


def _rewritten_plugin(entry: Any) -> Any:
    if type(entry) is str and is_inline(entry):
        return _json(*parse_configurations(entry, "an inline plugin"))
    return entry


def _json(*documents: Any) -> str:
    text = "\n---\n".join(json.dumps(document, ensure_ascii=False) for document in documents)
    return _ESCAPED.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
