"""The ledger's tables, as the newest migration leaves them.

Times are whole seconds since 1970. Every write holds the lock on the one row of `ledger` and takes new numbers from
it, so there are no sequences, and a copy of the rows is a whole copy. stored.py describes the binary columns.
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
)

REVISION = "0001"  # of the newest migration
VERSION_TABLE = "ledger_version"
ALL_REALMS = 0  # in `event_counts`, the sum over every realm
DAY = 86_400

metadata = MetaData()


def _number_key(name: str) -> Column[int]:
    """SQLite stores a row under its key, with no separate index, only if the key's type is spelled INTEGER."""
    return Column(name, BigInteger().with_variant(Integer, "sqlite"), primary_key=True, autoincrement=False)


ledger = Table(
    "ledger",
    metadata,
    _number_key("id"),
    Column("next_seq", BigInteger, nullable=False),  # for an event
    Column("next_id", BigInteger, nullable=False),  # for any other row
    Column("retained_since", BigInteger),  # retention has removed events before this
)

# One watch of Applications: a plane, an API group, and one namespace or all.
streams = Table(
    "streams",
    metadata,
    _number_key("id"),
    Column("plane", Text, nullable=False),
    Column("api_group", Text, nullable=False),
    Column("namespace", Text, nullable=False),  # empty for all
    Column("position", BigInteger),  # the resourceVersion up to which it is recorded; null until its first list is in
    Column("epoch", Integer, nullable=False),  # how many lists it has been recovered from
    Column("anchors", LargeBinary),  # uids of AppProjects, by which its cluster is recognized
    Column("listed_at", BigInteger),  # when the newest list that any replica has recorded from began
    Column("started_at", BigInteger),
    Column("watched_until", BigInteger),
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
)

realms = Table(
    "realms",
    metadata,
    _number_key("id"),
    Column("plane", Text, nullable=False),
    Column("namespace", Text, nullable=False),
    Column("project", Text),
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
    Column("recalls", Boolean, nullable=False),  # `memory` knows something that the Application no longer tells
    Column("memory", LargeBinary, nullable=False),
    Index("apps_by_name", "name", "plane", "namespace", "uid", unique=True),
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

# Each row also tells its app's state just after it. An app's state at a time is that of its last row by (at, seq).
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

# One row for each DEPLOYED event, under the same seq.
deploys = Table(
    "deploys",
    metadata,
    _number_key("seq"),
    Column("app_id", BigInteger, nullable=False),
    Column("subject_id", BigInteger, nullable=False),
    Column("at", BigInteger, nullable=False),
    Column("deploy_id", BigInteger, nullable=False),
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
    Column("rollback_of", BigInteger),
    Column("previous_seq", BigInteger),
    Index("deploys_by_app", "app_id", "seq"),
)

# What git says of a deploy. It is worked out after the deploy is recorded, and removed with it.
judgements = Table(
    "judgements",
    metadata,
    _number_key("seq"),
    Column("judged_at", BigInteger, nullable=False),
    Column("changed", Boolean),  # null if its changes could not be read
    Column("inputs", BigInteger),  # a digest of its inputs and settings
    Column("commits", LargeBinary),  # a packed list of each commit's id and time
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
