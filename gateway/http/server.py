"""Configures uvicorn, and shuts it down gracefully."""

import asyncio
import signal
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp

from gateway.http.admission import Admission
from gateway.http.uvicorn_limits import BoundedWebSocket, bounded_http

_KEEP_ALIVE_SECONDS = 75  # longer than load balancers keep theirs, so that they close first
_DRAIN_SECONDS = 25  # within Kubernetes' default grace period
_LAST_REPLY_SECONDS = 1  # for interrupted requests to send their errors, before uvicorn cancels them


class Server(uvicorn.Server):
    def __init__(self, application: ASGIApp, admission: Admission, shutdown_delay: float = 0) -> None:
        options = admission.options
        config = uvicorn.Config(
            application,
            http=bounded_http(options),
            ws=BoundedWebSocket,
            ws_max_size=options.max_message_bytes,
            ws_per_message_deflate=False,  # events are small, and each socket's compressor is not
            lifespan="off",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_DRAIN_SECONDS + _LAST_REPLY_SECONDS,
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
        """Fail readiness and close subscriptions now; stop listening once balancers have had time to notice.

        Requests that outlast the drain are interrupted. A second call interrupts them at once.
        """
        loop = asyncio.get_running_loop()
        interrupt = self._admission.engine.shutdown.interrupt
        if self._admission.closing.is_set():
            self.should_exit = True
            interrupt()
            loop.call_later(_LAST_REPLY_SECONDS, setattr, self, "force_exit", True)
            return
        self._admission.closing.set()
        delay = max(self._shutdown_delay, 0.1)
        loop.call_later(delay, setattr, self, "should_exit", True)
        loop.call_later(delay + _DRAIN_SECONDS, interrupt)
