"""Runs GraphQL requests, whatever transport they came by."""

import asyncio
import time
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing, contextmanager
from typing import Any, NamedTuple, TypedDict

import graphql
from prometheus_client import Counter, Histogram

from gateway.access.caller import Caller
from gateway.errors import GatewayError, LimitExceeded
from gateway.fleet.known_names import Examples
from gateway.fleet.view import FleetView
from gateway.graph.context import Context, Services
from gateway.graph.execution.documents import Documents
from gateway.graph.execution.executor import Execution
from gateway.graph.execution.planning import Plan, make_plan
from gateway.graph.execution.replies import Reply, RequestError, error_reply
from gateway.graph.filter_warnings import filter_warnings
from gateway.graph.memory import Lease, MemoryBudget, Overloaded
from gateway.graph.name_warnings import NameWarning, name_warnings
from gateway.graph.schema import schema
from gateway.graph.shutdown import Interrupted, Shutdown
from gateway.model.application import App
from gateway.subscriptions.pending_events import Event, EventType
from gateway.subscriptions.recorded_events import RecordedEvent

_SECONDS = Histogram("gateway_operation_seconds", "Time to execute an operation", ("type",))
_ERRORS = Counter("gateway_graphql_errors", "Errors in executed replies", ("code",))

_SHARED_REPLY_SECONDS = 0.05


class _Warning(TypedDict):
    """What every entry of `extensions.warnings` has."""

    code: str
    message: str


class _SharedReply(NamedTuple):
    reply: Reply
    app: App  # the cache key holds `id(app)`, which must not pass to another object


