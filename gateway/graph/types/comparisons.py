"""How a later state of an app differs from an earlier one."""

from typing import Annotated, TypeVar

import strawberry

from gateway.compare import Comparison
from gateway.compare.commits import RepoCommit
from gateway.compare.files import InputChange
from gateway.compare.images import ImageChange
from gateway.compare.objects import ObjectChange
from gateway.compare.pruning import with_kept_images, with_kept_objects
from gateway.compare.requested import requested_comparison
from gateway.compare.results import Compared
from gateway.compare.running import pending_comparison
from gateway.fleet.paging import check_page_size
from gateway.graph.context import Info
from gateway.graph.types.app_parts import GitOpsCommit
from gateway.graph.types.fields import async_field, attribute, sync_field
from gateway.graph.types.object_changes import GitOpsObjectChange
from gateway.graph.types.values import GitOpsValueChange
from gateway.ledger.deploys import AppDeploy
from gateway.model.application import App
from gateway.sources.git import Difference
from gateway.values.diff import ValueChange

T = TypeVar("T")


async def deploy_changes(root: AppDeploy, info: Info) -> Comparison | None:
    comparison = await info.context.ledger_joins.comparison(root)
    if comparison:
        info.context.comparer.require_access(comparison)
    return comparison


async def pending_changes(root: App, info: Info, revision: str | None = None) -> Comparison | None:
    if revision is not None:
        return await requested_comparison(info.context.comparer, info.context.joins, root, revision)
    return await pending_comparison(info.context.comparer, info.context.joins, root)


def _value(compared: Compared[T]) -> T | None:
    if compared.error:
        raise compared.error.with_traceback(None)
    return compared.value


async def _changed(root: Comparison, info: Info) -> bool | None:
    return _value(await info.context.comparer_for(root).changed(root))


async def _commits(root: Comparison, info: Info, first: int = 100) -> list[RepoCommit] | None:
    check_page_size(first)
    commits = _value(await info.context.comparer_for(root).commits(root))
    return commits and commits[:first]


async def _removed_commits(root: Comparison, info: Info, first: int = 100) -> list[RepoCommit] | None:
    check_page_size(first)
    commits = _value(await info.context.comparer_for(root).removed_commits(root))
    return commits and commits[:first]


async def _commit_count(root: Comparison, info: Info) -> int | None:
    commits = _value(await info.context.comparer.commits(root))
    return None if commits is None else len(commits)


async def _removed_commit_count(root: Comparison, info: Info) -> int | None:
    commits = _value(await info.context.comparer.removed_commits(root))
    return None if commits is None else len(commits)


async def _files(root: Comparison, info: Info) -> list[InputChange] | None:
    return _value(await info.context.comparer_for(root).files(root))


def _settings(root: Comparison, info: Info) -> list[ValueChange] | None:
    return _value(info.context.comparer_for(root).settings(root))


async def _values(root: Comparison, info: Info) -> list[ValueChange] | None:
    return _value(await info.context.comparer_for(root).values(root))


_PRUNE = strawberry.argument(
    description="Whether a sync or a rollback that you are about to ask for prunes. It decides which objects are KEPT. "
    "By default, the app's own automation decides."
)


async def _objects(
    root: Comparison, info: Info, prune: Annotated[bool | None, _PRUNE] = None
) -> list[ObjectChange] | None:
    changes = _value(await info.context.comparer_for(root).objects(root))
    return changes and with_kept_objects(changes, root, info.context.view.installation_for(root.later.app), prune)


async def _images(
    root: Comparison, info: Info, prune: Annotated[bool | None, _PRUNE] = None
) -> list[ImageChange] | None:
    comparer = info.context.comparer_for(root)
    changes = _value(await comparer.images(root))
    if changes and await comparer.removes_workloads(root):
        return with_kept_images(changes, await _objects(root, info, prune) or [])
    return changes


async def _complete(root: Comparison, info: Info) -> bool:
    return await info.context.comparer_for(root).reason(root) is None


