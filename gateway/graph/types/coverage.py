"""What the ledger knows of the time that a list covers."""

import strawberry

from gateway.graph.types.fields import attribute
from gateway.graph.types.scalars import DateTime


@strawberry.type(description="A time in which no replica watched a plane, and whose changes could not be read later.")
class GitOpsGap:
    plane: str
    since: DateTime
    until: DateTime = attribute("The present time, for a gap that has not ended.")


@strawberry.type(description="How much the ledger saw of the period that was asked for.")
class GitOpsCoverage:
    complete: bool = attribute("True if nothing that belongs in the answer can be missing from it.")
    since: DateTime | None = attribute(
        "When the ledger began to watch or, if later, the time before which retention removed events. Of earlier "
        "times it holds only what Argo CD's own history told. Null while it has not begun, or cannot be read."
    )
    gaps: list[GitOpsGap] = attribute("The gaps that overlap the period, oldest first.", size=1)
