"""Decides `deployedValue` for an app whose objects are not all of one state, by the objects that use the value.

Those are the objects that change when the app is rendered with another value in its place.
"""

import asyncio
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from gateway.compare import Comparer
from gateway.compare.running import MIXED, all_states, states_of, whole_state
from gateway.errors import GatewayError, SourceUnavailable
from gateway.formats.json import json_equal
from gateway.joins.joins import Joins
from gateway.model.application import App
from gateway.model.applied import synced_objects
from gateway.model.resources import ObjectKey
from gateway.model.sources import PinnedSource, PinnedSources
from gateway.render.helm.results import HelmValues, reading
from gateway.render.state import AppState
from gateway.runtime.cache import MISS
from gateway.search.matches import Match
from gateway.search.running_values import SourceValues
from gateway.values.paths import ValuePath, format_path, nested_value_at

MAX_RENDERED_APPS = 50  # for each term of a search


class StateValues(NamedTuple):
    state: AppState
    values: SourceValues
    match: Match


def not_known(cause: str) -> SourceUnavailable:
    return SourceUnavailable(f"the value that runs is not known: {cause}")


class ValueObjects:
    """Renders for one term of one search."""

    def __init__(self, joins: Joins, comparer: Comparer, path: ValuePath, *, asks_for_value: bool) -> None:
        self._joins, self._comparer, self._path = joins, comparer, path
        self._asks_for_value = asks_for_value  # and not only whether the path exists
        self._rendered_apps = 0

    async def match(self, app: App, states: Mapping[PinnedSources, StateValues]) -> Match:
        """Return the match in the objects that use the value. `states` has every state that an object may be of."""
        if () in all_states(app):
            return not_known(MIXED)
        synced_to = {states[each].match for each in (*all_states(app), app.applied.sources) if each}
        if len(synced_to) == 1 and not app.applied.drifted:
            return synced_to.pop()
        if error := next((each.match for each in states.values() if isinstance(each.match, GatewayError)), None):
            return error
        found = dict(zip(states, await asyncio.gather(*map(self._value, states.values())), strict=True))
        edited = app.applied.drifted - synced_objects(app)
        may_be_edited = bool(edited) and self._asks_for_value and found[app.applied.latest] is not MISS
        if len({each.match for each in states.values()}) == 1 and not may_be_edited:
            return synced_to.pop()
        users = await self._users(states, found)
        if isinstance(users, str):
            cause = MIXED if app.applied.parts else "it has objects that no sync has made as they are"
            return not_known(f"{cause}, and it is not known which objects use the value: {users}")
        if users & edited:
            key = " ".join(min(users & edited))
            return not_known(f"{key} uses it, and was changed in the cluster, which `live.drift` shows")
        sources = states_of(self._comparer, app, users) if users else all_states(app)
        matches = {states[each].match if each in states else None for each in sources}
        if len(matches) > 1 or None in matches:
            return not_known(MIXED)
        if app.applied.latest in sources and (doubt := (await whole_state(self._comparer, app)).doubt):
            return not_known(doubt)
        return True in matches

    async def _value(self, state: StateValues) -> Any:
        """Return the value in the first source that has it, or MISS. One with a masked part is never rendered with."""

        def read() -> Any:
            for trees in (each.trees.at(self._path) for each in state.values if isinstance(each, HelmValues)):
                value = nested_value_at(trees.masked, self._path)
                if value is not MISS and json_equal(value, nested_value_at(trees.unmasked, self._path)):
                    return value
            return MISS

        return await reading(state.values, read)

    async def _users(
        self, states: Mapping[PinnedSources, StateValues], found: Mapping[PinnedSources, Any]
    ) -> set[ObjectKey] | str:
        """Return the objects that use the value in any of the states, or why they are not known."""
        self._rendered_apps += 1
        if self._rendered_apps > MAX_RENDERED_APPS:
            return f"a search renders at most {MAX_RENDERED_APPS} apps to find that out, so narrow it"
        trials = []
        for sources, own in states.items():
            others = [found[each] for each, other in states.items() if other.match != own.match]
            trials.append(self._changed_by(own, others[0] if others else _another(found[sources])))
        users: set[ObjectKey] = set()
        for changed in await asyncio.gather(*trials):
            if isinstance(changed, str):
                return changed
            users |= changed
        return users

    async def _changed_by(self, own: StateValues, value: Any) -> set[ObjectKey] | str:
        """Return the ordinary objects that another value changes, or why they are not known."""
        trial = _with_parameter(own, self._path, value)
        (values,) = await self._joins.values_by_source([trial])
        if not json_equal(await self._value(StateValues(trial, values, False)), value):
            return "a parameter cannot set it"
        objects = await self._comparer.objects(self._comparer.comparison_of(own.state, trial))
        if objects.value is None or objects.reasons:
            return objects.reasons[0] if objects.reasons else "it renders none"
        return {(each.kind, each.previous_name or each.name) for each in objects.value if not each.hook_type}


def _another(value: Any) -> Any:
    """Return another value of the same type or, for what is no plain value, MISS."""
    if isinstance(value, bool):
        return not value
    if isinstance(value, int):
        return value + 1
    return f"{value}0" if isinstance(value, str) else MISS


def _with_parameter(own: StateValues, path: ValuePath, value: Any) -> AppState:
    """Return the state with a parameter that sets the value, or removes it, in each source that Helm renders."""
    is_text = isinstance(value, str)
    text = value if is_text else msgspec.json.encode(None if value is MISS else value).decode()
    parameter = {"forceString": is_text, "name": format_path(path), "value": text}
    sources = list(own.state.sources)
    rendering = (at for at, pinned in enumerate(sources) if pinned.source.renders)
    for position, values in zip(rendering, own.values, strict=False):
        if isinstance(values, HelmValues):
            source, revision = sources[position].source, sources[position].revision
            helm = msgspec.json.decode(source.helm or b"{}")
            kept = [each for each in helm.get("parameters") or () if each.get("name") != parameter["name"]]
            written = msgspec.json.encode(helm | {"parameters": [*kept, parameter]}, order="sorted")
            sources[position] = PinnedSource(replace(source, helm=written), revision)
    return replace(own.state, sources=tuple(sources), deploy=None)
