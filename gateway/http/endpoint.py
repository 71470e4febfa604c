"""GraphQL over HTTP."""

import codecs
from functools import lru_cache

import graphql
import msgspec
from starlette.requests import ClientDisconnect, Request
from starlette.types import Receive, Scope, Send

from gateway.errors import BadUserInput, GatewayError, LimitExceeded
from gateway.graph.execution.replies import Reply, RequestError, error_reply
from gateway.graph.memory import Lease
from gateway.http import csrf
from gateway.http.admission import (
    DECODED_GROWTH,
    MAX_UNAUTHENTICATED_BYTES,
    Admission,
    Requester,
    bearer_token,
    no_token,
)
from gateway.http.errors import HttpError
from gateway.http.event_stream import send_event_stream
from gateway.http.graphiql import page
from gateway.http.parameters import Parameters, decode, from_url
from gateway.http.telemetry import describe_operation
from gateway.runtime.yielding import LoopYielder

JSON, GRAPHQL_JSON, EVENTS = "application/json", "application/graphql-response+json", "text/event-stream"
_CHUNK_BYTES = 2**18  # a large reply is sent, and so compressed, in pieces of this size
_SMALL_BODY_BYTES = 2**14


@lru_cache(maxsize=64)
def _acceptable(accept: str) -> list[str]:
    """Return the reply types that the client accepts, best first."""
    weights: dict[str, float] = {}
    for choice in (accept.lower() or JSON).split(","):
        name = csrf.media_type(choice)
        name = JSON if name in ("*/*", "application/*") else name
        try:
            weight = float(choice.partition("q=")[2].partition(";")[0] or 1)
        except ValueError:
            weight = 1
        weights.setdefault(name, weight)
    return sorted(
        (name for name in weights if name in (JSON, GRAPHQL_JSON, EVENTS) and weights[name] > 0),
        key=weights.__getitem__,
        reverse=True,
    )


async def _send_reply(send: Send, status: int, media_type: str, reply: Reply, lease: Lease) -> None:
    body = msgspec.json.encode(reply)
    reply.clear()
    lease.set_usage(len(body))
    headers = [
        (b"content-type", f"{media_type}; charset=utf-8".encode()),
        (b"content-length", b"%d" % len(body)),
        (b"cache-control", b"no-store"),
    ]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    if len(body) <= _CHUNK_BYTES // 4:
        await send({"type": "http.response.body", "body": body})
        return
    yielder = LoopYielder()
    for start in range(0, len(body), _CHUNK_BYTES):
        await send({"type": "http.response.body", "body": body[start : start + _CHUNK_BYTES], "more_body": True})
        await yielder.yield_if_due()
    # This last write waits for a slow client, so the reply counts against the memory budget until it has been sent.
    await send({"type": "http.response.body"})


class GraphQLEndpoint:
    def __init__(self, admission: Admission) -> None:
        self._admission, self._engine = admission, admission.engine

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        accept = request.headers.get("accept", "")
        if request.method != "POST" and "text/html" in accept and not request.headers.get("content-type"):
            await page(self._admission.authenticates)(scope, receive, send)
            return
        acceptable = _acceptable(accept)
        media_type = next((name for name in acceptable if name != EVENTS), JSON)
        with self._engine.memory.lease() as lease:
            try:
                await self._serve(request, send, acceptable, media_type, lease)
            except RequestError as error:
                # Clients of plain JSON read any other status as a failure of the transport.
                status = 400 if media_type == GRAPHQL_JSON or acceptable == [EVENTS] else 200
                await _send_reply(send, status, media_type, error_reply(error), lease)
            except GatewayError as error:
                await HttpError.of(error).response(media_type)(scope, receive, send)
            except HttpError as error:
                await error.response(media_type)(scope, receive, send)
            except ClientDisconnect:
                pass

    async def _serve(self, request: Request, send: Send, acceptable: list[str], media_type: str, lease: Lease) -> None:
        admission = self._admission
        if not acceptable:
            raise HttpError(406, BadUserInput(f"Accept: the reply can be {GRAPHQL_JSON}, {JSON} or {EVENTS}"))
        token = bearer_token(request.headers.get("authorization")) if admission.authenticates else None
        async with self._engine.shutdown.interruptible():
            requester = await admission.identify(request, token)
            await admission.check_rate_limit(requester)
            csrf.check_preflighted(request.headers)
            plan = await admission.prepare(requester, *await self._read(request, requester, lease))
        kind = plan.operation.operation
        describe_operation(plan, requester.caller)
        if kind is graphql.OperationType.MUTATION and request.method != "POST":
            raise HttpError(405, BadUserInput("a mutation must be sent by POST"), {"Allow": "POST"})
        if kind is graphql.OperationType.SUBSCRIPTION and EVENTS not in acceptable:
            raise HttpError(406, BadUserInput(f"Accept: a subscription needs {EVENTS}, or a WebSocket"))

        with admission.slot_for(requester, plan):
            if kind is graphql.OperationType.SUBSCRIPTION or acceptable[0] == EVENTS:
                await send_event_stream(admission, requester, plan, request.receive, send)
                return
            reply = await self._engine.execute(plan, requester.caller, lease)
        await _send_reply(send, 200, media_type, reply, lease)

    async def _read(self, request: Request, requester: Requester, lease: Lease) -> tuple[Parameters, int]:
        body = await self._read_body(request, requester, lease) if request.method == "POST" else None
        size = len(request.scope["query_string"] if body is None else body)
        async with self._admission.large_request_lock(size):
            lease.reserve(size * DECODED_GROWTH, ordinary=_SMALL_BODY_BYTES * DECODED_GROWTH)
            if body is None:
                return from_url(request.query_params), size
            return decode(body.removeprefix(codecs.BOM_UTF8), Parameters, "the request's body"), size

    async def _read_body(self, request: Request, requester: Requester, lease: Lease) -> bytearray:
        content_type = request.headers.get("content-type", "").lower()
        charset = content_type.partition("charset=")[2].partition(";")[0].strip('" ')
        if csrf.media_type(content_type) != JSON or charset not in ("", "utf-8", "utf8"):
            raise HttpError(415, BadUserInput(f"Content-Type: expected {JSON}, in UTF-8"))
        if request.headers.get("content-encoding", "identity").lower() != "identity":
            raise HttpError(415, BadUserInput("Content-Encoding: the request's body must not be compressed"))
        self._check_size(int(request.headers.get("content-length", 0)), requester)
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            self._check_size(len(body), requester)
            lease.reserve(len(body), ordinary=_SMALL_BODY_BYTES)
        return body

    def _check_size(self, size: int, requester: Requester) -> None:
        if size > MAX_UNAUTHENTICATED_BYTES and not requester.trusted:
            raise no_token()
        if size > (limit := self._admission.options.max_body_bytes):
            raise HttpError(413, LimitExceeded(f"the request's body is over the limit max-body-bytes of {limit:,}"))
