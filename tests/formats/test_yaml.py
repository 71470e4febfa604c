import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.errors import InvalidSourceData
from gateway.formats.yaml import read_documents

SCALARS = [
    "on",
    "Yes",
    "OFF",
    "y",
    "N",
    "yEs",
    "~",
    "Null",
    "0755",
    "0o755",
    "089",
    "0x1F",
    "0b11",
    "1_000",
    "+1",
    "1e3",
    "1.0",
    ".5",
    "1:30",
    "=",
    "2026-01-01",
    "1.2.3",
    "'1'",
]
BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9))


def values(data):
    return [document.value for document in read_documents(data, "f")]


def test_reads_as_kubectl_does(kubernetes):
    text = "apiVersion: example.test/v1\nkind: Sample\nmetadata: {name: a}\nspec:\n  on: 1\n  2: !!binary aGk=\n"
    text += "  base: &base {a: 1, b: 1}\n  merged: {a: 2, <<: *base, b: 2}\n  twice: 1\n  twice: !foo x\n  scalars:\n"
    text += "".join(f"  - {scalar}\n" for scalar in SCALARS)
    judged = kubernetes.run("kubectl", "label", "--local", "-f-", "-ojson", "a=b", stdin=text)
    assert json.dumps(values(text)[0]["spec"], sort_keys=True) == json.dumps(json.loads(judged)["spec"], sort_keys=True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_as_editors_save_it(encoding, newline):
    text = "---\n# note\na: |\n  é\n---\n---\nb: 1\n...\n".replace("\n", newline)
    assert read_documents(text.encode(encoding), "f") == [(3, {"a": "é\n"}), (7, {"b": 1})]


def test_concatenated_json_and_flow_yaml():
    assert read_documents('[\n\t"\\ud83d\\ude00"]\n{"a": 1.0}', "f") == [(1, ["😀"]), (3, {"a": 1})]
    assert values("{a: yes}") == [{"a": True}]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("a: 1\nb: hunter2: c", "line 2: mapping values"),
        ('{"a": 1,\n"b" "hunter2"}', "line 2"),
        ("a:\n\tb: hunter2", "line 2: a tab is used to indent"),
        ("a:\r\n  b: 1\r\n  \tc: hunter2", "line 3: a tab is used to indent"),
        ("a:\n- b\n\t- hunter2", "line 3: a tab is used to indent"),
        ("a: |\n\thunter2", "line 2: a tab is used to indent"),
        ("a: 1\nb: .inf", "line 2: infinity"),
        ("a: *hunter2", "line 1: an alias"),
        ("a: {{ hunter2 }}", "line 1: a key must be"),
        ("a: 1\nb: \0", "line 2: control characters"),
        (b"a: 1\nb: caf\xe9", "line 2: not UTF-8"),
        pytest.param("[" * 101 + "]" * 101, "line 1: nested more than 100", id="deep"),
        pytest.param("[" * 5000 + "]" * 5000, "line 1: nested more than 100", id="deeper than the stack"),
        pytest.param(BOMB, "line 7: aliases expand", id="alias bomb"),
    ],
)
def test_a_fault_names_its_line_and_never_quotes_the_text(data, message):
    with pytest.raises(InvalidSourceData, match=f"^f, {message}") as raised:
        values(data)
    assert "hunter2" not in str(raised.value)


@given(st.text("ab01.-_:{}[],&*<!|>#'\" \n\té"))
def test_any_text_is_json_values_or_a_refusal(text):
    try:
        read = values(text)
    except InvalidSourceData as error:
        assert str(error).startswith("f, line ")
    else:
        assert json.loads(json.dumps(read, allow_nan=False)) == read


def test_many_small_alias_bombs_share_one_budget():
    levels = "".join(f"l{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 10)}]\n" for n in range(1, 5))
    document = f"---\nl0: &l0 [x]\n{levels}"
    assert len(read_documents(document, "bombs.yaml")) == 1
    with pytest.raises(InvalidSourceData, match=r"bombs\.yaml, line \d+: aliases expand"):
        read_documents(document * 20, "bombs.yaml")


@given(st.lists(st.permutations(["apiVersion", "kind", "metadata", "items"]), min_size=1, max_size=4))
def test_appended_objects_are_separate_documents_whatever_the_order_of_their_keys(orders):
    text = "".join(f"{key}: {number}\n" for number, keys in enumerate(orders) for key in keys)
    expected = [(4 * number + 1, dict.fromkeys(keys, number)) for number, keys in enumerate(orders)]
    assert read_documents(text, "f", split_appended=True) == expected
    assert values(text) == [expected[-1][1]]


def test_a_repeated_key_that_does_not_begin_a_whole_object_is_refused():
    with pytest.raises(InvalidSourceData, match="f, line 4: `items` is repeated"):
        read_documents("apiVersion: v1\nkind: List\nitems: [1]\nitems: [2]\n", "f", split_appended=True)
