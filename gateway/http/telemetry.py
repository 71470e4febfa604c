"""Gives each request an id, a log line, metrics and, if enabled, a trace."""

import logging
import re
import secrets
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from typing import Any

from prometheus_client import Counter, Histogram
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gateway.access.caller import Caller
from gateway.graph.execution.planning import Plan
from gateway.logs import request_id

log = logging.getLogger("gateway.requests")

# Takes the request's headers and the facts that its log line will hold, which fill in as it runs.
Tracer = Callable[[Mapping[str, str], dict[str, Any]], AbstractContextManager[object]]

_ROUTES = ("/graphql", "/healthz", "/readyz", "/metrics")
_HANDSHAKE_STATUS = {"websocket.accept": 101, "websocket.close": 403}
_USABLE_ID = re.compile(r"[\w.:-]{1,128}", re.ASCII)
_REQUESTS = Counter("gateway_http_requests", "HTTP requests answered", ("route", "status"))
_SECONDS = Histogram("gateway_http_request_seconds", "Time to the first byte of the reply", ("route",))
_facts: ContextVar[dict[str, Any]] = ContextVar("facts")


def describe_caller(caller: Caller | None) -> None:
    _facts.get({})["who"] = caller and caller.username


def describe_operation(plan: Plan, caller: Caller | None) -> None:
    """Add the operation to the request's log line, without its text or variables, which may hold manifests."""
    name = plan.operation.name
    _facts.get({}).update(
        type=plan.operation.operation.value,
        operation=name and name.value[:100],
        cost=plan.cost,
    )
    describe_caller(caller)


class Telemetry:
    def __init__(self, app: ASGIApp, tracer: Tracer | None) -> None:
        self._app, self._tracer = app, tracer

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        given = headers.get("x-request-id", "")
        request_id.set(id := given if _USABLE_ID.fullmatch(given) else secrets.token_hex(8))
        route, started = scope["path"] if scope["path"] in _ROUTES else "other", time.perf_counter()
        _facts.set(facts := {"method": scope.get("method", "GET"), "route": route})

        async def observe(message: Message) -> None:
            if "status" not in facts:  # the first message answers a request or a handshake
                status = facts["status"] = message.get("status") or _HANDSHAKE_STATUS[message["type"]]
                message["headers"] = [*(message.get("headers") or ()), (b"x-request-id", id.encode())]
                _REQUESTS.labels(route, status).inc()
                _SECONDS.labels(route).observe(time.perf_counter() - started)
            elif message["type"] == "websocket.close":
                facts["close"] = message["code"]
            await send(message)

        if route != "/graphql":
            await self._app(scope, receive, observe)
            return
        try:
            with self._tracer(headers, facts) if self._tracer else nullcontext():
                await self._app(scope, receive, observe)
        finally:
            log.info("request", extra={"fields": facts | {"ms": round((time.perf_counter() - started) * 1000, 1)}})
