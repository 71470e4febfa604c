"""The fleet's enums, as the schema names and describes them."""

from enum import Enum

import strawberry
from strawberry.types.enum import StrawberryEnumDefinition

from gateway.fleet.counts import Facet
from gateway.fleet.findings import FindingKind
from gateway.fleet.ordering import OrderField
from gateway.fleet.palette.matching import MatchRule
from gateway.fleet.promotion import RevisionKind
from gateway.subscriptions.pending_events import EventType
from gateway.values.source_types import SourceType


def publish(enum: type[Enum], name: str, description: str | None = None, **values: str) -> None:
    """Adds a Python enum to the schema under `name`. `values` describes its members, by name."""
    strawberry.enum(enum, name=name, description=description)
    definition: StrawberryEnumDefinition = vars(enum)["__strawberry_definition__"]
    for value in definition.values:
        value.description = values.get(value.name)


publish(
    FindingKind,
    "GitOpsFindingKind",
    OUT_OF_SYNC="The cluster differs from the source.",
    STUCK="Synced, yet the last operation is Failed or Error.",
    BEHIND_TARGET="The tracked branch has moved past `revision`: CD has not looked at the newest commit.",
    AUTOMATION_MISMATCH="cd.automated in the values file is not what the Application does.",
    NAMESPACE_MISMATCH="The destination namespace is not the one its ApplicationSet renders.",
    UNDECLARED="Its ApplicationSet no longer generates it.",
    PALETTE_DRIFT="Its Palette counterpart is not ready, not synced, or differs from what Palette reports.",
    CANNOT_COMPARE="A ComparisonError, InvalidSpecError or UnknownError condition stops Argo CD from comparing "
    "the app with its source. Its health may still read Healthy.",
    PARTLY_APPLIED="A sync applied some of the app's objects and then failed, so `appliedRevision` is not what runs. "
    "It lasts until a full sync succeeds, unless a later operation hid the failure before the gateway started.",
    STUCK_DELETING="Its deletion was requested more than five minutes ago.",
)
publish(
    MatchRule,
    "PaletteMatchRule",
    "Strongest first.",
    ANNOTATION="The Palette resource has the annotation gitops-gateway/application: `<namespace>/<name>`, "
    "or `<name>` if that is unique.",
    MANAGED="Argo CD manages the Palette resource: status.resources lists it, or its tracking id says so.",
    NAME="It lives in the app's destination namespace and has the app's name, "
    "with or without the prefix `<that namespace>-`.",
)
publish(
    OrderField,
    "GitOpsAppOrderField",
    "HEALTH ascends from best to worst: Healthy, Suspended, Progressing, Missing, Degraded, Unknown. Nulls come last.",
)
publish(
    SourceType,
    "GitOpsSourceType",
    "The tool with which Argo CD renders a source.",
    DIRECTORY="Plain manifests or Jsonnet.",
    PLUGIN="A config management plugin.",
    REF="The source renders nothing. Another source reads value files from it.",
)
publish(
    RevisionKind,
    "GitOpsRevisionKind",
    "One of an app's revisions, in each of its sources.",
    DEPLOYED="That of its last deploy.",
    COMPARED="The one that Argo CD last compared it with. A Synced app runs what this revision renders, "
    "even if no deploy was needed.",
    FAILED="That of its last real sync, if that failed. Once the compared revision has moved on, "
    "it is known only for the first source that renders something.",
)
publish(Facet, "GitOpsAppFacet")
publish(
    EventType,
    "GitOpsAppEventType",
    SNAPSHOT_END="Every app that matched at the start has been sent.",
    RESET="Events were lost: query again.",
)
