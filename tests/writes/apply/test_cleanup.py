import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.writes.apply import Applier, Cleanup, FieldManager, Owner
from gateway.writes.apply.managed_fields import union
from tests.lab.processes import wait_for
from tests.writes.scratch import actions, marked, options

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
FROM_KUBECTL = Cleanup(annotations=[LAST_APPLIED], field_managers=[FieldManager("kubectl", "Update")])
OURS = "gitops-gateway"


def changed_lines(changes):
    return [line for line in changes.entries[0].diff.splitlines()[2:] if line[0] in "+-"]


async def test_scenario_08_taking_over_from_kubectl(applier, scratch, kubernetes):
    kubernetes.run("kubectl", "apply", "-f-", stdin=json.dumps(scratch.config_map(a="1", b="2")))
    ours = scratch.config_map(a="1")
    await applier.apply([ours])
    assert scratch.live(ours)["data"] == {"a": "1", "b": "2"}

    assert '-  b: "2"' in changed_lines(await applier.diff([ours], options(cleanup=FROM_KUBECTL)))
    assert actions(await applier.apply([ours], options(cleanup=FROM_KUBECTL))) == ["configured"]
    live = scratch.live(ours)
    assert (live["data"], live["metadata"].get("annotations"), scratch.managers(ours)) == ({"a": "1"}, None, [OURS])
    assert actions(await applier.apply([ours], options(cleanup=FROM_KUBECTL))) == ["unchanged"]


async def test_the_diff_of_a_take_over_shows_what_goes_and_not_the_defaults_that_come_back(applier, scratch):
    theirs = json.loads(json.dumps(scratch.workload(minReadySeconds=5)))
    theirs["spec"]["template"]["spec"]["containers"][0]["env"] = [{"name": "DEBUG", "value": "all"}]
    scratch.create(theirs, "kubectl-create")
    before = scratch.live(theirs)
    preview = await applier.diff([scratch.workload()], options(cleanup=FROM_KUBECTL))
    assert scratch.live(theirs) == before
    shown = [line.strip("- ") for line in changed_lines(preview) if "image" not in line]
    assert shown == ["minReadySeconds: 5", "env:", "name: DEBUG", "value: all"]

    await applier.apply([scratch.workload()], options(cleanup=FROM_KUBECTL))
    del before["spec"]["minReadySeconds"], before["spec"]["template"]["spec"]["containers"][0]["env"]
    assert scratch.live(theirs)["spec"] == before["spec"]


@pytest.mark.parametrize(
    ("cleanup", "left"),
    [
        (Cleanup(field_managers=[FieldManager("tool", "Apply", exact_match=True)]), ["tool-extra"]),
        (Cleanup(field_managers=[FieldManager("tool", "Apply")]), []),
        (Cleanup(field_managers=[FieldManager("", "Apply")]), []),
        (Cleanup(field_managers=[FieldManager("tool", "Update")]), ["tool", "tool-extra"]),
        (Cleanup(field_managers=[FieldManager("tool", "Apply")], exclusions={"tool": "SET"}), ["tool", "tool-extra"]),
    ],
)
async def test_scenario_09_clean_up_matching(applier, client, scratch, cleanup, left):
    ours = scratch.workload()
    await applier.apply([ours])
    for name in ("tool", "tool-extra"):
        await Applier(client, Owner(name)).apply([marked(ours, labels={name: "set"})])
    scratch.edit(ours, {"status": {"replicas": 1}}, "tool-status", "/status")

    assert (await applier.apply([ours], options(cleanup=cleanup))).succeeded
    assert scratch.managers(ours) == [OURS, *left, "tool-status"]
    assert sorted(scratch.live(ours)["metadata"].get("labels", {})) == left
    assert actions(await applier.apply([ours], options(cleanup=cleanup))) == ["unchanged"]


async def test_scenario_10_api_version_migration(applier, client, scratch):
    v1 = {"type": "object", "properties": {"a": {"type": "string"}}}
    v2 = {"type": "object", "properties": v1["properties"] | {"b": {"type": "string", "default": "x"}}}
    assert (await applier.apply_staged([scratch.crd(v1=v1), scratch.widget(a="1")], options())).succeeded
    await Applier(client, Owner("other")).apply([marked(scratch.widget(a="1"), labels={"seen": "once"})])
    await applier.apply_staged([scratch.crd(v1=v1, v2=v2)], options())
    scratch.kubernetes.install(scratch.crd(v1=v1, v2=v2))
    wait_for("v2", lambda: scratch.kubernetes.request("GET", f"/apis/{scratch.group}/v2")[0] == 200)
    wait_for("v2's objects", lambda: scratch.live(scratch.widget("v2")))

    await applier.apply([scratch.widget("v2", a="2")])
    newer = scratch.widget("v2", a="3")
    assert "field not declared in schema" in (await applier.apply([newer])).error

    migrating = options(migrate_api_version=True)
    before = scratch.live(newer)
    assert actions(await applier.apply([newer, scratch.workload(replicas=-1)], migrating)) == ["failed", "skipped"]
    assert scratch.live(newer) == before
    assert actions(await applier.apply([newer], migrating)) == ["configured"]
    live = scratch.live(newer)
    assert live["spec"] == {"a": "3", "b": "x"}
    assert {entry["apiVersion"] for entry in live["metadata"]["managedFields"]} == {newer["apiVersion"]}
    assert actions(await applier.apply([newer], migrating)) == ["unchanged"]


async def test_clean_up_starts_over_when_the_object_changes_under_it(applier, scratch, tap):
    ours = marked(scratch.config_map(), labels={"kept": "x"})
    scratch.create(marked(ours, labels={"example.test/old": "", "kept": "x"}), "kubectl-create")

    async def meddle(verb, path):
        if verb == "PATCH" and len(tap.writes) == 1:
            scratch.edit(ours, {"data": {"theirs": "1"}}, "other")

    tap.hook = meddle
    cleanup = Cleanup(labels=["example.test/old", "kept", "absent"], field_managers=FROM_KUBECTL.field_managers)
    assert actions(await applier.apply([ours], options(cleanup=cleanup))) == ["configured"]
    assert scratch.managers(ours) == [OURS, "other"]
    assert scratch.live(ours)["metadata"]["labels"] == {"kept": "x"}
    assert actions(await applier.apply([ours], options(cleanup=cleanup))) == ["unchanged"]


def members(trie, path=()):
    own = {path} if path and (not trie or "." in trie) else set()
    return own.union(*(members(child, (*path, key)) for key, child in trie.items() if key != "."))


KEYS = st.sampled_from(["f:a", "f:b", "v:1"])
TRIES = st.recursive(
    st.just({}),
    lambda inner: st.builds(dict.__or__, st.dictionaries(KEYS, inner, min_size=1), st.sampled_from([{}, {".": {}}])),
    max_leaves=8,
)


@given(TRIES, TRIES)
def test_the_union_of_field_sets_has_the_members_of_both(left, right):
    assert members(union(left, right)) == members(left) | members(right)
