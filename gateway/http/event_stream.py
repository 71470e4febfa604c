"""Server-Sent Events, in graphql-sse's "distinct connections" mode."""

import asyncio
from contextlib import aclosing

import graphql
import msgspec
from starlette.types import Receive, Send

from gateway.graph.execution.planning import Plan
from gateway.graph.execution.replies import Reply, RequestError, error_reply
from gateway.http.admission import Admission, Requester

_HEARTBEAT_SECONDS = 12  # under the idle timeouts of common proxies
_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-store"),
    (b"x-accel-buffering", b"no"),
]


def _next(reply: Reply) -> bytes:
    return b"event: next\ndata: %s\n\n" % msgspec.json.encode(reply)


async def send_event_stream(
    admission: Admission, requester: Requester, plan: Plan, receive: Receive, send: Send
) -> None:
    async def write(data: bytes, *, more: bool = True) -> None:
        await send({"type": "http.response.body", "body": data, "more_body": more})

    async def send_replies() -> None:
        async with aclosing(admission.engine.stream(plan, requester.caller)) as replies:
            async for reply in replies:
                await write(_next(reply))
                # This write waits for a slow client, so the reply counts against the memory budget until it is sent.
                await write(b"")

    async def send_heartbeats() -> None:
        while True:
            await write(b":\n\n")
            await asyncio.sleep(_HEARTBEAT_SECONDS)

    async def wait_for_client_to_leave() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass

    async def raise_disconnect_reason() -> None:
        raise RequestError(await admission.wait_for_disconnect_reason(requester))

    await send({"type": "http.response.start", "status": 200, "headers": _HEADERS})
    jobs = [send_replies, send_heartbeats]
    # Only a subscription is ended early. A query or a mutation runs to its end, as it would over plain HTTP.
    if plan.operation.operation is graphql.OperationType.SUBSCRIPTION:
        jobs += [wait_for_client_to_leave, raise_disconnect_reason]
    tasks = [asyncio.create_task(job()) for job in jobs]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
    if errors := [error for task in done if (error := task.exception())]:
        await write(_next(error_reply(errors[0])))
    await write(b"event: complete\ndata:\n\n", more=False)
