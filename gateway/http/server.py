"""uvicorn, with bounds on what a silent or slow peer can hold, and an orderly end."""

import asyncio
import errno
import resource
import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from gateway.http.admission import Admission
from gateway.http.options import HttpOptions
from gateway.model.errors import StartupError

_MAX_HEAD_BYTES = 2**17
_STALLED_READER_SECONDS = 60
_KEEP_ALIVE_SECONDS = 75  # longer than load balancers keep theirs, so that they close first
_DRAIN_SECONDS = 25  # within Kubernetes' default grace period
_TIMEOUT, _HEAD_TOO_LARGE, _FULL = (
    b"HTTP/1.1 %s\r\nconnection: close\r\ncontent-length: 0\r\n\r\n" % status
    for status in (
        b"408 Request Timeout",
        b"431 Request Header Fields Too Large",
        b"503 Service Unavailable\r\nretry-after: 1",
    )
)


def _bounded_protocol(options: HttpOptions) -> type[asyncio.Protocol]:
    waiting: dict[Any, None] = {}  # for their peer to speak, longest first

    class Bounded(HttpToolsProtocol):
        _receiving: asyncio.TimerHandle | None = None
        _sending: asyncio.TimerHandle | None = None
        _head_bytes: int | None = 0  # None once the head is in

        def connection_made(self, transport: Any) -> None:
            super().connection_made(transport)
            self._expect()
            if len(self.connections) > options.max_connections:
                next(iter(waiting)).dismiss(_FULL)  # this one, if no other is idle

        def connection_lost(self, exc: Exception | None) -> None:
            self._stop_expecting()
            if self._sending:
                self._sending.cancel()
            super().connection_lost(exc)

        def data_received(self, data: bytes) -> None:
            super().data_received(data)
            if self._head_bytes is not None and self._receiving:
                self._head_bytes += len(data)
                if self._head_bytes > _MAX_HEAD_BYTES:
                    self.dismiss(_HEAD_TOO_LARGE)

        def on_message_begin(self) -> None:
            super().on_message_begin()
            self._head_bytes = 0
            if not self._receiving:
                self._expect()

        def on_headers_complete(self) -> None:
            self._head_bytes = None
            super().on_headers_complete()

        def on_message_complete(self) -> None:
            self._stop_expecting()
            super().on_message_complete()

        def on_response_complete(self) -> None:
            if not self.pipeline and not self.transport.is_closing():
                waiting[self] = None
            super().on_response_complete()

        def pause_writing(self) -> None:
            super().pause_writing()
            self._sending = self.loop.call_later(_STALLED_READER_SECONDS, self.transport.abort)

        def resume_writing(self) -> None:
            super().resume_writing()
            if self._sending:
                self._sending.cancel()

        def dismiss(self, response: bytes) -> None:
            self._stop_expecting()
            if self.cycle is None or not self.cycle.response_started:
                self.transport.write(response)
            self.connections.discard(self)
            self.transport.close()

        def _expect(self) -> None:
            waiting.pop(self, None)
            waiting[self] = None
            self._receiving = self.loop.call_later(options.max_receive_seconds, self.dismiss, _TIMEOUT)

        def _stop_expecting(self) -> None:
            waiting.pop(self, None)
            if self._receiving:
                self._receiving.cancel()
                self._receiving = None

    return Bounded


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0][0]
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise StartupError(
                f"port {port} on {host} is in use: stop what holds it, or choose another --port"
            ) from None
        raise StartupError(f"cannot listen on {host} port {port} ({error.strerror}): check --host and --port") from None


class Server(uvicorn.Server):
    def __init__(self, application: ASGIApp, admission: Admission, shutdown_delay: float = 0) -> None:
        options = admission.options
        config = uvicorn.Config(
            application,
            http=_bounded_protocol(options),
            ws="websockets-sansio",
            ws_max_size=options.max_message_bytes,
            ws_per_message_deflate=False,  # events are small, and each socket's compressor is not
            lifespan="off",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
        super().__init__(config)
        self._admission, self._shutdown_delay = admission, shutdown_delay

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # uvicorn would raise the signal again, ending the process before the caches are tidied

    def stop_on_signals(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self.stop)

    def stop(self) -> None:
        """Fail readiness and close subscriptions now; stop listening once balancers have had time to notice."""
        self.force_exit = self._admission.closing.is_set()
        self._admission.closing.set()
        delay = 0 if self.force_exit else max(self._shutdown_delay, 0.1)
        asyncio.get_running_loop().call_later(delay, setattr, self, "should_exit", True)


def allow_open_files(wanted: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # macOS caps it below what it reports
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted if hard < 0 else min(wanted, hard)), hard))
