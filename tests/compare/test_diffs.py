"""An object's diff, its earlier name and its type of hook."""

import json
import random
import re

import pytest

from gateway.compare.diffs import unified_diff
from gateway.compare.drift import drift_changes
from gateway.compare.objects import OwnNamespaces, object_changes
from gateway.compare.rendered import rendered_changes
from gateway.compare.yaml_lines import MAX_LINES, MaskedObject, yaml_lines
from gateway.errors import InvalidSourceData
from gateway.formats.json import json_equal
from gateway.formats.yaml import read_first_document
from gateway.render.manifests.objects import manifests_of
from gateway.render.manifests.records import Manifests
from gateway.runtime.budget import Budget
from gateway.sources.argocd_api import DriftedObject
from gateway.values.masking import Masker

MASKER = Masker()
PIECES = [
    *"ab1 \n\n\n\t:#-\"'\\|é😀\r\x1b\x85\u2028",
    "true",
    "no",
    "1e3",
    "0x1",
    "<<",
    "---",
    "@@",
    "null",
    ".5",
    ": ",
]
OLD_HASH, NEW_HASH, OTHER_HASH = "b8t4f6d2ck", "7g2hm5c9kd", "2222222222"


def thing(name="x", kind="ConfigMap", metadata=(), **body):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name, **dict(metadata)}, **body}


def rendered(*objects):
    return manifests_of(objects, MASKER, Budget())


def compare(before, after, namespaces=()):
    return rendered_changes(rendered(*before), rendered(*after), OwnNamespaces(*namespaces)).value


def changed_lines(change):
    return [line for line in unified_diff(change).split("\n")[2:] if line.startswith(("-", "+"))]


def changed_between(before, after):
    (change,) = compare([before], [after])
    return changed_lines(change)


def random_text(chance):
    return "".join(chance.choices(PIECES, k=chance.randrange(7)))


def random_value(chance, depth=3):
    kind = chance.randrange(6 if depth else 3)
    if kind == 0:
        return chance.choice([None, True, False, 0, 1, -7, 1.5, 2.0, 1e30])
    if kind < 3:
        return random_text(chance)
    if kind == 3:
        return [random_value(chance, depth - 1) for _ in range(chance.randrange(5))]
    return {random_text(chance): random_value(chance, depth - 1) for _ in range(chance.randrange(5))}


def edited(chance, value):
    if chance.random() < 0.1:
        return random_value(chance, 1)
    if type(value) is dict:
        return {key: edited(chance, item) for key, item in value.items() if chance.random() < 0.95}
    return [edited(chance, item) for item in value if chance.random() < 0.95] if type(value) is list else value


def texts_of(item):
    return [line.text for line in yaml_lines(MaskedObject(item, item))]


def patched(lines, diff):
    """Apply a diff, and check each hunk's numbers and context."""
    result, position = [], 0
    for hunk in re.split(r"\n(?=@@ )", diff.removesuffix("\n"))[1:]:
        header, *body = hunk.split("\n")
        old_start, old_count, new_start, new_count = map(
            int, re.match(r"@@ -(\d+),(\d+) \+(\d+),(\d+)", header).groups()
        )
        old, new = ([line[1:] for line in body if line[0] in signs] for signs in (" -", " +"))
        start = old_start - bool(old_count)
        assert start >= position
        result += lines[position:start]
        assert (lines[start : start + old_count], len(new), len(result)) == (old, new_count, new_start - bool(new))
        result += new
        position = start + old_count
    return result + lines[position:]


def test_a_diff_turns_the_earlier_masked_yaml_into_the_later():
    chance = random.Random(0)
    modified = 0
    for _ in range(600):
        spec = [random_value(chance) for _ in range(4)]
        earlier, later = (rendered(thing(spec=each, password="hunter2")) for each in (spec, edited(chance, spec)))
        for change in rendered_changes(earlier, later, OwnNamespaces()).value:
            modified += 1
            diff = unified_diff(change)
            text = "\n".join(patched(texts_of(earlier.objects[0]), diff)) + "\n"
            assert json_equal(read_first_document(text, "patched").value, later.objects[0]), text
            assert changed_lines(change)
            assert "hunter2" not in diff
    assert modified > 400


def test_an_added_or_removed_object_is_written_whole():
    item = thing(kind="Secret", stringData={"a": "hunter2"})
    shown = texts_of(rendered(item).objects[0])
    ((added,), (removed,)) = compare([], [item]), compare([item], [])
    assert unified_diff(added).startswith("--- /dev/null\n+++ b/Secret/x\n@@ -0,0 +1,6 @@\n")
    assert (patched([], unified_diff(added)), patched(shown, unified_diff(removed))) == (shown, [])
    assert shown[-1] == '  a: "***"'


@pytest.mark.parametrize("ending", ["", " ", "\t", "\r", "😀"])
def test_a_change_deep_in_a_text_is_one_line(ending):
    text = "".join(f"line {number}{ending}\n" for number in range(500))
    removed, added = changed_between(thing(data={"a": text}), thing(data={"a": text.replace("line 321", "other")}))
    assert removed.startswith("-    line 321")
    assert added.startswith("+    other")


def test_a_changed_secret_is_a_changed_line_and_an_unchanged_one_is_not():
    before, after = (thing(kind="Secret", stringData={"a": "same", "b": word}) for word in ("hunter2", "hunter3"))
    assert changed_between(before, after) == ['-  b: "***"', '+  b: "***"']


def test_a_secret_that_only_moved_down_a_list_did_not_change():
    secret = {"name": "PASSWORD", "value": "hunter2"}
    assert changed_between(thing(env=[secret]), thing(env=[{"name": "A"}, secret])) == ["+- name: A"]


