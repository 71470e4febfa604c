"""Lists the commits of many ranges with two git processes. All of this runs in a job's thread.

`git rev-list` gives the graph, and `git diff-tree` the files of each commit, once however many ranges hold it. Both get
only commit ids. Paths are matched here, so that none can be taken for an option or a pattern.
"""

import signal
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from typing import IO, NamedTuple

from gateway.errors import GatewayError, LimitExceeded
from gateway.sources.git.processes import Job, environment
from gateway.sources.git.ranges.graph import CommitGraph, CommitLog, RangeSet, members
from gateway.sources.git.ranges.records import (
    CommitRange,
    RangeCommit,
    RangeCommits,
    UnrelatedHistories,
    check_path_count,
)
from gateway.sources.git.trees import LINK_MODE, SUBMODULE_MODE

MAX_HISTORY_COMMITS = 200_000  # read for one batch
_FIRST_READ_COMMITS = 256
_RANGES_PER_SET = 2048  # bounds the size of the ints that stand for sets of ranges
_LINK_MODES = (LINK_MODE, SUBMODULE_MODE)
_BUFFERED = {"GIT_FLUSH": "0"}
# Each commit needs only its neighbour's trees. Filling git's default cache of 96 MB takes longer than it saves.
_SMALL_CACHE = (("core.deltaBaseCacheLimit", "8m"),)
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
        self._by_folder: dict[str, int] = {}
        for index, each in enumerate(ranges):
            for path in each.normalized_paths():
                self._naming[path] |= 1 << index
                for folder in _folders_above(path):
                    self._running_through[folder] |= 1 << index

    def ranges_for(self, touch: _Touch) -> int:
        ranges = self._naming.get(touch.path, 0) | self._holding(touch.path.rpartition("/")[0])
        if touch.is_link:
            ranges |= self._running_through.get(touch.path, 0)
        return ranges

    def _holding(self, folder: str) -> int:
        """Return the ranges that name this folder or one above it."""
        if folder not in self._by_folder:
            ranges = 0
            for each in (folder, *_folders_above(folder)):
                ranges |= self._naming.get(each, 0)
            self._by_folder[folder] = ranges
        return self._by_folder[folder]


def read_range_commits(job: Job, url: str, wanted: list[CommitRange]) -> dict[CommitRange, RangeCommits | GatewayError]:
    ranges = [CommitRange(*each) for each in wanted]
    groups = _groups(ranges)
    log, commits = _read_log(job, groups)
    of_any_range = _PathIndex([ranges[0]._replace(paths=tuple({path for each in ranges for path in each.paths}))])
    touches: defaultdict[str, list[_Touch]] = defaultdict(list)
    count = 0
    with _reading_touches(job, commits) as found:
        for commit, touch in found:
            if of_any_range.ranges_for(touch):
                touches[commit].append(touch)
                count += 1
                check_path_count(count)
    results: dict[CommitRange, RangeCommits | GatewayError] = {}
    for group in groups:
        results |= _results(url, group, log, touches)
    return results


def _groups(ranges: list[CommitRange]) -> list[list[CommitRange]]:
    return [ranges[start : start + _RANGES_PER_SET] for start in range(0, len(ranges), _RANGES_PER_SET)]


def _ends(ranges: Iterable[CommitRange]) -> set[str]:
    return {commit for each in ranges for commit in (each.earlier, each.later)}


def _read_log(job: Job, groups: list[list[CommitRange]]) -> tuple[CommitLog, list[str]]:
    """Read history from the newest commit back, until it decides every range or reaches the limit.

    Also return the commits whose files are needed.
    """
    tips = _ends(chain.from_iterable(groups))
    arguments = ("rev-list", "--timestamp", "--parents", "--stdin")
    with job.start(*arguments, env=environment(_BUFFERED, ()), ok=-signal.SIGPIPE) as pipes:
        pipes.input.write("".join(f"{tip}\n" for tip in tips).encode())
        pipes.input.close()
        log, count = CommitLog(), _FIRST_READ_COMMITS
        while True:
            count = min(count, MAX_HISTORY_COMMITS)
            for line in islice(pipes.output, count - len(log.parents)):
                if not line.endswith(b"\n"):
                    raise EOFError
                log.add(line)
            is_last = len(log.parents) < count or count == MAX_HISTORY_COMMITS
            if is_last or tips <= log.parents.keys():
                commits = _one_sided_commits(CommitGraph(log, tips), groups, is_last=is_last)
                if commits is not None:
                    break
            count += count // 2 if tips <= log.parents.keys() else _FIRST_READ_COMMITS
        pipes.output.close()  # git ends with SIGPIPE if it has more
    return log, commits


def _one_sided_commits(graph: CommitGraph, groups: list[list[CommitRange]], *, is_last: bool) -> list[str] | None:
    """List the commits, other than merges, that some range has on one side only. None if more must be read first."""
    needed: set[str] = set()
    for group in groups:  # Each RangeSet is built again where it is needed, so that only one is in memory at a time.
        range_set = RangeSet(graph, group)
        if range_set.undecided and not is_last:
            return None
        answerable = range_set.related & ~range_set.undecided
        needed.update(commit for commit, differing in range_set.one_sided.items() if differing & answerable)
    heads = [commit for commit in graph.newest_first if commit in needed and len(graph.parents[commit]) < 2]
    return [commit for head in heads for commit in graph.lines[head]]


@contextmanager
def _reading_touches(job: Job, commits: list[str]) -> Iterator[Iterator[tuple[str, _Touch]]]:
    """Give each file that each commit touched."""
    if not commits:
        yield iter(())
        return
    with tempfile.TemporaryFile() as feed:
        feed.write("".join(f"{commit}\n" for commit in commits).encode())
        feed.seek(0)
        with job.start(*_DIFF_TREE, stdin=feed, env=environment(_BUFFERED, _SMALL_CACHE)) as pipes:
            yield _parse_touches(pipes.output)


def _parse_touches(stream: IO[bytes]) -> Iterator[tuple[str, _Touch]]:
    # A commit's id is followed by ":<old mode> <new mode> ..." and a path for each file.
    fields, commit = _split_at_nul(stream), ""
    for field in fields:
        if field.startswith(b":"):
            is_link = field[1:7] in _LINK_MODES or field[8:14] in _LINK_MODES
            yield commit, _Touch(next(fields, b"").decode(errors="replace"), is_link)
        else:
            commit = field.decode()


def _split_at_nul(stream: IO[bytes]) -> Iterator[bytes]:
    rest = b""
    while chunk := stream.read(1 << 16):
        *fields, rest = (rest + chunk).split(b"\0")
        yield from fields


def _results(
    url: str, ranges: list[CommitRange], log: CommitLog, touches: dict[str, list[_Touch]]
) -> dict[CommitRange, RangeCommits | GatewayError]:
    path_index = _PathIndex(ranges)
    relevant = [commit for commit, own in touches.items() if any(map(path_index.ranges_for, own))]
    range_set = RangeSet(CommitGraph(log, _ends(ranges), kept=relevant), ranges)
    answerable = range_set.related & ~range_set.undecided
    added: defaultdict[int, list[RangeCommit]] = defaultdict(list)
    removed: defaultdict[int, list[RangeCommit]] = defaultdict(list)
    count = 0
    for commit, differing in range_set.one_sided.items():
        paths_by_range: dict[int, list[str]] = {}
        for touch in touches.get(commit, ()):
            if concerned := path_index.ranges_for(touch) & differing & answerable:
                for index in members(concerned):
                    paths_by_range.setdefault(index, []).append(touch.path)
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
