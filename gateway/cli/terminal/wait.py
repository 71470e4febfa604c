"""The `wait` command. It asks again each second and keeps no connection, so it has nothing to lose when one breaks."""

import time
from datetime import timedelta

from gateway.cli.terminal.awaited import Awaited, Look, Seen, waiting
from gateway.cli.terminal.client import Client
from gateway.cli.terminal.deploys import short_revision
from gateway.cli.terminal.failures import AppFailed, TimedOut, Unavailable, Unreachable
from gateway.cli.terminal.output import note, print_lines
from gateway.cli.terminal.times import short_duration

_POLL_SECONDS = 1
_SETTLING_SECONDS = 5  # A provisional state must last this long.
# One request gets at least the first of these, even past the deadline, and is given up for lost after the second.
_SHORTEST_REQUEST_SECONDS = 10
_LONGEST_REQUEST_SECONDS = 45
_MOST_APPS_NAMED = 10


class _Watcher:
    """Keeps the latest look, and since when each app has been in its state."""

    def __init__(self, awaited: Awaited, *, is_snapshot: bool) -> None:
        self._awaited, self._is_snapshot = awaited, is_snapshot
        self._has_connected = False
        self.seen: Look = {}
        self.held_since: dict[str, float] = {}
        self.looked_at = 0.0

    def look(self, seconds: float) -> None:
        try:
            seen = self._awaited.look(seconds)
        except Unavailable as error:
            if isinstance(error, Unreachable) and not self._has_connected:
                raise  # The URL is more likely wrong than the gateway down.
            seen = {"the gateway": waiting(error.message)}
        self._has_connected = True
        self.looked_at = time.monotonic()
        for name, each in seen.items():
            if name not in self.seen or self.seen[name].readiness.state != each.readiness.state:
                self.held_since[name] = self.looked_at
        self.seen = seen

    def is_decided(self, name: str) -> bool:
        readiness = self.seen[name].readiness
        has_lasted = self.looked_at - self.held_since[name] >= _SETTLING_SECONDS
        return readiness.state != "WAITING" and (self._is_snapshot or not readiness.provisional or has_lasted)

    def failures(self) -> dict[str, str]:
        failed = (name for name, each in self.seen.items() if each.readiness.state == "FAILED")
        return {name: _reason(self.seen[name]) for name in failed if self.is_decided(name)}

    def undecided(self) -> dict[str, str]:
        """Return why each app is still waited for."""
        return {name: _why_undecided(each) for name, each in self.seen.items() if not self.is_decided(name)}

    def is_settling(self, deadline: float) -> bool:
        """Tell whether a result came in time, and only has to last. So `--timeout 0` works just after a sync."""
        states = {name: self.seen[name].readiness.state for name in self.undecided()}
        in_time = [state for name, state in states.items() if state != "WAITING" and self.held_since[name] <= deadline]
        return "FAILED" in in_time or len(in_time) == len(states)


def wait_for_apps(client: Client, awaited: Awaited, commit: str | None, timeout: timedelta) -> None:
    """Return once every app is ready. Raises AppFailed, TimedOut, NoSuchApp or CommandError otherwise."""
    is_snapshot = client.connection.is_snapshot
    watcher = _Watcher(awaited, is_snapshot=is_snapshot)
    started = time.monotonic()
    deadline = started + timeout.total_seconds()
    first_answer_at = None
    said: dict[str, str] = {}
    while True:
        watcher.look(min(max(deadline - time.monotonic(), _SHORTEST_REQUEST_SECONDS), _LONGEST_REQUEST_SECONDS))
        now = watcher.looked_at
        first_answer_at = first_answer_at or now
        if failures := watcher.failures():
            raise AppFailed(_listed(failures, ""))
        undecided = watcher.undecided()
        if not undecided:
            print_lines(_describe_ready(watcher.seen, commit))
            if warnings := {name: text for name, each in watcher.seen.items() if (text := each.readiness.warning)}:
                client.add_warning(_listed(warnings, ""))
            return

        is_settling = watcher.is_settling(max(deadline, first_answer_at))
        if is_snapshot or (now >= deadline and not is_settling):
            if absence := next(filter(None, (each.absence for each in watcher.seen.values())), None):
                raise absence
            when = (
                ", and --files and --demo never change"
                if is_snapshot
                else f" after {short_duration(timeout.total_seconds())}"
            )
            raise TimedOut(_listed(undecided, f" is not ready{when}"))
        _say_what_is_new(undecided, said, now - started)
        said = undecided
        client.connection.pause(_POLL_SECONDS if is_settling else min(_POLL_SECONDS, deadline - now))


def _reason(seen: Seen) -> str:
    return seen.readiness.reason or f"Synced and Healthy at {short_revision(seen.revision)}"


def _why_undecided(seen: Seen) -> str:
    return _reason(seen) if seen.readiness.state == "WAITING" else f"checking that this lasts: {_reason(seen)}"


def _say_what_is_new(reasons: dict[str, str], said: dict[str, str], seconds: float) -> None:
    new = [name for name, reason in reasons.items() if said.get(name) != reason]
    for name in new[:_MOST_APPS_NAMED]:
        note(f"[{short_duration(seconds)}] Waiting for {name}: {reasons[name]}")
    if new[_MOST_APPS_NAMED:]:
        note(f"[{short_duration(seconds)}] Waiting for {len(reasons):,} apps in all")


def _listed(reasons: dict[str, str], verb: str) -> str:
    parts = [f"{name}{verb}: {reason}" for name, reason in reasons.items()]
    if parts[_MOST_APPS_NAMED:]:
        parts[_MOST_APPS_NAMED:] = [f"and {len(parts) - _MOST_APPS_NAMED:,} more"]
    return "; ".join(parts)


def _describe_ready(seen: Look, commit: str | None) -> list[str]:
    if not seen:
        return [f"{short_revision(commit)} changes no app that follows it and that you may see"]
    with_commit = f", with all that {short_revision(commit)} changes in it" if commit else ""
    return [f"{name} is {_reason(each)}{with_commit}" for name, each in seen.items()]
