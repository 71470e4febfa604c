"""Chooses and reads the files of a plain directory source, as Argo CD does."""

import json
import posixpath
import re
from contextlib import suppress
from typing import NamedTuple

import msgspec

from gateway.errors import InvalidSourceData
from gateway.formats.globs import glob
from gateway.formats.yaml import read_documents
from gateway.model.metadata import WireStruct
from gateway.render.batch_files import RepoAtCommit
from gateway.render.inputs.collector import Collector
from gateway.render.jsonnet.settings import JsonnetSettings
from gateway.render.source_types import SourceFolder
from gateway.runtime.budget import Budget
from gateway.values.parsing import Values

_EXTENSIONS = (".yaml", ".yml", ".json", ".jsonnet")
SKIP_MARKER = "+argocd:skip-file-rendering"
_DOCUMENT_SEPARATOR = re.compile(r"^---.*", re.MULTILINE)
_MANIFEST_WORDS = ("apiVersion:", "kind:", "metadata:")


class _Settings(WireStruct):
    recurse: bool | None = None
    include: str | None = None
    exclude: str | None = None
    disable_extension_filter: bool | None = None
    jsonnet: JsonnetSettings | None = None

    def selects(self, path: str) -> bool:
        if not (self.disable_extension_filter or path.endswith(_EXTENSIONS)) or ("/" in path and not self.recurse):
            return False
        if self.exclude and glob(self.exclude)(path):
            return False
        return not self.include or glob(self.include)(path)

    def selects_without_jsonnet(self, path: str) -> bool:
        return not path.endswith(".jsonnet") and self.selects(path)


class DirectoryFile(NamedTuple):
    name: str  # from the source's folder; its extension decides how it is read
    path: str  # from the repository's root, after symlinks
    blob: str

    @property
    def is_jsonnet(self) -> bool:
        return self.name.endswith(".jsonnet")


class Directory(NamedTuple):
    files: list[DirectoryFile]  # in Argo CD's order
    jsonnet: JsonnetSettings | None
    exists: bool = True


def read_directory(collector: Collector, source: SourceFolder) -> Directory:
    """Choose a directory's files, and count them as inputs."""
    tree = source.tree
    try:
        settings = msgspec.convert(source.settings, _Settings)
    except msgspec.ValidationError as error:
        raise InvalidSourceData(f"the directory settings for {source.path or '.'}: {error}") from None
    folder = collector.follow(tree, source.path)
    if folder is None or folder.kind != "folder":
        return Directory([], None, exists=folder is None)
    if is_symlink(collector, tree, source.path):
        return Directory([], None)  # Argo CD's walk does not enter a symlink, even the one that it starts at.
    listing = collector.listing(tree, folder.path)
    if settings.recurse:
        collector.add_submodules(tree, folder.path, listing.submodules)
    selects = settings.selects_without_jsonnet if source.skips_jsonnet else settings.selects
    names = sorted(collector.select(tree, folder.path, selects), key=lambda name: name.split("/"))

    def file_of(name: str) -> DirectoryFile | None:
        path = posixpath.join(folder.path, name)
        if name not in listing.symlinks:
            return DirectoryFile(name, path, listing[name])
        target = collector.follow(tree, path)
        return DirectoryFile(name, target.path, target.blob) if target and target.blob else None

    files = [file for file in collector.reader.map_prefetching(file_of, names) if file]
    return Directory(files, settings.jsonnet)


def is_symlink(collector: Collector, tree: RepoAtCommit, path: str) -> bool:
    """Tell whether the last name in a path is itself a symlink."""
    reader = collector.reader
    followed = reader.resolve(tree, path).symlinks
    return bool(followed) and followed != reader.resolve(tree, posixpath.dirname(path)).symlinks


def parse_manifest_file(content: bytes, name: str, budget: Budget) -> list[Values]:
    """Read a file's objects. As in Argo CD, a YAML file that does not look like a manifest is passed over."""
    text = content.decode(json.detect_encoding(content), "replace")
    if SKIP_MARKER in text:
        return []
    is_json = name.endswith(".json")
    must_parse = is_json or all(word in text for word in _MANIFEST_WORDS)
    try:
        documents = read_documents(content, name, budget)
    except InvalidSourceData:
        if must_parse or _starts_with_an_object(text, budget):
            raise
        return []
    if is_json and len(documents) != 1:
        raise InvalidSourceData(f"{name}: a JSON file must hold exactly one object")
    for index, (line, value) in enumerate(documents):
        if not is_object(value):
            if must_parse or index:
                raise InvalidSourceData(f"{name}, line {line}: not a Kubernetes object, since it has no kind")
            return []
    return [document.value for document in documents]


def is_object(value: object) -> bool:
    return type(value) is dict and type(value.get("kind")) is str and value["kind"] != ""


def _starts_with_an_object(text: str, budget: Budget) -> bool:
    """Tell whether the first document of a file that does not parse as a whole is a Kubernetes object."""
    with suppress(InvalidSourceData):
        for part in _DOCUMENT_SEPARATOR.split(text):
            if documents := read_documents(part, "", budget):
                return is_object(documents[0].value)
    return False
