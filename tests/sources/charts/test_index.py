"""The streaming reader of index.yaml must agree with a parse of the whole file."""

import io
import json
import tracemalloc

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.errors import InvalidSourceData
from gateway.sources.charts.index import IndexEntry, read_index

TEXT = st.text(max_size=12) | st.sampled_from(["entries:\n  web:\n  - version: 9", "😀" * 3, "null", "- a", "\\"])
NAMES = st.sampled_from(["web", "db", "entries", "version", "1.0", "a b"])
NOISE = st.recursive(
    TEXT | st.none() | st.integers(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner),
    max_leaves=4,
)
ENTRY = st.fixed_dictionaries(
    {},
    optional={
        "version": st.sampled_from(["1.0.0", "1.10", "v2.0.0+b.1", "null", None]),
        "urls": st.lists(st.sampled_from(["a.tgz", "https://h.example.test/a b.tgz?x=1#y"]), max_size=2),
        "digest": st.sampled_from(["ab12", "1234", None]),
        "description": TEXT.filter(str.isprintable),
        "dependencies": NOISE,
    },
)


@st.composite
def index_files(draw):
    entries = draw(st.lists(ENTRY, min_size=1, max_size=4))  # An entry that is used twice becomes a YAML alias.
    charts = draw(st.dictionaries(NAMES, st.lists(st.sampled_from(entries), max_size=4), max_size=3))
    index = {"annotations": draw(NOISE), "entries": charts, "generated": draw(NOISE)}
    if draw(st.booleans()):
        text = json.dumps(index, indent=draw(st.sampled_from([None, 1, "\t"])))
    else:
        flow = draw(st.sampled_from([True, False, None]))
        text = yaml.safe_dump(index, indent=draw(st.integers(2, 8)), default_flow_style=flow, explicit_start=True)
    return draw(st.sampled_from(["", "\ufeff"])) + text.replace("\n", draw(st.sampled_from(["\n", "\r\n"])))


def read(data, limit=1 << 20):
    return read_index(io.BytesIO(data.encode() if isinstance(data, str) else data), "index.yaml", limit)


@pytest.mark.slow
@settings(max_examples=150)
@given(index_files())
def test_the_stream_gives_what_a_whole_parse_gives(text):
    whole = json.loads(text.encode()) if text.lstrip("\ufeff").startswith("{") else yaml.safe_load(text)
    index = read(text)
    for name, entries in whole["entries"].items():
        usable = [entry for entry in entries if entry.get("version") and entry.get("urls")]
        assert index.entries(name) == [(each["version"], each["urls"][0], each.get("digest") or "") for each in usable]
    assert index.entries("absent") == []


@pytest.mark.parametrize("padding", range(12))
def test_an_escaped_emoji_may_straddle_two_reads(padding):
    entry = {"description": "x" * padding + "😀" * 3000, "version": "1.0.0", "urls": ["a"]}
    assert read(json.dumps({"entries": {"web": [entry]}})).entries("web") == [("1.0.0", "a", "")]


def test_merge_keys_and_unquoted_numbers_are_read():
    text = "base: &base {urls: [a], digest: 'SHA256:AB'}\nentries:\n  web:\n  - {<<: *base, version: 1.10}\n"
    assert read(text).entries("web") == [IndexEntry("1.10", "a", "ab")]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("", "no `entries`"),
        ("<html>hunter2</html>", "no `entries`"),
        ("entries:\n  web: [hunter2\n", "line 3: not YAML"),
        (b"entries: \xff hunter2", "not YAML"),
        ("entries: {}\nx: " + "[" * 100, "levels deep"),
        ("entries: {}\nx: " + "hunter2" * 700_000, "a value of over 4 MB"),
        (json.dumps({"entries": {str(number): [] for number in range(6000)}}), "--chart-memory-bytes"),
    ],
    ids=["empty", "page", "cut", "binary", "deep", "long", "many"],
)
def test_a_bad_index_is_refused_without_being_quoted(data, cause):
    with pytest.raises(InvalidSourceData, match=cause) as raised:
        read(data)
    assert "hunter2" not in str(raised.value)


def test_the_file_is_never_held_whole():
    entry = {"version": "1.0.0", "urls": ["a"], "description": "x" * 20_000}
    file = io.BytesIO(json.dumps({"entries": {"web": [entry] * 500}}).encode())
    tracemalloc.start()
    try:
        index = read_index(file, "index.yaml", 1 << 20)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (len(index.entries("web")), peak < file.tell() // 5) == (500, True)
