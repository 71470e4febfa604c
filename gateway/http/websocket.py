"""The graphql-transport-ws protocol."""

import asyncio
from contextlib import ExitStack, aclosing, suppress
from typing import Any, Literal, NamedTuple

import graphql
import msgspec
from starlette.websockets import WebSocket, WebSocketDisconnect

from gateway.errors import BadUserInput, GatewayError, SourceUnavailable, Unauthenticated
from gateway.graph.execution.planning import Plan
from gateway.graph.execution.replies import RequestError, error_reply
from gateway.graph.memory import Overloaded
from gateway.graph.shutdown import Interrupted
from gateway.http import csrf
from gateway.http.admission import Admission, Requester, bearer_token, no_token
from gateway.http.errors import RateLimited
from gateway.http.parameters import Parameters, decode
from gateway.http.telemetry import describe_caller

PROTOCOL = "graphql-transport-ws"
_INIT_SECONDS = 5
_GOING_AWAY, _TRY_LATER = 1001, 1013
_BAD_MESSAGE, _NOT_INITIALISED, _FORBIDDEN, _BAD_PROTOCOL = 4400, 4401, 4403, 4406
_INIT_TIMEOUT, _DUPLICATE_ID, _DUPLICATE_INIT = 4408, 4409, 4429


class _Message(msgspec.Struct):
    type: Literal["connection_init", "ping", "pong", "subscribe", "complete"]
    id: str | None = None
    payload: dict[str, Any] | None = None


class _Operation(NamedTuple):
    task: asyncio.Task[None]
    type: graphql.OperationType


class _Close(Exception):
    def __init__(self, code: int, reason: object) -> None:
        self.code = code
        self.reason = str(reason).encode()[:120].decode(errors="ignore")  # a close frame has room for no more


def _token(payload: dict[str, Any], header: str | None) -> str | None:
    """Find the token in `connection_init`, where clients and routers each use their own key, or else in the header."""
    nested = payload.get("headers")
    given = {key.lower(): value for key, value in ((nested if isinstance(nested, dict) else {}) | payload).items()}
    written = given.get("authorization") or given.get("token")
    if not isinstance(written, str):
        return bearer_token(header)
    return bearer_token(written) if " " in written.strip() else written


