"""How far an ApplicationSet's RollingSync has got, as its controller reports."""

import re
import sys
from collections import Counter
from collections.abc import Sequence

import msgspec

from gateway.formats.times import Timestamp, read_timestamp
from gateway.model.metadata import Record, WireStruct, intern_or_none, read_message

_PERCENTAGE = re.compile(r"([0-9]{1,9})%")


class RawApplicationStatus(WireStruct):
    application: str = ""
    status: str = ""
    step: str | int = ""
    message: str | None = None
    last_transition_time: str | None = None
    target_revisions: list[str] | None = None


class _RawStep(WireStruct):
    max_update: int | str | None = None


class _RawRollingSync(WireStruct):
    steps: list[_RawStep] | None = None


class _RawStrategy(WireStruct):
    rolling_sync: _RawRollingSync | None = None


class RolloutStep(Record, frozen=True):
    """One app's place in the rollout."""

    step: int | None
    status: str
    message: str | None
    changed_at: Timestamp | None
    target_revisions: tuple[str, ...]


class Rollout(Record, frozen=True):
    apps: dict[str, RolloutStep]  # by name
    current_step: int | None  # the first with an app that is not Healthy; later steps wait for it
    full_steps: frozenset[int]  # those that are updating as many apps as their maxUpdate allows

    def __hash__(self) -> int:
        """Leave out the apps, since a dict has no hash."""
        return hash(self.current_step)


def read_rollout(strategy: object, statuses: Sequence[RawApplicationStatus]) -> Rollout:
    apps = {raw.application: _read_step(raw) for raw in statuses}
    # For maxUpdate, the controller counts an app that no step selects as part of the first step.
    sizes = Counter(app.step or 1 for app in apps.values())
    updating = Counter(app.step or 1 for app in apps.values() if app.status in ("Pending", "Progressing"))
    rolling_sync = msgspec.convert(strategy, _RawStrategy).rolling_sync or _RawRollingSync()
    full_steps = frozenset(
        number
        for number, step in enumerate(rolling_sync.steps or (), 1)
        if step.max_update is not None and updating[number] >= _update_limit(step.max_update, sizes[number])
    )
    current_step = min((app.step for app in apps.values() if app.step and app.status != "Healthy"), default=None)
    return Rollout(apps, current_step, full_steps)


def _read_step(raw: RawApplicationStatus) -> RolloutStep:
    step = str(raw.step)  # "-1" or "0" for an app that no step takes
    return RolloutStep(
        (int(step) or None) if step.isdecimal() and len(step) < 10 else None,
        sys.intern(raw.status),
        intern_or_none(read_message(raw.message)),
        intern_or_none(read_timestamp(raw.last_transition_time)),
        tuple(map(sys.intern, raw.target_revisions or ())),
    )


def _update_limit(max_update: int | str, size: int) -> int:
    """Follow the controller, which rounds a share down, and lets one app update for any text but `0%`."""
    if isinstance(max_update, int):
        return max_update
    if max_update == "0%":
        return 0
    share = _PERCENTAGE.fullmatch(max_update)
    return max(1, int(share[1]) * size // 100) if share else 1
