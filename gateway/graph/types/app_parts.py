"""The small parts of an app."""

import strawberry

from gateway.findings import FindingKind
from gateway.graph.types.fields import attribute
from gateway.graph.types.scalars import DateTime


@strawberry.type(description="Where an app deploys to, from `spec.destination`.")
class GitOpsDestination:
    server: str | None = attribute(
        "The address of the cluster's API server. Null if the spec does not give it, as when it gives `name`."
    )
    name: str | None = attribute(
        "The cluster's name in Argo CD. Null if the spec does not give it, as when it gives `server`."
    )
    namespace: str | None = attribute("The namespace for objects that name none. Null if the spec does not give it.")


@strawberry.type(
    description="An entry of `status.conditions` on an Application, an ApplicationSet or a Palette resource."
)
class GitOpsCondition:
    type: str = attribute("The condition's type, such as ComparisonError or Ready.")
    status: str | None = attribute(
        "True, False or Unknown, as text. Null on an Application, which lists only the conditions that hold."
    )
    reason: str | None = attribute("The controller's short code for the cause. Null if it gives none.")
    message: str | None = attribute("The controller's explanation. Null if it gives none.")
    changed_at: DateTime | None = attribute("The condition's `lastTransitionTime`. Null if it is not recorded.")


@strawberry.type(description="An object that Argo CD manages for an app, from `status.resources`.")
class GitOpsResource:
    group: str | None = attribute("The object's API group. Null for the core group.")
    kind: str = attribute("The object's kind.")
    namespace: str | None = attribute("The object's namespace. Null for a cluster-scoped object.")
    name: str = attribute("The object's name.")
    sync: str | None = attribute("The object's sync status, such as Synced or OutOfSync. Null if Argo CD reports none.")
    health: str | None = attribute(
        "The object's health. Null if its kind has no health check, or if Argo CD does not store health in the "
        "Application, which is the default since Argo CD 3.0. The app's `live.resources` has it in that case."
    )
    message: str | None = attribute(
        "The message that explains `health`. Null if there is none, or if Argo CD does not store it."
    )


@strawberry.type(description="A commit, read from the app's git repository.")
class GitOpsCommit:
    sha: str = attribute("The commit's full id.")
    author: str | None = attribute("The author, as `Name <address>`. Null if the commit names none.")
    message: str = attribute("The commit message.")
    committed_at: DateTime = attribute("The committer's date, which a rebase or a squash sets anew.")
    url: str | None = attribute(
        "The commit's page on GitHub, GitLab, Bitbucket, Gitea or Azure DevOps. Null if the repository's host is not "
        "recognized as one of these."
    )
    pull_request_url: str | None = attribute(
        "The page of the pull or merge request that the commit's message names. In a comparison, it may also come "
        "from the merge that brought the commit in. Null if none is named, or the host is not recognized."
    )


@strawberry.type(description="One way in which git, Argo CD and Palette disagree about an app.")
class GitOpsFinding:
    kind: FindingKind = attribute("Which check found the disagreement.")
    message: str = attribute("The details, written for a person.")


@strawberry.type(description="A plane is one cluster that runs Argo CD and that the gateway watches.")
class GitOpsPlane:
    name: str = attribute(
        "The plane's name, which is part of every id. It is the name that the gateway's settings give it, or else the "
        "kubeconfig context, `in-cluster`, `files` or `demo`."
    )
    installed: bool | None = attribute(
        "Whether the cluster serves the Application kind. Null if the gateway could not find that out."
    )
    reason: str | None = attribute("Why the plane is not installed, has not loaded or is stale. Null if all is well.")
    stale: bool = attribute(
        "True if a watch on the plane is broken or behind, or the apps have not loaded. Answers then come from the "
        "last state that the gateway saw."
    )
    last_contact_at: DateTime | None = attribute(
        "When the gateway last heard from the cluster about its Applications. Null if it never has."
    )


@strawberry.type(description="The number of apps that share one value.")
class GitOpsCount:
    value: str | None = attribute("The value that the apps share. Null for the apps that have none.")
    count: int = attribute("The number of apps.", of="size")
