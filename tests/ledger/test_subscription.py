"""gitOpsEventRecorded: each event once and in order, on any replica, or else an error."""

import asyncio
import json
import random
from contextlib import ExitStack

import pytest
from sqlalchemy import select

from gateway.errors import BadUserInput
from gateway.ledger import tail as tails
from gateway.ledger.cursors import Position, read_cursor, write_cursor
from gateway.ledger.records import STATE, to_seconds
from gateway.ledger.sql import recorded_order
from gateway.ledger.sql.retention import remove_before
from gateway.ledger.sql.streams import read_streams
from gateway.ledger.sql.tables import events
from tests.lab.processes import wait_for
from tests.ledger.apps import EVENTS, Story, sha
from tests.ledger.cluster import has, settled
from tests.ledger.databases import execute
from tests.ledger.following import (
    RECORDED,
    brief,
    first_cursor,
    next_edge,
    present_cursor,
    refusal,
    replay,
    until_error,
)
from tests.ledger.reading import on_database, stored_rows
from tests.running import serving


def stored_ids(url):
    in_order = select(events.c.key).where(events.c.kind > STATE).order_by(events.c.seq)
    return [row.key.hex() for row in stored_rows(url, in_order)]


def ids(edges):
    return [edge["node"]["id"] for edge in edges]


@pytest.mark.slow
def test_a_subscriber_that_reconnects_to_another_replica_gets_each_event_once(home, url):
    app = home.app("web")
    with serving(ledger=url, **home.settings) as second:
        settled(second)
        with serving(ledger=url, **home.settings) as first:
            listed = [event["id"] for event in settled(first, has("CREATED"))["nodes"]]
            cursor = present_cursor(first)
            app.sync(sha(0))  # between the list and the subscription
            with first.subscribe(RECORDED, after=cursor) as stream:
                for number in range(1, 6):
                    app.sync(sha(number))
                edges = [next_edge(stream) for _ in range(3)]
        app.sync(sha("bad"), "Failed")  # while it is not connected
        with second.subscribe(RECORDED, after=edges[-1]["cursor"]) as stream:
            edges += [next_edge(stream) for _ in range(4)]
            app.delete()
            edges.append(next_edge(stream))
    assert list(map(brief, edges)) == [*["DEPLOYED web"] * 6, "SYNC_FAILED web", "DELETED web"]
    assert [edge["node"]["deploy"]["revision"] for edge in edges[:6]] == list(map(sha, range(6)))
    assert listed + ids(edges) == stored_ids(url)


@pytest.mark.slow
def test_one_poll_finds_another_replicas_writes_for_every_subscriber(home, url, monkeypatch):
    readers, read_batch = [], tails._read_batch

    async def noting_the_reader(ledger, position):
        readers.append(asyncio.current_task())
        return await read_batch(ledger, position)

    monkeypatch.setattr(tails, "_read_batch", noting_the_reader)
    app = home.app("web")
    other_namespace = home.settings | {
        "namespace": [f"{home.name}-empty"]
    }  # so only the first replica can record the app
    with (
        serving(ledger=url, **home.settings) as writing,
        serving(ledger=url, **other_namespace) as reading,
        ExitStack() as stack,
    ):
        settled(writing, has("CREATED"))
        settled(reading)
        tail = reading.gateway.services.ledger_tail
        streams = [stack.enter_context(reading.subscribe(RECORDED, where={"name": ["web"]})) for _ in range(10)]
        wait_for("the subscribers", lambda: tail._poller and tail._poller.subscribers == len(streams))
        app.sync(sha("a"))
        edges = [next_edge(stream) for stream in streams]
        assert edges == [edges[0]] * len(streams)
        assert brief(edges[0]) == "DEPLOYED web"
        assert set(readers) == {tail._poller.task}
        stack.close()
        wait_for("the end of the poll", tail._poller.task.done)


@pytest.mark.slow
def test_over_server_sent_events_and_through_an_outage(home, postgres):
    app = home.app("web")
    with serving(ledger=postgres.database(), **home.settings) as client:
        settled(client, has("CREATED"))
        request = {"query": RECORDED, "variables": {"after": present_cursor(client)}}
        with client.http.stream("POST", "/graphql", json=request, headers={"Accept": "text/event-stream"}) as response:
            replies = (json.loads(line[5:]) for line in response.iter_lines() if line.startswith("data: "))
            app.sync(sha("a"))
            edge = next(replies)["data"]["gitOpsEventRecorded"]
            assert brief(edge) == "DEPLOYED web"
            postgres.stop()
            try:
                (last,) = replies
                app.sync(sha("b"), "Failed")
                with client.subscribe(RECORDED) as stream:
                    assert until_error(stream)[1] == "SOURCE_UNAVAILABLE"
            finally:
                postgres.start()
        assert last["errors"][0]["extensions"]["code"] == "SOURCE_UNAVAILABLE"
        settled(client)
        with client.subscribe(RECORDED, after=edge["cursor"]) as stream:
            assert brief(next_edge(stream)) == "SYNC_FAILED web"


