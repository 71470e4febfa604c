"""Which apps each set of rights reveals, remembered: matching 10,000 names against a policy takes 25 ms."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from gateway.access.policy import Rights
from gateway.fleet.index import Index
from gateway.model.application import App
from gateway.runtime.yielding import in_chunks

MAX_REMEMBERED = 500_000  # verdicts and listed apps, of all callers together: about 15 MB


@dataclass(slots=True)
class _CallerVisibility:
    # By project: one verdict for all its apps, or one for each app id.
    verdicts: dict[str | None, bool | dict[str, bool]] = field(default_factory=dict)
    listed: list[App] = field(default_factory=list)
    listed_version: int | None = None
    size: int = 0


class VisibilityCache:
    """A Rights object belongs to one plane, and is replaced when that plane's policy changes."""

    def __init__(self, bound: int = MAX_REMEMBERED) -> None:
        self._bound = bound
        self._by_caller: WeakKeyDictionary[Rights, _CallerVisibility] = WeakKeyDictionary()  # oldest first
        self._size = 0  # too high once rights have been let go

    def filter_visible(self, rights: Rights, apps: Iterable[App]) -> list[App]:
        visibility = self._sight(rights)
        verdicts, visible, learnt = visibility.verdicts, [], 0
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
            self._grow(rights, visibility, learnt)
        return visible

    def all(self, rights: Rights, index: Index[App]) -> list[App]:
        """In order. The list is shared: do not change it."""
        if rights.sees_everything:
            return index.ordered()
        visibility = self._sight(rights)
        if visibility.listed_version != index.version:
            before, visibility.listed = visibility.listed, self.filter_visible(rights, index.ordered())
            visibility.listed_version = index.version
            self._grow(rights, visibility, len(visibility.listed) - len(before))
        return visibility.listed

    async def warm(self, rights: Rights, index: Index[App]) -> None:
        """Do the slow first matching in slices, so that `all` need not hold the event loop."""
        if not rights.sees_everything and self._sight(rights).listed_version is None:
            async for chunk in in_chunks(index.ordered()):
                self.filter_visible(rights, chunk)

    def _sight(self, rights: Rights) -> _CallerVisibility:
        return self._by_caller.get(rights) or self._by_caller.setdefault(rights, _CallerVisibility())

    def _grow(self, rights: Rights, visibility: _CallerVisibility, by: int) -> None:
        visibility.size += by
        self._size += by
        if self._size > self._bound:
            self._size = sum(kept.size for kept in self._by_caller.values())
            for oldest in sorted(self._by_caller, key=lambda other: other is rights):
                if self._size <= self._bound * 0.9:
                    break
                self._size -= self._by_caller.pop(oldest).size
