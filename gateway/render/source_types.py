"""Finds which tool Argo CD renders a source with, and that tool's settings once the override files are applied."""

import posixpath
from enum import Enum
from functools import lru_cache, partial
from itertools import zip_longest
from typing import Any

import msgspec

from gateway.errors import InvalidSourceData
from gateway.formats.json import merge_patch
from gateway.formats.urls import without_credentials
from gateway.model.application import looks_like_commit
from gateway.model.argocd_settings import SOURCE_FIELDS
from gateway.model.metadata import Record
from gateway.model.sources import PinnedSource, Source, primary
from gateway.render.batch_files import BatchFileReader, FileTree, RepoAtCommit
from gateway.render.request import RenderRequest
from gateway.values.parsing import Values

KUSTOMIZATION_FILES = ("kustomization.yaml", "kustomization.yml", "Kustomization")


class SourceType(Enum):
    """What renders a source. Each tool's value is the key of its settings in the source."""

    HELM = "helm"
    KUSTOMIZE = "kustomize"
    DIRECTORY = "directory"
    PLUGIN = "plugin"
    REF = "ref"


# Argo CD refuses a source with settings for two tools. Helm comes last, so that such a source gets no Helm values.
_TOOLS = (SourceType.KUSTOMIZE, SourceType.DIRECTORY, SourceType.PLUGIN, SourceType.HELM)
_TOOLS_BY_KEY = {tool.value: tool for tool in _TOOLS}
_TOOLS_BY_STATUS = {tool.value.title(): tool for tool in _TOOLS}
_OVERRIDE_PREFIX = ".argocd-source"
# The fields that override files may set, by their names in lower case, since Go matches names in any letter case.
_FIELD_NAMES = {name.lower(): name for field in SOURCE_FIELDS for name in field.split(".")[1:]}
# The keys of these fields are the user's own, so their letter case is kept.
_STRING_MAPS = ("commonLabels", "commonAnnotations", "options", "map")


class NoRevision(Exception):
    """A source that has to be read has no commit."""


class SourceFolder(Record, frozen=True):
    """The folder of a git source, and how Argo CD renders it."""

    pinned: PinnedSource
    tree: RepoAtCommit
    path: str  # from the repository's root, which is itself ""
    type: SourceType
    settings: Values  # of that tool, after the override files
    skips_jsonnet: bool = False  # argocd-cm switches Jsonnet off

    def describe(self) -> str:
        return self.tree.describe(self.path or ".")


@lru_cache(maxsize=256)  # Each step of a request resolves its folder, and many requests have the same one.
def resolve_repo_path(folder: str, path: str) -> str:
    """Resolve `path` from `folder` or, if it starts with a slash, from the repository's root."""
    joined = posixpath.normpath(path.lstrip("/") if path.startswith("/") else _path_in(folder, path))
    if joined == ".." or joined.startswith("../"):
        raise InvalidSourceData(f"the path {without_credentials(path)[:200]!r} leads out of the repository")
    return "" if joined == "." else joined


