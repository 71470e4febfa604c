"""Applies Argo CD's parameters as `helm --set` does, including its handling of malformed names."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from gateway.errors import InvalidSourceData
from gateway.model.metadata import Record
from gateway.render.helm.results import IncompleteReason
from gateway.render.helm.versions import HelmVersion
from gateway.values.parsing import Values

MAX_INDEX = 65_536  # This and MAX_DOTS are Helm's own limits.
MAX_DOTS = 30
MAX_STEPS = 100
MAX_PADDING = 200_000  # list items that all of a source's parameters may add

_UNTIL = {stops: re.compile(rf"(?:[^{re.escape(stops)}\\]|\\.)*+", re.S) for stops in ("=[,.", "]", "[.=", ",", ",}")}
_ESCAPE = re.compile(r"\\(.)", re.S)
_BARE_COMMA = re.compile(r"(?<!\\),")
_INTEGER = re.compile(r"[-+]?0*+[0-9]{0,19}(?<=[0-9])")
_LONG_INDEX = re.compile(r"\[[-+]?[0-9]{4}")
_WORDS = {"true": True, "false": False, "null": None, "0": 0}


class Assignment(Record, frozen=True):
    name: str
    text: str
    convert: Callable[[str], Any]
    version: HelmVersion = 3

    @property
    def argument(self) -> str:
        """The argument that Argo CD passes to Helm. It escapes commas, unless braces make the value a list."""
        is_list = self.text.startswith("{") and self.text.endswith("}")
        return self.name + "=" + (self.text if is_list else _BARE_COMMA.sub(r"\\,", self.text))

    @property
    def opens_long_list(self) -> bool:
        return _LONG_INDEX.search(self.name) is not None


def typed(text: str) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if not text.startswith("0") and len(text) < 4000 and _INTEGER.fullmatch(text) and -(2**63) <= int(text) < 2**63:
        return int(text)
    return text


def apply_parameters(values: Values, groups: Sequence[Sequence[Assignment]]) -> tuple[Values, IncompleteReason | None]:
    """Return a copy of `values` with the parameters applied, and a reason if their order affects the result.

    Argo CD passes each group in random order, so each is applied both forwards and backwards.
    """
    reason = None
    for group in filter(None, groups):
        orders = [group, group[::-1]] if len(group) > 1 else [group]
        outcomes = [_applied(values, order) for order in orders]
        succeeded = [outcome for outcome in outcomes if isinstance(outcome, dict)]
        if not succeeded:
            raise InvalidSourceData(str(outcomes[0]))
        if outcomes[0] != outcomes[-1]:
            reason = IncompleteReason("some parameters overlap, and Argo CD passes them to Helm in no fixed order")
        values = succeeded[0]
    return values, reason


def parameters_alone(groups: Sequence[Sequence[Assignment]]) -> Values:
    """Return the values that the parameters set by themselves, with no value file under them."""
    values: Values = {}
    for assignment in (assignment for group in groups for assignment in group):
        # Helm loses an empty value in a new list item. A value file may have made that item, so keep the value.
        if not assignment.text:
            assignment = Assignment(assignment.name, "-", lambda _: "", assignment.version)
        outcome = _applied(values, [assignment])
        values = outcome if isinstance(outcome, dict) else values
    return values


def _applied(values: Values, assignments: Sequence[Assignment]) -> Values | str:
    """Return the values after the assignments, or a message that says why Helm would refuse one."""
    setter = _Setter(values)
    for assignment in assignments:
        try:
            setter.apply(assignment)
        except ValueError as error:
            return f"parameter {assignment.name[:200]!r}: {error}"
    return setter.values


class _Setter:
    """Parses and applies `--set` arguments.

    `_key` and `_item` return whether they reached the end of the text, where Helm drops some unfinished maps and lists.
    """

    def __init__(self, values: Values) -> None:
        self.values = dict(values)
        self._copies: dict[int, Any] = {}
        self._padding = 0

    def apply(self, assignment: Assignment) -> None:
        self._text, self._position, self._convert = assignment.argument, 0, assignment.convert
        self._version = assignment.version
        while not self._key(self.values, 0, 0):
            pass

    def _until(self, stops: str) -> tuple[str, str]:
        """Consume the text up to one of `stops`. Return it and that character, which is empty at the end."""
        found = _UNTIL[stops].match(self._text, self._position)
        text = found[0] if found else ""
        stop = self._text[self._position + len(text) : self._position + len(text) + 1]
        self._position += len(text) + len(stop)
        return _ESCAPE.sub(r"\1", text), stop.strip("\\")

    def _is_ignored_index(self, stop: str) -> bool:
        """Tell whether `stop` opens an index that is never closed. Helm 4 takes that for the end of the text."""
        if stop != "[" or self._version == 3:
            return False
        start = self._position
        _, closing = self._until("]")
        self._position = start
        return not closing

    def _own(self, holder: Any, step: str | int, kind: type) -> Any:
        """Return the map or list at `step`, copying it first if it belongs to a cached file."""
        found = holder[step]
        if type(found) is not kind:
            raise ValueError(f"{step!r} is already set to something other than a {'map' if kind is dict else 'list'}")
        if id(found) not in self._copies:
            found = holder[step] = kind(found)
            self._copies[id(found)] = found
        return found

    def _key(self, data: Values, dots: int, steps: int) -> bool:
        key, stop = self._until("=[,.")
        if stop == "," or (key and not stop):
            raise ValueError("a key has no value")
        if not stop or self._is_ignored_index(stop):
            return True
        value: Any
        if stop == "=":
            ended = self._position == len(self._text)
            value = self._value()
        elif stop == "[":
            value = self._own(data, key, list) if key in data else []
            ended = self._item(value, dots, steps + 1)
        else:
            if dots >= MAX_DOTS:
                raise ValueError(f"nested more than {MAX_DOTS} levels deep")
            value = self._own(data, key, dict) if key in data else {}
            ended = self._key(value, dots + 1, steps + 1)
            if not value:
                if ended:
                    return True
                raise ValueError("a key has no value")
        if key:
            data[key] = value
        return ended

    def _item(self, items: list[Any], dots: int, steps: int) -> bool:
        if steps > MAX_STEPS:
            raise ValueError(f"nested more than {MAX_STEPS} levels deep")
        digits, stop = self._until("]")
        if not stop or not _INTEGER.fullmatch(digits[:100]) or not 0 <= (index := int(digits[:100])) <= MAX_INDEX:
            raise ValueError(f"an index must be a number from 0 to {MAX_INDEX:,}, in square brackets")
        extra, stop = self._until("[.=")
        if extra:
            raise ValueError("unexpected text after an index")
        if self._is_ignored_index(stop):
            return True
        existing = items[index] if index < len(items) else None
        value: Any
        if stop == "=":
            value = self._value()
        elif stop == "[":
            value = [] if existing is None else self._own(items, index, list)
            if self._item(value, dots, steps + 1):
                return True
        elif stop == ".":
            if index < len(items) and type(existing) is not dict:
                items[index] = {}
            value = self._own(items, index, dict) if index < len(items) else {}
            if self._key(value, dots, steps + 1):
                return True
        else:
            return True
        missing = max(0, index + 1 - len(items))
        self._padding += missing
        if self._padding > MAX_PADDING:
            raise ValueError(f"parameters open more than {MAX_PADDING:,} list places")
        items.extend([None] * missing)
        items[index] = value
        return False

    def _value(self) -> Any:
        if self._position == len(self._text):
            return ""
        if self._text[self._position] != "{":
            return self._convert(self._until(",")[0])
        self._position += 1
        items, stop = [], ","
        while stop == ",":
            text, stop = self._until(",}")
            items.append(self._convert(text))
        if not stop:
            raise ValueError("a list must end with }")
        self._position += self._text.startswith(",", self._position)
        return items
