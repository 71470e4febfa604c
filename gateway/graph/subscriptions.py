"""The root subscription fields."""

from collections.abc import AsyncGenerator, Collection, Sequence
from functools import partial

import strawberry

from gateway.compare.promotion import RevisionKind, contain_commit, read_commit_id
from gateway.errors import GatewayError
from gateway.graph.context import Info
from gateway.graph.types.apps import HISTORY_LENGTH, GitOpsApp
from gateway.graph.types.connections import GitOpsEventEdge
from gateway.graph.types.events import GitOpsScope, read_scope
from gateway.graph.types.fields import attribute
from gateway.graph.types.inputs import GitOpsAppFilter, read_filter
from gateway.joins.joins import Joins
from gateway.ledger.deploys import AppDeploy, read_commits
from gateway.ledger.records import EventKind
from gateway.model.application import App
from gateway.render.state import AppState
from gateway.subscriptions.matcher import Prefetch, SelectedFields, SubscriptionRequest
from gateway.subscriptions.pending_events import Event, EventType
from gateway.subscriptions.recorded_events import RecordedEvent, RecordedEventSubscriber
from gateway.subscriptions.related import RELATED_FIELDS
from gateway.subscriptions.subscriber import Subscriber


async def _app_set_values(joins: Joins, apps: Sequence[App]) -> object:
    return await joins.map_app_set_evaluations(apps, lambda evaluation, app: None)


async def _declarations(joins: Joins, apps: Sequence[App]) -> object:
    return await joins.declarations(list(map(AppState.compared, apps)))


async def _helm_values(joins: Joins, apps: Sequence[App]) -> object:
    return await joins.values_by_source(list(map(AppState.compared, apps)))


async def _commits(joins: Joins, apps: Sequence[App]) -> object:
    return await read_commits(
        joins, [AppDeploy(app, deploy) for app in apps for deploy in app.deploys[:HISTORY_LENGTH]]
    )


# For each field that may wait for git, what to read before its event is made.
_PREFETCHES: dict[str, Prefetch] = {
    "appSetValues": _app_set_values,
    "declaration": _declarations,
    "helmValues": _helm_values,
    "valueChanges": _helm_values,
    "commit": _commits,
}


def _selected_fields(names: Collection[str], commits: Collection[tuple[str, RevisionKind]]) -> SelectedFields:
    prefetches = [prefetch for name, prefetch in _PREFETCHES.items() if name in names]
    prefetches += [
        partial(contain_commit, commit=read_commit_id(commit), at=RevisionKind(at)) for commit, at in commits
    ]
    return SelectedFields(
        reconciled_at="reconciledAt" in names,
        findings="findings" in names,
        stale="stale" in names,
        related=tuple(field for name, field in RELATED_FIELDS.items() if name in names),
        prefetches=tuple(dict.fromkeys(prefetches)),
    )


@strawberry.type(description="One event of the subscription `gitOpsAppChanged`.")
class GitOpsAppEvent:
    type: EventType = attribute("What the event reports.")
    app_id: strawberry.ID | None = attribute("The app's id as a GitOpsApp. Null for SNAPSHOT_END and RESET.")
    cd_app_id: strawberry.ID | None = attribute("The app's id as a CdApp. Null for SNAPSHOT_END and RESET.")
    app: GitOpsApp | None = attribute("The app's whole current state. Null unless the event is ADDED or MODIFIED.")


@strawberry.type(description="Live updates, sent over a WebSocket or as Server-Sent Events.")
class Subscription:
    @strawberry.subscription(  # type: ignore[untyped-decorator]
        graphql_type=GitOpsAppEvent,
        description="Sends an event whenever an app that matches `where` changes. An app that starts to match is "
        "ADDED, and one that stops matching is REMOVED. With `initial: true`, every app that already matches is first "
        "sent as ADDED, followed by SNAPSHOT_END.",
    )
    def git_ops_app_changed(
        self, info: Info, where: GitOpsAppFilter | None = None, initial: bool = False
    ) -> AsyncGenerator[Event, None]:
        context = info.context
        selected = _selected_fields(context.selected_fields, context.selected_commits)
        request = SubscriptionRequest(read_filter(where), selected, initial)
        max_events = context.limits.max_queued_events
        return Subscriber(request, context.change_feed, context.fresh_search, max_events).events()

    @strawberry.subscription(  # type: ignore[untyped-decorator]
        graphql_type=GitOpsEventEdge,
        description="The ledger's events in the order in which they were recorded, each once, from any replica. With "
        "the `cursor` of the last one received as `after`, or the `subscriptionCursor` of `gitOpsEvents`, it goes on "
        "from there and misses none. Without it, it starts now. It ends with BAD_USER_INPUT if it cannot go on from "
        "that cursor, and with SOURCE_UNAVAILABLE if the ledger is down or records nothing. A reply with only "
        "`errors` says why events are being left out. Those are not sent later.",
    )
    def git_ops_event_recorded(
        self,
        info: Info,
        where: GitOpsScope | None = None,
        kind: list[EventKind] | None = None,
        after: str | None = None,
    ) -> AsyncGenerator[RecordedEvent | GatewayError, None]:
        context = info.context
        subscriber = RecordedEventSubscriber(read_scope(where), kind, context.fresh_view, context.change_feed.budget)
        return subscriber.events(context.ledger_tail, after)
