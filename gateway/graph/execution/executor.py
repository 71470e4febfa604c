"""Executes a plan one column at a time.

A column holds one field's values for all the objects at one place in the reply, such as the names of 10,000 apps.
Reading an attribute is then one `map`, a dataloader gets its whole batch at once, and no row needs its own task.
Each column is resolved, then completed as the GraphQL specification describes, and the columns are zipped into rows.
The results and errors are those of graphql-core's executor; tests compare the two on generated operations.
"""

import asyncio
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import accumulate, chain, islice, pairwise
from types import NoneType
from typing import Any

import graphql
import msgspec

from gateway.graph.execution.metering import Meter
from gateway.graph.execution.planning import Plan
from gateway.graph.execution.replies import Errors, Path
from gateway.graph.execution.resolving import ROWS_PER_YIELD, await_values, bind_resolver, call_resolver
from gateway.graph.execution.steps import Step, key_bytes
from gateway.graph.limits import OperationLimits
from gateway.graph.memory import Lease
from gateway.runtime.yielding import LoopYielder
from gateway.values.packing import PackedJson

# Gives the path in the reply of a position in a column. It is called only to report an error.
Locate = Callable[[int], Path]

_MIN_STRUCT_ROWS = 16  # Fewer rows than this are built as dicts.
_ROWS_PER_PASS = 200
_JSON_BYTES_PER_CHECK = 2**18  # How much JSON is encoded between two checks of the limits.


class _Failed:
    """Stands for a value whose error has been recorded. It makes the nearest nullable position above it null."""


_FAILED = _Failed()


def _types_in(values: Sequence[Any]) -> set[type]:
    return set(map(type, values))


def _fit_in_32_bits(values: Sequence[int | None]) -> bool:
    numbers = list(filter(None, values))
    return not numbers or (min(numbers) >= -(2**31) and max(numbers) < 2**31)


def _locate_root(position: int) -> Path:
    return ()


def _locate_among(rows: list[int], locate: Locate) -> Locate:
    """Return the `Locate` of a column that holds only these rows of another."""
    return lambda position: locate(rows[position])


@lru_cache(maxsize=128)
def _row_type(keys: tuple[str, ...]) -> type:
    """Return a struct that encodes like a dict with these keys, and is built in a tenth of the time."""
    names = {f"field{position}": key for position, key in enumerate(keys)}
    return msgspec.defstruct("Row", list(names), rename=names, gc=False)


@lru_cache(maxsize=1024, typed=True)
def _enum_name(type_: graphql.GraphQLEnumType, member: Hashable) -> Any:
    """Convert each member once, since Strawberry searches the whole enum for it."""
    return type_.coerce_output_value(member)


def _enum_names(type_: graphql.GraphQLEnumType, members: list[Any]) -> list[Any]:
    """Convert a column by the members' ids, since hashing an Enum runs Python code for each row."""
    ids = list(map(id, members))
    names = {key: _enum_name(type_, member) for key, member in dict(zip(ids, members, strict=True)).items()}
    return list(map(names.__getitem__, ids))


def _fill(column: list[Any], rows: list[int], values: list[Any]) -> None:
    for row, value in zip(rows, values, strict=True):
        column[row] = value


