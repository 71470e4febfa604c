from typing import NamedTuple

from hypothesis import given
from hypothesis import strategies as st

from gateway.fleet.paging import Order, Page


class Item(NamedTuple):
    sort_key: str
    value: str | None


keys = st.text("ab\0é", max_size=3)
fleets = st.dictionaries(keys, st.sampled_from([None, "", "x", "y", "z"]), max_size=25)
orders = st.just(Order("plain", by_value=False)) | st.builds(
    Order, st.just("valued"), st.just(lambda item: item.value), st.booleans()
)


def page_of(fleet, order, first, after=None):
    return Page([Item(key, fleet[key]) for key in sorted(fleet)], order, first, after, stale=False)


def naively_ordered(fleet, order):
    if not order.by_value:
        return sorted(fleet)
    values = [*sorted(set(fleet.values()) - {None}, reverse=order.descending), None]
    return [key for value in values for key in sorted(fleet) if fleet[key] == value]


@given(fleets, orders, st.data())
def test_insertions_and_deletions_make_no_other_item_skip_or_repeat(fleet, order, data):
    lasting, values, seen, after = dict(fleet), dict(fleet), [], None
    while True:
        page = page_of(fleet, order, data.draw(st.integers(1, 4)), after)
        assert page.total_count == len(fleet)
        seen += [item.sort_key for item in page.nodes]
        if not page.page_info.has_next_page:
            break
        after = page.page_info.end_cursor
        for key in data.draw(st.sets(st.sampled_from(sorted(fleet)), max_size=2)):
            del fleet[key]
            lasting.pop(key, None)
        added = {key: value for key, value in data.draw(fleets).items() if key not in values}
        fleet, values = fleet | added, values | added
    assert set(lasting) <= set(seen)
    assert seen == naively_ordered({key: values[key] for key in seen}, order)


@given(fleets, orders)
def test_each_edge_resumes_right_after_itself(fleet, order):
    whole = page_of(fleet, order, 100)
    assert [item.sort_key for item in whole.nodes] == naively_ordered(fleet, order)
    for position, edge in enumerate(whole.edges):
        rest = page_of(fleet, order, 100, edge.cursor)
        assert rest.nodes == whole.nodes[position + 1 :]
        assert rest.page_info[:2] == (False, True)
