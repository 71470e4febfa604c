"""The fleet's enums, as the schema names and describes them."""

from enum import Enum

import strawberry
from strawberry.types.enum import StrawberryEnumDefinition

from gateway.compare.progress import CommitState
from gateway.compare.promotion import RevisionKind
from gateway.compare.readiness import ReadinessState
from gateway.findings import FindingKind
from gateway.fleet.counts import Facet
from gateway.fleet.ordering import OrderField
from gateway.fleet.palette.matching import MatchRule
from gateway.preview.risks import RiskKind
from gateway.render.source_types import SourceType
from gateway.subscriptions.pending_events import EventType


def publish(enum: type[Enum], name: str, description: str | None = None, **values: str) -> None:
    """Add a Python enum to the schema under `name`. `values` describes its members, by name."""
    strawberry.enum(enum, name=name, description=description)
    definition: StrawberryEnumDefinition = vars(enum)["__strawberry_definition__"]
    for value in definition.values:
        value.description = values.get(value.name)


publish(
    FindingKind,
    "GitOpsFindingKind",
    "The kinds of disagreement between git, Argo CD and Palette that the gateway looks for.",
    OUT_OF_SYNC="Argo CD reports that the cluster differs from the source.",
    STUCK="The app is Synced, but its last operation is Failed or Error.",
    BEHIND_TARGET="The tracked branch has moved past `revision`, so Argo CD has not compared the newest commit. This "
    "is normal between a push and Argo CD's next poll.",
    AUTOMATION_MISMATCH="`cd.automated` in the app's values file disagrees with the Application's auto-sync setting.",
    NAMESPACE_MISMATCH="The destination namespace is not the one that the app's ApplicationSet renders.",
    UNDECLARED="The app's ApplicationSet no longer generates it.",
    PALETTE_DRIFT="The app's Palette counterpart is not ready, is not synced, or differs from what Palette reports, "
    "or the same is true of its profile.",
    CANNOT_COMPARE="A ComparisonError, InvalidSpecError or UnknownError condition stops Argo CD from comparing "
    "the app with its source. Its health may still read Healthy.",
    PARTLY_APPLIED="A sync applied some of the app's objects and then failed, so `appliedRevision` is not what runs. "
    "The finding lasts until a full sync succeeds. It is missing if a later operation erased the failure before the "
    "gateway could record it.",
    STUCK_DELETING="The app's deletion was requested more than five minutes ago, and it still exists.",
)
publish(
    MatchRule,
    "PaletteMatchRule",
    "The rules that match a Palette Application to an Argo CD app on the same plane, strongest first.",
    ANNOTATION="The Palette resource has the annotation `gitops-gateway/application`, whose value is the app's "
    "`<namespace>/<name>`. `<name>` alone works if no other app has that name.",
    MANAGED="Argo CD manages the Palette resource for the app. Either the app's `status.resources` lists it, or its "
    "tracking id names the app.",
    NAME="The Palette resource is in the app's destination namespace and has the app's name, with or without the "
    "prefix `<that namespace>-`.",
)
publish(
    OrderField,
    "GitOpsAppOrderField",
    "What to order apps by. Apps that lack the value come last in both directions. Ties are ordered by plane, "
    "namespace and name.",
    NAME="The app's name.",
    PROJECT="The app's project, or `default` if it names none.",
    HEALTH="The app's health, ascending from best to worst: Healthy, Suspended, Progressing, Missing, Degraded, "
    "Unknown.",
    SYNC="The app's sync status, alphabetically.",
    DEPLOYED_AT="The app's `appliedAt`, which is usually the time of its last deploy.",
    RECONCILED_AT="The time at which Argo CD last reconciled the app.",
    URGENCY="How soon the app needs attention, ascending: not at all, OutOfSync, Progressing, a status that is not "
    "known, Missing, a failed last sync, Degraded.",
)
publish(
    SourceType,
    "GitOpsSourceType",
    "The tool with which Argo CD renders a source.",
    DIRECTORY="A folder of plain manifests or Jsonnet.",
    PLUGIN="A config management plugin.",
    REF="The source renders nothing. Another source reads values files from it.",
    HELM="A Helm chart, in git or in a Helm or OCI repository.",
    KUSTOMIZE="A folder with a kustomization.",
)
publish(
    RevisionKind,
    "GitOpsRevisionKind",
    "Which of an app's revisions is meant. An app has each of them once for every source.",
    DEPLOYED="The revision of the last sync that covered every object, as in `appliedRevision`.",
    COMPARED="The revision that Argo CD last compared with the cluster. A Synced app runs what this revision renders, "
    "even if no deploy was needed.",
    FAILED="The revision of the last sync that was not a dry run, if that sync failed. Once Argo CD has compared a "
    "newer revision, it is known only for the first source that renders manifests.",
)
publish(
    Facet,
    "GitOpsAppFacet",
    "The property by which `gitOpsCounts` groups apps.",
    PLANE="The cluster whose Argo CD manages the app.",
    PROJECT="The app's project, or `default` if it names none.",
    CLUSTER="The name of the destination's cluster or, if no name is known, its server.",
    DESTINATION_NAMESPACE="The namespace that the app deploys to.",
    APP_SET="The name of the ApplicationSet that owns the app.",
    HEALTH="The app's health.",
    SYNC="The app's sync status.",
    PHASE="The phase of the app's last sync attempt, including dry runs.",
    SERVICE="The app's `service`.",
    ENVIRONMENT="The app's `environment`. Apps whose environment is unknown are counted under null, and an error says "
    "so.",
)
publish(
    EventType,
    "GitOpsAppEventType",
    "What an event of `gitOpsAppChanged` reports.",
    SNAPSHOT_END="With `initial: true`, every app that matched at the start has now been sent.",
    RESET="Events were lost, for example because the client fell too far behind. Query again to get the current state.",
    ADDED="The app now matches the filter, or is part of the initial snapshot.",
    MODIFIED="The app has changed, and still matches the filter.",
    REMOVED="The app was deleted, no longer matches the filter, or is now hidden from the caller.",
)
publish(
    CommitState,
    "GitOpsCommitState",
    "How far a commit has come in an app.",
    UNAFFECTED="The commit changes nothing that the app reads, or that declares its Application.",
    WAITING="It changes the app, and has not been applied in full. An edited hook waits for a full sync, and a removed "
    "object for pruning.",
    APPLIED="The app runs it, or a later change to the same things. A commit that changes no object, such as a "
    "reformatting, is applied once the app is Synced with it.",
    UNDONE="A rollback has taken it out, or a later commit has reverted all that it changed in the app.",
)
publish(
    ReadinessState,
    "GitOpsReadinessState",
    "Whether a pipeline that waits for an app may go on.",
    READY="The app is Synced and Healthy, no sync is running or requested, and it runs the commit, if one is given.",
    WAITING="It may yet become ready.",
    FAILED="It is Degraded, its sync failed, or the commit was undone. With a commit, only trouble since that counts.",
)
publish(
    RiskKind,
    "GitOpsRiskKind",
    "What could go wrong for an app after a merge.",
    DOES_NOT_RENDER="The app would not render, although it does today or is new. The message has the cause.",
    DELETES="Argo CD would delete a Namespace, a PersistentVolumeClaim, a CustomResourceDefinition or the objects of a "
    "whole app, by automated pruning or with the Application.",
    IMMUTABLE_FIELD="A field would change that Kubernetes does not let change, such as a Deployment's selector.",
    NOT_PERMITTED="The app's project would refuse its source, its destination or one of its kinds.",
)
