"""The `wait` command. It asks again each second and keeps no connection, so it has nothing to lose when one breaks."""

import time
from datetime import timedelta

from gateway.cli.terminal.client import Client, Json, ReplyError, errors_of, field_of, planes_of, read
from gateway.cli.terminal.failures import AppFailed, CommandError, TimedOut, Unavailable, Unreachable
from gateway.cli.terminal.names import AppName, no_such_app
from gateway.cli.terminal.output import note, print_lines
from gateway.cli.terminal.readiness import DOCUMENT, SETTLING_TIME, App, Readiness, State, assess
from gateway.cli.terminal.times import short_duration

_POLL_SECONDS = 1
# One request gets at least the first of these, even past the deadline, and is given up for lost after the second.
_SHORTEST_REQUEST_SECONDS = 10
_LONGEST_REQUEST_SECONDS = 45
_PASSING_ERRORS = ("SOURCE_UNAVAILABLE", "LIMIT_EXCEEDED")


class _Watcher:
    def __init__(self, client: Client, name: AppName, commit: str | None) -> None:
        self._client, self._name, self._commit = client, name, commit
        self._has_connected = False

    def look(self, seconds: float) -> Readiness:
        """Ask for the app and assess it. Raises for a failure that asking again will not cure."""
        variables = {**self._name._asdict(), "commit": self._commit or "", "withCommit": bool(self._commit)}
        try:
            reply = self._client.connection.execute(DOCUMENT, variables, seconds)
        except Unavailable as error:
            if isinstance(error, Unreachable) and not self._has_connected:
                raise  # The URL is more likely wrong than the gateway down.
            self._has_connected = True
            return Readiness(State.WAITING, error.message)
        self._has_connected = True
        return self._assess(reply)

    def _assess(self, reply: Json) -> Readiness:
        found = field_of(reply, "gitOpsApp")
        # An error with no path is about another plane or another app, unless the whole request failed.
        errors = [error for error in errors_of(reply) if not found or error.path]
        # A force push can remove the last deploy's commit for good, and the compared revision is what decides.
        errors = [error for error in errors if error.path != ["gitOpsApp", "deployedHasCommit"]]
        errors = [error for error in errors if not self._is_about_parent(error)]
        for error in errors:
            if error.extensions.code not in _PASSING_ERRORS or "data" not in reply:
                raise CommandError(error.message)
        if errors and self._client.connection.is_snapshot:
            raise CommandError(errors[0].message)
        if errors:
            return Readiness(State.WAITING, errors[0].message)
        if not found:
            for plane in planes_of(reply):
                if plane.stale and self._name.plane in (None, plane.name):
                    return Readiness(State.WAITING, f"it was not found, but plane {plane.name} is stale")
            raise no_such_app(self._client, self._name)
        app = read(found, App)
        partly_applied = {"id": app.id} in field_of(reply, "partlyApplied")["nodes"]
        return assess(app, self._commit, partly_applied=partly_applied)

    def _is_about_parent(self, error: ReplyError) -> bool:
        """Turn an error about the parent into a warning, since a caller need not be able to read its repository."""
        path = error.path or []
        if path[:2] != ["gitOpsApp", "parent"]:
            return False
        if path[-1] == "comparedHasCommit":
            self._client.add_warning(f"whether its parent has the commit was not known: {error.message}")
        return True


def wait_for_app(client: Client, name: AppName, commit: str | None, timeout: timedelta) -> None:
    """Return once the app is ready. Raises AppFailed, TimedOut, NoSuchApp or CommandError otherwise."""
    watcher = _Watcher(client, name, commit)
    is_snapshot = client.connection.is_snapshot
    started = held_since = first_answer_at = time.monotonic()
    deadline = started + timeout.total_seconds()
    previous = None
    while True:
        remaining = deadline - time.monotonic()
        readiness = watcher.look(min(max(remaining, _SHORTEST_REQUEST_SECONDS), _LONGEST_REQUEST_SECONDS))
        now = time.monotonic()
        if previous is None:
            first_answer_at = now
        if previous is None or readiness.state is not previous.state:
            held_since = now
        has_settled = is_snapshot or not readiness.is_provisional or now - held_since >= SETTLING_TIME.total_seconds()
        if readiness.state is State.READY and has_settled:
            print_lines([f"{name} is {readiness.reason}"])
            return
        if readiness.state is State.FAILED and has_settled:
            raise AppFailed(f"{name}: {readiness.reason}")

        reason = (
            readiness.reason if readiness.state is State.WAITING else f"checking that this lasts: {readiness.reason}"
        )
        if is_snapshot:
            raise TimedOut(f"{name} is not ready, and --files and --demo never change: {reason}")
        # A result that came in time may settle past the deadline, so that `--timeout 0` works just after a sync.
        is_settling = readiness.state is not State.WAITING and held_since <= max(deadline, first_answer_at)
        if now >= deadline and not is_settling:
            raise TimedOut(f"{name} is not ready after {short_duration(timeout.total_seconds())}: {reason}")
        if readiness != previous:
            note(f"[{short_duration(now - started)}] Waiting for {name}: {reason}")
        previous = readiness
        client.connection.pause(_POLL_SECONDS if is_settling else min(_POLL_SECONDS, deadline - now))
