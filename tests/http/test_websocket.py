"""The graphql-transport-ws protocol."""

import asyncio
import queue

import pytest

from gateway.http.uvicorn_limits import BoundedWebSocket
from tests.http.wire import COUNT, INIT, WATCH, close_frame, gauge, receive, send, subscribe_message
from tests.lab.processes import wait_for
from tests.running import serving

QUIET = "subscription { gitOpsAppChanged { type } }"


def test_queries_and_subscriptions_share_a_socket_and_ids_can_be_used_again(client):
    with client.subscribe(WATCH) as subscription:
        link = subscription.socket
        assert len(subscription.snapshot()) == 40
        for _ in range(2):
            send(link, subscribe_message(COUNT, "q"))
            assert receive(link) == {"id": "q", "type": "next", "payload": {"data": {"gitOpsApps": {"totalCount": 40}}}}
            assert receive(link) == {"id": "q", "type": "complete"}
        send(link, {"type": "complete", "id": "unknown"}, {"type": "complete", "id": "1"}, {"type": "ping"})
        assert receive(link) == {"type": "pong"}
        wait_for("the subscription's end", lambda: gauge(client, "subscriptions") == 0)
        send(link, subscribe_message(WATCH))
        assert len(subscription.snapshot()) == 40


@pytest.mark.parametrize(
    "document", ["{", "{ nothing }", 'subscription { gitOpsAppChanged(where: {labelSelector: "!!"}) { type } }']
)
def test_a_bad_operation_is_an_error_message_and_the_socket_lives(client, document):
    with client.subscribe(document) as subscription:
        message = subscription.message()
        assert (message["type"], message["payload"][0]["extensions"]["code"]) == ("error", "BAD_USER_INPUT")
        send(subscription.socket, {"type": "ping"})
        assert subscription.message() == {"type": "pong"}


@pytest.mark.parametrize(
    ("messages", "code"),
    [
        pytest.param(["{"], 4400, id="not JSON"),
        pytest.param([b"\x00"], 4400, id="binary"),
        pytest.param(["[]"], 4400, id="not an object"),
        pytest.param([{"type": "é" * 200}], 4400, id="unknown type"),
        pytest.param(['{"type":"ping","payload":{"a":' + "[" * 50_000], 4400, id="deep"),
        pytest.param([INIT, {"type": "subscribe", "payload": {"query": COUNT}}], 4400, id="no id"),
        pytest.param([INIT, {"type": "subscribe", "id": "1"}], 4400, id="no payload"),
        pytest.param([INIT, subscribe_message(COUNT, variables=[])], 4400, id="variables not an object"),
        pytest.param([subscribe_message(COUNT)], 4401, id="before init"),
        pytest.param(
            [INIT, subscribe_message(QUIET, "é" * 99), subscribe_message(QUIET, "é" * 99)], 4409, id="same id"
        ),
        pytest.param([INIT, INIT], 4429, id="init twice"),
        pytest.param([" " * (2**17 + 1)], 1009, id="max-message-bytes"),
        pytest.param([[" "] * 1_024], 1009, id="too many fragments"),
    ],
)
def test_a_breach_of_the_protocol_gets_its_close_code(client, messages, code):
    with client.socket() as link:
        send(link, *messages)
        assert close_frame(link).code == code


def test_text_that_is_not_utf8_gets_its_close_code(client):
    with client.socket() as link:
        link.send(b"\xff\xfe", text=True)
        assert close_frame(link).code == 1007


def test_the_legacy_protocol_is_not_spoken(client):
    with client.socket(subprotocols=["graphql-ws"]) as link:
        assert close_frame(link).code == 4406


def test_a_reply_just_after_a_missed_pong_meets_a_disconnection(small_fleet, monkeypatch):
    protocols, start_keepalive = queue.Queue(), BoundedWebSocket.start_keepalive
    monkeypatch.setattr(BoundedWebSocket, "start_keepalive", lambda self: (protocols.put(self), start_keepalive(self)))

    async def reply_too_late(protocol):
        protocol.keepalive_timeout()
        await protocol.send({"type": "websocket.send", "text": "{}"})

    with serving(files=[str(small_fleet)]) as client, client.socket():
        protocol = protocols.get(timeout=10)
        error = asyncio.run_coroutine_threadsafe(reply_too_late(protocol), protocol.loop).exception(10)
    assert isinstance(error, OSError)  # which is how an ASGI server reports a client that has gone
