"""Masks settings whose names are paths, such as `args[1]` or `env.0.value`, as the maps and lists that they stand for.

One such setting can say what another is: `args[0]=--password` makes `args[1]` a password.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any

from gateway.values.masking.forms import MASK

Steps = tuple[str | int, ...]
Mask = Callable[[Any], Any]

MAX_STEPS = 32
LIST_INDEX = re.compile(r"\[[0-9]{1,9}\]|\.[0-9]{1,9}(?![^.\[=])")

_STEP = re.compile(r"(?:[^.\[\]\\]|\\.)++")
_PATH = r"[\w./\\\[\]-]{1,256}+"
_ARGUMENT = re.compile(rf"(?:--set[\w-]*+=)?({_PATH})=(.*)", re.DOTALL)
# A value runs to the next flag or the next setting, because Argo CD prints Helm's command without quotes.
_SETTING_IN_TEXT = re.compile(
    rf"""(?<![\w./\\\[\]-])(?!--set)({_PATH})["']?=["']?((?:(?!["']? -|["']?[ ,]["']?{_PATH}=)[^\r\n])*+)"""
)


def steps_of(name: str) -> Steps:
    """Split a name that is written as for `helm --set`."""
    return _as_steps([step.replace("\\", "") for step in _STEP.findall(name)])


def steps_of_pointer(pointer: str, appended_as: int = 0) -> Steps:
    """Split the path of a JSON patch's operation. `appended_as` is the index that stands for `-`, a list's end."""
    steps = [str(appended_as) if step == "-" else step.replace("~1", "/") for step in pointer.split("/") if step]
    return _as_steps(steps)


def _as_steps(steps: list[str]) -> Steps:
    if len(steps) > MAX_STEPS:  # the first ones become one key, which bounds the depth
        steps = [".".join(steps[: 1 - MAX_STEPS]), *steps[1 - MAX_STEPS :]]
    return tuple(int(step) if step.isdecimal() and len(step) < 10 else step for step in steps)


def mask_settings(settings: Sequence[tuple[Steps, Any]], mask: Mask) -> dict[int, Any]:
    """Return the masked form of each setting that holds a credential, by its position."""
    root = _Branch()
    for position, (steps, value) in enumerate(settings):
        branch = root
        for step in steps:
            branch = branch.children.setdefault(step, _Branch())
        branch.values[position] = value
    changes: dict[int, Any] = {}
    tree = root.as_value()
    root.collect_changes(tree, mask(tree), changes)
    return changes


def mask_setting_arguments(arguments: Sequence[Any], mask: Mask) -> dict[int, str]:
    """Do as `mask_settings` for the arguments that have the form `path=value`."""
    found = [
        (position, setting)
        for position, argument in enumerate(arguments)
        if type(argument) is str and (setting := _ARGUMENT.fullmatch(argument)) and LIST_INDEX.search(setting[1])
    ]
    changes = mask_settings([(steps_of(setting[1]), setting[2]) for _, setting in found], mask) if found else {}
    return {
        position: setting.string[: setting.start(2)] + changes[number]
        for number, (position, setting) in enumerate(found)
        if number in changes
    }


def mask_settings_in_text(text: str, mask: Mask) -> str:
    """Mask each `path=value` in a text, such as the `helm template --set …` that a failed sync's message quotes."""
    found = [setting for setting in _SETTING_IN_TEXT.finditer(text) if _is_list_or_in_one(setting[1], setting[2])]
    changes = mask_settings([(steps_of(setting[1]), setting[2]) for setting in found], mask) if found else {}
    parts = []
    copied_to = 0
    for number in sorted(changes):
        parts += [text[copied_to : found[number].start(2)], changes[number]]
        copied_to = found[number].end(2)
    return "".join(parts) + text[copied_to:] if parts else text


def _is_list_or_in_one(name: str, value: str) -> bool:
    return value.startswith("{") or name.endswith((".name", ".value")) or LIST_INDEX.search(name) is not None


class _Branch:
    """The settings at one path, by position, and the paths that continue it."""

    def __init__(self) -> None:
        self.values: dict[int, Any] = {}
        self.children: dict[str | int, _Branch] = {}

    def as_value(self) -> Any:
        if not self.children:
            return next(reversed(self.values.values()), None)
        if self._is_list():
            return [self.children[index].as_value() for index in sorted(self.children)]
        return {str(step): child.as_value() for step, child in self.children.items()}

    def collect_changes(self, value: Any, masked: Any, changes: dict[int, Any]) -> None:
        if masked is value or masked == value:
            return
        if not self.children:
            *overridden, last = self.values
            changes |= dict.fromkeys(overridden, MASK) | {last: masked}
        elif self._is_list():
            for place, index in enumerate(sorted(self.children)):
                self.children[index].collect_changes(value[place], masked[place], changes)
        else:
            for step, child in self.children.items():
                child.collect_changes(value[str(step)], masked[str(step)], changes)

    def _is_list(self) -> bool:
        return all(type(step) is int for step in self.children)
