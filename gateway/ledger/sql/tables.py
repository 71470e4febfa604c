"""The ledger's tables, as the newest migration leaves them.

Times are whole seconds since 1970. Every write holds the lock on the one row of `ledger` and takes new numbers from
it, so there are no sequences, and a copy of the rows is a whole copy. stored.py describes the binary columns.

Some stored names differ from the Python ones:

    realms, realm_id        ProjectKey
    subjects, subject_id    AppIdentity
    apps.memory             LastKnownState
    judgements              DeployAnalysis, whose `status` is the column `verdict`
"""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    SmallInteger,
    Table,
    Text,
    false,
    text,
)

REVISION = "0004"  # of the newest migration
VERSION_TABLE = "ledger_version"
ALL_PROJECT_KEYS = 0  # in `event_counts`, the sum over every project key
DAY = 86_400

metadata = MetaData()


def _number_key(name: str) -> Column[int]:
    """SQLite stores a row under its key, with no separate index, only if the key's type is spelled INTEGER."""
    return Column(name, BigInteger().with_variant(Integer, "sqlite"), primary_key=True, autoincrement=False)


def _cluster_number() -> Column[int]:
    """With `plane`, it names a row of `clusters`."""
    return Column("cluster_number", Integer, nullable=False, server_default="0")


def _sparse_index(name: str, present: str, *columns: str) -> Index:
    """Return an index of the few rows in which the column `present` is not null."""
    condition = text(f"{present} IS NOT NULL")
    return Index(name, *columns, sqlite_where=condition, postgresql_where=condition)


ledger = Table(
    "ledger",
    metadata,
    _number_key("id"),
    Column("next_seq", BigInteger, nullable=False),  # for an event
    Column("next_id", BigInteger, nullable=False),  # for any other row
    # The apps after this id are yet to be masked again. Then it is -1 until the old text is erased, and then null.
    Column("remask_after_app", BigInteger),
    Column("cursor_key", LargeBinary),  # random, and set when the ledger is made; see cursors.py
    # The highest seq of an event that retention has removed. A subscription cannot go on from before it.
    Column("removed_through_seq", BigInteger, nullable=False, server_default="0"),
)

# The clusters that have had each plane's name. A temporary ledger has no rows here, and numbers every plane 0.
clusters = Table(
    "clusters",
    metadata,
    Column("plane", Text, primary_key=True),
    Column("cluster_number", Integer, primary_key=True, autoincrement=False),
    Column("anchors", LargeBinary, nullable=False),  # the uids by which it is recognized, newest first
    Column("address", Text),  # of its API server, when it was last recognized
)

# One watch of Applications: a plane, an API group, and one namespace or all. counterparts.py adds a twin for each.
streams = Table(
    "streams",
    metadata,
    _number_key("id"),
    Column("plane", Text, nullable=False),
    Column("api_group", Text, nullable=False),
    Column("namespace", Text, nullable=False),  # empty for all
    Column("position", BigInteger),  # the resourceVersion up to which it is recorded; null until its first list is in
    Column("epoch", Integer, nullable=False),  # how many lists it has been recovered from
    Column("listed_at", BigInteger),  # when the newest list began, while one is recorded only in part
    Column("started_at", BigInteger),
    Column("watched_until", BigInteger),
    _cluster_number(),
    Column("retained_since", BigInteger),  # retention has removed events of its apps before this
    # An earlier release may have left out what its apps still show, so each is to be compared once more.
    Column("needs_comparing", Boolean, nullable=False, server_default=false()),
)

gaps = Table(
    "gaps",
    metadata,
    _number_key("id"),
    Column("plane", Text, nullable=False),
    Column("since", BigInteger, nullable=False),
    Column("until", BigInteger, nullable=False),
    Column("after_position", BigInteger),  # the changes that it hides have resourceVersions above this
    Column("until_position", BigInteger),
    _cluster_number(),
)

