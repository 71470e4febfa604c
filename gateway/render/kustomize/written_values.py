"""Reads the values that the files of a build spell out, to learn which are secret before kustomize moves them.

The output alone would not tell: a Secret may be patched, or left out of it, after its value has been copied.
"""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from gateway.errors import InvalidSourceData
from gateway.formats.yaml import read_documents
from gateway.render.kustomize.references import PLUGIN_FIELDS, field, texts
from gateway.render.kustomize.scratch_copy import ScratchCopy
from gateway.runtime.budget import Budget
from gateway.values.parsing import Values

# A replacement, a variable, or a JSON patch that copies or moves a field or changes an object's kind.
_COPIES_VALUES = re.compile(
    rb"""(?i)"replacements":|"vars":|\bop\W{1,9}(?:copy|move)\b|(?:/|u002f)kind\b|allowKindChange"""
)
_GENERATORS = {"secretgenerator": "Secret", "configmapgenerator": "ConfigMap"}


def can_copy_values(files: Iterable[bytes]) -> bool:
    """Tell whether kustomize may put a value anywhere but where it is written."""
    return any(map(_COPIES_VALUES.search, files))


def written_values(copy: ScratchCopy, contents: Mapping[str, bytes], budget: Budget) -> list[Any]:
    """List the documents of a build's files. What a generator is given comes as the object that it would make."""
    reader = _Reader(copy, contents, budget)
    values = [value for content in copy.written.values() for value in reader.documents(content)]
    values = [each for value in values for each in reader.expanded(value)]
    for path, content in contents.items():
        if path not in reader.generator_files:
            values += reader.documents(content)
    return values


class _Reader:
    def __init__(self, copy: ScratchCopy, contents: Mapping[str, bytes], budget: Budget) -> None:
        self._copy, self._contents, self._budget = copy, contents, budget
        self.generator_files: set[str] = set()

    def documents(self, text: bytes | str) -> list[Any]:
        try:
            return [document.value for document in read_documents(text, "", self._budget)]
        except InvalidSourceData:
            return []

    def expanded(self, content: Any) -> Iterator[Any]:
        """Yield what a kustomization or a plugin's configuration generates, its inline YAML, and the rest of it."""
        if type(content) is not dict:
            yield content
            return
        if kind := _GENERATORS.get(str(content.get("kind")).casefold()):
            yield self._generated(kind, content)
            return
        for name, kind in _GENERATORS.items():
            yield from (self._generated(kind, generator) for generator in field(content, name))
        inline = [text for name in PLUGIN_FIELDS for text in texts(content, name) if text.startswith("{")]
        inline += (*texts(content, "patches", "patch"), *texts(content, "patchesjson6902", "patch"))
        inline += (*texts(content, "patch"), *texts(content, "patches"))
        for text in inline:
            yield from (each for document in self.documents(text) for each in self.expanded(document))
        yield _without(content, {*_GENERATORS, *inline})

    def _generated(self, kind: str, generator: Any) -> Values:
        pairs = texts(generator, "literals")
        for path in (*texts(generator, "envs"), *texts(generator, "env")):
            pairs += (line for text in self._file_texts(path) for line in text.splitlines() if not line.startswith("#"))
        entries = [pair.partition("=")[::2] if "=" in pair else ("", pair) for pair in pairs]
        for key, _, path in (entry.partition("=") for entry in texts(generator, "files")):
            entries += ((key, text) for text in self._file_texts(path))
        items = [{"kind": kind, "data": {key: value.strip("\"'")}} for key, value in entries]
        return {"apiVersion": "v1", "metadata": {"name": texts(generator, "name")}, "items": items}

    def _file_texts(self, reference: str) -> list[str]:
        """Return the files that a reference may mean. For a plugin, that depends on which kustomization runs it."""
        self._budget.check_time()
        folders = {posixpath.dirname(path) for path in self._copy.written}
        paths = {self._copy.resolve(posixpath.join(folder, reference)) for folder in folders} & self._contents.keys()
        self.generator_files |= paths
        return [self._contents[path].decode(errors="replace") for path in paths]


def _without(value: Any, unwanted: set[str]) -> Any:
    """Leave out these keys and texts, at any depth."""
    if type(value) is dict:
        return {key: _without(item, unwanted) for key, item in value.items() if key not in unwanted}
    if type(value) is list:
        return [_without(item, unwanted) for item in value]
    return None if value in unwanted else value
