"""The executor. It runs each step once for all the objects at its place in the reply, not once per object.

So an attribute costs one `map`, a join meets its dataloader as a whole list, and no row needs a task. Results and
errors are those of graphql-core's executor; tests compare the two on generated queries.
"""

import asyncio
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from functools import lru_cache, partial
from itertools import accumulate, chain, islice, pairwise
from types import NoneType, SimpleNamespace
from typing import Any, cast

import graphql
import msgspec
import strawberry

from gateway.graph.execution.planning import Plan, Step
from gateway.graph.execution.replies import Errors, Path
from gateway.graph.limits import OperationLimits
from gateway.graph.memory import Lease
from gateway.runtime.yielding import LoopYielder

Locate = Callable[[int], Path]  # a position in a column to its path in the reply; called only for errors

_MANY_ROWS = 16
_ROWS_PER_YIELD = 2_000
_RESOLVERS_PER_BREATH = 100
_LARGEST_BATCH = 2_500
_WEIGHED_BYTES = 2**18  # the most text that is produced between two looks at the memory budget
_BYTES_PER_FIELD = 80  # of its row and its column, while the reply is being built
_GRACE_SECONDS = 2  # after the deadline, for sending what did arrive in time


class _Nulled:
    """In place of a value whose error has been recorded. It bubbles up to the nearest nullable position."""


_NULLED = _Nulled()


def _types_in(values: Sequence[Any]) -> set[type]:
    return set(map(type, values))


def _awaitable_kinds(values: Sequence[Any]) -> set[type]:
    return {kind for kind in _types_in(values) if hasattr(kind, "__await__")}


def _once_per_parent(resolve: Callable[[Any], Awaitable[Any]]) -> Callable[[Any], asyncio.Future[Any]]:
    """A column can hold one object many times, as when 10,000 apps lead to one ApplicationSet."""
    started: dict[int, asyncio.Future[Any]] = {}

    def start(parent: Any) -> asyncio.Future[Any]:
        if id(parent) not in started:
            started[id(parent)] = asyncio.ensure_future(resolve(parent))
        return started[id(parent)]

    return start


@lru_cache(maxsize=128)
def _row_type(keys: tuple[str, ...]) -> type:
    """Encodes as a dict with these keys would, and is made in a tenth of the time."""
    names = {f"field{position}": key for position, key in enumerate(keys)}
    return msgspec.defstruct("Row", list(names), rename=names, gc=False)


def _scatter(size: int, positions: Sequence[int], values: Sequence[Any], background: Sequence[Any] = ()) -> list[Any]:
    column = list(background) or [None] * size
    for position, value in zip(positions, values, strict=True):
        column[position] = value
    return column


