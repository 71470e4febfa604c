"""Follows one commit to apps: through the files that each reads, and through whatever declares its Application."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress

from gateway.compare.comparer import Comparer
from gateway.compare.declared.declarers import Declarers
from gateway.compare.objects import ObjectChange
from gateway.compare.progress.commits import CommitReader
from gateway.compare.progress.edits import Edit, Readers, find_edit, lacks_earlier_edits, lacks_earlier_edits_of
from gateway.compare.progress.in_bases import progress_in_bases
from gateway.compare.progress.in_sets import SetEdit, find_set_edit
from gateway.compare.progress.in_sources import progress_in_sources
from gateway.compare.progress.in_spec import progress_in_spec
from gateway.compare.progress.records import UNAFFECTED, AppProgress, CommitState, Progress, combined, short
from gateway.compare.progress.untouched import AppInputs, untouched_apps
from gateway.errors import Forbidden, GatewayError, NotFound, SourceUnavailable
from gateway.fleet.view import ObjectLocator
from gateway.joins.joins import Joins
from gateway.model.app_set import AppSet
from gateway.model.application import App
from gateway.model.resources import ObjectKey
from gateway.runtime.batches import Batches
from gateway.runtime.yielding import in_chunks

MAX_ANCESTORS = 10
_APPS_AT_ONCE = 500  # They all take a step in one turn of the event loop, and share git's processes.


class CommitTracker:
    """Follows a commit for one caller. It keeps what it has read, so use one for an operation."""

    def __init__(
        self,
        joins: Joins,
        comparer: Comparer,
        batches: Batches,
        commit: str,
        is_wanted: Callable[[str], bool],
    ) -> None:
        self._readers = Readers(joins, comparer, CommitReader(joins.git, batches, commit), batches, is_wanted)
        self._view, self._batches = joins.view, batches
        self._apps: dict[str, App] = {}
        self._edited_objects: dict[Edit, dict[ObjectKey, ObjectChange]] = {}
        self._declarers = Declarers(joins, batches)
        self._untouched: set[str] = set()  # the ids of apps whose own inputs the commit is known to leave alone

    async def progress(self, app: App) -> Progress:
        """Return how far the commit has come. Raises NotFound if no repository behind the app has the commit."""
        parts = await self._parts(app, None, (app.id,))
        if not parts:
            raise NotFound(f"none of its repositories has the commit {short(self._readers.commits.commit)}")
        return combined(parts)

    async def why_earlier_edits_are_due(self, app: App) -> str | None:
        """Say which commits before this one have yet to reach the app, as after a push of several."""
        edit = await self._edit(app)
        if edit and await lacks_earlier_edits(edit):
            return f"Argo CD compared it at {short(app.revision)}, and has yet to see earlier commits that edit it"
        with suppress(Forbidden, SourceUnavailable):  # The commit's progress has this as its doubt.
            parent = None if app.app_set_name else self._view.parent(app)
            edit = await self._edit(parent) if parent else None
            if edit and await lacks_earlier_edits_of(edit, ("Application", app.name)):
                return f"its parent {edit.app.name} has yet to apply earlier commits that edit its Application"
        return None

    async def changed_apps(self, apps: Sequence[App], known: Sequence[AppInputs]) -> list[AppProgress]:
        """List the apps that the commit changes or may change. Raises NotFound if no repository of theirs has it.

        `known` only saves time. It has the inputs of any of the apps.
        """
        untouched = await untouched_apps(self._readers, known)
        self._untouched |= untouched
        reachable: list[App] = []
        async for chunk in in_chunks(apps):
            reachable += (app for app in chunk if app.id not in untouched or self._may_be_declared(app))
        found: list[AppProgress] = []
        async for chunk in in_chunks(reachable, _APPS_AT_ONCE):
            found += filter(None, await asyncio.gather(*map(self._progress_or_error, chunk)))
        if not found and not untouched:
            commit = short(self._readers.commits.commit)
            raise NotFound(f"commit: the repository lacks {commit}, or none of the apps uses that repository")
        changed = []
        for each in found:
            if isinstance(each.progress, GatewayError) or each.progress.state is not CommitState.UNAFFECTED:
                changed.append(each)
            elif each.progress.doubt:
                self._view.add_warning(SourceUnavailable(f"the list may lack apps: {each.progress.doubt}"))
        return changed

    def _may_be_declared(self, app: App) -> bool:
        try:
            return app.app_set_name is not None or self._view.parent(app) is not None
        except GatewayError:
            return True  # Following the commit reports it.

    async def _progress_or_error(self, app: App) -> AppProgress | None:
        try:
            parts = await self._parts(app, None, (app.id,))
        except GatewayError as error:
            return AppProgress(app, error.with_traceback(None))
        return AppProgress(app, combined(parts)) if parts else None

    async def _parts(self, app: App, only: ObjectKey | None, chain: tuple[str, ...]) -> list[Progress]:
        """Return the progress by each way that the commit may take. It is empty if it is in no repository on them."""
        if app.id in self._untouched:
            own = [UNAFFECTED]
        else:
            edit = await self._edit(app)
            own = [await self._in_sources(edit, only)] if edit else []
            own += await progress_in_bases(self._readers, app)
        declared = await self._in_declaration(app, chain)
        if declared is None:
            return own
        if only and declared.state is not CommitState.UNAFFECTED:
            doubt = f"the commit edits the Application {app.name}, which may change what that declares"
            declared = declared._replace(doubt=declared.doubt or doubt)
        return [*own, declared]

    def _edit(self, app: App) -> asyncio.Future[Edit | None]:
        self._apps[app.id] = app
        return self._batches.load((self, "edit"), self._find_edits, app.id, remember=True)

    async def _find_edits(self, ids: list[str]) -> list[Edit | BaseException | None]:
        return await asyncio.gather(*(find_edit(self._readers, self._apps[id]) for id in ids), return_exceptions=True)

    async def _in_sources(self, edit: Edit, only: ObjectKey | None) -> Progress:
        if only is None or not edit.positions:
            return await progress_in_sources(edit)
        objects = await edit.objects()
        if only in await self._objects_by_key(edit):
            return await progress_in_sources(edit, only)
        if objects.value is not None and not objects.reasons:
            return UNAFFECTED
        progress = await progress_in_sources(edit, only)
        doubt = f"it is not known whether the commit edits {' '.join(only)}: {'; '.join(objects.reasons[:1])}"
        return progress._replace(doubt=progress.doubt or doubt)

    async def _objects_by_key(self, edit: Edit) -> dict[ObjectKey, ObjectChange]:
        if edit not in self._edited_objects:
            self._edited_objects[edit] = {(each.kind, each.name): each for each in (await edit.objects()).value or ()}
        return self._edited_objects[edit]

    async def _in_declaration(self, app: App, chain: tuple[str, ...]) -> Progress | None:
        """Follow the commit through the app's ApplicationSet or parent. An app may be its own ancestor."""
        if len(chain) > MAX_ANCESTORS:
            return None
        app_set, parent = self._view.owner(app), self._view.parent(app)
        declarer = f"its ApplicationSet {app_set.name}" if app_set else f"its parent {parent.name if parent else ''}"
        change = None
        try:
            if app_set:
                in_manifest, set_edit = await self._in_set(app_set, chain)
                declared = await set_edit.progress(app) if set_edit else in_manifest
            else:
                declared = await self._in_manager(parent, ("Application", app.name), chain)
                change = await self._change_to(("Application", app.name), parent) if declared else None
        except (Forbidden, SourceUnavailable) as error:
            return UNAFFECTED._replace(doubt=f"whether {declarer} has the commit was not known: {error}")
        return declared and await progress_in_spec(self._readers.comparer, app, declarer, declared, change)

    async def _change_to(self, key: ObjectKey, manager: App | None) -> ObjectChange | None:
        edit = await self._edit(manager) if manager else None
        return (await self._objects_by_key(edit)).get(key) if edit and edit.positions else None

    async def _in_manager(self, manager: App | None, key: ObjectKey, chain: tuple[str, ...]) -> Progress | None:
        """Return the progress in an object that an app applies."""
        if manager is None or manager.id in chain[1:]:
            return None
        parts = await self._parts(manager, key, (*chain, manager.id))
        return combined(parts) if parts else None

    def _in_set(
        self, app_set: AppSet, chain: tuple[str, ...]
    ) -> asyncio.Future[tuple[Progress | None, SetEdit | None]]:
        """Return the progress in the set's own manifest, and what the commit does to its apps. They share the work."""

        async def find(_: list[str]) -> list[tuple[Progress | None, SetEdit | None]]:
            manager, key = self._declarers.manager(app_set), ("ApplicationSet", app_set.name)
            in_manifest = await self._in_manager(manager.app if manager else None, key, ("", *chain[1:]))
            own_change = await self._change_to(key, manager.app) if manager and in_manifest else None
            return [(in_manifest, await find_set_edit(self._readers, app_set, own_change, in_manifest))]

        return self._batches.load((self, app_set.id, chain[1:]), find, app_set.id, remember=True)

    async def awaited_apps(self) -> list[App]:
        """List the apps that the commit makes an ApplicationSet create, and that do not exist yet."""
        awaited: list[App] = []
        for app_set in self._view.app_sets_in_view(None).items:
            try:
                _, set_edit = await self._in_set(app_set, ())
                created = await set_edit.created() if set_edit else []
            except (Forbidden, SourceUnavailable) as error:
                self._view.add_warning(SourceUnavailable(f"the list may lack apps of {app_set.name}: {error}"))
                continue
            awaited += (app for app in created if self._view.would_see(app) and not self._exists(app))
        return awaited

    def _exists(self, app: App) -> bool:
        return self._view.app(ObjectLocator(app.name, app.namespace, app.plane)) is not None
