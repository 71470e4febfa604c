"""The root query fields that read the ledger."""

import strawberry

from gateway.graph.context import Info
from gateway.graph.types import connections
from gateway.graph.types.delivery import GitOpsDeliveryReport
from gateway.graph.types.events import GitOpsScope, read_scope
from gateway.graph.types.fields import async_field
from gateway.graph.types.scalars import DateTime
from gateway.history.delivery.grouping import Grouping, Interval, choose_groups
from gateway.history.delivery.records import DeliveryReport
from gateway.history.ledger.naming import PastNaming
from gateway.history.ledger.pages import CoveredPage
from gateway.history.ledger.records import Event, EventKind, PastApp, Period


async def _events(
    info: Info,
    where: GitOpsScope | None = None,
    kind: list[EventKind] | None = None,
    since: DateTime | None = None,
    until: DateTime | None = None,
    first: int = 100,
    after: str | None = None,
) -> CoveredPage[Event]:
    return await info.context.past.ledger.events(read_scope(where), kind, Period.between(since, until), first, after)


async def _apps_at(
    info: Info, time: DateTime, where: GitOpsScope | None = None, first: int = 100, after: str | None = None
) -> CoveredPage[PastApp]:
    return await info.context.past.ledger.apps_at(read_scope(where), time, first, after)


async def _delivery_metrics(
    info: Info,
    since: DateTime,
    where: GitOpsScope | None = None,
    until: DateTime | None = None,
    by: Grouping | None = None,
    label: str | None = None,
    interval: Interval | None = None,
) -> DeliveryReport:
    groups = choose_groups(by, label, PastNaming(info.context.view))
    return await info.context.delivery.report(read_scope(where), since, until, groups, interval)


@strawberry.type
class LedgerQueryFields:
    git_ops_events: connections.GitOpsEventConnection | None = async_field(
        _events, "What happened to apps, deleted ones too, newest first: at or after `since`, and before `until`."
    )
    git_ops_apps_at: connections.GitOpsPastAppConnection | None = async_field(
        _apps_at, "The apps that existed at `time`, as they then were, by plane, namespace, then name."
    )
    git_ops_delivery_metrics: GitOpsDeliveryReport | None = async_field(
        _delivery_metrics,
        "DORA's five figures for the deploys at or after `since`, and before `until` or else the present: one row, "
        "or one for each group and interval. `label` is the key for `by: LABEL`.",
    )
