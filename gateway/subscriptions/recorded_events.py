"""One subscription to the ledger's events. It queues nothing: a slow client just reads the ledger later."""

from collections.abc import AsyncGenerator, Callable, Collection, Mapping
from contextlib import aclosing
from typing import NamedTuple

from gateway.errors import GatewayError, SourceUnavailable
from gateway.fleet.view import FleetView
from gateway.ledger.cursors import position_of, write_cursor
from gateway.ledger.naming import PastNaming
from gateway.ledger.records import Event, EventKind
from gateway.ledger.scope import LedgerScope
from gateway.ledger.tail import LedgerTail
from gateway.ledger.visibility import Visibility
from gateway.subscriptions.work_budget import WorkBudget


class RecordedEvent(NamedTuple):
    node: Event
    cursor: str
    planes: Collection[str]  # those that the subscription covers


class _Selection:
    """Decides which events are sent, by the caller's rights at one moment."""

    def __init__(self, view: FleetView, scope: LedgerScope) -> None:
        self._view, self._scope = view, scope
        self._visibility = Visibility(view)
        self._naming = PastNaming(view, scope.clusters or ())
        self.planes = self._visibility.readable_planes(scope.planes)

    @property
    def doubts(self) -> Mapping[str, GatewayError]:
        """Why events are being left out, by message."""
        return self._view.warnings | {str(error): error for error in self._visibility.withheld.values()}

    def includes(self, event: Event, cluster_numbers: Mapping[str, int]) -> bool:
        identity = event.past_app.identity
        plane = identity.project_key.plane
        if not self._scope.admits_place(identity) or not self._visibility.sees(identity):
            return False
        if plane not in cluster_numbers:
            cause = "its cluster cannot be asked which one it is"
            reason = f"plane {plane}: events are left out, since {cause}. They are not sent later, so list them again"
            self._view.add_warning(SourceUnavailable(reason))
        if identity.project_key.cluster_number != cluster_numbers.get(plane):
            return False
        # A test may add a warning, so it is given only what the caller sees.
        return all(test(identity, self._naming) for test in self._scope.tests)


class RecordedEventSubscriber:
    def __init__(
        self,
        scope: LedgerScope,
        kinds: Collection[EventKind] | None,
        new_view: Callable[[], FleetView],
        budget: WorkBudget,
    ) -> None:
        """`new_view` gives a new view of the fleet, so that each event is checked against the current rights."""
        self._scope, self._new_view, self._budget = scope, new_view, budget
        self._kinds = set(EventKind if kinds is None else kinds)
        self._reported: Collection[str] = ()

    async def events(self, tail: LedgerTail, after: str | None) -> AsyncGenerator[RecordedEvent | GatewayError, None]:
        """Yield the events. Where it is unknown whether some match or may be seen, yield the reason and go on."""
        for doubt in self._new_doubts(await self._select()):
            yield doubt
        async with aclosing(tail.follow(after)) as batches:
            async for batch, cursor_key in batches:
                remaining = [event for event in reversed(batch.events) if event.kind in self._kinds]
                while remaining:
                    # The client may take any time over a reply, so the rights are read again after each.
                    selection = await self._select()
                    while remaining and not selection.includes(remaining[-1], batch.cluster_numbers):
                        remaining.pop()
                    if doubts := self._new_doubts(selection):
                        for doubt in doubts:
                            yield doubt
                    elif remaining:
                        event = remaining.pop()
                        yield RecordedEvent(event, write_cursor(position_of(event), cursor_key), selection.planes)

    async def _select(self) -> _Selection:
        await self._budget.wait(equal_share=True)
        return _Selection(self._new_view(), self._scope)

    def _new_doubts(self, selection: _Selection) -> list[GatewayError]:
        """Report each reason once for as long as it lasts."""
        doubts = selection.doubts
        reasons = [error for message, error in doubts.items() if message not in self._reported]
        self._reported = set(doubts)
        return reasons
