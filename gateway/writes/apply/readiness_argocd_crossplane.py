"""Decides the readiness of Argo CD's and Crossplane's kinds, which the general rules would pass too early."""

from functools import partial

from gateway.formats.json import as_go_writes
from gateway.model.installation import key_prefix
from gateway.model.kinds import ARGOCD_GROUPS, Kind
from gateway.writes.apply.objects import GroupKind, Object, ObjectRef, dig, maps_in
from gateway.writes.apply.status import CURRENT, Reader, Status, Verdict, condition, current_if, described, holds

_PALETTE_KINDS = {(group, kind.value.kind) for kind in Kind for group in kind.value.groups}
_CROSSPLANE_SPEC_KEYS = ("forProvider", "initProvider", "crossplane", "compositionRef", "compositionSelector")
_CROSSPLANE_CONDITIONS: dict[GroupKind, tuple[str, ...]] = {
    ("apiextensions.crossplane.io", "CompositeResourceDefinition"): ("Established",),
    **{("pkg.crossplane.io", kind): ("Installed", "Healthy") for kind in ("Provider", "Configuration", "Function")},
}


def argocd_or_crossplane_rule(kind: GroupKind, item: Object) -> Reader | None:
    group, name = kind
    if group in ARGOCD_GROUPS:
        return argocd_readers(group).get((group, name))
    if kind in _CROSSPLANE_CONDITIONS:
        return partial(_all_conditions, _CROSSPLANE_CONDITIONS[kind])
    if kind in _PALETTE_KINDS or any(dig(item, "spec", key) is not None for key in _CROSSPLANE_SPEC_KEYS):
        return partial(_all_conditions, ("Synced", "Ready"))
    return None


def argocd_readers(*groups: str) -> dict[GroupKind, Reader]:
    """Build the rules for WaitOptions.readers, for an Argo CD that runs under other API groups."""
    readers = {"Application": _application, "ApplicationSet": _application_set}
    return {(group, kind): reader for group in groups for kind, reader in readers.items()}


def _all_conditions(names: tuple[str, ...], item: Object) -> Verdict:
    """Require each named condition to hold. The result is never Failed, because Crossplane retries for ever."""
    generation = dig(item, "metadata", "generation")
    for name in names:
        if not (found := condition(item, name)):
            return Verdict(Status.IN_PROGRESS, f"it has no {name} condition yet")
        if found.get("observedGeneration", generation) != generation:
            return Verdict(Status.IN_PROGRESS, f"{name} is about an earlier generation")
        if found.get("status") != "True":
            return Verdict(Status.IN_PROGRESS, described(found))
    return CURRENT


def _application(item: Object) -> Verdict:
    conditions = maps_in(item, "status", "conditions")
    errors = [described(found) for found in conditions if str(found.get("type")).endswith("Error")]
    refresh = f"{key_prefix(ObjectRef.of(item).group_kind[0])}/refresh"
    if not _has_compared_spec(item) or dig(item, "metadata", "annotations", refresh):
        return Verdict(Status.IN_PROGRESS, "; ".join(("Argo CD has not compared this spec yet", *errors)))
    if item.get("operation") is not None:
        return Verdict(Status.IN_PROGRESS, "an operation is in progress")
    sync, health = (dig(item, "status", part, "status") for part in ("sync", "health"))
    detail = "; ".join((f"sync is {sync} and health is {health}", *errors))
    gave_up = sync != "Synced" and condition(item, "SyncError")
    if gave_up or (sync, health) == ("Synced", "Degraded"):
        return Verdict(Status.FAILED, detail)
    return current_if((sync, health) == ("Synced", "Healthy") and not errors, detail)


def _has_compared_spec(item: Object) -> bool:
    """Say whether the status is about today's spec. It has no observedGeneration, but repeats the spec it compared."""
    spec, compared = item.get("spec"), dig(item, "status", "sync", "comparedTo")
    keys = ["destination", "ignoreDifferences"]
    if hydrator := dig(spec, "sourceHydrator"):
        hydrated = dig(item, "status", "sourceHydrator", "lastSuccessfulOperation", "sourceHydrator")
        if as_go_writes(hydrator) != as_go_writes(hydrated):
            return False
    else:
        keys.append("sources" if dig(spec, "sources") else "source")
    return bool(compared) and all(as_go_writes(dig(spec, key)) == as_go_writes(dig(compared, key)) for key in keys)


def _application_set(item: Object) -> Verdict:
    """Require the set's Applications to be up to date.

    The result is never Failed: the conditions name no generation, so an error may be about a spec that was just fixed.
    """
    for name in ("ErrorOccurred", "RolloutProgressing"):
        if holds(item, name):
            return Verdict(Status.IN_PROGRESS, described(condition(item, name)))
    return current_if(holds(item, "ResourcesUpToDate"), "its Applications are not up to date")
