"""Implements Argo CD's own template functions, and those where gotpl differs from the real controller."""

import operator
import re
from collections.abc import Callable
from typing import Any

from gotpl import GoFormatSpec
from gotpl._compat.gofmt.go import sprintf
from gotpl.funcs.sprig.numeric import mulf

from gateway.app_sets.budget import StepBudget
from gateway.app_sets.go_yaml import read_value, to_yaml
from gateway.app_sets.parameters import UNKNOWN, StringMap, UnknownValueError, may_have_unknown_key
from gateway.formats.semver import in_range

_NOT_IN_A_NAME = re.compile(r"[^-a-z0-9.]")


def go_text(value: Any) -> str:
    """Print a value as Go's %v does."""
    return value if type(value) is str else sprintf("%v", value)


def normalize(name: str) -> str:
    # Python alone lowers the dotted capital I to two characters.
    return _NOT_IN_A_NAME.sub("-", name.replace("\u0130", "i").lower())[:253].strip("-.")


def slugify(*arguments: Any) -> str:
    *options, name = arguments or ("",)
    length, whole_words = options[0] if options else 50, options[1] if len(options) > 1 else True
    if type(length) is not int or type(whole_words) is not bool:
        raise TypeError
    slug = re.sub(r"[-.]+", "-", normalize(name)[: None if whole_words else length]).strip("-")
    if whole_words and 0 < length < len(slug):
        return slug[: length + 1].rpartition("-")[0] or slug[:length]
    return slug


def _from_yaml(kind: type) -> Callable[..., Any]:
    def read(budget: StepBudget, text: str) -> Any:
        value = read_value(text.encode(), "its argument", budget)
        if value is not None and type(value) is not kind:
            raise TypeError
        return value or kind()

    return read


def _merge(target: dict[str, Any], *sources: dict[str, Any]) -> dict[str, Any]:
    """Merge as Sprig does, which unlike gotpl copies no null."""
    for source in sources:
        for key, value in source.items():
            present = target.get(key)
            if present and isinstance(present, dict) and isinstance(value, dict):
                _merge(present, value)
            elif not present and value is not None:
                target[key] = value
    return target


def _index(value: Any, *keys: Any) -> Any:
    if value is None:
        raise TypeError
    for key in keys:
        if isinstance(value, dict) and type(key) is str:
            if key not in value and may_have_unknown_key(value, key):
                raise UnknownValueError
            value = value.get(key, "" if type(value) is StringMap else None)
        elif isinstance(value, list | str) and type(key) is int and key >= 0:
            value = (value.encode() if isinstance(value, str) else value)[key]
        else:
            raise TypeError
        if value is UNKNOWN:
            raise UnknownValueError
    return value


def _equal(first: Any, second: Any, *others: Any) -> bool:
    for other in (second, *others):
        comparable = type(first) is type(other) and not isinstance(first, dict | list)
        if not comparable and first is not None and other is not None:
            raise TypeError
        if first == other:
            return True
    return False


def _unequal(first: Any, second: Any) -> bool:
    return not _equal(first, second)


def _print(*values: Any) -> str:
    """Join the values as Go's `print` does, with a space between two neighbours of which neither is a string."""
    parts = []
    for position, value in enumerate(values):
        if position > 0 and type(value) is not str and type(values[position - 1]) is not str:
            parts.append(" ")
        parts.append(go_text(value))
    return "".join(parts)


class _ItemByItem:
    """Formats a list or a map as Go's printf does, by applying the verb to each item."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def __go_format_value__(self, kind: str, mode: str, *, nested: bool) -> str:
        return sprintf("%T" if kind == "type" else "%v", self._value)

    def __go_format__(self, spec: GoFormatSpec) -> str:
        precision = "" if spec.precision is None else f".{spec.precision}"
        verb, value = f"%{spec.flags}{spec.width or ''}{precision}{spec.verb}", self._value
        if spec.verb in "vT":
            return sprintf(verb, value)
        if isinstance(value, list):
            return f"[{' '.join(_printf(verb, item) for item in value)}]"
        return f"map[{' '.join(_printf(f'{verb}:{verb}', key, value[key]) for key in sorted(value))}]"


def _printf(layout: str, *values: Any) -> str:
    return sprintf(layout, *(_ItemByItem(value) if isinstance(value, dict | list) else value for value in values))


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "normalize": normalize,
    "slugify": slugify,
    "toYaml": to_yaml,
    "fromYaml": _from_yaml(dict),
    "fromYamlArray": _from_yaml(list),
    "mulf": lambda *factors: mulf(*factors) + 0.0,  # Sprig's decimals have no negative zero
    "semverCompare": in_range,  # gotpl refuses a wildcard after an operator, as in ^1.x
    "merge": _merge,
    "mustMerge": _merge,
    "index": _index,
    "eq": _equal,
    "ne": _unequal,
    "not": operator.not_,
    "print": _print,
    "printf": _printf,
    "println": lambda *values: " ".join(map(go_text, values)) + "\n",
}
