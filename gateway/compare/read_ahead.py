"""Starts git on the history of a batch of comparisons before their inputs are known."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from gateway.compare.states import Comparison
from gateway.errors import GatewayError
from gateway.joins.joins import Joins
from gateway.sources.git import Remote


@contextmanager
def reading_history_ahead(joins: Joins, batch: Iterable[Comparison]) -> Iterator[None]:
    """Guess the ranges from the sources that kept their position and repository. Any other range is read later."""
    ranges: defaultdict[Remote, list[tuple[str, str]]] = defaultdict(list)
    for comparison in batch:
        for old, new in zip(comparison.earlier.pinned_sources, comparison.later.pinned_sources, strict=False):
            is_same_repository = new.source.is_git and old.source.repo_url == new.source.repo_url
            if is_same_repository and old.revision and new.revision and old.revision != new.revision:
                with suppress(GatewayError):  # Reading the inputs reports it.
                    ranges[joins.remote(comparison.later.app, new)].append((old.revision, new.revision))
    with ExitStack() as stack:
        for remote, own in ranges.items():
            stack.enter_context(joins.external.git.reading_ahead(remote, own))
        yield
