"""Which apps each set of rights reveals, remembered: matching 10,000 names against a policy takes 25 ms."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from gateway.access.policy import Rights
from gateway.fleet.index import Index
from gateway.model.application import App
from gateway.sources.pacing import in_slices

MOST_REMEMBERED = 500_000  # verdicts and listed apps, of all callers together: about 15 MB


@dataclass(slots=True)
class _Sight:
    # By project: one verdict for all its apps, or one for each app id.
    verdicts: dict[str | None, bool | dict[str, bool]] = field(default_factory=dict)
    listed: list[App] = field(default_factory=list)
    listed_version: int | None = None
    size: int = 0


class Sights:
    """A Rights object belongs to one plane, and is replaced when that plane's policy changes."""

    def __init__(self, bound: int = MOST_REMEMBERED) -> None:
        self._bound = bound
        self._sights: WeakKeyDictionary[Rights, _Sight] = WeakKeyDictionary()  # oldest first
        self._size = 0  # too high once rights have been let go

    def among(self, rights: Rights, apps: Iterable[App]) -> list[App]:
        sight = self._sight(rights)
        verdicts, visible, learnt = sight.verdicts, [], 0
        try:
            for app in apps:
                verdict = verdicts.get(app.project)
                if verdict is None:
                    whole = rights.sees_project(app.effective_project)
                    verdict = verdicts[app.project] = {} if whole is None else whole
                    learnt += 1
                if verdict is not True and verdict is not False:
                    by_app, verdict = verdict, verdict.get(app.id)
                    if verdict is None:
                        verdict = rights.allows("applications", "get", app.effective_project, app.namespace, app.name)
                        by_app[app.id] = verdict
                        learnt += 1
                if verdict:
                    visible.append(app)
        finally:
            self._grow(rights, sight, learnt)
        return visible

    def all(self, rights: Rights, index: Index[App]) -> list[App]:
        """In order. The list is shared: do not change it."""
        if rights.sees_everything:
            return index.ordered()
        sight = self._sight(rights)
        if sight.listed_version != index.version:
            before, sight.listed = sight.listed, self.among(rights, index.ordered())
            sight.listed_version = index.version
            self._grow(rights, sight, len(sight.listed) - len(before))
        return sight.listed

    async def learn(self, rights: Rights, index: Index[App]) -> None:
        """Do the slow first matching in slices, so that `all` need not hold the event loop."""
        if not rights.sees_everything and self._sight(rights).listed_version is None:
            async for share in in_slices(index.ordered()):
                self.among(rights, share)

    def _sight(self, rights: Rights) -> _Sight:
        return self._sights.get(rights) or self._sights.setdefault(rights, _Sight())

    def _grow(self, rights: Rights, sight: _Sight, by: int) -> None:
        sight.size += by
        self._size += by
        if self._size > self._bound:
            self._size = sum(kept.size for kept in self._sights.values())
            for oldest in sorted(self._sights, key=lambda other: other is rights):
                if self._size <= self._bound * 0.9:
                    break
                self._size -= self._sights.pop(oldest).size
