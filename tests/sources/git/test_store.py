import asyncio
import shutil
import uuid

import pytest

from gateway.errors import Forbidden, InvalidSourceData, SourceUnavailable
from gateway.sources.git import MAX_FILE_BYTES, GitOptions, Head, InSubmodule
from gateway.sources.git.store import GitStore
from tests.lab.git import Symlink
from tests.sources.git.stores import FILES, git_store, processes, read

pytestmark = pytest.mark.slow


@pytest.fixture
def repository(git_daemon):
    return git_daemon.repository(uuid.uuid4().hex)


async def test_paths_and_symlinks(repository):
    links = {"up": "../a b:c", "dir": ".", "out": "../../x", "root": "/x", "loop": "loop", "dangling": "no"}
    files = {"a b:c": "1", '"new\\nline"': "2", "big": b"x" * (MAX_FILE_BYTES + 1)}
    commit = repository.commit("c", files | {f"d/{name}": Symlink(target) for name, target in links.items()})
    expected = {"a b:c": b"1", "new\nline": b"2", "d/up": b"1", "d/dir/up": b"1", "./d/../a b:c": b"1"}
    expected |= dict.fromkeys(["d", "", "no", "d/dangling", "a b:c/x"])
    refused = ["big", "d/out", "d/root", "d/loop", "../x"]
    async with git_store() as store:
        assert await read(store, repository, *((commit, path) for path in expected)) == list(expected.values())
        for path, error in zip(refused, await read(store, repository, *((commit, p) for p in refused)), strict=True):
            assert isinstance(error, InvalidSourceData) and path in str(error)
        listing = await store.list_files(store.remote(repository.url, "", FILES), commit)
        assert len(listing) == 9 and "new\nline" in listing
        assert listing["big"] == repository.git("rev-parse", "main:big")


async def test_processes_grow_with_neither_files_nor_commits_nor_askers(repository):
    commits = [repository.commit("c", {f"d/{n}": f"{turn}-{n}" for n in range(500)}) for turn in range(5)]
    counts = []
    for files, spread, askers in ((5, 1, 1), (500, 5, 1), (500, 5, 20)):
        wanted, before = [(commits[n % spread], f"d/{n}") for n in range(files)], processes()
        async with git_store() as store:
            answers = await asyncio.gather(*(read(store, repository, *wanted) for _ in range(askers)))
        assert answers == [[f"{n % spread}-{n}".encode() for n in range(files)]] * askers
        counts.append(processes() - before)
    assert counts == [3, 3, 3]


async def test_a_lost_commit_costs_only_its_entries_and_is_remembered(repository):
    kept, dangling = repository.commit("c", {"a": "1"}), repository.commit("c", {"a": "2"})
    repository.git("update-ref", "refs/heads/main", kept)
    async with git_store(retry_seconds=600) as store:
        *contents, lost = await read(store, repository, (kept, "a"), (dangling, "a"), ("1" * 40, "a"))
        assert contents == [b"1", b"2"] and "force-push" in str(lost)
        before = processes()
        assert isinstance((await read(store, repository, ("1" * 40, "b")))[0], SourceUnavailable)
        assert processes() == before


@pytest.mark.parametrize("mirrored", [False, True])
async def test_heads_commits_and_ancestry(repository, tmp_path, mirrored):
    old, new = repository.commit("first\n\nbody\n", {"a": "1"}), repository.commit("second", {"a": "2"})
    repository.git("-c", "user.name=Lab", "-c", "user.email=lab@example.test", "tag", "-am", "t", "v1.2.0", old)
    repository.git("branch", "side", old)
    repository.git("clone", "-q", repository.folder, tmp_path / "clone")
    async with git_store(mirrors={repository.url: tmp_path / "clone"} if mirrored else {}) as store:
        remote = store.remote(repository.url, "", FILES)
        for revision in (None, "HEAD", "main", "refs/heads/main"):
            assert await store.head(remote, revision) == Head(new, True)
        assert await store.head(remote, "side") == Head(old, True)
        for revision in ("v1.2.0", "1.*", old, old[:8]):
            assert await store.head(remote, revision) == Head(old, False)
        with pytest.raises(SourceUnavailable, match="no branch or tag"):
            await store.head(remote, "gone")
        (commit,) = await store.read_commits(remote, [old])
        assert (commit.sha, commit.author, commit.message) == (old, "Lab <lab@example.test>", "first\n\nbody")
        assert await store.are_ancestors(remote, [(old, new), (new, old)]) == [True, False]


