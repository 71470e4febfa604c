"""Recreating an object whose immutable field changed."""

import asyncio

import pytest

from gateway.errors import SourceUnavailable
from gateway.sources.kubernetes.connection import Reply
from gateway.writes.apply import Applier, Cause, apply_manifests
from tests.writes.scratch import BRIEF, actions, marked, options, text

HOLD = {"finalizers": ["example.test/hold"]}


def frozen(scratch, value):
    return scratch.config_map(a=value) | {"immutable": True}


async def test_scenario_01_force_with_a_typo(applier, scratch, tap):
    service = scratch.service()
    created = scratch.create(service)["metadata"]
    scratch.edit(service, {"metadata": {"labels": {"moved": "on"}}})
    stale = (marked(service, resourceVersion=created["resourceVersion"]), marked(service, uid="0-0-0-0-0"))

    typo = await applier.apply([scratch.service(type="ClusterIp")], options(force=True))
    assert actions(typo) == ["failed"]
    assert f"Service/{scratch.name}/web dry-run failed (Invalid)" in typo.error
    assert "spec.type" in typo.error
    for manifest in stale:
        assert actions(await applier.apply([manifest], options(force=True))) == ["failed"]
        # Read from text, a pasted manifest loses these fields, and so applies as it is.
        assert actions(await apply_manifests(applier, text(manifest), options(force=True))) == ["unchanged"]
    assert (scratch.uid(service), tap.writes) == (created["uid"], [])


async def test_scenario_02_force_with_a_bad_neighbour(applier, scratch, tap):
    scratch.create(frozen(scratch, "1"))
    changes = await applier.apply([frozen(scratch, "2"), scratch.workload(replicas=-1)], options(force=True))
    assert actions(changes) == ["skipped", "failed"]
    assert "not attempted" in changes.entries[0].error
    assert "spec.replicas" in changes.error
    assert "immutable" not in changes.error
    assert tap.writes == []


async def test_scenario_07_recreation_behind_a_finalizer(applier, scratch, tap):
    old, new = (scratch.secret(immutable=True, data={"a": value}) for value in ("MQ==", "Mg=="))
    await applier.apply([marked(old, **HOLD), scratch.config_map()])
    uid = scratch.uid(old)

    stuck = await applier.apply([new, scratch.config_map()], options(force=True, **BRIEF))
    assert actions(stuck) == ["unchanged", "failed"]
    assert "recreation timeout" in stuck.error
    assert "example.test/hold" in stuck.error

    async def release_after_some_polls(verb, path):
        if sum(request[:2] == ("GET", scratch.path(old)) for request in tap.requests) == 4 and verb == "GET":
            scratch.release(old)

    tap.requests.clear()
    tap.hook = release_after_some_polls
    changes = await applier.apply([new, scratch.config_map()], options(force=True))
    assert actions(changes) == ["unchanged", "created"]
    assert scratch.uid(new) != uid
    assert scratch.live(new)["data"] == {"a": "Mg=="}


IMMUTABLE = {
    "Job template": lambda scratch, n: scratch.job(f"app:{n}"),
    "Service clusterIP": lambda scratch, n: scratch.service(**({"clusterIP": "None"} if n == 2 else {})),
    "Service that keeps its node port": lambda scratch, n: scratch.service(
        type="LoadBalancer", loadBalancerClass=f"example.test/v{n}", ports=[{"port": 80, "nodePort": 30017}]
    ),
    "immutable Secret": lambda scratch, n: scratch.secret(immutable=True, stringData={"a": str(n)}),
    "roleRef": lambda scratch, n: scratch.binding("people", f"role-{n}"),
    "CEL rule": lambda scratch, n: scratch.widget(a=str(n)),
}


@pytest.mark.parametrize("field", IMMUTABLE)
async def test_scenario_18_immutable_fields(applier, scratch, field):
    old, new = IMMUTABLE[field](scratch, 1), IMMUTABLE[field](scratch, 2)
    rule = {"type": "string", "x-kubernetes-validations": [{"rule": "self == oldSelf", "message": "is for life"}]}
    definitions = [scratch.crd(v1={"type": "object", "properties": {"a": rule}})] if field == "CEL rule" else []
    assert (await applier.apply_staged([*definitions, old], options())).succeeded
    before = scratch.live(old)

    refused = await applier.apply([new])
    assert "dry-run failed (Invalid)" in refused.error
    assert scratch.live(old) == before

    # A change to its definition in the same request does not hide the recreation from a diff.
    relabelled = [marked(crd, labels={"new": "label"}) for crd in definitions]
    assert (await applier.diff([*relabelled, new], options(force=True))).entries[-1].recreated

    [entry] = (await applier.apply([new], options(force=True))).entries
    assert (entry.action, entry.recreated, entry.error) == ("created", True, None)
    assert entry.uid == scratch.uid(new) != before["metadata"]["uid"]