class Engine:
    def __init__(self, services: Services) -> None:
        self._services, self._limits = services, services.limits
        self._documents = Documents(schema._schema, services.limits)
        self.memory = MemoryBudget(services.limits.max_working_bytes)
        self.change_feed = services.change_feed
        self.shutdown = Shutdown()
        self._name_examples = Examples()
        self._subscribers_by_shape: dict[str, int] = {}
        self._shared_replies: dict[object, _SharedReply] | None = None

    def view(self, caller: Caller | None) -> FleetView:
        return Context(self._services, caller).view

    def prepare(
        self,
        text: str,
        operation_name: str | None = None,
        variables: dict[str, Any] | None = None,
        view: FleetView | None = None,
    ) -> Plan:
        """Parse, validate and plan an operation. Raises RequestError if it is invalid or over a limit.

        With the caller's `view`, the cost estimate takes a page to hold no more items than the caller sees.
        """
        try:
            return make_plan(schema, self._documents.get(text), operation_name, variables or {}, self._limits, view)
        except LimitExceeded as error:
            raise RequestError(error) from None

    async def execute(self, plan: Plan, caller: Caller | None, lease: Lease) -> Reply:
        """Run a query or a mutation. Raises Overloaded or Interrupted where it is safe to try again."""
        started, kind = time.perf_counter(), plan.operation.operation
        context = Context(self._services, caller)
        # A mutation has its own timeout, and is never told to try again once it may have written.
        is_query = kind is graphql.OperationType.QUERY
        execution = Execution(plan, context, self._limits, lease if is_query else None, timed=is_query)
        about_names: list[NameWarning] = []
        try:
            with self._services.pacer.serving():
                async with self.shutdown.interruptible(writes=not is_query):
                    reply = _reply(await execution.run(), execution, context)
                    about_names = await self._name_warnings(plan, reply, context)
        except Overloaded:
            raise
        except Interrupted as error:
            if is_query:
                raise
            reply = {"data": None, **error_reply(error)}
        except LimitExceeded as error:
            reply = {"data": None, **error_reply(error)}
        finally:
            context.batches.stop()
        _SECONDS.labels(kind.value).observe(time.perf_counter() - started)
        caveats = [_Warning(code=code, message=message) for code, message in context.view.caveats.items()]
        return _with_warnings(reply, [*self._warnings(plan), *about_names, *caveats])

    async def stream(self, plan: Plan, caller: Caller | None) -> AsyncGenerator[Reply, None]:
        """Yield a subscription's events, or any other operation's one reply. Raises RequestError if it fails."""
        try:
            if plan.operation.operation is not graphql.OperationType.SUBSCRIPTION:
                with self.memory.lease() as lease:
                    yield await self.execute(plan, caller, lease)
                return
            opening = Context(self._services, caller)
            opening.selected_fields = plan.field_names()
            opening.selected_commits = plan.argument_values("contains", "commit", "at")
            shape = plan.result_shape()
            warnings = self._warnings(plan)
            subscribe = Execution(plan, opening, self._limits).resolver(plan.steps[0])
            async with aclosing(subscribe(None)) as events:
                with self._counted(shape), self.memory.lease() as lease:
                    async for event in events:
                        if isinstance(event, Event):
                            reply = _with_lag(await self._render(plan, shape, event, opening.fresh(), lease), event)
                        else:
                            reply = await self._render_recorded(plan, event, opening.fresh(), lease)
                        if isinstance(event, Event) and event.type is EventType.SNAPSHOT_END:
                            # Names are checked only here, since the app that is named may be created later.
                            yield _with_warnings(reply, [*warnings, *await self._name_warnings(plan, reply, opening)])
                        else:
                            yield _with_warnings(reply, warnings)
                        lease.set_usage(0)
        except GatewayError as error:
            raise RequestError(error) from None

    @contextmanager
    def _counted(self, shape: str) -> Iterator[None]:
        self._subscribers_by_shape[shape] = self._subscribers_by_shape.get(shape, 0) + 1
        try:
            yield
        finally:
            self._subscribers_by_shape[shape] -= 1
            if not self._subscribers_by_shape[shape]:
                del self._subscribers_by_shape[shape]

    def _warnings(self, plan: Plan) -> list[_Warning]:
        planes = self._services.fleet.planes
        unread = (message for plane in planes.values() for message in plane.describe_unread_files())
        about_files = [_Warning(code="UNREADABLE_FILES", message=message) for message in unread]
        return [*about_files, *filter_warnings(plan.filters, planes)]

    async def _name_warnings(self, plan: Plan, reply: Reply, context: Context) -> list[NameWarning]:
        return await name_warnings(plan, reply.get("data"), context, self._services.ledger, self._name_examples)

    async def _render(self, plan: Plan, shape: str, event: Event, context: Context, lease: Lease) -> Reply:
        """Make an event's reply. Subscribers that select the same fields under the same rights share one."""
        app = event.app
        view = context.view
        key = None
        if app and not event.warning and self._subscribers_by_shape[shape] > 1:
            key = (self.change_feed.version, shape, event.type, id(app), view.rights(app.plane))
            cache = self._event_reply_cache()
            if shared := cache.get(key):
                return shared.reply
        view.mark_plane_used(app.plane if app else None)
        if event.warning:
            view.add_warning(event.warning)
        reply = await self._run_event(plan, event, context, lease)
        if app and key and "errors" not in reply:  # an error points into one subscriber's own document
            cache[key] = _SharedReply(reply, app)
        return reply

    async def _render_recorded(
        self, plan: Plan, event: RecordedEvent | GatewayError, context: Context, lease: Lease
    ) -> Reply:
        """Make the reply for one of the ledger's events, or for the reason why some are left out."""
        if isinstance(event, RecordedEvent):
            for plane in event.planes:
                context.view.mark_plane_used(plane)
        return await self._run_event(plan, event, context, lease)

    async def _run_event(self, plan: Plan, event: object, context: Context, lease: Lease) -> Reply:
        context.in_subscription = True
        execution = Execution(plan, context, self._limits, lease)
        try:
            with self._services.pacer.serving():
                return _reply(await execution.run_event(event), execution, context)
        finally:
            context.batches.stop()

    def _event_reply_cache(self) -> dict[object, _SharedReply]:
        """Return the cache, which lasts long enough for one change to reach the subscribers over several turns."""
        if self._shared_replies is None:
            self._shared_replies = {}
            asyncio.get_running_loop().call_later(_SHARED_REPLY_SECONDS, setattr, self, "_shared_replies", None)
        return self._shared_replies


def _with_lag(reply: Reply, event: Event) -> Reply:
    """Tell a subscriber that is far behind. The reply may be shared with others, so it is copied."""
    if event.lag_seconds is None:
        return reply
    extensions = {**reply.get("extensions", {}), "lagSeconds": event.lag_seconds}
    return {**reply, "extensions": extensions}


def _with_warnings(reply: Reply, warnings: Sequence[_Warning]) -> Reply:
    """Add the warnings. The reply may be shared with others, so it is copied."""
    if not warnings:
        return reply
    extensions = {**reply.get("extensions", {}), "warnings": warnings}
    return {**reply, "extensions": extensions}


def _reply(data: dict[str, Any] | None, execution: Execution, context: Context) -> Reply:
    reply: Reply = {"data": data}
    for warning in context.view.warnings.values():
        execution.errors.add(warning)
    if execution.errors.count:
        reply["errors"] = execution.errors.formatted()
        for error in reply["errors"]:
            _ERRORS.labels(error["extensions"]["code"]).inc()
    if stale := context.view.stale_planes():
        reply["extensions"] = {"stalePlanes": stale}
    return reply
