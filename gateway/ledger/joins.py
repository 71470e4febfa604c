"""Joins what the ledger holds to the rest of the graph, for one caller and one operation."""

import asyncio
from collections.abc import Awaitable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec.structs import replace

from gateway.compare import Comparison
from gateway.errors import GatewayError, SourceUnavailable
from gateway.fleet.paging import Page
from gateway.fleet.view import FleetView, Listing, ObjectLocator
from gateway.formats.times import Timestamp
from gateway.ledger.deploys import NEWEST_FIRST, AppDeploy, AppOperation, deploys_between, lacks_deploys
from gateway.ledger.pages import CoveredPage
from gateway.ledger.records import AppIdentity, Coverage, Event, EventKind, PastApp, Period, StoredDeploy, from_seconds
from gateway.ledger.scope import LedgerScope
from gateway.ledger.service import Ledger
from gateway.ledger.stored import Detail, unpack
from gateway.ledger.visibility import blank_app
from gateway.model.application import App, Deploy
from gateway.model.operation import Operation
from gateway.model.sources import PinnedSource, is_same_state
from gateway.render.state import AppState
from gateway.runtime.batches import Batches
from gateway.values.diff import ValueChange
from gateway.values.masking import MASK

if TYPE_CHECKING:
    from gateway.ledger.view import LedgerView

_ANSWER_SECONDS = 5  # gitOpsDeploys takes a database that is silent for this long to be down.
_IMAGES_SECONDS = 1  # A live app's comparison goes on without remembered images after this long.
_SECRETS_MAY_DIFFER = "a masked setting differs between these deploys, or may, and the ledger does not hold its value"


