"""What only a SQLite file needs: noticing that it is gone, and statements that take the whole file."""

import asyncio
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from gateway.errors import SourceUnavailable

_LOCK_SECONDS = 30


class HeldFile:
    """A file that SQLite has open. It would go on writing to one that is deleted, and all of that would be lost."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._inode: tuple[int, int] | None = None  # None until it is first seen

    def check(self) -> None:
        """Raise SourceUnavailable if the path no longer leads to the file that it first led to."""
        try:
            status = self._path.stat()
            inode = (status.st_dev, status.st_ino)
        except (FileNotFoundError, NotADirectoryError):
            inode = None
        self._inode = self._inode or inode
        if inode != self._inode:
            raise SourceUnavailable(
                f"the ledger is unavailable: {self._path} was {'replaced' if inode else 'deleted'} while in use. "
                "Restart the gateway, on a backup if the ledger is lost"
            )


async def run_on_file(file: Path, statement: str, *parameters: str, lock_seconds: int = _LOCK_SECONDS) -> list[Any]:
    """Run a long statement on a connection of its own, outside any transaction. Cancelling interrupts it."""
    with closing(
        sqlite3.connect(
            f"{file.as_uri()}?mode=rw", lock_seconds, isolation_level=None, check_same_thread=False, uri=True
        )
    ) as connection:
        running = asyncio.create_task(asyncio.to_thread(lambda: connection.execute(statement, parameters).fetchall()))
        try:
            return await asyncio.shield(running)
        finally:
            connection.interrupt()
            await asyncio.gather(running, return_exceptions=True)
