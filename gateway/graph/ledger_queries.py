"""The root query fields that read the ledger."""

import strawberry

from gateway.delivery.grouping import Grouping, Interval, choose_groups
from gateway.delivery.records import DeliveryReport
from gateway.graph.context import Info
from gateway.graph.types import connections
from gateway.graph.types.delivery import GitOpsDeliveryReport
from gateway.graph.types.events import GitOpsScope, GitOpsStatusCount, read_scope
from gateway.graph.types.fields import async_field
from gateway.graph.types.scalars import DateTime
from gateway.ledger.naming import PastNaming
from gateway.ledger.pages import CoveredPage
from gateway.ledger.records import Event, EventKind, PastApp, Period, StateFilter, StatusCount


async def _events(
    info: Info,
    where: GitOpsScope | None = None,
    kind: list[EventKind] | None = None,
    since: DateTime | None = None,
    until: DateTime | None = None,
    first: int = 100,
    after: str | None = None,
) -> CoveredPage[Event]:
    return await info.context.ledger_joins.ledger.events(
        read_scope(where), kind, Period.between(since, until), first, after
    )


async def _apps_at(
    info: Info,
    time: DateTime,
    where: GitOpsScope | None = None,
    search: str | None = None,
    health: list[str | None] | None = None,
    sync: list[str | None] | None = None,
    first: int = 100,
    after: str | None = None,
) -> CoveredPage[PastApp]:
    wanted = StateFilter(search, health, sync)
    return await info.context.ledger_joins.ledger.apps_at(read_scope(where), time, first, after, wanted)


async def _counts_at(
    info: Info, time: DateTime, where: GitOpsScope | None = None, search: str | None = None
) -> list[StatusCount]:
    return await info.context.ledger_joins.ledger.counts_at(read_scope(where), time, StateFilter(search))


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
        _events,
        "What happened to the apps in `where`, including deleted apps, from the ledger. Events are listed newest "
        "first, from `since` up to but not including `until`. `kind` keeps only events of those kinds.",
    )
    git_ops_apps_at: connections.GitOpsPastAppConnection | None = async_field(
        _apps_at,
        "The apps that existed at `time`, as they were then, from the ledger. They are ordered by plane, namespace "
        "and name. `search` keeps those with that text in their name, in any letter case. `health` and `sync` keep "
        "those that then had one of these statuses, where null stands for one that is not known.",
    )
    git_ops_counts_at: list[GitOpsStatusCount] | None = async_field(
        _counts_at,
        "Counts the apps of `gitOpsAppsAt` for each pair of health and sync status, largest count first. Its "
        "`coverage` says whether apps may be missing.",
    )
    git_ops_delivery_metrics: GitOpsDeliveryReport | None = async_field(
        _delivery_metrics,
        "DORA's five delivery metrics, from the ledger. They cover the deploys from `since` up to but not including "
        "`until`, which is the present by default. There is one row, or one for each group of `by` and each "
        "`interval`. With `by: LABEL`, pass the label's key as `label`.",
    )
