"""A remote that is silent or slow, and a cache that is deleted."""

import asyncio
import math
import os
import shutil
import socket
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing, contextmanager
from unittest import mock

import pytest
import yaml

from gateway.errors import SourceUnavailable
from gateway.sources.git import Head
from gateway.startup import app
from tests.lab.git import GitDaemon
from tests.lab.processes import LOOPBACK
from tests.running import run_command, serving
from tests.sources.git.stores import FILES, git_store, processes, read

pytestmark = pytest.mark.slow

CHART = {"web/Chart.yaml": "name: web\nversion: 1.0.0", "web/values.yaml": "replicas: 2"}


@pytest.fixture
def repository(git_daemon):
    return git_daemon.repository(uuid.uuid4().hex)


@asynccontextmanager
async def relay(git_daemon, pause=0.0, most_bytes=math.inf):
    """One host in front of the daemon. It never answers for a repository named silent*, and pauses between chunks.

    It passes on `most_bytes` in each direction of a connection, and then falls silent.
    """

    async def copy(reader, writer, pause):
        passed = 0
        while data := await reader.read(4096):
            passed += len(data)
            if passed <= most_bytes:
                writer.write(data)
            await asyncio.sleep(pause)
        writer.close()

    async def serve(reader, writer):
        with closing(writer):
            request = await reader.readexactly(4)  # git may send the length of its request apart from the rest
            request += await reader.readexactly(int(request, 16) - 4)
            if b"/silent" in request:
                host.silent += 1
                await reader.read()
                return
            from_daemon, to_daemon = await asyncio.open_connection(LOOPBACK, git_daemon.port)
            with closing(to_daemon):
                to_daemon.write(request)
                copies = (copy(reader, to_daemon, 0), copy(from_daemon, writer, pause))
                await asyncio.gather(*copies, return_exceptions=True)

    async with await asyncio.start_server(serve, LOOPBACK) as host:
        host.url, host.silent = f"git://{LOOPBACK}:{host.sockets[0].getsockname()[1]}", 0
        yield host


async def test_silent_remotes_do_not_hold_up_a_healthy_one_on_their_host(git_daemon, repository):
    commit = repository.commit("c", {"a": "1"})
    async with relay(git_daemon) as host, git_store(wait_seconds=60, silence_seconds=60) as store:
        silent = [store.remote(f"{host.url}/silent-{n}", "", FILES) for n in range(20)]
        stuck = [asyncio.create_task(store.read_files(remote, [(commit, "a")])) for remote in silent]
        async with asyncio.timeout(45):
            while host.silent < len(silent):
                await asyncio.sleep(0.05)
            healthy = store.remote(f"{host.url}/{repository.folder.name}", "", FILES)
            assert await store.head(healthy, "main") == Head(commit, True)
            assert (await store.read_files(healthy, [(commit, "a")]))[0].content == b"1"
        assert not any(task.done() for task in stuck)
        for task in stuck:
            task.cancel()


async def test_a_silent_remote_is_named_and_not_waited_for_twice(git_daemon):
    async with relay(git_daemon) as host, git_store(silence_seconds=0.5) as store, asyncio.timeout(15):
        remote = store.remote(f"{host.url}/silent", "", FILES)
        before = processes()
        for digit in "123":
            (error,) = await store.read_files(remote, [(digit * 40, "a")])
            assert isinstance(error, SourceUnavailable) and f"{remote.url} has sent nothing" in str(error)
            for ask in (store.head, store.current_head):
                with pytest.raises(SourceUnavailable, match=f"{remote.url} has sent nothing"):
                    await ask(remote, "main")
        assert processes() == before  # the one fetch and the one listing have not ended


async def test_a_slow_first_fetch_goes_on_in_the_background(git_daemon, repository):
    commit = repository.commit("c", {"a": "1", "noise": os.urandom(200_000)})
    async with relay(git_daemon, pause=0.05) as host, git_store(wait_seconds=0.5) as store, asyncio.timeout(60):
        remote = store.remote(f"{host.url}/{repository.folder.name}", "", FILES)
        before, errors = processes(), []
        while isinstance(result := (await store.read_files(remote, [(commit, "a")]))[0], SourceUnavailable):
            errors.append(str(result))
            await asyncio.sleep(0.1)
        assert result.content == b"1"
        assert errors and all(remote.url in error and "in the background" in error for error in errors)
        assert processes() - before == 3  # as for a fetch that nobody gave up on


