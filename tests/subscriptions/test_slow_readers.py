"""Readers that fall behind, and readers that go."""

import asyncio
import gc
import json
import socket
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.subscriptions.pending_events import EventType, PendingEvents
from gateway.subscriptions.subscriber import Subscriber
from tests.lab.processes import wait_for
from tests.running import Subscription
from tests.subscriptions.objects import app, app_set, listing
from tests.subscriptions.stage import brief, staged, subscription

pytestmark = pytest.mark.slow

BULK = 40  # changes of a megabyte each: far more than the sockets between the two ends can hold


@contextmanager
def stalling(client, document):
    """A subscription whose socket is read no further than the test reads it."""
    address = urlsplit(client.url)
    link = socket.socket()
    link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**16)
    link.connect((address.hostname, address.port))
    with client.socket(sock=link, max_queue=1, max_size=None, compression=None, close_timeout=1) as connection:
        connection.send(json.dumps({"type": "connection_init"}))
        connection.recv(60)
        connection.send(json.dumps({"type": "subscribe", "id": "1", "payload": {"query": document}}))
        yield Subscription(connection)


def test_a_stalled_reader_gets_coalesced_events_then_reset_and_holds_nobody_up(tmp_path):
    def stall():
        for number in range(BULK):
            stage.put(app("big", health=f"H{number}", summary={"images": ["x" * 2**20]}))
            assert quick.event()["app"] == {"health": f"H{number}"}

    def add(*names, health="Healthy"):
        for name in names:
            stage.put(app(name, health=health))
            assert quick.event()["app"] == {"health": health}

    with (
        staged(tmp_path, [app("big"), app("old")], max_queued_events=10) as stage,
        stalling(stage.client, subscription("health images")) as slow,
        stage.client.subscribe(subscription("health")) as quick,
    ):
        slow.snapshot(), quick.snapshot()
        stall()
        add("new", "fleeting")
        add("new", "old", health="Degraded")
        for name in ("fleeting", "old"):
            stage.delete(app(name))
            assert brief(quick.event()) == f"REMOVED {name}"
        *big, new, old = slow.until(lambda event: event["type"] == "REMOVED")
        assert len(big) < BULK / 2
        assert big[-1]["app"]["health"] == f"H{BULK - 1}"
        assert (brief(new), new["app"]["health"], brief(old)) == ("ADDED new", "Degraded", "REMOVED old")

        stall()
        add(*(f"more-{number}" for number in range(12)))
        assert set(map(brief, slow.until(lambda event: event["type"] == "RESET"))) == {"MODIFIED big", "RESET"}
        stage.delete(app("more-11"))
        assert stage.heard(slow) == ["REMOVED more-11"]


def test_neither_a_snapshot_nor_apps_outside_the_filter_count_towards_the_bound(tmp_path):
    mine = [app(f"mine-{number}") for number in range(20)]
    with (
        staged(tmp_path, mine, max_queued_events=5) as stage,
        stage.client.subscribe(subscription(), where={"project": ["default"]}) as stream,
    ):
        assert len(stream.snapshot()) == 20
        stage.relist([*mine[1:], *(app(f"other-{number}", project="other") for number in range(600))])
        assert stage.heard(stream) == ["REMOVED mine-0"]


@given(st.lists(st.none() | st.tuples(st.sampled_from("abcde"), st.none() | st.integers(1, 3))), st.integers(1, 6))
def test_however_reads_and_changes_interleave_the_reader_ends_with_the_truth(steps, bound):
    pending, truth, copy = PendingEvents(bound, initial=True), {}, {}

    def read():
        event = pending.take()
        if event.type is EventType.RESET:
            copy.clear()
            copy.update(truth)
        elif event.type is EventType.REMOVED:
            del copy[event.app_id]
        elif event.app_id:
            assert (event.app_id in copy) == (event.type is EventType.MODIFIED)
            copy[event.app_id] = event.app

    for position, step in enumerate(steps):
        if position == 4:
            pending.end_snapshot()
        if step:
            id, state = step
            pending.put(id, state, matched_before=truth.pop(id, None) is not None)
            truth |= {id: state} if state else {}
        elif pending:
            read()
    pending.end_snapshot()
    while pending:
        read()
    assert copy == truth


def test_nothing_is_left_behind_when_subscribers_go(tmp_path):
    objects = [app("a", owner="set"), app_set("set", listing(a="1"))]
    with staged(tmp_path, objects) as stage:

        def tasks():
            return stage.inside(lambda: len(asyncio.all_tasks()))

        def subscribers():
            gc.collect()
            return sum(type(found) is Subscriber for found in gc.get_objects())

        before = tasks()
        with ExitStack() as stack:
            fields = ("name", "findings { kind }", "appSetValues { values }")
            streams = [stack.enter_context(stage.client.subscribe(subscription(each))) for each in fields]
            for stream in streams:
                stream.snapshot()
            assert subscribers() == 3
            streams[0].socket.send(json.dumps({"type": "complete", "id": "1"}))
            stage.await_subscribers(2)
            streams[1].socket.socket.shutdown(socket.SHUT_RDWR)
            stage.await_subscribers(1)
        stage.await_subscribers(0)
        wait_for("the tasks to end", lambda: tasks() <= before, 30)
        wait_for("the subscribers to be freed", lambda: subscribers() == 0, 30)
