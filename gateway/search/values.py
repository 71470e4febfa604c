"""The terms `value` and `deployedValue`."""

import asyncio
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any

from gateway.compare import Comparer
from gateway.compare.overlooked import overlooked_edit
from gateway.compare.running import running_state
from gateway.errors import BadUserInput, GatewayError, SourceUnavailable
from gateway.model.application import App
from gateway.model.sources import PinnedSources
from gateway.render.helm.results import HelmValues, reading
from gateway.render.state import AppState
from gateway.runtime.batches import Batches
from gateway.runtime.cache import MISS
from gateway.runtime.yielding import in_chunks
from gateway.search.matches import Match, Search
from gateway.search.running_values import (
    LaterState,
    RunningValues,
    SourceValues,
    UnevenApp,
    may_have_unseen_edits,
    state_of,
)
from gateway.search.value_objects import StateValues, ValueObjects, not_known
from gateway.values.paths import parse_path

_APPS_PER_READ = 50  # Packed values are read by one thread, for which other queries wait meanwhile.
_EDITS_NOT_SEEN = (
    "where.deployedValue: apps with a pending change, such as {}, were judged by what their syncs applied. "
    "An edit by hand to them may not be seen: check their `live.drift`."
)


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
        running = RunningValues(search, apps)
        results = await self._match_all(await running.deployed())
        batches = Batches()
        comparer = Comparer(search.joins, batches)
        with batches:
            await self._match_later_states(comparer, apps, await running.later(), results)
            await self._match_by_objects(search, comparer, await running.uneven(), results)
            await _doubt_overlooked_edits(comparer, await running.with_inputs_left_out(), apps, results)
        judged = (app for app, result in zip(apps, results, strict=True) if not isinstance(result, GatewayError))
        if self._equals is not MISS and (unchecked := next(filter(may_have_unseen_edits, judged), None)):
            search.joins.view.caveats["EDITS_NOT_SEEN"] = _EDITS_NOT_SEEN.format(unchecked.id)
        return results

    async def _match_later_states(
        self, comparer: Comparer, apps: Sequence[App], later: list[LaterState], results: list[Match]
    ) -> None:
        """Correct the result of each app that was found Synced with a later state than that of its last sync."""
        matches = await self._match_all([state.values for state in later])

        async def settle(position: int, sources: PinnedSources, match: Match) -> None:
            running = await running_state(comparer, apps[position])
            if running.doubt:
                results[position] = not_known(running.doubt)
            elif running.state.sources == sources:
                results[position] = match

        differing = [
            settle(position, sources, match)
            for (position, sources, _), match in zip(later, matches, strict=True)
            if not isinstance(results[position], GatewayError) and match is not results[position]
        ]
        await asyncio.gather(*differing)

    async def _match_by_objects(
        self, search: Search, comparer: Comparer, uneven: list[UnevenApp], results: list[Match]
    ) -> None:
        """Correct the result of each app whose objects are not all of one state."""
        by_objects = ValueObjects(search.joins, comparer, self._path, asks_for_value=self._equals is not MISS)

        async def settle(position: int, app: App, states: list[LaterState]) -> None:
            matches = await self._match_all([state.values for state in states])
            by_sources = {
                state.sources: StateValues(state_of(app, state.sources), state.values, match)
                for state, match in zip(states, matches, strict=True)
            }
            results[position] = await by_objects.match(app, by_sources)

        await asyncio.gather(
            *(settle(*each) for each in uneven if not isinstance(results[each.position], GatewayError))
        )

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


async def _doubt_overlooked_edits(
    comparer: Comparer, positions: list[int], apps: Sequence[App], results: list[Match]
) -> None:
    """Put in doubt each of these apps whose last sync may have applied an earlier rendering than that of its commit."""

    async def settle(position: int) -> None:
        if doubt := await overlooked_edit(comparer, apps[position]):
            results[position] = not_known(doubt)

    await asyncio.gather(*(settle(at) for at in positions if not isinstance(results[at], GatewayError)))
