"""Carries out the plan for one object."""

import asyncio
import logging
import time
from collections.abc import Coroutine
from dataclasses import replace
from typing import Any

from gateway.runtime.retry import backoff
from gateway.writes.apply.changes import Cause, Change
from gateway.writes.apply.failures import Failure
from gateway.writes.apply.managed_fields import cleanup_patch
from gateway.writes.apply.objects import Object, dig, without_server_fields
from gateway.writes.apply.options import ApplyOptions
from gateway.writes.apply.planning import ObjectPlan
from gateway.writes.apply.resources import Resources
from gateway.writes.apply.targets import ApplyTarget

_CLEANUP_ATTEMPTS = 5
_OUTAGE_SECONDS = 30  # a recreation retries an unreachable server this long, however short its timeout


class Writer:
    def __init__(self, resources: Resources, options: ApplyOptions) -> None:
        self._resources, self._options = resources, options

    async def execute(self, plan: ObjectPlan) -> Change:
        if not plan.writes:
            return plan.change
        try:
            if plan.live and plan.change.recreated:
                written = await _run_shielded(self._recreate(plan.target, plan.live))
            else:
                written = await self._apply(plan.target, plan.live)
        except Failure as failure:
            return plan.target.failed(failure, while_writing=True)
        uid, version = (dig(written, "metadata", key) for key in ("uid", "resourceVersion"))
        return replace(plan.change, uid=uid, resource_version=version)

    async def _apply(self, target: ApplyTarget, live: Object | None) -> Object:
        cleaned = await self._clean_up(target, live)
        try:
            return await self._resources.apply(target.address, target.desired)
        except Failure as failure:
            if not cleaned:
                raise
            raise replace(failure, message=f"{failure}; its clean-up had already been written") from None

    async def _clean_up(self, target: ApplyTarget, live: Object | None) -> bool:
        delays, attempts = backoff(0.05, 0.5), 0
        while live and (patch := cleanup_patch(target.desired, live, self._resources.field_manager, self._options)):
            try:
                await self._resources.patch(target.address, patch)
                return True
            except Failure as failure:
                attempts += 1
                # 422 is what a key that somebody else has just removed gives.
                if failure.status not in (409, 422) or attempts == _CLEANUP_ATTEMPTS:
                    raise
            await asyncio.sleep(next(delays))
            live = await self._resources.get(target.address)
        return False

    async def _recreate(self, target: ApplyTarget, old: Object) -> Object:
        """Delete the old object and create the new one.

        Each round starts from what is live, so a request whose reply was lost is safe to send again.
        """
        uid, started, delete_sent = old["metadata"]["uid"], time.monotonic(), False
        while True:
            gone, timeout = False, self._options.timeout
            try:
                live = await self._resources.get(target.address)
                if live and live["metadata"]["uid"] == uid and not live["metadata"].get("deletionTimestamp"):
                    delete_sent = True
                    await self._resources.delete(target.address, uid, "Background")
                    live = await self._resources.get(target.address)
                if live is None or live["metadata"]["uid"] != uid:
                    gone = live is None
                    return await self._resources.apply(target.address, target.desired)
                holders = ", ".join(live["metadata"].get("finalizers", ())) or "its grace period"
                error = Failure(
                    f"{target.ref.subject} recreation timeout: the old object is being deleted, but is held by "
                    f"{holders}; apply it again once it is gone",
                    Cause.TIMED_OUT,
                )
            except Failure as failure:
                is_transient = failure.cause is Cause.UNAVAILABLE
                if gone and not is_transient:
                    raise await self._restore(target, old, failure) from None
                unknown_outcome = Failure(f"{failure}; it may be deleted and not recreated", Cause.UNAVAILABLE)
                error = unknown_outcome if delete_sent else failure
                if not is_transient:
                    raise error from None
                timeout = max(timeout, _OUTAGE_SECONDS)
            if (left := started + timeout - time.monotonic()) <= 0:
                raise error
            await asyncio.sleep(min(self._options.interval, left))

    async def _restore(self, target: ApplyTarget, old: Object, failure: Failure) -> Failure:
        """Put the old object back, after the new one was refused although its dry run passed."""
        try:
            await self._resources.apply(target.address, without_server_fields(old))
        except Failure as second:
            outcome = f"the old object is deleted and could not be put back: {second}"
        else:
            outcome = "the old object was put back, with a new uid"
        return Failure(f"{failure}; {outcome}", Cause.REJECTED)


async def _run_shielded(work: Coroutine[Any, Any, Object]) -> Object:
    """Hold a cancellation back until the work is done, so that the caller's connection also outlives it."""
    task = asyncio.create_task(work)
    cancellation: asyncio.CancelledError | None = None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancellation = error
    if cancellation is None:
        return task.result()
    if not task.cancelled() and (failure := task.exception()):
        logging.getLogger(__name__).error("A recreation failed after its caller had gone: %s", failure)
    raise cancellation
