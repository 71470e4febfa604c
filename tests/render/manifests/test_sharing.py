"""Apps take turns at the renderers, and a build that nobody waits for is stopped."""

import asyncio
import json
import os
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from gateway.render.kustomize.program import Kustomize
from gateway.render.manifests import slots as slots_module
from gateway.render.manifests.slots import RenderSlots, default_concurrency
from gateway.render.reader import RenderReader
from gateway.render.renderers import Renderers
from gateway.values.masking import Masker
from tests.lab import fleet
from tests.lab.processes import wait_for
from tests.render.manifests.building import Renderer, config_map, endless_app, kustomization, names, only
from tests.running import serving


class Builds:
    """Builds that end when the test says so."""

    def __init__(self, concurrency):
        self.slots = RenderSlots(concurrency)
        self.started, self.running, self.most_at_once = [], set(), 0
        self.may_end = asyncio.Event()

    def ask(self, app, name, *, is_long=False):
        async def build():
            self.started.append(name)
            self.running.add(name)
            self.most_at_once = max(self.most_at_once, len(self.running))
            try:
                await (self.may_end.wait() if is_long else asyncio.sleep(0))
            finally:
                self.running.remove(name)
            return name

        return asyncio.create_task(self.slots.run(app, build))


async def test_apps_take_turns_however_many_builds_each_has():
    builds = Builds(1)
    await asyncio.gather(*(builds.ask(app, f"{app}{number}") for app in "ab" for number in range(4)))
    assert builds.started == ["a0", "a1", "b0", "a2", "b1", "a3", "b2", "b3"]


@pytest.mark.parametrize("long_apps", ["aaaa", "abcd"])
async def test_a_short_build_ends_while_long_ones_want_every_renderer(monkeypatch, long_apps):
    monkeypatch.setattr(slots_module, "LONG_SECONDS", 0.01)
    builds = Builds(2)
    long = [builds.ask(app, number, is_long=True) for number, app in enumerate(long_apps)]
    assert await builds.ask("small", "short") == "short"
    builds.may_end.set()
    assert await asyncio.gather(*long) == [0, 1, 2, 3]
    assert builds.most_at_once == 2


async def test_long_builds_use_every_renderer_while_no_other_app_waits(monkeypatch):
    monkeypatch.setattr(slots_module, "LONG_SECONDS", 0.001)
    builds = Builds(2)
    long = [builds.ask("a", number, is_long=True) for number in range(3)]
    await asyncio.sleep(0.05)
    builds.may_end.set()
    await asyncio.gather(*long)
    assert builds.started == [0, 1, 2]


@pytest.mark.parametrize(("quota", "expected"), [("max 100000", 8), ("250000 100000", 3), ("50000 100000", 2)])
def test_the_default_follows_the_cores_that_the_cgroup_allows(tmp_path, monkeypatch, quota, expected):
    (tmp_path / "cpu.max").write_text(f"{quota}\n")
    monkeypatch.setattr(slots_module, "_CPU_QUOTA", tmp_path / "cpu.max")
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    assert default_concurrency() == expected


@pytest.fixture
async def render(git, kustomize, repository):
    reader = RenderReader(git, Masker(), renderers=Renderers(kustomize, RenderSlots(2)))
    yield Renderer(reader, repository)
    await reader.close()


def renderers():
    own = (each for each in psutil.process_iter(["ppid", "name"]) if each.info["ppid"] == os.getpid())
    return [each for each in own if each.info["name"] == "kustomize"]


async def until(condition):
    """Wait for less than a build's own time limit, so that only stopping it can meet the condition."""
    async with asyncio.timeout(15):
        while not condition():
            await asyncio.sleep(0.01)


async def test_a_small_app_is_rendered_while_another_has_endless_builds(render):
    requests = [render.request(endless_app(levels), "large") for levels in (40, 41, 42)]
    large = asyncio.create_task(render.reader.get_manifests(requests))
    await until(lambda: len(renderers()) == 2)
    files = {"small/kustomization.yaml": kustomization(resources=["a.yaml"]), "small/a.yaml": config_map("a")}
    before = set(renderers())
    small = only(await render.reader.get_manifests([render.request(files, "small", path="small")]))
    assert names(small) == ["a"]
    assert before & set(renderers())  # It did not have to wait until they had timed out.
    large.cancel()


async def test_a_build_stops_when_its_last_waiter_gives_up(render):
    request = render.request(endless_app(40))
    first, second = (asyncio.create_task(render.reader.get_manifests([request])) for _ in range(2))
    await until(renderers)
    running = renderers()
    first.cancel()
    await asyncio.sleep(0.1)
    assert renderers() == running
    second.cancel()
    again = asyncio.create_task(render.reader.get_manifests([request]))
    await until(renderers)
    again.cancel()
    await until(lambda: not renderers())


@pytest.mark.parametrize("selection", ["manifests { images }", "lastDeploy { changes { images { after } } }"])
def test_a_build_stops_when_its_query_times_out(tmp_path, monkeypatch, kustomize, repository, selection):
    monkeypatch.setattr(Kustomize, "find", lambda: kustomize)
    source = {"repoURL": repository.url, "path": "app"}
    commits = [repository.commit("Change", endless_app(levels)) for levels in (40, 41)]
    history = [
        {"id": number, "revision": commit, "source": source, "deployedAt": "2026-01-01T00:00:00Z"}
        for number, commit in enumerate(commits)
    ]
    status = {
        "sync": {"status": "Synced", "revision": commits[1], "comparedTo": {"source": source}},
        "history": history,
    }
    app = fleet.resource(fleet.ARGO, "Application", "web", "argocd") | {"spec": {"source": source}, "status": status}
    (tmp_path / "app.json").write_text(json.dumps(app))
    mirror = f"{repository.url}={repository.folder}"
    with serving(files=[str(tmp_path / "app.json")], git_mirror=[mirror], max_operation_seconds=3) as client:
        with ThreadPoolExecutor(1) as thread:
            asked = thread.submit(client.error, f'{{ gitOpsApp(name: "web") {{ {selection} }} }}')
            wait_for("a renderer", renderers, 10)
            assert asked.result()[0] == "LIMIT_EXCEEDED"
        wait_for("the renderers to stop", lambda: not renderers(), 10)
