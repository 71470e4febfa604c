"""Reads events in the order in which they were recorded.

Writers take seqs under the ledger's one lock and hold it until they commit. So a snapshot that has a seq also has every
lower one, and nothing can later appear behind a reader's position.
"""

from typing import NamedTuple

from sqlalchemy import Connection, select

from gateway.errors import BadUserInput
from gateway.ledger.cursors import NO_ROW, START_AGAIN, Position, position_after, position_of, read_cursor
from gateway.ledger.records import STATE, Event
from gateway.ledger.sql.reading.events import to_events
from gateway.ledger.sql.tables import events, ledger

_EVENTS_AT_ONCE = 200
_ROW = (events.c.key, events.c.at, events.c.app_id)
_HEAD = select(ledger, *_ROW).outerjoin_from(ledger, events, events.c.seq == ledger.c.next_seq - 1)


class Head(NamedTuple):
    position: Position  # after the last row that was recorded
    cursor_key: bytes
    removed_through_seq: int


class Following(NamedTuple):
    """The next events after a position, whoever may see them."""

    events: list[Event]
    end: Position
    has_more: bool


def read_head(connection: Connection) -> Head:
    row = connection.execute(_HEAD).one()
    seq = row.next_seq - 1
    position = Position(seq, NO_ROW) if row.key is None else position_after(seq, row.key.hex(), row.at, row.app_id)
    return Head(position, row.cursor_key, row.removed_through_seq)


def read_start(connection: Connection, cursor: str | None) -> tuple[Position, Head]:
    """Return the cursor's position, or the present one without a cursor. Raises BadUserInput if it cannot be used."""
    head = read_head(connection)
    if cursor is None:
        return head.position, head
    position = read_cursor(cursor, head.cursor_key)
    _require_unbroken(connection, position, head)
    return position, head


def read_following(connection: Connection, position: Position) -> Following:
    """Read the next events. It takes one statement if there are none. Raises BadUserInput if some are lost."""
    head = read_head(connection)
    if position == head.position:
        return Following([], position, has_more=False)
    _require_unbroken(connection, position, head)
    # Adding 0 keeps the database from choosing the index on `kind`.
    later = select(events).where(events.c.seq > position.seq, events.c.kind + 0 > STATE)
    found = to_events(connection, connection.execute(later.order_by(events.c.seq).limit(_EVENTS_AT_ONCE)).all())
    if len(found) == _EVENTS_AT_ONCE:
        return Following(found, position_of(found[-1]), has_more=True)
    return Following(found, head.position, has_more=False)


def _require_unbroken(connection: Connection, position: Position, head: Head) -> None:
    """Raise unless the ledger has the same past up to the position, and every event since."""
    if position.seq < head.removed_through_seq:
        raise BadUserInput(
            "after: retention has removed events that were recorded after this cursor (see --ledger-retention-days). "
            + START_AGAIN
        )
    row = connection.execute(select(*_ROW).where(events.c.seq == position.seq)).first()
    is_another_row = row is not None and position_after(position.seq, row.key.hex(), row.at, row.app_id) != position
    if is_another_row or position.seq > head.position.seq:
        raise BadUserInput(
            "after: this cursor is from events that the ledger does not have, as when it was restored from an earlier "
            f"backup. {START_AGAIN}"
        )
