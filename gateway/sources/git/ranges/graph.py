"""Finds the commits that only one side of a range has, for many ranges in one pass over the commit graph.

A set of ranges is an int with one bit for each. Passing such sets from every commit to its parents answers all the
ranges at once, however much they overlap.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain

from gateway.sources.git.ranges.records import CommitRange


def members(ranges: int) -> Iterator[int]:
    """Yield the index of each range in a set."""
    while ranges:
        lowest = ranges & -ranges
        yield lowest.bit_length() - 1
        ranges ^= lowest


class CommitLog:
    """The newest part of a history, as `git rev-list --timestamp --parents` gives it."""

    def __init__(self) -> None:
        self.parents: dict[str, list[str]] = {}
        self.times: dict[str, int] = {}

    def add(self, line: bytes) -> None:
        time, commit, *parents = line.decode().split()
        self.parents[commit], self.times[commit] = parents, int(time)


class CommitGraph:
    """The shape of a log. Its frontier is the commits that are named in it but have not been read.

    Most commits lie in a straight line, where each is in the same ranges as its child. They are left out of the graph,
    unless they are in `kept`, and `lines` has them under the nearest descendant that is in it.
    """

    def __init__(self, log: CommitLog, tips: set[str], kept: Iterable[str] = ()) -> None:
        child_counts = Counter(chain.from_iterable(log.parents.values()))
        self.frontier = (child_counts.keys() | tips) - log.parents.keys()
        with_one_parent = {commit: parents[0] for commit, parents in log.parents.items() if len(parents) == 1}
        left_out = {each for each in with_one_parent.values() if child_counts[each] == 1 and each in with_one_parent}
        left_out.difference_update(tips, kept)

        self.parents: dict[str, list[str]] = {}
        self.lines: dict[str, list[str]] = {}  # by commit: itself, then the ancestors that it stands for
        for commit in log.parents.keys() - left_out:
            line = self.lines[commit] = [commit]
            while (parent := with_one_parent.get(line[-1])) in left_out:
                line.append(parent)
            self.parents[commit] = log.parents[line[-1]]

        # Dates alone cannot give the order, since clocks are wrong and many commits share a second.
        self.newest_first: list[str] = []
        ready = sorted((-log.times[commit], commit) for commit in self.parents if commit not in child_counts)
        while ready:
            _, commit = heapq.heappop(ready)
            self.newest_first.append(commit)
            for parent in self.parents[commit]:
                child_counts[parent] -= 1
                if not child_counts[parent] and parent in self.parents:
                    heapq.heappush(ready, (-log.times[parent], parent))

    @cached_property
    def positions(self) -> dict[str, int]:
        return {commit: position for position, commit in enumerate(self.newest_first)}

    @cached_property
    def children(self) -> dict[str, list[str]]:
        children = defaultdict(list)
        for commit, parents in self.parents.items():
            for parent in parents:
                children[parent].append(commit)
        return children

    @cached_property
    def frontier_below(self) -> dict[str, frozenset[str]]:
        """The frontier commits that are ancestors of each commit."""
        below = {commit: frozenset([commit]) for commit in self.frontier}
        for commit in reversed(self.newest_first):
            sets = [below[parent] for parent in self.parents[commit]]
            below[commit] = sets[0] if len(sets) == 1 else frozenset[str]().union(*sets)
        return below


class Side:
    """The histories of the earlier commits of some ranges, or those of the later ones."""

    def __init__(self, graph: CommitGraph, tips: Sequence[str]) -> None:
        self._graph, self._tips = graph, tips
        self.ranges_with = self._pass_down(max_parents=None)  # by commit: the ranges that have it on this side

    def _pass_down(self, max_parents: int | None) -> defaultdict[str, int]:
        ranges = defaultdict[str, int](int)
        for index, tip in enumerate(self._tips):
            ranges[tip] |= 1 << index
        for commit in self._graph.newest_first:
            if own := ranges[commit]:
                for parent in self._graph.parents[commit][:max_parents]:
                    ranges[parent] |= own
        return ranges

    @cached_property
    def _on_first_parent_line(self) -> defaultdict[str, int]:
        return self._pass_down(max_parents=1)

    def merge_of(self, commit: str, index: int) -> str | None:
        """Return the oldest commit on a range's first-parent line that has `commit`, or None if that is itself."""
        graph, bit = self._graph, 1 << index
        descendant, seen = commit, {commit}
        oldest_first: list[tuple[int, str]] = []
        while not self._on_first_parent_line[descendant] & bit:
            for child in graph.children[descendant]:
                if child not in seen and self.ranges_with[child] & bit:
                    seen.add(child)
                    heapq.heappush(oldest_first, (-graph.positions[child], child))
            _, descendant = heapq.heappop(oldest_first)
        return None if descendant == commit else descendant


class RangeSet:
    """Some ranges, laid over a graph."""

    def __init__(self, graph: CommitGraph, ranges: Sequence[CommitRange]) -> None:
        self.earlier = Side(graph, [each.earlier for each in ranges])
        self.later = Side(graph, [each.later for each in ranges])
        earlier, later = self.earlier.ranges_with, self.later.ranges_with
        self.related = 0  # the ranges whose sides have a common ancestor
        self.one_sided: dict[str, int] = {}  # by commit, newest first: the ranges that have it on one side only
        for commit in (*graph.newest_first, *graph.frontier):
            self.related |= earlier[commit] & later[commit]
            if differing := earlier[commit] ^ later[commit]:
                self.one_sided[commit] = differing
        self.undecided = self._find_undecided(graph)

    def _find_undecided(self, graph: CommitGraph) -> int:
        """Return the ranges whose result could change if more of the history were read.

        A range is decided when its frontier commits are on both sides, and each one-sided commit descends from all of
        them. No unread commit can then be one-sided, or lead the other side to a commit that seems so.
        """
        by_frontier = defaultdict[frozenset[str], int](int)
        undecided = 0
        for commit, ranges in self.one_sided.items():
            if commit in graph.frontier:
                undecided |= ranges
            else:
                by_frontier[graph.frontier_below[commit]] |= ranges
        for below, ranges in by_frontier.items():
            for commit in graph.frontier - below:
                undecided |= ranges & self.earlier.ranges_with[commit]
        return undecided
