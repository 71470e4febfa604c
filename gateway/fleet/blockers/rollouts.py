"""An app's place in its set's RollingSync, and what holds it there. Nothing here names or counts other apps."""

import re

import msgspec

from gateway.errors import SourceUnavailable
from gateway.fleet.blockers.records import Blocker, BlockerKind
from gateway.fleet.view import FleetView, ObjectLocator
from gateway.model.application import App
from gateway.model.rollout import Rollout, RolloutStep

_OBJECT_NAME = re.compile(r"[a-z0-9](?:[a-z0-9.-]*[a-z0-9])?")


def rollout_with(view: FleetView, app: App) -> Rollout | None:
    """Return the rollout of the app's set, if the set's controller lists the app in it."""
    owner = view.owner(app)
    if owner is None and app.app_set_name and not app.automated and not view.installation_for(app).in_cluster:
        raise SourceUnavailable(f"plane {app.plane}: the ApplicationSet {app.app_set_name} is not among the files")
    rollout = owner.rollout if owner else None
    return rollout if rollout and app.name in rollout.apps else None


def rollout_of(view: FleetView, app: App) -> RolloutStep | None:
    """Return the app's place, without its message if that names an app of the set that the caller may not see."""
    rollout = rollout_with(view, app)
    if rollout is None:
        return None
    place = rollout.apps[app.name]
    if view.rights(app.plane):
        for name in _OBJECT_NAME.findall(place.message or ""):
            if name in rollout.apps and not view.app(ObjectLocator(name, app.namespace, app.plane)):
                return msgspec.structs.replace(place, message=None)
    return place


def step_blocker(rollout: Rollout, place: RolloutStep) -> Blocker | None:
    if place.step is None:
        message = "No step of its ApplicationSet's RollingSync selects it, so the set never syncs it."
    elif place.status != "Waiting":
        return None
    elif rollout.current_step and rollout.current_step < place.step:
        message = f"It is in step {place.step} of a RollingSync, and step {rollout.current_step} is not yet Healthy."
    elif place.step in rollout.full_steps:
        message = f"Step {place.step} of its RollingSync is updating as many apps as maxUpdate allows."
    else:
        return None
    return Blocker(BlockerKind.ROLLOUT_STEP, message)