async def _reason(root: Comparison, info: Info) -> str | None:
    return await info.context.comparer_for(root).reason(root)


@strawberry.type(
    description="A file that Argo CD reads to render the app, and that differs between two states or that only one of "
    "them reads."
)
class GitOpsFileChange:
    repo_url: str = attribute("The repository that holds the file.")
    path: str = attribute(
        "The file's path from the repository's root. A renamed file is listed twice, as REMOVED and as ADDED."
    )
    difference: Difference = attribute("How the file differs.")


@strawberry.type(description="A container image that differs between two states.")
class GitOpsImageChange:
    repository: str = attribute("The image's reference without its tag or digest.")
    before: str | None = attribute(
        "The earlier state's whole reference, such as `registry.example/shop:1.2`. Null if the image is new."
    )
    after: str | None = attribute("The later state's whole reference. Null if the image is no longer used.")


@strawberry.type(
    description="How a later state of an app differs from an earlier one, such as a deploy from the one before it. An "
    "app's inputs are the files that Argo CD reads to render it. Each field is computed only if it is selected. An "
    "empty list means that nothing differs. A list that cannot be known is null, and `reason` says why."
)
class GitOpsComparison:
    changed: bool | None = async_field(
        _changed,
        "Whether the app's inputs, its sources' settings or its destination differ. It is false if only the "
        "revision or `targetRevision` moved, as after a commit for another app. Null if that cannot be known.",
    )
    commits: list[GitOpsCommit] | None = async_field(
        _commits,
        "The commits that only the later state has, and that touch the inputs of either state. They are listed newest "
        "first, up to `first`, and without merge commits. For a hydrated app, they come from its dry source. "
        "They include the commits of a parent app or an ApplicationSet that edited the Application. "
        "For files that only one of two apps reads, they are the commits behind the values that differ. Null if "
        "they cannot be known, as when the only edit was made in a merge commit.",
        size=5,
    )
    removed_commits: list[GitOpsCommit] | None = async_field(
        _removed_commits,
        "Like `commits`, but those that only the earlier state has, such as the commits that a rollback took out. "
        "Null if they cannot be known.",
        size=2,
    )
    commit_count: int | None = async_field(
        _commit_count, "The length of `commits` without the limit of `first`. Null if `commits` is."
    )
    removed_commit_count: int | None = async_field(
        _removed_commit_count, "The length of `removedCommits` without the limit of `first`. Null if that is."
    )
    files: list[GitOpsFileChange] | None = async_field(
        _files, "The inputs that differ, ordered by repository and path. Null if they cannot be known.", size=3
    )
    settings: list[GitOpsValueChange] | None = sync_field(
        _settings,
        "The settings of the Application's sources that differ, with paths such as `sources[0].targetRevision`. If a "
        "packaged chart's range resolved to another version, that is listed as `sources[0].revision`. "
        "Between two states of one app, so is a change of `destination`. Null if they cannot be known.",
        size=2,
    )
    values: list[GitOpsValueChange] | None = async_field(
        _values,
        "The Helm values that differ. If several sources have values, each path starts with its source, as in "
        "`sources[1].image.tag`. Null if Helm does not render the app, or the values cannot be known. "
        "The caller needs `repositories, get`.",
        size=3,
    )
    objects: list[GitOpsObjectChange] | None = async_field(
        _objects,
        "The rendered objects that differ. Null if they cannot be known.",
        size=3,
    )
    images: list[GitOpsImageChange] | None = async_field(
        _images,
        "The images that differ. They come from the rendered objects, or else from what Argo CD reported when it "
        "applied each state. Null if they cannot be known.",
        size=1,
    )
    complete: bool = async_field(
        _complete,
        "False if a list that applies to this app is null or may lack something. Selecting this or `reason` computes "
        "every list, so leave both out of a query over many deploys.",
    )
    reason: str | None = async_field(_reason, "Why the comparison is incomplete. Null if it is complete.")
