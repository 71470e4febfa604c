"""Starts and stops operations. Writing the Application bypasses argocd-server, so its rules are enforced here."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from itertools import islice
from urllib.parse import unquote

import msgspec

from gateway.errors import Conflict, Forbidden, GatewayError, InvalidSourceData, NotFound, SourceUnavailable
from gateway.joins.revisions import RevisionResolver
from gateway.model.installation import Installation, key_prefix
from gateway.runtime.retry import backoff
from gateway.sources.kubernetes.connection import Connection, Reply
from gateway.writes.operations import settings
from gateway.writes.operations.application import Application, Json
from gateway.writes.operations.projects import check_project
from gateway.writes.operations.sync_requests import (
    check_revision,
    is_off_target,
    requested_revisions,
    rollback_to,
    sync_to,
)

ATTEMPTS = 8

Authorize = Callable[[str, str], None]  # takes an action and a project; raises when Argo CD's RBAC refuses
_Edits = dict[str, Json]  # new values, by JSON pointer


@dataclass(frozen=True)
class Accepted:
    """Holds the Application as the write left it. Argo CD may not have acted yet."""

    uid: str
    resource_version: str
    body: bytes = field(repr=False)


class Operations:
    """Runs one caller's operations on one plane. Each `path` is an Application's escaped API path."""

    def __init__(
        self,
        connection: Connection,
        installation: Installation,
        user: str,
        authorize: Authorize,
        resolver: RevisionResolver | None = None,
    ) -> None:
        self._connection, self._installation = connection, installation
        self._user, self._authorize = user, authorize
        self._resolver = resolver

    async def sync(
        self, path: str, *, revision: str | None = None, prune: bool = False, dry_run: bool = False
    ) -> Accepted:
        async def decide(app: Application) -> _Edits:
            self._authorize("get", app.project)
            self._authorize("sync", app.project)
            if revision:
                check_revision(revision)
            revisions = requested_revisions(app, revision)
            if is_off_target(app, revision):
                if settings.needs_override_for_revision(self._installation):
                    self._authorize("override", app.project)
                if app.automated and not dry_run:
                    raise Conflict(f"auto-sync is on, and would undo a sync to {revision}, which is not its target")
            if "Replace=true" in (app.policy.sync_options or ()) and not settings.allows_replace(self._installation):
                raise Forbidden("it syncs with Replace=true, which server.sync.replace.allowed switches off")
            request = sync_to(app, await self._pin(app, revisions))
            return await self._start(app, request | _set_only(prune=prune, dryRun=dry_run), app.policy.retry)

        return await self._write("sync", path, decide)

    async def rollback(
        self, path: str, deploy_id: int, *, app_uid: str | None = None, prune: bool = False, dry_run: bool = False
    ) -> Accepted:
        async def decide(app: Application) -> _Edits:
            self._authorize(settings.rollback_action(self._installation), app.project)
            if app_uid is not None and app_uid != app.metadata.uid:
                raise Conflict("its uid is not the one given, so it was recreated and its deploy ids have restarted")
            if app.automated:
                raise Conflict("auto-sync is on, and would undo a rollback")
            # Like argocd-server, it sets no retry: one with `refresh` would go on to deploy the newest revision.
            return await self._start(app, rollback_to(app, deploy_id) | _set_only(prune=prune, dryRun=dry_run), None)

        return await self._write("rollback", path, decide)

    async def refresh(self, path: str, *, hard: bool = False) -> Accepted:
        async def decide(app: Application) -> _Edits:
            self._authorize("get", app.project)
            prefix, annotations = key_prefix(app.api_version.partition("/")[0]), dict(app.metadata.annotations or {})
            hard_is_pending = annotations.get(f"{prefix}/refresh") == "hard"
            annotations[f"{prefix}/refresh"] = "hard" if hard or hard_is_pending else "normal"
            if app.spec.source_hydrator:
                annotations.setdefault(f"{prefix}/hydrate", "normal")
            return {"/metadata/annotations": annotations}

        return await self._write("refresh", path, decide)

    async def terminate(self, path: str) -> Accepted:
        async def decide(app: Application) -> _Edits:
            self._authorize("sync", app.project)
            if app.operation is None:
                raise Conflict("no operation is in progress")
            status = app.status or {}
            state = status.get("operationState")
            if not isinstance(state, dict):
                raise Conflict("Argo CD has not started the requested operation yet; try again once it has")
            return {"/status": status | {"operationState": state | {"phase": "Terminating"}}}

        return await self._write("terminate", path, decide)

    async def _pin(self, app: Application, revisions: list[str]) -> list[str]:
        if self._resolver is None:
            return revisions
        pairs = zip(app.sources, revisions, strict=True)
        return [await self._resolver.resolve(source, revision, app.project) for source, revision in pairs]

    async def _start(self, app: Application, request: Json, retry: Json | None) -> _Edits:
        if app.metadata.deletion_timestamp:
            raise Conflict("it is being deleted")
        if app.operation is not None:
            raise Conflict("another operation is already in progress")
        await check_project(self._connection, self._installation, app)
        sync = request | _set_only(syncOptions=app.policy.sync_options)
        edits = {"/operation": {"initiatedBy": _set_only(username=self._user), "sync": sync, "retry": retry or {}}}
        if app.status:
            # The controller merges its new state into the old, whose resource filter or prune would carry over.
            edits["/status"] = {key: value for key, value in app.status.items() if key != "operationState"}
        return edits

    async def _write(self, step: str, path: str, decide: Callable[[Application], Awaitable[_Edits]]) -> Accepted:
        """Read, decide, and write on condition that nothing has changed; otherwise start over."""
        namespace, _, name = map(unquote, path.split("/")[-3:])
        subject = f"Application {self._installation.plane}/{namespace}/{name}: {step}"
        try:
            for delay in islice(backoff(0.02, 0.5), ATTEMPTS):
                app = _decoded(await self._connection.request("GET", path))
                reply = await self._patch(path, app, await decide(app))
                if reply.status != 409:
                    written = _decoded(reply).metadata
                    return Accepted(written.uid, written.resource_version, reply.body)
                await asyncio.sleep(delay)
            raise Conflict(f"it was changed by someone else during each of {ATTEMPTS} attempts; nothing was written")
        except msgspec.DecodeError as error:
            raise InvalidSourceData(f"{subject}: it or its project is malformed: {error}") from None
        except GatewayError as error:
            raise type(error)(f"{subject}: {error}") from None

    async def _patch(self, path: str, app: Application, edits: _Edits) -> Reply:
        # Not a merge patch, which would drop the nulls in Helm values. Each pointer's parent always exists, so a
        # stale patch gives 409 and never 422.
        steps = [
            {"op": "add", "path": pointer, "value": value}
            for pointer, value in {"/metadata/resourceVersion": app.metadata.resource_version, **edits}.items()
        ]
        try:
            reply = await self._connection.request(
                "PATCH", path, body=msgspec.json.encode(steps), content_type="application/json-patch+json"
            )
        except SourceUnavailable as error:
            raise SourceUnavailable(f"it is not known whether the request was written: {error}") from None
        if reply.status >= 500:
            raise SourceUnavailable(f"it is not known whether the request was written: HTTP {reply.status}")
        return reply


def _set_only(**fields: object) -> Json:
    return {key: value for key, value in fields.items() if value}


def _decoded(reply: Reply) -> Application:
    if reply.ok:
        return msgspec.json.decode(reply.body, type=Application)
    if reply.status == 404:
        raise NotFound("it does not exist")
    if reply.status == 403:
        raise Forbidden(f"Kubernetes refused: {str(reply.failure.get('message'))[:300]}")
    # The message of a 422 can quote the whole object, with any credentials in its sources.
    raise SourceUnavailable(f"Kubernetes answered HTTP {reply.status} {reply.failure.get('reason') or ''}".rstrip())
