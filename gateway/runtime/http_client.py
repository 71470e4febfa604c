"""The one way to set up an outbound HTTP client, and to read a reply within a bound."""

import os
import ssl
from collections.abc import Mapping

import aiohttp
from yarl import URL

from gateway.runtime.connector import Connector
from gateway.runtime.proxies import proxy_for
from gateway.runtime.socks import SocksConnector, is_socks
from gateway.runtime.tls import client_context

LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")


class ReplyTooLarge(Exception):
    """The body is longer than the caller allows. The message names the bound."""


def open_session(
    url: str,
    *,
    headers: Mapping[str, str] | None = None,
    tls: ssl.SSLContext | None = None,
    timeout_seconds: float | None = None,
) -> aiohttp.ClientSession:
    """Open a client for the server at `url`. It keeps no cookies and reads no .netrc, so it sends only `headers`.

    `tls` comes from `client_context`. Without it, the system's CAs are trusted.
    """
    proxy = proxy_for(url)
    if tls is None and (proxy or URL(url).scheme == "https"):  # Plain HTTP is spared the time to load the CAs.
        tls = client_context()
    return aiohttp.ClientSession(
        connector=open_connector(proxy, tls),
        headers=headers,
        cookie_jar=aiohttp.DummyCookieJar(),
        proxy=None if is_socks(proxy) else proxy,
        timeout=aiohttp.ClientTimeout(total=timeout_seconds),
    )


def open_connector(proxy: str | None, tls: ssl.SSLContext | None, limit: int = 100) -> aiohttp.TCPConnector:
    """Open a pool of up to `limit` connections. It deals with a SOCKS proxy, and leaves any other to the session."""
    if proxy and is_socks(proxy):
        return SocksConnector(proxy, tls or True, limit)
    return Connector(ssl=tls or True, limit=limit)


async def read_body(response: aiohttp.ClientResponse, max_bytes: int) -> bytes:
    """Read the whole body. Raises ReplyTooLarge as soon as it passes `max_bytes`."""
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > max_bytes:
            raise ReplyTooLarge(f"the reply is over {max_bytes >> 20} MB")
    return bytes(body)


def describe_error(error: aiohttp.ClientError) -> str:
    """Say why a request failed without the error's own text, which can quote a credential from the request."""
    if isinstance(error, aiohttp.ClientSSLError):
        return "the TLS handshake failed; is its certificate trusted?"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "its host name was not found"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno)
    return f"the exchange broke off ({type(error).__name__})"
