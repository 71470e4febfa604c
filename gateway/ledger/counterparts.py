"""Reads an app's Palette counterpart from the fleet, and compares it with the recorded one. It does no I/O.

A `PALETTE_CHANGED` event has the paths `palette.id`, `palette.ready`, `palette.synced`, `palette.profile.name`,
`palette.profile.version` and `palette.profile.observedVersion`. `gitOpsAppsAt` has `paletteReady` too. If an app moved
from a project that you may not see, the counterpart that it had there is masked.

Situation                                                The answer
=======================================================  =============================================================
Before the ledger first watched Palette, as before an    `paletteReady` is null. Events are incomplete if `kind` names
  upgrade from 0.1.0                                       `PALETTE_CHANGED`, or if there is no `kind` and you see a
                                                           Palette Application on the plane
A counterpart changed while no gateway watched           The difference is one event. The time up to it is a gap, in
                                                           which `paletteReady` is null
A condition changed and came back in such a time         There is no event, but its `lastTransitionTime` shows it, and
                                                           that time is a gap
A counterpart went from one profile that has no Profile  Nothing shows it
  resource to another
A counterpart came and went, or a profile changed and    Nothing shows it
  came back, in such a time

Replicas that share a ledger record a change once, if their clocks and watches differ by less than the time between two
changes.
"""

from typing import NamedTuple

from msgspec.structs import replace

from gateway.errors import GatewayError
from gateway.fleet.palette.references import resolve_target
from gateway.fleet.plane import Plane
from gateway.ledger.marks import seconds_or_none
from gateway.ledger.stored import PaletteDetail, StoredChange, StoredCounterpart, StoredProfile
from gateway.model.application import App
from gateway.model.kinds import Kind
from gateway.model.palette import PaletteApp, find_condition

NO_COUNTERPART = StoredCounterpart()


class CounterpartObservation(NamedTuple):
    namespace: str  # this, the name and the uid are the Argo CD app's
    name: str
    uid: str
    counterpart: StoredCounterpart
    seen_at: float
    follows_gap: bool = False  # changes before it may have been missed
    is_confirmed: bool = False  # it has lasted, so it counts even if it looks older than what is recorded
    is_first: bool = False  # the app has not been watched before, so its counterpart is no change

    @classmethod
    def of(cls, plane: Plane, app: App, item: PaletteApp | None, seen_at: float) -> "CounterpartObservation":
        return cls(app.namespace, app.name, app.uid or "", _counterpart(plane, item), seen_at)


def _counterpart(plane: Plane, item: PaletteApp | None) -> StoredCounterpart:
    if item is None:
        return NO_COUNTERPART
    times = _changed_at(item, "Ready"), _changed_at(item, "Synced")
    return StoredCounterpart(item.id, item.ready, item.synced, _profile(plane, item), *times)


def _changed_at(item: PaletteApp, type: str) -> int | None:
    condition = find_condition(item.conditions, type)
    return seconds_or_none(condition.changed_at) if condition else None


def _profile(plane: Plane, item: PaletteApp) -> StoredProfile | None:
    try:
        profile = resolve_target(plane, item, Kind.PALETTE_PROFILE)
    except GatewayError:
        return None
    return StoredProfile(profile.name, profile.version, profile.observed_version) if profile else StoredProfile()


def with_known_profile(after: StoredCounterpart, before: StoredCounterpart) -> StoredCounterpart:
    """Keep the last known profile while it cannot be resolved, so that a change in that time is found afterwards."""
    return replace(after, profile=before.profile) if after.profile is None and after.id == before.id else after


def changes_between(before: StoredCounterpart, after: StoredCounterpart) -> list[StoredChange]:
    """List the fields that differ, under their paths in GitOpsApp. A profile that is not known is not compared."""
    fields = [
        StoredChange("palette.id", before.id, after.id),
        StoredChange("palette.ready", before.ready, after.ready),
        StoredChange("palette.synced", before.synced, after.synced),
    ]
    if (old := before.profile) and (new := after.profile):
        fields += [
            StoredChange("palette.profile.name", old.name, new.name),
            StoredChange("palette.profile.version", old.version, new.version),
            StoredChange("palette.profile.observedVersion", old.observed_version, new.observed_version),
        ]
    return [field for field in fields if field.before != field.after]


def _condition_times(before: StoredCounterpart, after: StoredCounterpart) -> list[tuple[int | None, int | None]]:
    return [(before.ready_changed_at, after.ready_changed_at), (before.synced_changed_at, after.synced_changed_at)]


def looks_older(observation: CounterpartObservation, recorded: PaletteDetail) -> bool:
    """Tell whether another replica has already recorded a later state than this one."""
    before, after = recorded.counterpart, observation.counterpart
    has_older_condition = any(old and new and new < old for old, new in _condition_times(before, after))
    return observation.seen_at < recorded.seen_at or (before.id == after.id and has_older_condition)


def last_transition(before: StoredCounterpart, after: StoredCounterpart) -> int | None:
    """Return the latest time of a condition that Crossplane has set again between the two states."""
    return max((new for old, new in _condition_times(before, after) if new and new != old), default=None)


def time_of(changes: list[StoredChange], after: StoredCounterpart, not_before: int, seen_at: int) -> int:
    """Date changes by their conditions. If one has no plausible time of its own, use the time that it was seen."""
    own_times = {"palette.ready": after.ready_changed_at, "palette.synced": after.synced_changed_at}
    times = [own_times.get(change.path) or 0 for change in changes]
    is_plausible = bool(times) and all(time and not_before <= time <= seen_at for time in times)
    return max(times) if is_plausible else max(seen_at, not_before)