# Times in which the changes to one app could not be recorded.
app_gaps = Table(
    "app_gaps",
    metadata,
    _number_key("id"),
    Column("plane", Text, nullable=False),
    _cluster_number(),
    Column("namespace", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("uid", Text, nullable=False),
    Column("projects", LargeBinary, nullable=False),  # each that the app had in that time
    Column("version", BigInteger, nullable=False),  # the newest resourceVersion that was left out
    Column("since", BigInteger, nullable=False),
    Column("until", BigInteger),  # null while it lasts
)

realms = Table(
    "realms",
    metadata,
    _number_key("id"),
    Column("plane", Text, nullable=False),
    Column("namespace", Text, nullable=False),
    Column("project", Text),
    _cluster_number(),
)

# One row for each uid.
apps = Table(
    "apps",
    metadata,
    _number_key("id"),
    Column("plane", Text, nullable=False),
    Column("namespace", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("uid", Text, nullable=False),
    Column("stream_id", BigInteger, nullable=False),
    Column("version", BigInteger, nullable=False),  # the resourceVersion of the last observation that changed this row
    Column("ended_at", BigInteger),  # when it was deleted, or its cluster was last watched
    Column("history_since", BigInteger),  # the time of the oldest deploy that Argo CD still has
    Column("recalls", Boolean, nullable=False),  # `memory` holds a fact that the Application no longer shows
    Column("memory", LargeBinary, nullable=False),
    _cluster_number(),
    Index("apps_by_name", "name", "plane", "namespace", "uid", "cluster_number", unique=True),
)

subjects = Table(
    "subjects",
    metadata,
    _number_key("id"),
    Column("app_id", BigInteger, nullable=False),
    Column("realm_id", BigInteger, nullable=False),
    Column("name", Text, nullable=False),
    Column("cluster_server", Text),
    Column("cluster_name", Text),
    Column("destination_namespace", Text),
    Column("metadata", LargeBinary, nullable=False),  # a packed records.Metadata
    Index("subjects_by_name", "name"),
    Index("subjects_by_realm", "realm_id"),
    Index("subjects_by_app", "app_id"),
)

# Each row also tells its app's state just after it. An app's state at a time is that of its last row by (at, seq),
# apart from the rows of records.PALETTE_KINDS.
events = Table(
    "events",
    metadata,
    _number_key("seq"),
    Column("key", LargeBinary, nullable=False),  # its public id
    Column("at", BigInteger, nullable=False),
    Column("kind", SmallInteger, nullable=False),
    Column("app_id", BigInteger, nullable=False),
    Column("subject_id", BigInteger, nullable=False),
    Column("realm_id", BigInteger, nullable=False),
    Column("health", Text),
    Column("sync", Text),
    Column("deploy_seq", BigInteger),
    Column("detail", LargeBinary),
    Index("events_by_time", "at", "seq"),
    Index("events_by_kind", "kind", "at"),
    Index("events_by_realm", "realm_id", "at", "kind"),
    Index("events_by_subject", "subject_id", "at", "kind"),
    Index("events_by_app", "app_id", "at", "seq"),
)

# How many events each day has, so that a count need not visit them.
event_counts = Table(
    "event_counts",
    metadata,
    Column("realm_id", BigInteger, primary_key=True, autoincrement=False),
    Column("kind", SmallInteger, primary_key=True, autoincrement=False),
    Column("day", Integer, primary_key=True, autoincrement=False),
    Column("events", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

# One row for each DEPLOYED event, under the same seq, and one for each release, under that of its row in `events`.
deploys = Table(
    "deploys",
    metadata,
    _number_key("seq"),
    Column("app_id", BigInteger, nullable=False),
    Column("subject_id", BigInteger, nullable=False),
    Column("at", BigInteger, nullable=False),
    Column("deploy_id", BigInteger, nullable=False),  # records.RELEASE_ID for a release
    Column("started_at", BigInteger),
    Column("deployed_at", BigInteger),
    Column("automated", Boolean, nullable=False),
    Column("initiated_by", Text),
    Column("revision", Text),
    Column("revisions", LargeBinary),  # one for each source; null if there is one source, which has `revision`
    Column("sources", BigInteger, nullable=False),  # the digest of a blob that holds a list of StoredSource
    Column("secrets", BigInteger, nullable=False),
    Column("state", BigInteger, nullable=False),  # a digest of the revisions and the settings
    Column("state_since", BigInteger, nullable=False),  # the seq of the app's first deploy with that state
    Column("rollback_of", BigInteger),  # RELEASE_ID if it returned to a state that only releases had
    Column("previous_seq", BigInteger),
    Index("deploys_by_app", "app_id", "seq"),
)

# One row for each of `deploys`, with its analysis once that is made. The key puts the rows of one project key and
# period next to each other.
judgements = Table(
    "judgements",
    metadata,
    Column("realm_id", BigInteger, primary_key=True, autoincrement=False),
    Column("at", BigInteger, primary_key=True, autoincrement=False),
    Column("seq", BigInteger, primary_key=True, autoincrement=False),
    Column("app_id", BigInteger, nullable=False),
    Column("subject_id", BigInteger, nullable=False),
    Column("degradation_seq", BigInteger),  # the one during which its sync started
    Column("verdict", SmallInteger, nullable=False),  # a records.AnalysisStatus
    Column("due_at", BigInteger),  # when to analyze it next; null if never again
    Column("attempts", Integer, nullable=False),
    Column("change_seq", BigInteger),  # if it changed nothing, the last deploy before it that did
    Column("undoes_seq", BigInteger),
    Column("repositories", BigInteger),  # the digest of a row of `repository_sets`
    Column("lead_times", Text),  # seconds, with commas between, so that the database can join those of many rows
    Column("commits", LargeBinary),  # the first six bytes of each commit id that it added or removed
    Index("judgements_by_seq", "seq", unique=True),
    _sparse_index("judgements_due", "due_at", "due_at", "seq"),
    _sparse_index("judgements_undoing", "undoes_seq", "at", "app_id", "undoes_seq"),
    _sparse_index("judgements_while_degraded", "degradation_seq", "at", "app_id", "degradation_seq"),
    sqlite_with_rowid=False,
)

# The lists of repositories that were read to analyze a project key's deploys, for --strict-values.
repository_sets = Table(
    "repository_sets",
    metadata,
    Column("realm_id", BigInteger, primary_key=True, autoincrement=False),
    Column("digest", BigInteger, primary_key=True, autoincrement=False),
    Column("urls", LargeBinary, nullable=False),
)

# Each time that a deployed app turned Degraded, under the seq of the row of `events` that tells of it.
degradations = Table(
    "degradations",
    metadata,
    _number_key("seq"),
    Column("app_id", BigInteger, nullable=False),
    Column("at", BigInteger, nullable=False),
    Column("deploy_seq", BigInteger, nullable=False),  # the app's last deploy until then
    Column("ended_at", BigInteger),  # when its health next changed
    Column("healthy_at", BigInteger),  # when it was next Healthy
    Index("degradations_by_app", "app_id", "seq"),
)

# Each time that an app turned Progressing, under the seq of the row of `events` that tells of it.
rollouts = Table(
    "rollouts",
    metadata,
    _number_key("seq"),
    Column("app_id", BigInteger, nullable=False),
    Column("at", BigInteger, nullable=False),
    Column("deploy_seq", BigInteger),  # the last deploy whose sync had started by then
    Column("seconds", BigInteger),  # until it was Healthy or Suspended; null while it is neither
    Column("healthy_at", BigInteger),
    Index("rollouts_by_app", "app_id", "healthy_at"),
    Index("rollouts_by_length", "seconds"),
)

# Times in which an app had deploys that the ledger does not hold.
missing_deploys = Table(
    "missing_deploys",
    metadata,
    _number_key("id"),
    Column("app_id", BigInteger, nullable=False),
    Column("subject_id", BigInteger, nullable=False),
    Column("realm_id", BigInteger, nullable=False),
    Column("since", BigInteger, nullable=False),
    Column("until", BigInteger, nullable=False),
    Index("missing_deploys_by_time", "until"),
    Index("missing_deploys_by_app", "app_id"),
)

# Content that many rows of one app share.
blobs = Table(
    "blobs",
    metadata,
    Column("app_id", BigInteger, primary_key=True, autoincrement=False),
    Column("digest", BigInteger, primary_key=True, autoincrement=False),
    Column("used_at", BigInteger, nullable=False),  # no row that refers to it is newer
    Column("content", LargeBinary, nullable=False),
)
