"""Evaluates GitOpsAppFilter.

An app for which a term cannot be judged is undecided: it matches neither that term nor its `not`.
"""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from functools import lru_cache, partial
from itertools import islice
from operator import attrgetter
from typing import Any, NamedTuple

from gateway.errors import BadUserInput, GatewayError
from gateway.findings import has_finding
from gateway.fleet.attention import urgency
from gateway.fleet.view import APP_TYPES, Listing, read_id
from gateway.formats.selectors import parse_selector
from gateway.formats.times import Timestamp
from gateway.formats.urls import normalize_repo_url, without_credentials
from gateway.joins.joins import Joins
from gateway.model.application import App
from gateway.model.metadata import object_id
from gateway.runtime.yielding import LoopYielder, in_chunks
from gateway.search.charts import UsesChart
from gateway.search.images import UsesImage
from gateway.search.matches import Inconclusive, Match, Search
from gateway.search.naming import has_annotation, in_cluster, in_environment, in_service
from gateway.search.palette import HasPaletteMatch
from gateway.search.reads import Reads
from gateway.search.source_types import HasSourceType
from gateway.search.values import HasValue

Predicate = Callable[[App], object]
AsyncPredicate = Callable[[Search, Sequence[App]], Awaitable[Sequence[Match]]]
MAX_SELECTOR_LENGTH = 4096
MAX_APPS_IN_DOUBT = 1_000  # the ids that one error lists
_INDEXED = ("name", "project", "app_set", "destination_namespace")


def _one_of(attribute: str, wanted: list[str]) -> Predicate:
    read, values = attrgetter(attribute), set(wanted)
    return lambda app: read(app) in values


def _one_of_any_case(attribute: str, wanted: list[str]) -> Predicate:
    read, values = attrgetter(attribute), {value.lower() for value in wanted}
    return lambda app: (value := read(app)) and value.lower() in values


def _id(ids: list[str]) -> Predicate:
    locators = [read_id(id, APP_TYPES, "where.id") for id in ids]
    return _one_of("id", [object_id("GitOpsApp", at.plane or "", at.namespace, at.name) for at in locators])


def _search(text: str) -> Predicate:
    part = text.lower()
    return lambda app: part in app.name.lower()


@lru_cache(maxsize=4096)
def _repository(url: str) -> str:
    return normalize_repo_url(without_credentials(url).rstrip("/"))


def _repo_url(urls: list[str]) -> Predicate:
    wanted = set(map(_repository.__wrapped__, urls))  # the caller's text stays out of the cache
    return lambda app: (
        any(_repository(pinned.source.repo_url) in wanted for pinned in app.sources)
        or (app.hydrator and _repository(app.hydrator.dry_source.repo_url) in wanted)
    )


def _label_selector(text: str) -> Predicate:
    try:
        if len(text) > MAX_SELECTOR_LENGTH:
            raise ValueError(f"longer than {MAX_SELECTOR_LENGTH:,} characters")
        selector = parse_selector(text)
    except ValueError as error:
        raise BadUserInput(f"where.labelSelector: {error}") from None
    return lambda app: selector.matches(app.labels)


def _resource(wanted: Mapping[str, str | None]) -> Predicate:
    # "" asks for the core group, or for no namespace.
    given = {name: value or None for name, value in wanted.items() if value is not None}
    if not given:
        return attrgetter("resources")
    read, values = attrgetter(*given), tuple(given.values())
    expected: Any = values if len(values) > 1 else values[0]
    if "name" not in given and "namespace" not in given:
        return lambda app: expected in map(read, app.resource_table.states)
    text = given.get("name") or given.get("namespace") or ""
    return lambda app: app.resource_table.may_name(text) and expected in map(read, app.managed_resources)


def _operation_started_before(time: Timestamp) -> Predicate:
    return lambda app: app.operation and app.operation.started_at and app.operation.started_at < time


# The filter fields that an app's own record decides. Each entry makes a predicate from the field's value.
_RECORD_TERMS: dict[str, Callable[[Any], Predicate]] = {
    "id": _id,
    "plane": partial(_one_of, "plane"),
    "name": partial(_one_of, "name"),
    "search": _search,
    "app_namespace": partial(_one_of, "namespace"),
    "destination_namespace": partial(_one_of, "destination.namespace"),
    "project": partial(_one_of, "effective_project"),
    "sync": partial(_one_of_any_case, "sync"),
    "health": partial(_one_of_any_case, "health"),
    "phase": partial(_one_of_any_case, "phase"),
    "health_changed_before": lambda time: lambda app: app.health_changed_at and app.health_changed_at < time,
    "operation_started_before": _operation_started_before,
    "automated": lambda automated: lambda app: app.automated is automated,
    "needs_attention": lambda wanted: lambda app: bool(urgency(app)) is wanted,
    "repo_url": _repo_url,
    "app_set": partial(_one_of, "app_set_name"),
    "label_selector": _label_selector,
    "image": lambda part: lambda app: any(part in image for image in app.images),
    "resource": _resource,
}
# The fields that an app's record decides together with the gateway's settings.
_CONFIGURED_TERMS: dict[str, Callable[[Any, Joins], Predicate]] = {"service": in_service, "annotation": has_annotation}
# The fields that can leave an app undecided. The cheapest come first, since each spares the next some apps.
_FALLIBLE_TERMS: dict[str, Callable[[Any], AsyncPredicate]] = {
    "cluster": lambda clusters: partial(in_cluster, clusters=clusters),
    "environment": lambda names: partial(in_environment, names=set(names)),
    "palette": HasPaletteMatch,
    "uses_image": UsesImage,
    "source_type": HasSourceType,
    "reads": Reads,
    "uses_chart": UsesChart,
    "value": HasValue,
    "deployed_value": partial(HasValue, deployed=True),
    "finding": lambda kinds: lambda search, apps: has_finding(search.joins, apps, set(kinds)),
}


