"""How one Kubernetes object differs between two states."""

import strawberry

from gateway.graph.types.enums import publish
from gateway.graph.types.fields import attribute
from gateway.graph.types.values import GitOpsValueChange
from gateway.sources.git import Difference

publish(
    Difference,
    "GitOpsDifference",
    ADDED="Only the later state has it.",
    MODIFIED="Both states have it, with different content.",
    REMOVED="Only the earlier state has it.",
)


@strawberry.type(description="A Kubernetes object that differs between two states.")
class GitOpsObjectChange:
    group: str | None = attribute("Null for the core API group.")
    kind: str
    namespace: str | None = attribute("Null when the object names none.")
    name: str = attribute("Its `generateName` if it has no name.")
    difference: Difference
    fields: list[GitOpsValueChange] = attribute(
        "The leaves that differ, with paths such as `spec.replicas`. Empty unless it is MODIFIED. "
        "A changed secret is listed, and masked on both sides."
    )
