"""Sends requests to one API server, as the gateway or as a caller."""

import asyncio
import re
import socket
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Self

import aiohttp

from gateway.errors import SourceUnavailable, Unauthenticated
from gateway.formats.urls import without_credentials
from gateway.runtime.http_client import ReplyTooLarge, read_body
from gateway.runtime.metrics import count_call
from gateway.sources.kubernetes.connection import MAX_REPLY_BYTES, Connection, Reply, Request
from gateway.sources.kubernetes.kubeconfig import ClusterChoice, choose_clusters

if TYPE_CHECKING:
    from gateway.sources.kubernetes.credentials import ClusterCredentials

__all__ = ["Client", "ClusterChoice", "choose_clusters"]

MAX_BUSY_RETRIES = 10  # as in client-go
_TOKEN = re.compile(r"[!-~]+")


def _enable_keep_alive(response: aiohttp.ClientResponse) -> None:
    """Have TCP notice within 8 s that a firewall has dropped this quiet connection, while the others still work."""
    transport = response.connection.transport if response.connection else None
    if transport is None or transport.is_closing():  # the whole body has arrived already
        return
    opened = transport.get_extra_info("socket")
    opened.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in (("TCP_KEEPIDLE", 4), ("TCP_KEEPALIVE", 4), ("TCP_KEEPINTVL", 1), ("TCP_KEEPCNT", 4)):
        if hasattr(socket, name):  # Linux has TCP_KEEPIDLE where macOS has TCP_KEEPALIVE
            opened.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


class Client:
    """A Connection with the gateway's own credentials, which are first loaded when a request needs them."""

    def __init__(self, choice: ClusterChoice) -> None:
        # Only a process that talks to a cluster loads kubernetes-asyncio.
        from gateway.sources.kubernetes.credentials import Credentials

        self.name = choice.name
        self._credentials = Credentials(choice)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._credentials.close()

    async def request(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, str] | None = None,
        body: bytes | None = None,
        content_type: str = "application/json",
        timeout: float = 30,
    ) -> Reply:
        return await self._exchange(Request(method, path, query, body, content_type), timeout)

    async def address(self) -> str:
        """Return the server's URL, without asking it. Raise SourceUnavailable if the credentials have never loaded."""
        credentials = await self._credentials.current()
        return without_credentials(str(credentials.own_api.configuration.host))

    def as_caller(self, token: str) -> Connection:
        """Return a Connection that presents this bearer token and nothing of the gateway's."""
        if not _TOKEN.fullmatch(token or ""):
            raise Unauthenticated(f"Plane {self.name}: acting as the caller: the bearer token is empty or malformed")
        return _CallerConnection(self, token)

    @asynccontextmanager
    async def stream(
        self, path: str, query: Mapping[str, str], headers: Mapping[str, str] | None = None, *, timeout: float = 30
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Send a GET whose body is read as it arrives. `timeout` bounds only the wait for the status line."""
        request = Request("GET", path, query, headers=headers or {})
        async with self._explain_errors(request):
            async with asyncio.timeout(timeout):
                response = await self._open(request)
            async with response:
                _enable_keep_alive(response)
                yield response

    async def _exchange(self, request: Request, timeout: float) -> Reply:
        """Send a request and read the reply. After a 429 with Retry-After, send it again, as kubectl does.

        That is safe for a write, since the server answers 429 before it acts. Each attempt gets the whole timeout,
        so that a busy server yields a 429 and not a timeout, which would leave the outcome of a write in doubt.
        """
        retry_until = time.monotonic() + timeout
        retries_left = MAX_BUSY_RETRIES
        while True:
            async with self._explain_errors(request), asyncio.timeout(timeout), await self._open(request) as response:
                reply = Reply(response.status, await read_body(response, MAX_REPLY_BYTES))
            retry_after = response.headers.get("Retry-After", "")
            may_retry = reply.status == 429 and retry_after.isdecimal() and retries_left > 0
            if not may_retry or time.monotonic() + float(retry_after) >= retry_until:
                return reply
            retries_left -= 1
            await asyncio.sleep(float(retry_after))

    @asynccontextmanager
    async def _explain_errors(self, request: Request) -> AsyncIterator[None]:
        """Turn a network error into a SourceUnavailable that names the plane and the request."""
        try:
            yield
        except (aiohttp.ClientError, OSError, ReplyTooLarge) as error:
            cause = "no answer in time" if isinstance(error, TimeoutError) else str(error) or type(error).__name__
            if isinstance(error, aiohttp.ClientPayloadError):
                cause = "the connection broke in the middle of the answer"
            # Not chained: the repr of some aiohttp errors holds the request's headers.
            raise SourceUnavailable(
                f"Plane {self.name}: {request.method} {request.path}: {without_credentials(cause)}"
            ) from None

    async def _open(self, request: Request) -> aiohttp.ClientResponse:
        """Send a request. If the gateway's own credentials are refused, reload them and send it once more."""
        credentials = await self._credentials.current()
        response = await self._send(request, credentials)
        if response.status != 401 or request.caller_token is not None:
            return response
        try:
            renewed = await self._credentials.renewed(credentials)
        except BaseException:
            response.close()
            raise
        if renewed is None:
            return response
        response.close()
        return await self._send(request, renewed)

    async def _send(self, request: Request, credentials: "ClusterCredentials") -> aiohttp.ClientResponse:
        # A plain HTTP server may be `kubectl proxy`, which would add its own identity to the caller's request.
        if request.caller_token is not None and not credentials.is_https:
            raise SourceUnavailable(f"Plane {self.name}: acting as the caller: the server's URL is not https")
        ok = False
        try:
            response = await credentials.send(request)
            ok = response.status < 300 or response.status == 404
            return response
        except ValueError as error:
            if isinstance(error, aiohttp.ClientError):
                raise
            raise SourceUnavailable(f"Plane {self.name}: its server's URL or its credentials are malformed") from None
        finally:
            count_call("kubernetes", ok=ok)


class _CallerConnection:
    def __init__(self, client: Client, token: str) -> None:
        self._client, self._token = client, token

    async def request(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, str] | None = None,
        body: bytes | None = None,
        content_type: str = "application/json",
        timeout: float = 30,
    ) -> Reply:
        request = Request(method, path, query, body, content_type, caller_token=self._token)
        return await self._client._exchange(request, timeout)
