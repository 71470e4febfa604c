"""Gets the values that may run in many apps' clusters: from the index, or else from git."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

from msgspec.structs import replace

from gateway.compare.overlooked import may_have_synced_old_objects, may_leave_out
from gateway.compare.running import all_states, is_mixed
from gateway.errors import GatewayError, SourceUnavailable
from gateway.model.application import App
from gateway.model.applied import objects_with_status, synced_objects
from gateway.model.parts import drifted_objects
from gateway.model.sources import PinnedSources
from gateway.render.helm.results import HelmValues
from gateway.render.inputs.moves import MovedInputs
from gateway.render.source_types import SourceType, declared_type, known_type
from gateway.render.state import AppState
from gateway.runtime.results import map_each
from gateway.runtime.yielding import in_chunks
from gateway.search.index import SAME_AS_DEPLOYED, KnownInputs, KnownValues
from gateway.search.inputs import known_inputs
from gateway.search.matches import Search

SourceValues = Sequence[HelmValues | GatewayError | None]  # None for a source that Helm does not render
_OTHER_PROJECT = "its values depend on $ARGOCD_APP_PROJECT_NAME, and Argo CD does not record the project of a deploy"


class LaterState(NamedTuple):
    """A state to which a cluster may have moved on from its last whole sync."""

    position: int  # of the app
    sources: PinnedSources
    values: SourceValues


class UnevenApp(NamedTuple):
    """An app that is mixed, or has objects that were edited by hand."""

    position: int
    app: App  # with the edits that only git shows
    states: list[LaterState]  # all that are known


class _Place(NamedTuple):
    """What the apps of one plane, namespace and project share."""

    records: dict[str, KnownValues]
    may_withhold: bool


class RunningValues:
    """Serves one search. Call `deployed`, `later` and `uneven` in that order, since each builds on the one before."""

    def __init__(self, search: Search, apps: Sequence[App]) -> None:
        self._search, self._joins, self._apps = search, search.joins, apps
        self._places: dict[tuple[object, ...], _Place] = {}
        self._uneven: dict[int, App] = {}

    async def deployed(self) -> list[SourceValues]:
        """Return, for each app, the values of each source of its last whole sync."""
        known = await map_each(self._apps, self._known_deployed)
        results: list[SourceValues] = [[each] if isinstance(each, GatewayError) else each or () for each in known]
        missing = [position for position, each in enumerate(known) if each is None]
        found = await self._joins.values_by_source([AppState.applied(self._apps[position]) for position in missing])
        async for chunk in in_chunks(list(zip(missing, found, strict=True))):
            for position, read in chunk:
                app = self._apps[position]
                results[position] = [*read, *_without_revision(app)]
                if (values := _if_all_read(results[position])) is not None:
                    record = self._record(app) or KnownValues(app)
                    record.remember_deployed(values)
                    self._place(app).records[app.id] = record
        async for positions in in_chunks([at for at, app in enumerate(self._apps) if app.sync != "Synced"]):
            for position in positions:
                results[position] = _unless_of_other_project(self._apps[position], results[position])
        return results

    async def later(self) -> list[LaterState]:
        """Return the later state with which each app was found Synced, unless it is uneven or has the same values."""
        matched: list[int] = []
        edited = await self._edited_despite_commits()
        async for positions in in_chunks(range(len(self._apps))):
            for position in positions:
                app = edited.get(position) or self._apps[position]
                if (app.applied.drifted or is_mixed(app)) and _may_have_values(app):
                    self._uneven[position] = app
                elif app.applied.matched:
                    matched.append(position)
        known, unknown = await self._recall_matched(matched)
        # The index may not have caught up with the last commit yet.
        await known_inputs(self._search, [self._apps[position] for position in unknown if self._has_inputs(position)])
        carried_over, unknown = await self._recall_matched(unknown)
        missing = [(position, self._apps[position].applied.matched) for position in unknown]
        return [*known, *carried_over, *await self._read_later(missing)]

    async def uneven(self) -> list[UnevenApp]:
        """Return the uneven apps that Helm may have rendered in any of their states."""
        wanted = [(position, sources) for position, app in self._uneven.items() for sources in _states(app)]
        found = await self._joins.values_by_source([state_of(self._apps[at], sources) for at, sources in wanted])
        uneven = {position: UnevenApp(position, app, []) for position, app in self._uneven.items()}
        for (position, sources), values in zip(wanted, found, strict=True):
            uneven[position].states.append(LaterState(position, sources, values))
        return [
            each
            for each in uneven.values()
            if _may_be_helm_today(each.app) or any(values for state in each.states for values in state.values)
        ]

    async def with_inputs_left_out(self) -> list[int]:
        """Return the positions of the apps whose manifest-generate-paths may have made a sync apply old values."""
        suspects: list[int] = []
        async for positions in in_chunks([at for at, app in enumerate(self._apps) if app.generate_paths]):
            synced = (at for at in positions if may_have_synced_old_objects(self._apps[at]))
            suspects += (at for at in synced if _may_have_values(self._apps[at]))
        inputs = await known_inputs(self._search, [self._apps[at] for at in suspects])
        found: list[int] = []
        async for chunk in in_chunks(list(zip(suspects, inputs, strict=True))):
            found += (at for at, known in chunk if _may_read_what_is_left_out(self._apps[at], known))
        return found

    async def _edited_despite_commits(self) -> dict[int, App]:
        """Return by position the apps that are OutOfSync at commits that changed none of their inputs.

        Their records cannot tell an edit by hand from a pending change, so they are returned with `drifted` set.
        """
        behind: list[int] = []
        async for positions in in_chunks([at for at, app in enumerate(self._apps) if app.sync == "OutOfSync"]):
            behind += (at for at in positions if _may_hide_edits(self._apps[at]))
        inputs = await known_inputs(self._search, [self._apps[at] for at in behind])
        moves = {}
        for position, known in zip(behind, inputs, strict=True):
            if isinstance(known, KnownInputs) and known.can_carry_over:
                app = self._apps[position]
                moves[position] = MovedInputs(known.paths, state_of(app, app.applied.latest).sources, app.compared)
        untouched = await self._joins.are_untouched(list(moves.values()))
        return {at: _with_edits(self._apps[at]) for at in compress(moves, untouched)}

    async def _recall_matched(self, positions: list[int]) -> tuple[list[LaterState], list[int]]:
        """Return the remembered states that have values of their own, and the positions of the apps to read."""
        known, unknown = [], []
        async for chunk in in_chunks(positions):
            for position in chunk:
                app = self._apps[position]
                values = self._known_matched(app)
                if values is None:
                    unknown.append(position)
                elif values is not SAME_AS_DEPLOYED:
                    known.append(LaterState(position, app.applied.matched, values))
        return known, unknown

    def _has_inputs(self, position: int) -> bool:
        record = self._record(self._apps[position])
        return bool(record and record.inputs)

    def _place(self, app: App) -> _Place:
        """Look the records up before any read, so that a result never lands in those of a later installation."""
        key = (app.plane, app.namespace, app.project)
        place = self._places.get(key)
        if place is None:
            records = self._search.index.of(self._joins.view.installation_for(app)).values
            place = self._places[key] = _Place(records, self._joins.gate.may_withhold(app.plane))
        return place

    def _record(self, app: App) -> KnownValues | None:
        record = self._place(app).records.get(app.id)
        return record if record and record.move_to(app) else None

    def _known_deployed(self, app: App) -> SourceValues | None:
        """Return the deployed values that need no reading, or None if they do."""
        if not app.applied.sources:
            return _without_history(app)
        records, may_withhold = self._place(app)
        if may_withhold:
            self._joins.gate.require_values(AppState.applied(app))
        record = records.get(app.id)
        return record.deployed_values() if record and record.move_to(app) else None

    def _known_matched(self, app: App) -> SourceValues | None:
        """Return the values with which the app was found Synced, or None if they need reading."""
        records, may_withhold = self._place(app)
        record = records.get(app.id)
        if not (record and record.move_to(app) and record.inputs and record.inputs.sources == app.applied.matched):
            return None
        if may_withhold:
            try:
                self._joins.gate.require_values(AppState.earlier(app, app.applied.matched))
            except GatewayError as error:
                return [error.with_traceback(None)]
        return record.compared_values()

    async def _read_later(self, missing: list[tuple[int, PinnedSources]]) -> list[LaterState]:
        """Read the states. The values of a compared one are remembered for as long as its inputs hold."""
        states = [AppState.earlier(self._apps[position], sources) for position, sources in missing]
        compared = [at for at, state in enumerate(states) if not state.is_past]
        inputs = await known_inputs(self._search, [states[at].app for at in compared])
        # Reading as many values again can push the deployed ones out of the cache, before they are compared with them.
        records = [self._record(states[at].app) for at in compared]
        deployed = [record.deployed_values() if record else None for record in records]
        found = await self._joins.values_by_source(states)
        async for chunk in in_chunks(list(zip(compared, inputs, records, deployed, strict=True))):
            for at, known, record, deployed_values in chunk:
                values = _if_all_read(found[at])
                if record and values is not None and isinstance(known, KnownInputs):
                    record.remember_compared(known, values, deployed_values)
        return [LaterState(*state, values) for state, values in zip(missing, found, strict=True)]


def state_of(app: App, sources: PinnedSources) -> AppState:
    return AppState.applied(app) if sources == app.applied.sources else AppState.earlier(app, sources)


def may_have_unseen_edits(app: App) -> bool:
    """Tell whether a pending change may explain an OutOfSync status that an edit by hand would also give."""
    return app.sync == "OutOfSync" and bool(all_states(app) - {app.compared, ()}) and _may_have_values(app)


def _states(app: App) -> set[PinnedSources]:
    compared = app.compared if objects_with_status(app, "Synced") else ()
    return {*all_states(app), app.applied.sources, compared} - {()}


def _if_all_read(sources: SourceValues) -> list[HelmValues] | None:
    if any(isinstance(each, GatewayError) for each in sources):
        return None
    return [each for each in sources if isinstance(each, HelmValues)]


def _may_read_what_is_left_out(app: App, known: KnownInputs | GatewayError) -> bool:
    return isinstance(known, GatewayError) or any(may_leave_out(app, each.roots) for each in known.paths)


def _may_hide_edits(app: App) -> bool:
    """Tell whether objects are OutOfSync with another state than the one that they are all of, in the same place."""
    applied = app.applied
    if not applied.sources or applied.latest == app.compared or is_mixed(app):
        return False
    has_moved = applied.destination not in (None, app.compared_destination)
    return not has_moved and _may_be_helm_today(app) and bool(objects_with_status(app, "OutOfSync"))


def _with_edits(app: App) -> App:
    """Return the record with the drift that it would show if the compared state were the applied one."""
    as_compared = replace(app.applied, matched=app.compared)
    drifted = drifted_objects(as_compared, app, objects_with_status(app, "OutOfSync"), synced_objects(app))
    return replace(app, applied=replace(app.applied, drifted=drifted))


def _unless_of_other_project(app: App, deployed: SourceValues) -> SourceValues:
    """Give an error in the place of values that depend on a project which the deploy may not have had."""
    uses_project = any(isinstance(each, HelmValues) and each.uses_project_name for each in deployed)
    if uses_project and AppState.applied(app).may_be_of_other_project:
        return [SourceUnavailable(_OTHER_PROJECT)]
    return deployed


def _may_have_values(app: App) -> bool:
    earlier = (pinned.source for state in _states(app) - {app.compared} for pinned in state)
    return _may_be_helm_today(app) or any(declared_type(source) in (SourceType.HELM, None) for source in earlier)


def _may_be_helm_today(app: App) -> bool:
    reported = zip(app.compared, app.source_types, strict=True)
    return any(known_type(pinned.source, tool) in (SourceType.HELM, None) for pinned, tool in reported)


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
