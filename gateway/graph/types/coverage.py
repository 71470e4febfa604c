"""What the ledger knows of the time that a list covers."""

import strawberry

from gateway.graph.types.fields import attribute
from gateway.graph.types.scalars import DateTime


@strawberry.type(
    description="A period in which no replica was watching a plane, and whose changes could not be read afterwards."
)
class GitOpsGap:
    plane: str = attribute("The name of the plane that was not watched.")
    since: DateTime = attribute("When the gap began.")
    until: DateTime = attribute("When the gap ended, or the present time if it has not ended.")


@strawberry.type(
    description="How much of the requested period the ledger saw. The ledger is the database in which the gateway "
    "records what happens to apps."
)
class GitOpsCoverage:
    complete: bool = attribute("True if nothing can be missing from the answer.")
    since: DateTime | None = attribute(
        "When the ledger began to watch or, if that is later, the time up to which old events have been removed. For "
        "times before it began, the ledger has only what was in Argo CD's own history. Null if it has not begun, or "
        "cannot be read."
    )
    gaps: list[GitOpsGap] = attribute("The gaps that overlap the period, oldest first.", size=1)
