"""Gives resolvers their joins: at once if the value is cached, else through a dataloader that batches the reads."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, TypeAlias, TypeVar

from prometheus_client import Histogram

from gateway.app_sets import AppSetValues, Evaluation
from gateway.compare.commits import RepoCommit
from gateway.compare.promotion import RevisionKind, contain_commit
from gateway.errors import GatewayError
from gateway.findings import Finding, findings_of
from gateway.joins.gate import AppRead
from gateway.joins.joins import GetValues, Joins
from gateway.joins.rendering import AppState, read_inputs, read_manifests
from gateway.ledger.deploys import AppDeploy, read_commits
from gateway.model.application import App, Deploy
from gateway.model.palette import PaletteApp
from gateway.render.helm import Declaration, HelmValues, ValuesRequest, value_changes
from gateway.render.helm.results import any_packed
from gateway.render.helm.trees import in_thread
from gateway.render.helm.used_charts import UsedChart
from gateway.render.inputs.records import Inputs
from gateway.render.manifests.records import Manifests
from gateway.render.request import AppSource
from gateway.render.source_types import SourceType, known_type
from gateway.runtime.batches import Batches
from gateway.runtime.cache import MISS, BatchCache
from gateway.runtime.yielding import LoopYielder
from gateway.search.charts import list_charts
from gateway.sources.palette_api import Deployment, Tier
from gateway.values.diff import ValueChange

T = TypeVar("T")
Answer: TypeAlias = T | GatewayError | Awaitable[T | None] | None

_BATCH_SIZES = Histogram(
    "gateway_loader_batch_size", "Keys in one call on a source", ("loader",), buckets=(1, 10, 100, 1_000, 10_000)
)


async def read_deploy_commits(joins: Joins, deploys: Sequence[AppDeploy]) -> list[RepoCommit | GatewayError | None]:
    await joins.derived.prepare(AppRead(each.app, each.deploy) for each in deploys)
    return await read_commits(joins, deploys)


class Loaders:
    def __init__(self, joins: Joins, batches: Batches) -> None:
        self._joins, self._external, self._batches = joins, joins.external, batches
        self._evaluations: dict[str, Evaluation | None] = {}

    def _load(
        self, name: str, fetch: Callable[[list[Any]], Awaitable[Sequence[Any]]], key: Any, variant: str = ""
    ) -> asyncio.Future[Any]:
        """Add a key to the next batch of `name`. Each `variant`, such as a field's argument, has batches of its own."""

        def measured(keys: list[Any]) -> Awaitable[Sequence[Any]]:
            _BATCH_SIZES.labels(name).observe(len(keys))
            return fetch(keys)

        # Nothing is remembered, because each source has its own cache, which is bounded and can expire.
        return self._batches.load((name, variant), measured, key)

    def _values(
        self, name: str, cache: BatchCache[ValuesRequest, T], get: GetValues[T], request: ValuesRequest
    ) -> Answer[T]:
        known = cache.peek(request)
        return self._load(name, get, request) if known is MISS else known

    def declaration(self, app: App) -> Answer[Declaration | None]:
        values = self._external.values
        return self._values("declaration", values.declarations, values.get_declarations, self._joins.request(app))

    def helm_values(self, app: App, deploy: Deploy | None = None) -> Answer[HelmValues | None]:
        return self._helm_values(self._joins.request(app, deploy))

    def _helm_values(self, request: ValuesRequest) -> Answer[HelmValues | None]:
        values = self._external.values
        return self._values("helm_values", values.helm_values, values.get_helm_values, request)

    def source_helm_values(self, source: AppSource) -> Answer[HelmValues | None]:
        return self._helm_values(source.narrow(self._joins.request(source.app, source.deploy)))

    def source_type(self, source: AppSource) -> Answer[SourceType | None]:
        """Return the source's type. The right to read its repository is needed only if the type must come from git."""
        known = known_type(source.source, source.reported_type)
        if known or not source.source.is_git:
            return known
        values = self._external.values
        request = source.narrow(self._joins.request(source.app, source.deploy))
        return self._values("source_type", values.source_types, values.get_source_types, request)

    def inputs(self, app: App) -> Answer[Inputs]:
        return self._load("inputs", partial(read_inputs, self._joins), AppState(app))

    def charts(self, app: App) -> Answer[tuple[UsedChart, ...]]:
        return self._load("charts", partial(list_charts, self._joins), app)

    def manifests(self, app: App, deploy: Deploy | None = None) -> Answer[Manifests]:
        return self._load("manifests", partial(read_manifests, self._joins), AppState(app, deploy))

    def app_set_values(self, app: App) -> Answer[AppSetValues]:
        if app.app_set_name is None:
            return None
        owner = self._joins.generating_set(app)
        if owner is None:
            return AppSetValues(None, None, False, f"its ApplicationSet {app.app_set_name} no longer exists")
        if owner.id not in self._evaluations:
            self._evaluations[owner.id] = self._joins.known_evaluation(owner)
        if evaluation := self._evaluations[owner.id]:
            return evaluation.values_for(app)
        return self._load("app_set_values", self._app_set_values, app)

    async def _app_set_values(self, apps: list[App]) -> Sequence[AppSetValues | GatewayError | None]:
        return await self._joins.map_app_set_evaluations(apps, lambda evaluation, app: evaluation.values_for(app))

    def findings(self, app: App) -> Answer[list[Finding]]:
        return self._load("findings", partial(findings_of, self._joins), app)

    def contains(self, app: App, commit: str, at: RevisionKind) -> Answer[bool]:
        load = partial(contain_commit, self._joins, commit=commit, at=at)
        return self._load("contains", load, app, variant=f"{at.name} {commit}")

    def commit(self, deploy: AppDeploy) -> Answer[RepoCommit]:
        return self._load("commit", partial(read_deploy_commits, self._joins), deploy)

    def value_changes(self, previous: AppDeploy, deploy: AppDeploy) -> Awaitable[list[ValueChange] | None]:
        return self._load("value_changes", self._value_changes, (previous, deploy))

    async def _value_changes(self, pairs: list[tuple[AppDeploy, AppDeploy]]) -> list[Answer[list[ValueChange]]]:
        deploys = [item for pair in pairs for item in pair]
        values = await self._joins.read_values(
            self._external.values.get_helm_values, deploys, lambda item: self._joins.request(item.app, item.deploy)
        )
        results: list[Answer[list[ValueChange]]] = []
        yielder = LoopYielder()
        for before, after in zip(values[::2], values[1::2], strict=True):
            if isinstance(before, HelmValues) and isinstance(after, HelmValues):
                try:
                    compare = partial(value_changes, before, after)
                    results.append(await in_thread(compare) if any_packed((before, after)) else compare())
                except GatewayError as error:
                    results.append(error)
            else:
                results.append(next((side for side in (after, before) if isinstance(side, GatewayError)), None))
            await yielder.yield_if_due()
        return results

    def deployment(self, item: PaletteApp) -> Answer[Deployment]:
        api = self._external.palette
        return self._load("deployment", api.deployments, key) if api and (key := api.key_for(item)) else None

    def tiers(self, deployment: Deployment) -> Answer[tuple[Tier, ...]]:
        api = self._external.palette
        return self._load("tiers", api.tiers, deployment.key) if api else None
