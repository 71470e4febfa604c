"""Tells which questions about incomplete Helm values have the same answer whatever the unread layers hold.

It may call a decidable question undecided, but never the reverse.
"""

from collections.abc import Iterable
from typing import Any

from gateway.model.metadata import Record
from gateway.runtime.cache import MISS, Miss
from gateway.values.parsing import Values
from gateway.values.paths import ValuePath, nested_value_at

EVERY_PATH: tuple[ValuePath, ...] = ((),)


def overlaps(path: ValuePath, others: Iterable[ValuePath]) -> bool:
    """Tell whether `path` is at, above or below any of `others`."""
    return any(path[: len(other)] == other[: len(path)] for other in others)


class Certainty(Record, frozen=True):
    """How far the unread layers reach."""

    defaults: Values  # the chart's own values.yaml, if that is stronger than every unread layer
    open_paths: tuple[ValuePath, ...]  # an unread layer may set these, unless a stronger layer does
    unknown_paths: tuple[ValuePath, ...]  # nothing is known of these

    def decides(self, given: Any, path: ValuePath, equals: Any | Miss) -> bool:
        """Tell whether it is certain if the value at `path` equals `equals` or, for MISS, if it exists.

        `given` holds the value files, inline values and parameters that are stronger than every unread layer.
        The result never depends on the content of a text or a number, so it reveals nothing of a masked value.
        """
        if overlaps(path, self.unknown_paths):
            return False
        if not overlaps(path, self.open_paths):
            return True
        if "global" in path[1:]:
            return False  # This may be a subchart's copy, which the globals of any chart above it override.

        default: Any = self.defaults
        for step in path:
            above = default if given is MISS else given
            if type(above) is not dict:
                # A scalar or a list replaces all that weaker layers have there. A null may not: Helm deletes the key,
                # and fills it again if it names a subchart.
                return above is not MISS and above is not None
            given = nested_value_at(given, (step,))
            default = nested_value_at(default, (step,))

        if given is None:
            # The key stays null, is deleted or becomes a subchart's map. Among globals a subchart may also set it.
            return "global" not in path and equals is not MISS and equals is not None and type(equals) is not dict
        value = default if given is MISS else given
        if type(value) is dict:
            return type(equals) is not dict  # It exists and is a map, but a weaker layer may add keys.
        return value is not MISS and value is not None
