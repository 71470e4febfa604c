"""Writes a masked object as lines of YAML that can be compared.

PyYAML will not do. It folds a multi-line string into one quoted line if that has a tab or a trailing space, and it
cannot tell which value a line came from.
"""

import json
import re
from typing import Any, NamedTuple

from gateway.errors import InvalidSourceData
from gateway.formats.json import json_equal
from gateway.formats.line_diff import line_edits
from gateway.formats.yaml_scalars import plain_scalar
from gateway.values.parsing import Values
from gateway.values.paths import ValuePath

MAX_LINES = 200_000
_MAX_CHARACTERS = 32 << 20

_PLAIN = re.compile(r"(?:[\w/$]|--?\w)(?:[\w/$.,=@+*()<>-]|[: ](?=[\w/$*(<-]))*+")
# What YAML allows only as an escape, or would read as a line break.
_NEEDS_ESCAPE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]")


class MaskedObject(NamedTuple):
    unmasked: Values
    masked: Values


class Line(NamedTuple):
    text: str
    hidden: int | None  # a hash of what the text masks, so that two lines differ if their secrets do
    path: ValuePath


def yaml_lines(item: MaskedObject) -> list[Line]:
    """Write the object with sorted keys. Raise InvalidSourceData if it is too large to compare."""
    writer = _Writer()
    writer.write_map(item.masked, item.unmasked, (), "", "")
    return writer.lines


class _Writer:
    """Each method takes a value as it is `shown` and as it `really` is. Masking keeps keys and the length of lists.

    `start` begins the value's first line, and `indent` its others.
    """

    def __init__(self) -> None:
        self.lines: list[Line] = []
        self._characters = 0

    def write_map(self, shown: Values, really: Values, path: ValuePath, start: str, indent: str) -> None:
        for key in sorted(shown):
            value, real_value, place = shown[key], really[key], (*path, key)
            heading = f"{start}{_scalar(key)}:"
            if value and type(value) is dict:
                self._add(heading, None, place)
                self.write_map(value, real_value, place, f"{indent}  ", f"{indent}  ")
            elif value and type(value) is list:
                self._add(heading, None, place)
                self._write_list(value, real_value, place, indent, indent)
            else:
                self._write_leaf(value, real_value, place, f"{heading} ", f"{indent}  ")
            start = indent

    def _write_list(self, shown: list[Any], really: list[Any], path: ValuePath, start: str, indent: str) -> None:
        for index, (value, real_value) in enumerate(zip(shown, really, strict=True)):
            arguments = real_value, (*path, index), f"{start}- ", f"{indent}  "
            if value and type(value) is dict:
                self.write_map(value, *arguments)
            elif value and type(value) is list:
                self._write_list(value, *arguments)
            else:
                self._write_leaf(value, *arguments)
            start = indent

    def _write_leaf(self, shown: Any, really: Any, path: ValuePath, start: str, indent: str) -> None:
        hidden = None if json_equal(shown, really) else hash(json.dumps(really, sort_keys=True))
        if type(shown) is not str or "\n" not in shown or shown.isspace():
            self._add(start + _scalar(shown), hidden, path)
            return
        texts = _split(shown)
        hashes = [hidden] * len(texts) if hidden is None or type(really) is not str else _hashes(texts, _split(really))
        if _NEEDS_ESCAPE.search(shown):
            # In quotes, a backslash at the end of a line joins it to the next, and one before a space keeps that.
            self._add(f'{start}"\\', None, path)
            texts = [_quoted(f"{text}\n")[1:-1] + "\\" for text in texts[:-1]] + [_quoted(texts[-1])[1:]]
            texts = [f"\\{text}" if text.startswith(" ") else text for text in texts]
        else:
            self._add(start + _block_header(shown), None, path)
            texts = texts if texts[-1] else texts[:-1]
        for text, line_hash in zip(texts, hashes, strict=False):
            self._add(indent + text if text else "", line_hash, path)

    def _add(self, text: str, hidden: int | None, path: ValuePath) -> None:
        self._characters += len(text)
        _check_size(len(self.lines) + 1, self._characters)
        self.lines.append(Line(text, hidden, path))


def _check_size(lines: int, characters: int) -> None:
    if lines > MAX_LINES or characters > _MAX_CHARACTERS:
        raise InvalidSourceData(f"its YAML is over the limit of {MAX_LINES:,} lines or {_MAX_CHARACTERS >> 20} MB")


def _split(text: str) -> list[str]:
    _check_size(text.count("\n"), len(text))
    return text.split("\n")


def _hashes(shown: list[str], really: list[str]) -> list[int | None]:
    """Hash what each line of a text masks. One mask may stand for several lines, such as those of a private key."""
    if len(shown) == len(really):
        return [None if text == real_text else hash(real_text) for text, real_text in zip(shown, really, strict=True)]
    hashes: list[int | None] = [None] * len(shown)
    for edit in line_edits(shown, really):
        hidden = hash(tuple(really[edit.new.start : edit.new.stop]))
        for index in edit.old or [max(edit.old.start - 1, 0)]:
            hashes[index] = hidden
    return hashes


def _block_header(text: str) -> str:
    indentation = "2" if text.lstrip("\n").startswith((" ", "\t")) else ""
    if text.endswith("\n\n"):
        return f"|{indentation}+"
    return f"|{indentation}" if text.endswith("\n") else f"|{indentation}-"


def _scalar(value: Any) -> str:
    if type(value) is str:
        return value if _reads_as_text(value) else _quoted(value)
    if type(value) is float and value.is_integer() and abs(value) < 2**53:
        return str(int(value))  # To Kubernetes, 1.0 is 1.
    return json.dumps(value)


def _reads_as_text(text: str) -> bool:
    try:
        return _PLAIN.fullmatch(text) is not None and type(plain_scalar(text)) is str
    except ValueError:
        return False


def _quoted(text: str) -> str:
    return _NEEDS_ESCAPE.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(text, ensure_ascii=False))