async def test_a_fetch_that_outlasts_the_timeout_loads_with_its_whole_history(git_daemon, repository):
    first = repository.commit("c", {"a": "1", "noise": os.urandom(400_000)})
    last = repository.commit("c", {"a": "2", "noise": os.urandom(400_000)})
    # The relay needs at least 9 s for these bytes.
    options = {"timeout_seconds": 4, "wait_seconds": 120, "silence_seconds": 120}
    async with relay(git_daemon, pause=0.05) as host, git_store(**options) as store:
        remote = store.remote(f"{host.url}/{repository.folder.name}", "", FILES)
        assert await store.are_ancestors(remote, [(first, last), (last, first)]) == [True, False]
        assert [file.content for file in await store.read_files(remote, [(first, "a"), (last, "a")])] == [b"1", b"2"]


@pytest.fixture
def before_packing(repository, tmp_path):
    """Gives a function that has a daemon run shell commands before it packs objects, and yields the URL."""

    @contextmanager
    def serve(commands):
        hook = tmp_path / "hook"
        hook.write_text(f'#!/bin/sh\n{commands}\nexec "$@"\n')
        hook.chmod(0o700)
        (tmp_path / "gitconfig").write_text(f"[uploadpack]\npackObjectsHook = {hook}\n")
        with GitDaemon(tmp_path / "daemon") as daemon:
            daemon.env["GIT_CONFIG_GLOBAL"] = str(tmp_path / "gitconfig")
            (daemon.folder / "repo.git").symlink_to(repository.folder)
            yield f"git://{LOOPBACK}:{daemon.boot().port}/repo.git"

    return serve


async def test_a_remote_that_reports_progress_may_take_long_to_send_its_first_object(repository, before_packing):
    commit = repository.commit("c", {"a": "1"})
    with before_packing('for n in $(seq 35); do printf "Counting objects: $n\\r" >&2; sleep 0.2; done') as url:
        async with git_store(timeout_seconds=4, wait_seconds=120, silence_seconds=120) as store:
            (file,) = await store.read_files(store.remote(url, "", FILES), [(commit, "a")])
    assert file.content == b"1"


async def test_the_error_of_a_fetch_is_not_buried_under_its_progress(repository, before_packing):
    commit = repository.commit("c", {"a": "1"})
    with before_packing('seq -f "Counting objects: %g" 5000 >&2; echo "out of memory" >&2; exit 1') as url:
        async with git_store() as store:
            (error,) = await store.read_files(store.remote(url, "", FILES), [(commit, "a")])
    assert "out of memory" in str(error) and "Counting" not in str(error)


async def test_a_fetch_that_stalls_halfway_is_stopped(git_daemon, repository):
    commit = repository.commit("c", {"a": "1", "noise": os.urandom(400_000)})
    options = {"timeout_seconds": 2, "wait_seconds": 120, "silence_seconds": 120}
    async with relay(git_daemon, most_bytes=200_000) as host, git_store(**options) as store:
        (error,) = await store.read_files(
            store.remote(f"{host.url}/{repository.folder.name}", "", FILES), [(commit, "a")]
        )
    assert isinstance(error, SourceUnavailable) and "no progress within 2 s" in str(error)


def application(name, url, commit):
    source = {"repoURL": url, "path": "web", "targetRevision": "main", "helm": {}}
    return {
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "Application",
        "metadata": {"name": name, "namespace": "argocd"},
        "spec": {"project": "default", "destination": {"name": "in-cluster"}, "source": source},
        "status": {"sync": {"status": "Synced", "revision": commit}},
    }


@pytest.fixture
def fleet(repository, tmp_path):
    """Settings for one healthy app and three whose remotes accept a connection and say nothing."""
    commit = repository.commit("c", CHART)
    with socket.create_server((LOOPBACK, 0)) as listener:
        silent = f"git://{LOOPBACK}:{listener.getsockname()[1]}"
        apps = [application(f"silent-{n}", f"{silent}/silent-{n}", commit) for n in range(3)]
        (tmp_path / "apps.yaml").write_text(yaml.safe_dump_all([application("healthy", repository.url, commit), *apps]))
        yield listener, {"files": [str(tmp_path / "apps.yaml")], "git_allow": [GitDaemon.ALLOW]}


