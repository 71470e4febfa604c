"""The `git cat-file` processes that stay between jobs: how many start, when they end, and that no reply is stale."""

import asyncio
import fcntl
import hashlib
import itertools
import os
import shlex
import shutil
import signal
import subprocess
import sys
import threading
import uuid
from contextlib import asynccontextmanager

import pytest
from prometheus_client import REGISTRY

from gateway.errors import SourceUnavailable
from gateway.sources.git import disk, kept_processes, objects, tree_walks
from gateway.sources.git.disk import Clone
from gateway.sources.git.kept_processes import KeptProcesses
from gateway.sources.git.processes import GitError, Runner
from tests.lab.git import git_calls
from tests.sources.git.stores import FILES, git_store, read

pytestmark = pytest.mark.timeout(60)
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="It needs Linux's /proc or pipe sizes")

LETTERS = {letter: letter.upper() for letter in "abcd"}


@pytest.fixture
def repository(git_daemon):
    return git_daemon.repository(uuid.uuid4().hex)


@pytest.fixture(autouse=True)
def no_time_limits(monkeypatch):
    monkeypatch.setattr(kept_processes, "IDLE_SECONDS", 600)
    monkeypatch.setattr(kept_processes, "WAIT_SECONDS", 600)
    monkeypatch.setattr(kept_processes, "_SWEEP_SECONDS", 0.01)


class Started(list):
    """The real processes that the gateway has started."""

    @property
    def readers(self):
        return [process for process in self if "--batch-command" in process.args]

    @property
    def unreaped(self):
        return [process for process in self if process.returncode is None]


@pytest.fixture
def started(monkeypatch):
    processes = Started()

    class Recorded(subprocess.Popen):
        def __init__(self, words, **options):
            super().__init__(words, **options)
            if str(words[1]).startswith("--git-dir="):
                processes.append(self)

    monkeypatch.setattr(subprocess, "Popen", Recorded)
    return processes


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


def failed_calls():
    return REGISTRY.get_sample_value("gateway_upstream_calls_total", {"system": "git", "outcome": "failed"}) or 0


def several(git_daemon, count):
    """Return repositories, each with a commit whose files hold its number."""
    repositories = [git_daemon.repository(uuid.uuid4().hex) for _ in range(count)]
    return [(each, each.commit("c", dict.fromkeys(LETTERS, str(n)))) for n, each in enumerate(repositories)]


@asynccontextmanager
async def jobs_in(repository):
    """Give a function that runs a job on the repository's own folder, with kept processes."""
    kept, runner, clone = KeptProcesses(), Runner(60), Clone(repository.folder, exists=True)

    async def run(work, seconds=0, requests=1):
        async with kept.lender_for(clone, requests) as lender:
            return await runner.run(clone.folder, work, lender=lender, seconds=seconds)

    try:
        yield run
    finally:
        runner.close()
        kept.close()


def reading(commit, *paths):
    def work(job):
        files = tree_walks.read_files(job, "url", [(commit, path) for path in paths])
        return [files[commit, path].content for path in paths]

    return work


async def test_a_cold_repository_costs_a_listing_a_fetch_and_one_reader(git_daemon, started):
    repositories, before = several(git_daemon, 5), git_calls()

    async def one_round(number, repository, path):
        remote = store.remote(repository.url, "", FILES)
        commit = (await store.head(remote, "main")).commit
        contents, (listing,) = await asyncio.gather(
            read(store, repository, (commit, path)), store.list_folders(remote, [(commit, f"{path}/..")])
        )
        assert (contents, list(listing)) == ([b"%d" % number], list(LETTERS))

    async with git_store(poll_seconds=600) as store:
        for path in LETTERS:
            await asyncio.gather(*(one_round(n, each, path) for n, (each, _) in enumerate(repositories)))
        assert git_calls() - before == len(started) == 5 * 3 + 1  # and one `git version`
        assert len(started.unreaped) == 5
    assert git_calls() - before == len(started)
    assert not started.unreaped


