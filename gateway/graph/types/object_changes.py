"""How one Kubernetes object differs between two states."""

import strawberry

from gateway.graph.types.enums import publish
from gateway.graph.types.fields import attribute
from gateway.graph.types.values import GitOpsValueChange
from gateway.sources.git import Difference

publish(
    Difference,
    "GitOpsDifference",
    "How a file or an object differs between an earlier and a later state.",
    ADDED="Only the later state has it.",
    MODIFIED="Both states have it, with different content.",
    REMOVED="Only the earlier state has it.",
)


@strawberry.type(description="A Kubernetes object that differs between two states.")
class GitOpsObjectChange:
    group: str | None = attribute("The object's API group. Null for the core group.")
    kind: str = attribute("The object's kind.")
    namespace: str | None = attribute("The object's namespace. Null if the object names none.")
    name: str = attribute("The object's name, or its `generateName` if it has no name.")
    difference: Difference = attribute("How the object differs.")
    fields: list[GitOpsValueChange] = attribute(
        "The values that differ, with paths such as `spec.replicas`. Empty unless the object is MODIFIED. A secret "
        "that changed is listed, and masked on both sides."
    )
