"""Ways to order and count apps, and their deploys as one timeline."""

from collections import Counter
from collections.abc import Callable
from enum import Enum
from operator import attrgetter
from typing import NamedTuple

from gateway.fleet.paging import Order
from gateway.model.application import App, Deploy
from gateway.model.metadata import Record
from gateway.model.times import Timestamp
from gateway.sources.pacing import Breather

_HEALTH_RANKS = {
    health: str(rank)
    for rank, health in enumerate(("Healthy", "Suspended", "Progressing", "Missing", "Degraded", "Unknown"))
}


class OrderField(Enum):
    NAME = "NAME"
    PROJECT = "PROJECT"
    HEALTH = "HEALTH"
    SYNC = "SYNC"
    DEPLOYED_AT = "DEPLOYED_AT"
    RECONCILED_AT = "RECONCILED_AT"


class Facet(Enum):
    PLANE = "PLANE"
    PROJECT = "PROJECT"
    CLUSTER = "CLUSTER"
    DESTINATION_NAMESPACE = "DESTINATION_NAMESPACE"
    APP_SET = "APP_SET"
    HEALTH = "HEALTH"
    SYNC = "SYNC"
    PHASE = "PHASE"


_ORDER_VALUES: dict[OrderField, Callable[[App], str | None]] = {
    OrderField.NAME: attrgetter("name"),
    OrderField.PROJECT: attrgetter("effective_project"),
    OrderField.HEALTH: lambda app: app.health and _HEALTH_RANKS.get(app.health, f"9{app.health}"),
    OrderField.SYNC: attrgetter("sync"),
    OrderField.DEPLOYED_AT: lambda app: app.deploys[0].deployed_at if app.deploys else None,
    OrderField.RECONCILED_AT: attrgetter("reconciled_at"),
}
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


def app_order(field: OrderField | None, descending: bool = False) -> Order[App]:
    return Order(f"apps by {field.name}", _ORDER_VALUES[field], descending) if field else Order("apps", by_value=False)


class Count(NamedTuple):
    value: str | None
    size: int


def count_by(facet: Facet, apps: list[App]) -> list[Count]:
    counts = map(Count._make, Counter(map(_FACET_VALUES[facet], apps)).items())
    return sorted(counts, key=lambda count: (-count.size, count.value is None, count.value))


class AppDeploy(Record, frozen=True):
    """A deploy with its app as it was when the deploy was read."""

    app: App
    deploy: Deploy

    @property
    def sort_key(self) -> str:
        return f"{self.app.sort_key}\0{2**31 - self.deploy.deploy_id:010d}"

    @property
    def previous(self) -> "AppDeploy | None":
        earlier = (deploy for deploy in self.app.deploys if deploy.deploy_id < self.deploy.deploy_id)
        return next((AppDeploy(self.app, deploy) for deploy in earlier), None)


NEWEST_FIRST: Order[AppDeploy] = Order("deploys", attrgetter("deploy.deployed_at"), descending=True)


async def deploys_between(apps: list[App], since: Timestamp | None, until: Timestamp | None) -> list[AppDeploy]:
    found: list[AppDeploy] = []
    breather = Breather()
    for app in apps:
        for deploy in app.deploys:
            at = deploy.deployed_at
            if (not since or (at and at >= since)) and (not until or (at and at < until)):
                found.append(AppDeploy(app, deploy))
        await breather.breathe()
    return found