def test_only_the_line_of_the_changed_secret_in_a_text_differs():
    text = "token: abcdef123\nport: 1\npassword: {}\nhost: db\n"
    before, after = (thing(data={"a": text.format(word)}) for word in ("hunter2", "hunter3"))
    assert changed_between(before, after) == ["-    password: ***", "+    password: ***"]


def test_one_mask_may_stand_for_several_lines():
    masked = [thing(data={"a": "first ***\nplain\nsecond ***\n"})]
    before, after = ([thing(data={"a": f"first A\nplain\nsecond B\n{word}\n"})] for word in "CD")
    (change,) = object_changes(before, after, masked, masked)
    assert changed_lines(change) == ["-    second ***", "+    second ***"]


def test_a_changed_private_key_shows_as_a_change():
    text = "a\n-----BEGIN PRIVATE KEY-----\nAAAA\n{}\nCCCC\n-----END PRIVATE KEY-----\nb\n"
    removed, added = changed_between(*(thing(data={"a": text.format(word)}) for word in ("BBBB", "DDDD")))
    assert removed[1:] == added[1:]
    assert "***" in added


def test_each_sides_own_namespace_is_no_change():
    before, after = thing(metadata={"namespace": "dev"}, a=1), thing(metadata={"namespace": "prod"}, a=2)
    (change,) = compare([before], [after], ("dev", "prod"))
    assert changed_lines(change) == ["-a: 1", "+a: 2"]


def test_a_name_cannot_forge_a_line():
    (change,) = compare([], [thing("x\n+forged")])
    assert unified_diff(change).split("\n")[1] == r"+++ b/ConfigMap/x\n+forged"


def test_an_object_with_too_many_lines_has_an_error_for_its_diff():
    (change,) = compare([], [thing(data={"a": "a\n" * (MAX_LINES + 1)})])
    with pytest.raises(InvalidSourceData, match="diff of ConfigMap/x: its YAML is over the limit of 200,000 lines"):
        unified_diff(change)


def test_a_generators_rename_is_one_change():
    before, after = thing(f"a-{OLD_HASH}", data={"TIMEOUT": "30"}), thing(f"a-{NEW_HASH}", data={"TIMEOUT": "1"})
    (change,) = compare([before], [after])
    assert (change.difference.name, change.previous_name, change.name) == ("MODIFIED", f"a-{OLD_HASH}", f"a-{NEW_HASH}")
    assert [field.path for field in change.fields] == ["data.TIMEOUT", "metadata.name"]
    assert changed_lines(change)[:2] == ['-  TIMEOUT: "30"', '+  TIMEOUT: "1"']


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([thing(f"a-{OLD_HASH}")], [thing(f"a-{NEW_HASH}"), thing(f"a-{OTHER_HASH}")]),
        ([thing(f"a-{OLD_HASH}"), thing(f"a-{OTHER_HASH}")], [thing(f"a-{NEW_HASH}")]),
        ([thing(f"a-{OLD_HASH}")], [thing(f"b-{NEW_HASH}")]),
        ([thing(f"a-{OLD_HASH}")], [thing(f"a-{NEW_HASH}", "Secret")]),
        ([thing(f"a-{OLD_HASH}")], [thing(f"a-{NEW_HASH}", metadata={"namespace": "other"})]),
        ([thing(f"a-{OLD_HASH}", "Service")], [thing(f"a-{NEW_HASH}", "Service")]),
        ([thing("a-production")], [thing("a-monitoring")]),
    ],
)
def test_objects_that_may_be_different_ones_stay_apart(before, after):
    changes = compare(before, after)
    assert [(change.previous_name, change.fields) for change in changes] == [(None, ())] * len(before + after)


def test_no_rename_is_claimed_when_the_old_object_may_have_been_left_out():
    later = Manifests(rendered(thing(f"a-{NEW_HASH}")).packed, reasons=("a base was not read",))
    (change,) = rendered_changes(rendered(thing(f"a-{OLD_HASH}")), later, OwnNamespaces()).value
    assert (change.difference.name, change.previous_name) == ("ADDED", None)


@pytest.mark.parametrize(
    ("own", "helms", "expected"),
    [
        (None, None, None),
        ("PostSync, PreSync", None, "PreSync,PostSync"),
        ("Skip", None, "Skip"),
        ("SyncFail", "pre-install", "SyncFail"),
        ("Misspelt", "post-upgrade", "PostSync"),
        (None, "pre-install,pre-upgrade", "PreSync"),
        (None, "post-delete, post-install", "PostSync,PostDelete"),
        (None, "test", "Skip"),
        (None, "crd-install", None),
        (["PreSync"], None, "Skip"),
    ],
)
def test_the_type_of_a_hook(own, helms, expected):
    annotations = {key: value for key, value in (("argocd.argoproj.io/hook", own), ("helm.sh/hook", helms)) if value}
    (change,) = compare([], [thing(kind="Job", metadata={"annotations": annotations})])
    assert change.hook_type == expected


def test_a_drifts_diff_is_masked_and_lacks_the_clusters_bookkeeping():
    applied = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps({"a": 1})}
    metadata = {"managedFields": [{"manager": "kubectl"}], "annotations": applied}
    live, desired = (thing(metadata=metadata, status={"a": 1}, password=word) for word in ("hunter2", "hunter3"))
    drifted = [DriftedObject(None, "ConfigMap", None, "x", live, other, 0) for other in (desired, None)]
    modified, removed = drift_changes(drifted, MASKER)
    assert changed_lines(modified) == ['-password: "***"', '+password: "***"']
    assert not re.search("hunter|kubectl|status", unified_diff(modified) + unified_diff(removed) + repr(modified))
