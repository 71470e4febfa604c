"""Joins apps to what repositories say of them, for one caller. Each method has the gate check what it reads.

A method that takes a batch gives a result or an error for each item, in order.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from msgspec.structs import replace

from gateway.app_sets import Evaluation, Generation, Pin
from gateway.errors import Forbidden, GatewayError, InvalidSourceData, SourceUnavailable
from gateway.fleet.view import FleetView
from gateway.joins.file_leaves import read_leaves
from gateway.joins.gate import Gate, Read
from gateway.joins.git_history import GitHistory
from gateway.joins.readers import Readers
from gateway.joins.revisions import RevisionResolver
from gateway.model.app_set import AppSet
from gateway.model.application import App
from gateway.model.installation import Installation
from gateway.model.sources import Source
from gateway.render.heads import with_git_heads
from gateway.render.helm.results import Declaration, HelmValues
from gateway.render.helm.used_charts import UsedCharts
from gateway.render.inputs.moves import MovedInputs, are_untouched
from gateway.render.inputs.records import Inputs
from gateway.render.manifests.annotations import with_annotations_masked
from gateway.render.manifests.records import Manifests
from gateway.render.request import RenderRequest, request_for, with_unresolved_reason
from gateway.render.source_types import SourceType
from gateway.render.state import AppState
from gateway.runtime.cache import Miss
from gateway.runtime.results import by_group, fetch_results, map_each, map_results
from gateway.runtime.yielding import in_chunks
from gateway.sources.git import Remote
from gateway.values.leaves import Leaves

R = TypeVar("R")
Derived = TypeVar("Derived", bound=Inputs | Manifests | None)
States = Sequence[AppState]
ValuesBySource = dict[int | None, HelmValues | GatewayError | None]  # by position; None if Helm does not render it


class Joins:
    """The only way from a caller's view of the fleet to a repository."""

    def __init__(self, readers: Readers, view: FleetView) -> None:
        self.view = view
        self.gate = Gate(view, readers.git)
        self.git: GitHistory = readers.git
        self.masker, self.palette = readers.masker, readers.palette
        self._readers, self._render = readers, readers.render

    # Values, which need `repositories, get`

    async def declarations(self, states: States) -> list[Declaration | GatewayError | None]:
        return await map_results(states, self._values_request, self._render.get_declarations)

    async def helm_values(self, states: States) -> list[HelmValues | GatewayError | None]:
        """Return the values of the source that each state is narrowed to, or else of the first that Helm renders."""
        return await map_results(states, self._values_request, self._render.get_helm_values)

    async def source_types(self, states: States) -> list[SourceType | GatewayError | None]:
        return await map_results(states, self._values_request, self._render.get_source_types)

    async def charts(self, states: Sequence[AppState | GatewayError]) -> list[UsedCharts | GatewayError]:
        return await map_results(states, self._values_request, self._render.get_charts)

    def known_declaration(self, state: AppState) -> Declaration | GatewayError | Miss | None:
        """Return the declaration if it is in memory. The next two methods do likewise."""
        return self._render.declarations.peek(self._values_request(state))

    def known_helm_values(self, state: AppState) -> HelmValues | GatewayError | Miss | None:
        return self._render.helm_values.peek(self._values_request(state))

    def known_source_type(self, state: AppState) -> SourceType | GatewayError | Miss | None:
        return self._render.source_types.peek(self._values_request(state))

    async def values_by_source(self, states: States) -> list[list[HelmValues | GatewayError | None]]:
        """Return, for each state, the values of each source that renders something."""
        return await _per_source(states, self.helm_values)

    async def values_to_compare(self, states: States) -> list[ValuesBySource]:
        """Do as `values_by_source` for a comparison, in which only the sources that Helm renders need the right.

        A source with no revision gets incomplete values, which tells it from one that Helm does not render.
        """

        async def read(sources: States) -> list[HelmValues | GatewayError | None]:
            requests = await map_each(await self._derived_requests(sources), with_unresolved_reason)
            found = await fetch_results(requests, self._render.get_helm_values)
            return await map_each(zip(sources, found, strict=True), shown)

        def shown(read: tuple[AppState, HelmValues | GatewayError | None]) -> HelmValues | GatewayError | None:
            state, values = read
            if values is not None:
                self.gate.require_values(state)
            return values

        positions = ([source.position for source in state.each_rendering_source()] for state in states)
        found = await _per_source(states, read)
        return [dict(zip(own, values, strict=True)) for own, values in zip(positions, found, strict=True)]

    def _values_request(self, state: AppState) -> RenderRequest:
        self.gate.require_values(state)
        return self._request(state)

    def _request(self, state: AppState) -> RenderRequest:
        return request_for(state, self.view.installation_for(state.app))

    # What Argo CD derives from a repository for anyone who may get the app

    async def inputs(self, states: States) -> list[Inputs | GatewayError]:
        return await self._derive(states, self._render.get_inputs)

    async def manifests(self, states: States) -> list[Manifests | GatewayError | None]:
        """Render each state. The result is None for one that has no source."""
        results = await self._derive(states, self._render.get_manifests)
        # A failure may tell of the files in a remote base, so it is shown only to a caller who may see the inputs.
        failed = [index for index, result in enumerate(results) if isinstance(result, InvalidSourceData)]
        for index, inputs in zip(failed, await self.inputs([states[index] for index in failed]), strict=True):
            if isinstance(inputs, Forbidden | SourceUnavailable):
                results[index] = inputs
        return await map_each(zip(states, results, strict=True), lambda each: self._as_shown(*each))

    def _as_shown(self, state: AppState, result: Manifests | GatewayError | None) -> Manifests | GatewayError | None:
        if state.is_absent:
            return Manifests()
        if not isinstance(result, Manifests):
            return result
        return with_annotations_masked(result, self.view.installation_for(state.app).sensitive_annotations)

    async def values_to_mask(self, state: AppState) -> list[HelmValues]:
        """Return those of a state's values that can be read, in order to mask copies of them. Never serve them."""
        requests = await self._derived_requests(state.each_rendering_source())
        found = await fetch_results(requests, self._render.get_helm_values)
        return [values for values in found if isinstance(values, HelmValues)]

    async def remotes(self, sources: Sequence[tuple[App, Source]]) -> list[Remote | GatewayError]:
        """Return the remote of each git source, with which `git` can be asked for its commits."""
        refusals = await self.gate.refusals([Read(app, [source]) for app, source in sources])
        admitted = (refusal or item for item, refusal in zip(sources, refusals, strict=True))
        return await map_each(admitted, lambda item: self._remote(*item))

    async def file_leaves(self, remote: Remote, wanted: Sequence[tuple[str, str]]) -> list[Leaves]:
        """Return the leaves of each commit and path, in order to compare versions of inputs. Never serve them."""
        return await read_leaves(self._readers.git, remote, wanted)

    async def at_heads(self, state: AppState, *, afresh: bool = False) -> AppState:
        """Pin each git source that has no commit to the head of its `targetRevision`, which is what a sync resolves.

        The heads are those of the last poll. With `afresh`, the remotes are asked first, as they are for a sync.
        """
        if all(pinned.revision or not pinned.source.is_git for pinned in state.sources):
            return state
        (request,) = await self._derived_requests([state])
        if isinstance(request, GatewayError):
            return state  # Reading the state reports it.
        if afresh:
            await asyncio.gather(*(self._poll(state.app, each.source) for each in state.sources if not each.revision))
        return replace(state, sources=await with_git_heads(self._readers.git, request))

    async def _poll(self, app: App, source: Source) -> None:
        with suppress(GatewayError):  # Reading the head reports an outage, and a mirror has no remote to ask.
            await self._readers.git.current_head(self._remote(app, source), source.target_revision, source.tag_prefix)

    async def are_untouched(self, apps: Sequence[MovedInputs]) -> list[bool]:
        """Tell whether inputs that were read earlier still hold at later commits."""
        return await are_untouched(self._readers.git, apps)

    def revision_resolver(self, app: App) -> RevisionResolver:
        """Return what pins one sync of the app. The caller must have been allowed to sync it."""
        return RevisionResolver(self._readers.git, self._readers.charts, self.view.installation_for(app))

    def _remote(self, app: App, source: Source) -> Remote:
        return self._readers.git.remote(source.fetch_url, app.effective_project, self.view.installation_for(app))

    async def _derived_requests(self, states: States) -> list[RenderRequest | GatewayError]:
        refusals = await self.gate.refusals(list(map(Read.of, states)))
        admitted = (refusal or state for state, refusal in zip(states, refusals, strict=True))
        return await map_each(admitted, self._request)

    async def _derive(
        self, states: States, get: Callable[[list[RenderRequest]], Awaitable[Sequence[Derived | GatewayError]]]
    ) -> list[Derived | GatewayError]:
        results = await fetch_results(await self._derived_requests(states), get)
        # Which remote bases an app has is known only once it has been read.
        with_bases = {
            index: Read.of(states[index], result.remote_bases)
            for index, result in enumerate(results)
            if isinstance(result, Inputs | Manifests) and result.remote_bases
        }
        for index, refusal in zip(with_bases, await self.gate.refusals(list(with_bases.values())), strict=True):
            if refusal:
                results[index] = refusal
        return results

    # ApplicationSets

    async def evaluation(self, app_set: AppSet) -> Evaluation:
        evaluation = await self._readers.app_sets.evaluate(app_set, self.view.installation_for(app_set))
        self.gate.require_generators(app_set, evaluation)
        return evaluation

    async def generation(
        self, app_set: AppSet, pins: Sequence[Pin] = (), *, installation: Installation | None = None
    ) -> Generation:
        """Return the Applications that a set generates with the pinned branches at their commits.

        The set may be one that is only proposed. Give it an `installation` without the Secrets that it must not use.
        """
        installation = installation or self.view.installation_for(app_set)
        evaluation = await self._readers.app_sets.evaluate_at(app_set, installation, pins)
        self.gate.require_generators(app_set, evaluation)
        return Generation(app_set, installation, evaluation)

    def known_evaluation(self, app_set: AppSet) -> Evaluation | None:
        """Return the set's evaluation if a current one is in memory."""
        evaluation = self._readers.app_sets.peek(app_set, self.view.installation_for(app_set))
        if evaluation:
            self.gate.require_generators(app_set, evaluation)
        return evaluation

    def generating_set(self, app: App) -> AppSet | None:
        """Return the app's ApplicationSet, in order to read the app's row. Raises if that may not be shown."""
        app_set = self.view.owner(app)
        if app_set:
            self.gate.require_parameters(app)
            if self.view.installation_for(app) is not self.view.installation_for(app_set):
                # The set's rows may have been made with Secrets, and any app can name the set as its owner.
                self.view.require_managed(app, f"the parameters of {app.name} are not shown")
        return app_set

    async def map_app_set_evaluations(
        self, apps: Sequence[App], read: Callable[[Evaluation, App], R | GatewayError]
    ) -> list[R | GatewayError | None]:
        """Call `read` with each app and the evaluation of its ApplicationSet. An app with no set gives None."""

        def with_set(app: App) -> tuple[AppSet, App] | None:
            app_set = self.generating_set(app)
            return (app_set, app) if app_set else None

        async def read_children(app_set: AppSet, children: list[App]) -> list[R | GatewayError]:
            evaluation = await self.evaluation(app_set)
            return await map_each(children, lambda app: read(evaluation, app))

        return await map_results(apps, with_set, lambda pairs: by_group(read_children, pairs))


OpenJoins = Callable[[FleetView], Joins]  # all that the packages above this one are given


async def _per_source(states: States, read: Callable[[States], Awaitable[Sequence[R]]]) -> list[list[R]]:
    """Read each source that renders something, all in one batch, and group the results by state."""
    narrowed: list[list[AppState]] = []
    async for chunk in in_chunks(states):
        narrowed += (state.each_rendering_source() for state in chunk)
    results = iter(await read([source for sources in narrowed for source in sources]))
    return [[next(results) for _ in sources] for sources in narrowed]