class _Session:
    def __init__(self, socket: WebSocket, admission: Admission) -> None:
        self._socket, self._admission = socket, admission
        self._operations: dict[str, _Operation] = {}
        self._sending = asyncio.Lock()

    async def run(self) -> None:
        try:
            async with asyncio.timeout(_INIT_SECONDS):
                payload = await self._await_init()
        except TimeoutError:
            raise _Close(_INIT_TIMEOUT, "Connection initialisation timeout") from None
        requester = await self._identify(payload)
        describe_caller(requester.caller)
        await self._send({"type": "connection_ack"})
        listening = asyncio.create_task(self._listen(requester))
        disconnecting = asyncio.create_task(self._admission.wait_for_disconnect_reason(requester))
        try:
            await asyncio.wait([listening, disconnecting], return_when=asyncio.FIRST_COMPLETED)
            if listening.done():
                listening.result()
            # A client connects again after these close codes, whereas `complete` would end its subscriptions for good.
            reason = disconnecting.result()
            if isinstance(reason, Unauthenticated):
                raise _Close(_FORBIDDEN, reason)
            listening.cancel()
            await self._interrupt_queries_and_mutations()
            raise _Close(_GOING_AWAY, reason)
        finally:
            tasks = [listening, disconnecting, *(operation.task for operation in self._operations.values())]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _interrupt_queries_and_mutations(self) -> None:
        """End each with an error. After a bare close, a client would send it again, and so might repeat a write."""
        for id, operation in list(self._operations.items()):
            if operation.type is not graphql.OperationType.SUBSCRIPTION and id in self._operations:
                operation.task.cancel()
                error = Interrupted(may_have_written=operation.type is graphql.OperationType.MUTATION)
                await self._send(_error_message(id, error))

    async def _identify(self, payload: dict[str, Any]) -> Requester:
        try:
            token = (
                _token(payload, self._socket.headers.get("authorization")) if self._admission.authenticates else None
            )
            requester = await self._admission.identify(self._socket, token)
        except Unauthenticated as error:
            raise _Close(_FORBIDDEN, error) from None
        except (SourceUnavailable, Overloaded, RateLimited) as error:
            raise _Close(_TRY_LATER, error) from None
        if not requester.trusted:
            raise _Close(_FORBIDDEN, no_token())
        return requester

    async def _send(self, message: dict[str, Any]) -> None:
        async with self._sending:
            await self._socket.send_text(msgspec.json.encode(message).decode())

    async def _receive(self) -> tuple[_Message, int]:
        """Return the next message that is not a ping or a pong, and its size."""
        while True:
            frame = await self._socket.receive()
            if frame["type"] == "websocket.disconnect":
                raise WebSocketDisconnect
            text = frame.get("text")
            try:
                message: _Message = decode(text or "", _Message, "Invalid message")
            except BadUserInput as error:
                raise _Close(_BAD_MESSAGE, error) from None
            if message.type == "ping":
                await self._send({"type": "pong"})
            elif message.type != "pong":
                return message, len(text or "")

    async def _await_init(self) -> dict[str, Any]:
        message, _ = await self._receive()
        if message.type != "connection_init":
            raise _Close(_NOT_INITIALISED, "Unauthorized")
        return message.payload or {}

    async def _listen(self, requester: Requester) -> None:
        while True:
            message, size = await self._receive()
            if message.type == "connection_init":
                raise _Close(_DUPLICATE_INIT, "Too many initialisation requests")
            if not message.id:
                raise _Close(_BAD_MESSAGE, "Invalid message: it needs an id")
            if message.type == "complete":
                async with self._sending:  # a reply that is still being sent keeps its memory lease
                    if operation := self._operations.pop(message.id, None):
                        operation.task.cancel()
                continue
            if message.id in self._operations:
                raise _Close(_DUPLICATE_ID, f"Subscriber for {message.id} already exists")
            try:
                parameters = msgspec.convert(message.payload, Parameters)
            except msgspec.ValidationError as error:
                raise _Close(_BAD_MESSAGE, f"Invalid message: payload: {error}") from None
            await self._start(message.id, requester, parameters, size)

    async def _start(self, id: str, requester: Requester, parameters: Parameters, size: int) -> None:
        # Errors are sent before the next message is read, so a client that never reads them cannot pile them up.
        with ExitStack() as slots:
            try:
                await self._admission.check_rate_limit(requester)
                plan = await self._admission.prepare(requester, parameters, size)
                slots.enter_context(self._admission.slot_for(requester, plan, size))
            except (RequestError, GatewayError) as error:
                await self._send(_error_message(id, error))
                return
            held = slots.pop_all()
        task = asyncio.create_task(self._send_replies(id, requester, plan))
        self._operations[id] = _Operation(task, plan.operation.operation)
        task.add_done_callback(lambda _: held.close())
        await asyncio.sleep(0)

    async def _send_replies(self, id: str, requester: Requester, plan: Plan) -> None:
        with suppress(WebSocketDisconnect):
            try:
                async with aclosing(self._admission.engine.stream(plan, requester.caller)) as replies:
                    async for reply in replies:
                        await self._send({"id": id, "type": "next", "payload": reply})
                last = {"id": id, "type": "complete"}
            except WebSocketDisconnect:
                raise
            except Exception as error:
                last = _error_message(id, error)
            self._operations.pop(id, None)
            await self._send(last)


def _error_message(id: str, error: Exception) -> dict[str, Any]:
    return {"id": id, "type": "error", "payload": error_reply(error)["errors"]}


class WebSocketEndpoint:
    def __init__(self, admission: Admission) -> None:
        self._admission = admission
        self._open = 0

    async def serve(self, socket: WebSocket) -> None:
        options = self._admission.options
        if not csrf.is_origin_allowed(socket.headers, options.cors_origin):
            await socket.close()  # closing before the handshake is accepted sends a 403
            return
        offered = PROTOCOL in socket.scope["subprotocols"]
        await socket.accept(PROTOCOL if offered else None)
        self._open += 1
        with suppress(WebSocketDisconnect):
            try:
                if not offered:
                    raise _Close(_BAD_PROTOCOL, f"Subprotocol not acceptable: use {PROTOCOL}")
                if self._open > options.max_subscriptions:
                    raise _Close(
                        _TRY_LATER, f"sockets are at the limit max-subscriptions of {options.max_subscriptions}"
                    )
                await _Session(socket, self._admission).run()
            except _Close as close:
                await socket.close(close.code, close.reason)
            finally:
                self._open -= 1