async def test_an_abbreviation_that_a_fetch_makes_ambiguous_is_not_resolved(repository, monkeypatch):
    monkeypatch.setattr(kept_processes, "_SWEEP_SECONDS", 600)
    tree, seen = repository.git("mktree", stdin=b""), {}
    for number in itertools.count():
        text = f"tree {tree}\nauthor A <a@b> 1 +0000\ncommitter A <a@b> 1 +0000\n\n{number}\n".encode()
        prefix = hashlib.sha1(b"commit %d\0%s" % (len(text), text)).hexdigest()[:7]
        if (twin := seen.setdefault(prefix, text)) != text:
            break
    first, second = (repository.git("hash-object", "-w", "-t", "commit", "--stdin", stdin=t) for t in (twin, text))
    repository.git("branch", "first", first)
    async with git_store() as store:
        remote = store.remote(repository.url, "", FILES)
        assert await store.full_ids(remote, [first]) == [first]
        repository.git("branch", "second", second)
        # git looks for new packs only when it finds no object, so an old reader would still give the first commit.
        tracked = store._track(remote).repository
        async with tracked.open() as clone:
            await tracked._download(clone, ["+refs/heads/*:refs/fetched/heads/*"])
        (result,) = await store.full_ids(remote, [prefix])
        assert isinstance(result, SourceUnavailable)


async def test_a_reader_ends_after_a_fetch_or_a_repack(repository, tmp_path, monkeypatch, started):
    monkeypatch.setattr("gateway.sources.git.disk._MAX_PACKS", 1)
    may_pack, pack = threading.Event(), disk.pack
    monkeypatch.setattr("gateway.sources.git.disk.pack", lambda job: may_pack.wait(30) and pack(job))
    async with git_store(cache_dir=tmp_path) as store:
        old = repository.commit("c", LETTERS)
        assert await read(store, repository, (old, "a")) == [b"A"]
        new = repository.commit("c", {"a": "new"})
        assert await read(store, repository, (new, "a")) == [b"new"]
        _, after_fetch = started.readers
        assert started.unreaped == [after_fetch]
        may_pack.set()
        await until(lambda: after_fetch.returncode is not None)
        assert len(list(tmp_path.rglob("*.pack"))) == 1
        assert await read(store, repository, (old, "b"), (new, "c")) == [b"B", b"C"]


async def test_an_evicted_clone_loses_its_reader(git_daemon, started):
    async with git_store(max_disk_bytes=150_000) as store:
        for _ in range(2):
            repository = git_daemon.repository(uuid.uuid4().hex)
            commit = repository.commit("c", {"a": "1", "noise": os.urandom(100_000)})
            assert await read(store, repository, (commit, "a")) == [b"1"]
        await until(lambda: started.unreaped == started.readers[1:])


async def test_a_clone_that_is_found_again_in_its_folder_gets_a_new_reader(repository, tmp_path, started):
    commit = repository.commit("c", LETTERS)
    async with git_store(cache_dir=tmp_path) as store:
        await read(store, repository, (commit, "a"))
    folders = list(tmp_path.glob("*/*.git"))
    started.clear()
    async with git_store(cache_dir=tmp_path) as store:
        assert await read(store, repository, (commit, "a")) == [b"A"]
        (tmp_path / "git-slot-0.lock").unlink()
        assert await read(store, repository, (commit, "b")) == [b"B"]
        assert list(tmp_path.glob("*/*.git")) == folders
        _, second = started.readers
        assert second.returncode is None
        await until(lambda: started.unreaped == [second])


@pytest.mark.parametrize("damage", ["deleted", "emptied"])
async def test_a_clone_that_is_damaged_under_its_reader_is_fetched_again(repository, tmp_path, started, damage):
    old = repository.commit("c", LETTERS)
    async with git_store(cache_dir=tmp_path, retry_seconds=600) as store:
        await read(store, repository, (old, "a"))
        (folder,) = tmp_path.glob("*/*.git")
        if damage == "deleted":
            shutil.rmtree(folder)
        else:
            (pack,) = folder.rglob("*.pack")
            pack.chmod(0o600)
            pack.write_bytes(b"")
        assert await read(store, repository, (old, "b")) == [b"B"]
        new = repository.commit("c", {"a": "new"})
        assert await read(store, repository, (new, "a"), (old, "c")) == [b"new", b"C"]
        await until(lambda: started.unreaped == started.readers[-1:])


