"""Subscribing to the ledger's events."""

import asyncio

from gateway.ledger.cursors import NO_ROW, Position, write_cursor
from gateway.ledger.sql.recorded_order import read_head

RECORDED = """subscription($where: GitOpsScope, $kind: [GitOpsEventKind!], $after: String) {
  gitOpsEventRecorded(where: $where, kind: $kind, after: $after) {
    cursor node { id kind subject { name } deploy { revision } changes { path before after } } } }"""
PRESENT = "{ gitOpsEvents(first: 0) { subscriptionCursor } }"


def present_cursor(client, token=None):
    return client.data(PRESENT, token)["subscriptionCursor"]


def first_cursor(client):
    """A cursor from before the ledger's first event."""
    head = asyncio.run_coroutine_threadsafe(client.gateway.services.ledger.read(read_head), client.loop).result(120)
    return write_cursor(Position(0, NO_ROW), head.cursor_key)


def next_edge(stream):
    message = stream.message()
    assert message["type"] == "next", message
    assert "errors" not in message["payload"], message
    return message["payload"]["data"]["gitOpsEventRecorded"]


def brief(edge):
    return f"{edge['node']['kind']} {edge['node']['subject']['name']}"


def until_error(stream):
    """The replies up to the end of the subscription, and the code and message of the error that ended it."""
    replies = []
    while (message := stream.message())["type"] == "next":
        replies.append(message["payload"])
    (error,) = message["payload"]
    return replies, error["extensions"]["code"], error["message"]


def replay(client, after, token=None, **variables):
    """The edges after a cursor, on a gateway that records nothing new and says so at the end."""
    with client.subscribe(RECORDED, token, after=after, **variables) as stream:
        replies, code, message = until_error(stream)
    assert (code, "records no new events" in message) == ("SOURCE_UNAVAILABLE", True), message
    assert not any("errors" in reply for reply in replies), replies
    return [reply["data"]["gitOpsEventRecorded"] for reply in replies]


def refusal(client, after):
    with client.subscribe(RECORDED, after=after) as stream:
        replies, code, message = until_error(stream)
    assert (replies, code) == ([], "BAD_USER_INPUT"), message
    return message
