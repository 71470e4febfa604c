"""What resolvers may use. A context, with its loaders, lives for one operation or one subscription event."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import strawberry

from gateway.access.caller import Caller
from gateway.access.policy import Policies
from gateway.fleet.comparisons import Comparer
from gateway.fleet.joins import ExternalSources, Joins
from gateway.fleet.promotion import RevisionKind
from gateway.fleet.services import ServiceCatalog
from gateway.fleet.store import Fleet
from gateway.fleet.view import FleetView
from gateway.graph.limits import OperationLimits
from gateway.graph.live_loaders import LiveLoaders, LiveSources
from gateway.graph.loaders import Loaders
from gateway.history.delivery.judge import Judge
from gateway.history.ledger.service import Ledger
from gateway.history.past import Past
from gateway.subscriptions.change_feed import ChangeFeed
from gateway.writes.service import WriteService

if TYPE_CHECKING:
    from gateway.history.delivery.view import DeliveryView


@dataclass(frozen=True)
class Services:
    fleet: Fleet
    external: ExternalSources
    live: LiveSources
    ledger: Ledger
    judge: Judge
    changes: ChangeFeed
    policies: Policies
    writes: WriteService
    limits: OperationLimits


class Context:
    """Gives resolvers the fleet as one caller sees it. `caller` is None only when authentication is off."""

    def __init__(self, services: Services, caller: Caller | None) -> None:
        self._services = services
        self.caller = caller
        self.selected_fields: Collection[str] = ()  # The names of the fields that a subscription selects.
        self.selected_commits: Collection[tuple[str, RevisionKind]] = ()  # The arguments that it gives to `contains`.
        self.in_subscription = False  # True while an event's reply is made.
        self.limits, self.changes, self.writes = services.limits, services.changes, services.writes
        rights = services.policies.rights
        self.view = FleetView(services.fleet, (lambda installation: rights(installation, caller)) if caller else None)
        self.joins = Joins(self.view, services.external)

    @cached_property
    def loaders(self) -> Loaders:
        return Loaders(self.joins)

    @cached_property
    def live(self) -> LiveLoaders:
        return LiveLoaders(self._services.live, self.view, self.caller, self.limits)

    @cached_property
    def comparer(self) -> Comparer:
        return Comparer(self.joins, self.past.remembered_images)

    @cached_property
    def past(self) -> Past:
        return Past(self._services.ledger, self.view)

    @cached_property
    def service_catalog(self) -> ServiceCatalog:
        return ServiceCatalog(self.view)

    @cached_property
    def delivery(self) -> "DeliveryView":
        from gateway.history.delivery.view import DeliveryView  # It loads SQLAlchemy.

        return DeliveryView(self._services.judge, self.past.ledger, self.view)

    def fresh(self) -> "Context":
        """Returns a new context for the same caller, which reads their rights and the sources again."""
        return Context(self._services, self.caller)


Info = strawberry.Info[Context, None]
