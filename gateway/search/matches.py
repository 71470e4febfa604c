"""What a filter's term is given, and what it says of each app."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from gateway.errors import GatewayError, SourceUnavailable
from gateway.joins.joins import Joins
from gateway.model.application import App
from gateway.search.index import SearchIndex

Match = bool | GatewayError  # An error leaves the app in doubt.


class Inconclusive(SourceUnavailable):
    """All was read, and it does not settle the question, as with an image whose tag is no version."""


@dataclass(frozen=True)
class Search:
    """One caller's joins, with the index that all callers share."""

    joins: Joins
    index: SearchIndex


def either(first: Match, second: Match) -> Match:
    """One match is enough. Without one, a doubt remains."""
    return True if second is True else first or second


async def or_else(
    apps: Sequence[App], matches: list[Match], test: Callable[[list[App]], Awaitable[Sequence[Match]]]
) -> list[Match]:
    """Give the apps that have not matched a second test."""
    unmatched = [position for position, match in enumerate(matches) if match is not True]
    results = list(matches)
    for position, match in zip(unmatched, await test([apps[each] for each in unmatched]), strict=True):
        results[position] = either(matches[position], match)
    return results
