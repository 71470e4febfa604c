"""The `doctor` command's check of the ledger that `serve` would use. It creates and changes nothing."""

import os
import shutil
import time
from functools import partial
from pathlib import Path

from gateway.cli.doctor.records import Check
from gateway.errors import SourceUnavailable, StartupError
from gateway.ledger.location import CHOICES, MEMORY, Location, default_location, parse_location
from gateway.ledger.records import from_seconds
from gateway.startup.app import Gateway

_LOW_DISK_BYTES = 256 * 2**20
_RECENT_GAP_SECONDS = 7 * 86_400


def _check_folder(file: Path, *, is_default: bool) -> Check | None:
    existing = next(path for path in (file, *file.parents) if os.path.exists(path))  # noqa: PTH110 - it never raises
    folder = existing.parent if existing == file else existing
    if not (folder.is_dir() and os.access(existing, os.W_OK) and os.access(folder, os.W_OK)):
        if is_default:
            return Check("problem", "ledger", f"{file} cannot be written, so `serve` will not start", CHOICES)
        return Check("problem", "ledger", f"{file} cannot be written", "check --ledger, and the folder's owner")
    if (free := shutil.disk_usage(folder).free) < _LOW_DISK_BYTES:
        detail = f"the disk of {file} has {free // 2**20} MiB free"
        return Check("warning", "ledger", detail, "enlarge it, or lower --ledger-retention-days")
    return None


def _check_lost_file(file: Path) -> Check | None:
    """Report a file that is gone or empty although SQLite's own files for it are still there."""
    left = [name for ending in ("-wal", "-shm") if os.path.exists(name := f"{file.resolve()}{ending}")]  # noqa: PTH110
    if not left or (file.exists() and file.stat().st_size):
        return None
    detail = f"{file} is {'empty' if file.exists() else 'missing'} although {left[0]} exists, so its history was lost"
    return Check("problem", "ledger", detail, "move it back, or see Backing up and restoring, in docs/ledger.md")


async def _check_content(location: Location, gateway: Gateway) -> list[Check]:
    from gateway.ledger.coverage import read_coverage
    from gateway.ledger.sql.clusters import count_others
    from gateway.ledger.sql.database import Damaged, Database
    from gateway.ledger.sql.integrity import check_pages, try_reading
    from gateway.ledger.sql.schema import read_revision, why_unwritable
    from gateway.ledger.sql.tables import REVISION

    database = Database(location)
    try:
        revision = await read_revision(database)
        if not location.file and (reason := await database.read(partial(why_unwritable, revision=revision))):
            remedy = "give --ledger the primary server, and a user who owns the database or its schema"
            return [Check("problem", "ledger", f"{location} cannot be written: {reason}", remedy)]
        if location.file or revision == REVISION:
            await check_pages(database, with_indexes=True)
        if revision != REVISION:
            return [Check("ok", "ledger", f"{location}, which `serve` will {'migrate' if revision else 'set up'}")]
        await database.read(try_reading)
        clusters = await gateway.services.ledger.find_clusters(database.read)
        stored = await database.read(partial(read_coverage, clusters=clusters))
        others = await database.read(partial(count_others, numbers=clusters))
    except Damaged as error:
        return [Check("problem", "ledger", f"{location}: {error}", "see Backing up and restoring, in docs/ledger.md")]
    finally:
        await database.close()
    checks = [Check("ok", "ledger", f"{location}, in format {revision}")]
    for plane in gateway.fleet.planes:
        subject = f"plane {plane}: ledger"
        until = max((each.watched_until or 0 for each in stored.streams if each.key.plane == plane), default=0)
        detail = f"recorded until {from_seconds(until)}" if until else "not yet recorded"
        if others[plane]:
            detail += f"; other clusters of that name, whose history is kept apart: {others[plane]}"
        gaps = sum(gap.plane == plane and gap.until > time.time() - _RECENT_GAP_SECONDS for gap in stored.gaps)
        if gaps:
            remedy = "keep a replica running at all times; several can share a PostgreSQL ledger (docs/ledger.md)"
            checks.append(Check("warning", subject, f"{detail}; gaps in the last 7 days: {gaps}", remedy))
        else:
            checks.append(Check("ok", subject, detail))
        if left_out := [
            f"{gap.namespace}/{gap.name}" for gap in stored.app_gaps if gap.plane == plane and not gap.until
        ]:
            detail = f"apps that cannot be recorded: {len(left_out)}, such as {min(left_out)}"
            checks.append(Check("warning", subject, detail, "correct what is malformed or nested too deeply in them"))
    return checks


async def check_ledger(gateway: Gateway) -> list[Check]:
    settings = gateway.settings
    if not settings.reads_cluster:
        return []
    if settings.ledger == MEMORY:
        detail = f"with --ledger {MEMORY}, the history is lost whenever the gateway stops"
        return [Check("warning", "ledger", detail, "to keep it, give --ledger a file or a database (docs/ledger.md)")]
    location = parse_location(settings.ledger) if settings.ledger else default_location()
    checks = []
    if location.file:
        if check := _check_folder(location.file, is_default=not settings.ledger):
            checks.append(check)
        if check := _check_lost_file(location.file):
            return [*checks, check]
        if not os.path.exists(location.file):  # noqa: PTH110
            return checks or [Check("ok", "ledger", f"{location}, which `serve` will create")]
    try:
        return checks + await _check_content(location, gateway)
    except StartupError as error:
        return [*checks, Check("problem", "ledger", str(error), "see docs/ledger.md")]
    except SourceUnavailable as error:
        remedy = "check --ledger, its password, and that the database is running"
        return [*checks, Check("problem", "ledger", f"{location}: {error}", remedy)]
