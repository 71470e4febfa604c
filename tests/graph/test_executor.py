"""The column-wise executor gives what Strawberry's stock execution gives."""

import asyncio
import json
import random
from collections import Counter

import graphql
import msgspec
import pytest
import strawberry

from gateway.access.caller import Caller
from gateway.app import open_gateway
from gateway.errors import LimitExceeded, SourceUnavailable
from gateway.graph.context import Context
from gateway.graph.execution import replies
from gateway.graph.execution.documents import Documents
from gateway.graph.execution.executor import Execution
from gateway.graph.execution.planning import make_plan
from gateway.graph.limits import OperationLimits
from gateway.graph.schema import schema
from gateway.settings import load_settings
from gateway.startup_sources import open_planes
from tests.graph.generated_queries import QueryWriter
from tests.lab import fleet
from tests.lab.git import Repository

ROOMY = OperationLimits(max_cost=10**15, max_aliases=10_000, max_selections=10_000, max_tokens=100_000)
POLICY = "p, role:one, applications, get, org-00/*, allow\ng, team-0, role:one"
CALLERS = [None, Caller("member", "member", {"sub": "member", "groups": ["team-0"]}, "token", None)]


@pytest.fixture
async def services(tmp_path):
    apps, url = fleet.members(6, orgs=2), "https://git.example.test/universe.git"
    repository = Repository(tmp_path / "git", url)
    broken = {f"charts/app/{apps[2].values_file}": "image: [unclosed"}
    commits = [repository.commit("Release", fleet.CHART | fleet.values_files(apps, n) | broken) for n in range(2)]
    objects = [
        *(fleet.application(app, url, commits, "owner") for app in apps),
        *fleet.palette(apps),
        fleet.application_set(url),
        fleet.resource(fleet.ARGO, "Application", "bare", "argocd"),
        fleet.resource("v1", "ConfigMap", "argocd-rbac-cm", "argocd") | {"data": {"policy.csv": POLICY}},
    ]
    (tmp_path / "fleet.json").write_text("".join(map(json.dumps, objects)))
    settings = load_settings({"files": [str(tmp_path / "fleet.json")], "git_mirror": [f"{url}={repository.folder}"]})
    async with open_planes(settings) as planes, open_gateway(settings, planes) as gateway:
        yield gateway.services


def execution(served, query, context=None, variables=None, limits=ROOMY):
    plan = make_plan(served, Documents(served._schema, limits).get(query), None, variables or {}, limits)
    return Execution(plan, context, limits)


async def ours(served, query, context=None, variables=None, limits=ROOMY):
    running = execution(served, query, context, variables, limits)
    data = await running.run()
    errors = Counter(
        (*error["path"], error["message"], str(error["locations"])) for error in running.errors.formatted()
    )
    return msgspec.json.encode(data), errors


async def stock(served, query, context=None, variables=None):
    result = await served.execute(query, variables, context)
    errors = Counter((*e.path, e.message, str(e.formatted["locations"])) for e in result.errors or ())
    return msgspec.json.encode(result.data), errors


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
