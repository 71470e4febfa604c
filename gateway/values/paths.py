"""Paths into values, written as for `helm --set`: image.tag, env[0].name, annotations.example\\.com/team."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from gateway.errors import BadUserInput
from gateway.runtime.cache import MISS, Miss

ValuePath = tuple[str | int, ...]

MAX_PATH_CHARACTERS = 2000

_SEGMENT = re.compile(r"((?:[^.\[\\]|\\.)++)((?:\[[0-9]{1,9}\])*+)(?:\.(?!\Z)|\Z)", re.DOTALL)
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_SPECIAL = re.compile(r"[.\[\\,=]")
_FLAT_INDEX = re.compile(r"\[([0-9]+)\]")


@lru_cache(maxsize=1024)
def parse_path(text: str) -> ValuePath:
    """Split a path into its keys and list indexes. The empty path stands for all of the values."""
    if len(text) > MAX_PATH_CHARACTERS:
        raise BadUserInput(f"path: longer than {MAX_PATH_CHARACTERS:,} characters")
    steps: list[str | int] = []
    position = 0
    while position < len(text):
        segment = _SEGMENT.match(text, position)
        if segment is None:
            raise BadUserInput(
                f"path: cannot read {text[:200]!r} from character {position + 1}; "
                "write it as for helm --set, such as image.tag or env[0].name, with \\. for a dot in a key"
            )
        steps.append(_ESCAPE.sub(r"\1", segment[1]))
        steps.extend(map(int, _FLAT_INDEX.findall(segment[2])))
        position = segment.end()
    return tuple(steps)


def format_path(path: ValuePath) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else "." + _SPECIAL.sub(r"\\\g<0>", step) for step in path)
    return "".join(steps).removeprefix(".")


def leaves(values: Any, path: ValuePath = ()) -> Iterator[tuple[ValuePath, Any]]:
    """Yield each scalar, empty map and empty list inside `values`, with its path."""
    for step, value in values.items() if type(values) is dict else enumerate(values):
        if value and type(value) in (dict, list):
            yield from leaves(value, (*path, step))
        else:
            yield (*path, step), value


def nested_value_at(values: Any, path: ValuePath) -> Any | Miss:
    """Return the value at `path`, or MISS. Each step is one key, even if it has a dot in it."""
    for step in path:
        if type(values) is dict:
            values = values.get(step, MISS)
        elif type(values) is list and type(step) is int and step < len(values):
            values = values[step]
        else:
            return MISS
    return values


def value_at(values: Any, path: ValuePath) -> Any | Miss:
    """Return the value at `path`, or MISS. Also finds the flat keys of an ApplicationSet without Go templates."""
    found = nested_value_at(values, path)
    if found is MISS and type(values) is dict:
        for key in _flat_keys(path):
            if key in values:
                return values[key]
    return found


def places_of(path: ValuePath) -> list[ValuePath]:
    """List the paths at which `value_at` looks."""
    return [path, *((key,) for key in _flat_keys(path))]


@lru_cache(maxsize=1024)
def _flat_keys(path: ValuePath) -> tuple[str, str]:
    """Return the two ways that a generator flattens a path: env.0.name for a file, and path[0] for a folder."""
    bracketed = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
    return ".".join(map(str, path)), bracketed.removeprefix(".")
