"""However a list is cut into chunks, and whatever its items hold, each item comes out once and whole."""

import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.sources.kubernetes.pages import PageSplitter


def item(name, spec):
    return {"apiVersion": "v1", "kind": "Thing", "metadata": {"name": name}, "spec": spec}


# Objects and text that look like the list's own items.
DECOYS = st.recursive(
    st.sampled_from([None, "]}", json.dumps(item("text", None))]),
    lambda inner: st.lists(inner, max_size=3) | st.builds(item, st.just("inner"), inner) | st.builds(dict, items=inner),
    max_leaves=6,
)


def split(text, chunk_size, split_bytes):
    splitter = PageSplitter(split_bytes)
    early = [raw for at in range(0, len(text), chunk_size) for raw in splitter.feed(text[at : at + chunk_size])]
    page = splitter.end()
    return [json.loads(bytes(raw)) for raw in (*early, *page.items)], page.metadata.resource_version, len(early)


@given(
    st.lists(DECOYS, max_size=20), st.integers(1, 400), st.integers(1, 400), st.booleans(), st.sampled_from([None, 1])
)
def test_every_item_comes_once_and_in_order(specs, chunk_size, split_bytes, items_first, indent):
    items = [item(str(number), spec) for number, spec in enumerate(specs)]
    listing = {"metadata": {"resourceVersion": "7"}, "kind": "List", "items": items}
    text = json.dumps(listing, sort_keys=items_first, indent=indent).encode()
    assert split(text, chunk_size, split_bytes)[:2] == (items, "7")


def test_a_long_list_is_not_held_whole():
    items = [item(str(number), "x" * 100) for number in range(1000)]
    text = json.dumps({"items": items, "metadata": {"resourceVersion": "7"}}).encode()
    assert split(text, 500, 2000)[2] > 980


def test_a_list_that_is_cut_short_is_refused():
    text = json.dumps({"metadata": {"resourceVersion": "7"}, "items": [item("a", None)] * 100}).encode()
    with pytest.raises(msgspec.DecodeError):
        split(text[:-2], 100, 100)
