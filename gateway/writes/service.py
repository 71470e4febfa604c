"""Decides whether a caller's write may happen and as whom, and waits until queries can see it."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from enum import Enum
from typing import Generic, TypeVar

from gateway.access.caller import Caller
from gateway.errors import BadUserInput, Forbidden, GatewayError, NotFound, WritesDisabled
from gateway.fleet.view import FleetView, ObjectLocator
from gateway.formats.globs import glob
from gateway.joins.joins import Joins
from gateway.model.application import App
from gateway.model.kinds import ARGOCD_GROUPS, Kind
from gateway.model.namespaces import Management
from gateway.sources.kubernetes.source import ClusterHandle
from gateway.writes.apply import (
    Action,
    Applier,
    ApplyOptions,
    ChangeSet,
    DeleteOptions,
    ObjectRef,
    Owner,
    apply_manifests,
    delete_manifests,
    diff_manifests,
    read_manifests,
)
from gateway.writes.audit import AuditRecord, audited
from gateway.writes.operations import Operations
from gateway.writes.operations.settings import rollback_action

ANONYMOUS_USER = "gitops-gateway"
DEFAULT_CONCURRENCY = 4
_CONFIRMATIONS_AT_ONCE = 16

Operate = Callable[[Operations, str], Awaitable[object]]  # also takes the Application's API path
Options = TypeVar("Options", ApplyOptions, DeleteOptions)


class AppAction(Enum):
    SYNC = "SYNC"
    ROLLBACK = "ROLLBACK"
    REFRESH = "REFRESH"
    TERMINATE = "TERMINATE"


@dataclass(frozen=True)
class WriteOptions:
    refused_because: str | None = "start the gateway with --allow-writes"
    argocd_groups: Sequence[str] = ARGOCD_GROUPS
    more_kinds: Sequence[str] = ()  # globs over group/Kind, or Kind for the core group
    refresh_needs: str = "sync"


@dataclass(frozen=True, repr=False)
class ManifestRequest(Generic[Options]):
    """Holds manifests to diff, apply or delete, with their options."""

    manifests: str
    plane: str | None
    options: Options
    owner: Owner
    concurrency: int = DEFAULT_CONCURRENCY


class WriteService:
    def __init__(self, clusters: Mapping[str, ClusterHandle], options: WriteOptions) -> None:
        self._clusters, self.options = clusters, options
        self._in_flight: set[asyncio.Future[ChangeSet]] = set()
        self._own_kinds = {
            (group, kind.value.kind)
            for kind in Kind
            for group in (options.argocd_groups if kind.value.family == "argocd" else kind.value.groups)
        }

    @contextmanager
    def attempt(self, caller: Caller | None, action: str, **details: object) -> Iterator[AuditRecord]:
        """Begin an audited attempt, or raise if writes are off. Every write takes its record, so none can skip this."""
        with audited(caller, action, **details) as attempt:
            if self.options.refused_because:
                raise WritesDisabled(f"writes are off: {self.options.refused_because}")
            yield attempt

    def allowed_actions(self, view: FleetView, app: App) -> list[AppAction]:
        """List the writes that are on and that Argo CD's policy grants. The app's state may still refuse one."""
        installation = view.installations()[app.plane]
        if self.options.refused_because or installation.management_of(app) is not Management.MANAGED:
            return []
        needs = {AppAction.SYNC: "sync", AppAction.REFRESH: self.options.refresh_needs, AppAction.TERMINATE: "sync"}
        with suppress(GatewayError):  # A rollback is refused while Argo CD's settings are unknown.
            needs[AppAction.ROLLBACK] = rollback_action(installation)
        rights = view.rights(app.plane)

        def has(right: str) -> bool:
            return not rights or rights.allows("applications", right, app.effective_project, app.namespace, app.name)

        return [action for action in AppAction if action in needs and has(needs[action])]

    async def operate(
        self, attempt: AuditRecord, joins: Joins, place: ObjectLocator, act: Operate, *, also_needs: str = "get"
    ) -> None:
        """Run an operation as the gateway's own account, once Argo CD's policy has allowed the caller."""
        view = joins.view
        app = view.app(place)
        if app is None:
            raise NotFound(f"Application {place.plane}/{place.namespace}/{place.name}: there is no such app")
        view.require_managed(app, f"Application {app.plane}/{app.namespace}/{app.name}: nothing was written")
        rights = view.rights(app.plane)

        def authorize(action: str, project: str) -> None:
            def lacks(right: str) -> bool:
                return rights is not None and not rights.allows("applications", right, project, app.namespace, app.name)

            if lacks("get"):  # it has just moved to another project
                raise NotFound("it does not exist")
            if missing := next(filter(lacks, (action, also_needs)), None):
                raise Forbidden(f"Argo CD's policy does not grant you {missing} on it")

        client, source = self._clusters[app.plane]
        path = source.object_path(Kind.APPLICATION, app.namespace, app.name)
        user = attempt.caller.username if attempt.caller else ANONYMOUS_USER
        installation = view.installation_for(app)
        resolver = joins.revision_resolver(app)
        await act(Operations(client, installation, user, authorize, resolver), path)
        group = path.split("/")[2]
        await source.wait_until_visible(group, Kind.APPLICATION.value.kind, app.namespace, app.name)

    async def diff(self, attempt: AuditRecord, request: ManifestRequest[ApplyOptions]) -> ChangeSet:
        return await self._submit(attempt, request, diff_manifests)

    async def apply(self, attempt: AuditRecord, request: ManifestRequest[ApplyOptions]) -> ChangeSet:
        changes = await self._submit(attempt, request, apply_manifests)
        return await self._wait_until_visible(request.plane, changes)

    async def delete(self, attempt: AuditRecord, request: ManifestRequest[DeleteOptions]) -> ChangeSet:
        changes = await self._submit(attempt, request, delete_manifests)
        return await self._wait_until_visible(request.plane, changes)

    async def drain(self) -> None:
        """Wait for running writes. Call it before the clients close, since a recreation outlives its request."""
        await asyncio.gather(*self._in_flight, return_exceptions=True)

    async def _submit(
        self, attempt: AuditRecord, request: ManifestRequest[Options], verb: Callable[..., Awaitable[ChangeSet]]
    ) -> ChangeSet:
        """Send manifests with the caller's own token, so that Kubernetes decides.

        The gateway's own account is used only when authentication is off.
        """
        client = self._cluster(request.plane).client
        # The objects are logged now, because a refused or interrupted attempt has no change set.
        attempt.details |= {"plane": client.name, "objects": await asyncio.to_thread(_subjects, request.manifests)}
        connection = client.as_caller(attempt.caller.token) if attempt.caller else client
        applier = Applier(connection, request.owner, request.concurrency)
        work = asyncio.ensure_future(verb(applier, request.manifests, request.options, accepts=self._accepts))
        self._in_flight.add(work)
        work.add_done_callback(self._in_flight.discard)
        changes = await work
        attempt.details["objects"] = [str(entry) for entry in changes.entries]
        attempt.outcome = "succeeded" if changes.succeeded else "failed"
        return changes

    async def _wait_until_visible(self, plane: str | None, changes: ChangeSet) -> ChangeSet:
        source, turns = self._cluster(plane).source, asyncio.Semaphore(_CONFIRMATIONS_AT_ONCE)

        async def confirm(ref: ObjectRef) -> None:
            async with turns:
                await source.wait_until_visible(*ref.group_kind, ref.namespace, ref.name)

        # An UNCHANGED object is awaited too, since an earlier attempt or another replica may just have written it.
        await asyncio.gather(*(confirm(entry.ref) for entry in changes.entries if entry.action is not Action.SKIPPED))
        return changes

    def _cluster(self, plane: str | None) -> ClusterHandle:
        if plane is None and len(self._clusters) == 1:
            return next(iter(self._clusters.values()))
        if plane is None or plane not in self._clusters:
            raise BadUserInput(f"plane: name one of {', '.join(self._clusters)}")
        return self._clusters[plane]

    def _accepts(self, group: str, kind: str) -> bool:
        written = f"{group}/{kind}" if group else kind
        return (group, kind) in self._own_kinds or any(glob(pattern)(written) for pattern in self.options.more_kinds)


def _subjects(manifests: str) -> list[str]:
    return [ObjectRef.of(item).subject for item in read_manifests(manifests).objects]
