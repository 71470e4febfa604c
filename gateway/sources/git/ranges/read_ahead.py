"""Reads the history between commits while the caller is still finding out which paths matter.

In a monorepo the two take about as long as each other, and git does most of its work on another core.
"""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

from cachetools import LRUCache

from gateway.errors import GatewayError
from gateway.sources.git.processes import GitError
from gateway.sources.git.ranges.commits import History, commits_in, read_range_commits, read_whole_history
from gateway.sources.git.ranges.records import CommitRange, RangeCommits
from gateway.sources.git.repositories import GitResources, Repository

_REMEMBERED_RANGES = 20_000

Ends = tuple[str, str]  # the earlier and the later commit
_Reading = asyncio.Task[dict[Ends, History]]


class HistoryReader:
    """Lists the commits of one repository's ranges, from a history that was read ahead if there is one."""

    def __init__(self, repository: Repository, resources: GitResources) -> None:
        self._repository, self._resources = repository, resources
        self._readings: dict[Ends, _Reading] = {}
        # The result of a range that was asked for before is probably cached. A hash is enough for that guess.
        self._asked_before: LRUCache[int, bool] = LRUCache(_REMEMBERED_RANGES)

    @contextmanager
    def reading_ahead(self, wanted: Iterable[Ends]) -> Iterator[None]:
        """Start to read the history of these ranges, and hold it until the block ends."""
        new = [ends for ends in set(wanted) if not self._asked_before.get(hash(ends))]
        if new:
            self._asked_before.update(dict.fromkeys(map(hash, new), True))
            self._readings.update(dict.fromkeys(new, self._resources.tasks.share(self._read_ahead(new))))
        try:
            yield
        finally:
            for ends in new:
                self._readings.pop(ends, None)

    async def range_commits(self, ranges: Sequence[CommitRange]) -> list[RangeCommits | GatewayError]:
        by_reading: defaultdict[_Reading, list[CommitRange]] = defaultdict(list)
        for each in ranges:
            if reading := self._readings.get((each.earlier, each.later)):
                by_reading[reading].append(each)
        results: dict[CommitRange, RangeCommits | GatewayError] = {}
        for reading, own in by_reading.items():
            histories = await asyncio.shield(reading)
            if covered := [each for each in own if (each.earlier, each.later) in histories]:
                history = histories[covered[0].earlier, covered[0].later]
                with suppress(GitError):  # The usual read reports it.
                    results |= await asyncio.to_thread(commits_in, history, self._repository.url, covered)
        if rest := [each for each in ranges if each not in results]:
            results.update(zip(rest, await self._repository.read_batch(read_range_commits, list(rest), 2), strict=True))
        return [results[each] for each in ranges]

    async def _read_ahead(self, wanted: list[Ends]) -> dict[Ends, History]:
        """Return the one history that all share, for each range that it covers."""
        with suppress(GatewayError):
            found = await self._repository.read_batch(read_whole_history, list(wanted), 2)
            return {ends: each for ends, each in zip(wanted, found, strict=True) if isinstance(each, History)}
        return {}
