"""The filter terms `service`, `environment`, `cluster` and `annotation`."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache

from gateway.fleet.clusters import WantedClusters
from gateway.fleet.links import masked_annotations
from gateway.formats.urls import without_credentials
from gateway.joins.joins import Joins
from gateway.model.application import App
from gateway.model.notes import unpack_annotations
from gateway.runtime.results import map_each
from gateway.search.matches import Match, Search


def in_service(names: Sequence[str], joins: Joins) -> Callable[[App], bool]:
    wanted, service_of = set(names), joins.view.naming.service
    return lambda app: service_of(app) in wanted


def has_annotation(wanted: Mapping[str, str | None], joins: Joins) -> Callable[[App], bool]:
    key, value = wanted["key"] or "", wanted.get("value")
    if value is None:
        return lambda app: key in unpack_annotations(app.packed_notes)
    # A value that is not served as written never matches, or the filter would confirm guesses at a credential.
    masker = joins.masker
    if masker.depends_on_siblings(key):
        return lambda app: app.annotations.get(key) == value and masked_annotations(app, masker)[key] == value

    @cache
    def is_shown() -> bool:
        return bool(masker.mask({key: without_credentials(value)})[key] == value)

    return lambda app: unpack_annotations(app.packed_notes).get(key) == value and is_shown()


async def in_environment(search: Search, apps: Sequence[App], *, names: set[str]) -> list[Match]:
    if not names:
        return [False] * len(apps)
    return await map_each(apps, lambda app: search.joins.view.environment(app) in names)


async def in_cluster(search: Search, apps: Sequence[App], *, clusters: Sequence[str]) -> list[Match]:
    wanted = WantedClusters(search.joins.view, clusters)
    return await map_each(apps, lambda app: wanted.match(app.plane, app.destination))
