"""Puts authentication and an HTTP server in front of a gateway."""

import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from gateway.errors import StartupError
from gateway.http.admission import Admission
from gateway.http.board import OidcLogin
from gateway.http.routes import make_application
from gateway.http.server import Server
from gateway.http.sockets import is_loopback
from gateway.http.telemetry import Tracer
from gateway.joins.preloading import Preloader
from gateway.runtime.tasks import BackgroundTasks
from gateway.settings import Settings
from gateway.startup.app import Gateway, open_gateway
from gateway.startup.planes import Planes


def _open_tracer(stack: AsyncExitStack) -> Tracer:
    try:
        from gateway.http.tracing import exporting
    except ImportError:
        raise StartupError("--otel needs OpenTelemetry: install the gateway with its `otel` extra") from None
    return stack.enter_context(exporting())


@dataclass(frozen=True)
class RunningServer:
    gateway: Gateway
    server: Server
    socket: socket.socket

    @property
    def url(self) -> str:
        host, port = self.socket.getsockname()[:2]
        return f"http://{f'[{host}]' if ':' in host else host}:{port}"

    async def run(self) -> None:
        await self.server.serve([self.socket])


@asynccontextmanager
async def open_server(settings: Settings, planes: Planes, listener: socket.socket) -> AsyncIterator[RunningServer]:
    """Open a gateway with authentication and an HTTP server, which accepts requests once `run` is called."""
    async with AsyncExitStack() as stack:
        gateway = await stack.enter_async_context(open_gateway(settings, planes, serves=True))
        authenticator, login = None, None
        if settings.authenticates:
            from gateway.access.authentication import Authenticator  # It loads a cryptography library of 9 MB.

            authenticator = Authenticator(
                oidc_issuer=settings.oidc_issuer,
                oidc_audiences=settings.accepted_oidc_audiences,
                token_reviewer=next(iter(gateway.clusters.values())).client if settings.kubernetes_auth else None,
                kubernetes_audiences=settings.kubernetes_audience,
                installations=lambda: [plane.installation for plane in gateway.fleet.planes.values()],
            )
            await stack.enter_async_context(authenticator)
            if authenticator.issuer_keys and settings.oidc_client_id:
                login = OidcLogin(
                    authenticator.issuer_keys,
                    settings.oidc_client_id,
                    settings.oidc_scope,
                    authenticator.uses_user_info,
                )
        admission = Admission(gateway.engine, authenticator, settings)
        tracer = _open_tracer(stack) if settings.otel else None
        on_loopback = is_loopback(settings.host)
        application = make_application(
            gateway.fleet, admission, planes.tasks, on_loopback=on_loopback, tracer=tracer, login=login
        )
        if settings.preload_values:
            preloader = Preloader(gateway.fleet, gateway.readers, settings.git_poll_seconds, planes.tasks.pacer)
            tasks = await stack.enter_async_context(BackgroundTasks(planes.tasks))
            tasks.start("loading values in the background", preloader.run())
        yield RunningServer(gateway, Server(application, admission, settings.shutdown_delay_seconds), listener)