def _path_in(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


def tree_of(reader: BatchFileReader, request: RenderRequest, pinned: PinnedSource) -> RepoAtCommit:
    """Return a git source's repository at its commit. Raises NoRevision if it has none."""
    if not pinned.revision or not looks_like_commit(pinned.revision):
        raise NoRevision
    return reader.tree(pinned.source, pinned.revision, request.scope)


def declared_type(source: Source) -> SourceType | None:
    """Return the type that the source's own fields decide. An override file cannot change it."""
    if not source.renders:
        return SourceType.REF
    for key, tool in _TOOLS_BY_KEY.items():
        if getattr(source, key) is not None:
            return tool
    return SourceType.HELM if source.chart else None


def known_type(source: Source, reported: str | None) -> SourceType | None:
    """Return the type that Argo CD's status reports, else the declared one. None means that only the files can tell."""
    declared = declared_type(source)
    if declared is SourceType.REF:
        return declared
    return _TOOLS_BY_STATUS.get(reported or "", declared)


def type_from_files(reader: BatchFileReader, request: RenderRequest) -> SourceType | None:
    """Detect in git the type of the source at the request's position, or else of the first that renders."""
    pinned = primary(request.sources) if request.position is None else request.sources[request.position]
    if pinned is None or not pinned.source.is_git:
        return None
    try:
        folder = read_source_folder(reader, request, pinned)
    except NoRevision:
        return None
    if folder.type is SourceType.DIRECTORY and reader.paths_under(folder.tree, folder.path) == {}:
        return None  # The folder does not exist.
    return folder.type


def read_source_folder(reader: BatchFileReader, request: RenderRequest, pinned: PinnedSource) -> SourceFolder:
    """Apply a git source's override files, and detect its tool as Argo CD does.

    A plugin that claims the folder by discovery cannot be seen in git. Only `known_type` reports that.
    """
    source = pinned.source
    tree = tree_of(reader, request, pinned)
    folder = resolve_repo_path("", source.path or "")
    tool, settings = detect_tool(reader, request, source, tree, folder)
    return SourceFolder(pinned, tree, folder, tool, settings, "jsonnet" in request.scope.installation.disabled_tools)


def detect_tool(
    reader: BatchFileReader, request: RenderRequest, source: Source, tree: FileTree, folder: str
) -> tuple[SourceType, Values]:
    """Return the tool that renders a folder of git or of an archive, and its settings after the override files."""
    if declared_type(source) is None:
        reader.prefetch(tree, *marker_paths(folder))
    patches: list[Values] = []
    if may_have_overrides(reader, tree, folder):
        patches = reader.map_prefetching(partial(_read_override, reader, tree), override_paths(request, folder))

    settings: Values = {}
    for key in _TOOLS_BY_KEY:
        if block := getattr(source, key):
            reader.charge_cpu(len(block) // 8)
            settings[key] = msgspec.json.decode(block)
    for patch in filter(None, patches):
        settings = _go_unmarshal_into(settings, merge_patch(settings, patch))
    disabled = request.scope.installation.disabled_tools
    for key, tool in _TOOLS_BY_KEY.items():
        if settings.get(key) is not None:
            return (SourceType.DIRECTORY, {}) if key in disabled else (tool, settings[key])

    chart, *kustomizations = reader.map_prefetching(lambda path: reader.file(tree, path), marker_paths(folder))
    if any(kustomizations) and "kustomize" not in disabled:
        return SourceType.KUSTOMIZE, {}
    return SourceType.HELM if chart and "helm" not in disabled else SourceType.DIRECTORY, {}


def marker_paths(folder: str) -> list[str]:
    """List the files that decide the tool of a source which declares none."""
    return [_path_in(folder, name) for name in ("Chart.yaml", *KUSTOMIZATION_FILES)]


def may_have_overrides(reader: BatchFileReader, tree: FileTree, folder: str) -> bool:
    """Each app has an override file of its own name. Few folders have any, and one look tells that for all the apps."""
    return reader.may_have_names(tree, folder, _OVERRIDE_PREFIX)


def override_paths(request: RenderRequest, folder: str) -> list[str]:
    """List the files that may patch the settings of a source in `folder`, in the order that they apply."""
    start = _path_in(folder, _OVERRIDE_PREFIX)
    return [f"{start}.yaml", f"{start}-{request.instance_name}.yaml"]


def _read_override(reader: BatchFileReader, tree: FileTree, path: str) -> Values:
    file = reader.file(tree, path)
    parsed = reader.values(tree, path)
    if file is None or parsed is None:
        return {}
    if not parsed.values and b"{" not in file.content:
        raise InvalidSourceData(f"{tree.describe(path)}: is empty, which Argo CD refuses")
    return parsed.values


def _go_unmarshal_into(old: Any, new: Any) -> Any:
    """Decode the patched source over the old one, as Argo CD does with Go's JSON decoder.

    Field names match in any letter case. A field that the patch removed keeps its old value, and a list item keeps
    the fields that it omits from the old item at the same position.
    """
    if type(new) is list:
        old_items = old[: len(new)] if type(old) is list else ()
        return [_go_unmarshal_into(*pair) for pair in zip_longest(old_items, new)]
    if type(new) is not dict:
        return old if new is None else new
    decoded = dict(old) if type(old) is dict else {}
    for key in sorted(new):
        name = _FIELD_NAMES.get(key.lower(), key.lower())
        if name == "valuesObject":
            decoded[name] = new[key]
        elif name in _STRING_MAPS and type(decoded.setdefault(name, {})) is dict and type(new[key]) is dict:
            decoded[name] = decoded[name] | new[key]
        else:
            decoded[name] = _go_unmarshal_into(decoded.get(name), new[key])
    return decoded
