"""Finds each object's path on the cluster, or the reason why it has none."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from gateway.writes.apply.changes import Action, Cause, Change
from gateway.writes.apply.crds import Definition, definitions_in, without_placeholder_bundle
from gateway.writes.apply.failures import Failure, malformed
from gateway.writes.apply.manifests import check_count, check_object
from gateway.writes.apply.objects import CRD, Identity, Object, ObjectRef, apply_order
from gateway.writes.apply.resources import ResourcePath, Resources


@dataclass(frozen=True)
class ApplyTarget:
    position: int
    address: ResourcePath
    desired: Object = field(repr=False)
    definition: Definition | None = field(default=None, repr=False)  # when its CRD is in the same call
    failure: Failure | None = None

    @property
    def ref(self) -> ObjectRef:
        return self.address.ref

    def change(self, action: Action, **details: Any) -> Change:
        return Change(self.ref, self.position, action, **details)

    def failed(self, failure: Failure, *, while_writing: bool = False) -> Change:
        # A lost answer or a 5xx may follow a write that went through. A 429 comes before it.
        is_unknown = while_writing and failure.cause is Cause.UNAVAILABLE and failure.status != 429
        return self.change(Action.UNKNOWN if is_unknown else Action.FAILED, error=str(failure), cause=failure.cause)

    def not_attempted(self, first_failed: ObjectRef) -> Change:
        error = f"{self.ref.subject} was not attempted, because {first_failed.subject} failed"
        return self.change(Action.SKIPPED, error=error, cause=Cause.NOT_ATTEMPTED)


async def check_objects(items: Sequence[Object]) -> None:
    def check() -> None:
        for number, item in enumerate(items, 1):
            check_object(item, f"object {number}")

    check_count(len(items))
    await asyncio.to_thread(check)


async def find_targets(resources: Resources, items: Sequence[Object]) -> list[ApplyTarget]:
    """Locate each checked item, and return the targets in apply order."""
    definitions = definitions_in(items)
    seen: set[Identity] = set()
    outage: Failure | None = None
    targets = []
    for position, item in enumerate(items):
        ref = ObjectRef.of(item)
        definition = definitions.get((ref.api_version, ref.kind))
        if outage:  # asking again for each object could take a timeout each
            targets.append(ApplyTarget(position, ResourcePath(ref, ""), item, failure=outage))
            continue
        try:
            address = await resources.locate(ref, definition.served if definition else None)
            if address.ref.identity in seen:
                raise malformed(address.ref, "is a duplicate: an earlier document has the same object")
        except Failure as failure:
            outage = failure if failure.cause is Cause.UNAVAILABLE and failure.status is None else None
            targets.append(ApplyTarget(position, ResourcePath(ref, ""), item, failure=failure))
        else:
            seen.add(address.ref.identity)
            targets.append(ApplyTarget(position, address, _as_sent(item, address.ref), definition))
    return sorted(targets, key=lambda target: apply_order(target.ref))


def unaddressable(targets: Sequence[ApplyTarget]) -> list[Change]:
    """Return the entries of a call that must write nothing because a target has no path. Empty if all have one."""
    first_failed = next((target.ref for target in targets if target.failure), None)
    if first_failed is None:
        return []
    return [
        target.failed(target.failure) if target.failure else target.not_attempted(first_failed) for target in targets
    ]


def _as_sent(item: Object, ref: ObjectRef) -> Object:
    if not ref.namespace:
        item = item | {"metadata": {key: value for key, value in item["metadata"].items() if key != "namespace"}}
    return without_placeholder_bundle(item) if ref.group_kind == CRD else item
