"""The records that are read from the ledger. Times are whole seconds since 1970, in UTC.

A `seq` is an event's number in the order of writing. A deploy has the seq of its DEPLOYED event.

A release is a new state that a partial sync, such as a self-heal, brought to every object. Argo CD's history has no
entry for it. It is stored and judged as a deploy with the id `RELEASE_ID`, but is never listed as one.
"""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from enum import Enum, IntEnum

from gateway.formats.times import Timestamp, to_timestamp
from gateway.model.application import Deploy, Destination
from gateway.model.metadata import Record, object_id
from gateway.model.sources import PinnedSources, primary

RELEASE_ID = -1


def to_seconds(time: Timestamp) -> int:
    return int(datetime.fromisoformat(time).timestamp())


def from_seconds(seconds: int) -> Timestamp:
    return to_timestamp(datetime.fromtimestamp(seconds, UTC))


def release_of(sources: PinnedSources) -> Deploy:
    """Return a release of which only the sources are known."""
    first = primary(sources)
    return Deploy(RELEASE_ID, first.revision if first else None, None, None, False, None, None, sources)


class AnalysisStatus(IntEnum):
    """The result of comparing a deploy with the one before it in git. The values are stored, so they never change."""

    WAITING = 0  # not analyzed yet
    UNREADABLE = 1  # git could not be read, or the deploy before it is unknown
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
    PALETTE_CHANGED = 9


# Two more kinds of row only record an app's state at a time. They are never listed or counted as events.
STATE = 0  # the app as it was first seen, or after a change that is no event, such as to its labels
UNWATCHED = -1  # in format 0001, the plane's name came to point at another cluster than the app's

# These rows hold the state of an app's Palette counterpart. They come from another watch, so they are in no order with
# the app's other rows, and never count as the app's own state.
PALETTE_STATE = -2  # the counterpart as it was first seen
PALETTE_GAP = -3  # the end of a time in which the counterpart changed, and was not watched
PALETTE_KINDS = (EventKind.PALETTE_CHANGED.value, PALETTE_STATE, PALETTE_GAP)


class ProjectKey(Record, frozen=True):
    """Names a group of apps by their plane, namespace and project. It is a row of the table `realms`.

    Most policies show a caller all the apps of such a group or none, so access is decided for the group first.
    """

    id: int
    plane: str
    namespace: str
    project: str | None
    cluster_number: int = 0  # tells apart the clusters that have had the plane's name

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
    """The facts by which a scope or a policy chooses an app, as they were for a time. It is a row of `subjects`.

    When the app's project, destination or metadata changes, the app gets a new identity. Earlier events keep the old.
    """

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
    """A set of app identities, in a form that SQL can match quickly.

    It holds every identity of the project keys in `project_key_ids`, except the identities in `excluded_ids`. It also
    holds the identities in `identity_ids`. If `everything` is set, it holds all identities and the lists are empty.
    """

    everything: bool = False
    project_key_ids: Sequence[int] = ()
    identity_ids: Sequence[int] = ()
    excluded_ids: Sequence[int] = ()
    # `everything` leaves out project keys with a higher id. Those were added after the caller's rights were checked.
    newest_project_key_id: int | None = None


class Period(Record, frozen=True):
    """The times at or after `since`, and before `until`. None leaves that end open."""

    since: int | None = None
    until: int | None = None

    @classmethod
    def between(cls, since: Timestamp | None, until: Timestamp | None) -> "Period":
        return cls(to_seconds(since) if since else None, to_seconds(until) if until else None)

    def overlaps(self, first: int, last: int) -> bool:
        """Tell whether the period holds any second from `first` to `last`, both included."""
        return (self.since is None or last >= self.since) and (self.until is None or first < self.until)


class PastApp(Record, frozen=True):
    """An app as it was at a past time."""

    identity: AppIdentity
    health: str | None
    sync: str | None
    deploy_seq: int | None  # of the app's last deploy or release up to that time
    seconds: int  # that time
    event_seq: int | None = None  # of the event just after which it is taken, if there is one


class StateFilter(Record, frozen=True):
    """Which of the apps at a past time are wanted."""

    search: str | None = None
    health: Collection[str | None] | None = None
    sync: Collection[str | None] | None = None

    def admits(self, name: str, health: str | None, sync: str | None) -> bool:
        return (
            (self.search is None or self.search.lower() in name.lower())
            and (self.health is None or health in self.health)
            and (self.sync is None or sync in self.sync)
        )


class StatusCount(Record, frozen=True):
    health: str | None
    sync: str | None
    size: int


class Event(Record, frozen=True):
    seq: int
    id: str
    seconds: int
    kind: EventKind
    past_app: PastApp  # the app just after the event
    detail: bytes | None  # a packed `stored.Detail`

    @property
    def at(self) -> Timestamp:
        return from_seconds(self.seconds)


class StoredDeploy(Record, frozen=True):
    seq: int
    seconds: int
    identity: AppIdentity
    deploy: Deploy  # with credentials masked in its sources
    previous_seq: int | None  # None if there was no deploy or release just before it, or that one is unknown
    secrets: int  # 0 if nothing is masked. Two deploys of an app with the same number hide the same values.
    images: tuple[str, ...] | None  # what Argo CD reported applying; None if the end of the sync was not seen


class AppGap(Record, frozen=True):
    """A time in which the changes to one app could not be recorded."""

    plane: str
    namespace: str
    name: str
    projects: list[str]  # every project that the app had in that time
    since: int
    until: int | None  # None while it lasts


class Gap(Record, frozen=True):
    """A time in which a plane was not watched."""

    plane: str
    since: Timestamp
    until: Timestamp


class Coverage(Record, frozen=True):
    """Says whether the ledger holds everything that an answer needs, and which times it lacks."""

    complete: bool
    since: Timestamp | None
    gaps: list[Gap]
