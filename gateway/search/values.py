"""The terms `value` and `deployedValue`."""

import asyncio
import weakref
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any

from gateway.compare import Comparer
from gateway.compare.running import is_mixed, running_state
from gateway.errors import BadUserInput, GatewayError, SourceUnavailable
from gateway.model.application import App
from gateway.model.sources import PinnedSources
from gateway.render.helm.results import HelmValues, reading
from gateway.render.source_types import SourceType, declared_type, known_type
from gateway.render.state import AppState
from gateway.runtime.batches import Batches
from gateway.runtime.cache import MISS
from gateway.runtime.results import map_each
from gateway.runtime.yielding import in_chunks
from gateway.search.index import KnownInputs, KnownValues
from gateway.search.inputs import known_inputs
from gateway.search.matches import Match, Search
from gateway.values.paths import parse_path

SourceValues = Sequence[HelmValues | GatewayError | None]  # None for a source that Helm does not render

_APPS_PER_READ = 50  # Packed values are read by one thread, for which other queries wait meanwhile.


class HasValue:
    def __init__(self, wanted: Mapping[str, Any], *, deployed: bool = False) -> None:
        self._deployed = deployed
        try:
            self._path, self._equals = parse_path(wanted["path"]), wanted.get("equals", MISS)
        except BadUserInput as error:
            raise BadUserInput(f"where.{'deployedValue' if deployed else 'value'}.{error}") from None

    async def __call__(self, search: Search, apps: Sequence[App]) -> list[Match]:
        if not self._deployed:
            return await self._match_all(await search.joins.values_by_source(list(map(AppState.compared, apps))))
        results = await self._match_all(await _deployed_values(search, apps))
        await self._match_later_states(search, apps, results)
        return results

    async def _match_later_states(self, search: Search, apps: Sequence[App], results: list[Match]) -> None:
        """Correct the result of each app whose cluster may have moved on from its last whole sync."""
        later = [(at, sources) for at, app in enumerate(apps) for sources in _later_states(app)]
        states = [AppState.earlier(apps[at], sources) for at, sources in later]
        matches = await self._match_all(await _later_values(search, states))
        comparer = Comparer(search.joins, Batches())

        async def settle(position: int, sources: PinnedSources, match: Match) -> None:
            running = await running_state(comparer, apps[position])
            if running.doubt:
                results[position] = SourceUnavailable(f"the value that runs is not known: {running.doubt}")
            elif running.state.sources == sources:
                results[position] = match

        differing = [
            settle(position, sources, match)
            for (position, sources), match in zip(later, matches, strict=True)
            if not isinstance(results[position], GatewayError) and (match is not results[position] or not sources)
        ]
        await asyncio.gather(*differing)

    async def _match_all(self, values: Sequence[SourceValues]) -> list[Match]:
        results: list[Match] = []
        async for chunk in in_chunks(values, _APPS_PER_READ):
            results += await reading(chain.from_iterable(chunk), partial(list, map(self._matches, chunk)))
        return results

    def _matches(self, sources: SourceValues) -> Match:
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


def _later_states(app: App) -> tuple[PinnedSources, ...]:
    """Return the other states of which objects may run. One that is not known is empty."""
    applied = app.applied
    matched = (applied.matched,) if applied.matched else ()
    if is_mixed(app) and _may_have_values(app):
        return (*matched, *(applied.mixed_with or [()]))
    return matched


async def _later_values(search: Search, states: Sequence[AppState]) -> list[SourceValues]:
    """Return each state's values. Those of a compared state are remembered for as long as its inputs are."""
    compared = [at for at, state in enumerate(states) if not state.is_past]
    found = await known_inputs(search, [states[at].app for at in compared])
    inputs = {at: known for at, known in zip(compared, found, strict=True) if isinstance(known, KnownInputs)}
    results: dict[int, SourceValues] = {}
    for position, known in inputs.items():
        values = [reference() for reference in known.values or ()]
        if known.values is not None and all(values) and not search.joins.gate.may_withhold(states[position].app.plane):
            results[position] = values
    missing = [position for position in range(len(states)) if position not in results]
    for position, read in zip(
        missing, await search.joins.values_by_source([states[at] for at in missing]), strict=True
    ):
        results[position] = read
        if position in inputs and not any(isinstance(each, GatewayError) for each in read):
            inputs[position].values = tuple(weakref.ref(each) for each in read if isinstance(each, HelmValues))
    return [results[position] for position in range(len(states))]


def _may_have_values(app: App) -> bool:
    reported = zip(app.compared, app.source_types, strict=True)
    return any(known_type(pinned.source, tool) in (SourceType.HELM, None) for pinned, tool in reported)


async def _deployed_values(search: Search, apps: Sequence[App]) -> list[SourceValues]:
    """Return, for each app, the values of each source of its last whole sync."""
    joins, index = search.joins, search.index
    known = await map_each(apps, partial(_known_values, search))
    results: list[SourceValues] = [[each] if isinstance(each, GatewayError) else each or () for each in known]
    missing = [position for position, each in enumerate(known) if each is None]
    unread = [apps[position] for position in missing]
    records = [index.of(joins.view.installation_for(app)).deployed_values for app in unread]
    found = await joins.values_by_source(list(map(AppState.applied, unread)))
    async for batch in in_chunks(list(zip(missing, unread, records, found, strict=True))):
        for position, app, by_id, read in batch:
            results[position] = sources = [*read, *_without_revision(app)]
            if not any(isinstance(each, GatewayError) for each in sources):
                references = tuple(weakref.ref(each) for each in sources if isinstance(each, HelmValues))
                by_id[app.id] = KnownValues(app, references)
    return results


def _known_values(search: Search, app: App) -> SourceValues | None:
    """Return the deployed values that need no reading, or None if they do."""
    if not app.applied.sources:
        return _without_history(app)
    joins, index = search.joins, search.index
    if joins.gate.may_withhold(app.plane):
        joins.gate.require_values(AppState.applied(app))
    known = index.of(joins.view.installation_for(app)).deployed_values.get(app.id)
    return known.values_for(app) if known else None


def _without_history(app: App) -> SourceValues:
    """Give an app with no history no deployed values, unless it was deployed without a record of that."""
    is_deployed = app.applied_revision or is_mixed(app) or app.images or app.sync == "Synced"
    if is_deployed and any(declared_type(pinned.source) in (SourceType.HELM, None) for pinned in app.sources):
        return [SourceUnavailable("it has objects in the cluster, but Argo CD records no deploy of it")]
    return ()


def _without_revision(app: App) -> list[GatewayError]:
    """Give an error for each source that Helm may have rendered, and whose revision the last deploy lacks."""
    return [
        SourceUnavailable(f"its last deploy records no revision of {pinned.source.repo_url}")
        for pinned in app.applied.sources
        if not pinned.revision and declared_type(pinned.source) in (SourceType.HELM, None)
    ]