async def test_a_reader_that_is_killed_while_idle_does_not_cost_the_clone(repository, started):
    commit = repository.commit("c", LETTERS)
    async with git_store() as store:
        await read(store, repository, (commit, "a"))
        shutil.rmtree(repository.folder)
        (reader,) = started.readers
        reader.kill()
        os.waitid(os.P_PID, reader.pid, os.WEXITED | os.WNOWAIT)
        assert await read(store, repository, (commit, "b")) == [b"B"]
        assert reader.returncode is not None


async def test_replies_that_were_left_unread_reach_no_later_request(repository, started):
    commit = repository.commit("c", LETTERS)
    blobs = [repository.git("rev-parse", f"main:{path}") for path in LETTERS]

    def abandon(job):
        with objects.open_reader(job) as reader:
            assert next(reader.read(blobs, 100)) == (blobs[0], b"A")
            with pytest.raises(RuntimeError, match="earlier request"):
                next(reader.read(blobs, 100))

    async with jobs_in(repository) as run:
        await run(abandon)
        assert not started.unreaped
        assert await run(reading(commit, "d", "a")) == [b"D", b"A"]


@pytest.mark.parametrize("ending", ["timeout", "cancel"])
async def test_a_reader_that_hangs_is_killed_with_its_job(repository, started, ending):
    commit, has_reader = repository.commit("c", LETTERS), threading.Event()

    def hang(job):
        with objects.open_reader(job) as reader:
            has_reader.set()
            return list(reader.read([commit], 1_000))

    async with jobs_in(repository) as run:
        await run(reading(commit, "a"))
        (reader,) = started.readers
        reader.send_signal(signal.SIGSTOP)
        if ending == "timeout":
            with pytest.raises(GitError, match="did not finish"):
                await run(hang, seconds=0.05)
        else:
            task = asyncio.create_task(run(hang))
            await until(has_reader.is_set)
            task.cancel()
            await asyncio.wait([task])
        assert reader.returncode == -signal.SIGKILL
        assert await run(reading(commit, "b")) == [b"B"]


async def test_jobs_that_wait_for_a_reader_leave_the_slots_to_other_repositories(git_daemon, started):
    *stuck, (healthy, healthy_commit) = several(git_daemon, 3)
    async with git_store() as store:
        for repository, commit in stuck:
            await read(store, repository, (commit, "a"))
        readers = started.readers
        for reader in readers:
            reader.send_signal(signal.SIGSTOP)
        waiting = [asyncio.create_task(read(store, each, (commit, path))) for each, commit in stuck for path in "bc"]
        assert await read(store, healthy, (healthy_commit, "a")) == [b"2"]
        for reader in readers:
            reader.send_signal(signal.SIGCONT)
        assert await asyncio.gather(*waiting) == [[b"0"], [b"0"], [b"1"], [b"1"]]


@pytest.mark.parametrize(("wait_seconds", "held_requests"), [(0.01, 1), (600, 101)], ids=["slow", "large"])
async def test_a_job_behind_a_slow_or_large_one_starts_a_second_reader(
    repository, monkeypatch, started, wait_seconds, held_requests
):
    monkeypatch.setattr(kept_processes, "WAIT_SECONDS", wait_seconds)
    commit, has_reader, may_finish = repository.commit("c", LETTERS), threading.Event(), threading.Event()

    def hold(job):
        with objects.open_reader(job):
            has_reader.set()
            return may_finish.wait(30)

    async with jobs_in(repository) as run:
        holding = asyncio.create_task(run(hold, requests=held_requests))
        await until(has_reader.is_set)
        assert await run(reading(commit, "a")) == [b"A"]
        may_finish.set()
        assert await holding
        assert len(started.readers) == 2


