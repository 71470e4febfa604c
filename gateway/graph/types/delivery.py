"""A deploy's outcome, and DORA's five figures."""

from collections.abc import Awaitable

import strawberry

from gateway.graph.context import Info
from gateway.graph.types.coverage import GitOpsCoverage
from gateway.graph.types.enums import publish
from gateway.graph.types.fields import attribute
from gateway.graph.types.scalars import DateTime
from gateway.history.delivery.grouping import Grouping, Interval
from gateway.history.delivery.records import DeployOutcome
from gateway.history.deploys import AppDeploy

publish(
    DeployOutcome,
    "GitOpsDeployOutcome",
    "How a deploy turned out: the first of these that fits.",
    NO_CHANGE="It had the same inputs and settings as the deploy before it. Delivery metrics leave it out.",
    DEGRADED="The app turned Degraded within --settle-seconds after it, and before the next deploy that changed "
    "something.",
    UNDONE="Within --undo-seconds, a rollback or a revert restored the inputs and settings that it had replaced. "
    "A deploy that is itself a rollback, or undid another, is never UNDONE.",
    PENDING="--settle-seconds have not yet passed.",
    GOOD="No failure was seen. `coverage` says whether the ledger was watching then.",
)
publish(
    Grouping,
    "GitOpsGrouping",
    "A property that an app had when it was deployed.",
    APP="Its id as a GitOpsApp.",
    PROJECT="Its project. Projects of the same name on several planes are one group.",
    CLUSTER="Its destination's name or, if it has none, server.",
    LABEL="The value of the label that the argument `label` names.",
)
publish(Interval, "GitOpsInterval", "A calendar interval in UTC. Weeks start on Monday.")


def deploy_outcome(root: AppDeploy, info: Info) -> Awaitable[DeployOutcome | None]:
    return info.context.delivery.outcome(root)


@strawberry.type(description="A summary of some lengths of time.")
class GitOpsDurations:
    count: int
    median_seconds: float | None = attribute("The mean of the middle two for an even count. Null if there are none.")
    p90_seconds: float | None = attribute("The 90th percentile, interpolated between the two nearest. Null if none.")


@strawberry.type(description="DORA's five figures, for the deploys that one group made in one period.")
class GitOpsDeliveryMetrics:
    group: str | None = attribute("Null without `by`, and for the apps that lack what `by` names.")
    since: DateTime
    until: DateTime = attribute("Never later than the present.")
    deploys: int = attribute("Every deploy whose outcome is not NO_CHANGE. Rollbacks count.")
    deploys_per_day: float = attribute("`deploys` over the days from `since` to `until`.")
    lead_time: GitOpsDurations = attribute(
        "From each commit in `changes.commits` to the first deploy that brought it to that app. "
        "These are commits to the configuration, not to the code that an image was built from."
    )
    failed_deploys: int = attribute("Those whose outcome is DEGRADED or UNDONE.")
    change_fail_rate: float | None = attribute("`failedDeploys` over `deploys`. Null if there were no deploys.")
    recovery_time: GitOpsDurations = attribute(
        "From a failed deploy until the app was Healthy again or, if it never turned Degraded, until the deploy was "
        "undone. A failure that lasts is not yet counted here."
    )
    rework_rate: float | None = attribute(
        "The share of `deploys` that undid another, or began while a failed one still had the app Degraded. "
        "Null if there were no deploys."
    )
    failed_syncs: int = attribute("SYNC_FAILED events. They are not deploys, so they are in no other figure.")
    unjudged: int = attribute(
        "The deploys whose changes could not be read, have not been read yet, or lie in a repository that the caller "
        "may not see. They count in `deploys`, and have no lead time."
    )


@strawberry.type(description="Delivery metrics, with how much of their period the ledger saw.")
class GitOpsDeliveryReport:
    rows: list[GitOpsDeliveryMetrics] = attribute(
        "By group, then oldest first. A group that had a deploy or a failed sync has a row for every interval. "
        "More than 10,000 rows are refused.",
        size=100,
    )
    coverage: GitOpsCoverage
