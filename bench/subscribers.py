"""How long a change takes to reach the last of many subscribers."""

import asyncio
import json
import time
from contextlib import AsyncExitStack

import aiohttp

from bench.traffic import Timings
from tests.lab.argocd import APPLICATIONS
from tests.lab.fleet import Member
from tests.lab.kubernetes import Kubernetes

_SELECTION = "{ gitOpsAppChanged { type app { name health sync revision operation { message } } } }"


async def fan_out(
    url: str, kubernetes: Kubernetes, apps: list[Member], *, subscribers: int, rate: int, seconds: int
) -> Timings:
    """Timed from sending the write, so it includes the API server's own work."""
    run = f"change-{time.time_ns()}-"
    sent: dict[int, float] = {}
    heard: dict[int, list[float]] = {}
    link = kubernetes.connect()

    def write(number: int) -> None:
        patch = {"status": {"operationState": {"message": f"{run}{number}"}}}
        sent[number] = time.perf_counter()
        kubernetes.request("PATCH", f"{APPLICATIONS}/{apps[number % len(apps)].application}", patch, link=link)

    async def listen(socket: aiohttp.ClientWebSocketResponse) -> None:
        async for message in socket:
            number = int(message.data.partition(run)[2].partition('"')[0])
            heard.setdefault(number, []).append(time.perf_counter())

    async def until_all_heard(numbers: range) -> None:
        async with asyncio.timeout(60):
            while any(len(heard.get(number, ())) < subscribers for number in numbers):
                await asyncio.sleep(0.1)

    async with AsyncExitStack() as stack:
        session = await stack.enter_async_context(aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)))
        for number in range(subscribers):
            query = f"subscription Reader{number} {_SELECTION}"
            socket = await stack.enter_async_context(
                session.ws_connect(f"{url}/graphql", protocols=["graphql-transport-ws"])
            )
            await socket.send_str(json.dumps({"type": "connection_init"}))
            await socket.receive()
            await socket.send_str(json.dumps({"type": "subscribe", "id": "1", "payload": {"query": query}}))
            await socket.send_str(json.dumps({"type": "ping"}))
            await socket.receive()  # the pong: it has joined
            stack.callback(asyncio.create_task(listen(socket)).cancel)
        # Each then takes stock of the fleet. One change that all have heard shows that this is over.
        await asyncio.to_thread(write, -1)
        await until_all_heard(range(-1, 0))
        started, changes = time.perf_counter(), range(rate * seconds)
        for number in changes:
            await asyncio.sleep(started + number / rate - time.perf_counter())
            await asyncio.to_thread(write, number)
        await until_all_heard(changes)
    link.close()
    return Timings([max(heard[number]) - sent[number] for number in changes])
