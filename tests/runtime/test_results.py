"""The batch helpers keep the order of their items, and each item's own error."""

import asyncio

from hypothesis import given
from hypothesis import strategies as st

from gateway.errors import Forbidden, NotFound, SourceUnavailable
from gateway.runtime.results import by_group, map_results


def with_group(number):
    if number % 5 == 0:
        raise Forbidden(str(number))
    return None if number % 5 == 1 else (number % 3, number)


def expected(item):
    if isinstance(item, NotFound):
        return NotFound
    if item % 5 < 2:
        return None if item % 5 else Forbidden
    return -item if item % 3 else SourceUnavailable


@given(st.lists(st.integers(0, 99) | st.builds(NotFound)))
def test_each_item_gets_its_own_result_from_one_call_for_its_group(items):
    calls = []

    async def negate(group, numbers):
        calls.append(group)
        if group == 0:
            raise SourceUnavailable("the whole group fails")
        return [-number for number in numbers]

    results = asyncio.run(map_results(items, with_group, lambda pairs: by_group(negate, pairs)))
    assert [type(each) if isinstance(each, Exception) else each for each in results] == list(map(expected, items))
    assert len(calls) == len(set(calls))
