"""Reads an app's project afresh, and checks that it lets an operation start."""

from datetime import UTC, datetime
from urllib.parse import quote

import msgspec

from gateway.errors import Conflict, Forbidden, SourceUnavailable
from gateway.model.application_wire import RawDestination
from gateway.model.installation import Installation
from gateway.model.metadata import RawMetadata, WireStruct
from gateway.model.namespaces import matches_namespace
from gateway.model.sync_windows import SyncWindow, why_blocked
from gateway.sources.kubernetes.connection import Connection
from gateway.writes.operations.application import Application
from gateway.writes.operations.settings import global_projects


class _Spec(WireStruct):
    source_namespaces: list[str] | None = None
    sync_windows: list[SyncWindow] | None = None


class _Project(WireStruct):
    metadata: RawMetadata
    spec: _Spec = msgspec.field(default_factory=_Spec)


async def check_project(connection: Connection, installation: Installation, app: Application) -> None:
    """Raise if the project does not admit the app, or a sync window blocks it.

    The controller would not refuse a blocked operation. It would hold it, and run it when the window opens.
    """

    async def read(name: str) -> _Project | None:
        if name in ("", ".", "..") or "/" in name or "%" in name:
            return None  # no object can have that name
        path = f"/apis/{app.api_version}/namespaces/{quote(installation.namespace)}/appprojects/{quote(name)}"
        reply = await connection.request("GET", path)
        if reply.status == 404:
            return None
        if not reply.ok:
            raise SourceUnavailable(f"reading the project {name} for its sync windows gave HTTP {reply.status}")
        return msgspec.json.decode(reply.body, type=_Project)

    project = await read(app.project)
    if project is None:
        raise Conflict(f"its project {app.project} does not exist")
    home = app.metadata.namespace
    if home != installation.namespace and not matches_namespace(project.spec.source_namespaces or (), home):
        raise Forbidden(f"the project {app.project} does not admit Applications from the namespace {home}")
    windows = list(project.spec.sync_windows or ())
    for name in global_projects(installation, app.project, project.metadata.labels or {}):
        inherited = await read(name)
        if inherited is None:
            break
        windows += inherited.spec.sync_windows or ()
    if reason := why_blocked(windows, app.metadata.name, app.spec.destination or RawDestination(), datetime.now(UTC)):
        raise Forbidden(f"blocked by a sync window of the project {app.project}: {reason}")
