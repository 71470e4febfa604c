"""The field `charts` and the term `usesChart`."""

import math
import time
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from gateway.errors import BadUserInput, GatewayError, SourceUnavailable
from gateway.joins.joins import Joins
from gateway.model.application import App
from gateway.render.helm.used_charts import UsedChart, UsedCharts
from gateway.render.inputs.records import unread_reason
from gateway.render.state import AppState
from gateway.runtime.results import map_each
from gateway.runtime.yielding import in_chunks
from gateway.search.index import KnownInputs
from gateway.search.inputs import known_inputs
from gateway.search.matches import Match, Search, or_else
from gateway.search.versions import WantedVersion


async def used_charts(search: Search, apps: Sequence[App]) -> list[UsedCharts | GatewayError]:
    """Return each app's charts. A chart's files are inputs, so the charts are remembered for as long as those are."""
    joins, inputs, now = search.joins, await known_inputs(search, apps), time.monotonic()

    def remembered(position: int) -> UsedCharts | None:
        known = inputs[position]
        if isinstance(known, GatewayError) or known.charts_expire <= now:
            return None
        if joins.gate.may_withhold(apps[position].plane):
            joins.gate.require_values(AppState.compared(apps[position]))
        return known.charts

    results = {at: used for at, used in enumerate(await map_each(range(len(apps)), remembered)) if used}
    missing = [position for position in range(len(apps)) if position not in results]
    found = await joins.charts([AppState.compared(apps[position]) for position in missing])
    async for chunk in in_chunks(list(zip(missing, found, strict=True))):
        for position, charts in chunk:
            results[position] = charts if isinstance(charts, GatewayError) else _remember(charts, inputs[position], now)
    return [results[position] for position in range(len(apps))]


def _remember(charts: UsedCharts, inputs: KnownInputs | GatewayError, now: float) -> UsedCharts:
    """Add what the inputs say about kustomizations, and keep the result with them."""
    charts = _with_kustomize_doubt(charts, str(inputs) if isinstance(inputs, GatewayError) else inputs.reason)
    if isinstance(inputs, KnownInputs):
        inputs.charts = charts
        inputs.charts_expire = math.inf if charts.lifetime is None else now + charts.lifetime
    return charts


def _with_kustomize_doubt(charts: UsedCharts, unread: str | None) -> UsedCharts:
    if charts.has_kustomize and unread and not charts.reason:
        return replace(charts, reason=f"a kustomization may use charts: {unread}")
    return charts


def _may_run_other_charts(app: App) -> bool:
    """Tell whether the cluster may still have other charts than those that git asks for."""
    if app.sync == "Synced":
        return False
    if app.applied.sources:
        return app.applied.sources != app.compared
    return app.applied_revision not in (None, app.revision)


async def _deployed_charts(joins: Joins, apps: Sequence[App]) -> list[UsedCharts | GatewayError]:
    """Return the charts that were last applied for each app."""

    def last_deployed(app: App) -> AppState:
        if not app.applied.sources:
            raise SourceUnavailable("it runs an earlier revision, and its history is empty")
        return AppState.applied(app)

    results = await joins.charts(await map_each(apps, last_deployed))
    kustomized = {at: used for at, used in enumerate(results) if isinstance(used, UsedCharts) and used.has_kustomize}
    all_inputs = await joins.inputs([last_deployed(apps[position]) for position in kustomized])
    for (position, used), inputs in zip(kustomized.items(), all_inputs, strict=True):
        unread = str(inputs) if isinstance(inputs, GatewayError) else unread_reason(inputs)
        results[position] = _with_kustomize_doubt(used, unread)
    return results


async def list_charts(search: Search, apps: Sequence[App]) -> list[tuple[UsedChart, ...] | GatewayError]:
    """Return the field's value for each app. Lists that may lack charts get one warning, and an empty one an error."""
    results: list[tuple[UsedChart, ...] | GatewayError] = []
    incomplete = []
    for app, used in zip(apps, await used_charts(search, apps), strict=True):
        if isinstance(used, GatewayError):
            results.append(used)
        elif used.reason and not used.charts:
            results.append(SourceUnavailable(f"the charts of {app.name} are not known: {used.reason}"))
        else:
            results.append(used.charts)
            if used.reason:
                incomplete.append(f"{app.id}: {used.reason}")
    if incomplete:
        summary = f"charts: {len(incomplete):,} of the apps may have more than are listed, such as {incomplete[0]}"
        search.joins.view.add_warning(SourceUnavailable(summary))
    return results


class UsesChart:
    def __init__(self, wanted: Mapping[str, Any]) -> None:
        self._name, version = wanted["name"].strip().lower(), wanted.get("version")
        if not self._name or "/" in self._name or ":" in self._name:
            raise BadUserInput("where.usesChart.name: expected the name in Chart.yaml, with no repository or version")
        self._version = None if version is None else WantedVersion(version, "where.usesChart.version")
        if self._version and self._version.is_digest:
            raise BadUserInput("where.usesChart.version: expected a version or a range, not a digest")
        self._matches = lru_cache(maxsize=1024)(self._matches_charts)

    async def __call__(self, search: Search, apps: Sequence[App]) -> list[Match]:
        """Search the charts that git asks for, and those that an app runs until it is synced."""

        compared = await used_charts(search, apps)
        floating = self._with_floating_version(apps, compared) if self._version else set()

        async def by_last_deploy(unmatched: list[App]) -> list[Match]:
            behind = [app for app in unmatched if _may_run_other_charts(app) or app.id in floating]
            matches = await map_each(await _deployed_charts(search.joins, behind), self._matches)
            by_id = {app.id: match for app, match in zip(behind, matches, strict=True)}
            return [by_id.get(app.id, False) for app in unmatched]

        return await or_else(apps, await map_each(compared, self._matches), by_last_deploy)

    def _with_floating_version(self, apps: Sequence[App], compared: list[UsedCharts | GatewayError]) -> set[str]:
        """Return the ids of the deployed apps that may run an older version of the chart than its range gives today.

        Such an app can be Synced, since Argo CD caches what it has rendered.
        """
        return {
            app.id
            for app, used in zip(apps, compared, strict=True)
            if isinstance(used, UsedCharts) and used.lifetime is not None and app.applied.sources
            if any(chart.floats and chart.name.lower() == self._name for chart in used.charts)
        }

    def _matches_charts(self, used: UsedCharts) -> Match:
        doubt = used.reason and f"not all its charts are known: {used.reason}"
        for chart in used.charts:
            if chart.name.lower() == self._name:
                is_admitted = self._version is None or self._version.admits(chart.version)
                if is_admitted:
                    return True
                if is_admitted is None:
                    doubt = doubt or f"version {chart.version} of chart {chart.name} may or may not be in the range"
        return SourceUnavailable(doubt) if doubt else False
