"""What merging a revision would do to the fleet."""

import strawberry

from gateway.compare import Comparison
from gateway.fleet.paging import Order, Page
from gateway.fleet.view import ObjectLocator
from gateway.graph.context import Info
from gateway.graph.types.apps import GitOpsApp
from gateway.graph.types.comparisons import GitOpsComparison
from gateway.graph.types.connections import connection
from gateway.graph.types.fields import async_field, attribute, sync_field
from gateway.graph.types.values import GitOpsValueChange
from gateway.model.application import App
from gateway.preview.app_previews import AppPreview
from gateway.preview.previews import Preview
from gateway.preview.risks import Risk, RiskKind
from gateway.sources.git import Difference


@strawberry.type(description="Something that could go wrong for an app after the merge.")
class GitOpsRisk:
    kind: RiskKind = attribute("What could go wrong.")
    message: str = attribute("The object and the cause.")


def _app(root: AppPreview, info: Info) -> App | None:
    return info.context.view.app(ObjectLocator(root.name, root.namespace, root.plane))


async def _environment(root: AppPreview) -> str | None:
    return await root.environment()


async def _changes(root: AppPreview, info: Info) -> Comparison:
    comparison = await root.comparison()
    info.context.comparer_for(comparison).require_access(comparison)
    return comparison


async def _risks(root: AppPreview) -> list[Risk] | None:
    return await root.details.risks(root.change)


@strawberry.type(description="An app that a merge would add, remove or change.")
class GitOpsAppPreview:
    plane: str = attribute("The plane whose Argo CD has the app, or would have it.")
    namespace: str = attribute("The namespace of the Application object, not its destination.")
    name: str = attribute("The Application's name.")
    difference: Difference = attribute("Whether the Application would be added, removed or changed.")
    app: GitOpsApp | None = sync_field(_app, "Today's app. Null if it does not exist yet.")
    environment: str | None = async_field(
        _environment, "The environment that the app would have, or for a removed app had. Null if it has none."
    )
    automated: bool = attribute(
        "Whether the merge alone would deploy this. It is false if the app, or a parent that must apply its "
        "Application, waits for a sync by hand. For a removed app, it says whether the Application would be deleted."
    )
    spec: list[GitOpsValueChange] = attribute(
        "The edits of the Application itself, such as `spec.destination.namespace` or `metadata.labels.team`. For an "
        "added or removed app, every field is listed. Credentials are masked.",
        size=3,
    )
    changes: GitOpsComparison | None = async_field(
        _changes,
        "How the app would differ after the merge from what it is at the base. For an added or removed app, every "
        "object is ADDED or REMOVED.",
    )
    risks: list[GitOpsRisk] | None = async_field(
        _risks,
        "What could go wrong. Null if none was found but the app's objects are not all known, as for a plugin. "
        "`changes.reason` then says why.",
        size=1,
    )


GitOpsAppPreviewConnection = connection(GitOpsAppPreview, None)


def _apps(root: Preview, first: int = 100, after: str | None = None) -> Page[AppPreview]:
    return Page(root.apps, Order("preview", by_value=False), first, after, stale=root.stale)


@strawberry.type(description="What merging a revision into a branch would do to the apps that the caller may see.")
class GitOpsPreview:
    base_commit: str = attribute("The commit at which the base branch is.")
    commit: str = attribute("The commit that `revision` stands for. Pass it as `revision` to get further pages.")
    apps: GitOpsAppPreviewConnection | None = sync_field(  # type: ignore[valid-type]
        _apps,
        "The apps that would be added or removed, or whose spec or inputs would change. An app that follows the base "
        "is also listed if its inputs are not all known, and so is one that an edited project would begin to refuse. "
        "Removed apps come first, and then the order is by plane and name. Only the page that is asked for is "
        "rendered.",
    )
    complete: bool = attribute("False if the list of apps may lack some, as when a generator cannot be evaluated.")
    reason: str | None = attribute("Why the list may lack apps. Null if it is complete.")


async def _preview(
    info: Info, repo_url: str, revision: str, base: str | None = None, plane: list[str] | None = None
) -> Preview:
    return await info.context.previewer.preview(repo_url, revision, base, plane)


@strawberry.type
class PreviewQueryFields:
    git_ops_preview: GitOpsPreview | None = async_field(
        _preview,
        "What merging `revision` into `base` would do to the fleet. `revision` is a commit, a branch, or a ref such "
        "as `refs/pull/12/head`. `base` is a branch, by default the repository's HEAD. Only the sources and "
        "generators that follow `base` move, and a pinned one stays. The base is compared with the merge, so commits "
        "that the base has gained are not shown as reverted. A merge conflict is the error CONFLICT. An unknown "
        "revision or base, or a repository that no visible app or set reads, is NOT_FOUND. The caller needs "
        "`repositories, get`.",
    )
