"""The ledger as one caller may see it. Resolvers reach it through this gate and no other way."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from operator import attrgetter
from typing import NamedTuple, TypeVar

from sqlalchemy import ColumnElement, Connection

from gateway.errors import BadUserInput
from gateway.fleet.paging import Order, Page, check_page_size
from gateway.fleet.view import FleetView
from gateway.formats.times import Timestamp
from gateway.ledger.coverage import RECENT_SECONDS, Span, StoredCoverage, Watched, read_coverage, with_counterparts
from gateway.ledger.cursors import write_cursor
from gateway.ledger.naming import PastNaming
from gateway.ledger.pages import CoveredPage
from gateway.ledger.past_states import count_statuses, known_states
from gateway.ledger.records import (
    AppGap,
    AppIdentity,
    Coverage,
    Event,
    EventKind,
    IdentitySet,
    PastApp,
    Period,
    ProjectKey,
    StateFilter,
    StatusCount,
    StoredDeploy,
    from_seconds,
    to_seconds,
)
from gateway.ledger.scope import LedgerScope
from gateway.ledger.service import Ledger, Mode
from gateway.ledger.sql import counterparts
from gateway.ledger.sql.reading.deploys import (
    find_deploy_seq,
    lacks_deploys,
    read_attempts,
    read_deploy_places,
    read_deploys,
    read_images,
    read_operations,
    read_standing_deploys,
)
from gateway.ledger.sql.reading.events import EventQuery, count_events, read_events
from gateway.ledger.sql.reading.identities import (
    IdentityName,
    IdentityTerms,
    find_identities,
    find_identity_names,
    read_identities,
    read_project_keys,
)
from gateway.ledger.sql.reading.states import read_sync_changes
from gateway.ledger.sql.recorded_order import read_head
from gateway.ledger.sql.streams import StreamKey
from gateway.ledger.stored import StoredAttempt, StoredOperation
from gateway.ledger.visibility import Visibility
from gateway.model.application import App, Deploy
from gateway.model.kinds import FeedState
from gateway.model.operation import Operation
from gateway.runtime.yielding import in_chunks

T = TypeVar("T")

_WRITE_WAIT_SECONDS = 1  # for changes that the fleet already shows
_FEW_APPS = 500  # Up to this many, the database finds their identities by name.


class _Place(NamedTuple):
    """Stands for a row while a page is cut."""

    sort_key: str
    time: Timestamp | None
    position: int


_EVENTS: Order[_Place] = Order("events", attrgetter("time"), descending=True)
_PAST_APPS: Order[_Place] = Order("past apps", by_value=False)
_DEPLOYS: Order[_Place] = Order("deploys", attrgetter("time"), descending=True)


class Chosen(NamedTuple):
    """The identities in a scope that the caller may see, and how completely the ledger covers them."""

    identity_set: IdentitySet
    planes: Collection[str]
    watched: Watched
    is_whole: bool  # no app is withheld because a policy could not be read
    is_written: bool  # the ledger holds every change that the fleet shows
    counterparts: Watched
    lacks_other_apps: bool  # the ledger is temporary, and has not recorded the whole fleet

    def coverage(self, period: Period, *, needs_watch: bool = True) -> Coverage:
        found = self.watched.coverage(self.planes, period, needs_watch=needs_watch)
        return Coverage(found.complete and self.is_whole, found.since, found.gaps)


class LedgerView:
    def __init__(self, ledger: Ledger, view: FleetView) -> None:
        self._ledger, self._view = ledger, view
        self.visibility = Visibility(view)

    async def read(self, work: Callable[[Connection], T]) -> T:
        """Run statements of `sql`. Confine them to an IdentitySet from `choose`."""
        return await self._ledger.read(work)

    async def require_apps(self, apps: Iterable[App]) -> None:
        """Call it before reading the rows of apps that do not come from `choose`."""
        await self._ledger.require_apps(apps)

    # Choosing identities

    async def choose(self, scope: LedgerScope, apps: Sequence[App] | None = None) -> Chosen:
        """Find the identities in the scope that the caller sees. `apps` narrows them to those with these names."""
        await self._ledger.require_available()
        is_written = await self._ledger.wait_until_written(_WRITE_WAIT_SECONDS)
        planes = self.visibility.readable_planes(scope.planes)
        await self._ledger.require_apps(await self._unrecorded_apps(scope) if apps is None else apps)
        lacks_apps = self._ledger.lacks_apps  # Another query may then add apps that are outside this scope.
        clusters = await self._ledger.cluster_numbers()
        project_keys, stored = await self.read(
            lambda connection: (read_project_keys(connection), read_coverage(connection, clusters))
        )
        own = [key for key in project_keys.values() if key.cluster_number == clusters.get(key.plane)]
        in_scope = [key for key in own if key.plane in planes and scope.admits_project_key(key)]
        identity_set = await self._visible_identities(scope, apps, in_scope, may_exclude=not lacks_apps)
        if len(identity_set.project_key_ids) == len(project_keys) and not (identity_set.excluded_ids or lacks_apps):
            identity_set = IdentitySet(everything=True, newest_project_key_id=max(project_keys, default=0))
        app_gaps = [gap for gap in stored.app_gaps if gap.plane in planes and self._could_include(gap, scope, apps)]
        withheld = [error for plane, error in self.visibility.withheld.items() if plane in planes]
        for error in withheld:
            self._view.add_warning(error)
        is_whole = not withheld and not any(map(self._view.access_error, planes))
        watched = Watched(stored, self._expected(stored, is_written), app_gaps)
        watched_counterparts = self._watched_counterparts(stored, is_written)
        return Chosen(identity_set, planes, watched, is_whole, is_written, watched_counterparts, lacks_apps)

    async def _unrecorded_apps(self, scope: LedgerScope) -> list[App]:
        """Find the apps in the scope that a temporary ledger has yet to record."""
        if self._ledger.snapshot is None:
            return []
        return await self._ledger.snapshot.find_unrecorded(scope, self._identity_test(scope))

    def _identity_test(self, scope: LedgerScope) -> Callable[[AppIdentity], bool]:
        """Join the scope's tests. One may add a warning, so it is given only what the caller sees."""
        naming = PastNaming(self._view, scope.clusters or ())
        return lambda identity: self.visibility.sees(identity) and all(test(identity, naming) for test in scope.tests)

    def _could_include(self, gap: AppGap, scope: LedgerScope, apps: Sequence[App] | None) -> bool:
        """Tell whether the answer could lack something of the gap's app. Its labels and destination are not known."""
        if scope.names is not None and gap.name not in scope.names:
            return False
        place = (gap.plane, gap.namespace, gap.name)
        if apps is not None and not any((app.plane, app.namespace, app.name) == place for app in apps):
            return False
        project_keys = [ProjectKey(0, gap.plane, gap.namespace, project) for project in gap.projects]
        in_scope = [key for key in project_keys if scope.admits_project_key(key) and scope.admits_name(key, gap.name)]
        return any(self.visibility.sees_name(key, gap.name) for key in in_scope)

    async def _visible_identities(
        self, scope: LedgerScope, apps: Sequence[App] | None, in_scope: list[ProjectKey], *, may_exclude: bool
    ) -> IdentitySet:
        """Take all the apps of a project key where the scope and the policy allow. Choose the other apps one by one."""
        takes_whole = scope.takes_whole_projects and apps is None
        whole: list[int] = []
        partly: dict[int, ProjectKey] = {}
        for key in in_scope:
            sees_all = self.visibility.sees_project_key(key)
            if sees_all and takes_whole:
                whole.append(key.id)
            elif sees_all is not False:
                partly[key.id] = key
        if not partly:
            return IdentitySet(project_key_ids=whole)
        return await self._choose_identities(scope, apps, whole, partly, may_exclude=may_exclude)

    async def _choose_identities(
        self,
        scope: LedgerScope,
        apps: Sequence[App] | None,
        whole: list[int],
        project_keys: dict[int, ProjectKey],
        *,
        may_exclude: bool,
    ) -> IdentitySet:
        """Return the project keys in `whole`, plus the identities of `project_keys` that match and are visible."""
        names = scope.names
        places = None if apps is None else {(app.plane, app.namespace, app.name) for app in apps}
        if places is not None and len(places) <= _FEW_APPS:
            names = {name for _, _, name in places}
        terms = IdentityTerms(names, scope.destination_namespaces)
        passing = None
        if scope.tests:
            identities = await self.read(partial(find_identities, project_key_ids=project_keys, terms=terms))
            found = [IdentityName(identity.id, identity.project_key.id, identity.name) for identity in identities]
            passing, passes = set[int](), self._identity_test(scope)
            async for some in in_chunks(identities):
                passing.update(identity.id for identity in some if passes(identity))
        else:
            found = await self.read(partial(find_identity_names, project_key_ids=project_keys, terms=terms))

        taken, left = defaultdict[int, list[int]](list), defaultdict[int, list[int]](list)
        async for chunk in in_chunks(found):
            for id, project_key_id, name in chunk:
                project_key = project_keys[project_key_id]
                is_taken = (
                    (passing is None or id in passing)
                    and (places is None or (project_key.plane, project_key.namespace, name) in places)
                    and scope.admits_name(project_key, name)
                    and self.visibility.sees_name(project_key, name)
                )
                if is_taken:
                    taken[project_key_id].append(id)
                else:
                    left[project_key_id].append(id)
        chosen, excluded = [], []
        for project_key_id, ids in taken.items():
            # If most of a project key's identities are taken, it is quicker to count them all and subtract the rest.
            # That would include an identity that is added meanwhile, so it is done only if the caller sees them all.
            is_most = terms == IdentityTerms() and len(ids) > len(left[project_key_id])
            if may_exclude and is_most and self.visibility.sees_project_key(project_keys[project_key_id]):
                whole.append(project_key_id)
                excluded += left[project_key_id]
            else:
                chosen += ids
        return IdentitySet(project_key_ids=whole, identity_ids=chosen, excluded_ids=excluded)

    def _expected(self, stored: StoredCoverage, is_written: bool) -> dict[StreamKey, bool]:
        """Return the streams that an answer needs, and whether each is recorded up to now."""
        if self._ledger.mode is Mode.RECORD:
            return {
                recorder.key: recorder.state is FeedState.LIVE and is_written and not recorder.is_catching_up
                for recorder in self._ledger.recorders
                if recorder.state is not FeedState.NOT_SERVED
            }
        if self._ledger.mode is Mode.SNAPSHOT:
            return {StreamKey(plane.name): not plane.stale for plane in self._view.planes}
        expected: dict[StreamKey, bool] = {}
        for plane in self._view.planes:
            own = [stream for stream in stored.streams if stream.key.plane == plane.name]
            newest = max((stream.watched_until or 0 for stream in own), default=0)
            current = [stream.key for stream in own if (stream.watched_until or 0) > newest - RECENT_SECONDS]
            expected |= dict.fromkeys(current or [StreamKey(plane.name)], newest > time.time() - RECENT_SECONDS)
        return expected

    def _watched_counterparts(self, stored: StoredCoverage, is_written: bool) -> Watched:
        expected = {key.of_counterparts(): is_current for key, is_current in self._expected(stored, is_written).items()}
        if self._ledger.mode is Mode.RECORD:
            for recorder in self._ledger.counterpart_recorders:
                if recorder.key in expected:
                    expected[recorder.key] &= recorder.is_current
        elif self._ledger.mode is Mode.READ:
            for stream in stored.counterpart_streams:
                if stream.key in expected:
                    expected[stream.key] &= (stream.watched_until or 0) > time.time() - RECENT_SECONDS
        return Watched(StoredCoverage(list(stored.counterpart_streams), [], []), expected, [])

    async def _event_coverage(self, chosen: Chosen, kinds: Collection[EventKind] | None, period: Period) -> Coverage:
        """Count Palette's past if its events are asked for by name, or if the caller sees a Palette Application."""
        own = chosen.coverage(period)
        if kinds is not None and EventKind.PALETTE_CHANGED not in kinds:
            return own
        planes = [plane for plane in chosen.planes if kinds is not None or self._view.sees_palette_apps(plane)]
        gaps = await self.read(partial(counterparts.read_gaps, identity_set=chosen.identity_set, period=period))
        watched = chosen.counterparts.coverage(planes, period) if planes else own
        return with_counterparts(own, watched, list(map(Span._make, gaps)))

    def _is_stale(self, chosen: Chosen) -> bool:
        return not chosen.is_written or not chosen.is_whole or any(map(self._view.is_stale, chosen.planes))

    # Lists

    async def events(
        self, scope: LedgerScope, kinds: Collection[EventKind] | None, period: Period, first: int, after: str | None
    ) -> CoveredPage[Event]:
        check_page_size(first)
        last = None if after is None else _event_position(after)
        # It is read first, because the list lacks the events of an app that appears after `choose`.
        subscription_cursor = await self._subscription_cursor()
        chosen = await self.choose(scope)
        query = EventQuery(chosen.identity_set, set(EventKind if kinds is None else kinds), period)

        def read(connection: Connection) -> tuple[int, list[Event]]:
            count = count_events(connection, query)
            return count, read_events(connection, query, count, last, first + 1) if count else []

        count, events = await self.read(read)
        return CoveredPage(
            events[:first],
            lambda position: _EVENTS.cursor(_Place(events[position].id, events[position].at, position)),
            total_count=count,
            has_next=len(events) > first,
            has_previous=after is not None,
            coverage=await self._event_coverage(chosen, kinds, period),
            stale=self._is_stale(chosen),
            subscription_cursor=subscription_cursor,
        )

    async def _subscription_cursor(self) -> str | None:
        if self._ledger.mode is Mode.SNAPSHOT:
            return None
        head = await self.read(read_head)
        return write_cursor(head.position, head.cursor_key)

    async def apps_at(
        self, scope: LedgerScope, moment: Timestamp, first: int, after: str | None, wanted: StateFilter
    ) -> CoveredPage[PastApp]:
        check_page_size(first)
        chosen, second = await self.choose(scope), to_seconds(moment)

        def read(connection: Connection) -> tuple[Page[_Place], list[PastApp]]:
            states = known_states(connection, chosen.identity_set, chosen.watched, second, wanted)
            places = [_Place(state.sort_key, None, position) for position, state in enumerate(states)]
            page = Page(sorted(places), _PAST_APPS, first, after, stale=False)
            shown = [states[place.position] for place in page.nodes]
            identities = read_identities(connection, [state.identity_id for state in shown])
            return page, [
                PastApp(identities[state.identity_id], state.health, state.sync, state.deploy_seq, second)
                for state in shown
            ]

        page, apps = await self.read(read)
        now = min(second, chosen.watched.now)
        return CoveredPage(
            apps,
            lambda position: _PAST_APPS.cursor(page.nodes[position]),
            total_count=page.total_count,
            has_next=page.page_info.has_next_page,
            has_previous=page.page_info.has_previous_page,
            coverage=chosen.coverage(Period(now, now + 1)),
            stale=self._is_stale(chosen),
        )

    async def counts_at(self, scope: LedgerScope, moment: Timestamp, wanted: StateFilter) -> list[StatusCount]:
        chosen, second = await self.choose(scope), to_seconds(moment)

        def read(connection: Connection) -> list[StatusCount]:
            return count_statuses(known_states(connection, chosen.identity_set, chosen.watched, second, wanted))

        return await self.read(read)

    async def deploys(
        self,
        chosen: Chosen,
        period: Period,
        first: int,
        after: str | None,
        condition: ColumnElement[bool] | None = None,
    ) -> CoveredPage[StoredDeploy]:
        """List deploys in the order, and with the cursors, that the list of Argo CD's own history has."""
        check_page_size(first)
        last_time = None if after is None else _DEPLOYS.read_cursor(after)[0]
        until_second = _cursor_seconds(last_time) if last_time else None
        query = EventQuery(chosen.identity_set, [EventKind.DEPLOYED], period, condition)

        def read(connection: Connection) -> CoveredPage[StoredDeploy]:
            count = count_events(connection, query)
            found = read_deploy_places(connection, query, count, until_second, first) if count else []
            places = [_Place(each.sort_key, from_seconds(each.at), each.seq) for each in found]
            page = Page(sorted(places), _DEPLOYS, first, after, stale=False)
            stored = read_deploys(connection, [place.position for place in page.nodes])
            coverage = chosen.coverage(period, needs_watch=False)
            is_complete = coverage.complete and not lacks_deploys(connection, chosen.identity_set, period)
            return CoveredPage(
                [stored[place.position] for place in page.nodes],
                lambda position: _DEPLOYS.cursor(page.nodes[position]),
                total_count=count,
                has_next=page.page_info.has_next_page,
                has_previous=after is not None,
                coverage=Coverage(is_complete, coverage.since, coverage.gaps),
                stale=False,
            )

        return await self.read(read)

    # Joins

    async def stored_deploys(self, seqs: Collection[int]) -> dict[int, StoredDeploy]:
        """Read deploys whatever their project. Check each with `visibility` before it is shown."""
        return await self.read(partial(read_deploys, seqs=seqs))

    async def deploy_seq(self, app: App, deploy_id: int) -> int | None:
        """Find a deploy of an app that the caller already holds. Check it with `visibility` before it is shown."""
        return await self.read(partial(find_deploy_seq, app=app, deploy_id=deploy_id))

    async def images(self, wanted: Sequence[tuple[App, Deploy]]) -> dict[tuple[str, Deploy], tuple[str, ...]]:
        """Find the applied images of deploys that the caller already holds, by app id and deploy."""
        return await self.read(partial(read_images, wanted=wanted))

    async def sync_change_times(self, apps: Sequence[App]) -> list[Timestamp | None]:
        """Return when each app got its present sync status, if the ledger saw that and has watched the app since."""
        chosen = await self.choose(LedgerScope({"plane": {app.plane for app in apps}}), apps)
        read = partial(read_sync_changes, identity_set=chosen.identity_set, names={app.name for app in apps})
        seen = {change[:-1]: change.at for change in await self.read(read)}
        gap_ends = chosen.watched.last_gap_ends()
        times: list[Timestamp | None] = []
        async for chunk in in_chunks(apps):
            for app in chunk:
                at = seen.get((app.plane, app.namespace, app.name, app.uid or "", app.sync))
                watched_since = max(
                    gap_ends.get((app.plane,), 0), gap_ends.get((app.plane, app.namespace, app.name), 0)
                )
                times.append(from_seconds(at) if at and at > watched_since else None)
        return times

    async def palette_readiness(self, apps: Sequence[PastApp]) -> list[bool | None]:
        """Return whether each counterpart was ready, for past apps that the caller already holds."""
        is_written = await self._ledger.wait_until_written(_WRITE_WAIT_SECONDS)
        stored = await self.read(partial(read_coverage, clusters=await self._ledger.cluster_numbers()))
        planes = {app.identity.project_key.plane for app in apps}
        stopped_at = self._watched_counterparts(stored, is_written).stopped_at(planes)
        found = await self.read(partial(counterparts.read_readiness, wanted=apps))
        return [
            ready if app.seconds <= stopped_at.get(app.identity.project_key.plane, app.seconds) else None
            for app, ready in zip(apps, found, strict=True)
        ]

    async def standing_deploys(self, release_seqs: Collection[int]) -> dict[int, int]:
        return await self.read(partial(read_standing_deploys, release_seqs=release_seqs))

    async def attempts(self, wanted: list[tuple[Event, StoredAttempt]]) -> list[StoredDeploy]:
        return await self.read(partial(read_attempts, wanted=wanted))

    async def operations(self, wanted: list[tuple[int, StoredOperation]]) -> list[Operation]:
        return await self.read(partial(read_operations, wanted=wanted))


def _cursor_seconds(time: str) -> int:
    try:
        return to_seconds(time)
    except (ValueError, OverflowError):
        raise BadUserInput("after: not a cursor; pass a pageInfo.endCursor as it came") from None


def _event_position(cursor: str) -> tuple[int, bytes]:
    time, id = _EVENTS.read_cursor(cursor)
    try:
        return _cursor_seconds(time or ""), bytes.fromhex(id)
    except ValueError:
        raise BadUserInput("after: not a cursor; pass a pageInfo.endCursor as it came") from None
