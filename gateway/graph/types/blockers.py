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
    AUTOMATION_OFF="Auto-sync is off, and no RollingSync syncs the app.",
    SELF_HEAL_OFF="The cluster differs at a revision that was already synced, and nothing corrects drift.",
    PRUNE_OFF="Only deletions are left and prune is off, or a sync would delete everything and allowEmpty is off.",
    SYNC_WINDOW="A sync window of its project, or of a global project, refuses automatic syncs.",
    ROLLOUT_STEP="Its set's RollingSync has not reached it, or has no step for it.",
    OPERATION_RUNNING="An operation is requested, running or terminating. No other starts until it ends.",
    RETRYING="A sync failed, and Argo CD is trying it again.",
    LAST_SYNC_FAILED="The sync of this revision failed. Auto-sync does not try it again.",
    CANNOT_COMPARE="Argo CD cannot compare the app with its source, has not done so yet, or leaves the app alone.",
    DELETING="The Application is being deleted.",
)


@strawberry.type(description="One reason why an app will not sync by itself.")
class GitOpsBlocker:
    kind: BlockerKind
    message: str
    until: DateTime | None = attribute(
        "For SYNC_WINDOW, when the app's windows, taken together, next allow an automatic sync. "
        "Null if they never do or that is too far to find, and for every other kind."
    )


@strawberry.type(description="An app's entry in its ApplicationSet's status.applicationStatus.")
class GitOpsRolloutStep:
    step: int | None = attribute("Counted from 1. Null when no step selects the app.")
    status: str = attribute("Verbatim: Waiting, Pending, Progressing or Healthy. A failed sync stays Progressing.")
    message: str | None = attribute("Null if there is none, or it names an app that the caller may not see.")
    changed_at: DateTime | None


@strawberry.type
class GitOpsLink:
    title: str | None
    url: str = attribute("Always http or https. A user name and password are removed, and other credentials masked.")


def resolve_blockers(root: App, info: Info) -> list[Blocker]:
    return blockers_of(info.context.view, root)


def resolve_rollout(root: App, info: Info) -> RolloutStep | None:
    return rollout_of(info.context.view, root)


def resolve_parent(root: App, info: Info) -> App | None:
    return info.context.view.parent(root)


def resolve_children(root: App, info: Info) -> list[App]:
    return info.context.view.child_apps(root)


def resolve_annotations(root: App, info: Info) -> dict[str, str]:
    return masked_annotations(root, info.context.joins.external.masker)


def resolve_url(root: App, info: Info) -> str | None:
    return page_url(root, info.context.view.installation_for(root))


def resolve_links(root: App, info: Info) -> list[Link]:
    return links_of(root, info.context.joins.external.masker)