async def test_an_idle_reader_ends(repository, monkeypatch, started):
    async with git_store() as store:
        await read(store, repository, (repository.commit("c", LETTERS), "a"))
        assert started.unreaped
        monkeypatch.setattr(kept_processes, "IDLE_SECONDS", 0)
        await until(lambda: not started.unreaped)


@pytest.mark.parametrize(
    "limits",
    [
        {"MAX_IDLE_PROCESSES": 4},
        {"resource.getrlimit": lambda _: (48, 48)},
        {"MAX_IDLE_BYTES": 400, "_private_bytes": lambda _: 100},
    ],
    ids=["processes", "open files", "memory"],
)
async def test_the_least_recently_used_reader_ends_at_a_limit(git_daemon, monkeypatch, started, limits):
    for name, value in limits.items():
        monkeypatch.setattr(f"gateway.sources.git.kept_processes.{name}", value)
    async with git_store() as store:
        for repository, commit in several(git_daemon, 5):
            await read(store, repository, (commit, "a"))
        assert started.unreaped == started.readers[1:]


@on_linux
async def test_a_reader_that_has_grown_large_is_not_kept(repository, monkeypatch, started):
    monkeypatch.setattr(kept_processes, "MAX_BYTES_EACH", 2 << 20)
    noise = os.urandom(3 << 20)
    commit = repository.commit("c", {"small": "1", "a": noise + b"a", "b": noise + b"b"})
    repository.git("repack", "-adq")  # git now caches one large file as the base of the other
    async with jobs_in(repository) as run:
        await run(reading(commit, "small"))
        assert started.unreaped
        assert await run(reading(commit, "a", "b")) == [noise + b"a", noise + b"b"]
        assert not started.unreaped


@on_linux
async def test_many_requests_pass_through_the_smallest_pipes(repository, started):
    files = {str(number): f"{number:500}" for number in range(300)}
    commit = repository.commit("c", files)
    async with jobs_in(repository) as run:
        await run(reading(commit, "0"))
        (reader,) = started.readers
        for pipe in (reader.stdin, reader.stdout):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 4096)
        assert await run(reading(commit, *files), seconds=20) == [text.encode() for text in files.values()]


async def test_a_reader_that_fails_or_cannot_start_is_counted_as_failed(repository, monkeypatch):
    commit = repository.commit("c", LETTERS)
    async with jobs_in(repository) as run:
        before = failed_calls()
        shutil.rmtree(repository.folder)
        with pytest.raises(GitError, match="not a git repository"):
            await run(reading(commit, "a"))
        monkeypatch.setenv("PATH", "")
        with pytest.raises(GitError, match="not installed"):
            await run(reading(commit, "a"))
        assert failed_calls() - before == 2


async def test_a_mirror_keeps_no_process(repository, started):
    async with git_store(mirrors={repository.url: repository.folder}) as store:
        assert await read(store, repository, (repository.commit("c", LETTERS), "a")) == [b"A"]
        assert started and not started.unreaped


async def test_a_git_without_batch_command_starts_processes_for_each_job(repository, tmp_path, monkeypatch, started):
    old_git, real_git = tmp_path / "git", shlex.quote(shutil.which("git"))
    old_git.write_text(f'#!/bin/sh\n[ "$2" = version ] && exec echo git version 2.35.8\nexec {real_git} "$@"\n')
    old_git.chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    async with git_store() as store:
        assert await read(store, repository, (repository.commit("c", LETTERS), "a")) == [b"A"]
        assert started and not started.readers and not started.unreaped


async def test_a_sha_256_remote_is_an_error_and_never_a_missing_file(repository):
    shutil.rmtree(repository.folder)
    repository.folder.mkdir()
    repository.git("init", "-q", "--bare", "-b", "main", "--object-format=sha256")
    commit = repository.commit("c", LETTERS)
    async with git_store() as store:
        too_long, abbreviated = await read(store, repository, (commit, "a"), (commit[:40], "a"))
    assert isinstance(too_long, SourceUnavailable) and "not a commit id" in str(too_long)
    assert isinstance(abbreviated, SourceUnavailable) and "mismatched algorithms" in str(abbreviated)
