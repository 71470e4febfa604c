"""The root query fields for services and promotion."""

from dataclasses import replace
from typing import Annotated

import strawberry

from gateway.compare import Comparison
from gateway.compare.progress import AppProgress
from gateway.compare.promotion import read_commit_id
from gateway.compare.running import running_state
from gateway.errors import NotFound
from gateway.fleet.counts import Count, count_by_label, count_by_repository
from gateway.fleet.paging import Order, Page
from gateway.fleet.services import Service, environment_names
from gateway.fleet.view import APP_TYPES, read_id
from gateway.graph.context import Info
from gateway.graph.types.app_parts import GitOpsCount
from gateway.graph.types.comparisons import GitOpsComparison
from gateway.graph.types.connections import GitOpsServiceConnection
from gateway.graph.types.fields import async_field
from gateway.graph.types.inputs import GitOpsAppFilter, read_filter
from gateway.graph.types.progress import GitOpsAwaitedApp, GitOpsCommitProgress
from gateway.graph.types.services import GitOpsService
from gateway.ledger.chosen_deploys import chosen_deploy, compare_chosen
from gateway.ledger.deploys import AppDeploy
from gateway.model.application import App
from gateway.render.state import AppState
from gateway.search.inputs import deciding_paths
from gateway.search.repositories import repository_test


async def _service(info: Info, name: str) -> Service | None:
    return await info.context.service_catalog.find(name)


async def _services(
    info: Info, where: GitOpsAppFilter | None = None, first: int = 100, after: str | None = None
) -> Page[Service]:
    context = info.context
    matching = await read_filter(where).select(context.search)
    visible = context.view.apps()  # A service has apps on planes that the filter leaves out.
    services = await context.service_catalog.with_any_of(matching.items, visible.items)
    return Page(services, Order("services", by_value=False), first, after, stale=matching.stale or visible.stale)


async def _compared_side(
    info: Info, id: str, deploy_id: int | None, argument: str
) -> tuple[AppDeploy | AppState, str | None]:
    """Return the chosen deploy or else what runs, and why the app may run something else."""
    app = info.context.view.app(read_id(id, APP_TYPES, argument))
    if app is None:
        raise NotFound(f"{argument}: there is no such app, or the caller may not see it")
    if deploy_id is not None:
        return await chosen_deploy(info.context.ledger_joins, app, deploy_id, f"{argument}Deploy"), None
    if not app.applied.sources:
        cause = "its history is empty" if app.applied_revision else "it has never been deployed"
        raise NotFound(f"{argument}: {app.id} has no deploy to compare: {cause}")
    state, doubt = await running_state(info.context.comparer, app)
    return state, doubt and f"what {app.name} runs is not known: {doubt}"


async def _compare(
    info: Info,
    from_: Annotated[strawberry.ID, strawberry.argument(name="from")],
    to: strawberry.ID,
    from_deploy: int | None = None,
    to_deploy: int | None = None,
) -> Comparison:
    earlier, earlier_doubt = await _compared_side(info, from_, from_deploy, "from")
    later, later_doubt = await _compared_side(info, to, to_deploy, "to")
    comparison = await compare_chosen(info.context.ledger_joins, earlier, later)
    info.context.comparer.require_access(comparison)
    return replace(comparison, doubt=comparison.doubt or later_doubt or earlier_doubt)


async def _commit_progress(
    info: Info, repo_url: str, commit: str, where: GitOpsAppFilter | None = None
) -> list[AppProgress]:
    tracker = info.context.tracker(read_commit_id(commit), repo_url)
    found = await read_filter(where).select(info.context.search, marks_stale=False)
    known = await deciding_paths(info.context.search, found.items, repository_test(repo_url, "repoUrl"))
    return await tracker.changed_apps(found.items, known)


async def _awaited_apps(info: Info, repo_url: str, commit: str, where: GitOpsAppFilter | None = None) -> list[App]:
    awaited = await info.context.tracker(read_commit_id(commit), repo_url).awaited_apps()
    return await read_filter(where).matching(info.context.search, awaited)


async def _label_counts(info: Info, label: str, where: GitOpsAppFilter | None = None) -> list[Count]:
    found = await read_filter(where).select(info.context.search, marks_stale=False)
    return count_by_label(label, found.items)


async def _repositories(info: Info, where: GitOpsAppFilter | None = None) -> list[Count]:
    found = await read_filter(where).select(info.context.search, marks_stale=False)
    return count_by_repository(found.items)


async def _environments(info: Info, where: GitOpsAppFilter | None = None) -> list[str]:
    found = await read_filter(where).select(info.context.search, marks_stale=False)
    return environment_names(info.context.view, found.items)


@strawberry.type
class ServiceQueryFields:
    git_ops_service: GitOpsService | None = async_field(
        _service, "Finds one service by its name. Null if it has no app that the caller may see."
    )
    git_ops_services: GitOpsServiceConnection | None = async_field(
        _services,
        "The services that have an app that matches `where`, ordered by name. Each service lists all its apps, not "
        "only those that match.",
    )
    git_ops_environments: list[str] | None = async_field(
        _environments,
        "The environments of the apps that match `where`, in the order in which a service lists them. They are the "
        "columns of a table of services.",
    )
    git_ops_repositories: list[GitOpsCount] | None = async_field(
        _repositories,
        "The git repositories in the sources of the apps that match `where`, each with the number of apps that use "
        "it, largest count first.",
    )
    git_ops_compare: GitOpsComparison | None = async_field(
        _compare,
        "Compares what the app `from` runs with what the app `to` runs. From prod to staging, the result is "
        "what a promotion would bring to prod. Objects are paired even though each app has its own namespace. An app "
        "that is absent, hidden or was never deployed gives the error NOT_FOUND. "
        "`fromDeploy` and `toDeploy` choose another deploy by its `deployId`, from Argo CD's history or the ledger, "
        "and the two apps may then be one. A deploy that neither has also gives NOT_FOUND.",
    )
    git_ops_commit_progress: list[GitOpsCommitProgress] | None = async_field(
        _commit_progress,
        "Each app that matches `where` and that this commit changes, with how far the commit has come there. The "
        "apps that it would create are in `gitOpsPreview`. If none of the apps that match uses the repository, or "
        "it lacks the commit, the error is NOT_FOUND.",
        size=100,
    )
    git_ops_awaited_apps: list[GitOpsAwaitedApp] | None = async_field(
        _awaited_apps,
        "The apps that this merged commit makes an ApplicationSet create, that would match `where`, and that do not "
        "exist yet. A set may take minutes to read a commit. Once an app exists, it is in `gitOpsCommitProgress`.",
        size=10,
    )
    git_ops_label_counts: list[GitOpsCount] | None = async_field(
        _label_counts,
        "Counts the apps that match `where` for each value of the label `label`, largest count first. The row whose "
        "value is null counts the apps without that label.",
        size=100,
    )
