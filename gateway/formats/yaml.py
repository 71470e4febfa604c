"""Reads YAML and JSON into plain JSON values, as Kubernetes and Helm do.

Errors give the file, the line and the cause. They never quote the text, which may be a secret.
"""

import base64
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import yaml

from gateway.errors import InvalidSourceData

MAX_DEPTH = 100
MAX_ALIASED_NODES = 200_000  # in one file; far above real anchors, far below an alias bomb
MAX_ALIASED_CHARACTERS = 16_000_000

_WORDS: dict[str, bool | None] = {
    spelling: value
    for value, words in ((True, "y yes true on"), (False, "n no false off"), (None, "null ~"))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None}
_INTEGER = re.compile(r"[-+]?(?:(0[0-7]+)|0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|0|[1-9][0-9]{0,19})")
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)")
_JSON_SPACE = re.compile(r"[ \t\r\n]*")
_LINE_BREAK = re.compile(r"\r\n|[\r\n\x85\u2028\u2029]")
_OBJECT_KEYS = ("apiVersion", "kind", "metadata", "items")
_TAG = "tag:yaml.org,2002:"
_MERGE, _NO_KEY = object(), object()


class Document(NamedTuple):
    line: int
    value: Any


class _TopLevelEntry(NamedTuple):
    line: int
    key: str
    value: Any


def read_documents(data: bytes | str, name: str, *, split_appended: bool = False) -> list[Document]:
    """Read every non-empty document of a YAML stream, or of concatenated JSON. `name` is used in error messages.

    A repeated key replaces the earlier one, as in Go. With `split_appended`, Kubernetes objects that follow each
    other with no `---` between them, as `kubectl get -o yaml >> file` leaves them, are separate documents instead.
    """
    text = _decoded(data, name)
    if text.lstrip().startswith(("{", "[")):
        try:
            return [document for document in _json_documents(text, name) if document.value is not None]
        except ValueError:
            pass  # YAML may open with a bracket too
    return [document for document in _yaml_documents(text, name, split_appended) if document.value is not None]


def read_first_document(data: bytes | str, name: str) -> Document:
    """Read only the first document, as Helm 3 and Argo CD do. Its value is None if it is empty.

    Later documents are not parsed, so a syntax error in one of them goes unnoticed.
    """
    text = _decoded(data, name)
    if text.lstrip().startswith(("{", "[")):
        with suppress(ValueError):  # YAML may open with a bracket too
            return next(_json_documents(text, name))
    return next(_yaml_documents(text, name), Document(1, None))


def _decoded(data: bytes | str, name: str) -> str:
    try:
        return data.removeprefix("\ufeff") if isinstance(data, str) else data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InvalidSourceData(f"{name}, line {line}: not {error.encoding.upper()} text") from None


def plain_scalar(text: str) -> Any:
    """Return the value of an unquoted scalar. Raises ValueError for the numbers that JSON lacks."""
    if text in _WORDS:
        return _WORDS[text]
    return _number_or_text(text) if text[0] in "0123456789+-." else text


@lru_cache(maxsize=1024)
def _number_or_text(text: str) -> Any:
    if _NOT_FINITE.fullmatch(text):
        raise ValueError("infinity and NaN have no JSON form; quote the value")
    digits = text.replace("_", "")
    if integer := _INTEGER.fullmatch(digits):
        whole = int(digits, 8 if integer[1] else 0)
        if -(2**63) <= whole < 2**64:
            return whole
    if _FLOAT.fullmatch(digits) and abs(number := float(digits)) != float("inf"):
        return int(number) if number.is_integer() and abs(number) < 2**63 else number
    return text


def _json_documents(text: str, name: str) -> Iterator[Document]:
    decoder = json.JSONDecoder(parse_constant=int, parse_float=_number_or_text)  # int() refuses NaN and Infinity
    line, counted, end = 1, 0, 0
    while (space := _JSON_SPACE.match(text, end)) and (start := space.end()) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, end = decoder.raw_decode(text, start)
            too_deep = _is_too_deep(value)
        except RecursionError:
            too_deep = True
        if too_deep:
            raise InvalidSourceData(f"{name}, line {line}: nested more than {MAX_DEPTH} levels deep")
        yield Document(line, value)


def _is_too_deep(value: Any) -> bool:
    level: list[Any] = [[value]]
    for _ in range(MAX_DEPTH + 1):
        children = (child for each in level for child in (each.values() if type(each) is dict else each))
        if not (level := [child for child in children if type(child) in (dict, list)]):
            return False
    return True


def _yaml_documents(text: str, name: str, split_appended: bool = False) -> Iterator[Document]:
    builder, line, first_line = _Builder(), 1, 1
    try:
        for event in yaml.parse(text, Loader=yaml.CSafeLoader):
            line = event.start_mark.line + 1 if event.start_mark else line
            if type(event) is yaml.DocumentStartEvent:
                first_line = 0
                builder.begin_document()
            elif type(event) is yaml.DocumentEndEvent:
                appended = _appended_objects(builder.top_level, name) if split_appended else []
                yield from appended or [Document(first_line, builder.root)]
            else:
                first_line = first_line or line  # of the content, past the `---` and any comments
                builder.take(event)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else line
        if error.problem_mark and _is_tab_error(text, error.problem_mark.line, error.problem_mark.column):
            raise InvalidSourceData(f"{name}, line {line}: a tab is used to indent; YAML needs spaces") from None
        opened = f", {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
        raise InvalidSourceData(f"{name}, line {line}: {error.problem}{opened}") from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise InvalidSourceData(f"{name}, line {line}: {error.reason}") from None
    except UnicodeError:
        raise InvalidSourceData(f"{name}, line {line}: not Unicode text") from None
    except ValueError as error:
        raise InvalidSourceData(f"{name}, line {line}: {error}") from None


