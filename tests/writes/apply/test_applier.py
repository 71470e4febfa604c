"""Drift, selectors, stages and the caller's identity."""

import asyncio
import base64
import copy
import random

import pytest

from gateway.errors import BadUserInput, Forbidden, SourceUnavailable, Unauthenticated
from gateway.writes.apply import Applier, Cause, OwnedBy, apply_manifests, diff_manifests, parse_stage_kinds
from tests.writes.scratch import RBAC, actions, marked, options, text


def install(scratch, role="first"):
    namespace = scratch.new_namespace()
    inside = {"namespace": namespace["metadata"]["name"]}
    role_ref = {"apiGroup": RBAC, "kind": "ClusterRole", "name": f"{scratch.name}-{role}"}
    return [
        scratch.crd(),
        namespace,
        scratch.cluster_object(f"{RBAC}/v1", "ClusterRole"),
        scratch.storage_class(),
        scratch.cluster_object(f"{RBAC}/v1", "ClusterRoleBinding", roleRef=role_ref),
        marked(scratch.config_map(), **inside),
        marked(scratch.widget(size=1), **inside),
    ]


async def test_scenario_11_role_with_its_binding_as_a_non_admin(applier_as, scratch):
    scratch.grant(
        "writers", ("", "pods", "get"), *((RBAC, kind, "get patch create") for kind in ("roles", "rolebindings"))
    )
    rules = [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]
    objects = [scratch.object(f"{RBAC}/v1", "Role", "pods", rules=rules), scratch.binding("people", "pods")]
    writer = applier_as("writer")

    refused = await writer.apply_staged(objects, options())
    assert actions(refused) == ["skipped", "failed"]
    assert f"RoleBinding/{scratch.name}/people dry-run failed (NotFound)" in refused.error
    assert [scratch.live(item) for item in objects] == [None, None]

    staged = options(custom_stage_kinds=parse_stage_kinds(f" {RBAC}/Role "))
    assert actions(await writer.diff(objects, staged)) == ["created", "created"]
    assert actions(await apply_manifests(writer, text(*objects), staged)) == ["created", "created"]


async def test_scenario_12_finalizer_only_edit(applier, scratch):
    await applier.apply([scratch.config_map()])
    held = marked(scratch.config_map(), finalizers=["example.test/hold"])
    assert actions(await applier.apply([held])) == ["configured"]
    assert scratch.live(held)["metadata"]["finalizers"] == ["example.test/hold"]


async def test_scenario_13_awkward_text_and_scalars(applier, scratch, kubernetes):
    kubernetes.install(scratch.crd())
    manifest = (
        f"apiVersion: {scratch.group}/v1\nkind: Widget\nmetadata: {{name: one, namespace: {scratch.name}}}\nspec:\n"
        '  emoji: 🚀\n  controls: "a\\u0085b\\u007f\\u2028\\ufeff"\n  mode: 0755\n  big: 1e3\n  short: y\n'
        "  equals: =\n  day: 2026-12-01\n  flag: true\n"
    )
    assert actions(await apply_manifests(applier, manifest)) == ["created"]
    stored = scratch.live(scratch.widget())["spec"]
    assert stored == {
        "emoji": "🚀",
        "controls": "a\x85b\x7f\u2028\ufeff",
        "mode": 493,
        "big": 1000,
        "short": True,
        "equals": "=",
        "day": "2026-12-01",
        "flag": True,
    }
    kubernetes.run("kubectl", "apply", "--validate=false", "-f-", stdin=manifest.replace("name: one", "name: two"))
    assert scratch.live(marked(scratch.widget(), name="two"))["spec"] == stored
    assert actions(await apply_manifests(applier, manifest)) == ["unchanged"]
    assert actions(await apply_manifests(applier, manifest.replace("flag: true", "flag: 1"))) == ["configured"]


async def test_scenario_14_boolean_label(applier, scratch, tap):
    owned = options(owned_by=OwnedBy("shop", "team"), labels={"tier": "gold"}, annotations={"by": "us"})
    with pytest.raises(BadUserInput, match=r"'public' in metadata\.labels must be text"):
        await applier.apply([marked(scratch.config_map(), labels={"public": True})], owned)
    assert tap.requests == []

    await applier.apply([marked(scratch.config_map(), labels={"public": "true", "tier": "base"})], owned)
    metadata = scratch.live(scratch.config_map())["metadata"]
    owner = {"gitops-gateway/name": "shop", "gitops-gateway/namespace": "team"}
    assert (metadata["labels"], metadata["annotations"]) == ({"public": "true", "tier": "gold", **owner}, {"by": "us"})


