"""Masks again what an earlier release stored, once, and then erases the old text from a SQLite file.

It takes a few apps in each transaction and stores how far it has come, so it goes on after a stop.
"""

import logging
import sqlite3
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from sqlalchemy import Connection, Row, Table, bindparam, delete, insert, select, update
from sqlalchemy.exc import SQLAlchemyError

from gateway.ledger.records import Metadata
from gateway.ledger.redaction import RedactedSource, Redactor, Remasker
from gateway.ledger.sql.database import Database
from gateway.ledger.sql.files import run_on_file
from gateway.ledger.sql.tables import apps, blobs, deploys, events, ledger, subjects
from gateway.ledger.sql.writing import locked
from gateway.ledger.stored import Detail, LastKnownState, StoredResource, StoredSource, number_digest, pack, unpack
from gateway.ledger.transitions import deploy_state
from gateway.ledger.whole_masks import WholeRemasker

log = logging.getLogger(__name__)

_APPS_AT_ONCE = 20
_READER_WAIT_SECONDS = 2  # Every write waits meanwhile.
_ONLY_ERASING_LEFT = -1  # in `ledger.remask_after_app`


def _read_progress(connection: Connection) -> int | None:
    progress: int | None = connection.scalar(select(ledger.c.remask_after_app))
    return progress


def has_rows_to_mask(connection: Connection) -> bool:
    return _read_progress(connection) not in (None, _ONLY_ERASING_LEFT)


async def mask_stored_rows(database: Database, redactor: Redactor) -> None:
    """Mask the rows that still need it. Raise SourceUnavailable."""
    if await database.read(has_rows_to_mask):
        log.info(
            "Masking the ledger's stored rows by this release's rules. Queries about the past fail until that is done"
        )
        while await database.write(partial(_mask_next_apps, redactor=redactor)):
            pass
    await erase_old_text(database)


async def erase_old_text(database: Database) -> None:
    """Rewrite a file and empty its log, since freed pages keep their text. If that fails, a later call tries again."""
    if await database.read(_read_progress) != _ONLY_ERASING_LEFT:
        return
    if file := database.location.file:
        try:
            failure = None if await _rewrite(file) else "it is in use"
        except sqlite3.Error as error:
            failure = str(error)
        if failure:
            log.warning("%s may hold text from before its masking, and will be rewritten later: %s", file, failure)
            return
    await database.write(lambda connection: connection.execute(update(ledger).values(remask_after_app=None)).close())


async def _rewrite(file: Path) -> bool:
    """Return whether it worked. While a reader holds the log, each VACUUM would add a copy of the file to it."""
    if not await _empty_log(file):
        return False
    await run_on_file(file, "VACUUM")
    return await _empty_log(file)


async def _empty_log(file: Path) -> bool:
    ((is_busy, _, _),) = await run_on_file(file, "PRAGMA wal_checkpoint(TRUNCATE)", lock_seconds=_READER_WAIT_SECONDS)
    return not is_busy


def _mask_next_apps(connection: Connection, redactor: Redactor) -> bool:
    """Return whether there may be more."""
    with locked(connection):
        if not has_rows_to_mask(connection):
            return False  # Another replica has finished it.
        remaining = select(apps).where(apps.c.id > _read_progress(connection)).order_by(apps.c.id)
        rows = connection.execute(remaining.limit(_APPS_AT_ONCE)).all()
        for row in rows:
            _mask_app(connection, row, redactor)
        connection.execute(update(ledger).values(remask_after_app=rows[-1].id if rows else _ONLY_ERASING_LEFT))
        return bool(rows)


def _mask_app(connection: Connection, row: Row[Any], redactor: Redactor) -> None:
    """Mask value by value, or else whole. One damaged row must not keep the whole ledger closed."""
    attempts = ((Remasker, "value by value, so it is masked whole"), (WholeRemasker, "at all"))
    for remasker, how in attempts:
        try:
            _App(connection, row, remasker(redactor)).mask()
            return
        except SQLAlchemyError:
            raise
        except Exception as error:
            log.error(
                "The history of %s/%s cannot be masked %s: %s", row.namespace, row.name, how, type(error).__name__
            )


