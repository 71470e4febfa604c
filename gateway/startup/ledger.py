"""Chooses the ledger's mode and place from the settings."""

from gateway.ledger.location import MEMORY, parse_location
from gateway.ledger.service import Ledger, LedgerOptions, Mode
from gateway.settings import Settings
from gateway.startup.planes import Planes


def make_ledger(settings: Settings, planes: Planes, *, serves: bool) -> Ledger:
    """Only a server on a cluster records. A one-shot command reads the ledger that `--ledger` names, if any."""
    is_temporary = settings.ledger == MEMORY
    location = parse_location(settings.ledger) if settings.ledger and not is_temporary else None
    mode = Mode.READ if location else Mode.SNAPSHOT
    options = LedgerOptions(
        mode=Mode.RECORD if serves and settings.reads_cluster else mode,
        location=location,
        is_temporary=is_temporary,
        retention_days=settings.ledger_retention_days,
        queue_bytes=settings.ledger_queue_bytes,
        read_seconds=settings.max_operation_seconds * 2 / 3,
        past=planes.past,
        palette_past=planes.palette_past,
    )
    return Ledger(options, planes.fleet, planes.clusters, planes.masker, planes.tasks)
