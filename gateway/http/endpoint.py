"""GraphQL over HTTP."""

from functools import lru_cache

import graphql
import msgspec
from starlette.requests import ClientDisconnect, Request
from starlette.types import Receive, Scope, Send

from gateway.graph.execution.replies import Reply, RequestError, refusal
from gateway.graph.memory import Lease
from gateway.http import browsers
from gateway.http.admission import Admission, bearer_token
from gateway.http.event_stream import send_event_stream
from gateway.http.graphiql import page
from gateway.http.parameters import Parameters, decode, from_url
from gateway.http.problems import HttpProblem
from gateway.http.telemetry import describe_operation
from gateway.model.errors import BadUserInput, GatewayError, LimitExceeded

JSON, GRAPHQL_JSON, EVENTS = "application/json", "application/graphql-response+json", "text/event-stream"
_CHUNK_BYTES = 2**20  # sent in pieces, so that a slow reader's reply stays on the memory budget
_SMALL_BODY_BYTES = 2**14
_DECODED_GROWTH = 16  # about what JSON of tiny values takes once decoded


@lru_cache(maxsize=64)
def _acceptable(accept: str) -> list[str]:
    """The reply types that the client takes, best first."""
    weights: dict[str, float] = {}
    for choice in (accept or JSON).split(","):
        name = browsers.media_type(choice)
        name = JSON if name in ("*/*", "application/*") else name
        try:
            weight = float(choice.partition("q=")[2].partition(";")[0] or 1)
        except ValueError:
            weight = 1
        weights.setdefault(name, weight)
    return sorted(
        (name for name in weights if name in (JSON, GRAPHQL_JSON, EVENTS) and weights[name]),
        key=weights.__getitem__,
        reverse=True,
    )


async def _send_reply(send: Send, status: int, media_type: str, reply: Reply, lease: Lease) -> None:
    body = msgspec.json.encode(reply)
    reply.clear()
    lease.hold(len(body), always_granted=len(body))
    headers = [
        (b"content-type", f"{media_type}; charset=utf-8".encode()),
        (b"content-length", b"%d" % len(body)),
        (b"cache-control", b"no-store"),
    ]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    for start in range(0, len(body), _CHUNK_BYTES):
        end = start + _CHUNK_BYTES
        await send({"type": "http.response.body", "body": body[start:end], "more_body": end < len(body)})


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
            except RequestError as refused:
                # Clients of plain JSON read any other status as a failure of the transport.
                status = 400 if media_type == GRAPHQL_JSON or acceptable == [EVENTS] else 200
                await _send_reply(send, status, media_type, refusal(refused), lease)
            except GatewayError as error:
                await HttpProblem.of(error).response(media_type)(scope, receive, send)
            except HttpProblem as problem:
                await problem.response(media_type)(scope, receive, send)
            except ClientDisconnect:
                pass

    async def _serve(self, request: Request, send: Send, acceptable: list[str], media_type: str, lease: Lease) -> None:
        admission = self._admission
        if not acceptable:
            raise HttpProblem(406, BadUserInput(f"Accept: the reply can be {GRAPHQL_JSON}, {JSON} or {EVENTS}"))
        token = bearer_token(request.headers.get("authorization")) if admission.authenticates else None
        visitor = await admission.identify(request, token)
        browsers.check_preflighted(request.headers)
        if request.method == "POST":
            body = await self._read_body(request, lease)
            parameters, size = decode(body, Parameters, "the request's body"), len(body)
        else:
            parameters, size = from_url(request.query_params), len(request.scope["query_string"])
        with admission.request_slot():
            plan = await admission.prepare(visitor, parameters, size)
        kind = plan.operation.operation
        describe_operation(plan, visitor.caller)
        if kind is graphql.OperationType.MUTATION and request.method != "POST":
            raise HttpProblem(405, BadUserInput("a mutation must be sent by POST"), {"Allow": "POST"})
        if kind is graphql.OperationType.SUBSCRIPTION and EVENTS not in acceptable:
            raise HttpProblem(406, BadUserInput(f"Accept: a subscription needs {EVENTS}, or a WebSocket"))

        with admission.slot_for(visitor, plan):
            if kind is graphql.OperationType.SUBSCRIPTION or acceptable[0] == EVENTS:
                await send_event_stream(admission, visitor, plan, request.receive, send)
                return
            reply = await self._engine.execute(plan, visitor.caller, lease)
        await _send_reply(send, 200, media_type, reply, lease)

    async def _read_body(self, request: Request, lease: Lease) -> bytearray:
        content_type = request.headers.get("content-type", "").lower()
        charset = content_type.partition("charset=")[2].partition(";")[0].strip('" ')
        if browsers.media_type(content_type) != JSON or charset not in ("", "utf-8", "utf8"):
            raise HttpProblem(415, BadUserInput(f"Content-Type: expected {JSON}, in UTF-8"))
        limit = self._admission.options.max_body_bytes
        too_large = HttpProblem(413, LimitExceeded(f"the request's body is over the limit max-body-bytes of {limit:,}"))
        if int(request.headers.get("content-length", 0)) > limit:
            raise too_large
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > limit:
                raise too_large
            lease.hold(len(body) * _DECODED_GROWTH, always_granted=_SMALL_BODY_BYTES * _DECODED_GROWTH)
        return body
