"""Adds an app's Palette counterpart to the verdict on an app that Argo CD calls ready."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

from msgspec.structs import replace

from gateway.compare.readiness import Readiness, waiting
from gateway.errors import GatewayError
from gateway.fleet.palette.drift import other_profile, profile_problem, with_cause
from gateway.fleet.view import FleetView
from gateway.model.application import App
from gateway.model.palette import PaletteApp
from gateway.sources.palette_api import Deployment, Tier

# Gives what Palette's API says against an Application, or None if it says nothing against it or is not asked.
AskPalette = Callable[[PaletteApp], Awaitable[str | None]]


def _counterparts(view: FleetView, app: App) -> list[PaletteApp]:
    """Return the matches under the strongest rule. Of several, none can be passed over."""
    matches = view.palette_matches(app)
    return [match.app for match in matches if match.rule is matches[0].rule]


def _crossplane_problem(view: FleetView, item: PaletteApp) -> str | None:
    if item.deleting:
        return "is being deleted"
    if not item.ready:
        problem = "is not yet reported as ready" if item.ready is None else "is not ready"
        return with_cause(problem, item.conditions, "Ready")
    if item.paused:
        return "is paused, so its present state is not known"
    if not item.synced:
        problem = "is not yet reported as synced" if item.synced is None else "is not synced"
        return with_cause(problem, item.conditions, "Synced")
    if difference := other_profile(item, item.observed):  # The conditions may date from before an edit of the spec.
        return difference
    profile = view.chosen_profile(item)
    return profile_problem(profile) if profile else None


def deployment_problem(item: PaletteApp, deployment: Deployment | None, tiers: tuple[Tier, ...] | None) -> str | None:
    """Apply the rule of Palette's Terraform provider: the state is Deployed, and every tier is ready."""
    if deployment is None or tiers is None:
        return "has no deployment in Palette"
    if difference := other_profile(item, deployment):  # The state is then that of the earlier profile.
        return difference
    for tier in tiers:
        if not tier.ready:
            cause = tier.message or tier.reason
            return f"has the tier {tier.name}, which is not ready" + (f" ({cause})" if cause else "")
    return None if deployment.state == "Deployed" else f"has the state {deployment.state or 'unknown'} in Palette"


def _describe(name: str, problem: str) -> str:
    return f"its Palette counterpart {name} {problem}"


async def require_counterpart(ready: Readiness, view: FleetView, app: App, ask_palette: AskPalette) -> Readiness:
    """Return WAITING until the counterpart is ready too. Raises if that cannot be known."""
    items = _counterparts(view, app)
    if unseen := view.unseen_palette_apps(app):
        return waiting(_describe(unseen[0], "is not on its plane"))
    for item in items:
        if problem := _crossplane_problem(view, item) or await ask_palette(item):
            return waiting(_describe(item.name, problem))
    return ready if items else replace(ready, warning="it has no Palette counterpart")


def warn_of_counterpart(ready: Readiness, view: FleetView, app: App) -> Readiness:
    """Add what Crossplane says against the counterpart. Nothing about Palette can fail a caller who did not ask."""
    with suppress(GatewayError):
        for item in _counterparts(view, app):
            if problem := _crossplane_problem(view, item):
                return replace(ready, warning=_describe(item.name, problem))
    return ready
