"""The ASGI application."""

from prometheus_client import CONTENT_TYPE_LATEST, REGISTRY, CollectorRegistry, generate_latest
from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route, Router, WebSocketRoute
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from gateway.fleet.store import Fleet
from gateway.http import board, csrf, graphiql, pages
from gateway.http.admission import Admission
from gateway.http.endpoint import GraphQLEndpoint
from gateway.http.errors import HttpError
from gateway.http.gauges import Gauges
from gateway.http.telemetry import Telemetry, Tracer
from gateway.http.websocket import WebSocketEndpoint
from gateway.runtime.tasks import BackgroundTasks

_GZIP_FROM_BYTES = 1_400  # below one packet it gains nothing


def make_application(
    fleet: Fleet,
    admission: Admission,
    tasks: BackgroundTasks,
    *,
    on_loopback: bool,
    tracer: Tracer | None = None,
    login: board.OidcLogin | None = None,
) -> ASGIApp:
    options, gauges = admission.options, CollectorRegistry()
    gauges.register(Gauges(fleet, admission))

    async def health(request: Request) -> Response:
        if tasks.dead_jobs:  # The answers would go stale, and only a restart brings the job back.
            return PlainTextResponse("a background job has died; the log says why\n", 503)
        return PlainTextResponse("ok\n")

    async def readiness(request: Request) -> Response:
        if admission.closing.is_set():
            return PlainTextResponse("shutting down\n", 503)
        return PlainTextResponse("ok\n") if fleet.ready else PlainTextResponse("no plane has loaded yet\n", 503)

    async def metrics(request: Request) -> Response:
        return Response(generate_latest(REGISTRY) + generate_latest(gauges), media_type=CONTENT_TYPE_LATEST)

    async def home(request: Request) -> Response:
        if query := request.url.query:  # It may be a link to a request, which GraphiQL opens.
            return RedirectResponse(f"graphql?{query}")
        return RedirectResponse("board/" if pages.is_bundled() else "graphql")

    router = Router(
        [
            Route("/graphql", GraphQLEndpoint(admission), methods=["GET", "POST"]),
            WebSocketRoute("/graphql", WebSocketEndpoint(admission).serve),
            Route("/healthz", health),
            Route("/readyz", readiness),
            Route("/metrics", metrics),
            Route("/", home),
            *board.routes(admission.authenticates, login),
            *graphiql.routes(),
        ]
    )

    async def check_host_then_route(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            csrf.check_host(Headers(scope=scope), options.allowed_host)
        except HttpError as error:
            await (error.response() if scope["type"] == "http" else WebSocketClose())(scope, receive, send)
        else:
            await router(scope, receive, send)

    trusts_its_network = on_loopback and not admission.authenticates
    application: ASGIApp = GZipMiddleware(
        check_host_then_route if trusts_its_network else router, _GZIP_FROM_BYTES, compresslevel=1
    )
    if options.cors_origin:
        application = CORSMiddleware(
            application,
            allow_origins=options.cors_origin,
            allow_methods=("GET", "POST"),
            allow_headers=("*",),
            expose_headers=("Retry-After", "X-Request-Id"),
        )
    return Telemetry(application, tracer)
