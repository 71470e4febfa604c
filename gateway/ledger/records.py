"""What is read from the ledger. Times are whole seconds since 1970, in UTC."""

from collections.abc import Sequence
from datetime import UTC, datetime
from enum import Enum, IntEnum

from gateway.formats.times import Timestamp, to_timestamp
from gateway.model.application import Deploy, Destination
from gateway.model.metadata import Record, object_id


def to_seconds(time: Timestamp) -> int:
    return int(datetime.fromisoformat(time).timestamp())


def from_seconds(seconds: int) -> Timestamp:
    return to_timestamp(datetime.fromtimestamp(seconds, UTC))


class AnalysisStatus(IntEnum):
    """What git says of a deploy. The values are stored, so they never change."""

    WAITING = 0
    UNREADABLE = 1
    CHANGED = 2
    NO_CHANGE = 3


class EventKind(Enum):
    """The values are stored, so they never change."""

    CREATED = 1
    DELETED = 2
    DEPLOYED = 3
    SYNC_FAILED = 4
    SYNC_WITHOUT_DEPLOY = 5
    HEALTH_CHANGED = 6
    SYNC_STATUS_CHANGED = 7
    SPEC_CHANGED = 8


# Two more kinds of row serve only to tell an app's state at a time. They are never listed or counted.
STATE = 0  # the app as it was first seen, or after a change that is no event, such as to its labels
UNWATCHED = -1  # in format 0001, the plane's name came to point at another cluster than the app's


class ProjectKey(Record, frozen=True):
    """The apps of one project in one namespace of a plane. Most policies show a caller all of them or none."""

    id: int
    plane: str
    namespace: str
    project: str | None
    cluster_number: int = 0  # among the clusters that have had the plane's name

    @property
    def effective_project(self) -> str:
        return self.project or "default"


class Metadata(Record, frozen=True, array_like=True):
    """The labels and annotations from which an app's service and environment can be derived."""

    labels: dict[str, str] = {}  # noqa: RUF012 - msgspec copies it
    annotations: dict[str, str] = {}  # noqa: RUF012
    cluster_labels: dict[str, str] = {}  # noqa: RUF012 - of the destination cluster's Secret
    cluster_annotations: dict[str, str] = {}  # noqa: RUF012


class AppIdentity(Record, frozen=True):
    """An app as a scope or a policy saw it for some time. A change to any of this makes a new subject."""

    id: int
    app_id: int  # the ledger's number for the app, which a recreated app does not share
    project_key: ProjectKey
    name: str
    uid: str | None
    destination: Destination
    metadata: Metadata

    @property
    def public_id(self) -> str:
        return object_id("GitOpsApp", self.project_key.plane, self.project_key.namespace, self.name)


class IdentitySet(Record, frozen=True):
    """Some subjects: those of `realms` less `excluded`, and `subjects` besides. With `everything`, all of them."""

    everything: bool = False
    project_key_ids: Sequence[int] = ()
    identity_ids: Sequence[int] = ()
    excluded: Sequence[int] = ()
    newest_project_key_id: int | None = None  # `everything` leaves out a realm that was added after it was chosen


class Period(Record, frozen=True):
    """At or after `since`, and before `until`. None leaves that end open."""

    since: int | None = None
    until: int | None = None

    @classmethod
    def between(cls, since: Timestamp | None, until: Timestamp | None) -> "Period":
        return cls(to_seconds(since) if since else None, to_seconds(until) if until else None)

    def overlaps(self, first: int, last: int) -> bool:
        """Tell whether it holds any second from `first` to `last`, both included."""
        return (self.since is None or last >= self.since) and (self.until is None or first < self.until)


class PastApp(Record, frozen=True):
    identity: AppIdentity
    health: str | None
    sync: str | None
    deploy_seq: int | None  # of its last deploy until then


class Event(Record, frozen=True):
    seq: int  # its place in the order of writing
    id: str
    seconds: int
    kind: EventKind
    past_app: PastApp
    detail: bytes | None  # a packed `stored.Detail`

    @property
    def at(self) -> Timestamp:
        return from_seconds(self.seconds)


class StoredDeploy(Record, frozen=True):
    seq: int  # that of its DEPLOYED event
    seconds: int
    identity: AppIdentity
    deploy: Deploy  # with credentials masked in its sources
    previous_seq: int | None  # None if there was no deploy just before it, or that one is unknown
    secrets: int  # 0 if nothing is masked. Two deploys of an app with the same number hide the same values.
    images: tuple[str, ...] | None  # what Argo CD reported applying; None if the end of the sync was not seen


class AppGap(Record, frozen=True):
    """A time in which the changes to one app could not be recorded."""

    plane: str
    namespace: str
    name: str
    projects: list[str]  # each that it had in that time
    since: int
    until: int | None  # None while it lasts


class Gap(Record, frozen=True):
    plane: str
    since: Timestamp
    until: Timestamp


class Coverage(Record, frozen=True):
    complete: bool
    since: Timestamp | None
    gaps: list[Gap]
