"""Judges the sync windows of an app's project, once for all the apps that the same windows cover."""

import time
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from weakref import WeakKeyDictionary

from gateway.errors import InvalidSourceData, SourceUnavailable
from gateway.fleet.blockers.records import Blocker, BlockerKind
from gateway.formats.times import to_timestamp
from gateway.model.application import App, Destination
from gateway.model.global_projects import inherited_projects, read_global_projects
from gateway.model.installation import Installation
from gateway.model.sync_windows import JUST_AFTER, SyncWindow, find_reopening, why_closed

Windows = tuple[SyncWindow, ...]

_SEARCH_AGAIN_AFTER = timedelta(hours=1)  # after a search that gave up


class _ProjectWindows:
    """A project's own and inherited windows. Apps with one destination that match the same patterns share a verdict."""

    def __init__(self, windows: Windows) -> None:
        self._windows = windows
        self._patterns = [
            (position, window.matcher(pattern))
            for position, window in enumerate(windows)
            for pattern in window.applications or ()
            if pattern != "*"
        ]
        self._always_named = sum(1 << at for at, window in enumerate(windows) if "*" in (window.applications or ()))
        self._second = 0
        self._verdicts: dict[tuple[int, Destination], Blocker | None] = {}  # for that second

    def blocker(self, app: App) -> Blocker | None:
        if not self._windows:
            return None
        if (second := int(time.time())) != self._second:
            self._second = second
            self._verdicts = {}
        named = self._always_named  # a bit for each window whose `applications` matches the app's name
        for position, matches in self._patterns:
            if matches(app.name):
                named |= 1 << position
        key = (named, app.destination)
        try:
            return self._verdicts[key]
        except KeyError:
            verdict = self._verdicts[key] = _judge(self._covering(*key), second)
            return verdict

    def _covering(self, named: int, destination: Destination) -> Windows:
        numbered = enumerate(self._windows)
        return tuple(window for at, window in numbered if window.covers_given(bool(named >> at & 1), destination))


_by_project: WeakKeyDictionary[Installation, dict[str, _ProjectWindows]] = WeakKeyDictionary()


def window_blocker(installation: Installation, app: App) -> Blocker | None:
    try:
        windows = _by_project[installation][app.effective_project]
    except KeyError:
        windows = _ProjectWindows(_windows_of(installation, app.effective_project))
        _by_project.setdefault(installation, {})[app.effective_project] = windows
    return windows.blocker(app)


def _windows_of(installation: Installation, name: str) -> Windows:
    if error := read_global_projects(installation.settings.get("globalProjects", "")).error:
        raise InvalidSourceData(f"plane {installation.plane}: {error}")
    if project := installation.projects.get(name):
        projects = (project, *inherited_projects(installation, project))
        return tuple(window for each in projects for window in each.sync_windows)
    if installation.in_cluster:
        return ()
    raise SourceUnavailable(
        f"plane {installation.plane}: the AppProject {name} is not among the files, "
        "so its sync windows are unknown. Add it to --files"
    )


@lru_cache(maxsize=4096)
def _judge(covering: Windows, second: int) -> Blocker | None:
    now = datetime.fromtimestamp(second, UTC) + JUST_AFTER
    reason = why_closed(covering, now, manual=False)
    if reason is None:
        return None
    manual = "Manual syncs are refused too." if why_closed(covering, now, manual=True) else "A manual sync is allowed."
    without_targets = tuple(SyncWindow(each.kind, each.schedule, each.duration, each.time_zone) for each in covering)
    until = _search_for(without_targets).reopening(now)
    message = f"T{reason[1:]}. {manual}"
    return Blocker(BlockerKind.SYNC_WINDOW, message, to_timestamp(until) if until else None)


class _ReopeningSearch:
    """Keeps the result of a search for as long as it holds, since one may follow many starts and ends."""

    def __init__(self, windows: Windows) -> None:
        self._windows = windows
        self._found: datetime | None = None
        self._valid_from = self._valid_until = datetime.min.replace(tzinfo=UTC)

    def reopening(self, now: datetime) -> datetime | None:
        if not self._valid_from <= now < self._valid_until:
            self._found, closed_until = find_reopening(self._windows, now)
            search_again_at = now + _SEARCH_AGAIN_AFTER
            self._valid_from = now
            self._valid_until = self._found or min(closed_until or search_again_at, search_again_at)
        return self._found


_search_for = lru_cache(maxsize=4096)(_ReopeningSearch)
