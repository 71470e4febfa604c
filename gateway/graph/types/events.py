"""The ledger's events, and apps as they were in the past."""

from collections.abc import Awaitable

import strawberry

from gateway.graph.context import Info
from gateway.graph.types.apps import GitOpsApp
from gateway.graph.types.deploys import GitOpsDeploy
from gateway.graph.types.enums import publish
from gateway.graph.types.fields import async_field, attribute, input_field, sync_field
from gateway.graph.types.operations import GitOpsOperation
from gateway.graph.types.scalars import JSON, DateTime
from gateway.graph.types.values import GitOpsValueChange
from gateway.ledger.deploys import AppDeploy, AppOperation
from gateway.ledger.records import Event, EventKind, PastApp
from gateway.ledger.scope import LedgerScope
from gateway.model.application import App
from gateway.values.diff import ValueChange

publish(
    EventKind,
    "GitOpsEventKind",
    "The kinds of event that the ledger records.",
    CREATED="The Application was created. An app that is deleted and created again has this event each time.",
    DELETED="The Application was removed from the cluster.",
    DEPLOYED="A full sync succeeded.",
    SYNC_FAILED="A sync failed or was terminated, and was not a dry run. This is one event, however often the sync "
    "was retried.",
    SYNC_WITHOUT_DEPLOY="A dry run ended, or a partial sync or a self-heal succeeded. Its "
    "`operation.changes` tells whether it brought a release.",
    HEALTH_CHANGED="The app's health changed. `changes` has the health before and after.",
    SYNC_STATUS_CHANGED="The app's sync status changed. `changes` has the status before and after.",
    SPEC_CHANGED="The Application's spec was edited. `changes` has each value that changed.",
    PALETTE_CHANGED="The app's Palette counterpart appeared or went, or its readiness, sync state or profile changed. "
    "`changes` has the fields.",
)


@strawberry.input(
    description="Selects apps in the ledger by what they were at the time. An app must match every field, and any one "
    "entry of a list. An empty list matches nothing, and a null field is ignored."
)
class GitOpsScope:
    id: list[strawberry.ID] | None = input_field(
        "Ids of a GitOpsApp or a CdApp. An id also matches earlier apps of that name that have been deleted."
    )
    plane: list[str] | None = input_field("Names of planes, as `gitOpsPlanes` lists them.")
    name: list[str] | None = input_field("Whole names of apps.")
    project: list[str] | None = input_field("Names of projects. An app that named none counts as being in `default`.")
    cluster: list[str] | None = input_field("Names or servers of clusters, as today's cluster Secrets pair them.")
    destination_namespace: list[str] | None = input_field("Namespaces that the app deployed to.")
    label_selector: str | None = input_field(
        "A Kubernetes label selector for the Application's labels, such as `team in (shop, payments)`."
    )
    service: list[str] | None = input_field(
        "Names of services. An app's service is found with today's --service-key, in the labels and annotations that "
        "it had at the time."
    )
    environment: list[str] | None = input_field(
        "Names of environments, found with today's --environment-key. An app whose environment is unknown is left "
        "out, and an error says so."
    )


def read_scope(where: GitOpsScope | None) -> LedgerScope:
    return LedgerScope(vars(where) if where else {})


def _last_deploy(root: PastApp, info: Info) -> Awaitable[AppDeploy | None] | None:
    if not root.deploy_seq:
        return None
    # Whether a release changed anything was read from git, which --strict-values may keep from the caller.
    is_strict = info.context.joins.gate.is_strict(root.identity.project_key.plane)
    return info.context.ledger_joins.running_deploy(root.deploy_seq, uses_analyses=not is_strict)


async def _applied_revision(root: PastApp, info: Info) -> str | None:
    running = await info.context.ledger_joins.deploy(root.deploy_seq)
    return running.deploy.revision if running else None


async def _palette_ready(root: PastApp, info: Info) -> bool | None:
    return await info.context.ledger_joins.palette_ready(root)


def _app_today(root: PastApp, info: Info) -> App | None:
    project_key = root.identity.project_key
    return info.context.ledger_joins.today(project_key.plane, project_key.namespace, root.identity.name)


