"""Decides what to do with each object, by reads and dry runs alone."""

import asyncio
import copy
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field

from gateway.writes.apply.changes import Action, Cause, Change
from gateway.writes.apply.diffs import has_drifted, unified_diff
from gateway.writes.apply.failures import Failure, malformed, missing_namespace
from gateway.writes.apply.managed_fields import after_cleanup, cleanup_patch, needs_migration
from gateway.writes.apply.objects import (
    CRD,
    NAMESPACE,
    RBAC_GROUP,
    SERVICE,
    Identity,
    Object,
    ObjectRef,
    dig,
    is_marked,
    maps_in,
)
from gateway.writes.apply.options import ApplyOptions
from gateway.writes.apply.resources import ResourcePath, Resources
from gateway.writes.apply.targets import ApplyTarget

_READS_OF_A_BUSY_OBJECT = 3


@dataclass(frozen=True)
class ObjectPlan:
    target: ApplyTarget
    change: Change  # the expected outcome
    live: Object | None = field(default=None, repr=False)
    failure: Failure | None = None

    @property
    def writes(self) -> bool:
        return self.change.action in (Action.CREATED, Action.CONFIGURED)


class Planner:
    def __init__(self, resources: Resources, options: ApplyOptions) -> None:
        self._resources, self._options = resources, options

    async def plan(self, target: ApplyTarget, unwritten: Collection[Identity] = ()) -> ObjectPlan:
        """Plan one object. In a diff, `unwritten` names the objects that earlier stages would have written by now."""
        try:
            if target.failure:
                raise target.failure
            for _ in range(_READS_OF_A_BUSY_OBJECT):
                live = await self._resources.get(target.address)
                if self._is_skipped(target.desired, live):
                    return ObjectPlan(target, target.change(Action.SKIPPED))
                try:
                    merged = await self._resources.apply(target.address, target.desired, dry_run=True)
                except Failure as failure:
                    return await self._plan_after_dry_run_failure(failure, target, live, unwritten)
                # Somebody else's write between the two requests would pass for drift.
                if dig(merged, "metadata", "resourceVersion") == dig(live, "metadata", "resourceVersion"):
                    break
            return await self._compare(target, live, merged, unwritten)
        except Failure as failure:
            return ObjectPlan(target, target.failed(failure), failure=failure)

    def _is_skipped(self, desired: Object, live: Object | None) -> bool:
        if is_marked(self._options.exclusion_selector, desired, live):
            return True
        return live is not None and is_marked(self._options.if_not_present_selector, desired)

    async def _compare(
        self, target: ApplyTarget, live: Object | None, merged: Object, unwritten: Collection[Identity]
    ) -> ObjectPlan:
        if _has_unwritten_definition(target, unwritten):
            _check_fields(target)
        if live is None:
            return await _planned(target, Action.CREATED, None, merged)
        held_as_before = dig(live, "metadata", "finalizers") == dig(merged, "metadata", "finalizers")
        if dig(live, "metadata", "deletionTimestamp") and held_as_before:
            raise Failure(f"{target.ref.subject} is being deleted; apply it again once it is gone", Cause.REJECTED)
        manager = self._resources.field_manager
        if cleanup_patch(target.desired, live, manager, self._options):
            cleaned = after_cleanup(target.desired, live, merged, manager, self._options.cleanup)
            if has_drifted(merged, cleaned):
                # The server puts its defaults back, and says whether what is left is valid.
                replacement = [{"op": "replace", "path": "", "value": _unconditional(cleaned)}]
                merged = await self._resources.patch(target.address, replacement, dry_run=True)
        elif not has_drifted(live, merged):
            return ObjectPlan(target, target.change(Action.UNCHANGED, uid=live["metadata"]["uid"]))
        return await _planned(target, Action.CONFIGURED, live, merged)

    async def _plan_after_dry_run_failure(
        self, failure: Failure, target: ApplyTarget, live: Object | None, unwritten: Collection[Identity]
    ) -> ObjectPlan:
        """Plan an object whose dry run failed, if an earlier stage or a recreation will fix that. Otherwise raise."""
        if _awaits_earlier_stage(failure, target, unwritten) and not await self._is_immutable_change(
            failure, target, live
        ):
            _check_fields(target)
            await self._check_namespace(target.ref, unwritten)
            if live is None:
                return await _planned(target, Action.CREATED, None, target.desired)
            return ObjectPlan(target, target.change(Action.CONFIGURED), live)
        if live is None or failure.cause is Cause.MALFORMED:
            raise failure
        if failure.undeclared_field and self._options.migrate_api_version and needs_migration(target.desired, live):
            await self._resources.check_creatable(target.address, target.desired)
            return ObjectPlan(target, target.change(Action.CONFIGURED), live)
        if not (failure.may_be_immutable and self._may_recreate(target, live)):
            raise failure
        if target.ref.group_kind in (CRD, NAMESPACE):
            raise Failure(f"{failure}; it is never recreated, as its contents would go with it", failure.cause)
        # The message does not tell an immutable field from a typo, but only a typo also fails a trial create.
        await self._resources.check_creatable(target.address, _without_held_addresses(target, live))
        await self._resources.delete(target.address, live["metadata"]["uid"], "Background", dry_run=True)
        diff = await asyncio.to_thread(unified_diff, target.ref, None, target.desired)
        return ObjectPlan(target, target.change(Action.CREATED, diff=diff, recreated=True), live)

    async def _is_immutable_change(self, failure: Failure, target: ApplyTarget, live: Object | None) -> bool:
        """Say whether the manifest is valid in itself, so that only the change to the live object is refused."""
        with suppress(Failure):
            if live and failure.may_be_immutable:
                await self._resources.check_creatable(target.address, target.desired)
                return True
        return False

    def _may_recreate(self, target: ApplyTarget, live: Object) -> bool:
        if {"uid", "resourceVersion"} & target.desired["metadata"].keys():
            return False  # the manifest names the very object that a recreation would delete
        return self._options.force or is_marked(self._options.force_selector, target.desired, live)

    async def _check_namespace(self, ref: ObjectRef, unwritten: Collection[Identity]) -> None:
        namespace = ObjectRef("v1", "Namespace", "", ref.namespace)
        if not ref.namespace or namespace.identity in unwritten:
            return
        exists = True
        with suppress(Failure):  # without the right to look, the stage's own dry run finds out
            exists = await self._resources.get(ResourcePath(namespace, "namespaces")) is not None
        if not exists:
            raise missing_namespace(ref)


