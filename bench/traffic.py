"""A lean HTTP client, so that the load generator takes little of the two cores that it shares."""

import asyncio
import statistics
import time
from contextlib import asynccontextmanager
from dataclasses import dataclass
from urllib.parse import urlsplit

import msgspec

PATIENCE_SECONDS = 300


class OutOfTime(RuntimeError):
    pass


@dataclass(frozen=True)
class Request:
    path: str
    body: bytes | None = None

    def encoded(self) -> bytes:
        head = f"{'POST' if self.body else 'GET'} {self.path} HTTP/1.1\r\nHost: 127.0.0.1\r\n"
        if self.body:
            head += f"Content-Type: application/json\r\nContent-Length: {len(self.body)}\r\n"
        return f"{head}\r\n".encode() + (self.body or b"")


class Link:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    async def timed(self, request: Request) -> tuple[float, bytes]:
        """Seconds to the reply's last byte, and its body. A refusal or a GraphQL error ends the run."""
        data, started = request.encoded(), time.perf_counter()
        self._writer.write(data)
        async with asyncio.timeout(PATIENCE_SECONDS):
            head = (await self._reader.readuntil(b"\r\n\r\n")).lower()
            if b"content-length:" in head:
                body = await self._reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
            else:
                chunks = []
                while size := int(await self._reader.readline(), 16):
                    chunks.append((await self._reader.readexactly(size + 2))[:-2])
                await self._reader.readline()
                body = b"".join(chunks)
        seconds = time.perf_counter() - started
        if head.split()[1] != b"200" or b'"errors":' in body:
            raise (OutOfTime if b"max-operation-seconds" in body else RuntimeError)(
                f"{request.path}: {head[:15]!r} {body[-600:]!r}"
            )
        return seconds, body

    async def json(self, request: Request) -> dict:
        return msgspec.json.decode((await self.timed(request))[1])


@asynccontextmanager
async def link_to(url: str):
    address = urlsplit(url)
    reader, writer = await asyncio.open_connection(address.hostname, address.port, limit=2**22)
    try:
        yield Link(reader, writer)
    finally:
        writer.close()


@dataclass(frozen=True)
class Timings:
    seconds: list[float]

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    @property
    def p99(self) -> float:
        return sorted(self.seconds)[min(int(len(self.seconds) * 0.99), len(self.seconds) - 1)]


async def in_turn(rounds: int, *sides) -> list[Timings]:
    """Each side is a URL and a function from a number to a request. They alternate, so noise falls on all alike."""
    seconds = [[] for _ in sides]
    for number in range(-2, rounds):  # two to warm up
        for (url, request), taken in zip(sides, seconds, strict=True):
            async with link_to(url) as link:
                elapsed, _ = await link.timed(request(number + 2))
            if number >= 0:
                taken.append(elapsed)
    return list(map(Timings, seconds))


async def repeat(url: str, request, keep_going, *, connections: int = 1) -> Timings:
    seconds: list[float] = []
    deadline = time.monotonic() + PATIENCE_SECONDS

    async def work(first: int) -> None:
        async with link_to(url) as link:
            for number in range(first, 10**7, connections):
                if not keep_going() or time.monotonic() > deadline:
                    return
                seconds.append((await link.timed(request(number)))[0])

    await asyncio.gather(*map(work, range(connections)))
    return Timings(seconds)


def for_seconds(seconds: float):
    deadline = time.monotonic() + seconds
    return lambda: time.monotonic() < deadline
