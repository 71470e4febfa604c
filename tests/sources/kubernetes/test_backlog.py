"""A watch that is connected but behind."""

import asyncio
import contextlib
import uuid

from gateway.model.kinds import FeedState, Kind
from gateway.sources.kubernetes.backlog import Backlog
from tests.lab.fleet import resource
from tests.lab.processes import LOOPBACK
from tests.sources.kubernetes.running import app, running
from tests.sources.recording import until


def test_only_a_change_that_is_known_to_be_old_means_behind():
    backlog = Backlog(max_seconds=3)
    backlog.note_server_version(100, now=0)
    backlog.note_event(90, is_change=True, now=2)
    backlog.note_event(91, is_change=False, now=50)  # a bookmark's version may lag on an idle server
    backlog.note_event(101, is_change=True, now=60)  # the versions between were of other kinds
    assert not backlog.is_behind


def test_a_steady_lag_stays_behind_until_a_recent_version_is_reached():
    backlog, states = Backlog(max_seconds=3), []
    for now in range(30):  # the server's version is the time, and events take 5 s and later 1 s to arrive
        backlog.note_server_version(now, now=now)
        backlog.note_event(now - (5 if now < 20 else 1), is_change=True, now=now)
        states.append(backlog.is_behind)
    assert states == [False] * 4 + [True] * 16 + [False] * 10


async def test_a_real_watch_over_a_slow_link_is_stale_until_it_has_every_change(kubernetes):
    space, is_slow = f"backlog-{uuid.uuid4().hex[:8]}", False
    kubernetes.request("POST", "/api/v1/namespaces", resource("v1", "Namespace", space))
    kubernetes.create_many([app("a", space)])  # small, and the one object that a check of the version lists

    async def pump(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while data := await reader.read(4096):
                writer.write(data)
                await asyncio.sleep(0.05 if is_slow else 0)

    async def relay(reader, writer):
        with contextlib.closing(writer):
            far_reader, far_writer = await asyncio.open_connection(LOOPBACK, kubernetes.port)
            await asyncio.gather(pump(reader, far_writer), pump(far_reader, writer))

    async with await asyncio.start_server(relay, LOOPBACK, 0) as link:
        url = f"https://{LOOPBACK}:{link.sockets[0].getsockname()[1]}"
        kubeconfig = kubernetes.write_kubeconfig(space, {"token": kubernetes.tokens["admin"]}, url)
        options = {"namespaces": (space,), "max_backlog": 1, "probe_interval": 0.5, "watch_seconds": 600}
        try:
            async with running(kubeconfig, **options) as (_, sink):
                feed = sink.feeds[Kind.APPLICATION, f"argoproj.io/{space}"]
                await until(lambda: feed.state is FeedState.LIVE)
                is_slow = True
                apps = [app(f"b{number}", space, annotations={"filler": "x" * 6000}) for number in range(150)]
                await asyncio.to_thread(kubernetes.create_many, apps)
                await until(lambda: feed.state is FeedState.STALE, seconds=20)
                assert "late" in feed.reason and len(feed.names) < 151
                is_slow = False
                await until(lambda: feed.state is FeedState.LIVE and len(feed.names) == 151)
        finally:
            kubernetes.request("DELETE", f"/apis/argoproj.io/v1alpha1/namespaces/{space}/applications")
