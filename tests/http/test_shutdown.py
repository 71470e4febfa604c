"""Operations that are still waiting for a source when the gateway has to stop."""

import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.http.wire import (
    INIT,
    close_frame,
    event_stream,
    first_error,
    gauge,
    log_lines,
    post_head,
    raw_socket,
    read_response,
    receive,
    send,
    subscribe_message,
)
from tests.lab.processes import LOOPBACK, wait_for
from tests.running import serving, serving_command
from tests.subscriptions.objects import app, project
from tests.subscriptions.stage import _write

pytestmark = pytest.mark.slow

VALUES = '{ gitOpsApp(name: "a") { helmValues { complete } } }'
SYNC = 'mutation { gitOpsSync(id: "GitOpsApp:files/argocd/a") { __typename } }'
SHORT_DRAIN = (
    "import runpy, gateway.http.server as s; s._DRAIN_SECONDS = 1; runpy.run_module('gateway', run_name='__main__')"
)


@contextmanager
def gateway_with_a_silent_remote(folder, **options):
    with socket.create_server((LOOPBACK, 0)) as listener:
        remote = f"git://{LOOPBACK}:{listener.getsockname()[1]}/dead.git"
        fleet = _write(folder / "fleet.json", [project("default"), app("a", repo=remote, commit="1" * 40)])
        flags = ("--files", fleet, "--git-allow", remote, "--max-receive-seconds=120")
        with serving_command(*flags, log=folder / "log", **options) as client:
            yield client


@pytest.mark.parametrize("second_signal", [False, True])
def test_a_query_that_waits_for_git_ends_with_an_error_on_every_transport(tmp_path, second_signal):
    options = {} if second_signal else {"command": (sys.executable, "-c", SHORT_DRAIN)}
    with (
        gateway_with_a_silent_remote(tmp_path, **options) as client,
        ThreadPoolExecutor() as pool,
        raw_socket(client, post_head(100) + b"{") as still_sending,
        event_stream(client, VALUES) as events,
        client.socket() as link,
    ):
        posted = pool.submit(client.post, VALUES)
        send(link, INIT, subscribe_message(VALUES))
        assert receive(link) == {"type": "connection_ack"}
        wait_for("the three queries", lambda: gauge(client, "requests_running") == 3)
        client.process.send_signal(signal.SIGTERM)

        message = receive(link)
        assert (message["type"], message["id"], close_frame(link).code) == ("error", "1", 1001)
        if second_signal:
            client.process.send_signal(signal.SIGTERM)
        response = posted.result(60)
        assert (response.status_code, response.headers["retry-after"]) == (503, "1")
        (_, streamed), end = events
        assert end == ("complete", None)
        for reply in (response.json(), streamed, {"errors": message["payload"]}):
            assert first_error(reply) == ("SOURCE_UNAVAILABLE", "this replica is shutting down; send the request again")
        assert read_response(still_sending)[0] == 503
        assert client.process.wait(60) == 0
    assert [line for line in log_lines(tmp_path / "log") if line["level"] == "error"] == []


def test_an_interrupted_mutation_is_not_told_to_try_again(small_fleet, monkeypatch):
    with serving(files=[str(small_fleet)]) as client:

        async def run_until_interrupted(execution):
            client.gateway.engine.shutdown.interrupt()
            await client.loop.create_future()

        monkeypatch.setattr("gateway.graph.execution.executor.Execution.run", run_until_interrupted)
        response = client.post(SYNC)
    code, message = first_error(response.json())
    assert (response.status_code, response.json()["data"], code) == (200, None, "SOURCE_UNAVAILABLE")
    assert "may have taken effect" in message
