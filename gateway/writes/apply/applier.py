"""Diffs, applies, deletes and waits for Kubernetes objects that are already parsed."""

import asyncio
from collections.abc import Awaitable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

from gateway.runtime.retry import backoff
from gateway.sources.kubernetes.connection import Connection
from gateway.writes.apply.changes import Action, Cause, Change, ChangeSet
from gateway.writes.apply.failures import Failure
from gateway.writes.apply.objects import (
    AWAITED_STAGES,
    JOB,
    Identity,
    Object,
    ObjectRef,
    dig,
    is_marked,
    stage_of,
    with_metadata,
)
from gateway.writes.apply.options import ApplyOptions, DeleteOptions, Owner, Timing, WaitOptions
from gateway.writes.apply.planning import ObjectPlan, Planner
from gateway.writes.apply.resources import Resources
from gateway.writes.apply.targets import ApplyTarget, check_objects, find_targets, unaddressable
from gateway.writes.apply.waiting import WaitFailed, wait_until_gone, wait_until_ready
from gateway.writes.apply.writing import Writer

_IN_PLACE = (Action.CREATED, Action.CONFIGURED, Action.UNCHANGED)
_CATCH_UP_ATTEMPTS = 5


class Applier:
    """Runs server-side apply on one connection. It keeps no state between calls, and never changes its arguments.

    A failure on an object is an entry in the change set. Only input that names no object raises.
    """

    def __init__(self, connection: Connection, owner: Owner | None = None, concurrency: int = 4) -> None:
        self.owner = owner or Owner()
        self._resources = partial(Resources, connection, self.owner.field, max(concurrency, 1))

    async def diff(self, objects: Sequence[Object], options: ApplyOptions | None = None) -> ChangeSet:
        """Report what `apply_staged` would do. It writes nothing, and goes on past failures."""
        resources, options = self._resources(), options or ApplyOptions()
        planner = Planner(resources, options)
        plans: list[ObjectPlan] = []
        for stage in _stages(await self._targets(resources, objects, options), options).values():
            unwritten: set[Identity] = {plan.target.ref.identity for plan in plans if plan.writes or plan.failure}
            plans += await resources.each(partial(planner.plan, unwritten=unwritten), stage)
        return ChangeSet(tuple(plan.change for plan in plans))

    async def apply(self, objects: Sequence[Object], options: ApplyOptions | None = None) -> ChangeSet:
        """Dry-run every object and then, if all passed, write those that differ, one at a time."""
        return await self._apply(objects, options or ApplyOptions(), staged=False)

    async def apply_staged(self, objects: Sequence[Object], options: ApplyOptions | None = None) -> ChangeSet:
        """Apply each stage in turn, so that objects may need a Namespace, CRD or class that comes with them."""
        return await self._apply(objects, options or ApplyOptions(), staged=True)

    async def delete(self, objects: Sequence[Object], options: DeleteOptions | None = None) -> ChangeSet:
        """Delete in the reverse of apply order, going on past failures. DELETED means accepted, unless waited for."""
        resources, options = self._resources(), options or DeleteOptions()
        await check_objects(objects)
        targets = list(reversed(await find_targets(resources, objects)))
        entries = unaddressable(targets) or [await self._delete(resources, target, options) for target in targets]
        changes = ChangeSet(tuple(entries))
        return (
            await _with_wait_errors(changes, self.wait_for_termination(changes, options)) if options.wait else changes
        )

    async def wait(self, refs: Iterable[ObjectRef], options: WaitOptions | None = None) -> None:
        """Return once all are ready. Raises WaitFailed."""
        await wait_until_ready(self._resources(), refs, options or WaitOptions())

    async def wait_for_termination(self, changes: ChangeSet, timing: Timing | None = None) -> None:
        """Return once the DELETED entries are gone; a new object of the same name is no obstacle. Raises WaitFailed."""
        uids = {entry.ref: entry.uid for entry in changes.entries if entry.action is Action.DELETED and entry.uid}
        await wait_until_gone(self._resources(), uids, timing or Timing())

    async def _targets(
        self, resources: Resources, objects: Sequence[Object], options: ApplyOptions
    ) -> list[ApplyTarget]:
        await check_objects(objects)
        labels = {**options.labels, **self.owner.labels(options.owned_by)}
        return await find_targets(resources, [with_metadata(item, labels, options.annotations) for item in objects])

    async def _apply(self, objects: Sequence[Object], options: ApplyOptions, *, staged: bool) -> ChangeSet:
        resources = self._resources()
        targets = await self._targets(resources, objects, options)
        if refused := unaddressable(targets):
            return ChangeSet(tuple(refused))
        entries: list[Change] = []
        for number, stage in (_stages(targets, options) if staged else {0: targets}).items():
            if first_failed := _first_failure(entries):
                entries += (target.not_attempted(first_failed) for target in stage)
                continue
            follows_writes = any(entry.resource_version for entry in entries)
            done = await _apply_stage(resources, stage, options, follows_writes)
            if number in AWAITED_STAGES and done.succeeded:
                done = await _with_wait_errors(
                    done, self.wait(done.refs(*_IN_PLACE), replace(options, fail_fast=False))
                )
            entries += done.entries
        changes = ChangeSet(tuple(entries))
        if not (options.wait and changes.succeeded):
            return changes
        waiting = replace(options, jobs_with_ttl=(*options.jobs_with_ttl, *jobs_with_ttl(objects)))
        return await _with_wait_errors(changes, self.wait(changes.refs(*_IN_PLACE), waiting))

    async def _delete(self, resources: Resources, target: ApplyTarget, options: DeleteOptions) -> Change:
        try:
            live = await resources.get(target.address)
        except Failure as failure:
            return target.failed(failure)
        if live is None:
            return target.change(Action.DELETED)
        required = (*options.inclusions.items(), *self.owner.labels(options.owned_by).items())
        included = all(dig(live, "metadata", "labels", key) == value for key, value in required)
        if not included or is_marked(options.exclusions, live):
            return target.change(Action.SKIPPED)
        try:
            await resources.delete(target.address, live["metadata"]["uid"], options.propagation)
        except Failure as failure:
            return target.failed(failure, while_writing=True)
        return target.change(Action.DELETED, uid=live["metadata"]["uid"])


