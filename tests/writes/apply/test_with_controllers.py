"""The scenarios that need kube-controller-manager."""

import pytest

from gateway.writes.apply import DeleteOptions, ObjectRef, WaitFailed, WaitOptions, apply_manifests, jobs_with_ttl
from tests.lab.processes import wait_for
from tests.writes.scratch import BRIEF, PATIENT, RBAC, actions, marked, options, text

pytestmark = pytest.mark.usefixtures("controller_manager")


async def test_scenario_15_aggregated_cluster_role(applier, scratch):
    rules = [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]
    selectors = {"clusterRoleSelectors": [{"matchLabels": {"into": scratch.name}}]}
    whole = scratch.cluster_object(f"{RBAC}/v1", "ClusterRole", aggregationRule=selectors)
    part = scratch.cluster_object(f"{RBAC}/v1", "ClusterRole", rules=rules)
    scratch.create(scratch.tracked(marked(part, name=f"{scratch.name}:part", labels={"into": scratch.name})))
    emptied = whole | {"rules": []}
    for manifest, action in ((whole, "created"), (whole, "unchanged"), *[(emptied, "configured")] * 2):
        assert actions(await apply_manifests(applier, text(manifest), options())) == [action]
        wait_for("the rules", lambda: scratch.live(whole)["rules"] == rules)


async def test_scenario_26_job_reaped_by_its_ttl(applier, scratch):
    job = scratch.job(completions=0, ttlSecondsAfterFinished=0)
    assert (await applier.apply([job], options(wait=True))).succeeded
    wait_for("the Job to be reaped", lambda: scratch.live(job) is None)
    await applier.wait([ObjectRef.of(job)], WaitOptions(jobs_with_ttl=jobs_with_ttl([job]), **PATIENT))
    with pytest.raises(WaitFailed, match=r"timeout waiting for: .* status: 'NotFound'"):
        await applier.wait([ObjectRef.of(job)], WaitOptions(**BRIEF))


@pytest.mark.parametrize("propagation", ["Orphan", "Background", "Foreground"])
async def test_scenario_31_propagation(applier, scratch, propagation):
    parent, child, probe = (scratch.config_map(name) for name in ("parent", "child", "probe"))
    owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "parent", "blockOwnerDeletion": True}
    scratch.create(marked(child, ownerReferences=[owner | {"uid": scratch.create(parent)["metadata"]["uid"]}]))
    # Once the collector has taken a later object whose owner is gone, it knows of the child too.
    scratch.create(marked(probe, ownerReferences=[owner | {"name": "gone", "uid": "0"}]))
    wait_for("the garbage collector", lambda: scratch.live(probe) is None)

    assert (await applier.delete([parent], DeleteOptions(propagation=propagation, wait=True, **PATIENT))).succeeded
    assert scratch.live(parent) is None
    if propagation == "Orphan":
        assert "ownerReferences" not in scratch.live(child)["metadata"]
    elif propagation == "Foreground":
        assert scratch.live(child) is None
    else:
        wait_for("the child to go", lambda: scratch.live(child) is None)


async def test_scenario_31_propagation_a_namespace_finishes_terminating(applier, scratch):
    namespace = scratch.new_namespace()
    inside = marked(scratch.config_map(), namespace=namespace["metadata"]["name"])
    assert (await applier.apply_staged([namespace, inside], options())).succeeded
    assert (await applier.delete([namespace], DeleteOptions(wait=True, **PATIENT))).succeeded
    assert (scratch.live(namespace), scratch.live(inside)) == (None, None)
