"""The commits and files between two commits, against what git itself says."""

import random
import uuid

import pytest

from gateway.errors import LimitExceeded
from gateway.sources.git import (
    CommitGone,
    CommitRange,
    Difference,
    FileChange,
    RangeCommit,
    RangeCommits,
    UnrelatedHistories,
)
from gateway.sources.git.ranges import commits as history
from tests.lab.git import Repository, Symlink
from tests.sources.git.stores import FILES, git_store, processes

URL = "https://git.example/history.git"
# Some are both a file and a folder, or would be an option, a pattern or another tree entry's end.
PATHS = ["a", "a/x", "a/y/z", "ab", "b/x", "b/y", "b/40000 y", "--all", ":(top)a", "*", "b/é x"]
WANTED = [*PATHS, "b", "a/y", ".", "missing"]
STATUSES = {"A": Difference.ADDED, "M": Difference.MODIFIED, "D": Difference.REMOVED}


@pytest.fixture
def repository(git_daemon):
    return git_daemon.repository(uuid.uuid4().hex)


def generate(repository, chance, clock):
    """Write a history with branches, merges that have changes of their own, and a few roots. Return its commits."""
    stream = []
    for number in range(1, 41):
        time = {"steady": number, "stopped": 0, "wrong": chance.randrange(50)}[clock]
        recent = range(max(1, number - 6), number)
        count = chance.choices([0, 1, 2, 3], [1, 20, 8, 1])[0]
        parents = chance.sample(recent, min(count, len(recent)))
        stream.append(f"commit refs/heads/c{number}\nmark :{number}\ncommitter L <l@example.test> {1000 + time} +0000")
        stream.append(f"data 3\n{number:03}")
        stream += [f"{'merge' if place else 'from'} :{parent}" for place, parent in enumerate(parents)]
        for path in chance.sample(PATHS, chance.randrange(4)):
            write = f"M {chance.choice([644, 644, 755])} inline {path}\ndata 1\n{chance.randrange(3)}"
            stream.append(f"D {path}" if chance.random() < 0.25 else write)
    repository.git("fast-import", "--quiet", stdin="\n".join([*stream, ""]).encode())
    return repository.git("rev-parse", *(f"c{number}" for number in range(1, 41))).split()


def literal(repository, *arguments):
    return repository.git("--literal-pathspecs", "-c", "core.quotePath=false", *arguments)


def logged(repository, tip, other, paths):
    """Return git's commits that only `tip` has, with their files."""
    # Given a range, git would stop by the dates. So it is given the commits.
    tip_has, other_has = (repository.git("rev-list", "--date-order", each).split() for each in (tip, other))
    only = [commit for commit in tip_has if commit not in other_has]
    options = ("--no-walk=unsorted", "--no-merges", "--full-history", "--no-renames", "--name-only", "--format=%x01%H")
    text = literal(repository, "log", *options, *only, "--", *paths) if only else ""
    entries = (list(filter(None, entry.split("\n"))) for entry in text.split("\x01")[1:])
    return {sha: tuple(files) for sha, *files in entries if files}


@pytest.mark.slow
@pytest.mark.parametrize("clock", ["steady", "stopped", "wrong"])
@pytest.mark.parametrize("seed", range(4))
async def test_commits_and_files_are_those_that_git_gives(tmp_path, monkeypatch, seed, clock):
    monkeypatch.setattr(history, "_FIRST_READ_COMMITS", 2)  # so that the walk has many chances to stop too early
    monkeypatch.setattr(history, "_RANGES_PER_SET", 5)
    monkeypatch.setattr("gateway.sources.git.trees._MAX_SEARCHED_NAMES", 16 * (seed % 2))
    chance, repository = random.Random(f"{seed}{clock}"), Repository(tmp_path / "r")
    commits = generate(repository, chance, clock)
    ancestors = {}
    for commit, *parents in map(
        str.split, repository.git("rev-list", "--all", "--parents", "--topo-order", "--reverse").split("\n")
    ):
        ancestors[commit] = {commit}.union(*(ancestors[parent] for parent in parents))
    ranges = [CommitRange(*chance.choices(commits[10:], k=2), tuple(chance.sample(WANTED, 3))) for _ in range(12)]
    async with git_store(mirrors={URL: repository.folder}) as store:
        remote = store.remote(URL, "", FILES)
        found = await store.range_commits(remote, ranges[:8])
        for each in ranges[8:]:
            found += await store.range_commits(remote, [each])
        files = await store.changed_files(remote, ranges)

    for (earlier, later, paths), result, changes in zip(ranges, found, files, strict=True):
        fields = literal(repository, "diff", "-z", "--name-status", "--no-renames", earlier, later, "--", *paths).split(
            "\0"
        )
        assert list(changes) == sorted(
            (path, STATUSES[status]) for status, path in zip(fields[::2], fields[1::2], strict=False)
        )
        if not ancestors[earlier] & ancestors[later]:
            assert isinstance(result, UnrelatedHistories)
            continue
        for listed, tip, other in ((result.added, later, earlier), (result.removed, earlier, later)):
            expected = logged(repository, tip, other, paths)
            assert {commit.sha: commit.paths for commit in listed} == expected
            order = [commit.sha for commit in listed]
            if clock == "steady":
                assert order == list(expected)
            first_parents = repository.git("rev-list", "--first-parent", "--reverse", tip).split()
            for place, commit in enumerate(listed):
                assert not ancestors[commit.sha].isdisjoint(order[place:]) and ancestors[commit.sha].isdisjoint(
                    order[:place]
                )
                oldest = next(each for each in first_parents if commit.sha in ancestors[each])
                assert commit.merged_by == (None if oldest == commit.sha else oldest)