def jobs_with_ttl(objects: Iterable[Object]) -> list[ObjectRef]:
    """List the Jobs that Kubernetes removes once they finish."""
    expiring = (item for item in objects if dig(item, "spec", "ttlSecondsAfterFinished") is not None)
    return [ref for ref in map(ObjectRef.of, expiring) if ref.group_kind == JOB]


def _stages(targets: list[ApplyTarget], options: ApplyOptions) -> dict[int, list[ApplyTarget]]:
    stages: dict[int, list[ApplyTarget]] = {}
    for target in targets:
        stages.setdefault(stage_of(target.ref, options.custom_stage_kinds), []).append(target)
    return dict(sorted(stages.items()))


def _first_failure(entries: Iterable[Change]) -> ObjectRef | None:
    return next((entry.ref for entry in entries if entry.cause not in (None, Cause.NOT_ATTEMPTED)), None)


async def _apply_stage(
    resources: Resources, targets: list[ApplyTarget], options: ApplyOptions, follows_writes: bool
) -> ChangeSet:
    planner, writer = Planner(resources, options), Writer(resources, options)
    plans = await resources.each(planner.plan, targets)
    for delay in islice(backoff(0.2, 2), _CATCH_UP_ATTEMPTS if follows_writes else 0):
        if not any(map(_may_need_retry, plans)):
            break
        await asyncio.sleep(delay)
        plans = await resources.each(planner.plan, targets)
    first_failed = _first_failure(plan.change for plan in plans)
    entries = []
    for plan in plans:
        entry = (
            plan.target.not_attempted(first_failed) if first_failed and not plan.failure else await writer.execute(plan)
        )
        entries.append(entry)
        first_failed = first_failed or _first_failure([entry])
    return ChangeSet(tuple(entries))


def _may_need_retry(plan: ObjectPlan) -> bool:
    """Say whether the dry run may have failed only because the API server has not yet seen a new CRD or Namespace."""
    failure = plan.failure
    is_custom = plan.target.definition is not None
    return failure is not None and (failure.status == 404 or (is_custom and failure.cause is Cause.MALFORMED))


async def _with_wait_errors(changes: ChangeSet, waiting: Awaitable[None]) -> ChangeSet:
    try:
        await waiting
    except WaitFailed as failure:
        return changes.with_errors(failure.errors, failure.cause)
    return changes
