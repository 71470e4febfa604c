"""The root subscription field."""

from collections.abc import AsyncGenerator, Sequence

import strawberry

from gateway.fleet.lookups import Lookups
from gateway.fleet.subscriber import Event, EventType, Interest, Join, Subscriber
from gateway.fleet.summaries import AppDeploy
from gateway.graph.context import Info
from gateway.graph.types.apps import HISTORY_LENGTH, GitOpsApp
from gateway.graph.types.fields import attribute
from gateway.graph.types.inputs import GitOpsAppFilter, read_filter
from gateway.model.application import App


async def _app_set_values(lookups: Lookups, apps: Sequence[App]) -> object:
    return await lookups.from_owners(apps, lambda evaluation, app: None)


async def _commits(lookups: Lookups, apps: Sequence[App]) -> object:
    return await lookups.commits([AppDeploy(app, deploy) for app in apps for deploy in app.deploys[:HISTORY_LENGTH]])


# For each field that may wait for git, what to read ahead of its event.
_JOINS: dict[str, Join] = {
    "appSetValues": _app_set_values,
    "declaration": Lookups.declarations,
    "helmValues": Lookups.helm_values,
    "valueChanges": Lookups.helm_values,
    "commit": _commits,
}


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
        joins = tuple(dict.fromkeys(join for name, join in _JOINS.items() if name in selected))
        interest = Interest("reconciledAt" in selected, "findings" in selected, "stale" in selected, joins)
        subscriber = Subscriber(
            context.changes,
            lambda: context.fresh().lookups,
            read_filter(where),
            interest,
            context.limits.max_queued_events,
            initial=initial,
        )
        return subscriber.events()
