"""The root subscription field."""

from collections.abc import AsyncGenerator

import strawberry

from gateway.fleet.subscriber import Event, EventType, Interest, Subscriber
from gateway.graph.context import Info
from gateway.graph.types.apps import GitOpsApp
from gateway.graph.types.fields import attribute
from gateway.graph.types.inputs import GitOpsAppFilter, read_filter


@strawberry.type
class GitOpsAppEvent:
    type: EventType
    app_id: strawberry.ID | None
    cd_app_id: strawberry.ID | None
    app: GitOpsApp | None = attribute("The whole current state. Null unless ADDED or MODIFIED.")


@strawberry.type
class Subscription:
    @strawberry.subscription(  # type: ignore[untyped-decorator]
        graphql_type=GitOpsAppEvent,
        description="An app that enters the filter is ADDED, one that leaves it REMOVED. "
        "initial: true first sends every match as ADDED, then SNAPSHOT_END.",
    )
    def git_ops_app_changed(
        self, info: Info, where: GitOpsAppFilter | None = None, initial: bool = False
    ) -> AsyncGenerator[Event, None]:
        context = info.context
        selected = context.selected_fields
        interest = Interest("reconciledAt" in selected, "findings" in selected, "stale" in selected)
        subscriber = Subscriber(
            context.changes,
            lambda: context.fresh().lookups,
            read_filter(where),
            interest,
            context.limits.max_queued_events,
        )
        return subscriber.events(initial=initial)