class LedgerJoins:
    """Loads stored deploys, operations and changes, and joins them to today's apps."""

    def __init__(self, ledger: Ledger, view: FleetView, batches: Batches) -> None:
        self._ledger, self._view, self._batches = ledger, view, batches

    @cached_property
    def ledger(self) -> "LedgerView":
        from gateway.ledger.view import LedgerView  # It loads SQLAlchemy.

        return LedgerView(self._ledger, self._view)

    # gitOpsDeploys

    async def deploys(
        self, found: Listing[App], since: Timestamp | None, until: Timestamp | None, first: int, after: str | None
    ) -> CoveredPage[AppDeploy]:
        """List the apps' deploys from the ledger or, while that is down or behind, from Argo CD's own history."""
        if not self._ledger.knows_more_than_fleet:
            is_complete = not found.stale and not await lacks_deploys(found.items, since, until)
            coverage = Coverage(is_complete, from_seconds(self._ledger.started_at), [])
            return await _own_history(found, since, until, first, after, coverage)
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                chosen = await self.ledger.choose(
                    LedgerScope({"plane": {app.plane for app in found.items}}), found.items
                )
            if chosen.is_written:
                page = await self.ledger.deploys(chosen, Period.between(since, until), first, after)
                coverage = replace(page.coverage, complete=page.coverage.complete and not found.stale)
                return page.with_nodes(list(map(self.restore, page.nodes)), coverage, stale=found.stale)
        except (SourceUnavailable, TimeoutError):
            pass  # `complete: false` says so, and the log and the metrics say why.
        return await _own_history(found, since, until, first, after, Coverage(False, None, []))

    # Deploys

    def today(self, plane: str, namespace: str, name: str) -> App | None:
        return self._view.app(ObjectLocator(name, namespace, plane))

    def _same_app_today(self, identity: AppIdentity) -> App | None:
        try:
            app = self.today(identity.project_key.plane, identity.project_key.namespace, identity.name)
        except GatewayError:
            return None
        return app if app and app.uid == identity.uid else None

    def restore(self, stored: StoredDeploy) -> AppDeploy:
        """Join a deploy to its app as it then was. One that Argo CD still lists gets its unmasked sources back."""
        identity, key = stored.identity, stored.identity.project_key
        today = self._same_app_today(identity)
        app = today or replace(blank_app(key.plane, key.namespace, None, identity.name), uid=identity.uid)
        listed = _listed(today, stored.deploy)
        if not listed and (app.project, app.destination) != (key.project, identity.destination):
            app = replace(app, project=key.project, destination=identity.destination)
        if listed:
            left = identity.destination if identity.destination != app.destination else None
            listed = replace(listed, rollback_of=stored.deploy.rollback_of, destination=listed.destination or left)
            return AppDeploy(app, listed, stored)
        return AppDeploy(app, _with_credentials(stored.deploy, app), stored)

    async def _stored(self, seqs: list[int]) -> list[StoredDeploy | None]:
        return list(map((await self.ledger.stored_deploys(seqs)).get, seqs))

    async def deploy(self, seq: int | None) -> AppDeploy | None:
        """Return None for a deploy that is unknown, or was made under a project that the caller does not see."""
        stored = await self._batches.get(self._stored, seq, remember=True) if seq else None
        if stored is None:
            return None
        if self.ledger.visibility.sees(stored.identity):
            return self.restore(stored)
        today = self._same_app_today(stored.identity)
        if _listed(today, stored.deploy):  # The caller can read it in the app's own history anyway.
            return self.restore(stored)
        return None

    async def numbered_deploy(self, app: App, deploy_id: int) -> AppDeploy | None:
        """Return the stored deploy that has this number in the app's present life, if the caller may see it."""
        if deploy_id < 0 or not self._ledger.knows_more_than_fleet:  # A release has no number.
            return None
        await self._ledger.require_available()
        return await self.deploy(await self.ledger.deploy_seq(app, deploy_id))

    async def _standing_deploys(self, seqs: list[int]) -> list[int | None]:
        return list(map((await self.ledger.standing_deploys(seqs)).get, seqs))

    async def running_deploy(self, seq: int, *, uses_analyses: bool) -> AppDeploy | None:
        """Return the deploy that ran while this was the last deploy or release. None if a release had replaced it."""
        found = await self.deploy(seq)
        if found and found.is_release:
            return await self.deploy(await self._batches.get(self._standing_deploys, seq)) if uses_analyses else None
        return found

    async def comparison(self, later: AppDeploy) -> Comparison | None:
        """Return the comparison of a deploy with the deploy or release before it, or None if that is not known."""
        earlier = await self.deploy(later.stored.previous_seq) if later.stored else later.previous
        return compare_deploys(earlier, later) if earlier else None

    async def remembered_images(self, states: Sequence[AppState]) -> list[tuple[str, ...] | None]:
        """Return what Argo CD reported applying for each deploy, where the ledger holds that and answers at once."""
        wanted = [(state.app, state.deploy) for state in states if state.deploy]
        found: dict[tuple[str, Deploy], tuple[str, ...]] = {}
        if wanted and self._ledger.knows_more_than_fleet:
            try:
                async with asyncio.timeout(_IMAGES_SECONDS):
                    found = await self.ledger.images(wanted)
            except (SourceUnavailable, TimeoutError):
                found = {}  # The comparison says that its images are not known.
        return [found.get((state.app.id, state.deploy)) if state.deploy else None for state in states]

    # Events

    def sync_changed_at(self, app: App) -> Awaitable[Timestamp | None] | None:
        return self._batches.get(self.ledger.sync_change_times, app) if self._ledger.knows_more_than_fleet else None

    async def operation(self, event: Event) -> AppOperation | None:
        stored = unpack(event.detail, Detail).operation if event.detail else None
        if stored is None:
            return None
        found = await self._batches.get(self.ledger.operations, (event.past_app.identity.app_id, stored))
        return AppOperation(found, event=event)

    async def operation_comparison(self, item: AppOperation) -> Comparison | None:
        """Compare what a sync applied, or tried to, with what ran before it. Return None if either is not known."""
        event = item.event
        if event is None:
            return _compare_last_operation(item.app, item.operation) if item.app else None
        later = None
        if event.kind is EventKind.DEPLOYED:
            later = await self.deploy(event.seq)
        elif event.detail and (stored := unpack(event.detail, Detail).operation) and stored.attempt:
            later = self.restore(await self._batches.get(self.ledger.attempts, (event, stored.attempt)))
        return await self.comparison(later) if later else None

    async def palette_ready(self, app: PastApp) -> bool | None:
        return await self._batches.get(self.ledger.palette_readiness, app)

    def changes(self, event: Event) -> list[ValueChange]:
        """Return the event's changes. Mask `before` if the app came from a project that the caller does not see."""
        detail = unpack(event.detail, Detail) if event.detail else Detail()
        identity = event.past_app.identity
        shows_before = detail.earlier_project is None or self.ledger.visibility.sees_name(
            replace(identity.project_key, project=detail.earlier_project), identity.name
        )
        if shows_before:
            return [
                ValueChange(change.path, change.before, change.after, change.changed_by) for change in detail.changes
            ]
        shown = (change for change in detail.changes if change.after is not None)
        return [ValueChange(change.path, MASK, change.after, change.changed_by) for change in shown]


