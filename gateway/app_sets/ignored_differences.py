"""Removes from an Application the fields that a set's `ignoreApplicationDifferences` names.

jq can loop, allocate without end and read the environment, and a call of it cannot be stopped. So it is given only
expressions that are made of paths and simple tests, whose work is bounded by the size of the Application.
"""

import re
from collections.abc import Sequence
from copy import deepcopy
from functools import lru_cache
from typing import Any

import jq

from gateway.app_sets.spec import IgnoreRule, Json

_MAX_EXPRESSION_CHARACTERS = 1_000
_MAX_COMMAS = 3
_MAX_EXPRESSIONS = 100
_STRING = r'"(?:[^"\\]|\\["\\/nt])*+"'
_FUNCTIONS = "select|startswith|endswith|has|not|and|or|true|false|null"
_TOKEN = re.compile(
    rf"\s++|\.?\[\]|\.?\[(?:-?\d{{1,9}}|{_STRING})\]|\.(?!\.)(?:[A-Za-z_]\w*+)?|{_STRING}|\d{{1,9}}\b|[=!]=|\|(?!=)"
    rf"|\?(?!/)|[,()]|(?:{_FUNCTIONS})\b",
    re.ASCII,
)
_ITERATORS = ("[]", ".[]")
_OPERATORS = ("==", "!=", "and", "or")
_INDEX = re.compile(r"-?\d{1,9}")


class IgnoredFields:
    """The rules that apply to one app."""

    def __init__(self, rules: Sequence[IgnoreRule], app_name: str) -> None:
        self._rules = [rule for rule in rules if rule.name in (None, "", app_name)]
        expressions = [each for rule in self._rules for each in rule.jq_path_expressions or ()]
        self._programs = {each: _compile(each) for each in expressions[:_MAX_EXPRESSIONS]}
        self.not_applied = [each for each in expressions if self._programs.get(each) is None]

    def removed_from(self, application: Json) -> Json:
        """Return a copy without the fields. As in the controller, a rule that fails on it removes nothing."""
        application = deepcopy(application)
        for rule in self._rules:
            for pointer in rule.json_pointers or ():
                _remove(application, pointer_path(pointer))
            for expression in rule.jq_path_expressions or ():
                if program := self._programs.get(expression):
                    application = _run(program, application)
        return application


def pointer_path(pointer: str) -> list[str]:
    return [step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/")[1:]]


def _remove(value: Any, path: list[str]) -> None:
    for position, step in enumerate(path, 1):
        key: Any = step
        if isinstance(value, list) and _INDEX.fullmatch(step) and -len(value) <= int(step) < len(value):
            key = int(step)
        elif not isinstance(value, dict) or step not in value:
            return
        value = value.pop(key) if position == len(path) else value[key]


def _run(program: Any, application: Json) -> Json:
    try:
        result = program.input_value(application).first()
    except ValueError:
        return application
    return result if isinstance(result, dict) else {}


@lru_cache(maxsize=256)
def _compile(expression: str) -> Any | None:
    if not _is_bounded(expression):
        return None
    try:
        return jq.compile(f"del({expression})")
    except ValueError:
        return None


def _is_bounded(expression: str) -> bool:
    """Say whether an expression has only known tokens and few commas, and keeps `[]` apart from its tests."""
    if len(expression) > _MAX_EXPRESSION_CHARACTERS:
        return False
    tokens = _TOKEN.findall(expression)
    if "".join(tokens) != expression or tokens.count(",") > _MAX_COMMAS:
        return False
    depth = 0
    for token in tokens:
        depth += (token == "(") - (token == ")")
        if depth < 0 or token in (_ITERATORS if depth else _OPERATORS):
            return False
    return True
