"""Matches Palette Applications with Argo CD apps, within one plane."""

from enum import Enum

from gateway.fleet.index import SORT_KEY
from gateway.fleet.plane import Plane, managed_palette_keys
from gateway.model.application import App
from gateway.model.metadata import Record
from gateway.model.namespaces import Management
from gateway.model.palette import PaletteApp


class MatchRule(Enum):
    """The ways in which a match is made, strongest first."""

    ANNOTATION = "ANNOTATION"
    MANAGED = "MANAGED"
    NAME = "NAME"


class Match(Record, frozen=True):
    app: PaletteApp
    rule: MatchRule


def _name_variants(name: str, namespace: str) -> tuple[str, ...]:
    return name, name.removeprefix(f"{namespace}-"), f"{namespace}-{name}"


def _has_unique_name(plane: Plane, app: App) -> bool:
    """Say whether no other app has this name. One that Argo CD does not manage cannot take it from one that it does."""
    same_name = plane.app_index.find("name", app.name)
    if len(same_name) <= 1:
        return bool(same_name)
    management_of = plane.installation.management_of
    rivals = [other.id for other in same_name if management_of(other) in (Management.MANAGED, Management.UNKNOWN)]
    return rivals == [app.id]


def matches_of(plane: Plane, app: App) -> list[Match]:
    """Return each matching Palette Application once, under its strongest rule, strongest first."""
    if not plane.palette_apps:
        return []
    cached = plane.cached_matches.get(app.id)
    if cached and cached[0] is app:
        return cached[1]
    matches = _find_matches(plane, app)
    if plane.apps.get((app.namespace, app.name)) is app:
        plane.cached_matches[app.id] = app, matches
    return matches


def _find_matches(plane: Plane, app: App) -> list[Match]:
    find, stored = plane.palette_index.find, plane.palette_apps
    annotated = [*find("annotation", f"{app.namespace}/{app.name}")]
    # All apps count, seen or not. Otherwise hiding an app would give its match to another app of the same name.
    if (by_name := find("annotation", app.name)) and _has_unique_name(plane, app):
        annotated += by_name
    managed = [*find("tracked_by", app.instance_name(plane.options.argocd_namespace))]
    managed += [stored[key] for key in managed_palette_keys(app) if key in stored]
    named = []
    if namespace := app.destination.namespace:
        named = [item for name in _name_variants(app.name, namespace) if (item := stored.get((namespace, name)))]
    if not (annotated or managed or named):
        return []
    found: dict[str, Match] = {}
    for rule, items in ((MatchRule.ANNOTATION, annotated), (MatchRule.MANAGED, managed), (MatchRule.NAME, named)):
        if len(items) > 1:
            items.sort(key=SORT_KEY)
        for item in items:
            if item.id not in found:
                found[item.id] = Match(item, rule)
    return list(found.values())


def best_match(matches: list[Match]) -> PaletteApp | None:
    """Return the match under the strongest rule, or None if there is none or a tie."""
    tied = len(matches) > 1 and matches[0].rule is matches[1].rule
    return matches[0].app if matches and not tied else None


def candidates_for(plane: Plane, item: PaletteApp) -> list[App]:
    """Return the apps that `item` could match. It also works for an item that has been deleted from the plane."""
    find, control_namespace = plane.app_index.find, plane.options.argocd_namespace
    apps = [*find("manages", (item.namespace or "", item.name))]
    if item.annotated_app:
        namespace, _, name = item.annotated_app.rpartition("/")
        apps += [app for app in find("name", name) if namespace in ("", app.namespace)]
    if item.tracked_by:
        named = find("name", item.tracked_by.rpartition("_")[2])
        apps += [app for app in named if app.instance_name(control_namespace) == item.tracked_by]
    if item.namespace:
        for name in _name_variants(item.name, item.namespace):
            apps += [app for app in find("name", name) if app.destination.namespace == item.namespace]
    return sorted({app.id: app for app in apps}.values(), key=SORT_KEY)


def apps_matching(plane: Plane, item: PaletteApp) -> list[App]:
    candidates = candidates_for(plane, item)
    return [app for app in candidates if any(match.app.id == item.id for match in matches_of(plane, app))]
