"""Faults that a real API server cannot be made to show on demand."""

import asyncio
import itertools
import json
import time

import pytest
from aiohttp import web

from gateway.fleet.naming import Naming
from gateway.fleet.plane import PlaneOptions
from gateway.fleet.store import Fleet
from gateway.model.kinds import FeedState, Kind
from gateway.runtime import yielding
from gateway.values.masking import Masker
from tests.http.wire import gauge
from tests.lab.processes import LOOPBACK, wait_for
from tests.running import serving
from tests.sources.kubernetes.running import app, running
from tests.sources.recording import until

LOADING, LIVE, NOT_SERVED, STALE, FAILED, FORBIDDEN = FeedState


class Script:
    """Answers each list or watch of Applications with the next step given. With none left, a watch stays silent."""

    def __init__(self):
        self.lists, self.watches, self.asked = [], [], []
        self.version = "5000"  # what it says when asked how far it is
        self.fixed = {
            "/apis": answer({"groups": [{"name": "argoproj.io", "versions": [{"version": "v1"}]}]}),
            "/apis/argoproj.io/v1": answer({"resources": [{"name": "applications", "namespaced": True}]}),
        }

    async def handle(self, request):
        if request.path in self.fixed:
            return await self.fixed[request.path](request)
        if request.query.get("limit") == "1":
            return await page(self.version)(request)
        steps = []
        if request.path.endswith("/applications"):
            self.asked.append(dict(request.query))
            steps = self.watches if "watch" in request.query else self.lists
        return await (steps.pop(0) if steps else stream() if "watch" in request.query else page("1"))(request)

    @property
    def watched_from(self):
        return [query["resourceVersion"] for query in self.asked if "watch" in query]


def answer(body, status=200, **headers):
    async def step(request):
        if isinstance(body, str):
            return web.Response(text=body, status=status, content_type="text/html")
        return web.json_response(body, status=status, headers=headers)

    return step


def page(version, *items, token=""):
    items = [app(item) if isinstance(item, str) else item for item in items]
    return answer({"metadata": {"resourceVersion": version, "continue": token}, "items": items})


def stream(*parts, then="silence"):
    async def step(request):
        response = web.StreamResponse(headers={"Content-Type": "application/json"})
        await response.prepare(request)
        for part in parts:
            if isinstance(part, asyncio.Event):
                await part.wait()
                continue
            for start in range(0, len(part), 8192):
                await response.write(part[start : start + 8192])
        if then == "silence":
            await asyncio.Event().wait()
        if then == "cut":
            request.transport.close()
        return response

    return step


def event(type, name, version, **fields):
    return json.dumps({"type": type, "object": app(name, resourceVersion=version, **fields)}).encode() + b"\n"


def status(code):
    return {"kind": "Status", "code": code, "message": f"status {code}"}


def apps(sink):
    return sink.feeds[Kind.APPLICATION, "argoproj.io"]


@pytest.fixture
async def script(tmp_path):
    script = Script()
    runner = web.ServerRunner(web.Server(script.handle, handler_cancellation=True), shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, LOOPBACK, 0).start()
    config = {
        "clusters": [{"name": "lab", "cluster": {"server": f"http://{LOOPBACK}:{runner.addresses[0][1]}"}}],
        "contexts": [{"name": "lab", "context": {"cluster": "lab"}}],
    }
    script.kubeconfig = tmp_path / "kubeconfig"
    script.kubeconfig.write_text(json.dumps(config))
    yield script
    await runner.cleanup()


@pytest.mark.parametrize("ending", ["cut", "end"])
async def test_a_large_event_is_applied_and_a_cut_one_dropped(script, ending):
    big = event("MODIFIED", "big", "11", project="new", annotations={"filler": "x" * 5_000_000})
    script.lists = [page("10", "big", "small")]
    script.watches = [stream(big, event("DELETED", "small", "12"), event("ADDED", "cut", "13")[:-20], then=ending)]
    async with running(script.kubeconfig) as (_, sink):
        await until(lambda: apps(sink).states == [LOADING, LIVE, STALE, LIVE])
        assert [record.project for record in apps(sink).records.values()] == ["new"]
        assert script.watched_from == ["10", "12"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "lost",
    [
        stream(json.dumps({"type": "ERROR", "object": status(410)}).encode() + b"\n"),
        answer(status(410), 410),
        stream(b"<html>Bad Gateway</html>\n"),
        answer("<html>Not Found</html>", 404),
    ],
)
async def test_a_lost_place_is_listed_again_in_one_step(script, lost):
    script.lists, script.watches = [page("10", "a", "b"), page("900", "a", "c")], [lost]
    async with running(script.kubeconfig) as (_, sink):
        await until(lambda: apps(sink).states[-2:] == [STALE, LIVE])
        assert (apps(sink).lists, apps(sink).puts) == ([["a", "b"], ["a", "c"]], [])
        assert script.watched_from == ["10", "900"]


