"""Runs one operation on our executor or on Strawberry's, with results that can be compared."""

from collections import Counter

import msgspec

from gateway.graph.execution.documents import Documents
from gateway.graph.execution.executor import Execution
from gateway.graph.execution.planning import make_plan
from gateway.graph.limits import OperationLimits

ROOMY = OperationLimits(max_cost=10**15, max_aliases=10_000, max_selections=10_000, max_tokens=100_000)


def execution(served, query, context=None, variables=None, limits=ROOMY):
    plan = make_plan(served, Documents(served._schema, limits).get(query), None, variables or {}, limits)
    return Execution(plan, context, limits)


def comparable(data, errors):
    """Errors may come in any order. Those with no path are the engine's warnings, which Strawberry does not add."""
    field_errors = [error for error in errors or () if "path" in error]
    return msgspec.json.encode(data), Counter((*e["path"], e["message"], str(e["locations"])) for e in field_errors)


async def ours(served, query, context=None, variables=None, limits=ROOMY):
    running = execution(served, query, context, variables, limits)
    data = await running.run()
    return comparable(data, running.errors.formatted())


async def stock(served, query, context=None, variables=None):
    return stock_result(await served.execute(query, variables, context))


def stock_result(result):
    assert all(error.path for error in result.errors or ()), result.errors
    return comparable(result.data, [error.formatted for error in result.errors or ()])
