"""GitOpsAppFilter. An app whose values or findings cannot be read neither matches nor fails to: it is in doubt."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from functools import lru_cache, partial
from operator import attrgetter
from typing import Any, NamedTuple

from gateway.fleet.findings import has_finding
from gateway.fleet.lookups import Lookups
from gateway.fleet.view import APP_TYPES, Found, Place, place_of
from gateway.model.application import App
from gateway.model.errors import BadUserInput, GatewayError
from gateway.model.metadata import object_id
from gateway.model.selectors import parse_selector
from gateway.model.urls import normalize_repo_url, without_credentials
from gateway.sources.cache import MISS
from gateway.sources.pacing import Breather, in_slices
from gateway.values.helm import HelmValues
from gateway.values.paths import parse_path

Test = Callable[[App], object]
Judge = Callable[[Lookups, Sequence[App]], Awaitable[Sequence[bool | GatewayError]]]
MAX_SELECTOR_LENGTH = 4096
_INDEXED = ("name", "project", "app_set", "destination_namespace")


def read_id(id: str, types: Collection[str], argument: str = "id") -> Place:
    if place := place_of(id, types):
        return place
    raise BadUserInput(f"{argument}: expected {next(iter(types))}:<plane>/<namespace>/<name>")


def _one_of(attribute: str, wanted: list[str]) -> Test:
    read, values = attrgetter(attribute), set(wanted)
    return lambda app: read(app) in values


def _one_of_any_case(attribute: str, wanted: list[str]) -> Test:
    read, values = attrgetter(attribute), {value.lower() for value in wanted}
    return lambda app: (value := read(app)) and value.lower() in values


def _id(ids: list[str]) -> Test:
    places = [read_id(id, APP_TYPES, "where.id") for id in ids]
    return _one_of("id", [object_id("GitOpsApp", at.plane or "", at.namespace, at.name) for at in places])


def _search(text: str) -> Test:
    part = text.lower()
    return lambda app: part in app.name.lower()


def _cluster(clusters: list[str]) -> Test:
    names, servers = set(clusters), {server.rstrip("/") for server in clusters} - {""}
    return lambda app: app.destination.name in names or (app.destination.server or "").rstrip("/") in servers


@lru_cache(maxsize=4096)
def _repository(url: str) -> str:
    return normalize_repo_url(without_credentials(url).rstrip("/"))


def _repo_url(urls: list[str]) -> Test:
    wanted = set(map(_repository.__wrapped__, urls))  # the caller's text stays out of the cache
    return lambda app: (
        any(_repository(pinned.source.repo_url) in wanted for pinned in app.sources)
        or (app.hydrator and _repository(app.hydrator.dry_source.repo_url) in wanted)
    )


def _label_selector(text: str) -> Test:
    try:
        if len(text) > MAX_SELECTOR_LENGTH:
            raise ValueError(f"longer than {MAX_SELECTOR_LENGTH:,} characters")
        selector = parse_selector(text)
    except ValueError as error:
        raise BadUserInput(f"where.labelSelector: {error}") from None
    return lambda app: selector.matches(app.labels)


def _resource(wanted: Mapping[str, str | None]) -> Test:
    # "" asks for the core group, or for no namespace.
    given = {name: value or None for name, value in wanted.items() if value is not None}
    if not given:
        return attrgetter("managed_resources")
    read, values = attrgetter(*given), tuple(given.values())
    expected: Any = values if len(values) > 1 else values[0]
    return lambda app: expected in map(read, app.managed_resources)


_TESTS: dict[str, Callable[[Any], Test]] = {
    "id": _id,
    "plane": partial(_one_of, "plane"),
    "name": partial(_one_of, "name"),
    "search": _search,
    "app_namespace": partial(_one_of, "namespace"),
    "destination_namespace": partial(_one_of, "destination.namespace"),
    "cluster": _cluster,
    "project": partial(_one_of, "effective_project"),
    "sync": partial(_one_of_any_case, "sync"),
    "health": partial(_one_of_any_case, "health"),
    "phase": partial(_one_of_any_case, "phase"),
    "health_changed_before": lambda time: lambda app: app.health_changed_at and app.health_changed_at < time,
    "automated": lambda automated: lambda app: app.automated is automated,
    "repo_url": _repo_url,
    "app_set": partial(_one_of, "app_set_name"),
    "label_selector": _label_selector,
    "image": lambda part: lambda app: any(part in image for image in app.images),
    "resource": _resource,
}


def _value(wanted: Mapping[str, Any]) -> Judge:
    try:
        path, equals = parse_path(wanted["path"]), wanted.get("equals", MISS)
    except BadUserInput as error:
        raise BadUserInput(f"where.value.{error}") from None

    async def judge(lookups: Lookups, apps: Sequence[App]) -> list[bool | GatewayError]:
        found = await lookups.helm_values(apps)
        return [values.matches(path, equals) if isinstance(values, HelmValues) else values or False for values in found]

    return judge


class Sifted(NamedTuple):
    possible: list[App]
    doubts: dict[str, GatewayError]  # by app id

    @property
    def certain(self) -> list[App]:
        return [app for app in self.possible if app.id not in self.doubts] if self.doubts else self.possible


class AppFilter:
    """`where` has GitOpsAppFilter's fields under their Python names. A null field is as good as absent."""

    def __init__(self, where: Mapping[str, Any]) -> None:
        given = {name: value for name, value in where.items() if value is not None}
        self.planes: Collection[str] | None = set(given["plane"]) if "plane" in given else None
        self.within = {name: set(given[name]) for name in _INDEXED if name in given}
        if "id" in given:
            self.within["name"] = {id.rpartition("/")[2] for id in given["id"]}
        self._tests = [make(given[name]) for name, make in _TESTS.items() if name in given]
        self._any_of = [AppFilter(branch) for branch in given["any_of"]] if "any_of" in given else None
        self._not = AppFilter(given["not_"]) if "not_" in given else None
        self._judges = [_value(given["value"])] if "value" in given else []
        if "finding" in given:
            self._judges.append(partial(has_finding, kinds=set(given["finding"])))
        branches = [*(self._any_of or ()), *([self._not] if self._not else ())]
        self.reads_upstream: bool = bool(self._judges) or any(branch.reads_upstream for branch in branches)

    async def select(self, lookups: Lookups, *, marks_stale: bool = True) -> Found[App]:
        """Every visible app that matches, in order."""
        await lookups.view.learn_rights()
        found = lookups.view.apps(self.planes, self.within, marks_stale=marks_stale)
        return Found(await self.keep(lookups, found.items), found.stale)

    async def keep(self, lookups: Lookups, apps: list[App]) -> list[App]:
        """Apps in doubt are left out, and the reply says so. Raises if not one could be judged."""
        apps = await self._passing(apps)
        sifted = await self._weigh(lookups, apps)
        if sifted.doubts:
            id, error = next(iter(sifted.doubts.items()))
            summary = f"where: {len(sifted.doubts):,} of the apps could not be judged and are left out, such as {id}"
            if len(sifted.doubts) == len(apps):
                raise type(error)(f"{summary}: {error}")
            lookups.view.note(type(error)(f"{summary}: {error}"))
        return sifted.certain

    async def sift(self, lookups: Lookups, apps: list[App]) -> Sifted:
        apps = await self._passing(apps) if self._tests else apps
        can_doubt = self._any_of is not None or self._not or self._judges
        return await self._weigh(lookups, apps) if can_doubt else Sifted(apps, {})

    async def _passing(self, apps: list[App]) -> list[App]:
        """The terms that an app's own record decides."""
        for test in self._tests:
            passed: list[App] = []
            async for share in in_slices(apps):
                passed += filter(test, share)
            apps = passed
        return apps

    async def _weigh(self, lookups: Lookups, apps: list[App]) -> Sifted:
        """The terms that can leave an app in doubt."""
        doubts: dict[str, GatewayError] = {}
        breather = Breather()
        if self._any_of is not None:
            certain: set[str] = set()
            for branch in self._any_of:
                sifted = await branch.sift(lookups, [app for app in apps if app.id not in certain])
                certain.update(app.id for app in sifted.certain)
                doubts |= sifted.doubts
                await breather.breathe()
            doubts = {id: error for id, error in doubts.items() if id not in certain}
            apps = [app for app in apps if app.id in certain or app.id in doubts]
        if self._not:
            sifted = await self._not.sift(lookups, apps)
            excluded = {app.id for app in sifted.certain}
            apps, doubts = [app for app in apps if app.id not in excluded], doubts | sifted.doubts
        for judge in self._judges:
            verdicts = list(zip(apps, await judge(lookups, apps), strict=True))
            doubts |= {app.id: verdict for app, verdict in verdicts if isinstance(verdict, GatewayError)}
            apps = [app for app, verdict in verdicts if verdict]
        return Sifted(apps, {app.id: doubts[app.id] for app in apps if app.id in doubts} if doubts else {})
