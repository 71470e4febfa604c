"""The ledger's events, and apps as they were in the past."""

from collections.abc import Awaitable

import strawberry

from gateway.graph.context import Info
from gateway.graph.types.app_parts import GitOpsOperation
from gateway.graph.types.apps import GitOpsApp
from gateway.graph.types.deploys import GitOpsDeploy
from gateway.graph.types.enums import publish
from gateway.graph.types.fields import async_field, attribute, input_field, sync_field
from gateway.graph.types.scalars import JSON, DateTime
from gateway.graph.types.values import GitOpsValueChange
from gateway.history.deploys import AppDeploy
from gateway.history.ledger.records import Event, EventKind, PastApp
from gateway.history.ledger.scope import Scope
from gateway.model.application import App
from gateway.model.operation import Operation
from gateway.values.diff import ValueChange

publish(
    EventKind,
    "GitOpsEventKind",
    CREATED="The Application was created. A recreated app has one for each life.",
    DELETED="The Application was removed from the cluster.",
    DEPLOYED="A full sync succeeded.",
    SYNC_FAILED="A sync that was no dry run failed or was terminated. It is one event, however often it was retried.",
    SYNC_WITHOUT_DEPLOY="A dry run ended, or a partial sync or a self-heal succeeded.",
    HEALTH_CHANGED="`changes` has the health before and after.",
    SYNC_STATUS_CHANGED="`changes` has the sync status before and after.",
    SPEC_CHANGED="`changes` has the leaves of the spec that were edited.",
)


@strawberry.input(
    description="Chooses apps by what they were at the time. "
    "Fields combine with AND, a list's entries with OR, so an empty list matches nothing."
)
class GitOpsScope:
    id: list[strawberry.ID] | None = input_field("GitOpsApp or CdApp ids. An id covers every life of a recreated app.")
    plane: list[str] | None
    name: list[str] | None
    project: list[str] | None = input_field("An app that declares none is in `default`.")
    cluster: list[str] | None = input_field("Destination name or server, as the app wrote it.")
    destination_namespace: list[str] | None
    label_selector: str | None = input_field("Kubernetes label selector syntax.")
    service: list[str] | None = input_field("By today's --service-key, and the labels and annotations of that time.")
    environment: list[str] | None = input_field(
        "By today's --environment-key. An app whose environment is unknown is left out, and an error says so."
    )


def read_scope(where: GitOpsScope | None) -> Scope:
    return Scope(vars(where) if where else {})


def _last_deploy(root: PastApp, info: Info) -> Awaitable[AppDeploy | None] | None:
    return info.context.past.deploy(root.deploy_seq) if root.deploy_seq else None


def _app_today(root: PastApp, info: Info) -> App | None:
    realm = root.subject.realm
    return info.context.past.today(realm.plane, realm.namespace, root.subject.name)


@strawberry.type(description="An app as it once was. It has no `id`, so that client caches keep it apart from today's.")
class GitOpsPastApp:
    app_id: strawberry.ID = attribute("The id that it had as a GitOpsApp.", of="subject.public_id")
    plane: str = attribute(of="subject.realm.plane")
    namespace: str = attribute("Where the Application object lived.", of="subject.realm.namespace")
    name: str = attribute(of="subject.name")
    project: str | None = attribute("Null if it declared none.", of="subject.realm.project")
    labels: JSON = attribute(of="subject.metadata.labels")
    health: str | None = attribute("Null if it was not watched then, or Argo CD had not yet looked at it.")
    sync: str | None = attribute("Null when `health` is.")
    deploy: GitOpsDeploy | None = async_field(
        _last_deploy, "Its last deploy until then. For a deleted app, that deploy's field `app` is a NOT_FOUND error."
    )
    app: GitOpsApp | None = sync_field(_app_today, "The app that has this id today. Null if the caller sees none.")


def _deploy(root: Event, info: Info) -> Awaitable[AppDeploy | None] | None:
    return info.context.past.deploy(root.seq) if root.kind is EventKind.DEPLOYED else None


def _operation(root: Event, info: Info) -> Awaitable[Operation | None] | None:
    return info.context.past.operation(root) if root.detail else None


def _changes(root: Event, info: Info) -> list[ValueChange]:
    return info.context.past.changes(root)


@strawberry.type(description="Something that happened to an app.")
class GitOpsEvent:
    id: strawberry.ID = attribute("It never changes, and every replica gives the same one.")
    at: DateTime
    kind: EventKind
    subject: GitOpsPastApp = attribute("The app just after the event. Health right after a sync is still the old one.")
    deploy: GitOpsDeploy | None = async_field(_deploy, "For DEPLOYED.")
    operation: GitOpsOperation | None = async_field(
        _operation, "For SYNC_FAILED and SYNC_WITHOUT_DEPLOY, and for DEPLOYED if the end of that sync was seen."
    )
    changes: list[GitOpsValueChange] = sync_field(
        _changes, "The leaves that changed, such as `health` or `spec.syncPolicy.automated.prune`.", size=2
    )