class Execution:
    def __init__(
        self, plan: Plan, context: object, limits: OperationLimits, lease: Lease | None = None, *, timed: bool = True
    ) -> None:
        self._plan, self._context, self._limits, self._lease = plan, context, limits, lease
        self._clock = asyncio.get_running_loop().time
        self._deadline = self._clock() + limits.max_operation_seconds if timed else None
        self._yielder = LoopYielder()
        self._pending: list[asyncio.Future[Any]] = []
        self._fields = self._bytes = 0
        self.errors = Errors()

    async def run(self) -> dict[str, Any] | None:
        """Raises LimitExceeded if the reply outgrows a limit."""
        steps = self._plan.steps
        try:
            if self._plan.operation.operation is graphql.OperationType.MUTATION:
                rows = [(await self._objects([step], [None], lambda _: ()))[0] for step in steps]
                return None if _NULLED in rows else {key: value for row in rows for key, value in row.items()}
            (data,) = await self._objects(steps, [None], lambda _: ())
            return None if data is _NULLED else data
        finally:
            self._cancel_pending()

    async def run_event(self, event: object) -> dict[str, Any] | None:
        """A subscription's one root field, with `event` as its value."""
        (step,) = self._plan.steps
        try:
            (value,) = await self._complete(step, step.definition.type, [event], lambda _: (step.key,))
            return None if value is _NULLED else {step.key: value}
        finally:
            self._cancel_pending()

    def resolver(self, step: Step) -> Callable[[Any], Any]:
        if step.read:
            return step.read
        # Of graphql-core's resolve info, our resolvers and introspection's use no more than this.
        info = SimpleNamespace(context=self._context, schema=self._plan.schema._schema, parent_type=step.parent_type)
        resolver = step.strawberry_field and step.strawberry_field.base_resolver
        if not step.strawberry_field or not resolver:
            resolve = step.definition.resolve or (lambda parent, info: getattr(parent, step.name))
            return lambda parent: resolve(parent, info, **step.arguments)
        function = cast("Callable[..., Any]", resolver.wrapped_func)
        given = step.arguments
        if resolver.info_parameter:
            given = {**given, resolver.info_parameter.name: strawberry.Info(cast("Any", info), step.strawberry_field)}
        if resolver.root_parameter or resolver.self_parameter:  # always the first parameter
            return partial(function, **given) if given else function
        return lambda parent: function(**given)

    def _cancel_pending(self) -> None:
        for future in self._pending:
            if not future.cancel() and not future.cancelled():
                future.exception()  # marks it as seen

    def _check_limits(self, fields: int, size: int) -> None:
        self._fields += fields
        self._bytes += size
        if self._fields > self._limits.max_fields:
            raise self._limits.limit_error("max_fields", "the number of fields produced")
        if self._bytes > self._limits.max_reply_bytes:
            raise self._limits.limit_error("max_reply_bytes", "the reply's size")
        if self._lease:
            self._lease.reserve(self._fields * _BYTES_PER_FIELD + self._bytes)
        if self._deadline and self._clock() > self._deadline + _GRACE_SECONDS:
            raise self._limits.limit_error("max_operation_seconds", "the operation's time")

    async def _objects(self, steps: list[Step], parents: Sequence[Any], locate: Locate) -> list[Any]:
        self._check_limits(len(steps) * len(parents), sum([len(step.key) + 6 for step in steps]) * len(parents))
        # Steps that wait for sources wait together.
        waiting = [step for step in steps if step.is_async]
        tasks = {step.key: asyncio.create_task(self._column(step, parents, locate)) for step in waiting[1:]}
        self._pending += tasks.values()
        columns = {}
        for step in steps:
            if step.key not in tasks:
                columns[step.key] = self._projection(step, parents) or await self._column(step, parents, locate)
            if len(parents) > _ROWS_PER_YIELD:
                await self._yielder.yield_if_due()
        for key, task in tasks.items():
            columns[key] = await task
        self._check_limits(0, 0)

        keys = tuple(step.key for step in steps)
        ordered = [columns[key] for key in keys]
        rows: list[Any] = []
        if keys and len(parents) >= _MANY_ROWS:
            made = map(_row_type(keys), *ordered)
            while len(rows) < len(parents):
                rows += islice(made, _ROWS_PER_YIELD)
                await self._yielder.yield_if_due()
        else:
            rows = [{key: columns[key][row] for key in keys} for row in range(len(parents))]
        for values in ordered if self.errors.count else ():
            for row, value in enumerate(values):
                if value is _NULLED:
                    rows[row] = _NULLED
        return rows

    def _projection(self, step: Step, parents: Sequence[Any]) -> list[Any] | None:
        """The common case in one go: attributes that are served as they are. None if any row needs more."""
        if not (step.read and step.attributes_only):
            return None
        try:
            if len(parents) == 1:
                return [self._plain_value(step, parents[0])]
            values = list(map(step.read, parents)) if step.passthrough_types else None
        except Exception:  # the general way meets it again, and reports it
            return None
        return values if values and self._accept_as_is(step, values) else None

    def _plain_value(self, step: Step, parent: Any) -> Any:
        """For one row, as in a subscription's event, columns cost more than they save."""
        value = step.read(parent) if step.read else None
        if type(value) in step.passthrough_types:
            if type(value) is str:
                self._bytes += len(value)
            return value
        type_ = step.definition.type
        if isinstance(type_, graphql.GraphQLNonNull):
            type_ = type_.of_type
        elif value is None:
            return None
        if isinstance(type_, graphql.GraphQLEnumType):
            return type_.coerce_output_value(value)
        if value is None or isinstance(value, Exception) or not step.children:
            raise TypeError("not plain after all")
        (steps,) = step.children.values()
        self._fields += len(steps)
        return {child.key: self._plain_value(child, value) for child in steps}

    def _accept_as_is(self, step: Step, values: list[Any]) -> bool:
        if not step.passthrough_types.issuperset(map(type, values)):
            return False
        if str in step.passthrough_types:
            self._bytes += sum(map(len, filter(None, values)))
        return True

    async def _column(self, step: Step, parents: Sequence[Any], locate: Locate) -> list[Any]:
        values = await self._resolve(step, parents)
        if self._accept_as_is(step, values):
            return values
        return await self._complete(step, step.definition.type, values, lambda row: (*locate(row), step.key))

    async def _resolve(self, step: Step, parents: Sequence[Any]) -> list[Any]:
        values: list[Any] = []
        resolve = self.resolver(step)
        results = map(
            _once_per_parent(resolve) if step.strawberry_field and step.strawberry_field.is_async else resolve, parents
        )
        rows = _ROWS_PER_YIELD if step.read else _RESOLVERS_PER_BREATH
        while len(values) < len(parents):
            start = len(values)
            try:
                # After an exception `map` goes on with the next parent, and `values` keeps what came before.
                values += islice(results, rows)
            except Exception as error:
                values.append(error)
            if step.is_async and rows < _LARGEST_BATCH and _awaitable_kinds(values[start:]):
                rows = _LARGEST_BATCH  # a pause sends a dataloader's batch off, so fill it first
            elif len(values) - start == rows:
                await self._yielder.yield_if_due()
        return await self._await_values(values) if step.is_async else values

    async def _await_values(self, values: list[Any]) -> list[Any]:
        """A source that is too slow costs only the fields that wait for it."""
        awaitable = _awaitable_kinds(values)
        if not awaitable:
            return values
        futures = {row: asyncio.ensure_future(value) for row, value in enumerate(values) if type(value) in awaitable}
        self._pending += futures.values()
        for row, future in futures.items():
            remaining = self._deadline and self._deadline - self._clock()
            if not future.done() and (remaining is None or remaining > 0):
                await asyncio.wait([future], timeout=remaining)
            if future.done():
                values[row] = future.exception() or future.result()
            else:
                values[row] = self._limits.limit_error("max_operation_seconds", "the wait for this field")
        return values

    def _fail(self, step: Step, error: Exception, path: Callable[[], Path]) -> _Nulled:
        self.errors.add(error, step.nodes, path)
        return _NULLED

    async def _complete(self, step: Step, type_: Any, values: list[Any], locate: Locate) -> list[Any]:
        required = isinstance(type_, graphql.GraphQLNonNull)
        type_ = type_.of_type if required else type_
        kinds = _types_in(values)
        errors_before = self.errors.count
        absent = {kind for kind in kinds if kind is NoneType or issubclass(kind, Exception)}
        if not absent:
            column = await self._complete_present(step, type_, values, locate)
        else:
            rows = [row for row, value in enumerate(values) if type(value) not in absent]
            present = await self._complete_present(
                step, type_, [values[row] for row in rows], lambda n: locate(rows[n])
            )
            column = _scatter(len(values), rows, present)
            for row, value in enumerate(values) if required or absent != {NoneType} else ():
                if value is None and required:
                    value = TypeError(f"Cannot return null for non-nullable field {step.parent_type}.{step.name}.")
                if isinstance(value, Exception):
                    column[row] = self._fail(step, value, partial(locate, row))
        if required or self.errors.count == errors_before:
            return column
        return [None if value is _NULLED else value for value in column]

    async def _complete_present(self, step: Step, type_: Any, values: list[Any], locate: Locate) -> list[Any]:
        if not values:
            return values
        if isinstance(type_, graphql.GraphQLList):
            return await self._lists(step, type_.of_type, values, locate)
        if isinstance(type_, graphql.GraphQLObjectType):
            return await self._objects(step.children[type_.name], values, locate)
        if not step.children:
            return await self._leaves(step, type_, values, locate)
        by_type: defaultdict[str, list[int]] = defaultdict(list)
        for row, value in enumerate(values):
            by_type[type_.resolve_type(value, None, type_)].append(row)
        column: list[Any] = []
        for name, rows in by_type.items():
            chunk = [values[row] for row in rows]
            objects = await self._objects(step.children[name], chunk, partial(lambda rows, n: locate(rows[n]), rows))
            column = _scatter(len(values), rows, objects, column)
        return column

    async def _lists(self, step: Step, item_type: Any, values: list[Any], locate: Locate) -> list[Any]:
        lists = values if _types_in(values) <= {list, tuple} else [list(value) for value in values]
        starts = [0, *accumulate(map(len, lists))]
        # Objects are counted by their fields, but only once they have been made: refuse a fan-out before that.
        self._limits.check("max_fields", self._fields + starts[-1], "the number of fields produced")

        def locate_item(position: int) -> Path:
            row = bisect_right(starts, position) - 1
            return (*locate(row), position - starts[row])

        errors_before = self.errors.count
        items = await self._complete(step, item_type, list(chain.from_iterable(lists)), locate_item)
        column = [items[start:end] for start, end in pairwise(starts)]
        if self.errors.count == errors_before:
            return column
        return [_NULLED if _Nulled in _types_in(row) else row for row in column]

    async def _leaves(self, step: Step, type_: Any, values: list[Any], locate: Locate) -> list[Any]:
        if type_.name == "JSON":
            return await self._encoded(values)
        if type_.name == "Int" and _types_in(values) == {int} and min(values) >= -(2**31) and max(values) < 2**31:
            return values
        if _types_in(values) == {str}:
            self._check_limits(0, sum(map(len, values)))
        column = []
        for row, value in enumerate(values):
            try:
                column.append(type_.coerce_output_value(value))
            except Exception as error:
                column.append(self._fail(step, error, partial(locate, row)))
        return column

    async def _encoded(self, values: list[Any]) -> list[Any]:
        """Encoded here, to be weighed: 10,000 apps can share one chart's megabyte of defaults."""
        column, size = [], 0
        for value in values:
            column.append(encoded := msgspec.Raw(msgspec.json.encode(value)))
            size += len(encoded)
            if size > _WEIGHED_BYTES:
                self._check_limits(0, size)
                size = 0
                await self._yielder.yield_if_due()
        self._check_limits(0, size)
        return column