async def test_a_commit_with_a_wrong_date_is_not_taken_for_a_new_one(tmp_path, monkeypatch):
    monkeypatch.setattr(history, "_FIRST_READ_COMMITS", 3)
    repository = Repository(tmp_path / "r")
    # Both sides have commit 2, but the earlier side reaches it only through commit 3, whose date is older.
    graph = {1: (1, []), 2: (100, [1]), 3: (2, [2]), 4: (101, [3, 1]), 5: (102, [3, 2])}
    stream = ""
    for number, (time, parents) in graph.items():
        stream += f"commit refs/heads/c{number}\nmark :{number}\ncommitter L <l@example.test> {time} +0000\ndata 0\n"
        stream += "".join(f"{'merge' if place else 'from'} :{parent}\n" for place, parent in enumerate(parents))
        stream += f"M 644 inline a\ndata 1\n{number}\n"
    repository.git("fast-import", "--quiet", stdin=stream.encode())
    wanted = CommitRange(*repository.git("rev-parse", "c4", "c5").split(), ("a",))
    async with git_store(mirrors={URL: repository.folder}) as store:
        assert await store.range_commits(store.remote(URL, "", FILES), [wanted]) == [RangeCommits((), ())]


async def test_a_rename_a_rollback_and_paths_as_people_write_them(repository):
    old = repository.commit("c", {"web/a": "1", "db/a": "1"})
    renamed = repository.commit("c", {"web/a": None, "web/b": "1", "db/a": "2"})
    new = repository.commit("c", {"db/a": "3"})
    ranges = [CommitRange(old, new[:8], (path,)) for path in ("web", "./web/", "/web", "db/../web")]
    others = [CommitRange(new, old, ("web",)), CommitRange(old, new, ()), CommitRange(new, new, ("",))]
    rename = (RangeCommit(renamed, ("web/a", "web/b"), None),)
    async with git_store() as store:
        remote = store.remote(repository.url, "", FILES)
        assert await store.range_commits(remote, ranges) == [RangeCommits(rename, ())] * 4
        assert await store.range_commits(remote, others) == [((), rename), ((), ()), ((), ())]
        moved = (FileChange("web/a", Difference.REMOVED), FileChange("web/b", Difference.ADDED))
        assert await store.changed_files(remote, [*ranges, *others[1:]]) == [moved] * 4 + [(), ()]


async def test_a_link_that_a_path_runs_through_counts(repository):
    commits = [repository.commit("c", {"a": "1"})]
    for digit in "12":
        header = f"commit refs/heads/main\ncommitter L <l@example.test> 1 +0000\ndata 0\nfrom {commits[-1]}\n"
        repository.git("fast-import", "--quiet", stdin=f"{header}M 160000 {digit * 40} sub\n".encode())
        commits.append(repository.commit("c", {"link": Symlink(digit), "file": digit}))
    wanted = [CommitRange(*commits[1:], ("sub/values.yaml", "link/values.yaml", "file/values.yaml"))]
    async with git_store() as store:
        remote = store.remote(repository.url, "", FILES)
        (found,) = await store.range_commits(remote, wanted)
        assert [commit.paths for commit in found.added] == [("link",), ("sub",)]
        assert await store.changed_files(remote, wanted) == [
            (("link", Difference.MODIFIED), ("sub", Difference.MODIFIED))
        ]


async def test_a_lost_or_unrelated_commit_costs_only_its_range(repository):
    old, new = repository.commit("c", {"a": "1"}), repository.commit("c", {"a": "2"})
    orphan = repository.commit("c", {"a": "3"}, branch="orphan")
    ranges = [CommitRange(earlier, new, ("a",)) for earlier in (old, "1" * 40, orphan, "--all")]
    async with git_store() as store:
        remote = store.remote(repository.url, "", FILES)
        good, lost, unrelated, option = await store.range_commits(remote, ranges)
        assert good == ((RangeCommit(new, ("a",), None),), ())
        assert isinstance(lost, CommitGone) and "force-push" in str(lost)
        assert isinstance(unrelated, UnrelatedHistories) and repository.url in str(unrelated)
        assert "not a commit id" in str(option)
        good, lost, unrelated, _ = await store.changed_files(remote, ranges)
        assert good == unrelated == (("a", Difference.MODIFIED),) and isinstance(lost, CommitGone)


async def test_limits(repository, monkeypatch):
    commits = [repository.commit("c", {"a": str(n), "b": str(n)}) for n in range(8)]
    monkeypatch.setattr(history, "MAX_HISTORY_COMMITS", 5)
    async with git_store() as store:
        remote = store.remote(repository.url, "", FILES)
        ranges = [CommitRange(earlier, commits[7], ("a",)) for earlier in (commits[6], commits[0])]
        near, far = await store.range_commits(remote, ranges)
        assert len(near.added) == 1 and isinstance(far, LimitExceeded)
        monkeypatch.setattr("gateway.sources.git.ranges.records.MAX_CHANGED_PATHS", 1)
        for read in (store.range_commits, store.changed_files):
            assert "over 1 paths" in str(await read(remote, [CommitRange(commits[6], commits[7], ("",))]))


async def test_processes_do_not_grow_with_ranges_and_results_are_cached(repository):
    commits = [repository.commit("c", {f"apps/{n}/a": "1"}) for n in range(10)]
    everything = [CommitRange(a, b, (f"apps/{n}",)) for a in commits for b in commits if a != b for n in range(3)]
    counts = []
    for ranges in (everything[:1], everything):
        async with git_store(mirrors={URL: repository.folder}) as store:
            remote = store.remote(URL, "", FILES)
            for _ in range(2):
                before = processes()
                await store.range_commits(remote, ranges)
                await store.changed_files(remote, ranges)
                counts.append(processes() - before)
    assert counts == [5, 0, 5, 0]
