"""Compares the Helm values of two states, source by source."""

from collections.abc import Sequence

from msgspec.structs import replace

from gateway.compare.pairing import Positions
from gateway.compare.results import Compared, Doubts, failed
from gateway.errors import GatewayError, SourceUnavailable
from gateway.joins.joins import ValuesBySource
from gateway.render.helm.results import HelmValues, value_changes
from gateway.values.diff import ValueChange, changed_leaves


def helm_value_changes(
    earlier: ValuesBySource, later: ValuesBySource, matches: Sequence[Positions], *, lacks_a_side: bool = False
) -> Compared[list[ValueChange]]:
    """List the leaves that differ. Where several sources have values, each path starts with its source's."""
    if errors := [each for each in (*later.values(), *earlier.values()) if isinstance(each, GatewayError)]:
        return failed(*errors)
    olds, news = (
        {position: values for position, values in side.items() if isinstance(values, HelmValues)}
        for side in (earlier, later)
    )
    if not olds and not news:
        return Compared()
    if not (olds and news) and not lacks_a_side:
        # A source that was not read has incomplete values, though Helm may not be what renders it.
        unread = next((each.reason for each in (olds or news).values() if not each.complete), None)
        cause = unread or f"Helm renders only the {'later' if news else 'earlier'} state"
        return Compared(None, (f"values are not compared: {cause}",))
    has_several = len(olds) > 1 or len(news) > 1
    if not has_several:
        matches = [Positions(next(iter(olds), None), next(iter(news), None))]

    doubts = Doubts()
    changes: list[ValueChange] = []
    for match in matches:
        try:
            found = _changes(olds.get(match.earlier), news.get(match.later))
        except SourceUnavailable as error:
            doubts.reasons.append(str(error))
            continue
        position = match.later if match.later in news else match.earlier
        changes += [replace(each, path=f"sources[{position}].{each.path}") for each in found] if has_several else found
    return doubts.about_list(changes)


def changes_of_one_source(
    old: HelmValues | GatewayError | None, new: HelmValues | GatewayError | None
) -> list[ValueChange] | None:
    """Return None unless both states have values. Raise the error of either, or if unread layers may differ."""
    for side in (new, old):
        if isinstance(side, GatewayError):
            raise side.with_traceback(None)
    return value_changes(old, new) if isinstance(old, HelmValues) and isinstance(new, HelmValues) else None


def _changes(old: HelmValues | None, new: HelmValues | None) -> list[ValueChange]:
    """Raise SourceUnavailable if layers that were not read may differ."""
    if old and new:
        return value_changes(old, new)
    only = old or new
    if only is None:
        return []
    if not only.complete:
        raise SourceUnavailable(f"cannot list the values of a source that only one state has: {only.reason}")
    before, after = (only.values, {}) if old else ({}, only.values)
    return [each for each in changed_leaves(before, after, before, after) if each.path]
