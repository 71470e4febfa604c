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
from gateway.joins.manifests import ManifestsSource
from gateway.ledger.deploys import AppDeploy, read_commits
from gateway.model.application import App
from gateway.model.palette import PaletteApp
from gateway.render.helm.results import Declaration, HelmValues
from gateway.render.helm.used_charts import UsedChart
from gateway.render.inputs.records import Inputs
from gateway.render.manifests.records import Manifests
from gateway.render.source_types import SourceType, known_type
from gateway.render.state import AppState, StateSource
from gateway.runtime.batches import Batches
from gateway.runtime.cache import MISS
from gateway.search.charts import list_charts
from gateway.search.matches import Search
from gateway.sources.palette_api import Deployment, Tier

T = TypeVar("T")
Answer: TypeAlias = T | GatewayError | Awaitable[T | None] | None

_BATCH_SIZES = Histogram(
    "gateway_loader_batch_size", "Keys in one call on a source", ("loader",), buckets=(1, 10, 100, 1_000, 10_000)
)


class Loaders:
    def __init__(self, search: Search, batches: Batches, manifests: ManifestsSource) -> None:
        self._search, self._joins, self._batches = search, search.joins, batches
        self._manifests = manifests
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

    def declaration(self, app: App) -> Answer[Declaration | None]:
        state = AppState.compared(app)
        known = self._joins.known_declaration(state)
        return self._load("declaration", self._joins.declarations, state) if known is MISS else known

    def helm_values(self, state: AppState) -> Answer[HelmValues | None]:
        known = self._joins.known_helm_values(state)
        if known is MISS:
            return self._load("helm_values", self._read_helm_values, state)
        return _as_of(state, known)

    async def _read_helm_values(self, states: list[AppState]) -> list[HelmValues | GatewayError | None]:
        return list(map(_as_of, states, await self._joins.helm_values(states)))

    def source_type(self, source: StateSource) -> Answer[SourceType | None]:
        """Return the source's type. The right to read its repository is needed only if the type must come from git."""
        reported = known_type(source.source, source.reported_type)
        if reported or not source.source.is_git:
            return reported
        state = source.to_read()
        known = self._joins.known_source_type(state)
        return self._load("source_type", self._joins.source_types, state) if known is MISS else known

    def inputs(self, state: AppState) -> Answer[Inputs]:
        return self._load("inputs", self._joins.inputs, state)

    def charts(self, app: App) -> Answer[tuple[UsedChart, ...]]:
        return self._load("charts", partial(list_charts, self._search), app)

    def manifests(self, state: AppState) -> Answer[Manifests]:
        return self._load("manifests", self._manifests.get, state)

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

    def commit(self, deploy: AppDeploy) -> Awaitable[RepoCommit | None]:
        return self._load("commit", partial(read_commits, self._joins), deploy)

    def deployment(self, item: PaletteApp) -> Answer[Deployment]:
        api = self._joins.palette
        return self._load("deployment", api.deployments, key) if api and (key := api.key_for(item)) else None

    def tiers(self, deployment: Deployment) -> Answer[tuple[Tier, ...]]:
        api = self._joins.palette
        return self._load("tiers", api.tiers, deployment.key) if api else None

    def paused(self, deployment: Deployment) -> Answer[bool]:
        api = self._joins.palette
        return self._load("paused", api.paused, deployment.key) if api else None

    def latest_profile_version(self, deployment: Deployment) -> Answer[str]:
        api = self._joins.palette
        return self._load("latest_profile_version", api.latest_profile_versions, deployment) if api else None


def _as_of(state: AppState, values: HelmValues | GatewayError | None) -> HelmValues | GatewayError | None:
    """Mark a deploy's values as incomplete if they depend on a project that it may not have had."""
    if isinstance(values, HelmValues) and values.uses_project_name and state.may_be_of_other_project:
        return values.of_unknown_project()
    return values
