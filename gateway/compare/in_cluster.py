"""Holds the objects that differ between two states to what Argo CD has found in the cluster."""

from gateway.compare.comparison import Comparison
from gateway.compare.objects import ObjectChange
from gateway.compare.results import Compared


def as_in_cluster(comparison: Comparison, result: Compared[list[ObjectChange]]) -> Compared[list[ObjectChange]]:
    """Leave out the changes that are applied already, and say if objects differ in ways that no file shows."""
    if result.value is None:
        return result
    changes = result.value
    if (left := comparison.left_to_apply) is not None:
        changes = [each for each in changes if each.hook_type or (each.kind, each.name) in left]
    listed = {(each.kind, name) for each in changes for name in (each.name, each.previous_name)}
    reasons = []
    if comparison.moves_app and not comparison.moves_objects:
        reasons.append("the destination differs, so every object is made anew there")
    if unlisted := [" ".join(key) for key in comparison.out_of_sync if key not in listed]:
        more = f" and {len(unlisted) - 1:,} more" if unlisted[1:] else ""
        cause = "as after an edit by hand, which `live.drift` shows"
        reasons.append(f"Argo CD reports {unlisted[0]}{more} as OutOfSync for another cause, {cause}")
    modified = (each for each in changes if each.fields and not each.hook_type)
    if done := next((each for each in modified if (each.kind, each.name) in comparison.synced), None):
        cause = "it ignores the difference, or the object was edited by hand"
        reasons.append(f"Argo CD reports {done.kind} {done.name} as Synced already: {cause}")
    if not reasons:
        return Compared(changes, result.reasons, result.error)
    return Compared(changes or None, (*result.reasons, *reasons), result.error)
