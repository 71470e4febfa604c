"""Requests to Palette: paced, retried and bounded. No message quotes a reply, which could repeat the key."""

import asyncio
import os
import time
from collections.abc import Mapping
from typing import NamedTuple, TypeVar

import aiohttp
import msgspec
from aiolimiter import AsyncLimiter

from gateway.errors import InvalidSourceData, SourceUnavailable
from gateway.runtime.metrics import count_call
from gateway.runtime.retry import backoff
from gateway.sources.palette_api.options import PaletteOptions
from gateway.sources.palette_api.records import RawError

T = TypeVar("T")

ATTEMPTS = 3
FIRST_RETRY_SECONDS = 0.5
MAX_PAUSE_SECONDS = 60
MAX_REPLY_BYTES = 8 << 20
_HINTS = {401: ": check the API key", 403: ": the API key has no right to this project", 429: ": too many requests"}


class Request(NamedTuple):
    step: str  # for messages, as in "listing deployments"
    path: str
    project_uid: str | None = None
    query: Mapping[str, str] | None = None
    body: object = None  # makes it a POST


class Response(NamedTuple):
    step: str
    status: int
    body: bytes

    def decode(self, shape: type[T]) -> T:
        if self.status != 200:
            hint = ": redirects are not followed" if 300 <= self.status < 400 else _HINTS.get(self.status, "")
            raise unavailable(self.step, f"HTTP {self.status}{hint}")
        try:
            return msgspec.json.decode(self.body, type=shape)
        except (ValueError, RecursionError) as error:
            raise invalid(self.step, f"the reply is not the expected JSON: {error}") from None

    @property
    def is_not_found(self) -> bool:
        """Palette's own word for it. A proxy's 404 says nothing of the object."""
        try:
            return self.status == 404 and msgspec.json.decode(self.body, type=RawError).code == "ResourceNotFound"
        except (ValueError, RecursionError):
            return False


def unavailable(step: str, cause: str) -> SourceUnavailable:
    return SourceUnavailable(f"Palette API: {step} failed: {cause}")


def invalid(step: str, cause: str) -> InvalidSourceData:
    return InvalidSourceData(f"Palette API: {step} failed: {cause}")


def _describe(error: aiohttp.ClientError) -> str:
    if isinstance(error, aiohttp.ClientSSLError):
        return "the TLS handshake failed; is its certificate trusted?"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "its host name was not found"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno)
    return f"the exchange broke off ({type(error).__name__})"


class PaletteHttp:
    def __init__(self, options: PaletteOptions) -> None:
        self._options = options
        burst = max(1.0, options.requests_per_second)
        self._limiter = AsyncLimiter(burst, burst / options.requests_per_second)
        self._paused_until = 0.0
        self._session = aiohttp.ClientSession(
            headers={"ApiKey": options.header_key, "Accept": "application/json"},
            cookie_jar=aiohttp.DummyCookieJar(),
            trust_env=not options.on_loopback,
        )

    async def close(self) -> None:
        await self._session.close()

    async def send(self, request: Request) -> Response:
        """The last answer, whatever its status. Raises SourceUnavailable if none came in time."""
        seconds = self._options.timeout_seconds
        deadline = time.monotonic() + seconds
        delays = backoff(FIRST_RETRY_SECONDS, MAX_PAUSE_SECONDS)
        try:
            async with asyncio.timeout(seconds):
                for attempts_left in reversed(range(ATTEMPTS)):
                    delay = next(delays)
                    await self._wait_for_rate_limit(request, deadline)
                    try:
                        answer = await self._exchange(request, delay)
                        if answer.status != 429 and answer.status < 500:
                            return answer
                        cause = f"HTTP {answer.status}{_HINTS.get(answer.status, '')}"
                    except aiohttp.ClientError as error:
                        cause = _describe(error)
                    if not attempts_left or time.monotonic() + delay >= deadline:
                        break
                    await asyncio.sleep(delay)
        except TimeoutError:
            cause = f"no answer in {seconds:g} s"
        raise unavailable(request.step, cause)

    async def _wait_for_rate_limit(self, request: Request, deadline: float) -> None:
        while True:
            if self._paused_until >= deadline:
                raise unavailable(request.step, "HTTP 429: Palette asked for a pause")
            await asyncio.sleep(self._paused_until - time.monotonic())
            await self._limiter.acquire()
            if self._paused_until <= time.monotonic():
                return

    async def _exchange(self, request: Request, pause: float) -> Response:
        ok = False
        try:
            async with self._session.request(
                "GET" if request.body is None else "POST",
                self._options.url.rstrip("/") + request.path,
                params=request.query,
                json=request.body,
                headers={"ProjectUid": request.project_uid} if request.project_uid else None,
                allow_redirects=False,  # the key would go along
            ) as reply:
                if reply.status == 429:  # the budget is shared, so every request waits
                    asked = reply.headers.get("Retry-After", "")
                    pause = max(pause, min(float(asked), MAX_PAUSE_SECONDS)) if asked.isdecimal() else pause
                    self._paused_until = max(self._paused_until, time.monotonic() + pause)
                body = bytearray()
                async for chunk in reply.content.iter_any():
                    body += chunk
                    if len(body) > MAX_REPLY_BYTES:
                        raise invalid(request.step, f"the reply is over {MAX_REPLY_BYTES >> 20} MB")
            answer = Response(request.step, reply.status, bytes(body))
            ok = answer.status == 200 or answer.is_not_found
            return answer
        finally:
            count_call("palette", ok=ok)
