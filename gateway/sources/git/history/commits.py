"""Lists the commits of many ranges with two git processes. All of this runs in a job's thread.

`git rev-list` gives the graph, and `git diff-tree` the files of each commit, once however many ranges hold it. Both get
only commit ids. Paths are matched here, so that none can be taken for an option or a pattern.
"""

import signal
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import IO, NamedTuple

from gateway.errors import GatewayError, LimitExceeded
from gateway.sources.git.history.graph import CommitGraph, RangeSet, members
from gateway.sources.git.history.records import (
    CommitRange,
    RangeCommit,
    RangeCommits,
    UnrelatedHistories,
    check_path_count,
)
from gateway.sources.git.objects import LINK_MODE, SUBMODULE_MODE
from gateway.sources.git.processes import Job, environment

MAX_HISTORY_COMMITS = 200_000  # read for one batch
_FIRST_READ_COMMITS = 256
_RANGES_PER_SET = 2048  # bounds the size of the ints that stand for sets of ranges
_LINK_MODES = (LINK_MODE, SUBMODULE_MODE)
_BUFFERED = {"GIT_FLUSH": "0"}
_DIFF_TREE = ("diff-tree", "--stdin", "-r", "-z", "--root", "--no-renames", "--ignore-submodules=none")


class _Touch(NamedTuple):
    path: str
    is_link: bool


def _folders_above(path: str) -> Iterator[str]:
    while path:
        path = path.rpartition("/")[0]
        yield path


class _PathIndex:
    """Finds the ranges for which a changed file matters."""

    def __init__(self, ranges: Sequence[CommitRange]) -> None:
        self._naming = defaultdict[str, int](int)
        self._running_through = defaultdict[str, int](int)
        for index, each in enumerate(ranges):
            for path in each.normalized_paths():
                self._naming[path] |= 1 << index
                for folder in _folders_above(path):
                    self._running_through[folder] |= 1 << index

    def ranges_for(self, touch: _Touch) -> int:
        ranges = self._naming.get(touch.path, 0)
        for folder in _folders_above(touch.path):
            ranges |= self._naming.get(folder, 0)
        if touch.is_link:
            ranges |= self._running_through.get(touch.path, 0)
        return ranges


def read_range_commits(job: Job, url: str, wanted: list[CommitRange]) -> dict[CommitRange, RangeCommits | GatewayError]:
    ranges = [CommitRange(*each) for each in wanted]
    groups = [ranges[start : start + _RANGES_PER_SET] for start in range(0, len(ranges), _RANGES_PER_SET)]
    graph = _read_graph(job, groups)

    # Each RangeSet is built again where it is needed, so that only one is in memory at a time.
    needed: set[str] = set()
    for group in groups:
        range_set = RangeSet(graph, group)
        answerable = range_set.related & ~range_set.undecided
        needed.update(commit for commit, differing in range_set.one_sided.items() if differing & answerable)
    plain_commits = [commit for commit in graph.newest_first if commit in needed and len(graph.parents[commit]) < 2]
    touches = _read_touches(job, plain_commits, [_PathIndex(group) for group in groups])

    results: dict[CommitRange, RangeCommits | GatewayError] = {}
    for group in groups:
        results |= _results(url, group, RangeSet(graph, group), touches)
    return results


def _read_graph(job: Job, groups: list[list[CommitRange]]) -> CommitGraph:
    """Read history from the newest commit back, until it decides every range or reaches the limit."""
    tips = {commit for group in groups for each in group for commit in (each.earlier, each.later)}
    arguments = ("rev-list", "--timestamp", "--parents", "--stdin")
    with job.start(*arguments, env=environment(_BUFFERED, ()), ok=-signal.SIGPIPE) as pipes:
        pipes.input.write("".join(f"{tip}\n" for tip in tips).encode())
        pipes.input.close()
        lines: list[bytes] = []
        count, unread_tips = _FIRST_READ_COMMITS, {tip.encode() for tip in tips}
        while True:
            count = min(count, MAX_HISTORY_COMMITS)
            for line in islice(pipes.output, count - len(lines)):
                if not line.endswith(b"\n"):
                    raise EOFError
                lines.append(line)
                unread_tips.discard(line.split(maxsplit=2)[1])
            is_last = len(lines) < count or count == MAX_HISTORY_COMMITS
            if is_last or not unread_tips:
                graph = CommitGraph(tips, lines)
                if is_last or not any(RangeSet(graph, group).undecided for group in groups):
                    break
            count += count // 2
        pipes.output.close()  # git ends with SIGPIPE if it has more
    return graph


def _read_touches(job: Job, commits: list[str], indexes: list[_PathIndex]) -> dict[str, list[_Touch]]:
    """Return the files that each commit touched, without those that matter to no range."""
    touches: defaultdict[str, list[_Touch]] = defaultdict(list)
    if not commits:
        return touches
    with tempfile.TemporaryFile() as feed:
        feed.write("".join(f"{commit}\n" for commit in commits).encode())
        feed.seek(0)
        with job.start(*_DIFF_TREE, stdin=feed, env=environment(_BUFFERED, ())) as pipes:
            # A commit's id is followed by ":<old mode> <new mode> ..." and a path for each file.
            fields, commit, count = _split_at_nul(pipes.output), "", 0
            for field in fields:
                if not field.startswith(b":"):
                    commit = field.decode()
                    continue
                is_link = field[1:7] in _LINK_MODES or field[8:14] in _LINK_MODES
                touch = _Touch(next(fields, b"").decode(errors="replace"), is_link)
                if any(index.ranges_for(touch) for index in indexes):
                    touches[commit].append(touch)
                    count += 1
                    check_path_count(count)
    return touches


def _split_at_nul(stream: IO[bytes]) -> Iterator[bytes]:
    rest = b""
    while chunk := stream.read(1 << 16):
        *fields, rest = (rest + chunk).split(b"\0")
        yield from fields


def _results(
    url: str, ranges: list[CommitRange], range_set: RangeSet, touches: dict[str, list[_Touch]]
) -> dict[CommitRange, RangeCommits | GatewayError]:
    path_index = _PathIndex(ranges)
    answerable = range_set.related & ~range_set.undecided
    added: defaultdict[int, list[RangeCommit]] = defaultdict(list)
    removed: defaultdict[int, list[RangeCommit]] = defaultdict(list)
    count = 0
    for commit, differing in range_set.one_sided.items():
        paths_by_range: defaultdict[int, list[str]] = defaultdict(list)
        for touch in touches.get(commit, ()):
            for index in members(path_index.ranges_for(touch) & differing & answerable):
                paths_by_range[index].append(touch.path)
                count += 1
            check_path_count(count)
        for index, paths in paths_by_range.items():
            is_added = range_set.later.ranges_with[commit] >> index & 1
            side, found = (range_set.later, added) if is_added else (range_set.earlier, removed)
            found[index].append(RangeCommit(commit, tuple(paths), side.merge_of(commit, index)))

    results: dict[CommitRange, RangeCommits | GatewayError] = {}
    for index, each in enumerate(ranges):
        prefix = f"the commits between {each.earlier[:12]} and {each.later[:12]} of {url} are not listed"
        if range_set.undecided >> index & 1:
            results[each] = LimitExceeded(f"{prefix}: that needs over {MAX_HISTORY_COMMITS:,} commits of history")
        elif not range_set.related >> index & 1:
            cause = "they have no common ancestor, as when history was rewritten or a mirror is shallow"
            results[each] = UnrelatedHistories(f"{prefix}: {cause}")
        else:
            results[each] = RangeCommits(tuple(added[index]), tuple(removed[index]))
    return results