def _is_tab_error(text: str, line: int, column: int) -> bool:
    """Tell whether the parser stopped at a tab in a line's indentation. Its own message often does not say so."""
    written = "".join(_LINE_BREAK.split(text, line + 1)[line : line + 1])
    return written[column : column + 1] == "\t" and not written[:column].strip(" \t-")


def _appended_objects(entries: list[_TopLevelEntry], name: str) -> list[Document]:
    """Split one map into the Kubernetes objects that it runs together. Returns nothing if it holds only one."""
    repeated = _first_repeated_object_key(entries)
    if repeated is None or not any(entry.key == "kind" for entry in entries):
        return []
    objects = [Document(entries[0].line, {})]
    for entry in entries:
        if entry.key in objects[-1].value:
            objects.append(Document(entry.line, {}))
        objects[-1].value[entry.key] = entry.value
    if not all("apiVersion" in each.value and "kind" in each.value for each in objects):
        raise InvalidSourceData(
            f"{name}, line {repeated.line}: `{repeated.key}` is repeated; remove one, or put --- between two objects"
        )
    return objects


def _first_repeated_object_key(entries: list[_TopLevelEntry]) -> _TopLevelEntry | None:
    seen = set()
    for entry in entries:
        if entry.key in seen and entry.key in _OBJECT_KEYS:
            return entry
        seen.add(entry.key)
    return None


@dataclass(slots=True)
class _Node:
    """A value, with the size it would have if its aliases were written out."""

    value: Any
    anchor: str | None
    nodes: int = 1
    characters: int = 0
    height: int = 0
    key: Any = _NO_KEY


class _Builder:
    """Builds documents from parser events, without recursion, so depth and aliases are bounded as they come."""

    def __init__(self) -> None:
        self.root: Any = None
        self.top_level: list[_TopLevelEntry] = []  # the root map's entries as written, repeated keys included
        self._top_level_line = 0
        self._open: list[_Node] = []
        self._anchors: dict[str, _Node] = {}
        self._aliased_nodes = self._aliased_characters = 0

    def begin_document(self) -> None:
        self.root, self.top_level, self._anchors = None, [], {}

    def take(self, event: Any) -> None:
        kind = type(event)
        if kind is yaml.ScalarEvent:
            if len(self._open) == 1 and self._open[0].key is _NO_KEY:
                self._top_level_line = event.start_mark.line + 1
            self._close(_Node(self._scalar(event), event.anchor, 1, len(event.value)))
        elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
            self._check_depth(1)
            self._open.append(_Node({} if kind is yaml.MappingStartEvent else [], event.anchor, height=1))
        elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
            self._close(self._open.pop())
        elif kind is yaml.AliasEvent:
            self._attach(self._aliased(event.anchor))

    def _check_depth(self, height: int) -> None:
        if len(self._open) + height > MAX_DEPTH:
            raise ValueError(f"nested more than {MAX_DEPTH} levels deep")

    def _scalar(self, event: Any) -> Any:
        text, tag = event.value, event.tag
        if tag is None and not event.style:
            parent = self._open[-1] if self._open else None
            if text == "<<" and parent and type(parent.value) is dict and parent.key is _NO_KEY:
                return _MERGE
            return plain_scalar(text)
        if tag == _TAG + "binary":
            return base64.b64decode(text).decode(errors="replace")
        return plain_scalar(text) if tag and tag.removeprefix(_TAG) in ("int", "float", "bool", "null") else text

    def _aliased(self, anchor: str) -> _Node:
        node = self._anchors.get(anchor)
        if node is None:
            raise ValueError("an alias names no earlier anchor; quote a value that starts with *")
        self._check_depth(node.height)
        self._aliased_nodes += node.nodes
        self._aliased_characters += node.characters
        if self._aliased_nodes > MAX_ALIASED_NODES or self._aliased_characters > MAX_ALIASED_CHARACTERS:
            raise ValueError(f"aliases expand past {MAX_ALIASED_NODES:,} values or {MAX_ALIASED_CHARACTERS:,} bytes")
        return _Node(_copied(node.value), None, node.nodes, node.characters, node.height)

    def _close(self, node: _Node) -> None:
        if node.anchor and node.value is not _MERGE:
            self._anchors[node.anchor] = node
        self._attach(node)

    def _attach(self, node: _Node) -> None:
        if not self._open:
            self.root = node.value
            return
        parent, value = self._open[-1], node.value
        parent.nodes += node.nodes
        parent.characters += node.characters
        if node.height >= parent.height:
            parent.height = node.height + 1
        if type(parent.value) is list:
            parent.value.append(value)
        elif parent.key is _NO_KEY:
            parent.key = value if type(value) is str or value is _MERGE else _key_text(value)
        else:
            if parent.key is _MERGE:
                _merge(parent.value, value)
            else:
                parent.value[parent.key] = value
                if len(self._open) == 1:
                    self.top_level.append(_TopLevelEntry(self._top_level_line, parent.key, value))
            parent.key = _NO_KEY


def _copied(value: Any) -> Any:
    if type(value) is dict:
        return {key: _copied(item) for key, item in value.items()}
    return [_copied(item) for item in value] if type(value) is list else value


def _key_text(key: Any) -> str:
    if key is None or isinstance(key, dict | list):
        raise ValueError("a key must be text, a number or a boolean; quote a value that starts with {")
    return json.dumps(key)


def _merge(target: dict[str, Any], merged: Any) -> None:
    # Go's reader lets a merge override the keys before it, and the first map of a list win.
    for source in reversed(merged) if type(merged) is list else [merged]:
        if type(source) is not dict:
            raise ValueError("<< takes a map or a list of maps")
        target.update(source)
