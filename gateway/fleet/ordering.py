"""The orders in which apps can be listed."""

from collections.abc import Callable
from enum import Enum
from operator import attrgetter

from gateway.fleet.attention import urgency
from gateway.fleet.paging import Order
from gateway.model.application import App
from gateway.model.statuses import HEALTH_STATUSES

_HEALTH_RANKS = {health: str(rank) for rank, health in enumerate(HEALTH_STATUSES)}


class OrderField(Enum):
    NAME = "NAME"
    PROJECT = "PROJECT"
    HEALTH = "HEALTH"
    SYNC = "SYNC"
    DEPLOYED_AT = "DEPLOYED_AT"
    RECONCILED_AT = "RECONCILED_AT"
    URGENCY = "URGENCY"


_ORDER_VALUES: dict[OrderField, Callable[[App], str | None]] = {
    OrderField.NAME: attrgetter("name"),
    OrderField.PROJECT: attrgetter("effective_project"),
    OrderField.HEALTH: lambda app: app.health and _HEALTH_RANKS.get(app.health, f"9{app.health}"),
    OrderField.SYNC: attrgetter("sync"),
    OrderField.DEPLOYED_AT: lambda app: app.applied.finished_at,
    OrderField.RECONCILED_AT: attrgetter("reconciled_at"),
    OrderField.URGENCY: lambda app: str(urgency(app)),
}


def app_order(field: OrderField | None, descending: bool = False) -> Order[App]:
    return Order(f"apps by {field.name}", _ORDER_VALUES[field], descending) if field else Order("apps", by_value=False)
