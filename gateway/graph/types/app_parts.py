"""The small parts of an app."""

import strawberry

from gateway.fleet.findings import FindingKind
from gateway.graph.types.fields import attribute
from gateway.graph.types.scalars import DateTime


@strawberry.type(description="What one sync attempt did to an object or a hook.")
class GitOpsSyncedResource:
    group: str | None = attribute("Null for the core API group.")
    kind: str
    namespace: str | None
    name: str
    hook_type: str | None = attribute("PreSync, Sync, PostSync, SyncFail and so on. Null for an ordinary object.")
    failed: bool = attribute("It could not be applied, or it failed or became Degraded while the sync waited for it.")
    message: str | None = attribute("What Argo CD reported for it, such as the reason that a hook failed.")
    images: list[str] = attribute("The images in its manifest, whether or not a pod runs them.", size=1)


@strawberry.type(description="A sync attempt.")
class GitOpsOperation:
    phase: str = attribute("Running, Terminating, Succeeded, Failed or Error.")
    message: str | None
    started_at: DateTime | None
    finished_at: DateTime | None
    revision: str | None = attribute("What was attempted, whether or not it landed.")
    dry_run: bool = attribute("True if it only checked the manifests. A dry run applies nothing, even when Succeeded.")
    partial: bool = attribute("True if it was limited to some of the app's objects, as a self-heal is.")
    automated: bool = attribute("True if Argo CD started it by itself.")
    initiated_by: str | None = attribute("The user who asked for it. Null when none is recorded, as for auto-sync.")
    retry_count: int = attribute("How many times it has been retried after a failure.")
    resources: list[GitOpsSyncedResource] = attribute(
        "The objects and hooks that it has reached, in Argo CD's order. After a retry, those of the last try.", size=10
    )


@strawberry.type
class GitOpsDestination:
    server: str | None
    name: str | None
    namespace: str | None


@strawberry.type
class GitOpsCondition:
    type: str
    status: str | None = attribute("Null on an Application, where a condition that is present holds.")
    reason: str | None
    message: str | None
    changed_at: DateTime | None


@strawberry.type(description="health is null when CD does not store it, the default since Argo CD 3.0.")
class GitOpsResource:
    group: str | None
    kind: str
    namespace: str | None
    name: str
    sync: str | None
    health: str | None
    message: str | None


@strawberry.type
class GitOpsCommit:
    sha: str
    author: str | None
    message: str
    committed_at: DateTime
    url: str | None = attribute(
        "Its page on GitHub, GitLab, Bitbucket, Gitea or Azure DevOps. Null for a host of unknown kind."
    )
    pull_request_url: str | None = attribute(
        "The pull or merge request that its message names or, in a comparison, that of the merge that brought it in."
    )


@strawberry.type
class GitOpsFinding:
    kind: FindingKind
    message: str


@strawberry.type(description="One cluster that runs CD.")
class GitOpsPlane:
    name: str = attribute(
        "Part of every id. The operator's alias if given, else the kubeconfig context, `in-cluster`, `files` or `demo`."
    )
    installed: bool | None = attribute(
        "False only when the cluster does not serve the Application kind. Null when that could not be learnt."
    )
    reason: str | None = attribute("Why it is not installed, not loaded or stale.")
    stale: bool = attribute("The watch is broken, so answers are from the last good state.")
    last_contact_at: DateTime | None


@strawberry.type
class GitOpsCount:
    value: str | None
    count: int = attribute(of="size")