async def _planned(target: ApplyTarget, action: Action, live: Object | None, merged: Object) -> ObjectPlan:
    diff = await asyncio.to_thread(unified_diff, target.ref, live, merged)
    return ObjectPlan(target, target.change(action, diff=diff), live)


def _unconditional(item: Object) -> Object:
    return item | {"metadata": {key: value for key, value in item["metadata"].items() if key != "resourceVersion"}}


def _has_unwritten_definition(target: ApplyTarget, unwritten: Collection[Identity]) -> bool:
    return target.definition is not None and target.definition.crd in unwritten


def _check_fields(target: ApplyTarget) -> None:
    if target.definition and (path := target.definition.unknown_field(target.desired)):
        raise malformed(target.ref, f"does not fit its CustomResourceDefinition: {path}: field not declared in schema")


def _awaits_earlier_stage(failure: Failure, target: ApplyTarget, unwritten: Collection[Identity]) -> bool:
    if _has_unwritten_definition(target, unwritten):
        return failure.cause in (Cause.MALFORMED, Cause.REJECTED)  # checked against a schema that is about to change
    needs = [Identity(*NAMESPACE, "", target.ref.namespace)]
    if role := dig(target.desired, "roleRef", "name"):
        kind = str(dig(target.desired, "roleRef", "kind"))
        needs.append(Identity(RBAC_GROUP, kind, target.ref.namespace if kind == "Role" else "", str(role)))
    return failure.status == 404 and any(need in unwritten for need in needs)


def _without_held_addresses(target: ApplyTarget, live: Object) -> Object:
    """Drop a Service's IP and node ports for a trial create, which would clash with the live Service's own."""
    if target.ref.group_kind != SERVICE or not isinstance(target.desired.get("spec"), dict):
        return target.desired
    trial = copy.deepcopy(target.desired)
    spec, held = trial["spec"], live["spec"]
    if spec.get("type") != "ExternalName" and held.get("clusterIP") != "None":
        for key in ("clusterIP", "clusterIPs"):
            if spec.get(key) == held.get(key):
                spec.pop(key, None)
    if spec.get("type") in ("NodePort", "LoadBalancer"):
        held_ports = [port.get("nodePort") for port in maps_in(held, "ports")]
        for port in maps_in(spec, "ports"):
            if port.get("nodePort") in held_ports:
                port.pop("nodePort", None)
    return trial
