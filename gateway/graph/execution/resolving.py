"""Calls one field's resolver for every parent in a column, and waits for the values that are not ready."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from itertools import islice
from types import SimpleNamespace
from typing import Any, cast

import graphql
import strawberry

from gateway.graph.execution.metering import Meter
from gateway.graph.execution.steps import Step
from gateway.runtime.yielding import LoopYielder

ROWS_PER_YIELD = 2_000  # How many rows are read or built before the event loop is offered a turn.
_RESOLVER_CALLS_PER_YIELD = 100
_MAX_BATCH_SIZE = 2_500


def bind_resolver(step: Step, context: object, schema: graphql.GraphQLSchema) -> Callable[[Any], Any]:
    """Return a function from a parent to the step's value, with the arguments and `info` filled in."""
    if step.read:
        return step.read
    # Our resolvers and those of introspection use only these three parts of graphql-core's resolve info.
    info = SimpleNamespace(context=context, schema=schema, parent_type=step.parent_type)
    field = step.strawberry_field
    if field is None or field.base_resolver is None:
        introspect = step.definition.resolve or (lambda parent, info: getattr(parent, step.name))
        return lambda parent: introspect(parent, info, **step.arguments)

    resolver = field.base_resolver
    function = cast("Callable[..., Any]", resolver.wrapped_func)
    arguments = step.arguments
    if resolver.info_parameter:
        arguments = {**arguments, resolver.info_parameter.name: strawberry.Info(cast("Any", info), field)}
    if resolver.root_parameter or resolver.self_parameter:
        return partial(function, **arguments) if arguments else function
    return lambda parent: function(**arguments)


def _awaitable_types(values: Sequence[Any]) -> set[type]:
    return {kind for kind in set(map(type, values)) if hasattr(kind, "__await__")}


def _once_per_parent(resolve: Callable[[Any], Awaitable[Any]]) -> Callable[[Any], asyncio.Future[Any]]:
    """Start one task for each distinct parent. A column may hold one ApplicationSet once for each of its apps."""
    started: dict[int, asyncio.Future[Any]] = {}

    def start(parent: Any) -> asyncio.Future[Any]:
        if id(parent) not in started:
            started[id(parent)] = asyncio.ensure_future(resolve(parent))
        return started[id(parent)]

    return start


async def call_resolver(
    step: Step, resolve: Callable[[Any], Any], parents: Sequence[Any], yielder: LoopYielder
) -> list[Any]:
    """Return one entry for each parent: a value, an awaitable, or the exception that the resolver raised."""
    if step.strawberry_field and step.strawberry_field.is_async:
        resolve = _once_per_parent(resolve)
    results = map(resolve, parents)
    chunk_size = ROWS_PER_YIELD if step.read else _RESOLVER_CALLS_PER_YIELD
    values: list[Any] = []
    while len(values) < len(parents):
        start = len(values)
        try:
            # After an exception, `values` keeps the results before it and `map` goes on with the next parent.
            values += islice(results, chunk_size)
        except Exception as error:
            values.append(error)
        else:
            if len(values) < min(start + chunk_size, len(parents)):  # `islice` took it for the end of the results.
                values.append(RuntimeError(f"{step.parent_type}.{step.name} raised StopIteration"))
        if step.is_async and chunk_size < _MAX_BATCH_SIZE and _awaitable_types(values[start:]):
            # A dataloader sends its batch as soon as the event loop gets a turn, so fill the batch first.
            chunk_size = _MAX_BATCH_SIZE
        elif len(values) - start == chunk_size:
            await yielder.yield_if_due()
    return values


async def await_values(values: list[Any], meter: Meter, pending: list[asyncio.Future[Any]]) -> None:
    """Replace each awaitable in `values` with its result or its exception, and add its future to `pending`.

    One that is not done by the deadline becomes an error, so a slow source fails only the fields that wait for it.
    """
    awaitable = _awaitable_types(values)
    if not awaitable:
        return
    futures = {row: asyncio.ensure_future(value) for row, value in enumerate(values) if type(value) in awaitable}
    pending += futures.values()
    for row, future in futures.items():
        if not future.done():
            seconds = meter.seconds_left()
            if seconds is None or seconds > 0:
                await asyncio.wait([future], timeout=seconds)
        if future.done():
            values[row] = future.exception() or future.result()
        else:
            values[row] = meter.timeout_error()
