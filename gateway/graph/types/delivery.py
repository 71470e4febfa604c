"""A deploy's outcome, and DORA's five figures."""

from collections.abc import Awaitable

import strawberry

from gateway.delivery.grouping import Grouping, Interval
from gateway.delivery.records import DeployOutcome
from gateway.graph.context import Info
from gateway.graph.types.coverage import GitOpsCoverage
from gateway.graph.types.enums import publish
from gateway.graph.types.fields import attribute
from gateway.graph.types.scalars import DateTime
from gateway.ledger.deploys import AppDeploy

publish(
    DeployOutcome,
    "GitOpsDeployOutcome",
    "How a deploy turned out. Its outcome is the first of these that applies.",
    NO_CHANGE="The deploy had the same inputs and settings as the one before it. Delivery metrics leave it out.",
    DEGRADED="The app turned Degraded within --settle-seconds after the deploy, and before the next deploy that "
    "changed something.",
    STALLED="The app turned Progressing during the sync or within --settle-seconds after it, and was still not Healthy "
    "--settle-seconds later, as with a crash-looping StatefulSet. It counts as a failed deploy.",
    UNDONE="Within --undo-seconds, a rollback or a revert restored the inputs and settings that this deploy had "
    "replaced. A deploy that is itself a rollback, or that undid another, is never UNDONE.",
    PENDING="No failure has been seen so far, but --settle-seconds have not yet passed, or the app is still "
    "progressing.",
    GOOD="No failure was seen. `coverage` says whether the gateway was watching at the time.",
)
publish(
    Grouping,
    "GitOpsGrouping",
    "The property by which delivery metrics group deploys. Each deploy uses the value that its app had at the time.",
    APP="The app's id as a GitOpsApp.",
    PROJECT="The app's project. Projects with the same name on several planes form one group.",
    CLUSTER="The name of the destination's cluster or, if no name is known, its server.",
    LABEL="The value of the label whose key is given in the argument `label`.",
    PLANE="The cluster whose Argo CD manages the app.",
    SERVICE="The app's `service`.",
    ENVIRONMENT="The app's `environment`.",
)
publish(
    Interval,
    "GitOpsInterval",
    "The calendar interval that each row of delivery metrics covers, in UTC.",
    DAY="From midnight to midnight.",
    WEEK="From Monday to Sunday.",
    MONTH="From the first to the last day of a month.",
)


def deploy_outcome(root: AppDeploy, info: Info) -> Awaitable[DeployOutcome | None]:
    return info.context.delivery.outcome(root)


@strawberry.type(description="A summary of a set of durations.")
class GitOpsDurations:
    count: int = attribute("The number of durations.")
    median_seconds: float | None = attribute(
        "The median, which for an even count is the mean of the middle two. Null if `count` is 0."
    )
    p90_seconds: float | None = attribute(
        "The 90th percentile, interpolated between the two nearest durations. Null if `count` is 0."
    )


@strawberry.type(description="DORA's five delivery metrics, for the deploys of one group in one period.")
class GitOpsDeliveryMetrics:
    group: str | None = attribute(
        "The value of `by` that this row is for. Null if `by` is not given, and for the apps that have no such value."
    )
    since: DateTime = attribute("The start of the row's period.")
    until: DateTime = attribute("The end of the row's period, which is never later than the present.")
    deploys: int = attribute(
        "The number of deploys, including rollbacks and the releases that partial syncs brought, but not those that "
        "changed nothing."
    )
    known_days: float = attribute(
        "For how much of the row's period the deploys are known, from the ledger's watch or from Argo CD's history. "
        "Where the row's apps differ in that, each counts by how often it deploys."
    )
    deploys_per_day: float = attribute(
        "The deployment frequency: `deploys` divided by `knownDays`. It is 0, and means nothing, if that is 0."
    )
    lead_time: GitOpsDurations = attribute(
        "The time from each commit in a deploy's `changes.commits` to the first deploy that brought it to that app. "
        "These are commits to the configuration, not to the code that an image was built from."
    )
    failed_deploys: int = attribute("The number of deploys whose outcome is DEGRADED, STALLED or UNDONE.")
    change_fail_rate: float | None = attribute("`failedDeploys` divided by `deploys`. Null if there were no deploys.")
    recovery_time: GitOpsDurations = attribute(
        "The time from each failed deploy until the app was Healthy again or, if it never turned Degraded or "
        "stalled, until the deploy was undone. A failure that still lasts is not counted here yet."
    )
    rework_rate: float | None = attribute(
        "The share of `deploys` that undid another deploy, or that began while the app was still Degraded or "
        "stalled from a failed one. Null if there were no deploys."
    )
    failed_syncs: int = attribute(
        "The number of syncs that failed or were terminated. They are not deploys, so no other figure counts them."
    )
    unjudged: int = attribute(
        "The number of deploys whose changes are not known, because they could not be read, have not been read yet, "
        "or are in a repository that the caller may not see. They count in `deploys`, have no lead time, and make "
        "`coverage.complete` false."
    )


@strawberry.type(description="Delivery metrics, with how much of their period the ledger saw.")
class GitOpsDeliveryReport:
    rows: list[GitOpsDeliveryMetrics] = attribute(
        "The metrics, ordered by group and then oldest first. A group that had a deploy or a failed sync has a row "
        "for every interval. A report of more than 10,000 rows is refused.",
        size=100,
    )
    coverage: GitOpsCoverage = attribute(
        "Whether the ledger saw all of the period and has judged its deploys. If not, the figures may be off."
    )
    reason: str | None = attribute("Why `coverage.complete` is false. Null if it is true.")
