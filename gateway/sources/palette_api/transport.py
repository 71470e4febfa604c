"""Sends requests to Palette, with a rate limit and retries. No error quotes a reply, which could repeat the API key."""

import asyncio
import time
from collections.abc import Mapping
from typing import NamedTuple, TypeVar

import aiohttp
import msgspec
from aiolimiter import AsyncLimiter

from gateway.errors import InvalidSourceData, SourceUnavailable
from gateway.runtime.http_client import ReplyTooLarge, describe_error, open_session, read_body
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
    body: object = None  # With a body the request is a POST, and otherwise a GET.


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
        """Whether Palette itself said that it has no such object. A 404 without its error code may be a proxy's."""
        try:
            return self.status == 404 and msgspec.json.decode(self.body, type=RawError).code == "ResourceNotFound"
        except (ValueError, RecursionError):
            return False


def unavailable(step: str, cause: str) -> SourceUnavailable:
    return SourceUnavailable(f"Palette API: {step} failed: {cause}")


def invalid(step: str, cause: str) -> InvalidSourceData:
    return InvalidSourceData(f"Palette API: {step} failed: {cause}")


class PaletteHttp:
    def __init__(self, options: PaletteOptions) -> None:
        self._options = options
        burst = max(1.0, options.requests_per_second)
        self._limiter = AsyncLimiter(burst, burst / options.requests_per_second)
        self._paused_until = 0.0
        self._session = open_session(options.url, headers={"ApiKey": options.header_key, "Accept": "application/json"})

    async def close(self) -> None:
        await self._session.close()

    async def send(self, request: Request) -> Response:
        """Return the first response that is not a 429 or a 5xx. Raises SourceUnavailable if none comes in time."""
        seconds = self._options.timeout_seconds
        deadline = time.monotonic() + seconds
        delays = backoff(FIRST_RETRY_SECONDS, MAX_PAUSE_SECONDS)
        try:
            async with asyncio.timeout(seconds):
                for attempts_left in reversed(range(ATTEMPTS)):
                    delay = next(delays)
                    await self._wait_for_rate_limit(request, deadline)
                    try:
                        response = await self._exchange(request, delay)
                        if response.status != 429 and response.status < 500:
                            return response
                        cause = f"HTTP {response.status}{_HINTS.get(response.status, '')}"
                    except aiohttp.ClientError as error:
                        cause = describe_error(error)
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
                allow_redirects=False,  # A redirect would take the API key to another host.
            ) as reply:
                if reply.status == 429:  # Palette's limit is for our address, so all requests must pause.
                    asked = reply.headers.get("Retry-After", "")
                    if asked.isdecimal():
                        pause = max(pause, min(float(asked), MAX_PAUSE_SECONDS))
                    self._paused_until = max(self._paused_until, time.monotonic() + pause)
                response = Response(request.step, reply.status, await read_body(reply, MAX_REPLY_BYTES))
            ok = response.status == 200 or response.is_not_found
            return response
        except ReplyTooLarge as error:
            raise invalid(request.step, str(error)) from None
        finally:
            count_call("palette", ok=ok)
