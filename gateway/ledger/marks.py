"""The short forms by which the ledger recognizes a history entry or an operation that it has seen."""

from gateway.formats.times import Timestamp
from gateway.ledger.records import to_seconds
from gateway.model.application import Deploy
from gateway.model.operation import Operation


def seconds_or_none(time: Timestamp | None) -> int | None:
    return to_seconds(time) if time else None


def history_entry(deploy: Deploy) -> tuple[int, int]:
    return seconds_or_none(deploy.deployed_at) or 0, deploy.deploy_id


def operation_mark(operation: Operation | None) -> tuple[str | None, str] | None:
    return (operation.started_at, operation.phase) if operation else None


def finished_mark(operation: Operation) -> str:
    return f"{operation.started_at} {operation.finished_at} {operation.dry_run} {operation.partial}"


def newest_entry(deploys: tuple[Deploy, ...]) -> tuple[int, int] | None:
    return history_entry(deploys[0]) if deploys else None
