"""Runs GraphQL requests, whatever transport they came by."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

import graphql
from prometheus_client import Counter, Histogram

from gateway.access.caller import Caller
from gateway.errors import GatewayError, LimitExceeded
from gateway.graph.context import Context, Services
from gateway.graph.execution.documents import Documents
from gateway.graph.execution.executor import Execution
from gateway.graph.execution.planning import Plan, make_plan
from gateway.graph.execution.replies import Reply, RequestError, error_reply
from gateway.graph.memory import Lease, MemoryBudget, Overloaded
from gateway.graph.schema import schema
from gateway.subscriptions.pending_events import Event

_SECONDS = Histogram("gateway_operation_seconds", "Time to execute an operation", ("type",))
_ERRORS = Counter("gateway_graphql_errors", "Errors in executed replies", ("code",))


class Engine:
    def __init__(self, services: Services) -> None:
        self._services, self._limits = services, services.limits
        self._documents = Documents(schema._schema, services.limits)
        self.memory = MemoryBudget(services.limits.max_working_bytes)
        self._rendered: dict[object, tuple[Reply, object]] | None = None

    def prepare(self, text: str, operation_name: str | None = None, variables: dict[str, Any] | None = None) -> Plan:
        """Raises RequestError."""
        try:
            return make_plan(schema, self._documents.get(text), operation_name, variables or {}, self._limits)
        except LimitExceeded as error:
            raise RequestError(error) from None

    async def execute(self, plan: Plan, caller: Caller | None, lease: Lease) -> Reply:
        """A query or a mutation. Raises Overloaded."""
        started, kind = time.perf_counter(), plan.operation.operation
        context = Context(self._services, caller)
        # A mutation has its own timeout, and is never told to try again once it may have written.
        is_query = kind is graphql.OperationType.QUERY
        execution = Execution(plan, context, self._limits, lease if is_query else None, timed=is_query)
        try:
            reply = _reply(await execution.run(), execution, context)
        except Overloaded:
            raise
        except LimitExceeded as error:
            reply = {"data": None, **error_reply(error)}
        _SECONDS.labels(kind.value).observe(time.perf_counter() - started)
        return reply

    async def stream(self, plan: Plan, caller: Caller | None) -> AsyncGenerator[Reply, None]:
        """A subscription's events, or any other operation's one reply. Raises RequestError if it fails."""
        try:
            if plan.operation.operation is not graphql.OperationType.SUBSCRIPTION:
                with self.memory.lease() as lease:
                    yield await self.execute(plan, caller, lease)
                return
            opening = Context(self._services, caller)
            opening.selected_fields, shape = plan.field_names(), plan.result_shape()
            async with aclosing(Execution(plan, opening, self._limits).resolver(plan.steps[0])(None)) as events:
                async for event in events:
                    with self.memory.lease() as lease:
                        yield await self._render(plan, shape, event, opening.fresh(), lease)
        except GatewayError as error:
            raise RequestError(error) from None

    async def _render(self, plan: Plan, shape: str, event: Event, context: Context, lease: Lease) -> Reply:
        """Subscribers that one change wakes together share its reply, if they select the same under the same rights."""
        app, view, rendered = event.app, context.view, self._event_reply_cache()
        key = (shape, event.type, id(app), view.rights(app.plane)) if app and not event.caveat else None
        if key in rendered:
            return rendered[key][0]
        view.mark_plane_used(app.plane if app else None)
        if event.caveat:
            view.add_warning(event.caveat)
        execution = Execution(plan, context, self._limits, lease)
        reply = _reply(await execution.run_event(event), execution, context)
        if key and "errors" not in reply:  # an error points into one subscriber's own document
            rendered[key] = reply, app  # the app, so that its id stays its own
        return reply

    def _event_reply_cache(self) -> dict[object, tuple[Reply, object]]:
        """Dropped at the event loop's next turn, before any later change can bring an event."""
        if self._rendered is None:
            self._rendered = {}
            asyncio.get_running_loop().call_soon(setattr, self, "_rendered", None)
        return self._rendered


def _reply(data: dict[str, Any] | None, execution: Execution, context: Context) -> Reply:
    reply: Reply = {"data": data}
    for caveat in context.view.warnings.values():
        execution.errors.add(caveat)
    if execution.errors.count:
        reply["errors"] = execution.errors.formatted()
        for error in reply["errors"]:
            _ERRORS.labels(error["extensions"]["code"]).inc()
    if stale := context.view.stale_planes():
        reply["extensions"] = {"stalePlanes": stale}
    return reply
