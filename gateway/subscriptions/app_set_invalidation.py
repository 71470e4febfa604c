"""Finds the apps affected by a change to an ApplicationSet's parameters."""

import asyncio
import logging
from collections.abc import Callable, Sequence

import msgspec

from gateway.app_sets import Evaluation
from gateway.errors import GatewayError
from gateway.fleet.plane import Plane
from gateway.joins.joins import Joins
from gateway.model.app_set import AppSet
from gateway.model.application import App
from gateway.model.kinds import Key
from gateway.runtime.tasks import BackgroundTasks
from gateway.runtime.yielding import LoopYielder
from gateway.values.packing import PackedValues

log = logging.getLogger(__name__)


def _outcome(evaluation: Evaluation, app: App) -> object:
    """Return the app's parameters, or the type of their error, in a form that can be compared."""
    values = evaluation.values_for(app)
    if isinstance(values, GatewayError):
        return type(values)
    return msgspec.json.encode(values, order="sorted", enc_hook=PackedValues.unpack)


class ParameterChanges:
    """Follows one plane. Each set is evaluated in a task of its own, so that a dead remote delays no other set."""

    def __init__(
        self,
        plane: Plane,
        new_joins: Callable[[], Joins],
        tasks: BackgroundTasks,
        publish: Callable[[Sequence[App]], None],
        publish_parameters: Callable[[Sequence[App], AppSet, Evaluation], None],
    ) -> None:
        self._plane, self._new_joins = plane, new_joins
        self._background = tasks
        self._publish, self._publish_parameters = publish, publish_parameters
        self._evaluations: dict[Key, Evaluation] = {}
        self._at_start = dict(plane.app_sets)  # the sets that have not been evaluated yet, as they first were
        self._tasks: dict[Key, asyncio.Task[None]] = {}
        self._due: set[Key] = set()
        self._yielder = LoopYielder()

    def close(self) -> None:
        for task in self._tasks.values():
            task.cancel()

    def check_all(self) -> None:
        """Evaluate again each set whose cached evaluation is missing, or is not the one last compared."""
        joins = self._new_joins()
        for key, app_set in self._plane.app_sets.items():
            known = joins.known_evaluation(app_set)
            if known is None or known is not self._evaluations.setdefault(key, known):
                self._check(key)

    def set_changed(self, old: AppSet | None, new: AppSet | None) -> None:
        changed = new or old
        if not changed or (old and new and (old.uid, old.spec) == (new.uid, new.spec)):
            return
        key = (changed.namespace, changed.name)
        can_compare = old and new and old.uid == new.uid and key in self._evaluations
        if not can_compare:
            self._evaluations.pop(key, None)
            self._at_start.pop(key, None)
            if task := self._tasks.pop(key, None):
                task.cancel()
            self._publish([app for app_set in (old, new) if app_set for app in self._children(app_set)])
        self._check(key)

    def _children(self, app_set: AppSet) -> list[App]:
        return list(filter(app_set.owns, self._plane.app_index.find("app_set", app_set.name)))

    def _check(self, key: Key) -> None:
        self._due.add(key)
        if key not in self._tasks:
            self._tasks[key] = self._background.start("comparing parameters", self._compare_while_due(key))

    async def _compare_while_due(self, key: Key) -> None:
        while key in self._due:
            self._due.remove(key)
            try:
                await self._compare(key)
            except Exception:
                log.exception("comparing an ApplicationSet's parameters failed")
                if app_set := self._plane.app_sets.get(key):
                    self._publish(self._children(app_set))  # any of them may have changed
        del self._tasks[key]

    async def _compare(self, key: Key) -> None:
        await self._yielder.yield_if_due()
        app_set = self._plane.app_sets.get(key)
        if app_set is None:
            return
        now = await self._new_joins().evaluation(app_set)
        before = self._evaluations.get(key)
        self._evaluations[key] = now
        first = self._at_start.pop(key, app_set)
        if before is None and first.spec != app_set.spec:  # it changed before there was anything to compare with
            self._publish(self._children(app_set))
        if before is None or before is now:
            return
        changed = []
        for app in self._children(app_set):
            if _outcome(before, app) != _outcome(now, app):
                changed.append(app)
            await self._yielder.yield_if_due()
        if changed:
            self._publish_parameters(changed, app_set, now)
