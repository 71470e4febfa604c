"""Polls until objects are ready, or gone."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress

from gateway.errors import GatewayError
from gateway.formats.selectors import read_selector
from gateway.writes.apply.changes import Cause
from gateway.writes.apply.failures import Failure
from gateway.writes.apply.objects import Object, ObjectRef, dig
from gateway.writes.apply.options import Timing, WaitOptions
from gateway.writes.apply.readiness import compute_status, is_crash_looping
from gateway.writes.apply.resources import Resources
from gateway.writes.apply.status import CURRENT, Status, Verdict

_ROUND_GRACE_SECONDS = 10  # a round begun in time may finish, so that each object's last status is a real one
_POD_OWNERS = (("apps", "StatefulSet"), ("apps", "ReplicaSet"))


class WaitFailed(GatewayError):
    """A wait timed out or cannot succeed. `verdicts` has the status of each object that held it up."""

    def __init__(self, heading: str, cause: Cause, verdicts: Mapping[ObjectRef, Verdict]) -> None:
        items = {ref: f"{ref.subject} {verdict}" for ref, verdict in verdicts.items()}
        super().__init__(f"{heading}: [{', '.join(items.values())}]")
        self.cause, self.verdicts = cause, verdicts
        self.errors = {ref: f"{heading}: {item}" for ref, item in items.items()}


async def wait_until_ready(resources: Resources, refs: Iterable[ObjectRef], options: WaitOptions) -> None:
    reaped = {ref.identity for ref in options.jobs_with_ttl}

    async def read_status(ref: ObjectRef) -> Verdict:
        live = await resources.get(await resources.locate(ref))
        if live is None:
            return CURRENT if ref.identity in reaped else Verdict(Status.NOT_FOUND)
        verdict = compute_status(live, options.readers)
        if verdict.status is Status.IN_PROGRESS and ref.group_kind in _POD_OWNERS:
            return await _crashing_pod(resources, ref, live) or verdict
        return verdict

    await _poll(resources, refs, read_status, options, "timeout waiting for", fail_fast=options.fail_fast)


async def wait_until_gone(resources: Resources, uids: Mapping[ObjectRef, str | None], timing: Timing) -> None:
    async def read_status(ref: ObjectRef) -> Verdict:
        try:
            live = await resources.get(await resources.locate(ref))
        except Failure as failure:
            if failure.cause is Cause.MALFORMED:  # its kind went with its CRD
                return CURRENT
            raise
        if live is None or live["metadata"]["uid"] != uids[ref]:
            return CURRENT
        holders = ", ".join(live["metadata"].get("finalizers", ()))
        return Verdict(Status.TERMINATING, holders and f"held by {holders}")

    await _poll(resources, uids, read_status, timing, "termination timeout", fail_fast=False)


async def _poll(
    resources: Resources,
    refs: Iterable[ObjectRef],
    read_status: Callable[[ObjectRef], Awaitable[Verdict]],
    timing: Timing,
    timeout_heading: str,
    *,
    fail_fast: bool,
) -> None:
    async def update(ref: ObjectRef) -> None:
        try:
            verdicts[ref] = await read_status(ref)
        except Failure as failure:
            verdicts[ref] = Verdict(Status.UNKNOWN, str(failure))

    everything, deadline = list(refs), time.monotonic() + timing.timeout
    while True:
        verdicts = dict.fromkeys(everything, Verdict(Status.UNKNOWN, "Kubernetes did not answer in time"))
        with suppress(TimeoutError):
            async with asyncio.timeout(deadline - time.monotonic() + _ROUND_GRACE_SECONDS):
                await resources.each(update, verdicts)
        pending = {ref: verdict for ref, verdict in verdicts.items() if verdict.status is not Status.CURRENT}
        failed = {ref: verdict for ref, verdict in pending.items() if verdict.status is Status.FAILED}
        if not pending:
            return
        if failed and (fail_fast or failed == pending):
            raise WaitFailed("failed early due to stalled resources", Cause.STALLED, failed)
        if (left := deadline - time.monotonic()) <= 0:
            raise WaitFailed(timeout_heading, Cause.TIMED_OUT, pending)
        await asyncio.sleep(min(timing.interval, left))


async def _crashing_pod(resources: Resources, ref: ObjectRef, owner: Object) -> Verdict | None:
    """Look for a crashing pod. These kinds have no progress deadline, so only their pods show that they are stuck."""
    selector = dig(owner, "spec", "selector")
    narrowed = ",".join(f"{key}={value}" for key, value in (dig(selector, "matchLabels") or {}).items())
    selects = read_selector(selector).matches
    with suppress(Failure):  # without the right to list pods, the wait runs to its timeout
        for pod in await resources.pods(ref, narrowed):
            metadata = pod["metadata"]
            if is_crash_looping(pod) and not metadata.get("deletionTimestamp") and selects(metadata.get("labels", {})):
                return Verdict(Status.FAILED, f"its pod {metadata['name']} is in CrashLoopBackOff")
    return None