async def test_a_reported_commit_is_polled_for_at_once(repository):
    old = repository.commit("c", {"a": "1"})
    async with git_store(poll_seconds=600) as store:
        remote = store.remote(repository.url, "", FILES)
        await store.head(remote, "main")
        store.saw_commit(remote, old)
        assert store.known_head(remote, "main") == Head(old, True)
        store.saw_commit(remote, new := repository.commit("c", {"a": "2"}))
        assert store.known_head(remote, "main") is None
        assert await store.head(remote, "main") == Head(new, True)


async def test_polling_tells_of_moves_failure_and_recovery(repository):
    old, news = repository.commit("c", {"a": "1"}), asyncio.Queue()
    async with git_store(poll_seconds=0.1) as store, asyncio.timeout(60):
        remote = store.remote(repository.url, "", FILES)
        store.on_heads_moved(lambda: news.put_nowait(store.known_head(remote, "main")))
        await store.head(remote, "main")
        await store.list_files(remote, old)
        new = repository.commit("c", {"a": "2"})
        assert await news.get() == Head(new, True)
        away = repository.folder.rename(repository.folder.with_suffix(".away"))
        assert await news.get() is None
        with pytest.raises(SourceUnavailable):
            await store.head(remote, "main")
        assert await read(store, repository, (old, "a")) == [b"1"]
        away.rename(repository.folder)
        assert await news.get() == Head(new, True)


async def test_unused_heads_stop_being_polled(repository):
    commit, stopped = repository.commit("c", {"a": "1"}), asyncio.Event()
    async with git_store(poll_seconds=0.1, idle_seconds=0.3) as store, asyncio.timeout(60):
        remote = store.remote(repository.url, "", FILES)
        store.on_heads_moved(stopped.set)
        await store.head(remote, "main")
        await stopped.wait()
        assert store.known_head(remote, "main") is None
        assert (await store.head(remote, "main")).commit == commit


