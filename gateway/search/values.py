"""The terms `value` and `deployedValue`."""

import weakref
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import chain
from operator import call
from typing import Any

from msgspec.structs import replace

from gateway.errors import BadUserInput, GatewayError, SourceUnavailable
from gateway.joins.gate import require_app_repositories
from gateway.joins.joins import Joins
from gateway.model.application import App, PinnedSource
from gateway.render.helm import HelmValues
from gateway.render.helm.results import any_packed
from gateway.render.helm.trees import in_thread
from gateway.render.source_types import SourceType, declared_type
from gateway.runtime.cache import MISS
from gateway.runtime.yielding import in_chunks
from gateway.search.index import KnownValues
from gateway.search.scopes import Scope, Scopes
from gateway.values.paths import parse_path

SourceValues = Sequence[HelmValues | GatewayError | None]  # None for a source that Helm does not render


class HasValue:
    def __init__(self, wanted: Mapping[str, Any], *, deployed: bool = False) -> None:
        self._deployed = deployed
        try:
            self._path, self._equals = parse_path(wanted["path"]), wanted.get("equals", MISS)
        except BadUserInput as error:
            raise BadUserInput(f"where.{'deployedValue' if deployed else 'value'}.{error}") from None

    async def __call__(self, joins: Joins, apps: Sequence[App]) -> list[bool | GatewayError]:
        values = await (_deployed_values(joins, apps) if self._deployed else joins.helm_values(apps))
        results: list[bool | GatewayError] = []
        async for chunk in in_chunks(values):
            if any_packed(chain.from_iterable(chunk)):
                results += [await in_thread(partial(self._judge, sources)) for sources in chunk]
            else:
                results += map(self._judge, chunk)
        if self._deployed:
            mixed = [position for position, app in enumerate(apps) if app.partial_apply and results[position] is False]
            attempts = await joins.helm_values([_at_failed_sync(apps[position]) for position in mixed])
            for position, sources in zip(mixed, attempts, strict=True):
                if self._failed_sync_may_have_applied_it(apps[position], sources):
                    results[position] = SourceUnavailable("a sync that failed part-way may have applied the value")
        return results

    def _failed_sync_may_have_applied_it(self, app: App, sources: SourceValues) -> bool:
        if all(values is None for values in sources):
            return False
        # An operation keeps only one source's revision, so with several it is known only until one of them moves.
        are_revisions_known = len(app.compared) == 1 or app.auto_sync.attempted_revisions
        return not are_revisions_known or self._judge(sources) is not False

    def _judge(self, sources: SourceValues) -> bool | GatewayError:
        """One source that matches is enough. Without one, a source that may match leaves the app undecided."""
        error: GatewayError | None = None
        for values in sources:
            if not isinstance(values, HelmValues):
                error = error or values
            elif not values.decides(self._path, self._equals):
                error = error or SourceUnavailable(f"the value depends on what could not be read: {values.reason}")
            elif values.matches(self._path, self._equals):
                return True
        return error or False


def _at_failed_sync(app: App) -> App:
    """Return an app with one source as if it were compared at the revision that it applied in part."""
    if len(app.compared) != 1 or app.partial_apply is None:
        return app
    return replace(app, compared=(PinnedSource(app.compared[0].source, app.partial_apply.revision),))


async def _deployed_values(joins: Joins, apps: Sequence[App]) -> list[SourceValues]:
    """Return, for each app, the values of each source of its last deploy."""
    results: list[SourceValues] = []
    missing: list[int] = []
    scopes = Scopes(joins)
    async for chunk in in_chunks(apps):
        for app in chunk:
            values = _remembered(joins, scopes.of(app), app)
            if values is None and not app.deploys:
                values = _without_history(app)
            if values is None:
                missing.append(len(results))
            results.append(values or ())
    unread = [apps[position] for position in missing]
    records = [joins.external.search.of(joins.view.installation_for(app)).deployed_values for app in unread]
    found = await joins.helm_values(unread, deployed=True)
    async for batch in in_chunks(list(zip(missing, unread, records, found, strict=True))):
        for position, app, by_id, read in batch:
            results[position] = sources = [*read, *_without_revision(app)]
            if not any(isinstance(each, GatewayError) for each in sources):
                references = tuple(weakref.ref(each) for each in sources if isinstance(each, HelmValues))
                by_id[app.id] = KnownValues(app, references)
    return results


def _remembered(joins: Joins, scope: Scope, app: App) -> SourceValues | None:
    known = scope.known.deployed_values.get(app.id)
    if known is None or not (known.app is app or known.holds_for(app)):
        return None
    if scope.is_gated:
        try:
            require_app_repositories(joins.view, app, app.deploys[0])
        except GatewayError as error:
            return [error]
    values: list[HelmValues | None] = list(map(call, known.values))
    return None if None in values else values


def _without_history(app: App) -> SourceValues:
    """An app with no history has no deployed values, unless it was deployed without a record of that."""
    is_deployed = app.applied_revision or app.partial_apply or app.images or app.sync == "Synced"
    if is_deployed and any(declared_type(pinned.source) in (SourceType.HELM, None) for pinned in app.sources):
        return [SourceUnavailable("it has objects in the cluster, but Argo CD records no deploy of it")]
    return ()


def _without_revision(app: App) -> list[GatewayError]:
    """Give an error for each source that Helm may have rendered, and whose revision the last deploy lacks."""
    return [
        SourceUnavailable(f"its last deploy records no revision of {pinned.source.repo_url}")
        for pinned in app.deploys[0].sources
        if not pinned.revision and declared_type(pinned.source) in (SourceType.HELM, None)
    ]
