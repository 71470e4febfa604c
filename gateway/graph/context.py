"""What resolvers may use. A context, with its loaders, lives for one operation or one subscription event."""

from collections.abc import Awaitable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import strawberry

from gateway.access.caller import Caller
from gateway.access.policy import Policies, Rights
from gateway.compare import Comparer, Comparison
from gateway.compare.progress import CommitTracker
from gateway.compare.promotion import RevisionKind
from gateway.delivery.analyzer import DeployAnalyzer
from gateway.fleet.services import ServiceCatalog
from gateway.fleet.store import Fleet
from gateway.fleet.view import FleetView, RightsOf
from gateway.graph.limits import OperationLimits
from gateway.graph.live_loaders import LiveLoaders, LiveSources
from gateway.graph.loaders import Loaders
from gateway.joins.joins import Joins, OpenJoins
from gateway.joins.manifests import ManifestsSource
from gateway.joins.proposals import OpenProposalJoins, ProposalJoins
from gateway.ledger.joins import LedgerJoins
from gateway.ledger.service import Ledger
from gateway.ledger.tail import LedgerTail
from gateway.model.application import App
from gateway.model.installation import Installation
from gateway.preview.previews import FileRoot, Previewer
from gateway.runtime.batches import Batches
from gateway.runtime.pacing import Pacer
from gateway.search.index import SearchIndex
from gateway.search.matches import Search
from gateway.search.repositories import repository_test
from gateway.subscriptions.change_feed import ChangeFeed
from gateway.values.parsing import Values
from gateway.writes.service import WriteService

if TYPE_CHECKING:
    from gateway.delivery.view import DeliveryView


@dataclass(frozen=True)
class Services:
    fleet: Fleet
    open_joins: OpenJoins
    search_index: SearchIndex
    live: LiveSources
    ledger: Ledger
    ledger_tail: LedgerTail
    analyzer: DeployAnalyzer
    change_feed: ChangeFeed
    policies: Policies
    writes: WriteService
    limits: OperationLimits
    pacer: Pacer
    open_proposal_joins: OpenProposalJoins
    file_roots: Sequence[FileRoot] = ()


class _CallerRights:
    """Remembers one caller's rights while a plane's installation stays the same, since each event asks for them."""

    def __init__(self, policies: Policies, caller: Caller) -> None:
        self._policies, self._caller = policies, caller
        self._by_plane: dict[str, tuple[Installation, Rights]] = {}

    def __call__(self, installation: Installation) -> Rights:
        known = self._by_plane.get(installation.plane)
        if known is None or known[0] is not installation:
            known = self._by_plane[installation.plane] = installation, self._policies.rights(installation, self._caller)
        return known[1]


class Context:
    """Gives resolvers the fleet as one caller sees it. `caller` is None only when authentication is off."""

    def __init__(self, services: Services, caller: Caller | None, rights_of: RightsOf | None = None) -> None:
        self._services = services
        self.caller = caller
        self.selected_fields: Collection[str] = ()  # The names of the fields that a subscription selects.
        self.selected_commits: Collection[tuple[str, RevisionKind]] = ()  # The arguments that it gives to `contains`.
        self.in_subscription = False  # True while an event's reply is made.
        self.limits, self.change_feed, self.writes = services.limits, services.change_feed, services.writes
        self.ledger_tail = services.ledger_tail
        self._rights_of = rights_of or (_CallerRights(services.policies, caller) if caller else None)
        self.view = FleetView(services.fleet, self._rights_of)
        self.batches = Batches()
        self._trackers: dict[tuple[str, str | None], CommitTracker] = {}

    @cached_property
    def joins(self) -> Joins:
        return self._services.open_joins(self.view)

    @cached_property
    def search(self) -> Search:
        return Search(self.joins, self._services.search_index)

    @cached_property
    def loaders(self) -> Loaders:
        return Loaders(self.search, self.batches, self._manifests)

    @cached_property
    def live(self) -> LiveLoaders:
        return LiveLoaders(self._services.live, self.joins, self.caller, self.limits)

    @cached_property
    def comparer(self) -> Comparer:
        return Comparer(self.joins, self.batches, self.ledger_joins.remembered_images, self._manifests)

    def tracker(self, commit: str, repo_url: str | None = None) -> CommitTracker:
        """Return what follows a commit, in one repository or in any."""
        if (commit, repo_url) not in self._trackers:
            is_wanted = (lambda url: True) if repo_url is None else repository_test(repo_url, "repoUrl")
            self._trackers[commit, repo_url] = CommitTracker(self.joins, self.comparer, self.batches, commit, is_wanted)
        return self._trackers[commit, repo_url]

    def comparer_for(self, comparison: Comparison) -> Comparer:
        return self._proposal_comparer if comparison.is_proposed else self.comparer

    @cached_property
    def previewer(self) -> Previewer:
        return Previewer(self.search, self._proposal_joins, self.batches, self._services.file_roots)

    @cached_property
    def _proposal_joins(self) -> ProposalJoins:
        return self._services.open_proposal_joins(self.view)

    @cached_property
    def _proposal_comparer(self) -> Comparer:
        """It has no way to Argo CD, which would run its plugins on a stranger's text."""
        return Comparer(self._proposal_joins, self.batches)

    @cached_property
    def _manifests(self) -> ManifestsSource:
        def ask_argocd(app: App, revisions: tuple[str, ...]) -> Awaitable[tuple[Values, ...]]:
            return self.live.manifests(app, revisions, in_subscription=self.in_subscription)

        return ManifestsSource(self.joins, dict.fromkeys(self._services.live.apis, ask_argocd))

    @cached_property
    def ledger_joins(self) -> LedgerJoins:
        return LedgerJoins(self._services.ledger, self.view, self.batches)

    @cached_property
    def service_catalog(self) -> ServiceCatalog:
        return ServiceCatalog(self.view)

    @cached_property
    def delivery(self) -> "DeliveryView":
        from gateway.delivery.view import DeliveryView  # It loads SQLAlchemy.

        return DeliveryView(self._services.analyzer, self.ledger_joins.ledger, self.view, self.joins.gate, self.batches)

    def fresh_view(self) -> FleetView:
        """Return a new view for the same caller, which reads their rights again."""
        return FleetView(self._services.fleet, self._rights_of)

    def fresh_search(self) -> Search:
        """Do as `fresh().search` without making a context, since every subscriber asks for one at each change."""
        return Search(self._services.open_joins(self.fresh_view()), self._services.search_index)

    def fresh(self) -> "Context":
        """Return a new context for the same caller, which reads their rights and the sources again."""
        return Context(self._services, self.caller, self._rights_of)


Info = strawberry.Info[Context, None]
