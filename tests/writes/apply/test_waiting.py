import asyncio

import pytest

from gateway.writes.apply import (
    Cause,
    DeleteOptions,
    ObjectRef,
    OwnedBy,
    Status,
    Timing,
    Verdict,
    WaitFailed,
    WaitOptions,
    apply_manifests,
    delete_manifests,
)
from tests.writes.scratch import BRIEF, PATIENT, POD, actions, marked, options, text

PALETTE = "spectrocloud.palette.m.crossplane.io/v1alpha1"
NOW = "2026-12-01T10:00:00Z"


def conditions(**states):
    return [{"type": name, "status": status} for name, status in states.items()]


async def ready(applier, *objects, **given):
    await applier.wait(map(ObjectRef.of, objects), WaitOptions(**PATIENT | given))


async def not_ready(applier, *objects, **given):
    with pytest.raises(WaitFailed) as caught:
        await ready(applier, *objects, **BRIEF | given)
    return str(caught.value)


async def test_scenario_06_custom_resource_with_no_status(applier, scratch):
    widget, palette = scratch.widget(), scratch.object(PALETTE, "Application", "shop", spec={})
    await applier.apply_staged([scratch.crd(), widget, palette], options())
    await ready(applier, widget)
    scratch.edit(widget, {"status": {"conditions": conditions(Ready="False")}})
    expected = f"timeout waiting for: [Widget/{scratch.name}/one status: 'InProgress': Ready=False]"
    assert await not_ready(applier, widget) == expected
    await ready(applier, widget, readers={(scratch.group, "Widget"): lambda item: Verdict(Status.CURRENT)})

    assert "no Synced condition yet" in await not_ready(applier, palette)
    scratch.edit(palette, {"status": {"conditions": conditions(Ready="True", Synced="True")}})
    await ready(applier, palette)


async def test_an_apply_that_waits_in_vain_keeps_its_actions(applier, scratch):
    app = scratch.object("argoproj.io/v1alpha1", "Application", "shop", spec={"project": "default"})
    changes = await apply_manifests(applier, text(app, scratch.config_map()), options(wait=True, **BRIEF))
    assert actions(changes) == ["created", "created"]
    assert [entry.cause for entry in changes.entries] == [None, Cause.TIMED_OUT]
    assert "Argo CD has not compared this spec yet" in changes.error