@pytest.mark.parametrize("concurrency", [1, 8])
async def test_scenario_16_staging_a_fresh_install(tap, scratch, concurrency):
    applier, ordered = Applier(tap, concurrency=concurrency), install(scratch)
    shuffled = random.Random(concurrency).sample(ordered, len(ordered))
    given = copy.deepcopy(shuffled)
    assert not (await applier.apply(shuffled)).succeeded
    preview = await applier.diff(shuffled)
    assert actions(preview) == ["created"] * 7
    assert "+  size: 1\n" in preview.entries[-1].diff
    assert tap.writes == []

    changes = await applier.apply_staged(shuffled, options())
    assert actions(changes) == ["created"] * 7
    assert [entry.ref.kind for entry in changes.entries] == [item["kind"] for item in ordered]
    assert [entry.uid for entry in changes.entries] == [scratch.uid(item) for item in ordered]
    assert shuffled == given


async def test_scenario_17_failure_in_a_later_stage(applier, scratch):
    await apply_manifests(applier, text(*install(scratch)), options())
    changes = await apply_manifests(applier, text(*install(scratch, "second")), options())
    assert actions(changes) == ["unchanged"] * 4 + ["failed", "skipped", "skipped"]
    assert "cannot change roleRef" in changes.error
    assert all(f"because ClusterRoleBinding/{scratch.name} failed" in entry.error for entry in changes.entries[5:])


async def test_scenario_21_exclusion(applier, scratch):
    ours, excluding = scratch.config_map(), options(exclusion_selector={"reconcile": "disabled"})
    await applier.apply([ours])
    scratch.edit(ours, {"metadata": {"annotations": {"reconcile": "Disabled"}}, "data": {"a": "edited"}})
    for verb in (applier.diff, applier.apply):
        changes = await verb([ours], excluding)
        assert (actions(changes), changes.succeeded) == (["skipped"], True)
    assert scratch.live(ours)["data"] == {"a": "edited"}

    scratch.edit(ours, {"metadata": {"annotations": None}})
    assert actions(await applier.apply([ours], excluding)) == ["configured"]
    absent = marked(scratch.new_namespace(), labels={"reconcile": "disabled"})
    changes = await applier.apply_staged([absent], excluding)
    assert (str(changes), changes.succeeded) == (f"Namespace/{scratch.name}-new skipped", True)
    assert scratch.live(absent) is None


async def test_scenario_22_if_not_present(applier, scratch):
    mark = {"apply": "once"}
    once = options(if_not_present_selector=mark)
    assert actions(await applier.apply([marked(scratch.config_map(a="1"), labels=mark)], once)) == ["created"]
    for verb in (applier.diff, applier.apply):
        assert actions(await verb([marked(scratch.config_map(a="2"), labels=mark)], once)) == ["skipped"]
    assert scratch.live(scratch.config_map())["data"] == {"a": "1"}
    assert actions(await applier.apply([scratch.config_map(a="2")], once)) == ["configured"]


async def test_scenario_23_namespace_mistakes(applier, scratch):
    stray = marked(scratch.storage_class(), namespace="stray", labels={"apply": "once"})
    once = options(if_not_present_selector={"apply": "once"})
    assert str(await applier.apply([stray], once)) == f"StorageClass/{scratch.name} created"
    assert str(await applier.apply([stray], once)) == f"StorageClass/{scratch.name} skipped"
    for namespace, message in (("", "namespace not specified"), ("nowhere", "namespace nowhere not found")):
        assert message in (await applier.apply([marked(scratch.config_map(), namespace=namespace)])).error


async def test_scenario_24_what_counts_as_drift(applier, scratch):
    ours = marked(scratch.config_map(a="1", b="2"), labels={"tier": "gold"})
    await applier.apply([ours])
    scratch.edit(ours, {"data": {"theirs": "3"}})
    before = scratch.live(ours)
    assert actions(await applier.apply([ours])) == ["unchanged"]
    assert scratch.live(ours) == before

    scratch.edit(ours, {"data": {"a": "overwritten"}})
    for manifest in (ours, ours | {"data": {"a": "1"}}, scratch.config_map(a="1")):
        assert actions(await applier.apply([manifest])) == ["configured"]
    live = scratch.live(ours)
    assert (live["data"], live["metadata"].get("labels")) == ({"a": "1", "theirs": "3"}, None)


async def test_a_write_between_the_read_and_the_dry_run_is_not_drift(applier, scratch, tap):
    await applier.apply([scratch.config_map()])

    async def meddle(verb, path):
        if verb == "dry PATCH":
            scratch.edit(scratch.config_map(), {"data": {"theirs": "3"}})

    tap.hook = meddle
    assert actions(await applier.diff([scratch.config_map()])) == ["unchanged"]


