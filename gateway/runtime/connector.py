"""The connection pool of every outbound HTTP client."""

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.client_reqrep import ConnectionKey


class Connector(aiohttp.TCPConnector):
    """Closes a TLS connection at once when it cannot be reused, as after a cancelled watch.

    aiohttp would start a TLS shutdown and forget the connection, whose socket would then outlive the closed session.
    """

    def _release(self, key: ConnectionKey, protocol: ResponseHandler, *, should_close: bool = False) -> None:
        must_close = should_close or protocol.should_close
        if key.is_ssl and must_close:
            protocol.abort()
        super()._release(key, protocol, should_close=must_close)
