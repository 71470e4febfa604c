"""Kubernetes label selectors."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

_NAME = r"[A-Za-z0-9](?:[-\w.]{0,61}[A-Za-z0-9])?"
_KEY = rf"(?:[a-z0-9](?:[-a-z0-9.]{{0,251}}[a-z0-9])?/)?{_NAME}"
_TERM = re.compile(
    rf"""\s*+(?:
        !\s*+(?P<absent>{_KEY})
      | (?P<key>{_KEY})(?:
            \s*+(?P<compare>==|!=|=)\s*+(?P<value>{_NAME})?
          | \s*+(?P<order>[<>])\s*+(?P<number>[0-9]{{1,18}})
          | \s++(?P<membership>in|notin)\s*+\((?P<values>[^()]*)\)
        )?
    )\s*+(?P<end>,|\Z)""",
    re.VERBOSE | re.ASCII,
)
_VALUE = re.compile(rf"(?:{_NAME})?", re.ASCII)
_OPERATORS = {"=": "In", "==": "In", "in": "In", "!=": "NotIn", "notin": "NotIn", ">": "Gt", "<": "Lt"}


class Requirement(NamedTuple):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def holds(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        if value is None or not (value.isascii() and value.isdigit() and len(value) < 20):
            return False
        return int(value) > int(self.values[0]) if self.operator == "Gt" else int(value) < int(self.values[0])


class Selector(NamedTuple):
    requirements: tuple[Requirement, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(requirement.holds(labels) for requirement in self.requirements)


def parse_selector(text: str) -> Selector:
    """Read the text form, such as `tier in (a, b),!canary`. Raises ValueError."""
    requirements: list[Requirement] = []
    position, more = 0, bool(text.strip())
    while more:
        term = _TERM.match(text, position)
        if term is None:
            raise ValueError(f"expected a term such as key=value or key in (a,b) at character {position + 1}")
        requirements.append(_requirement(term))
        position, more = term.end(), bool(term["end"])
    return Selector(tuple(requirements))


def _requirement(term: re.Match[str]) -> Requirement:
    if term["absent"]:
        return Requirement(term["absent"], "DoesNotExist")
    operator = term["compare"] or term["order"] or term["membership"]
    if not operator:
        return Requirement(term["key"], "Exists")
    values = tuple(value.strip() for value in (term["values"] or term["value"] or term["number"] or "").split(","))
    if not all(map(_VALUE.fullmatch, values)):
        raise ValueError(f"the list after {term['key']} {operator} holds something that is not a label value")
    return Requirement(term["key"], _OPERATORS[operator], values)


def read_selector(selector: Mapping[str, Any] | None) -> Selector:
    """Read the object form, with matchLabels and matchExpressions. Raises ValueError."""
    selector = selector or {}
    requirements = [Requirement(key, "In", (value,)) for key, value in (selector.get("matchLabels") or {}).items()]
    for expression in selector.get("matchExpressions") or ():
        operator, values = expression.get("operator"), tuple(expression.get("values") or ())
        if operator not in ("In", "NotIn", "Exists", "DoesNotExist"):
            raise ValueError(f"{operator!r} is not a label selector operator")
        if bool(values) != (operator in ("In", "NotIn")):
            raise ValueError(f"the operator {operator} takes {'no' if values else 'some'} values")
        requirements.append(Requirement(expression.get("key", ""), operator, values))
    return Selector(tuple(requirements))
