"""The field `charts` and the term `usesChart`."""

import math
import time
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from gateway.errors import BadUserInput, GatewayError, SourceUnavailable
from gateway.joins.gate import may_see_values
from gateway.joins.joins import Joins
from gateway.joins.rendering import AppState, read_inputs
from gateway.model.application import App
from gateway.render.helm.used_charts import UsedChart, UsedCharts
from gateway.render.request import ValuesRequest
from gateway.runtime.yielding import in_chunks
from gateway.search.index import KnownInputs
from gateway.search.inputs import known_inputs, unread_reason
from gateway.search.scopes import Scopes
from gateway.search.versions import WantedVersion


async def used_charts(joins: Joins, apps: Sequence[App]) -> list[UsedCharts | GatewayError]:
    """Return each app's charts. A chart's files are inputs, so the charts are remembered for as long as those are."""
    inputs, now = await known_inputs(joins, apps), time.monotonic()
    scopes = Scopes(joins)
    results: dict[int, UsedCharts | GatewayError] = {
        position: known.charts
        for position, known in enumerate(inputs)
        if isinstance(known, KnownInputs)
        and known.charts
        and known.charts_expire > now
        and (not scopes.of(apps[position]).is_gated or may_see_values(joins.view, apps[position]))
    }
    missing = [position for position in range(len(apps)) if position not in results]
    found = await joins.read_values(joins.external.values.get_charts, [apps[each] for each in missing], joins.request)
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
    if app.deploys:
        return app.deploys[0].sources != app.compared
    return app.applied_revision not in (None, app.revision)


async def _deployed_charts(joins: Joins, apps: Sequence[App]) -> list[UsedCharts | GatewayError]:
    """Return the charts of each app's last deploy."""

    def request_of(app: App) -> ValuesRequest:
        if not app.deploys:
            raise SourceUnavailable("it runs an earlier revision, and its history is empty")
        return joins.request(app, app.deploys[0])

    results = await joins.read_values(joins.external.values.get_charts, apps, request_of)
    kustomized = {at: used for at, used in enumerate(results) if isinstance(used, UsedCharts) and used.has_kustomize}
    all_inputs = await read_inputs(joins, [AppState(apps[at], apps[at].deploys[0]) for at in kustomized])
    for (position, used), inputs in zip(kustomized.items(), all_inputs, strict=True):
        unread = str(inputs) if isinstance(inputs, GatewayError) else unread_reason(inputs)
        results[position] = _with_kustomize_doubt(used, unread)
    return results


async def list_charts(joins: Joins, apps: Sequence[App]) -> list[tuple[UsedChart, ...] | GatewayError]:
    """Return the field's value for each app. Lists that may lack charts get one warning, and an empty one an error."""
    results: list[tuple[UsedChart, ...] | GatewayError] = []
    incomplete = []
    for app, used in zip(apps, await used_charts(joins, apps), strict=True):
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
        joins.view.add_warning(SourceUnavailable(summary))
    return results


class UsesChart:
    def __init__(self, wanted: Mapping[str, Any]) -> None:
        self._name, version = wanted["name"].strip().lower(), wanted.get("version")
        if not self._name or "/" in self._name or ":" in self._name:
            raise BadUserInput("where.usesChart.name: expected the name in Chart.yaml, with no repository or version")
        self._version = None if version is None else WantedVersion(version, "where.usesChart.version")
        if self._version and self._version.is_digest:
            raise BadUserInput("where.usesChart.version: expected a version or a range, not a digest")
        self._judge = lru_cache(maxsize=1024)(self._judge_charts)

    async def __call__(self, joins: Joins, apps: Sequence[App]) -> list[bool | GatewayError]:
        """Search the charts that git asks for, and those that an app runs until it is synced."""
        results = await self._judge_all(await used_charts(joins, apps))
        behind = [at for at, app in enumerate(apps) if results[at] is not True and _may_run_other_charts(app)]
        deployed = await self._judge_all(await _deployed_charts(joins, [apps[position] for position in behind]))
        for position, verdict in zip(behind, deployed, strict=True):
            if verdict is True or not results[position]:
                results[position] = verdict
        return results

    async def _judge_all(self, charts: Sequence[UsedCharts | GatewayError]) -> list[bool | GatewayError]:
        results: list[bool | GatewayError] = []
        async for chunk in in_chunks(charts):
            results += [used if isinstance(used, GatewayError) else self._judge(used) for used in chunk]
        return results

    def _judge_charts(self, used: UsedCharts) -> bool | GatewayError:
        doubt = used.reason and f"not all its charts are known: {used.reason}"
        for chart in used.charts:
            if chart.name.lower() == self._name:
                verdict = self._version is None or self._version.admits(chart.version)
                if verdict:
                    return True
                if verdict is None:
                    doubt = doubt or f"version {chart.version} of chart {chart.name} may or may not be in the range"
        return SourceUnavailable(doubt) if doubt else False
