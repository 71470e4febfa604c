"""uvicorn's protocols, with limits on what a peer can hold by sending nothing, too slowly or too much."""

import asyncio
import logging
from http import HTTPStatus
from typing import Any, cast

import msgspec
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.frames import CloseCode, Frame

from gateway.errors import LimitExceeded
from gateway.graph.execution.replies import error_reply
from gateway.http.joined_writes import JoinedWrites
from gateway.http.options import HttpOptions

_MAX_HEAD_BYTES = 2**17
_MAX_HEADERS = 100
_LARGE_HEAD_BYTES, _MAX_LARGE_HEADS = 2**14, 256
_MAX_PIPELINED = 16
_MAX_FRAGMENTS = 1_024
_STALLED_READER_SECONDS = 60


def _response(status: int, message: str) -> bytes:
    body = msgspec.json.encode(error_reply(LimitExceeded(message)))
    retry = "retry-after: 1\r\n" if status == 503 else ""
    head = f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\nconnection: close\r\n{retry}"
    return f"{head}content-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n".encode() + body


_HEAD_TOO_LARGE = _response(431, f"the head is over the limit of {_MAX_HEAD_BYTES:,} bytes or {_MAX_HEADERS} headers")
_TOO_MANY_LARGE = _response(503, f"requests with large heads are at the limit of {_MAX_LARGE_HEADS}")


class _DropsStalledReaders(asyncio.Protocol):
    transport: asyncio.Transport
    _stalled: asyncio.TimerHandle | None = None

    def pause_writing(self) -> None:
        super().pause_writing()
        self._stalled = asyncio.get_running_loop().call_later(_STALLED_READER_SECONDS, self.transport.abort)

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._stalled:
            self._stalled.cancel()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._stalled:
            self._stalled.cancel()
        super().connection_lost(exc)


def bounded_http(options: HttpOptions) -> type[asyncio.Protocol]:
    waiting: dict[Any, None] = {}  # the connections that wait for a request, longest wait first
    large: set[Any] = set()  # the connections that are receiving a large head
    seconds = options.max_receive_seconds
    too_slow = _response(408, f"the time to send the request is over the limit max-receive-seconds of {seconds:g}")
    full = _response(503, f"the gateway is at the limit max-connections of {options.max_connections:,}")

    class Bounded(_DropsStalledReaders, HttpToolsProtocol):
        _receiving: asyncio.TimerHandle | None = None
        _overhead = 0  # bytes of this request that are not its body

        def connection_made(self, transport: Any) -> None:
            super().connection_made(transport)
            self._start_receive_timer()
            if len(self.connections) > options.max_connections:
                next(iter(waiting)).reject_and_close(full)  # the new connection itself, if no other is idle

        def connection_lost(self, exc: Exception | None) -> None:
            self._stop_receive_timer()
            super().connection_lost(exc)

        def data_received(self, data: bytes) -> None:
            self._overhead += len(data)
            super().data_received(data)
            if not self._receiving:
                self._overhead = 0
            elif self._overhead > _MAX_HEAD_BYTES:
                self.reject_and_close(_HEAD_TOO_LARGE)
            elif self._overhead > _LARGE_HEAD_BYTES:
                large.add(self)
                if len(large) > _MAX_LARGE_HEADS:
                    self.reject_and_close(_TOO_MANY_LARGE)

        def on_message_begin(self) -> None:
            super().on_message_begin()
            self._require(len(self.pipeline) < _MAX_PIPELINED, b"")
            if not self._receiving:
                self._start_receive_timer()

        def on_header(self, name: bytes, value: bytes) -> None:
            self._require(len(self.headers) < _MAX_HEADERS, _HEAD_TOO_LARGE)
            super().on_header(name, value)

        def on_headers_complete(self) -> None:
            size = len(self.url) + sum(len(name) + len(value) for name, value in self.headers)
            self._require(size <= _MAX_HEAD_BYTES, _HEAD_TOO_LARGE)
            super().on_headers_complete()

        def on_body(self, body: bytes) -> None:
            self._overhead -= len(body)
            super().on_body(body)

        def on_message_complete(self) -> None:
            self._stop_receive_timer()
            self._overhead = 0
            super().on_message_complete()

        def on_response_complete(self) -> None:
            if not self.pipeline and not self.transport.is_closing():
                waiting[self] = None
            super().on_response_complete()

        def send_400_response(self, msg: str) -> None:
            if not self.transport.is_closing():
                super().send_400_response(msg)

        def reject_and_close(self, response: bytes) -> None:
            cycle, receiving = self.cycle, self._receiving
            self._stop_receive_timer()
            # Write the response only if the peer will read it as the answer to the request that it is sending.
            is_next_response = not cycle or (
                not cycle.response_started if cycle.scope is self.scope else cycle.response_complete
            )
            if receiving and is_next_response and not self.pipeline and not self.transport.is_closing():
                self.transport.write(response)
            self.connections.discard(self)
            self.transport.close()

        def _require(self, condition: bool, response: bytes) -> None:
            if not condition:
                self.reject_and_close(response)
                raise LimitExceeded  # stops the parser

        def _start_receive_timer(self) -> None:
            waiting.pop(self, None)
            waiting[self] = None
            self._receiving = self.loop.call_later(seconds, self.reject_and_close, too_slow)

        def _stop_receive_timer(self) -> None:
            waiting.pop(self, None)
            large.discard(self)
            if self._receiving:
                self._receiving.cancel()
                self._receiving = None

    return Bounded


class BoundedWebSocket(_DropsStalledReaders, WebSocketsSansIOProtocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self.transport = cast("asyncio.Transport", JoinedWrites(self.transport))

    async def send(self, message: Any) -> None:
        await super().send(message)
        await self.writable.wait()  # a reply counts against the memory budget until a slow client has read it

    def keepalive_timeout(self) -> None:
        super().keepalive_timeout()
        self.disconnected = True  # Until the socket has closed, uvicorn would take a reply for the application's fault.

    def handle_ping(self) -> None:
        if self.writable.is_set():
            super().handle_ping()
        else:
            self.conn.data_to_send()  # discards the pong, or they would pile up for a peer that does not read

    def handle_cont(self, event: Frame) -> None:
        if len(self.frames) < _MAX_FRAGMENTS:
            super().handle_cont(event)
        elif not self.transport.is_closing():
            self.conn.fail(CloseCode.MESSAGE_TOO_BIG, f"over the limit of {_MAX_FRAGMENTS} fragments")
            self.handle_parser_exception()


def _should_log(record: logging.LogRecord) -> bool:
    """Drop the traceback that uvicorn logs for a peer's malformed text. The close code already reports it."""
    return not str(record.msg).startswith("Invalid UTF-8 sequence")


logging.getLogger("uvicorn.error").addFilter(_should_log)