async def test_scenario_32_placeholder_ca_bundle(applier, scratch, kubernetes):
    def with_bundle(bundle):
        crd = scratch.crd()
        client = {"url": "https://127.0.0.1:1/convert", "caBundle": bundle}  # one version, so it is never called
        webhook = {"conversionReviewVersions": ["v1"], "clientConfig": client}
        return crd | {"spec": crd["spec"] | {"conversion": {"strategy": "Webhook", "webhook": webhook}}}

    def stored():
        return scratch.live(scratch.crd())["spec"]["conversion"]["webhook"]["clientConfig"].get("caBundle")

    preview = await applier.diff([with_bundle("${CA_BUNDLE}")])
    assert actions(preview) == ["created"]
    assert "caBundle" not in preview.entries[0].diff
    assert (await applier.apply_staged([with_bundle("Cg==")], options())).succeeded
    assert stored() is None
    real = base64.b64encode(kubernetes.certificate.read_bytes()).decode()
    assert (await applier.apply_staged([with_bundle(real)], options())).succeeded
    assert stored() == real


async def test_scenario_33_crd_that_cannot_be_established(applier, scratch, kubernetes):
    kubernetes.install(scratch.crd())
    clashing = scratch.crd("Gadget")
    clashing["spec"]["names"]["shortNames"] = ["widgets"]
    changes = await applier.apply_staged([clashing, scratch.config_map()], options())
    assert (actions(changes), changes.succeeded) == (["created", "skipped"], False)
    assert changes.error.startswith("failed early due to stalled resources: CustomResourceDefinition/gadgets.")
    assert scratch.live(scratch.config_map()) is None


async def test_scenario_35_caller_identity(applier_as, client, scratch):
    scratch.grant("writers", ("", "configmaps", "get patch create"))
    scratch.grant("readers", ("", "configmaps", "get"))
    assert actions(await apply_manifests(applier_as("writer"), text(scratch.config_map()))) == ["created"]
    change = text(scratch.config_map(a="2"))
    for user, step in (("reader", "dry-run"), ("nobody", "read")):
        for verb in (diff_manifests, apply_manifests):
            with pytest.raises(Forbidden, match=rf'{step} failed \(Forbidden\).*User "{user}"'):
                await verb(applier_as(user), change)
    with pytest.raises(Unauthenticated):
        await apply_manifests(Applier(client.as_caller("not-a-token")), change)
    with pytest.raises(Unauthenticated):
        client.as_caller("")
    assert scratch.live(scratch.config_map())["data"] == {"a": "1"}


async def test_a_failure_part_way_lists_what_was_done_what_is_unknown_and_what_was_not_tried(applier, scratch, tap):
    async def hang_up(verb, path):
        if verb == "PATCH" and path.endswith("/b"):
            raise SourceUnavailable("no answer in time")

    tap.hook = hang_up
    objects = [scratch.config_map(name) for name in "abc"]
    changes = await apply_manifests(applier, text(*objects))
    assert actions(changes) == ["created", "unknown", "skipped"]
    assert [entry.cause for entry in changes.entries] == [None, Cause.UNAVAILABLE, Cause.NOT_ATTEMPTED]
    assert [bool(scratch.live(item)) for item in objects] == [True, False, False]


async def test_dry_runs_overlap_up_to_the_concurrency_and_all_end_before_the_first_write(scratch, tap):
    under_way, peaks, full = set(), [], asyncio.Event()

    async def count(verb, path):
        if verb == "dry PATCH":
            under_way.add(path)
            peaks.append(len(under_way))
            if len(under_way) == 3:
                full.set()
            await asyncio.wait_for(full.wait(), 60)
            await asyncio.sleep(0.01)
            under_way.remove(path)

    tap.hook = count
    await Applier(tap, concurrency=3).apply([scratch.config_map(f"c{n}") for n in range(9)])
    assert max(peaks) == 3
    assert [verb for verb, *_ in tap.requests if verb != "GET"] == ["dry PATCH"] * 9 + ["PATCH"] * 9


async def test_applying_to_an_object_that_is_being_deleted_is_no_success(applier, scratch):
    held = marked(scratch.config_map(), finalizers=["example.test/hold"])
    await applier.apply([held])
    await applier.delete([held])
    assert "is being deleted" in (await applier.apply([held])).error
    assert (await applier.apply([scratch.config_map()])).succeeded  # dropping the finalizer is allowed
    assert scratch.live(held) is None
