"""Implements Sprig's regex functions on RE2, which cannot backtrack. Each takes the budget first."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

import re2
from gotpl.funcs.sprig._values import NilSlice

from gateway.app_sets.budget import StepBudget

_OPTIONS = re2.Options()
_OPTIONS.log_errors = False
_OPTIONS.max_mem = 1 << 20
_STEPS_TO_FAIL = 10_000
_REFERENCE = re.compile(rb"\$(?:(\$)|(\w+)|\{(\w+)\})")


@lru_cache(maxsize=64)
def _compiled(pattern: str) -> Any:
    return re2.compile(pattern.encode(), _OPTIONS)


def _matches(budget: StepBudget, pattern: str, text: bytes) -> Iterator[Any]:
    """Find all matches by Go's rule, under which an empty match right after another match does not count."""
    # Unicode classes and counted repeats are slow to compile, whether or not that succeeds.
    budget.spend(100 * pattern.lower().count("\\p"))
    try:
        program = _compiled(pattern)
    except re2.error:
        budget.spend(_STEPS_TO_FAIL if "{" in pattern else 50)
        raise
    budget.spend(program.programsize // 4 + program.programsize * len(text) // 100)
    position, previous_end = 0, -1
    while position <= len(text) and (found := program.search(text, position)):
        budget.spend(10 + (len(text) - position) // 500)
        start, position = found.span()
        if start < position or start != previous_end:
            yield found
        previous_end = position
        if start == position:
            position += 1
            while position < len(text) and text[position] & 0xC0 == 0x80:
                position += 1


def must_match(budget: StepBudget, pattern: str, text: str) -> bool:
    return next(_matches(budget, pattern, text.encode()), None) is not None


def match(budget: StepBudget, pattern: str, text: str) -> bool:
    try:
        return must_match(budget, pattern, text)
    except re2.error:
        return False


def find_all(budget: StepBudget, pattern: str, text: str, count: int) -> list[Any]:
    found = islice(_matches(budget, pattern, text.encode()), None if count < 0 else count)
    return [one.group().decode() for one in found] or NilSlice()


def find(budget: StepBudget, pattern: str, text: str) -> str:
    return "".join(find_all(budget, pattern, text, 1))


def _replace(budget: StepBudget, pattern: str, text: str, replacement: Callable[[Any], bytes]) -> str:
    data, parts, position = text.encode(), [], 0
    for found in _matches(budget, pattern, data):
        parts += [data[position : found.start()], replacement(found)]
        budget.spend(len(parts[-1]) // 16)
        position = found.end()
    return b"".join([*parts, data[position:]]).decode()


def replace_literal(budget: StepBudget, pattern: str, text: str, replacement: str) -> str:
    return _replace(budget, pattern, text, lambda found: replacement.encode())


def replace(budget: StepBudget, pattern: str, text: str, replacement: str) -> str:
    def group(found: Any, reference: re.Match[bytes]) -> bytes:
        name = reference[2] or reference[3]
        if not name:
            return b"$"
        is_number = name.isdigit() and (name == b"0" or not name.startswith(b"0"))
        number = int(name) if is_number else found.re.groupindex.get(name)
        content: bytes = b"" if number is None or number > found.re.groups else found.group(number) or b""
        budget.spend(2 + len(content) // 16)
        return content

    template = replacement.encode()
    return _replace(budget, pattern, text, lambda found: _REFERENCE.sub(lambda name: group(found, name), template))


def split(budget: StepBudget, pattern: str, text: str, count: int) -> list[str]:
    if count == 0:
        return []
    if pattern and not text:
        return [""]
    data, begin, end = text.encode(), 0, 0
    parts: list[bytes] = []
    for found in islice(_matches(budget, pattern, data), None if count < 0 else count):
        if len(parts) == count - 1:
            break
        end = found.start()
        if found.end():
            parts.append(data[begin:end])
        begin = found.end()
    if end != len(data):
        parts.append(data[begin:])
    return [part.decode() for part in parts]


FUNCTIONS: dict[str, Callable[..., Any]] = {"regexMatch": match, "mustRegexMatch": must_match}
for _name, _function in (
    ("Find", find),
    ("FindAll", find_all),
    ("ReplaceAll", replace),
    ("ReplaceAllLiteral", replace_literal),
    ("Split", split),
):
    FUNCTIONS[f"regex{_name}"] = FUNCTIONS[f"mustRegex{_name}"] = _function