class Execution:
    """One run of a plan. Its field errors are collected in `errors`."""

    def __init__(
        self, plan: Plan, context: object, limits: OperationLimits, lease: Lease | None = None, *, timed: bool = True
    ) -> None:
        self._plan = plan
        self._context = context
        self._meter = Meter(limits, lease, timed=timed)
        self._yielder = LoopYielder()
        self._pending: list[asyncio.Future[Any]] = []
        self.errors = Errors()

    async def run(self) -> dict[str, Any] | None:
        """Return the `data` of a query or a mutation. Raises LimitExceeded if the reply outgrows a limit."""
        try:
            if self._plan.operation.operation is graphql.OperationType.MUTATION:
                return await self._run_serially()
            (data,) = await self._complete_objects(self._plan.steps, [None], _locate_root)
            return None if data is _FAILED else data
        finally:
            self._cancel_pending()

    async def run_event(self, event: object) -> dict[str, Any] | None:
        """Return the `data` for one event, which is the value of the subscription's only root field."""
        (step,) = self._plan.steps
        if (row := self._flat_event(step, event)) is not None:
            return {step.key: row}
        try:
            (value,) = await self._complete(step, step.definition.type, [event], lambda _: (step.key,))
            return None if value is _FAILED else {step.key: value}
        finally:
            self._cancel_pending()

    def resolver(self, step: Step) -> Callable[[Any], Any]:
        return bind_resolver(step, self._context, self._plan.schema._schema)

    def _flat_event(self, step: Step, event: object) -> dict[str, Any] | None:
        """Complete an event whose selection is flat. Returns None if `_complete` must do the work."""
        if not step.is_flat:
            return None
        children = step.children[step.named_type.name]
        row = self._try_flat_row(children, event)
        if row is not None:
            self._meter.add(len(children), step.flat_key_bytes)
        return row

    async def _run_serially(self) -> dict[str, Any] | None:
        """Finish each root field before the next begins, as a mutation requires."""
        data: dict[str, Any] = {}
        for step in self._plan.steps:
            (row,) = await self._complete_objects([step], [None], _locate_root)
            if row is _FAILED:
                return None
            data |= row
        return data

    def _cancel_pending(self) -> None:
        for future in self._pending:
            if not future.cancel() and not future.cancelled():
                future.exception()  # Otherwise asyncio logs that the exception was never retrieved.

    async def _complete_objects(self, steps: list[Step], parents: Sequence[Any], locate: Locate) -> list[Any]:
        """Return one row for each parent, with a value for each step."""
        self._meter.add(len(steps) * len(parents), key_bytes(steps) * len(parents))

        if len(parents) > _ROWS_PER_PASS and (leaf_rows := await self._leaf_rows(steps, parents)):
            return leaf_rows

        # The steps that may wait for a source run concurrently. The first of them needs no task: it runs in this one.
        waiting = [step for step in steps if step.is_async]
        tasks = {step.key: asyncio.create_task(self._column(step, parents, locate)) for step in waiting[1:]}
        self._pending += tasks.values()
        columns = {}
        for step in steps:
            if step.key not in tasks:
                columns[step.key] = self._flat_column(step, parents) or await self._column(step, parents, locate)
            if len(parents) > ROWS_PER_YIELD:
                await self._yielder.yield_if_due()
        for key, task in tasks.items():
            columns[key] = await task
        self._meter.add()

        keys = tuple(step.key for step in steps)
        rows: list[Any] = []
        if keys and len(parents) >= _MIN_STRUCT_ROWS:
            structs = map(_row_type(keys), *[columns[key] for key in keys])
            while len(rows) < len(parents):
                rows += islice(structs, ROWS_PER_YIELD)
                await self._yielder.yield_if_due()
        else:
            rows = [{key: columns[key][row] for key in keys} for row in range(len(parents))]
        if self.errors.count:
            for column in columns.values():
                for row, value in enumerate(column):
                    if value is _FAILED:
                        rows[row] = _FAILED
        return rows

    async def _leaf_rows(self, steps: list[Step], parents: Sequence[Any]) -> list[Any] | None:
        """Build the rows of a long list if all steps read attributes that need no conversion, or else returns None.

        It reads every column of a few parents before the next few, so that they stay in the processor's cache.
        """
        if not (steps and all(step.read and step.is_flat and not step.children for step in steps)):
            return None
        row_type = _row_type(tuple(step.key for step in steps))
        rows: list[Any] = []
        own_bytes = 0  # Other fields add to the meter while this yields, and only these may be taken back.
        for start in range(0, len(parents), _ROWS_PER_PASS):
            some, bytes_before = parents[start : start + _ROWS_PER_PASS], self._meter.bytes
            columns = [self._flat_column(step, some) or () for step in steps]
            own_bytes += self._meter.bytes - bytes_before
            if not all(columns):
                self._meter.bytes -= own_bytes
                return None
            rows += map(row_type, *columns)
            await self._yielder.yield_if_due()
        self._meter.add()
        return rows

    def _flat_column(self, step: Step, parents: Sequence[Any]) -> list[Any] | None:
        """Complete one parent's flat field, or attributes that need no conversion. None leaves it to `_column`."""
        if not step.is_flat:
            return None
        if len(parents) == 1:
            row = self._try_flat_row([step], parents[0])
            return None if row is None else [row[step.key]]
        if step.children or not step.read:
            return None
        try:
            values = list(map(step.read, parents))
        except Exception:  # `_column` meets the same error and reports it with its path.
            return None
        is_whole = len(values) == len(parents)  # A property that raises StopIteration cuts the list short.
        return values if is_whole and self._accept_as_is(step, values) else None

    def _try_flat_row(self, steps: list[Step], parent: Any) -> dict[str, Any] | None:
        """Return `_flat_row`, or count nothing and return None if it meets an error or a limit.

        The columns then meet the same and report it. So a flat field's resolver may run again, and must only read.
        """
        counted = self._meter.fields, self._meter.bytes
        try:
            return self._flat_row(steps, parent)
        except Exception:
            self._meter.fields, self._meter.bytes = counted
            return None

    def _flat_row(self, steps: list[Step], parent: Any) -> dict[str, Any]:
        """Complete flat fields of a single parent without columns, which halves the time for a subscription event."""
        row = {}
        size = 0
        for step in steps:
            value: Any = (step.read or self.resolver(step))(parent)
            kind = type(value)
            if kind in step.passthrough_types and kind is not int:  # An Int's range is checked below.
                size += len(value) if kind is str else 0
            elif value is None or isinstance(value, Exception):
                raise TypeError("this value is a field error")
            elif step.children:
                children = step.children[step.named_type.name]
                self._meter.add(len(children), step.flat_key_bytes)
                value = self._flat_row(children, value)
            elif isinstance(step.named_type, graphql.GraphQLEnumType):
                value = _enum_name(step.named_type, value)
            else:
                value = step.named_type.coerce_output_value(value)
            row[step.key] = value
        self._meter.bytes += size
        return row

    def _accept_as_is(self, step: Step, values: list[Any]) -> bool:
        """Tell whether every value can go into the reply unchanged and, if so, count their bytes."""
        if not step.passthrough_types.issuperset(map(type, values)):
            return False
        if str in step.passthrough_types:
            self._meter.bytes += sum(map(len, filter(None, values)))
        return int not in step.passthrough_types or _fit_in_32_bits(values)

    async def _column(self, step: Step, parents: Sequence[Any], locate: Locate) -> list[Any]:
        """Resolve and complete one field for every parent."""
        values = await call_resolver(step, self.resolver(step), parents, self._yielder)
        if step.is_async:
            await await_values(values, self._meter, self._pending)
        if self._accept_as_is(step, values):
            return values
        return await self._complete(step, step.definition.type, values, lambda row: (*locate(row), step.key))

    def _fail(self, step: Step, error: Exception, locate: Locate, row: int) -> _Failed:
        self.errors.add(error, step.nodes, partial(locate, row))
        return _FAILED

    async def _complete(self, step: Step, type_: Any, values: list[Any], locate: Locate) -> list[Any]:
        """Turn resolved values into reply values of `type_`. This method handles the nulls and errors among them."""
        required = isinstance(type_, graphql.GraphQLNonNull)
        if required:
            type_ = type_.of_type
        errors_before = self.errors.count
        absent = {kind for kind in _types_in(values) if kind is NoneType or issubclass(kind, Exception)}
        if not absent:
            column = await self._complete_present(step, type_, values, locate)
        else:
            rows = [row for row, value in enumerate(values) if type(value) not in absent]
            present = [values[row] for row in rows]
            column = [None] * len(values)
            _fill(column, rows, await self._complete_present(step, type_, present, _locate_among(rows, locate)))
            if required or absent != {NoneType}:
                for row, value in enumerate(values):
                    if value is None and required:
                        value = TypeError(f"Cannot return null for non-nullable field {step.parent_type}.{step.name}.")
                    if isinstance(value, Exception):
                        column[row] = self._fail(step, value, locate, row)
        if required or self.errors.count == errors_before:
            return column
        return [None if value is _FAILED else value for value in column]

    async def _complete_present(self, step: Step, type_: Any, values: list[Any], locate: Locate) -> list[Any]:
        """Complete values of which none is null or an error."""
        if not values:
            return values
        if isinstance(type_, graphql.GraphQLList):
            return await self._complete_lists(step, type_.of_type, values, locate)
        if isinstance(type_, graphql.GraphQLObjectType):
            return await self._complete_objects(step.children[type_.name], values, locate)
        if isinstance(type_, graphql.GraphQLUnionType):
            return await self._complete_union(step, type_, values, locate)
        return await self._complete_leaves(step, type_, values, locate)

    async def _complete_union(self, step: Step, type_: Any, values: list[Any], locate: Locate) -> list[Any]:
        """Complete the values of each member type as a column of their own."""
        rows_by_type: defaultdict[str, list[int]] = defaultdict(list)
        for row, value in enumerate(values):
            rows_by_type[type_.resolve_type(value, None, type_)].append(row)
        column: list[Any] = [None] * len(values)
        for name, rows in rows_by_type.items():
            members = [values[row] for row in rows]
            _fill(column, rows, await self._complete_objects(step.children[name], members, _locate_among(rows, locate)))
        return column

    async def _complete_lists(self, step: Step, item_type: Any, values: list[Any], locate: Locate) -> list[Any]:
        """Join the lists into one column, complete that, and cut it into lists again."""
        lists = values if _types_in(values) <= {list, tuple} else [list(value) for value in values]
        starts = [0, *accumulate(map(len, lists))]
        self._meter.check_room_for(starts[-1])

        def locate_item(position: int) -> Path:
            row = bisect_right(starts, position) - 1
            return (*locate(row), position - starts[row])

        errors_before = self.errors.count
        resolved = list(chain.from_iterable(lists))
        items = await self._complete(step, item_type, resolved, locate_item)
        if items is resolved:  # No item needed converting, so the lists can go into the reply as they are.
            return lists
        column = [items[start:end] for start, end in pairwise(starts)]
        if self.errors.count == errors_before:
            return column
        return [_FAILED if _Failed in _types_in(row) else row for row in column]

    async def _complete_leaves(self, step: Step, type_: Any, values: list[Any], locate: Locate) -> list[Any]:
        if type_.name == "JSON":
            return await self._encode_json(values)
        types = _types_in(values)
        if type_.name == "Int" and types == {int} and _fit_in_32_bits(values):
            return values
        if types == {str}:
            self._meter.add(size=sum(map(len, values)))
            if type_.name == "String":
                return values
        if isinstance(type_, graphql.GraphQLEnumType) and len(values) > 1:
            with suppress(Exception):  # The loop below meets the same error and reports it with its path.
                return _enum_names(type_, values)
        column = []
        for row, value in enumerate(values):
            try:
                column.append(type_.coerce_output_value(value))
            except Exception as error:
                column.append(self._fail(step, error, locate, row))
        return column

    async def _encode_json(self, values: list[Any]) -> list[Any]:
        """Encode JSON values early to learn their size: 10,000 apps may each repeat a megabyte of chart defaults."""
        column = []
        uncounted = 0
        for value in values:
            encoded = msgspec.Raw(value.encoded() if type(value) is PackedJson else msgspec.json.encode(value))
            column.append(encoded)
            uncounted += len(encoded)
            if uncounted > _JSON_BYTES_PER_CHECK:
                self._meter.add(size=uncounted)
                uncounted = 0
                await self._yielder.yield_if_due()
        self._meter.add(size=uncounted)
        return column
