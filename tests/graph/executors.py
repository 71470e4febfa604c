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
