"""Follows the fields of an app that depend on other objects or on the time, such as `blockers` and `parent`."""

import asyncio
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime

from gateway.errors import GatewayError
from gateway.fleet.blockers import blockers_of, rollout_of
from gateway.fleet.links import page_url
from gateway.fleet.parents import listed_app_keys
from gateway.fleet.plane import Plane, RecordChange
from gateway.fleet.view import FleetView
from gateway.model.app_set import AppSet
from gateway.model.application import App
from gateway.model.sync_windows import JUST_AFTER

# Gives what a client sees of one field, in a form that can be compared.
RelatedField = Callable[[FleetView, App], object]


def _summary(app: App | None) -> object:
    return app and (app.id, app.sync, app.health)


RELATED_FIELDS: Mapping[str, RelatedField] = {
    "blockers": blockers_of,
    "rollout": rollout_of,
    "environment": FleetView.environment,
    "parent": lambda view, app: _summary(view.parent(app)),
    "children": lambda view, app: [_summary(child) for child in view.child_apps(app)],
    "url": lambda view, app: page_url(app, view.installation_for(app)),
}


def related_state(fields: Sequence[RelatedField], view: FleetView, app: App) -> tuple[object, ...]:
    """Read the fields through the caller's view, so that a change that the caller cannot see makes no event."""
    state: list[object] = []
    for field in fields:
        try:
            state.append(field(view, app) or None)
        except GatewayError as error:
            state.append(type(error))
    return tuple(state) if any(state) else ()


def parents_and_children(plane: Plane, change: RecordChange) -> list[App]:
    """Find the apps that list a changed app among their resources, and those that it lists or used to list."""
    app: App = change.new or change.old
    parents = plane.app_index.find("lists_app", (app.namespace, app.name))
    keys = {key for version in change if version for key in listed_app_keys(version)}
    return [*parents, *filter(None, map(plane.apps.get, keys))]


def apps_in_rollout(plane: Plane, old: AppSet | None, new: AppSet | None) -> list[App]:
    """Find the apps whose `rollout` or `blockers` may differ after a change to their set."""
    app_set = new or old
    before = old.rollout if old else None
    after = new.rollout if new else None
    if app_set is None or before == after:
        return []
    apps = list(plane.app_index.find("app_set", app_set.name))
    if before and after and (before.current_step, before.full_steps) == (after.current_step, after.full_steps):
        return [app for app in apps if before.apps.get(app.name) != after.apps.get(app.name)]
    return apps


class WindowTimer:
    """Calls back when a sync window next opens or closes, since no object changes then."""

    def __init__(self, callback: Callable[[], None]) -> None:
        self._callback = callback
        self._handle: asyncio.TimerHandle | None = None

    def restart(self, planes: Iterable[Plane]) -> None:
        self.cancel()
        now = datetime.now(UTC)
        projects = [project for plane in planes for project in plane.installation.projects.values()]
        changes = []
        for timing in {window.timing for project in projects for window in project.sync_windows}:
            with suppress(ValueError):  # An invalid window blocks at all times.
                changes.append(timing.next_change(now))
        if first := min(filter(None, changes), default=None):
            delay = (first + 50 * JUST_AFTER - now).total_seconds()  # The margin covers a timer that fires early.
            self._handle = asyncio.get_running_loop().call_later(delay, self._callback)

    def cancel(self) -> None:
        if self._handle:
            self._handle.cancel()
