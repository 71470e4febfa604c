"""Joins that may need git or the Palette API. Each takes a whole batch and gives a result or an error per item."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from gateway.errors import GatewayError
from gateway.fleet.view import FleetView
from gateway.model.app_set import AppSet
from gateway.model.application import App, Deploy, PinnedSource
from gateway.runtime.yielding import LoopYielder
from gateway.sources.git import GitStore, Remote
from gateway.sources.palette_api import PaletteApi
from gateway.values.app_sets import AppSetEvaluator, Evaluation
from gateway.values.helm import Declaration, HelmValues, ValuesReader, ValuesRequest, request_for

T = TypeVar("T")
R = TypeVar("R")
G = TypeVar("G", bound=Hashable)


@dataclass(frozen=True)
class ExternalSources:
    git: GitStore
    app_sets: AppSetEvaluator
    values: ValuesReader
    palette: PaletteApi | None


async def by_group(
    items: Sequence[T],
    group_of: Callable[[T], G | None],
    fetch: Callable[[G, list[T]], Awaitable[Sequence[R | GatewayError]]],
) -> list[R | GatewayError | None]:
    """One `fetch` per group, all at once. An item with no group gives None; a failure costs its item or its group."""
    results: list[R | GatewayError | None] = [None] * len(items)
    groups: defaultdict[G, list[int]] = defaultdict(list)
    yielder = LoopYielder()
    for position, item in enumerate(items):
        try:
            if (group := group_of(item)) is not None:
                groups[group].append(position)
        except GatewayError as error:
            results[position] = error
        await yielder.yield_if_due()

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
    def __init__(self, view: FleetView, external: ExternalSources) -> None:
        self.view, self.external = view, external

    def request(self, app: App, deploy: Deploy | None = None) -> ValuesRequest:
        return request_for(app, self.view.installation(app.plane), deploy)

    def remote(self, app: App, pinned: PinnedSource) -> Remote:
        installation = self.view.installation(app.plane)
        return self.external.git.remote(pinned.source.fetch_url, app.effective_project, installation)

    async def requests(self, apps: Sequence[App]) -> list[ValuesRequest]:
        requests, yielder = [], LoopYielder()
        for app in apps:
            requests.append(self.request(app))
            await yielder.yield_if_due()
        return requests

    async def declarations(self, apps: Sequence[App]) -> list[Declaration | GatewayError | None]:
        return await self.external.values.declarations.get_many(await self.requests(apps))

    async def helm_values(self, apps: Sequence[App]) -> list[HelmValues | GatewayError | None]:
        return await self.external.values.helm_values.get_many(await self.requests(apps))

    async def evaluation(self, app_set: AppSet) -> Evaluation:
        return await self.external.app_sets.evaluate(app_set, self.view.installation(app_set.plane))

    async def map_app_set_evaluations(
        self, apps: Sequence[App], read: Callable[[Evaluation, App], R | GatewayError]
    ) -> list[R | GatewayError | None]:
        """`read` each app's ApplicationSet. None for an app that has none."""

        async def evaluate(app_set: AppSet, children: list[App]) -> list[R | GatewayError]:
            evaluation, results, yielder = await self.evaluation(app_set), [], LoopYielder()
            for app in children:
                results.append(read(evaluation, app))
                await yielder.yield_if_due()
            return results

        return await by_group(apps, self.view.owner, evaluate)
