"""Counts apps by one of their properties."""

from collections import Counter
from collections.abc import Callable
from enum import Enum
from operator import attrgetter
from typing import NamedTuple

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


_FACET_VALUES: dict[Facet, Callable[[App], str | None]] = {
    Facet.PLANE: attrgetter("plane"),
    Facet.PROJECT: attrgetter("effective_project"),
    Facet.CLUSTER: lambda app: app.destination.name or app.destination.server,
    Facet.DESTINATION_NAMESPACE: attrgetter("destination.namespace"),
    Facet.APP_SET: attrgetter("app_set_name"),
    Facet.HEALTH: attrgetter("health"),
    Facet.SYNC: attrgetter("sync"),
    Facet.PHASE: attrgetter("phase"),
}


class Count(NamedTuple):
    value: str | None
    size: int


def count_by(facet: Facet, apps: list[App]) -> list[Count]:
    counts = map(Count._make, Counter(map(_FACET_VALUES[facet], apps)).items())
    return sorted(counts, key=lambda count: (-count.size, count.value is None, count.value))
