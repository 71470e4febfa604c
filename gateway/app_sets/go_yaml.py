"""Reads and writes YAML as the ApplicationSet controller's library does."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from gateway.app_sets.budget import FREE_STEPS, MAX_ROW_STEPS, StepBudget
from gateway.app_sets.parameters import as_json, leaves, with_floats
from gateway.errors import InvalidSourceData
from gateway.formats.yaml import read_first_document
from gateway.formats.yaml_scalars import plain_scalar

_ALIAS = re.compile(rb"[\s\[{,:]\*[\w-]")
_MAX_ALIASES_ON_LOOP = 8  # with more, a small file can expand into a huge value
_LOOKS_TYPED = re.compile(
    r"[-+]?[0-9][0-9_]*(?::[0-5]?[0-9])+(?:\.[0-9_]*)?"
    r"|\d{4}-\d\d?-\d\d?(?:[Tt]\d\d?:\d\d?:\d\d?(?:\.\d+)?(?:Z|[-+]\d\d:\d\d)| \d\d?:\d\d?:\d\d?(?:\.\d+)?)?"
)


def read_value(data: bytes, name: str, budget: StepBudget) -> Any:
    """Read the first document, even an empty one, as the controller does. Expanding aliases costs steps."""
    may_expand = b"&" in data and len(_ALIAS.findall(data)) > _MAX_ALIASES_ON_LOOP
    if may_expand:
        budget.move_to_thread()
        budget.spend(FREE_STEPS // 2)
    try:
        value = with_floats(read_first_document(data, name).value)
    except InvalidSourceData as error:
        if "aliases expand" in str(error):
            budget.spend(MAX_ROW_STEPS // 2)
        raise
    except (RecursionError, OverflowError):
        raise InvalidSourceData(f"{name}: nested too deeply, or holds too large a number") from None
    if may_expand and isinstance(value, dict | list):
        budget.spend(max(0, sum(1 for _ in leaves(value)) - len(data)))
    return value


def to_yaml(value: Any) -> str:
    """Write the value as the template function `toYaml` does, with sorted keys and no final newline."""
    opening = [yaml.StreamStartEvent(), yaml.DocumentStartEvent()]
    events = [*opening, *_events(as_json(value)), yaml.DocumentEndEvent(), yaml.StreamEndEvent()]
    text: str = yaml.emit(events, Dumper=yaml.CSafeDumper, allow_unicode=True)
    return (text.removesuffix("...\n") if text.endswith("\n...\n") else text).removesuffix("\n")


def _events(value: Any) -> Iterator[yaml.Event]:
    if isinstance(value, dict):
        yield yaml.MappingStartEvent(None, None, True)
        for key in sorted(value, key=_natural_order):
            yield from _events(key)
            yield from _events(value[key])
        yield yaml.MappingEndEvent()
    elif isinstance(value, list):
        yield yaml.SequenceStartEvent(None, None, True)
        for item in value:
            yield from _events(item)
        yield yaml.SequenceEndEvent()
    elif isinstance(value, str):
        if "\n" in value:
            style = "|"
        elif _reads_as_text(value):
            style = None
        else:
            style = '"'
        yield yaml.ScalarEvent(None, None, (True, True), value, style=style)
    else:
        yield yaml.ScalarEvent(None, None, (True, True), "null" if value is None else _number_or_boolean(value))


def _number_or_boolean(value: Any) -> str:
    if type(value) is float and 1e6 <= abs(value) < 1e16:  # Go turns to an exponent sooner than Python
        digits = len(repr(abs(value))) - 1
        return f"{value:.{digits - 1}e}"
    return str(value).lower()


def _reads_as_text(text: str) -> bool:
    try:
        return isinstance(plain_scalar(text), str) and not _LOOKS_TYPED.fullmatch(text)
    except ValueError:
        return False


def _natural_order(key: str) -> list[tuple[int, int, int]]:
    """Return the sort key that go-yaml uses for a map's keys: punctuation, then numbers by value, then letters."""
    return [
        (1, int(part), len(part)) if part[0] in "0123456789" else (2 if part.isalpha() else 0, ord(part), 0)
        for part in re.findall(r"[0-9]{1,18}|.", key, re.DOTALL)
    ]