@strawberry.type(
    description="An app as it was at a past time, from the ledger. It has no `id` field, so that client caches do not "
    "merge it with the app of today."
)
class GitOpsPastApp:
    app_id: strawberry.ID = attribute("The id that the app had as a GitOpsApp.", of="identity.public_id")
    plane: str = attribute(
        "The name of the plane, which is the cluster whose Argo CD managed the app.", of="identity.project_key.plane"
    )
    namespace: str = attribute("The namespace of the Application object.", of="identity.project_key.namespace")
    name: str = attribute("The name of the Application object.", of="identity.name")
    project: str | None = attribute(
        "The app's project at that time. Null if the spec named none.", of="identity.project_key.project"
    )
    labels: JSON = attribute(
        "The Application's labels at that time, as an object of keys and values.", of="identity.metadata.labels"
    )
    health: str | None = attribute(
        "The app's health at that time. Null if the gateway was not watching then, or Argo CD had not yet reconciled "
        "the app."
    )
    sync: str | None = attribute(
        "The app's sync status at that time. Null if the gateway was not watching then, or Argo CD had not yet "
        "reconciled the app."
    )
    deploy: GitOpsDeploy | None = async_field(
        _last_deploy,
        "The deploy that the app ran at that time. Null if a partial sync had since brought a release, or may have: "
        "`appliedRevision` has that. Also null if no deploy is known, or it was made under a project that the caller "
        "may not see. If the app has since been deleted, the deploy's `app` is the error NOT_FOUND.",
    )
    applied_revision: str | None = async_field(
        _applied_revision,
        "The last revision to which a sync had brought every object by that time, as a deploy or as a partial sync. "
        "Null if none is known, or the sync was made under a project that the caller may not see.",
    )
    palette_ready: bool | None = async_field(
        _palette_ready, "Whether its Palette counterpart was ready then. Null if it had none, or that is not known."
    )
    app: GitOpsApp | None = sync_field(
        _app_today, "The app that has this id today. Null if there is none, or the caller may not see it."
    )


def _deploy(root: Event, info: Info) -> Awaitable[AppDeploy | None] | None:
    return info.context.ledger_joins.deploy(root.seq) if root.kind is EventKind.DEPLOYED else None


def _operation(root: Event, info: Info) -> Awaitable[AppOperation | None] | None:
    return info.context.ledger_joins.operation(root) if root.detail else None


def _changes(root: Event, info: Info) -> list[ValueChange]:
    return info.context.ledger_joins.changes(root)


@strawberry.type(description="Something that happened to an app, as the ledger recorded it.")
class GitOpsEvent:
    id: strawberry.ID = attribute(
        "The event's id. It never changes, and all the replicas that share a ledger give the same one."
    )
    at: DateTime = attribute(
        "When it happened. This is the time that the Application records for it or, if there is none, the time at "
        "which the gateway saw it."
    )
    kind: EventKind = attribute("What happened.")
    subject: GitOpsPastApp = attribute(
        "The app as it was just after the event. Right after a sync, its health is still the one from before the sync.",
        of="past_app",
    )
    deploy: GitOpsDeploy | None = async_field(_deploy, "The deploy of a DEPLOYED event. Null for other kinds.")
    operation: GitOpsOperation | None = async_field(
        _operation,
        "The sync attempt of a SYNC_FAILED or SYNC_WITHOUT_DEPLOY event, and of a DEPLOYED event if the gateway saw "
        "that sync end. Null otherwise.",
    )
    changes: list[GitOpsValueChange] = sync_field(
        _changes, "The values that changed, with paths such as `health` or `spec.syncPolicy.automated.prune`.", size=2
    )


@strawberry.type(description="The number of apps that had one health and one sync status at a past time.")
class GitOpsStatusCount:
    health: str | None = attribute("Their health. Null if it is not known, as in `GitOpsPastApp`.")
    sync: str | None = attribute("Their sync status. Null if it is not known.")
    count: int = attribute("The number of apps.", of="size")
