"""Joins the small writes that one connection makes in one turn of the event loop."""

import asyncio
from typing import Any

_MAX_HELD_BYTES = 16_384


class JoinedWrites:
    """Stands in for a transport. A system call costs more than making an event does, and a busy subscriber has several.

    It holds little, so the transport's own flow control still tells when a client is slow.
    """

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._held = bytearray()

    def write(self, data: bytes) -> None:
        if len(self._held) + len(data) > _MAX_HELD_BYTES:
            self._flush()
            self._transport.write(data)
            return
        if not self._held:
            asyncio.get_running_loop().call_soon(self._flush)
        self._held += data

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        held, self._held = self._held, bytearray()
        if held and not self._transport.is_closing():
            self._transport.write(held)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)
