"""The column-wise executor gives what Strawberry's stock execution gives."""

import asyncio
import dataclasses
import random
from contextlib import aclosing

import graphql
import pytest
import strawberry
from aiodataloader import DataLoader

from gateway.access.caller import Caller
from gateway.errors import LimitExceeded, SourceUnavailable
from gateway.graph.context import Context
from gateway.graph.engine import Engine
from gateway.graph.execution import replies
from gateway.graph.limits import OperationLimits
from gateway.graph.schema import schema
from gateway.graph.types.fields import async_field
from gateway.runtime.yielding import LoopYielder
from tests.graph.executors import ROOMY, comparable, execution, ours, stock, stock_result
from tests.graph.generated_queries import QueryWriter

CALLERS = [None, Caller("member", "member", {"sub": "member", "groups": ["team-0"]}, "token", None)]


@pytest.mark.slow
async def test_generated_queries_give_the_same_data_and_errors(services, monkeypatch, caplog):
    caplog.set_level("CRITICAL", "strawberry.execution")
    monkeypatch.setattr(replies, "MAX_ERRORS", 10**6)
    failing = sized = 0
    for seed in range(300):
        writer = QueryWriter(schema._schema, random.Random(seed))
        query, caller = writer.query(), CALLERS[seed % 2]
        data, errors = await ours(schema, query, Context(services, caller), writer.variables)
        assert (data, errors) == await stock(schema, query, Context(services, caller), writer.variables), query
        failing, sized = failing + bool(errors), sized + (len(data) > 1_000)
    assert 50 < failing < 250
    assert sized > 50


@pytest.mark.slow
async def test_generated_mutations_give_the_same_refusals(services, caplog):
    caplog.set_level("CRITICAL", "strawberry.execution")
    refused = 0
    for seed in range(20):
        writer = QueryWriter(schema._schema, random.Random(seed))
        mutation = writer.mutation()
        data, errors = await ours(schema, mutation, Context(services, None), writer.variables)
        assert (data, errors) == await stock(schema, mutation, Context(services, None), writer.variables), mutation
        refused += bool(errors)
    assert refused > 10


async def snapshot(events, read):
    replies_so_far = []
    async with asyncio.timeout(30), aclosing(events):
        async for event in events:
            replies_so_far.append(read(event))
            if b'"eventType":"SNAPSHOT_END"' in replies_so_far[-1][0]:
                return sorted(replies_so_far, key=lambda reply: reply[0])
    raise AssertionError(f"the subscription ended early, after {replies_so_far}")


@pytest.mark.slow
async def test_generated_subscriptions_give_the_same_events(services, monkeypatch, caplog):
    caplog.set_level("CRITICAL", "strawberry.execution")
    monkeypatch.setattr(replies, "MAX_ERRORS", 10**6)
    engine = Engine(dataclasses.replace(services, limits=ROOMY))
    failing = sized = 0
    for seed in range(40):
        writer = QueryWriter(schema._schema, random.Random(seed))
        query, caller = writer.subscription(), CALLERS[seed % 2]
        stream = engine.stream(engine.prepare(query, None, writer.variables), caller)
        events = await snapshot(stream, lambda reply: comparable(reply["data"], reply.get("errors")))
        stream = await schema.subscribe(query, writer.variables, Context(services, caller))
        assert events == await snapshot(stream, stock_result), query
        failing += any(errors for _, errors in events)
        sized += any(len(data) > 300 for data, _ in events)
    assert failing > 2
    assert sized > 10


@pytest.mark.parametrize(
    ("selection", "is_flat"),
    [
        ("name health sync revision operation { message }", True),
        ("name url cd { message }", True),
        ("name images", False),
        ("name helmValues { complete }", False),
    ],
)
async def test_an_event_of_fields_in_memory_is_made_without_columns(services, selection, is_flat):
    plan = Engine(services).prepare(f"subscription {{ gitOpsAppChanged {{ type app {{ {selection} }} }} }}")
    assert plan.steps[0].is_flat is is_flat


async def test_introspection_is_the_same():
    query = graphql.get_introspection_query(input_value_deprecation=True, schema_description=True)
    assert await ours(schema, query, limits=OperationLimits()) == await stock(schema, query)


