"""The column-wise executor gives what Strawberry's stock execution gives."""

import asyncio
import random

import graphql
import pytest
import strawberry

from gateway.access.caller import Caller
from gateway.errors import LimitExceeded, SourceUnavailable
from gateway.graph.context import Context
from gateway.graph.execution import replies
from gateway.graph.limits import OperationLimits
from gateway.graph.schema import schema
from tests.graph.executors import execution, ours, stock
from tests.graph.generated_queries import QueryWriter

CALLERS = [None, Caller("member", "member", {"sub": "member", "groups": ["team-0"]}, "token", None)]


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


async def test_introspection_is_the_same():
    query = graphql.get_introspection_query(input_value_deprecation=True, schema_description=True)
    assert await ours(schema, query, limits=OperationLimits()) == await stock(schema, query)


@strawberry.type
class Row:
    number: int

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


ROWS = strawberry.Schema(Rows)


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
    ],
)
async def test_what_is_really_produced_is_capped_whatever_the_estimate(limit, query):
    with pytest.raises(LimitExceeded, match=limit.replace("_", "-")):
        await execution(ROWS, query, limits=OperationLimits(**{limit: 10_000})).run()