async def test_a_silent_remote_costs_one_timeout_and_its_helper_is_killed():
    hung_up = asyncio.Queue()

    async def say_nothing(reader, writer):
        hung_up.put_nowait(await reader.read())
        writer.close()

    options = GitOptions(allow=("http://127.0.0.1:*",), timeout_seconds=3, retry_seconds=600)
    async with await asyncio.start_server(say_nothing, "127.0.0.1") as server, GitStore(options) as store:
        remote = store.remote(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/r", "", FILES)
        for digit in "12":
            before = processes()
            assert "within 3 s" in str(await store.read_files(remote, [(digit * 40, "a")]))
        assert processes() == before
        assert b"GET" in await asyncio.wait_for(hung_up.get(), 60)


async def test_the_cache_survives_what_a_kill_leaves_and_a_second_gateway(repository, tmp_path):
    old = repository.commit("c", {"a": "1"})
    async with git_store(cache_dir=tmp_path) as store:
        await read(store, repository, (old, "a"))
    (clone,) = tmp_path.glob("*/*.git")
    leftovers = [clone / "refs/fetched/heads/main.lock", clone / "objects/pack/tmp_pack_x", clone.parent / "x.tmp/HEAD"]
    for path in leftovers:
        path.parent.mkdir(exist_ok=True)
        path.touch()
    new = repository.commit("c", {"a": "2"})
    async with git_store(cache_dir=tmp_path) as store, git_store(cache_dir=tmp_path) as second:
        assert await asyncio.gather(*(read(each, repository, (new, "a")) for each in (store, second))) == [[b"2"]] * 2
    assert not any(path.exists() for path in leftovers)
    shutil.rmtree(repository.folder)
    async with git_store(cache_dir=tmp_path) as store:
        assert await read(store, repository, (old, "a")) == [b"1"]
    assert list(tmp_path.glob("*/*.git")) == [clone]


async def test_the_disk_is_bounded(git_daemon, tmp_path):
    async with git_store(cache_dir=tmp_path, max_disk_bytes=250_000) as store:
        for size in (100_000, 100_000, 100_000, 300_000):
            repository = git_daemon.repository(uuid.uuid4().hex)
            noise = b"".join(uuid.uuid4().bytes for _ in range(size // 16))
            (result,) = await read(store, repository, (repository.commit("c", {"a": noise}), "a"))
            assert result == noise if size < 250_000 else "larger than the git cache" in str(result)
        assert len(list(tmp_path.glob("*/*.git"))) == 2


async def test_packs_are_merged_and_what_a_force_push_removed_stays(repository, tmp_path, monkeypatch):
    monkeypatch.setattr("gateway.sources.git.disk._MAX_PACKS", 1)
    async with git_store(cache_dir=tmp_path) as store, asyncio.timeout(60):
        commits = []
        for text in "12":
            repository.git("update-ref", "-d", "refs/heads/main")
            commits.append(repository.commit("c", {"a": text, "b": text}))
            await read(store, repository, (commits[-1], "a"))
        while len(list(tmp_path.rglob("*.pack"))) != 1:
            await asyncio.sleep(0.05)
        assert await read(store, repository, *((commit, "b") for commit in commits)) == [b"1", b"2"]


async def test_the_current_head_is_asked_for_afresh(repository):
    old = repository.commit("c", {"a": "1"})
    repository.git("tag", "v1.0.0", old)
    async with git_store(poll_seconds=600, retry_seconds=600) as store:
        remote = store.remote(repository.url, "", FILES)
        await store.head(remote, "main")
        new = repository.commit("c", {"a": "2"})
        for revision in (None, "main"):
            assert await store.current_head(remote, revision) == Head(new, True)
        for revision in ("v1.0.0", "1.*", old, old.upper(), old[:8]):
            assert await store.current_head(remote, revision) == Head(old, False)
        for revision in ("mian", "2.*", "1" * 40, "1" * 8, "--help"):
            assert await store.current_head(remote, revision) is None
        shutil.rmtree(repository.folder)
        for revision in ("main", old):
            with pytest.raises(SourceUnavailable):
                await store.current_head(remote, revision)


async def test_a_commit_that_was_missing_a_moment_ago_can_be_the_current_head(repository):
    old, new = repository.commit("c", {"a": "1"}), repository.commit("c", {"a": "2"})
    repository.git("update-ref", "refs/heads/main", old)
    async with git_store(retry_seconds=600) as store:
        remote = store.remote(repository.url, "", FILES)
        assert await store.current_head(remote, new[:8]) is None
        repository.git("update-ref", "refs/heads/main", new)
        assert await store.current_head(remote, new[:8]) == Head(new, False)


async def test_a_mirror_does_not_speak_for_its_remote(repository):
    repository.commit("c", {"a": "1"})
    async with git_store(mirrors={repository.url: repository.folder}) as store:
        with pytest.raises(Forbidden, match="git-mirror"):
            await store.current_head(store.remote(repository.url, "", FILES), "main")


async def test_a_submodule_never_reads_as_missing(repository):
    base = repository.commit("c", {"web/charts/own/a": "1", "web/link": Symlink("../web/charts/db")})
    header = "commit refs/heads/main\ncommitter Lab <lab@example.test> 1 +0000\ndata 0\n"
    repository.git("fast-import", "--quiet", stdin=f"{header}from {base}\nM 160000 {'1' * 40} web/charts/db\n".encode())
    commit = repository.git("rev-parse", "main")
    inside = [(commit, path) for path in ("web/charts/db", "web/charts/db/values.yaml", "web/link", "web/link/a")]
    async with git_store() as store:
        remote = store.remote(repository.url, "", FILES)
        for error in [*await store.read_files(remote, inside), *await store.list_folders(remote, inside)]:
            assert isinstance(error, InSubmodule)
            assert error.submodule == "web/charts/db" and "submodule 'web/charts/db'" in str(error)
        (listing,) = await store.list_folders(remote, [(commit, "web/charts")])
        assert (list(listing), listing.submodules) == (["own/a"], {"db": "1" * 40})
        assert (await store.list_files(remote, commit)).submodules == {"web/charts/db": "1" * 40}