async def halves(numbers):
    return [SourceUnavailable(f"{number} is lost") if number % 1_000 == 1 else number // 2 for number in numbers]


def half(root, info: strawberry.Info):
    return info.context.load(root.number)


@strawberry.type
class Row:
    number: int
    half: int | None = async_field(half)

    @strawberry.field
    def factors(self) -> list[int]:
        if self.number % 500 == 0:
            raise SourceUnavailable(f"{self.number} is round")
        return [factor for factor in (2, 3) if self.number % factor == 0]

    @strawberry.field
    def odd(self) -> int:
        if self.number % 2 == 0:
            raise SourceUnavailable(f"{self.number} is even")
        return self.number

    @strawberry.field
    async def slow(self) -> str | None:
        await asyncio.sleep(60 if self.number == 2 else 0)
        return "in time"

    @strawberry.field
    def secret(self) -> str | None:
        raise KeyError("hunter2")

    @strawberry.field
    def text(self) -> str:
        return "x" * 1000


@strawberry.type
class Rows:
    @strawberry.field
    def loose(self, count: int = 3) -> list[Row | None]:
        return [Row(number=number) for number in range(1, count + 1)]

    @strawberry.field
    def strict(self) -> list[Row] | None:
        return [Row(number=1), Row(number=2)]

    @strawberry.field
    def required(self) -> Row:
        return Row(number=2)


@strawberry.type
class Writes:
    @strawberry.mutation
    async def write(self, info: strawberry.Info, number: int) -> Row | None:
        info.context.append(f"begin {number}")
        await asyncio.sleep(0.01 / number)
        info.context.append(f"end {number}")
        return Row(number=number)

    @strawberry.mutation
    def refuse(self) -> int:
        raise SourceUnavailable("refused")


ROWS = strawberry.Schema(Rows, Writes)


async def test_a_list_longer_than_every_chunk_and_batch_is_the_same(caplog):
    caplog.set_level("CRITICAL", "strawberry.execution")
    query = "{ loose(count: 5003) { number half factors } }"
    data, errors = await ours(ROWS, query, DataLoader(halves))
    assert (data, errors) == await stock(ROWS, query, DataLoader(halves))
    assert len(errors) == 6 + 10


@pytest.mark.parametrize("odd_name", ["text", None, 7])
@pytest.mark.parametrize("position", [0, 450, 600])
async def test_a_long_list_of_plain_attributes_is_the_same_wherever_one_needs_more_work(odd_name, position, caplog):
    caplog.set_level("CRITICAL")

    @strawberry.type
    class Named:
        name: str
        is_even: bool
        tags: list[str]

    @strawberry.type
    class Query:
        @strawberry.field
        def items(self) -> list[Named | None]:
            names = [odd_name if number == position else str(number) for number in range(601)]
            return [Named(name=name, is_even=at % 2 == 0, tags=("a", name)) for at, name in enumerate(names)]

    named = strawberry.Schema(Query)
    for query in ("{ items { name isEven } }", "{ items { tags } }"):
        (data, errors), (stock_data, stock_errors) = await ours(named, query), await stock(named, query)
        assert data == stock_data
        assert [error[:3] for error in errors] == [error[:3] for error in stock_errors]  # We hide the message.
        assert len(errors) == (odd_name is None)


@pytest.mark.parametrize("count", [1, 601])
@pytest.mark.parametrize("last", [2**31 - 1, 2**31, -(2**31), -(2**31) - 1, True, None])
async def test_an_int_is_served_only_if_it_fits_in_32_bits(last, count, caplog):
    caplog.set_level("CRITICAL")

    @strawberry.type
    class Counted:
        number: int | None
        numbers: list[int | None]

    @strawberry.type
    class Query:
        @strawberry.field
        def items(self) -> list[Counted]:
            return [Counted(number=number, numbers=[number]) for number in [*range(count - 1), last]]

    counted = strawberry.Schema(Query)
    for query in ("{ items { number } }", "{ items { numbers } }"):
        (data, errors), (stock_data, stock_errors) = await ours(counted, query), await stock(counted, query)
        assert data == stock_data
        assert len(errors) == len(stock_errors) == (last in (2**31, -(2**31) - 1))


@pytest.mark.parametrize(
    ("mutation", "written"),
    [
        ("mutation { a: write(number: 1) { odd } b: write(number: 2) { odd } c: write(number: 3) { odd } }", [1, 2, 3]),
        ("mutation { a: write(number: 1) { odd } refuse b: write(number: 2) { odd } }", [1]),
    ],
)
async def test_a_mutations_fields_run_in_turn_until_a_required_one_fails(mutation, written):
    our_log, stock_log = [], []
    assert await ours(ROWS, mutation, our_log) == await stock(ROWS, mutation, stock_log)
    assert our_log == stock_log == [f"{edge} {number}" for number in written for edge in ("begin", "end")]


class Exhausted:
    """A record with a bug: for number 2 it calls `next` on an empty iterator."""

    def __init__(self, number):
        self._names = [] if number == 2 else [str(number)]

    @property
    def name(self):
        return next(iter(self._names))


async def test_stop_iteration_is_an_error_of_its_own_row():
    @strawberry.type
    class Named:
        name: str | None

    @strawberry.type
    class Query:
        @strawberry.field
        def items(self) -> list[Named]:
            return [Exhausted(number) for number in (1, 2, 3)]

    running = execution(strawberry.Schema(Query), "{ items { name } }")
    assert await running.run() == {"items": [{"name": "1"}, {"name": None}, {"name": "3"}]}
    assert [error["path"] for error in running.errors.formatted()] == [["items", 1, "name"]]


@pytest.mark.parametrize(
    "query",
    [
        "{ loose { number odd } }",
        "{ loose(count: 40) { number odd } }",
        "{ strict { odd } loose { number } }",
        "{ loose { number } required { odd } }",
    ],
)
async def test_an_error_in_a_required_field_nulls_the_nearest_nullable_parent(query):
    data, errors = await ours(ROWS, query)
    assert (data, errors) == await stock(ROWS, query)
    assert b"null" in data


async def test_a_slow_source_costs_only_the_fields_that_wait_for_it():
    running = execution(ROWS, "{ loose { number slow } }", limits=OperationLimits(max_operation_seconds=0.5))
    assert [row["slow"] for row in (await running.run())["loose"]] == ["in time", None, "in time"]
    (error,) = running.errors.formatted()
    assert (error["path"], error["extensions"]["code"]) == (["loose", 1, "slow"], "LIMIT_EXCEEDED")


async def test_an_unexpected_error_is_masked_and_logged(caplog):
    running = execution(ROWS, "{ loose(count: 1) { secret } }")
    assert await running.run() == {"loose": [{"secret": None}]}
    (error,) = running.errors.formatted()
    assert error["extensions"]["code"] == "INTERNAL"
    assert "hunter2" not in str(error)
    assert "hunter2" in caplog.text


async def test_a_reply_carries_100_errors_and_says_how_many_more_there_were():
    running = execution(ROWS, "{ loose(count: 500) { odd } }")
    await running.run()
    errors = running.errors.formatted()
    assert len(errors) == 100
    assert errors[-1]["extensions"]["omittedErrors"] == 250 - 99


@pytest.mark.parametrize(
    ("limit", "query"),
    [
        ("max_fields", "{ loose(count: 6000) { number a: number } }"),
        ("max_reply_bytes", "{ loose(count: 20) { text } }"),
        ("max_reply_bytes", f"{{ loose(count: 20) {{ {'a' * 1000}: number }} }}"),
        ("max_reply_bytes", f"{{ required {{ {'a' * 10_000}: number }} }}"),
    ],
)
async def test_what_is_really_produced_is_capped_whatever_the_estimate(limit, query):
    with pytest.raises(LimitExceeded, match=limit.replace("_", "-")):
        await execution(ROWS, query, limits=OperationLimits(**{limit: 10_000})).run()


@strawberry.type
class Nested:
    @strawberry.field
    def inner(self, info: strawberry.Info) -> "Nested | None":
        info.context.append("inner")
        return Nested()

    @strawberry.field
    def lost(self) -> str | None:
        raise SourceUnavailable("lost")


async def test_what_a_field_error_makes_run_again_is_counted_once():
    query = "{ inner { inner { inner { lost } } } }"
    running = execution(strawberry.Schema(Nested), query, [], limits=OperationLimits(max_fields=4))
    assert await running.run() == {"inner": {"inner": {"inner": {"lost": None}}}}


async def test_the_time_limit_stops_a_row_of_fields_in_memory(monkeypatch):
    calls = []
    query = "{ inner {" + " ".join(f"a{number}: inner {{ __typename }}" for number in range(20)) + "} }"
    running = execution(strawberry.Schema(Nested), query, calls, limits=OperationLimits(max_operation_seconds=1))
    started = running._meter._clock()
    monkeypatch.setattr(running._meter, "_clock", lambda: started + len(calls))  # Each resolver takes a second.
    with pytest.raises(LimitExceeded, match="the operation's time"):
        await running.run()
    assert len(calls) < 10


async def test_bytes_that_arrive_while_a_long_list_is_built_stay_counted(monkeypatch):
    monkeypatch.setattr(LoopYielder, "SLICE_SECONDS", 0)
    reading, read = asyncio.Event(), asyncio.Event()

    class Record:
        def __init__(self, is_last):
            self._is_last = is_last

        @property
        def count(self):  # Only the last needs converting, so all the others are built before that is known.
            (read if self._is_last else reading).set()
            return 1 if self._is_last else None

    @strawberry.type
    class Item:
        count: float | None

    async def items(root):
        return [Record(False)] * 3_999 + [Record(True)]

    def text_after(event):
        async def text(root):
            await event.wait()
            return "x" * 60_000

        return async_field(text)

    @strawberry.type
    class Query:
        rows: list[Item] = async_field(items)
        during: str = text_after(reading)
        after: str = text_after(read)

    limits = OperationLimits(max_reply_bytes=150_000)
    with pytest.raises(LimitExceeded, match="max-reply-bytes"):
        await execution(strawberry.Schema(Query), "{ rows { count } during after }", limits=limits).run()
