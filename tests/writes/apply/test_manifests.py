import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.errors import BadUserInput, LimitExceeded
from gateway.formats.yaml import read_documents
from gateway.writes.apply import MAX_MANIFEST_CHARACTERS, MAX_OBJECTS, ObjectRef, normalise, read_manifests
from gateway.writes.apply.diffs import unified_diff
from gateway.writes.apply.objects import apply_order
from tests.lab.fleet import resource

MIXED = """\
# only a comment
---
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Service, metadata: {name: web}}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}
---
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
metadata: {name: base}
---
kind: ConfigMap
metadata: {name: versionless}
---
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData:
  note: |
    two
    lines
"""
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | st.text() | st.sampled_from(["y", "1e3", "0o7", "089", ".inf"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3),
    max_leaves=8,
)


def test_scenario_34_mixed_input():
    manifests = read_manifests(MIXED)
    assert [item["kind"] for item in manifests.objects] == ["Service", "ConfigMap", "Secret"]
    assert manifests.places[1:] == ["item 2 of document 1 (line 3)", "document 4 (line 16)"]
    assert [place for place, _ in manifests.dropped] == ["document 2 (line 9)", "document 3 (line 13)"]
    with pytest.raises(BadUserInput, match=r"document 5 .* has no kind"):
        read_manifests(MIXED + "---\napiVersion: v1\nmetadata: {name: a}")


def test_a_file_saved_on_windows_reads_the_same():
    assert read_manifests(MIXED.replace("\n", "\r\n").encode("utf-8-sig")) == read_manifests(MIXED)


def test_a_named_object_with_items_is_not_a_list():
    item = resource("example.test/v1", "AllowList", "hosts") | {"items": ["a"]}
    assert read_manifests(json.dumps(item)).objects == [item]


def test_normalising_a_pasted_object():
    ports = [{"containerPort": 53, "protocol": "UDP"}, {"containerPort": 80}]
    pasted = resource("v1", "Pod", "web", uid="1", resourceVersion="2", managedFields=[], creationTimestamp="then")
    clean = normalise(pasted | {"spec": {"containers": [{"ports": ports}]}, "status": {"phase": "Running"}})
    expected = [ports[0], {"containerPort": 80, "protocol": "TCP"}]
    assert clean == resource("v1", "Pod", "web") | {"spec": {"containers": [{"ports": expected}]}}
    assert ports[1] == {"containerPort": 80}
    secret = resource("v1", "Secret", "login") | {"data": {"a": "MQ==", "b": "MQ=="}, "stringData": {"b": "2"}}
    assert normalise(secret) == resource("v1", "Secret", "login") | {"data": {"a": "MQ==", "b": "Mg=="}}


def test_limits():
    one = json.dumps(resource("v1", "ConfigMap", "a"))
    assert len(read_manifests(one * MAX_OBJECTS).objects) == MAX_OBJECTS
    for too_much in (one * (MAX_OBJECTS + 1), " " * (MAX_MANIFEST_CHARACTERS + 1)):
        with pytest.raises(LimitExceeded):
            read_manifests(too_much)
    for value in ("[" * 200 + "]" * 200, r'"\ud800"'):
        with pytest.raises(BadUserInput):
            read_manifests(f'{one[:-1]}, "data": {value}}}')


def test_apply_order():
    kinds = ["CustomResourceDefinition", "Namespace", "Secret", "AppProject", "Application", "ApplicationSet"]
    refs = [ObjectRef("a/v1", kind, "", "a") for kind in (*kinds, "ValidatingWebhookConfiguration")]
    assert sorted(set(refs), key=apply_order) == refs


@given(st.sampled_from(["apiVersion", "kind", "metadata", "data", "stringData", "spec", "items"]), JSON)
def test_any_shape_is_read_or_refused_as_bad_input(key, value):
    for kind in ("Secret", "Service", "Pod"):
        try:
            objects = read_manifests(json.dumps(resource("v1", kind, "a") | {key: value})).objects
        except BadUserInput:
            continue
        assert read_manifests("".join(map(json.dumps, objects))).objects == objects


@given(JSON)
def test_a_diff_shows_yaml_that_reads_back_as_the_object(value):
    item = resource("v1", "Widget", "a") | {"spec": value}
    added = unified_diff(ObjectRef.of(item), None, item).split("\n")[3:]
    assert read_documents("\n".join(line[1:] for line in added), "diff")[0].value == item


@pytest.mark.parametrize(
    "dump",
    [
        "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: NAME\n",
        "apiVersion: v1\nitems:\n- {apiVersion: v1, kind: ConfigMap, metadata: {name: NAME}}\nkind: List\n",
    ],
)
def test_two_appended_dumps_are_both_read(dump):
    manifests = read_manifests(dump.replace("NAME", "first") + dump.replace("NAME", "second"))
    assert [item["metadata"]["name"] for item in manifests.objects] == ["first", "second"]