@pytest.mark.parametrize("section", ["labels", "annotations"])
async def test_scenario_19_force_selector(applier, scratch, section):
    mark, chosen = {section: {"force": "yes"}}, options(force_selector={"force": "yes"})
    await applier.apply([scratch.storage_class(a="1")])
    assert actions(await applier.apply([scratch.storage_class(a="2")], chosen)) == ["failed"]
    assert actions(await applier.apply([marked(scratch.storage_class(a="2"), **mark)], chosen)) == ["created"]

    uid = scratch.uid(scratch.storage_class())
    mutable = marked(scratch.storage_class(a="2"), **mark) | {"allowVolumeExpansion": True}
    assert actions(await applier.apply([mutable], chosen)) == ["configured"]
    assert scratch.uid(mutable) == uid
    assert actions(await applier.apply([scratch.storage_class(a="3")], chosen)) == ["created"]  # marked live only


async def test_scenario_20_forced_diff(applier, scratch, tap):
    before = scratch.create(scratch.job())
    assert "field is immutable" in (await applier.diff([scratch.job("app:2")])).error
    [entry] = (await applier.diff([scratch.job("app:2")], options(force=True))).entries
    assert (entry.action, entry.recreated) == ("created", True)
    assert entry.diff.startswith("--- /dev/null")
    assert (scratch.live(before), tap.writes) == (before, [])


async def test_a_forced_diff_of_an_invalid_new_object_fails(applier, scratch):
    assert actions(await applier.diff([scratch.workload(replicas=-1)], options(force=True))) == ["failed"]


async def test_a_definition_is_never_recreated(applier, scratch):
    crd = scratch.crd()
    await applier.apply_staged([crd], options())
    uid = scratch.uid(crd)
    changes = await applier.apply([crd | {"spec": crd["spec"] | {"scope": "Cluster"}}], options(force=True))
    assert "never recreated" in changes.error
    assert scratch.uid(crd) == uid


@pytest.mark.parametrize("verbs", ["get patch delete", "get patch create"])
async def test_nothing_is_written_without_the_rights_to_both_delete_and_create(applier_as, scratch, verbs):
    before = scratch.create(frozen(scratch, "1"))
    scratch.grant("writers", ("", "configmaps", verbs))
    [entry] = (await applier_as("writer").apply([frozen(scratch, "2")], options(force=True))).entries
    assert entry.cause is Cause.FORBIDDEN
    assert scratch.live(before) == before


async def test_cancelling_between_delete_and_create_still_creates(applier, scratch, tap):
    scratch.create(frozen(scratch, "1"))
    later = scratch.service()

    async def cancel_once_deleted(verb, path):
        if any(request[0] == "DELETE" for request in tap.requests[:-1]):
            task.cancel()
            await asyncio.sleep(0.01)

    tap.hook = cancel_once_deleted
    task = asyncio.create_task(apply_manifests(applier, text(frozen(scratch, "2"), later), options(force=True)))
    with pytest.raises(asyncio.CancelledError):
        await task
    assert scratch.live(frozen(scratch, "2"))["data"] == {"a": "2"}
    assert scratch.live(later) is None


async def test_a_recreation_outlasts_lost_answers(client, scratch):
    scratch.create(frozen(scratch, "1"))

    class Lossy:
        lost = 0

        async def request(self, method, path, **details):
            reply = await client.request(method, path, **details)
            if (self.lost or scratch.live(frozen(scratch, "1")) is None) and self.lost < 3:
                self.lost += 1
                raise SourceUnavailable("the connection broke")
            return reply

    connection = Lossy()
    hurried = options(force=True, timeout=0.001)
    assert actions(await Applier(connection).apply([frozen(scratch, "2")], hurried)) == ["created"]
    assert (connection.lost, scratch.live(frozen(scratch, "2"))["data"]) == (3, {"a": "2"})


async def test_the_old_object_is_put_back_when_the_new_one_is_refused_after_all(applier, scratch, tap):
    scratch.create(frozen(scratch, "1"))

    async def refuse(verb, path):
        is_new = verb == "PATCH" and b'"a":"2"' in tap.requests[-1][2]
        return Reply(403, b'{"reason": "Forbidden", "message": "denied by a webhook"}') if is_new else None

    tap.hook = refuse
    changes = await applier.apply([frozen(scratch, "2")], options(force=True))
    assert "denied by a webhook; the old object was put back" in changes.error
    assert scratch.live(frozen(scratch, "1"))["data"] == {"a": "1"}


async def test_a_token_that_expires_in_mid_recreation_is_not_reported_as_a_plain_refusal(applier, scratch, tap):
    scratch.create(frozen(scratch, "1"))

    async def expire(verb, path):
        return Reply(401, b"") if tap.writes and verb != "DELETE" else None

    tap.hook = expire
    changes = await apply_manifests(applier, text(frozen(scratch, "2")), options(force=True))
    assert actions(changes) == ["unknown"]
    assert "may be deleted and not recreated" in changes.error
