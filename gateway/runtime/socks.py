"""Lets aiohttp connect through a SOCKS5 proxy. aiohttp-socks is not used because it ignores `server_hostname`."""

import asyncio
import ssl

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.tracing import Trace
from python_socks import ProxyError, ProxyType
from python_socks.async_.asyncio import Proxy
from yarl import URL

from gateway.runtime.connector import Connector


def is_socks(proxy: str | None) -> bool:
    return proxy is not None and proxy.lower().startswith(("socks5://", "socks5h://"))


class SocksConnector(Connector):
    """Opens every connection through the proxy, which also resolves the host's name, as it does for Go."""

    def __init__(self, proxy: str, tls: ssl.SSLContext | bool, limit: int = 100) -> None:
        super().__init__(ssl=tls, limit=limit)
        url = URL(proxy)
        self._proxy = Proxy(ProxyType.SOCKS5, url.raw_host or "", url.port or 1080, url.user, url.password, rdns=True)

    async def _create_connection(
        self, req: aiohttp.ClientRequest, traces: list[Trace], timeout: aiohttp.ClientTimeout
    ) -> ResponseHandler:
        host, tls = req.url.raw_host or "", self._get_ssl_context(req)
        try:
            tunnel = await self._proxy.connect(host, req.port or 0, timeout=timeout.sock_connect)
        except ProxyError as error:
            raise aiohttp.ClientConnectionError(f"the SOCKS proxy refused: {error}") from None
        server_name = (req.server_hostname or host) if tls else None
        loop = asyncio.get_running_loop()
        with self._connecting() as factory:
            _, protocol = await loop.create_connection(factory, sock=tunnel, ssl=tls, server_hostname=server_name)
        return protocol