async def test_a_server_restored_from_a_backup_is_listed_again(script):
    script.lists, script.watches = [page("10", "a", "b"), page("7", "a"), page("7", "a")], [stream(then="cut")]
    script.version = "7"
    async with running(script.kubeconfig) as (_, sink):
        await until(lambda: apps(sink).states[-2:] == [STALE, LIVE])
        assert (apps(sink).names, script.watched_from) == (["a"], ["10", "7"])


@pytest.mark.slow
@pytest.mark.parametrize(("body", "state"), [(status(403), FORBIDDEN), ("<html>Sign in</html>", STALE)])
async def test_a_lasting_403_of_kubernetes_takes_away_the_policy_but_not_the_apps(script, body, state):
    maps, applications = "/api/v1/namespaces/argocd/configmaps", "/apis/argoproj.io/v1/applications"
    policy = {"metadata": {"name": "argocd-rbac-cm", "namespace": "argocd"}, "data": {}}
    withdrawn, refusals = asyncio.Event(), []

    def until_withdrawn(listed):
        async def step(request):
            if withdrawn.is_set():
                refusals.append(request.path)
                return await answer(body, 403)(request)
            return await (stream(withdrawn, then="end") if "watch" in request.query else listed)(request)

        return step

    script.fixed |= {maps: until_withdrawn(page("1", policy)), applications: until_withdrawn(page("1", "a"))}
    async with running(script.kubeconfig, forbidden_interval=0.3) as (_, sink):
        feed = sink.feeds[Kind.CONFIG_MAP, "argocd-rbac-cm"]
        await until(lambda: feed.state is apps(sink).state is LIVE)
        withdrawn.set()
        await until(lambda: refusals.count(applications) >= 8 and feed.state is state)
        assert feed.states[:3] == [LOADING, LIVE, STALE]
        assert feed.names == (["argocd-rbac-cm"] if state is STALE else [])
        assert (apps(sink).state, apps(sink).names) == (STALE, ["a"])
        withdrawn.clear()
        await until(lambda: (feed.state, feed.names) == (LIVE, ["argocd-rbac-cm"]))


@pytest.mark.slow
async def test_a_silent_watch_is_reopened_from_its_bookmark(script):
    bookmark = b'{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"50"}}}\n'
    script.watches = [stream(bookmark), stream(event("ADDED", "a", "51"))]
    async with running(script.kubeconfig, watch_seconds=1, answer_timeout=1) as (_, sink):
        await until(lambda: apps(sink).names == ["a"])
        assert (apps(sink).states[-2:], script.watched_from[:2]) == ([STALE, LIVE], ["1", "50"])


@pytest.mark.slow
@pytest.mark.parametrize("code", [200, 302, 404, 502])
@pytest.mark.parametrize("path", ["/apis", "/apis/argoproj.io/v1", "/apis/argoproj.io/v1/applications"])
async def test_a_proxys_page_is_a_fault_and_never_an_empty_list(script, path, code):
    script.fixed[path] = answer("<html>Authorization: hunter2</html>", code)
    async with running(script.kubeconfig) as (_, sink):
        await until(lambda: apps(sink).state is not LOADING)
        assert (apps(sink).state, apps(sink).lists) == (FAILED, [])
        assert apps(sink).reason.endswith(f"{path}: HTTP {code}: not a Kubernetes API answer")


async def test_only_a_ready_server_is_believed_that_a_kind_is_not_served(script):
    groups = script.fixed["/apis"]
    script.fixed |= {"/apis": answer({"groups": []}), "/readyz": answer("starting", 500)}
    async with running(script.kubeconfig) as (_, sink):
        await until(lambda: apps(sink).state is FAILED)
        del script.fixed["/readyz"]
        await until(lambda: apps(sink).state is NOT_SERVED)
        script.fixed["/apis"] = groups
        await until(lambda: apps(sink).state is LIVE)


async def test_retry_after_is_obeyed_without_failing_the_first_list(script):
    busy = answer(status(429), 429, **{"Retry-After": "1"})
    script.lists = [busy, page("10", "a", token="next"), answer(status(429), 429), page("10", "b")]
    started = time.monotonic()
    async with running(script.kubeconfig) as (_, sink):
        await until(lambda: apps(sink).state is LIVE)
        assert time.monotonic() - started >= 1
        assert (apps(sink).states, apps(sink).lists) == ([LOADING, LIVE], [["a", "b"]])