async def test_scenario_25_fail_fast(applier, scratch):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    deployment, claim = scratch.workload(), scratch.object("v1", "PersistentVolumeClaim", "disk", spec=spec)
    await applier.apply([deployment, claim])
    stalled = {"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}
    scratch.set_status(deployment, observedGeneration=1, conditions=[stalled])

    timeout = await not_ready(applier, deployment, claim)
    assert timeout.startswith(f"timeout waiting for: [Deployment/{scratch.name}/web status: 'Failed'")
    assert f"PersistentVolumeClaim/{scratch.name}/disk status: 'InProgress'" in timeout
    for objects, fail_fast in (([deployment, claim], True), ([deployment], True), ([deployment], False)):
        early = await not_ready(applier, *objects, fail_fast=fail_fast, **PATIENT)
        assert early.startswith("failed early due to stalled resources: [Deployment/")
        assert "PersistentVolumeClaim" not in early


async def test_scenario_27_running_job(applier, scratch):
    job = scratch.job()
    await applier.apply([job])
    scratch.set_status(job, startTime=NOW)
    assert "it has not completed" in await not_ready(applier, job)
    done = conditions(SuccessCriteriaMet="True", Complete="True")
    scratch.set_status(job, completionTime=NOW, succeeded=1, conditions=done)
    await ready(applier, job)


async def test_scenario_28_wait_edge_cases(applier, applier_as, scratch, tap):
    await ready(applier)
    assert tap.requests == []

    widget = scratch.widget()
    await applier.apply_staged([scratch.crd(), widget], options())
    scratch.edit(widget, {"status": {"observedGeneration": 1, "conditions": conditions(Ready="True")}})
    assert "generation 2 has not been observed" in await not_ready(applier, widget)

    forbidden = await not_ready(applier_as("nobody"), scratch.config_map())
    assert forbidden.startswith("timeout waiting for")
    assert "status: 'Unknown'" in forbidden
    assert "(Forbidden)" in forbidden

    async def cancel(verb, path):
        waiting.cancel()

    tap.hook = cancel
    waiting = asyncio.create_task(ready(applier, widget, timeout=600, interval=600))
    with pytest.raises(asyncio.CancelledError):
        await asyncio.wait_for(waiting, 60)


async def test_a_stateful_set_fails_with_its_crashing_pod(applier, scratch):
    owner, pod = scratch.workload("StatefulSet"), scratch.object("v1", "Pod", "web-0", spec=POD)
    scratch.create(scratch.object("v1", "ServiceAccount", "default"))
    await applier.apply([owner, marked(pod, labels={"app": "web"})])
    assert "'InProgress'" in await not_ready(applier, owner)
    crashing = {"name": "main", "state": {"waiting": {"reason": "CrashLoopBackOff"}}}
    scratch.set_status(pod, phase="Running", containerStatuses=[crashing])
    assert "web-0 is in CrashLoopBackOff" in await not_ready(applier, owner, **PATIENT)


async def test_scenario_29_guarded_delete(applier, applier_as, scratch):
    us = OwnedBy("shop", "team")
    ours, theirs, excluded, absent = (scratch.config_map(name) for name in ("e-ours", "d-theirs", "c-kept", "b-absent"))
    forbidden = scratch.object("v1", "ServiceAccount", "robot")
    await applier.apply([ours, marked(excluded, annotations={"prune": "Disabled"}), forbidden], options(owned_by=us))
    await applier.apply([theirs], options(owned_by=OwnedBy("Shop", "team")))
    scratch.grant("writers", ("", "configmaps", "get delete"), ("", "serviceaccounts", "get"))

    objects = [absent, forbidden, ours, excluded, theirs]
    guarded = DeleteOptions(owned_by=us, exclusions={"prune": "disabled"})
    changes = await delete_manifests(applier_as("writer"), text(*objects), guarded)
    assert [entry.ref.name for entry in changes.entries] == ["e-ours", "d-theirs", "c-kept", "b-absent", "robot"]
    # A refusal is a known outcome, so it is FAILED. UNKNOWN is for a lost answer.
    assert actions(changes) == ["deleted", "skipped", "skipped", "deleted", "failed"]
    assert changes.error.startswith(f"ServiceAccount/{scratch.name}/robot delete failed (Forbidden)")
    assert [bool(scratch.live(item)) for item in objects] == [False, True, False, True, True]


async def test_scenario_30_termination(applier, scratch):
    held, skipped = scratch.config_map("held"), scratch.config_map("skipped")
    scratch.create(marked(held, finalizers=["example.test/hold"], labels={"ours": "yes"}))
    scratch.create(skipped)
    changes = await applier.delete([held, skipped], DeleteOptions(inclusions={"ours": "yes"}))
    assert (actions(changes), changes.succeeded) == (["skipped", "deleted"], True)
    with pytest.raises(WaitFailed, match=r"^termination timeout: \[ConfigMap/\w+/held .*example.test/hold\]$"):
        await applier.wait_for_termination(changes, Timing(**BRIEF))
    [entry] = (await applier.delete([held], DeleteOptions(wait=True, **BRIEF))).entries
    assert (entry.action, entry.cause) == ("deleted", Cause.TIMED_OUT)

    scratch.release(held)
    await applier.wait_for_termination(changes, Timing(**PATIENT))
    scratch.create(held)  # a new object of that name is not the one that was deleted
    await applier.wait_for_termination(changes, Timing(**PATIENT))


async def test_a_definition_is_deleted_with_its_instance_and_again_without_error(applier, scratch):
    manifests = text(scratch.crd(), scratch.widget())
    await apply_manifests(applier, manifests, options())
    for _ in range(2):
        changes = await delete_manifests(applier, manifests, DeleteOptions(wait=True, **PATIENT))
        assert (actions(changes), changes.succeeded) == (["deleted", "deleted"], True)
        assert scratch.live(scratch.crd()) is None
