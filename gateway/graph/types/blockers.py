"""The types and resolvers that say why an app has not synced, and where to go next."""

import strawberry

from gateway.fleet.blockers import Blocker, BlockerKind, blockers_of, rollout_of
from gateway.fleet.links import Link, links_of, masked_annotations, page_url
from gateway.graph.context import Info
from gateway.graph.types.enums import publish
from gateway.graph.types.fields import attribute
from gateway.graph.types.scalars import DateTime
from gateway.model.application import App
from gateway.model.rollout import RolloutStep

publish(
    BlockerKind,
    "GitOpsBlockerKind",
    "The reasons why Argo CD may not sync an app by itself.",
    AUTOMATION_OFF="Auto-sync is off, and no RollingSync syncs the app.",
    SELF_HEAL_OFF="The cluster has drifted from a revision that was already synced, and self-heal is off or the app's "
    "RollingSync is not correcting it.",
    PRUNE_OFF="The only changes left are deletions, and prune is off or the objects have Prune=false. Or a sync "
    "waits for a deletion to be confirmed, or would delete everything while allowEmpty is off.",
    SYNC_WINDOW="A sync window of the app's project, or of a global project, forbids automatic syncs now.",
    ROLLOUT_STEP="The RollingSync of the app's ApplicationSet has not reached the app, or has no step for it.",
    OPERATION_RUNNING="An operation is requested, running or terminating. No other can start until it ends.",
    RETRYING="A sync failed, and Argo CD is trying it again.",
    LAST_SYNC_FAILED="The sync of this revision failed, and auto-sync does not try the same revision again.",
    CANNOT_COMPARE="Argo CD cannot compare the app with its source, has not done so yet, or does not reconcile the "
    "app.",
    DELETING="The Application is being deleted.",
)


@strawberry.type(description="One reason why Argo CD will not sync an app by itself.")
class GitOpsBlocker:
    kind: BlockerKind = attribute("What is in the way.")
    message: str = attribute("The details, written for a person.")
    until: DateTime | None = attribute(
        "For SYNC_WINDOW, the next time at which all the app's windows together allow an automatic sync. Null if they "
        "never do, or that time is too far away to find. Null for every other kind."
    )


@strawberry.type(description="An app's place in a RollingSync, from `status.applicationStatus` of its ApplicationSet.")
class GitOpsRolloutStep:
    step: int | None = attribute("The app's step, counted from 1. Null if no step selects the app.")
    status: str = attribute(
        "The status as Argo CD reports it: Waiting, Pending, Progressing or Healthy. After a failed sync it stays "
        "Progressing."
    )
    message: str | None = attribute(
        "Argo CD's message about the status. Null if there is none, or it names an app that the caller may not see."
    )
    changed_at: DateTime | None = attribute("When the status last changed. Null if Argo CD has not recorded it.")


@strawberry.type(description="A link from an app to a web page, such as a dashboard or a runbook.")
class GitOpsLink:
    title: str | None = attribute("The text to show for the link. Null if it has none.")
    url: str = attribute(
        "The link's address, which is always http or https. A user name and password are removed, and other "
        "credentials are masked."
    )


def resolve_blockers(root: App, info: Info) -> tuple[Blocker, ...]:
    return blockers_of(info.context.view, root)


def resolve_rollout(root: App, info: Info) -> RolloutStep | None:
    return rollout_of(info.context.view, root)


def resolve_parent(root: App, info: Info) -> App | None:
    return info.context.view.parent(root)


def resolve_children(root: App, info: Info) -> list[App]:
    return info.context.view.child_apps(root)


def resolve_annotations(root: App, info: Info) -> dict[str, str]:
    return masked_annotations(root, info.context.joins.masker)


def resolve_url(root: App, info: Info) -> str | None:
    return page_url(root, info.context.view.installation_for(root))


def resolve_links(root: App, info: Info) -> list[Link]:
    return links_of(root, info.context.joins.masker)