async def test_an_expired_continue_token_starts_the_list_again(script):
    script.lists = [
        page("10", "gone", token="old"),
        answer(status(410), 410),
        page("20", "a", token="new"),
        page("20", "b"),
    ]
    async with running(script.kubeconfig) as (_, sink):
        await until(lambda: apps(sink).state is LIVE)
        assert (apps(sink).states, apps(sink).lists) == ([LOADING, LIVE], [["a", "b"]])
        assert [query.get("continue") for query in script.asked[:4]] == [None, "old", None, "new"]


async def test_older_events_never_undo_what_caught_up_read(script):
    late = asyncio.Event()
    script.lists = [page("8"), page("12", app("a", project="written")), page("12")]
    older = event("ADDED", "a", "9", project="older"), event("ADDED", "b", "10")
    script.watches = [stream(late, *older, event("MODIFIED", "a", "100", project="newer"))]
    async with running(script.kubeconfig) as (source, sink):
        for name in "ab":
            await source.wait_until_visible("argoproj.io", "Application", "argocd", name, timeout=60)
        late.set()
        await until(lambda: len(apps(sink).puts) >= 3)
        told = [(name, record and record.project) for name, record in apps(sink).puts]
        assert told == [("a", "written"), ("b", None), ("a", "newer")]


@pytest.mark.slow
async def test_hundreds_of_watches_all_get_a_connection(script):
    async with running(script.kubeconfig, namespaces=tuple(f"n{number}" for number in range(120))) as (_, sink):
        await until(lambda: sink.states == {LIVE, NOT_SERVED})
        assert len(script.watched_from) >= 120


async def test_lists_and_watches_never_wait_for_the_turn_of_other_long_jobs(script, monkeypatch):
    monkeypatch.setattr(yielding.LoopYielder, "SLICE_SECONDS", 0)
    script.lists = [page("10", "a", "b")]
    script.watches = [stream(*(event("ADDED", f"n{number}", str(number)) for number in range(11, 111)))]
    async with yielding._yield_lock(asyncio.get_running_loop()), running(script.kubeconfig) as (_, sink):
        await until(lambda: len(apps(sink).names) == 102, seconds=20)


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["reaches the server's version", "falls quiet"])
async def test_a_watch_that_is_behind_makes_the_plane_stale_until_it_catches_up(script, ending):
    caught_up = asyncio.Event()

    async def old_events(request):
        response = web.StreamResponse(headers={"Content-Type": "application/json"})
        await response.prepare(request)
        for version in itertools.count(11):
            if caught_up.is_set():
                if ending == "falls quiet":
                    await asyncio.Event().wait()
                version += int(script.version)
            await response.write(event("MODIFIED", "a", str(version)))
            await asyncio.sleep(0.01)

    script.lists, script.watches, script.version = [page("10", "a")], [old_events], "1000000"
    plane = Fleet(Naming(Masker())).add_plane("lab", PlaneOptions())
    async with running(script.kubeconfig, plane, max_backlog=0.5, watch_seconds=600):
        await until(lambda: not plane.loading and plane.stale, seconds=20)
        assert plane.reason == "Plane lab: watching applications: changes are arriving more than 0.5 s late"
        caught_up.set()
        await until(lambda: not plane.stale)
        assert (plane.reason, script.watched_from) == (None, ["10"])


@pytest.mark.slow
async def test_replies_and_metrics_say_when_a_watch_is_behind(script):
    caught_up = asyncio.Event()

    async def old_events(request):
        response = web.StreamResponse(headers={"Content-Type": "application/json"})
        await response.prepare(request)
        for version in itertools.count(11):
            await response.write(event("MODIFIED", "a", str(version + caught_up.is_set() * int(script.version))))
            await asyncio.sleep(0.01)

    def ask(loop):
        with serving(kubeconfig=script.kubeconfig, context=["lab"]) as client:

            def state():
                page = client.data("{ gitOpsApps { stale nodes { stale } } }")
                return page["stale"], page["nodes"], gauge(client, "plane_stale")

            wait_for("a stale reply", lambda: state() == (True, [{"stale": True}], 1))
            assert "changes are arriving more than 3 s late" in client.data("{ gitOpsPlanes { reason } }")[0]["reason"]
            loop.call_soon_threadsafe(caught_up.set)
            wait_for("a fresh reply", lambda: state() == (False, [{"stale": False}], 0))

    script.lists, script.watches, script.version = [page("10", "a")], [old_events], "1000000"
    await asyncio.to_thread(ask, asyncio.get_running_loop())
