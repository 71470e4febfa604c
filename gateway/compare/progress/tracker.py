"""Follows one commit to apps: through the files that each reads, and through whatever declares its Application."""

import asyncio
from collections.abc import Callable, Sequence

from gateway.compare.comparer import Comparer
from gateway.compare.comparison import ObjectKey
from gateway.compare.progress.commits import CommitReader
from gateway.compare.progress.edits import Edit, Readers, find_edit
from gateway.compare.progress.in_bases import progress_in_bases
from gateway.compare.progress.in_sources import progress_in_sources
from gateway.compare.progress.records import UNAFFECTED, AppProgress, CommitState, Progress, combined, short
from gateway.errors import Forbidden, GatewayError, NotFound, SourceUnavailable
from gateway.joins.joins import Joins
from gateway.model.application import App
from gateway.runtime.batches import Batches

MAX_ANCESTORS = 10


class CommitTracker:
    """Follows a commit for one caller. It keeps what it has read, so use one for an operation."""

    def __init__(
        self,
        joins: Joins,
        comparer: Comparer,
        batches: Batches,
        commit: str,
        is_wanted: Callable[[str], bool] = lambda url: True,
    ) -> None:
        self._readers = Readers(joins, comparer, CommitReader(joins.git, batches, commit), batches, is_wanted)
        self._view, self._batches = joins.view, batches
        self._apps: dict[str, App] = {}
        self._edited_objects: dict[Edit, set[ObjectKey]] = {}

    async def progress(self, app: App) -> Progress:
        """Return how far the commit has come. Raises NotFound if no repository behind the app has the commit."""
        parts = await self._parts(app, None, (app.id,))
        if not parts:
            raise NotFound(f"none of its repositories has the commit {short(self._readers.commits.commit)}")
        return combined(parts)

    async def changed_apps(self, apps: Sequence[App]) -> list[AppProgress]:
        """List the apps that the commit changes or may change. Raises NotFound if no repository of theirs has it."""
        found = [each for each in await asyncio.gather(*map(self._progress_or_error, apps)) if each]
        if not found:
            commit = short(self._readers.commits.commit)
            raise NotFound(f"commit: the repository lacks {commit}, or none of the apps uses that repository")
        changed = []
        for each in found:
            if isinstance(each.progress, GatewayError) or each.progress.state is not CommitState.UNAFFECTED:
                changed.append(each)
            elif each.progress.doubt:
                self._view.add_warning(SourceUnavailable(f"the list may lack apps: {each.progress.doubt}"))
        return changed

    async def _progress_or_error(self, app: App) -> AppProgress | None:
        try:
            parts = await self._parts(app, None, (app.id,))
        except GatewayError as error:
            return AppProgress(app, error.with_traceback(None))
        return AppProgress(app, combined(parts)) if parts else None

    async def _parts(self, app: App, only: ObjectKey | None, chain: tuple[str, ...]) -> list[Progress]:
        """Return the progress by each way that the commit may take. It is empty if it is in no repository on them."""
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
        if edit not in self._edited_objects:
            self._edited_objects[edit] = {(each.kind, each.name) for each in objects.value or ()}
        if only in self._edited_objects[edit]:
            return await progress_in_sources(edit, only)
        if objects.value is not None and not objects.reasons:
            return UNAFFECTED
        progress = await progress_in_sources(edit, only)
        doubt = f"it is not known whether the commit edits {' '.join(only)}: {'; '.join(objects.reasons[:1])}"
        return progress._replace(doubt=progress.doubt or doubt)

    async def _in_declaration(self, app: App, chain: tuple[str, ...]) -> Progress | None:
        """Follow the commit through the app's parent. An app may be its own parent, or its own ancestor."""
        parent = self._view.parent(app)
        if parent is None or parent.id in chain[1:] or len(chain) > MAX_ANCESTORS:
            return None
        try:
            parts = await self._parts(parent, ("Application", app.name), (*chain, parent.id))
        except (Forbidden, SourceUnavailable) as error:
            return _unreadable_parent(parent, error)
        return _after_declaration(app, f"its parent {parent.name}", combined(parts)) if parts else None


def _unreadable_parent(parent: App, error: GatewayError) -> Progress:
    return UNAFFECTED._replace(doubt=f"whether its parent {parent.name} has the commit was not known: {error}")


def _after_declaration(app: App, declarer: str, declared: Progress) -> Progress:
    """Turn the progress of an edit to the Application object into its progress in the app."""
    if declared.state is CommitState.UNAFFECTED:
        return declared
    if declared.state is not CommitState.APPLIED:
        verb = "has not applied its Application yet" if declared.state is CommitState.WAITING else "has undone the edit"
        return declared._replace(reason=f"{declarer} {verb}: {declared.reason}", was_attempted=False)
    edited_at, operation = declared.applied_at, app.operation
    was_attempted = bool(edited_at and operation and (operation.started_at or "") >= edited_at)
    progress = declared._replace(was_attempted=was_attempted)
    has_synced_since = bool(edited_at and (app.applied.started_at or "") > edited_at)
    if has_synced_since or _runs_its_spec(app):
        return progress
    return progress._replace(
        state=CommitState.WAITING, reason="it has not been synced since its Application was edited"
    )


def _runs_its_spec(app: App) -> bool:
    running = app.applied.matched or app.applied.sources
    if not app.sources_compared or app.applied.destination not in (None, app.destination):
        return False
    pairs = zip(app.sources, running, strict=False)
    are_same = all(now.source.as_recorded().is_same_as(then.source.as_recorded()) for now, then in pairs)
    return are_same and len(running) == len(app.sources)
