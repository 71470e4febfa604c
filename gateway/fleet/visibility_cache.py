"""Remembers which apps each set of rights reveals, because matching 10,000 names against a policy takes 25 ms."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

from gateway.access.policy import Rights
from gateway.fleet.index import Index
from gateway.model.app_set import AppSet
from gateway.model.application import App
from gateway.model.namespaces import Management
from gateway.runtime.yielding import in_chunks

MAX_REMEMBERED = 500_000  # decisions and listed apps, of all callers together: about 15 MB

Item = TypeVar("Item", App, AppSet)


class Managed(NamedTuple, Generic[Item]):
    items: list[Item]
    unknown_reason: str | None = None  # set if objects were left out that Argo CD may or may not manage


def managed_only(rights: Rights, items: list[Item]) -> Managed[Item]:
    """Leave out the objects that Argo CD is not known to manage. If there are none, the same list is returned."""
    rules = rights.namespace_rules
    if rules is None:
        return Managed(items)
    home = rules.home
    states = {rules.management_of(item) for item in items if item.namespace != home}
    if states <= {Management.MANAGED}:
        return Managed(items)
    managed = [item for item in items if rules.management_of(item) is Management.MANAGED]
    return Managed(managed, rules.explain(Management.UNKNOWN) if Management.UNKNOWN in states else None)


@dataclass(slots=True)
class _CallerVisibility:
    # By project: one decision for all its apps, or one for each app id.
    decisions: dict[str | None, bool | dict[str, bool]] = field(default_factory=dict)
    listed: Managed[App] = field(default_factory=lambda: Managed[App]([]))
    listed_version: int | None = None  # of the index, when `listed` was made
    size: int = 0


class VisibilityCache:
    """Entries never go out of date, because a plane's Rights objects are replaced when its rules change."""

    def __init__(self, bound: int = MAX_REMEMBERED) -> None:
        self._bound = bound
        self._by_caller: WeakKeyDictionary[Rights, _CallerVisibility] = WeakKeyDictionary()  # oldest first
        self._size = 0  # an upper bound: it still counts the entries of Rights that were garbage-collected

    def filter_permitted(self, rights: Rights, apps: list[App]) -> list[App]:
        """Return the apps on which the policy grants `get`, whether or not Argo CD manages them."""
        return apps if rights.sees_everything else self._match_policy(rights, apps)

    def all(self, rights: Rights, index: Index[App]) -> Managed[App]:
        """Return the permitted and managed apps, in order. The list is shared, so do not change it."""
        visibility = self._visibility_for(rights)
        if visibility.listed_version != index.version:
            size_before = len(visibility.listed.items)
            visibility.listed = managed_only(rights, self.filter_permitted(rights, index.ordered()))
            visibility.listed_version = index.version
            self._grow(rights, visibility, len(visibility.listed.items) - size_before)
        return visibility.listed

    async def warm(self, rights: Rights, index: Index[App]) -> None:
        """Do the slow first matching in chunks, so that `all` need not hold the event loop."""
        if not rights.sees_everything and self._visibility_for(rights).listed_version is None:
            async for chunk in in_chunks(index.ordered()):
                self._match_policy(rights, chunk)

    def _match_policy(self, rights: Rights, apps: Iterable[App]) -> list[App]:
        visibility = self._visibility_for(rights)
        decisions, permitted, added = visibility.decisions, [], 0
        try:
            for app in apps:
                decision = decisions.get(app.project)
                if decision is None:
                    whole_project = rights.sees_project(app.effective_project)
                    decision = decisions[app.project] = {} if whole_project is None else whole_project
                    added += 1
                if decision is not True and decision is not False:
                    by_app = decision
                    decision = by_app.get(app.id)
                    if decision is None:
                        decision = rights.allows("applications", "get", app.effective_project, app.namespace, app.name)
                        by_app[app.id] = decision
                        added += 1
                if decision:
                    permitted.append(app)
        finally:
            self._grow(rights, visibility, added)
        return permitted

    def _visibility_for(self, rights: Rights) -> _CallerVisibility:
        return self._by_caller.get(rights) or self._by_caller.setdefault(rights, _CallerVisibility())

    def _grow(self, rights: Rights, visibility: _CallerVisibility, by: int) -> None:
        """Count new entries. Past the bound, drop the oldest callers' entries, and this caller's last."""
        visibility.size += by
        self._size += by
        if self._size > self._bound:
            self._size = sum(each.size for each in self._by_caller.values())
            for oldest in sorted(self._by_caller, key=lambda other: other is rights):
                if self._size <= self._bound * 0.9:
                    break
                self._size -= self._by_caller.pop(oldest).size
