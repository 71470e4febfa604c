"""Joins that may need git or the Palette API. Each takes a whole batch and gives a result or an error per item."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias, TypeVar

from gateway.app_sets import AppSetEvaluator, Evaluation
from gateway.errors import GatewayError
from gateway.fleet.view import FleetView
from gateway.joins.gate import (
    DerivedAccess,
    require_app_repositories,
    require_generator_repositories,
)
from gateway.model.app_set import AppSet
from gateway.model.application import App, Deploy, PinnedSource
from gateway.render.helm import Declaration, HelmValues, ValuesReader, ValuesRequest, request_for
from gateway.render.reader import RenderReader
from gateway.render.request import for_position
from gateway.runtime.yielding import LoopYielder, in_chunks
from gateway.search.index import SearchMemory
from gateway.sources.charts import ChartStore
from gateway.sources.git import GitStore, Remote
from gateway.sources.palette_api import PaletteApi
from gateway.values.masking import Masker

T = TypeVar("T")
R = TypeVar("R")
G = TypeVar("G", bound=Hashable)
GetValues: TypeAlias = Callable[[Sequence[ValuesRequest]], Awaitable[Sequence[R | GatewayError]]]


@dataclass(frozen=True)
class ExternalSources:
    git: GitStore
    charts: ChartStore
    app_sets: AppSetEvaluator
    values: ValuesReader
    rendering: RenderReader
    masker: Masker
    palette: PaletteApi | None
    search: SearchMemory = field(default_factory=SearchMemory)


async def by_group(
    items: Sequence[T],
    group_of: Callable[[T], G | None],
    fetch: Callable[[G, list[T]], Awaitable[Sequence[R | GatewayError]]],
) -> list[R | GatewayError | None]:
    """Calls `fetch` for all groups at once. An item gives None if it has no group, and the error if either fails."""
    results: list[R | GatewayError | None] = [None] * len(items)
    groups: defaultdict[G, list[int]] = defaultdict(list)
    async for positions in in_chunks(range(len(items))):
        for position in positions:
            try:
                if (group := group_of(items[position])) is not None:
                    groups[group].append(position)
            except GatewayError as error:
                results[position] = error

    async def fill(group: G, positions: list[int]) -> None:
        try:
            fetched = await fetch(group, [items[position] for position in positions])
        except GatewayError as error:
            fetched = [error] * len(positions)
        for position, result in zip(positions, fetched, strict=True):
            results[position] = result

    await asyncio.gather(*(fill(group, positions) for group, positions in groups.items()))
    return results


class Joins:
    """The only way from a caller's view to a repository: `request`, `remote` and the evaluations check access."""

    def __init__(self, view: FleetView, external: ExternalSources) -> None:
        self.view, self.external = view, external
        self.derived = DerivedAccess(view, external.git)

    def request(self, app: App, deploy: Deploy | None = None) -> ValuesRequest:
        """Return the key of the app's values. Raises if the caller may not see them."""
        require_app_repositories(self.view, app, deploy)
        return request_for(app, self.view.installation_for(app), deploy)

    def remote(self, app: App, pinned: PinnedSource) -> Remote:
        """Return the remote of one source. Raises if it may not be read, or the caller may not see its commits.

        Await `derived.prepare` for the app first.
        """
        self.derived.require_source(app, pinned.source)
        installation = self.view.installation_for(app)
        return self.external.git.remote(pinned.source.fetch_url, app.effective_project, installation)

    async def read_values(
        self, get: GetValues[R], items: Sequence[T], request_of: Callable[[T], ValuesRequest]
    ) -> list[R | GatewayError]:
        """Read one batch of values. An item whose values the caller may not see gets that error."""
        requests: list[ValuesRequest | GatewayError] = []
        yielder = LoopYielder()
        for item in items:
            try:
                requests.append(request_of(item))
            except GatewayError as error:
                requests.append(error)
            await yielder.yield_if_due()
        results = iter(await get([each for each in requests if not isinstance(each, GatewayError)]))
        return [each if isinstance(each, GatewayError) else next(results) for each in requests]

    async def declarations(self, apps: Sequence[App]) -> list[Declaration | GatewayError | None]:
        return await self.read_values(self.external.values.get_declarations, apps, self.request)

    async def helm_values(
        self, apps: Sequence[App], *, deployed: bool = False
    ) -> list[list[HelmValues | GatewayError | None]]:
        """Return, for each app, the values of each compared source that renders something.

        With `deployed`, the sources are those of the last deploy, which every app must have.
        """
        wanted: list[tuple[int, int]] = []
        async for chunk in in_chunks(range(len(apps))):
            for index in chunk:
                sources = apps[index].deploys[0].sources if deployed else apps[index].compared
                wanted += ((index, at) for at, pinned in enumerate(sources) if pinned.source.renders)

        def request_of(item: tuple[int, int]) -> ValuesRequest:
            index, position = item
            app = apps[index]
            return for_position(self.request(app, app.deploys[0] if deployed else None), position)

        results = await self.read_values(self.external.values.get_helm_values, wanted, request_of)
        by_app: list[list[HelmValues | GatewayError | None]] = [[] for _ in apps]
        for (index, _), result in zip(wanted, results, strict=True):
            by_app[index].append(result)
        return by_app

    async def evaluation(self, app_set: AppSet) -> Evaluation:
        evaluation = await self.external.app_sets.evaluate(app_set, self.view.installation_for(app_set))
        require_generator_repositories(self.view, app_set, evaluation)
        return evaluation

    def known_evaluation(self, app_set: AppSet) -> Evaluation | None:
        """Return the set's evaluation if a current one is in memory."""
        evaluation = self.external.app_sets.peek(app_set, self.view.installation_for(app_set))
        if evaluation:
            require_generator_repositories(self.view, app_set, evaluation)
        return evaluation

    def generating_set(self, app: App) -> AppSet | None:
        """Return the app's ApplicationSet, in order to read the app's row. Raises if that may not be shown."""
        app_set = self.view.owner(app)
        if app_set:
            require_app_repositories(self.view, app)
            if self.view.installation_for(app) is not self.view.installation_for(app_set):
                # The set's rows may have been made with Secrets, and any app can name the set as its owner.
                self.view.require_managed(app, f"the parameters of {app.name} are not shown")
        return app_set

    async def map_app_set_evaluations(
        self, apps: Sequence[App], read: Callable[[Evaluation, App], R | GatewayError]
    ) -> list[R | GatewayError | None]:
        """Calls `read` with each app and the evaluation of its ApplicationSet. An app with no set gives None."""

        async def evaluate(app_set: AppSet, children: list[App]) -> list[R | GatewayError]:
            evaluation, results, yielder = await self.evaluation(app_set), [], LoopYielder()
            for app in children:
                results.append(read(evaluation, app))
                await yielder.yield_if_due()
            return results

        return await by_group(apps, self.generating_set, evaluate)