class _App:
    """Masks one app's rows. It renews each digest of the old text too, since guesses could be tried against those."""

    def __init__(self, connection: Connection, row: Row[Any], remasker: Remasker) -> None:
        self._connection, self._id, self._remasker = connection, row.id, remasker
        self._stored_last_known = unpack(row.memory, LastKnownState)
        self._last_known = replace(remasker.last_known(self._stored_last_known), has_older_masks=True)
        self._old_blobs = {blob.digest: blob for blob in self._rows(blobs, blobs.c.digest)}
        self._new_blobs: dict[int, dict[str, Any]] = {}
        self._resource_digests: dict[int, int] = {}  # each new digest, by the old one

    def mask(self) -> None:
        """Work out every change before the first is written, so that a fault leaves the app as it was."""
        changes = [
            (deploys, "seq", self._mask_deploys()),
            (events, "seq", self._mask_events()),
            (subjects, "id", self._mask_identities()),
            (apps, "id", [{"target": self._id, "memory": pack(self._last_known)}]),
        ]
        for table, key, rows in changes:
            if rows:
                self._connection.execute(update(table).where(table.c[key] == bindparam("target")), rows)
        if self._new_blobs.keys() != self._old_blobs.keys():  # This also drops those to which no row refers.
            self._connection.execute(delete(blobs).where(blobs.c.app_id == self._id))
            if self._new_blobs:
                self._connection.execute(insert(blobs), list(self._new_blobs.values()))

    def _rows(self, table: Table, order: Any) -> Sequence[Row[Any]]:
        return self._connection.execute(select(table).where(table.c.app_id == self._id).order_by(order)).all()

    def _replace_blob(self, old_digest: int, content: object) -> int:
        digest, used_at = number_digest(content), self._old_blobs[old_digest].used_at
        if same := self._new_blobs.get(digest):
            used_at = max(used_at, same["used_at"])
        self._new_blobs[digest] = {"app_id": self._id, "digest": digest, "used_at": used_at, "content": pack(content)}
        return digest

    def _mask_deploys(self) -> list[dict[str, Any]]:
        rows = self._rows(deploys, deploys.c.seq)
        sources: dict[int, list[RedactedSource]] = {}
        digests: dict[int, int] = {}
        for old in {row.sources for row in rows}:
            sources[old] = list(map(self._remasker.source, unpack(self._old_blobs[old].content, list[StoredSource])))
            digests[old] = self._replace_blob(old, [source.stored.as_written() for source in sources[old]])
        if all(old == new for old, new in digests.items()):
            return []

        changed: list[dict[str, Any]] = []
        numbers: dict[tuple[int, str], int] = {}  # by what was masked before, and what is masked now
        listed_since = self._last_known.history_since
        self._last_known.secrets = {}
        for row in rows:
            hidden = [sorted(map(repr, source.hidden.items())) for source in sources[row.sources]]
            has_secrets = row.secrets or any(hidden)
            secrets = numbers.setdefault((row.secrets, repr(hidden)), row.seq) if has_secrets else 0
            revisions = unpack(row.revisions, list[str | None]) if row.revisions else []
            stored = [source.stored for source in sources[row.sources]]
            state = deploy_state(revisions or [row.revision], stored, secrets, row.seq)
            changed.append({"target": row.seq, "sources": digests[row.sources], "secrets": secrets, "state": state})
            if secrets and listed_since is not None and (row.deployed_at or 0) >= listed_since:
                self._last_known.secrets[row.deploy_id] = secrets
        return changed

    def _mask_events(self) -> list[dict[str, Any]]:
        detailed = select(events.c.seq, events.c.detail).where(
            events.c.app_id == self._id, events.c.detail.is_not(None)
        )
        rows = self._connection.execute(detailed.order_by(events.c.seq.desc())).all()
        stored = [unpack(row.detail, Detail) for row in rows]
        masked = map(self._with_masked_resources, self._remasker.details(stored, self._stored_last_known.spec))
        return [
            {"target": row.seq, "detail": pack(new)}
            for row, old, new in zip(rows, stored, masked, strict=True)
            if new != old
        ]

    def _with_masked_resources(self, detail: Detail) -> Detail:
        if not detail.operation or (old := detail.operation.resources) is None:
            return detail
        if old not in self._resource_digests:
            resources = self._remasker.resources(unpack(self._old_blobs[old].content, list[StoredResource]))
            self._resource_digests[old] = self._replace_blob(old, resources)
        return replace(detail, operation=replace(detail.operation, resources=self._resource_digests[old]))

    def _mask_identities(self) -> list[dict[str, Any]]:
        changed = []
        for row in self._rows(subjects, subjects.c.id):
            stored = unpack(row.metadata, Metadata)
            if (masked := self._remasker.metadata(stored)) != stored:
                changed.append({"target": row.id, "metadata": pack(masked)})
                self._last_known.identity_digest = 0  # The next observation makes a new identity, and no event.
        return changed
