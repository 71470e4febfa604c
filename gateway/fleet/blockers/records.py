"""One reason why an app will not sync by itself."""

from enum import Enum

from gateway.formats.times import Timestamp
from gateway.model.metadata import Record


class BlockerKind(Enum):
    AUTOMATION_OFF = "AUTOMATION_OFF"
    SELF_HEAL_OFF = "SELF_HEAL_OFF"
    PRUNE_OFF = "PRUNE_OFF"
    SYNC_WINDOW = "SYNC_WINDOW"
    ROLLOUT_STEP = "ROLLOUT_STEP"
    OPERATION_RUNNING = "OPERATION_RUNNING"
    RETRYING = "RETRYING"
    LAST_SYNC_FAILED = "LAST_SYNC_FAILED"
    CANNOT_COMPARE = "CANNOT_COMPARE"
    DELETING = "DELETING"


class Blocker(Record, frozen=True):
    kind: BlockerKind
    message: str
    until: Timestamp | None = None