def test_a_replay_has_what_the_list_has_in_the_order_of_recording(tmp_path, url, monkeypatch):
    monkeypatch.setattr(recorded_order, "_EVENTS_AT_ONCE", 7)
    chance, story = random.Random(1), Story()
    apps = [story.app(f"app-{n}", project=f"team-{n % 2}", labels={"tier": f"t{n % 3}"}) for n in range(6)]
    for number in range(40):
        app = chance.choice(apps)
        app.sync(sha(number), chance.choice(["Succeeded", "Failed"]))
        if chance.random() < 0.3:
            app.edit(project=f"team-{number % 3}", destination={"name": "edge", "namespace": f"space-{number % 2}"})
    apps[0].delete()
    scopes = [
        {"project": ["team-1"]},
        {"name": ["app-0", "app-3"]},
        {"id": ["GitOpsApp:files/argocd/app-2"]},
        {"labelSelector": "tier=t1", "plane": ["files"]},
        {"destinationNamespace": ["space-1"]},
        {"service": ["app-4"]},
        {"cluster": ["edge"]},
    ]
    with story.recorded(tmp_path, url) as client:
        start = first_cursor(client)
        edges = replay(client, start)
        assert ids(edges) == stored_ids(url)
        for index in chance.sample(range(len(edges)), 4):
            assert replay(client, edges[index]["cursor"]) == edges[index + 1 :]
        for variables in [{"kind": ["SYNC_FAILED", "DELETED"]}, *({"where": where} for where in scopes)]:
            listed = {event["id"] for event in client.data(EVENTS, **variables)["nodes"]}
            assert 0 < len(listed) < len(edges), variables
            assert ids(replay(client, start, **variables)) == [id for id in ids(edges) if id in listed], variables
        assert replay(client, start, kind=[]) == replay(client, start, where={"name": []}) == []
        assert (present_cursor(client), replay(client, None)) == (None, [])


def test_a_cursor_that_cannot_be_followed_is_refused_with_the_reason(tmp_path, url):
    story = Story()
    app = story.app("web", limit=1)
    app.sync(sha("a"), "Failed")
    cutoff = to_seconds(story.clock.tick())
    app.sync(sha("b"), "Failed")
    app.sync(sha("c"))

    def retain(connection):
        (stream,) = [each for each in read_streams(connection) if not each.key.is_of_counterparts]
        remove_before(connection, stream, cutoff)

    with story.recorded(tmp_path, f"sqlite:///{tmp_path}/other.db") as other:
        of_other_ledger = replay(other, first_cursor(other))[0]["cursor"]
    with story.recorded(tmp_path, url) as client:
        created, removed, kept, last = replay(client, first_cursor(client))
        of_page = client.data("{ gitOpsEvents { pageInfo { endCursor } } }")["pageInfo"]["endCursor"]
        for malformed in ("", "nonsense", "é" * 40, of_page, last["cursor"][:-4]):
            assert "not a cursor of this subscription" in refusal(client, malformed)
        assert "from another ledger" in refusal(client, of_other_ledger)

        on_database(url, lambda database: database.write(retain))
        assert "retention has removed" in refusal(client, created["cursor"])
        assert replay(client, removed["cursor"]) == [kept, last]

        # As after a restore: first the seq is given to another event, and then it is not given out at all.
        execute(url, "UPDATE events SET at = at + 1")
        assert "earlier backup" in refusal(client, kept["cursor"])
        execute(url, "DELETE FROM events")
        execute(url, "UPDATE ledger SET next_seq = 2")
        assert "earlier backup" in refusal(client, last["cursor"])


def test_a_cursor_reads_back_only_unchanged_and_with_its_own_key():
    chance = random.Random(2)
    for _ in range(300):
        position, key = Position(chance.randrange(2 ** chance.randrange(63)), chance.randbytes(6)), chance.randbytes(32)
        cursor = write_cursor(position, key)
        assert read_cursor(cursor, key) == position
        index = chance.randrange(len(cursor))
        changed = cursor[:index] + chance.choice("Aa0 é".replace(cursor[index], "")) + cursor[index + 1 :]
        for wrong in ((changed, key), (cursor, chance.randbytes(32))):
            with pytest.raises(BadUserInput):
                read_cursor(*wrong)