def test_a_query_over_all_apps_keeps_the_healthy_ones(fleet):
    with serving(**fleet[1], max_operation_seconds=16) as client:
        reply = client.reply("{ gitOpsApps { nodes { name helmValues { values } findings { kind } } } }")
    healthy, *others = reply["data"]["gitOpsApps"]["nodes"]
    assert healthy == {"name": "healthy", "helmValues": {"values": {"replicas": 2}}, "findings": []}
    assert len(reply["errors"]) == 2 * len(others) == 6
    for error in reply["errors"]:
        assert error["extensions"]["code"] == "SOURCE_UNAVAILABLE"
        assert f"/{others[error['path'][2] - 1]['name']} has sent nothing for over 4 s" in error["message"]


def test_a_query_for_a_healthy_app_does_not_join_the_wait_for_the_others(fleet):
    listener, settings = fleet
    listener.settimeout(60)
    with serving(**settings, max_operation_seconds=600) as client, ThreadPoolExecutor() as threads:
        everything = threads.submit(client.reply, "{ gitOpsApps { nodes { helmValues { values } } } }")
        with listener.accept()[0]:
            one = client.data('{ gitOpsApp(name: "healthy") { helmValues { values } } }')
            assert one == {"helmValues": {"values": {"replicas": 2}}} and not everything.done()
        listener.close()


@pytest.mark.parametrize(("variable", "waits"), [(None, (30, 80)), ("30", (7.5, 20))])
def test_the_query_command_waits_longer_for_a_remote_unless_given_a_limit(fleet, monkeypatch, variable, waits):
    open_store = mock.Mock(wraps=app.GitStore)
    monkeypatch.setattr(app, "GitStore", open_store)
    document = '{ gitOpsApp(name: "healthy") { helmValues { complete } } }'
    flags = ("--files", *fleet[1]["files"], "--git-allow", GitDaemon.ALLOW)
    result = run_command("query", document, *flags, env={"GATEWAY_MAX_OPERATION_SECONDS": variable})
    options, _ = open_store.call_args.args
    assert (result.exit_code, (options.silence_seconds, options.wait_seconds)) == (0, waits)


def delete_packs(cache):
    for path in cache.glob("*/*.git/objects/pack/*"):
        path.unlink()


def delete_oldest_pack(cache):
    oldest = min(cache.rglob("*.pack"), key=lambda path: path.stat().st_mtime_ns)
    for path in oldest.parent.glob(f"{oldest.stem}.*"):
        path.unlink()


def delete_slot(cache):
    shutil.rmtree(cache / "git-slot-0")


def delete_all_files(cache):
    for path in cache.rglob("*"):
        if path.is_file():
            path.unlink()


DELETIONS = [shutil.rmtree, delete_slot, delete_packs, delete_oldest_pack, delete_all_files]


@pytest.mark.parametrize("delete", DELETIONS)
@pytest.mark.parametrize("then", ["old", "new", "restart"])
async def test_a_deleted_cache_is_fetched_again(repository, tmp_path, delete, then):
    cache, commits = tmp_path / "cache", []
    async with git_store(cache_dir=cache, retry_seconds=600) as store:
        for text in "12":
            commits.append(repository.commit("c", {"a": text, "b": "same"}))
            await read(store, repository, (commits[-1], "a"))
        delete(cache)
        if then != "restart":
            commit = commits[0] if then == "old" else repository.commit("c", {"a": "3"})
            assert await read(store, repository, (commit, "b")) == [b"same"]
            assert await read(store, repository, (commits[1], "b")) == [b"same"]
            assert len(list(cache.glob("*/*.git"))) == 1
    async with git_store(cache_dir=cache, retry_seconds=600) as store:
        assert await read(store, repository, (commits[0], "b")) == [b"same"]


async def test_a_deleted_temporary_cache_is_made_again(repository, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    commit = repository.commit("c", {"a": "1", "b": "2"})
    async with git_store() as store:
        await read(store, repository, (commit, "a"))
        (cache,) = tmp_path.glob("gitops-gateway-*")
        shutil.rmtree(cache)
        assert await read(store, repository, (commit, "b")) == [b"2"]
    assert not list(tmp_path.glob("gitops-gateway-*"))
