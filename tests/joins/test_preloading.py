"""While it serves, the gateway reads the values of the main join before any query asks for them."""

import asyncio
import json

import pytest
from cachetools import FIFOCache

from gateway.joins.preloading import Preloader
from tests.fleet.manifests import URL, app, app_set, fields_of, helm_source, repository, serving_manifests, synced
from tests.lab.git import git_calls
from tests.lab.processes import wait_for
from tests.render.helm.building import chart
from tests.running import serving_command

JOIN = 'appSetValues { values(path: "tag") } declaration { values(path: "tag") }'


@pytest.fixture
def git(tmp_path):
    git = repository(tmp_path)
    git.head = git.commit("Add", chart("web", at="chart/") | {"chart/web.yaml": "name: web\ntag: v1\n"})
    return git


def manifests(git):
    files = {"git": {"repoURL": URL, "revision": "main", "files": [{"path": "chart/web.yaml"}]}}
    source = helm_source("web.yaml")
    return [app_set("all", [files]), app("web", synced(source, git.head), owner="all", source=source)]


def preloading(client):
    """Return a function that makes one pass over the fleet."""
    preloader = Preloader(client.gateway.fleet, client.gateway.readers, 30, client.gateway.services.pacer)
    return lambda: asyncio.run_coroutine_threadsafe(preloader.load_all(), client.loop).result(60)


def record_loads(client):
    cache, loaded = client.gateway.readers.render.declarations, []
    fetch = cache._fetch

    async def recording(requests):
        loaded.extend(requests)
        return await fetch(requests)

    cache._fetch = recording
    return loaded


def test_the_first_query_reads_nothing_and_neither_does_a_second_pass(tmp_path, git):
    with serving_manifests(tmp_path, manifests(git), git) as client:
        preload = preloading(client)
        preload()
        before = git_calls()
        assert fields_of(client, "web", JOIN) == {"appSetValues": {"values": "v1"}, "declaration": {"values": "v1"}}
        preload()
        assert git_calls() == before


@pytest.mark.parametrize("value_files", [("web.yaml",), ()], ids=["declarations", "no declarations"])
@pytest.mark.slow
def test_a_fleet_that_overflows_the_cache_is_not_read_again_and_again(tmp_path, git, value_files):
    source = helm_source(*value_files)
    apps = [app(f"web-{n}", synced(source, git.head), source=source) for n in range(30)]
    with serving_manifests(tmp_path, apps, git) as client:
        cache = client.gateway.readers.render.declarations
        cache.cache = FIFOCache(16_000, cache.cache.getsizeof)
        preload, loaded = preloading(client), record_loads(client)
        for _ in range(10):  # The first pass learns the sizes, and what it evicts is read once more.
            preload()
        assert 30 <= len(loaded) < 60
        loaded.clear()
        preload()
        assert loaded == []


def test_an_app_that_cannot_be_read_is_left_alone_for_a_while(tmp_path, git):
    source = helm_source("web.yaml")
    with serving_manifests(tmp_path, [app("web", synced(source, "a" * 40), source=source)], git) as client:
        preload, loaded = preloading(client), record_loads(client)
        preload()
        preload()
        assert len(loaded) == 1


def calls(client):
    lines = client.http.get("/metrics").text.splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith("gateway_upstream_calls_total"))


@pytest.mark.slow
def test_serve_loads_values_unless_it_is_told_not_to(tmp_path, git):
    (tmp_path / "fleet.json").write_text("\n".join(map(json.dumps, manifests(git))))
    flags = (f"--files={tmp_path / 'fleet.json'}", f"--git-mirror={URL}={git.folder}")
    with (
        serving_command(*flags, "--no-preload-values", log=tmp_path / "log") as idle,
        serving_command(*flags, log=tmp_path / "log") as loading,
    ):
        wait_for("a read of git", lambda: calls(loading))
        assert calls(idle) == 0
