"""The connection pool of every outbound HTTP client."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.client_reqrep import ConnectionKey


class Connector(aiohttp.TCPConnector):
    """Closes a TLS connection at once when it cannot be reused, as after a cancelled watch.

    aiohttp would start a TLS shutdown and forget the connection, whose socket would then outlive the closed session.
    """

    @contextmanager
    def _connecting(self) -> Iterator[Callable[[], ResponseHandler]]:
        """Give the protocol factory for one connection, and abort that connection if the block is cancelled.

        When cancelled just as a handshake ends, asyncio only starts a TLS shutdown, which leaves the socket open.
        """
        protocol = self._factory()
        try:
            yield lambda: protocol
        except asyncio.CancelledError:
            protocol.abort()
            raise

    async def _wrap_create_connection(self, *args: Any, **kwargs: Any) -> tuple[asyncio.Transport, ResponseHandler]:
        _replaced_factory, *others = args
        with self._connecting() as factory:
            return await super()._wrap_create_connection(factory, *others, **kwargs)

    def _release(self, key: ConnectionKey, protocol: ResponseHandler, *, should_close: bool = False) -> None:
        must_close = should_close or protocol.should_close
        if key.is_ssl and must_close:
            protocol.abort()
        super()._release(key, protocol, should_close=must_close)
