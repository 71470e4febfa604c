"""The stored analysis of a deploy, and the outcomes and metrics that are served. Times are in whole seconds."""

from enum import Enum
from typing import NamedTuple

from gateway.formats.times import Timestamp
from gateway.ledger.records import AnalysisStatus, Coverage
from gateway.model.metadata import Record


class Rules(NamedTuple):
    """How soon after a deploy the app must turn Degraded, or the deploy be undone, for it to count as failed."""

    settle_seconds: int = 1_800
    undo_seconds: int = 86_400


class DeployAnalysis(Record, frozen=True):
    """What was found by comparing a deploy with the app's earlier deploys."""

    status: AnalysisStatus
    change_seq: int | None = None  # for NO_CHANGE, the last deploy before it that changed something
    undoes_seq: int | None = None  # the earlier deploy that it rolled back or reverted
    lead_times: tuple[int, ...] = ()  # for each commit that it was the first to deploy, the seconds since the commit
    commits: frozenset[bytes] = frozenset()  # the start of each commit id that it added or removed
    repositories: tuple[str, ...] = ()  # the URLs that were read for it


class DeployOutcome(Enum):
    NO_CHANGE = "NO_CHANGE"
    DEGRADED = "DEGRADED"
    STALLED = "STALLED"
    UNDONE = "UNDONE"
    PENDING = "PENDING"
    GOOD = "GOOD"


class Durations(Record, frozen=True):
    count: int
    median_seconds: float | None
    p90_seconds: float | None


class DeliveryMetrics(Record, frozen=True):
    group: str | None
    since: Timestamp
    until: Timestamp
    deploys: int
    known_days: float
    deploys_per_day: float
    lead_time: Durations
    failed_deploys: int
    change_fail_rate: float | None
    recovery_time: Durations
    rework_rate: float | None
    failed_syncs: int
    unjudged: int


class DeliveryReport(Record, frozen=True):
    rows: list[DeliveryMetrics]
    coverage: Coverage
    reason: str | None