async def _own_history(
    found: Listing[App],
    since: Timestamp | None,
    until: Timestamp | None,
    first: int,
    after: str | None,
    coverage: Coverage,
) -> CoveredPage[AppDeploy]:
    deploys = await deploys_between(found.items, since, until)
    # With about ten deploys for each app there are too many to sort on the event loop, so a thread does it.
    page = await asyncio.to_thread(Page, deploys, NEWEST_FIRST, first, after, stale=found.stale)
    return CoveredPage(
        page.nodes,
        lambda position: NEWEST_FIRST.cursor(page.nodes[position]),
        total_count=page.total_count,
        has_next=page.page_info.has_next_page,
        has_previous=page.page_info.has_previous_page,
        coverage=coverage,
        stale=found.stale,
    )


def _compare_last_operation(app: App, operation: Operation) -> Comparison | None:
    if operation.dry_run or not operation.revision:
        return None
    applied = app.applied
    if applied.started_at == operation.started_at and is_same_state(applied.sources, operation.sources):
        earlier, later = AppState.earlier(app, applied.previous), AppState.applied(app)
    else:
        earlier, later = AppState.applied(app), AppState.earlier(app, operation.sources)
    return Comparison(earlier, later) if earlier.sources else None


def _listed(app: App | None, deploy: Deploy) -> Deploy | None:
    """Return the same deploy in the app's own history, if that still has it."""
    for entry in app.deploys if app else ():
        if (entry.deploy_id, entry.deployed_at) == (deploy.deploy_id, deploy.deployed_at):
            return entry
    return None


def _with_credentials(deploy: Deploy, app: App) -> Deploy:
    """Give each stored source the credentials that the app has in the same repository's URL today."""
    written = {pinned.source.repo_url: pinned.source.written_url for pinned in app.sources if pinned.source.written_url}
    if not written:
        return deploy
    sources = tuple(
        PinnedSource(replace(pinned.source, written_url=written.get(pinned.source.repo_url)), pinned.revision)
        for pinned in deploy.sources
    )
    return replace(deploy, sources=sources)


def compare_deploys(earlier: AppDeploy, later: AppDeploy) -> Comparison:
    """Return the comparison of any two deploys of one app.

    A masked value would differ from its unmasked self, so if one side is masked the other is masked too.
    """
    images = (_recorded_images(earlier), _recorded_images(later))
    if not earlier.stored or not later.stored or all(_listed(side.app, side.deploy) for side in (earlier, later)):
        return Comparison(earlier.state, later.state, recorded_images=images)
    old = AppDeploy(earlier.state.app, _with_credentials(earlier.stored.deploy, earlier.app)).state
    new = AppDeploy(later.state.app, _with_credentials(later.stored.deploy, later.app)).state
    unknown_settings = None if earlier.stored.secrets == later.stored.secrets else _SECRETS_MAY_DIFFER
    return Comparison(old, new, unknown_settings, images)


def _recorded_images(item: AppDeploy) -> tuple[str, ...] | None:
    return (item.stored and item.stored.images) or None
