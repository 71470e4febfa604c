"""Judges the sync windows of an app's project, once for all the apps that the same windows cover."""

import time
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from weakref import WeakKeyDictionary

from gateway.fleet.blockers.records import Blocker, BlockerKind
from gateway.formats.times import to_timestamp
from gateway.model.application import App
from gateway.model.global_projects import inherited_projects
from gateway.model.installation import Installation, Project
from gateway.model.sync_windows import JUST_AFTER, SyncWindow, find_reopening, why_closed

Windows = tuple[SyncWindow, ...]

_SEARCH_AGAIN_AFTER = timedelta(hours=1)  # after a search that gave up
_windows_by_project: WeakKeyDictionary[Installation, dict[str, Windows]] = WeakKeyDictionary()


def window_blocker(installation: Installation, project: Project, app: App) -> Blocker | None:
    windows = _windows_of(installation, project)
    covering = tuple([window for window in windows if window.covers(app.name, app.destination)])
    return _judge(covering, int(time.time())) if covering else None


def _windows_of(installation: Installation, project: Project) -> Windows:
    known = _windows_by_project.setdefault(installation, {})
    if project.name not in known:
        projects = (project, *inherited_projects(installation, project))
        known[project.name] = tuple(window for each in projects for window in each.sync_windows)
    return known[project.name]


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
