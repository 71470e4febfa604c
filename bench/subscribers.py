"""How long a watch event takes to reach the last of many subscribers."""

import asyncio
import base64
import json
import re
import secrets
import time
from collections import defaultdict
from contextlib import ExitStack, closing, suppress
from urllib.parse import urlsplit

from websockets.frames import Frame, Opcode

from bench.traffic import Timings
from tests.lab.argocd import APPLICATIONS
from tests.lab.fleet import Member
from tests.lab.kubernetes import Kubernetes

_SELECTION = "{ gitOpsAppChanged { type app { view%d: name health sync revision operation { message } } } }"
_CHANGE = re.compile(rb'"change (-?\d+) ')
_PING = re.compile(rb"\x89\x04(.{4})", re.DOTALL)  # The server closes a socket that leaves one unanswered.
_HANDSHAKE = (
    "GET /graphql HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
    "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Protocol: graphql-transport-ws\r\nSec-WebSocket-Key: {}\r\n\r\n"
)


class _Reader(asyncio.Protocol):
    """Only scans the bytes: 200 full WebSocket clients would take a third of a core from what is measured."""

    def __init__(self, query: str, heard: dict[int, list[float]]) -> None:
        self._query, self._heard, self._unread = query, heard, b""
        self._greeted = False
        self.joined = asyncio.Event()

    def connection_made(self, transport) -> None:
        self._transport = transport
        transport.write(_HANDSHAKE.format(base64.b64encode(secrets.token_bytes(16)).decode()).encode())

    def data_received(self, data: bytes) -> None:
        now, text, end = time.perf_counter(), self._unread + data, 0
        for change in _CHANGE.finditer(text):
            self._heard[int(change[1])].append(now)
            end = change.end()
        self._unread = text[end:]
        if ping := _PING.search(data):
            self._transport.write(Frame(Opcode.PONG, ping[1]).serialize(mask=True))
        if not self._greeted:
            self._greeted = True
            subscribe = {"type": "subscribe", "id": "1", "payload": {"query": self._query}}
            for message in ({"type": "connection_init"}, subscribe, {"type": "ping"}):
                self._transport.write(Frame(Opcode.TEXT, json.dumps(message).encode()).serialize(mask=True))
        elif b'"pong"' in text:
            self.joined.set()


async def fan_out(
    url: str, kubernetes: Kubernetes, apps: list[Member], *, subscribers: int, selections: int, rate: int, seconds: int
) -> Timings:
    """Timed from when a plain watch on the same API server has the event. One that never arrives counts to the end."""
    heard: dict[int, list[float]] = defaultdict(list)
    changes, address = range(rate * seconds), urlsplit(url)
    run = secrets.token_hex(4)  # Writing the message that an earlier run left would cause no event.

    def write(number: int) -> str:
        patch = {"status": {"operationState": {"message": f"change {number} of {run}"}}}
        path = f"{APPLICATIONS}/{apps[number % len(apps)].application}"
        return kubernetes.request("PATCH", path, patch, link=writing)[1]["metadata"]["resourceVersion"]

    def watch(version: str) -> dict[int, float]:
        headers = {"Authorization": f"Bearer {kubernetes.tokens['admin']}"}
        watching.request("GET", f"{APPLICATIONS}?watch=true&resourceVersion={version}", headers=headers)
        events = watching.getresponse()
        return {int(_CHANGE.search(events.readline())[1]): time.perf_counter() for _ in changes}

    async def until_all_heard(numbers: range) -> None:
        async with asyncio.timeout(60):
            while any(len(heard[number]) < subscribers for number in numbers):
                await asyncio.sleep(0.1)

    with ExitStack() as stack:
        writing, watching = (stack.enter_context(closing(kubernetes.connect())) for _ in range(2))
        for number in range(subscribers):
            reader = _Reader(f"subscription Reader{number} {_SELECTION % (number % selections)}", heard)
            connecting = asyncio.get_running_loop().create_connection(
                lambda r=reader: r, address.hostname, address.port
            )
            stack.callback((await connecting)[0].close)
            await asyncio.wait_for(reader.joined.wait(), 60)
        # Each first takes stock of the fleet. One change that all have heard shows that this is over.
        reference = asyncio.create_task(asyncio.to_thread(watch, await asyncio.to_thread(write, -1)))
        await until_all_heard(range(-1, 0))
        started = time.perf_counter()
        for number in changes:
            await asyncio.sleep(started + number / rate - time.perf_counter())
            await asyncio.to_thread(write, number)
        with suppress(TimeoutError):
            await until_all_heard(changes)
        gave_up = time.perf_counter()
        watched = await reference
    arrived = (max(heard[number]) if len(heard[number]) == subscribers else gave_up for number in changes)
    return Timings([at - watched[number] for number, at in zip(changes, arrived, strict=True)])
