"""Counts apps by one of their properties."""

from collections import Counter
from collections.abc import Callable, Iterable
from enum import Enum
from functools import cache, partial
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

from gateway.fleet.clusters import ClusterGroups
from gateway.fleet.services import environment_or_warning
from gateway.fleet.view import FleetView
from gateway.formats.urls import normalize_repo_url
from gateway.model.application import App


class Facet(Enum):
    PLANE = "PLANE"
    PROJECT = "PROJECT"
    CLUSTER = "CLUSTER"
    DESTINATION_NAMESPACE = "DESTINATION_NAMESPACE"
    APP_SET = "APP_SET"
    HEALTH = "HEALTH"
    SYNC = "SYNC"
    PHASE = "PHASE"
    SERVICE = "SERVICE"
    ENVIRONMENT = "ENVIRONMENT"


_FACET_VALUES: dict[Facet, Callable[[App], str | None]] = {
    Facet.PLANE: attrgetter("plane"),
    Facet.PROJECT: attrgetter("effective_project"),
    Facet.DESTINATION_NAMESPACE: attrgetter("destination.namespace"),
    Facet.APP_SET: attrgetter("app_set_name"),
    Facet.HEALTH: attrgetter("health"),
    Facet.SYNC: attrgetter("sync"),
    Facet.PHASE: attrgetter("phase"),
}


class Count(NamedTuple):
    value: str | None
    size: int


def count_by(view: FleetView, facet: Facet, apps: list[App]) -> list[Count]:
    clusters = ClusterGroups(view)
    value_of: dict[Facet, Callable[[App], str | None]] = {
        **_FACET_VALUES,
        Facet.CLUSTER: lambda app: clusters.label(app.plane, app.destination),
        Facet.SERVICE: view.naming.service,
        Facet.ENVIRONMENT: partial(environment_or_warning, view),
    }
    return _largest_first(map(value_of[facet], apps))


def count_by_label(label: str, apps: list[App]) -> list[Count]:
    return _largest_first(app.labels.get(label) for app in apps)


def count_by_repository(apps: list[App]) -> list[Count]:
    """Count the apps that have a source in each git repository, under the first spelling of its URL."""
    spellings: dict[str, str] = {}

    @cache
    def first_spelling(url: str) -> str:
        return spellings.setdefault(normalize_repo_url(url), url)

    used = ({first_spelling(each.source.repo_url) for each in app.sources if each.source.is_git} for app in apps)
    return _largest_first(chain.from_iterable(used))


def _largest_first(values: Iterable[str | None]) -> list[Count]:
    counts = map(Count._make, Counter(values).items())
    return sorted(counts, key=lambda count: (-count.size, count.value is None, count.value))