class FilterResult(NamedTuple):
    possible: list[App]
    errors_by_app: dict[str, GatewayError]  # by app id

    @property
    def certain(self) -> list[App]:
        return (
            [app for app in self.possible if app.id not in self.errors_by_app] if self.errors_by_app else self.possible
        )


def _left_out(errors_by_app: Mapping[str, GatewayError]) -> GatewayError:
    """Return one error for all the undecided apps. It gives the cause for the first, and lists their ids."""
    id, cause = next(iter(errors_by_app.items()))
    summary = f"where: {len(errors_by_app):,} of the apps could not be judged and are left out"
    error = type(cause)(f"{summary}, such as {id}: {cause}")
    error.apps_in_doubt = tuple(islice(errors_by_app, MAX_APPS_IN_DOUBT))
    return error


class AppFilter:
    """A parsed filter. `where` has GitOpsAppFilter's fields under their Python names, and null ones are ignored."""

    def __init__(self, where: Mapping[str, Any]) -> None:
        given = {name: value for name, value in where.items() if value is not None}
        self.planes: Collection[str] | None = set(given["plane"]) if "plane" in given else None
        self.within = {name: set(given[name]) for name in _INDEXED if name in given}
        if "id" in given:
            self.within["name"] = {id.rpartition("/")[2] for id in given["id"]}
        self._predicates = [make(given[name]) for name, make in _RECORD_TERMS.items() if name in given]
        self._configured = [partial(make, given[name]) for name, make in _CONFIGURED_TERMS.items() if name in given]
        self._any_of = [AppFilter(branch) for branch in given["any_of"]] if "any_of" in given else None
        self._not = AppFilter(given["not_"]) if "not_" in given else None
        self._async_predicates = [make(given[name]) for name, make in _FALLIBLE_TERMS.items() if name in given]
        branches = [*(self._any_of or ()), *([self._not] if self._not else ())]
        self.reads_upstream: bool = bool(self._async_predicates) or any(branch.reads_upstream for branch in branches)

    async def select(self, search: Search, *, marks_stale: bool = True) -> Listing[App]:
        """Return every visible app that matches, in order."""
        await search.joins.view.warm_visibility_cache()
        found = search.joins.view.apps(self.planes, self.within, marks_stale=marks_stale)
        return Listing(await self.matching(search, found.items), found.stale)

    async def matching(self, search: Search, apps: list[App]) -> list[App]:
        """Return the apps that match. Undecided ones are left out with a warning. Raises if none could be read."""
        apps = await self._apply_record_terms(search, apps)
        result = await self._apply_fallible_terms(search, apps)
        if result.errors_by_app:
            error = _left_out(result.errors_by_app)
            unread = [cause for cause in result.errors_by_app.values() if not isinstance(cause, Inconclusive)]
            if len(unread) == len(apps):
                raise error
            search.joins.view.add_warning(error)
        return result.certain

    async def evaluate(self, search: Search, apps: list[App]) -> FilterResult:
        apps = await self._apply_record_terms(search, apps) if self._predicates or self._configured else apps
        can_fail = self._any_of is not None or self._not or self._async_predicates
        return await self._apply_fallible_terms(search, apps) if can_fail else FilterResult(apps, {})

    async def _apply_record_terms(self, search: Search, apps: list[App]) -> list[App]:
        """Apply the terms that an app's own record decides."""
        for predicate in (*self._predicates, *(make(search.joins) for make in self._configured)):
            passed: list[App] = []
            async for chunk in in_chunks(apps):
                passed += filter(predicate, chunk)
            apps = passed
        return apps

    async def _apply_fallible_terms(self, search: Search, apps: list[App]) -> FilterResult:
        """Apply the terms that may need a source, and so can leave an app undecided."""
        errors: dict[str, GatewayError] = {}
        yielder = LoopYielder()
        if self._any_of is not None:
            certain: set[str] = set()
            for branch in self._any_of:
                result = await branch.evaluate(search, [app for app in apps if app.id not in certain])
                certain.update(app.id for app in result.certain)
                errors |= result.errors_by_app
                await yielder.yield_if_due()
            errors = {id: error for id, error in errors.items() if id not in certain}
            apps = [app for app in apps if app.id in certain or app.id in errors]
        if self._not:
            result = await self._not.evaluate(search, apps)
            excluded = {app.id for app in result.certain}
            apps, errors = [app for app in apps if app.id not in excluded], errors | result.errors_by_app
        for predicate in self._async_predicates:
            matches = list(zip(apps, await predicate(search, apps), strict=True))
            errors |= {app.id: match for app, match in matches if isinstance(match, GatewayError)}
            apps = [app for app, match in matches if match is not False]
        return FilterResult(apps, {app.id: errors[app.id] for app in apps if app.id in errors} if errors else {})
