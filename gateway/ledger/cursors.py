"""Positions in the order in which the ledger recorded its events, and the cursors that stand for them."""

import base64
import hashlib
import hmac
from typing import NamedTuple

from gateway.errors import BadUserInput
from gateway.ledger.records import Event

KEY_BYTES = 32
_SEQ_BYTES, _ROW_DIGEST_BYTES, _TAG_BYTES = 8, 6, 16
_POSITION_BYTES = _SEQ_BYTES + _ROW_DIGEST_BYTES

NO_ROW = bytes(_ROW_DIGEST_BYTES)
START_AGAIN = "List gitOpsEvents again, and subscribe with its subscriptionCursor"


class Position(NamedTuple):
    """The place just after the row of `events` that has this seq."""

    seq: int
    row_digest: bytes  # A ledger that is restored from a backup gives the same seq to another row.


def position_after(seq: int, event_id: str, seconds: int, app_id: int) -> Position:
    row = f"{event_id} {seconds} {app_id}".encode()
    return Position(seq, hashlib.blake2b(row, digest_size=_ROW_DIGEST_BYTES).digest())


def position_of(event: Event) -> Position:
    return position_after(event.seq, event.id, event.seconds, event.past_app.identity.app_id)


def write_cursor(position: Position, key: bytes) -> str:
    """Sign and encrypt a position with the ledger's key. Two seqs in clear would count the hidden events between."""
    plain = position.seq.to_bytes(_SEQ_BYTES) + position.row_digest
    tag = _tag(plain, key)
    return base64.urlsafe_b64encode(tag + _apply_pad(plain, tag, key)).decode()


def read_cursor(cursor: str, key: bytes) -> Position:
    """Return the cursor's position. Raises BadUserInput unless it was written with this key."""
    try:
        data = base64.b64decode(cursor, altchars=b"-_", validate=True)
    except ValueError:
        data = b""
    if len(data) != _TAG_BYTES + _POSITION_BYTES:
        raise BadUserInput(
            "after: not a cursor of this subscription. Pass the cursor of an event that it sent, or the "
            "subscriptionCursor of gitOpsEvents, as it came. A page's cursors only serve for paging"
        )
    tag = data[:_TAG_BYTES]
    plain = _apply_pad(data[_TAG_BYTES:], tag, key)
    if not hmac.compare_digest(tag, _tag(plain, key)):
        raise BadUserInput(
            f"after: this cursor is from another ledger, as when replicas do not share one --ledger. {START_AGAIN}"
        )
    return Position(int.from_bytes(plain[:_SEQ_BYTES]), plain[_SEQ_BYTES:])


def _tag(plain: bytes, key: bytes) -> bytes:
    return hashlib.blake2b(plain, key=key, person=b"tag", digest_size=_TAG_BYTES).digest()


def _apply_pad(data: bytes, tag: bytes, key: bytes) -> bytes:
    """Encrypt or decrypt. The tag serves as the nonce, so every replica writes the same cursor."""
    pad = hashlib.blake2b(tag, key=key, person=b"pad", digest_size=_POSITION_BYTES).digest()
    return bytes(left ^ right for left, right in zip(data, pad, strict=True))
