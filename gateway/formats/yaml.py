"""Reads YAML and JSON into plain JSON values, as Kubernetes and Helm do.

Errors give the file, the line and the cause. They never quote the text, which may be a secret.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

import yaml

from gateway.errors import InvalidSourceData
from gateway.formats.yaml_builder import MAX_DEPTH, Builder, TopLevelEntry
from gateway.formats.yaml_scalars import plain_scalar
from gateway.runtime.budget import VALUE_COST, Budget

_JSON_SPACE = re.compile(r"[ \t\r\n]*")
_LINE_BREAK = re.compile(r"\r\n|[\r\n\x85\u2028\u2029]")
_BEFORE_A_VALUE = (",", ":", "[", "{", "- ", "? ")
_OBJECT_KEYS = ("apiVersion", "kind", "metadata", "items")


class Document(NamedTuple):
    line: int
    value: Any


def read_documents(
    data: bytes | str, name: str, budget: Budget | None = None, *, split_appended: bool = False
) -> list[Document]:
    """Read every non-empty document of a YAML stream, or of concatenated JSON. `name` is used in error messages.

    A repeated key replaces the earlier one, as in Go. With `split_appended`, Kubernetes objects that follow each
    other with no `---` between them, as `kubectl get -o yaml >> file` leaves them, are separate documents instead.
    A file that is one of many is read within their shared `budget`.
    """
    text = _paid_for(_decoded(data, name), budget)
    if text.lstrip().startswith(("{", "[")):
        try:
            return [document for document in _json_documents(text, name) if document.value is not None]
        except ValueError:
            pass  # YAML may open with a bracket too
    documents = _yaml_documents(text, name, budget, split_appended)
    return [document for document in documents if document.value is not None]


def read_first_document(data: bytes | str, name: str, budget: Budget | None = None) -> Document:
    """Read only the first document, as Helm 3 and Argo CD do. Its value is None if it is empty.

    Later documents are not parsed, so a syntax error in one of them goes unnoticed.
    """
    text = _paid_for(_decoded(data, name), budget)
    if text.lstrip().startswith(("{", "[")):
        with suppress(ValueError):  # YAML may open with a bracket too
            return next(_json_documents(text, name))
    return next(_yaml_documents(text, name, budget), Document(1, None))


def _paid_for(text: str, budget: Budget | None) -> str:
    """Charge for a text before it is parsed. Each value in it follows one of a few signs, so they are counted."""
    if budget:
        budget.check_time()
        budget.spend(len(text) + VALUE_COST * sum(map(text.count, _BEFORE_A_VALUE)))
    return text


def _decoded(data: bytes | str, name: str) -> str:
    try:
        return data.removeprefix("\ufeff") if isinstance(data, str) else data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InvalidSourceData(f"{name}, line {line}: not {error.encoding.upper()} text") from None


def _json_documents(text: str, name: str) -> Iterator[Document]:
    decoder = json.JSONDecoder(parse_constant=int, parse_float=plain_scalar)  # int() refuses NaN and Infinity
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


def _yaml_documents(text: str, name: str, budget: Budget | None, split_appended: bool = False) -> Iterator[Document]:
    builder = Builder(budget)
    try:
        events: Iterator[Any] = iter(yaml.CSafeLoader(text).get_event, None)
        for event in events:
            if type(event) is yaml.DocumentStartEvent:
                if budget:
                    budget.check_time()
                content = next(events)  # It comes after the `---` and any comments.
                value, top_level = builder.build(chain([content], events))
                appended = _appended_objects(top_level, name) if split_appended else []
                yield from appended or [Document(content.start_mark.line + 1, value)]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        if error.problem_mark and _is_tab_error(text, error.problem_mark.line, error.problem_mark.column):
            raise InvalidSourceData(f"{name}, line {line}: a tab is used to indent; YAML needs spaces") from None
        opened = f", {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
        raise InvalidSourceData(f"{name}, line {line}: {error.problem}{opened}") from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise InvalidSourceData(f"{name}, line {line}: {error.reason}") from None
    except UnicodeError:
        raise InvalidSourceData(f"{name}, line 1: not Unicode text") from None


def _is_tab_error(text: str, line: int, column: int) -> bool:
    """Tell whether the parser stopped at a tab in a line's indentation. Its own message often does not say so."""
    written = "".join(_LINE_BREAK.split(text, line + 1)[line : line + 1])
    return written[column : column + 1] == "\t" and not written[:column].strip(" \t-")


def _appended_objects(entries: list[TopLevelEntry], name: str) -> list[Document]:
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


def _first_repeated_object_key(entries: list[TopLevelEntry]) -> TopLevelEntry | None:
    seen = set()
    for entry in entries:
        if entry.key in seen and entry.key in _OBJECT_KEYS:
            return entry
        seen.add(entry.key)
    return None
