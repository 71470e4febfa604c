"""Sets up kubernetes-asyncio's ApiClient, which carries every request to an API server."""

import ssl
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import aiohttp
from yarl import URL

from gateway.runtime.http_client import open_connector
from gateway.runtime.socks import is_socks
from gateway.runtime.tls import client_context
from gateway.sources.kubernetes.connection import Request
from gateway.sources.kubernetes.library import ApiClient, Configuration

Header = tuple[str, str]

# The library runs `json.dumps` on any body whose type mentions JSON, and ours are encoded already. So it is told
# that the body is opaque, and the real type travels under this name as far as `_Session`.
_BODY_TYPE = "Body-Type"


class _Session:
    """Takes the place of the library's aiohttp session, which follows redirects and keeps cookies.

    A redirect could send a request to another server, and a proxy's cookie could pass from one caller to the next.
    """

    def __init__(self, connector: aiohttp.BaseConnector, headers: Sequence[Header]) -> None:
        self._session = aiohttp.ClientSession(
            connector=connector, headers=headers, cookie_jar=aiohttp.DummyCookieJar(), read_bufsize=2**20
        )

    async def request(self, method: str, url: str, headers: dict[str, str], **options: Any) -> aiohttp.ClientResponse:
        headers["Content-Type"] = headers.pop(_BODY_TYPE)
        exact_url = URL(url, encoded=True)  # or else an object named ".." would address its parent
        return await self._session.request(method, exact_url, headers=headers, allow_redirects=False, **options)

    async def close(self) -> None:
        await self._session.close()


def open_api_client(configuration: Configuration, headers: Sequence[Header] = ()) -> ApiClient:
    """Open a client that adds `headers` to each request. A name may repeat, as Impersonate-Group does."""
    tls = _tls_context(configuration)
    api = ApiClient(configuration)
    api.user_agent = "gitops-gateway"
    api.rest_client.pool_manager.detach()
    connector = open_connector(configuration.proxy, tls, limit=0)  # no limit, since each watch holds a connection
    if is_socks(configuration.proxy):  # the library knows only HTTP proxies
        api.rest_client.proxy = ""
    api.rest_client.pool_manager = cast(aiohttp.ClientSession, _Session(connector, headers))
    return api


def _tls_context(configuration: Configuration) -> ssl.SSLContext:
    authorities = _read_pem(configuration.ssl_ca_cert)
    certificate = _read_pem(configuration.cert_file)
    key_pair = f"{certificate}\n{_read_pem(configuration.key_file) or ''}" if certificate else ""
    return client_context(authorities, key_pair=key_pair, is_insecure=not configuration.verify_ssl)


def _read_pem(path: str | None) -> str | None:
    return Path(path).read_text("utf-8-sig", errors="replace") if path else None


async def send(api: ApiClient, request: Request, authorization: str | None) -> aiohttp.ClientResponse:
    """Return the response, of any status, with its body unread."""
    headers = {"Accept": "application/json", **request.headers}
    headers |= {"Content-Type": "application/octet-stream", _BODY_TYPE: request.content_type}
    if authorization:
        headers["Authorization"] = authorization
    response: aiohttp.ClientResponse = await api.call_api(
        request.path,
        request.method,
        query_params=list((request.query or {}).items()),
        header_params=headers,
        body=request.body or b"",
        _preload_content=False,
        _request_timeout=aiohttp.ClientTimeout(sock_connect=10),
    )
    return response
