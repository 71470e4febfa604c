"""Two replicas that write one stream, in the orders that the fault test meets only by chance."""

import pytest
from sqlalchemy import select

from gateway.ledger.metadata import MetadataReader
from gateway.ledger.records import EventKind
from gateway.ledger.redaction import Redactor
from gateway.ledger.sql import streams
from gateway.ledger.sql.streams import StreamKey, StreamWriter, Superseded
from gateway.ledger.sql.tables import apps, events, gaps
from gateway.values.masking import Masker
from tests.ledger.apps import Story
from tests.ledger.databases import opened
from tests.ledger.reading import on_database, stored_rows


class Replica:
    """Writes to the stream as it found it when it was made."""

    def __init__(self, url):
        self._url, redactor = url, Redactor(Masker())
        self.stream = self._write(lambda connection: streams.open_stream(connection, StreamKey("files")))
        self._writer = StreamWriter(self.stream, redactor, MetadataReader(redactor, ()))

    def _write(self, work):
        return on_database(self._url, lambda database: database.write(work))

    def append(self, seen):
        span = {"after": seen[0].version - 1, "through": seen[-1].version, "watched_until": seen[-1].seen_at}
        self._write(lambda connection: self._writer.append(connection, seen, **span))

    def add_listed(self, seen):
        self._write(lambda connection: self._writer.add_listed(connection, [seen], seen.seen_at))

    def finish_list(self, seen):
        end = {"version": seen.version, "listed_at": seen.seen_at, "lag": 0}
        self._write(lambda connection: self._writer.finish_list(connection, [seen.app.uid], **end))


@pytest.fixture
def seen(url):
    """The five observations of an app that is created three times. The ledger has the first."""
    story = Story()
    story.app("web").delete()
    story.app("web").delete()
    story.app("web")
    opened(url)
    first = Replica(url)
    first.add_listed(story.observations[0])
    first.finish_list(story.observations[0])
    return story.observations


def deleted_uids(url):
    deletions = select(apps.c.uid).join(events, events.c.app_id == apps.c.id)
    return [row.uid for row in stored_rows(url, deletions.where(events.c.kind == EventKind.DELETED.value))]


def test_changes_that_a_list_already_includes_lie_in_its_gap(url, seen):
    watching, listing = Replica(url), Replica(url)
    listing.add_listed(seen[4])
    with pytest.raises(Superseded):
        watching.append(seen[1:4])
    listing.finish_list(seen[4])
    assert deleted_uids(url) == [seen[0].app.uid]
    assert stored_rows(url, select(gaps.c.after_position, gaps.c.until_position)) == [(1, 5)]


def test_a_list_that_was_left_unfinished_must_be_finished_before_the_watch_goes_on(url, seen):
    assert not Replica(url).stream.needs_list
    Replica(url).add_listed(seen[2])
    other = Replica(url)
    assert other.stream.needs_list
    other.add_listed(seen[2])
    other.finish_list(seen[2])
    Replica(url).append(seen[3:])
    assert sorted(deleted_uids(url)) == [seen[0].app.uid, seen[2].app.uid]


def test_an_older_list_does_not_delete_the_app_that_a_newer_one_found(url, seen):
    older, newer = Replica(url), Replica(url)
    newer.add_listed(seen[4])
    older.add_listed(seen[2])
    older.finish_list(seen[2])
    Replica(url).append(seen[3:])
    assert deleted_uids(url) == [seen[0].app.uid]
    assert stored_rows(url, select(gaps.c.after_position, gaps.c.until_position)) == [(1, 5)]
