"""HTTP to one API server, as the gateway or as a caller."""

import asyncio
import re
import socket
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import quote, urlencode

import aiohttp
from yarl import URL

from gateway.errors import SourceUnavailable, Unauthenticated
from gateway.formats.urls import without_credentials
from gateway.runtime.metrics import count_call
from gateway.sources.kubernetes.connection import Connection, Reply
from gateway.sources.kubernetes.credentials import ClusterCredentials, Credentials
from gateway.sources.kubernetes.kubeconfig import ClusterChoice, choose_clusters

__all__ = ["Client", "ClusterChoice", "choose_clusters"]

_TOKEN = re.compile(r"[!-~]+")


@dataclass(frozen=True)
class _Call:
    method: str
    path: str
    query: Mapping[str, str] | None
    headers: Mapping[str, str]
    body: bytes | None = field(default=None, repr=False)
    caller_token: str | None = field(default=None, repr=False)


def _probed_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    """Keep-alives notice within 8 s that a firewall has dropped one quiet connection, while the others still work."""
    opened = socket.socket(*address[:3])
    opened.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in (("TCP_KEEPIDLE", 4), ("TCP_KEEPALIVE", 4), ("TCP_KEEPINTVL", 1), ("TCP_KEEPCNT", 4)):
        if hasattr(socket, name):  # the first is Linux's name, the second macOS's
            opened.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return opened


class Client:
    """A Connection with the gateway's own credentials, which are first loaded when a request needs them."""

    def __init__(self, choice: ClusterChoice) -> None:
        self.name = choice.name
        self._credentials = Credentials(choice)

    async def __aenter__(self) -> Self:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, socket_factory=_probed_socket),  # each watch holds a connection
            cookie_jar=aiohttp.DummyCookieJar(),  # a proxy's cookie must not pass from one identity to another
            timeout=aiohttp.ClientTimeout(sock_connect=10),
            headers={"Accept": "application/json", "User-Agent": "gitops-gateway"},
            read_bufsize=2**20,
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._credentials.close()
        await self._session.close()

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
        return await self._exchange(_Call(method, path, query, {"Content-Type": content_type}, body), timeout)

    def as_caller(self, token: str) -> Connection:
        """A Connection that presents this bearer token and nothing of the gateway's."""
        if not _TOKEN.fullmatch(token or ""):
            raise Unauthenticated(f"Plane {self.name}: acting as the caller: the bearer token is empty or malformed")
        return _CallerConnection(self, token)

    @asynccontextmanager
    async def stream(
        self, path: str, query: Mapping[str, str], headers: Mapping[str, str] | None = None, *, timeout: float = 30
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """A GET whose body is read as it comes. `timeout` bounds the wait for the status line alone."""
        call = _Call("GET", path, query, headers or {})
        async with self._faults_explained(call):
            async with asyncio.timeout(timeout):
                response = await self._open(call)
            async with response:
                yield response

    async def _exchange(self, call: _Call, timeout: float) -> Reply:
        async with self._faults_explained(call), asyncio.timeout(timeout), await self._open(call) as response:
            return Reply(response.status, await response.read())

    @asynccontextmanager
    async def _faults_explained(self, call: _Call) -> AsyncIterator[None]:
        try:
            yield
        except (aiohttp.ClientError, OSError) as error:
            cause = "no answer in time" if isinstance(error, TimeoutError) else str(error) or type(error).__name__
            if isinstance(error, aiohttp.ClientPayloadError):
                cause = "the connection broke in the middle of the answer"
            # Not chained: the repr of some aiohttp errors holds the request's headers.
            raise SourceUnavailable(
                f"Plane {self.name}: {call.method} {call.path}: {without_credentials(cause)}"
            ) from None

    async def _open(self, call: _Call) -> aiohttp.ClientResponse:
        access = await self._credentials.current()
        response = await self._send(call, access)
        if response.status != 401 or call.caller_token is not None:
            return response
        await response.read()
        renewed = await self._credentials.renewed(access)
        return await self._send(call, renewed) if renewed else response

    async def _send(self, call: _Call, access: ClusterCredentials) -> aiohttp.ClientResponse:
        identity, tls = access.own_headers, access.own_tls
        if call.caller_token is not None:
            if not access.server.startswith("https://"):  # such as `kubectl proxy`, which adds its own identity
                raise SourceUnavailable(f"Plane {self.name}: acting as the caller: the server's URL is not https")
            identity, tls = (("Authorization", f"Bearer {call.caller_token}"),), access.anonymous_tls
        query = f"?{urlencode(call.query, quote_via=quote)}" if call.query else ""
        ok = False
        try:
            response = await self._session.request(
                call.method,
                URL(f"{access.server}{call.path}{query}", encoded=True),
                data=call.body,
                headers=[*call.headers.items(), *identity],
                ssl=tls,
                server_hostname=access.server_name,
                proxy=access.proxy,
                allow_redirects=False,
            )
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
        call = _Call(method, path, query, {"Content-Type": content_type}, body, self._token)
        return await self._client._exchange(call, timeout)
