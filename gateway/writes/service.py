"""Where a caller's write meets a plane: whether it may happen, as whom, and making it visible before the reply."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Generic, TypeVar

from gateway.access.caller import Caller
from gateway.errors import BadUserInput, Forbidden, NotFound, WritesDisabled
from gateway.fleet.view import FleetView, ObjectLocator
from gateway.formats.globs import glob
from gateway.model.kinds import ARGOCD_GROUPS, Kind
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

ANONYMOUS_USER = "gitops-gateway"
DEFAULT_CONCURRENCY = 4
_CONFIRMATIONS_AT_ONCE = 16

Operate = Callable[[Operations, str], Awaitable[object]]  # also takes the Application's API path
Options = TypeVar("Options", ApplyOptions, DeleteOptions)


@dataclass(frozen=True)
class WriteOptions:
    refused_because: str | None = "start the gateway with --allow-writes"
    argocd_groups: Sequence[str] = ARGOCD_GROUPS
    more_kinds: Sequence[str] = ()  # globs over group/Kind, or Kind for the core group
    refresh_needs: str = "sync"


@dataclass(frozen=True, repr=False)
class ManifestRequest(Generic[Options]):
    """Manifests to diff, apply or delete, and how."""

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
        """Every verb takes the attempt, so none can run unaudited or while writes are off."""
        with audited(caller, action, **details) as attempt:
            if self.options.refused_because:
                raise WritesDisabled(f"writes are off: {self.options.refused_because}")
            yield attempt

    async def operate(
        self, attempt: AuditRecord, view: FleetView, place: ObjectLocator, act: Operate, *, also_needs: str = "get"
    ) -> None:
        """As the gateway's account, once Argo CD's policy has allowed the caller."""
        app = view.app(place)
        if app is None:
            raise NotFound(f"Application {place.plane}/{place.namespace}/{place.name}: there is no such app")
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
        await act(Operations(client, view.installation(app.plane), user, authorize), path)
        group = path.split("/")[2]
        await source.wait_until_visible(group, Kind.APPLICATION.value.kind, app.namespace, app.name)

    async def diff(self, attempt: AuditRecord, submission: ManifestRequest[ApplyOptions]) -> ChangeSet:
        return await self._submit(attempt, submission, diff_manifests)

    async def apply(self, attempt: AuditRecord, submission: ManifestRequest[ApplyOptions]) -> ChangeSet:
        changes = await self._submit(attempt, submission, apply_manifests)
        return await self._wait_until_visible(submission.plane, changes)

    async def delete(self, attempt: AuditRecord, submission: ManifestRequest[DeleteOptions]) -> ChangeSet:
        changes = await self._submit(attempt, submission, delete_manifests)
        return await self._wait_until_visible(submission.plane, changes)

    async def drain(self) -> None:
        """Await this before the clients close: a recreation outlives the request that began it."""
        await asyncio.gather(*self._in_flight, return_exceptions=True)

    async def _submit(
        self, attempt: AuditRecord, submission: ManifestRequest[Options], verb: Callable[..., Awaitable[ChangeSet]]
    ) -> ChangeSet:
        """With the caller's own token, so that Kubernetes decides. The gateway's only when there are no callers."""
        client = self._cluster(submission.plane).client
        # Named now, because a refused or interrupted attempt has no change set.
        attempt.details |= {"plane": client.name, "objects": await asyncio.to_thread(_subjects, submission.manifests)}
        connection = client.as_caller(attempt.caller.token) if attempt.caller else client
        applier = Applier(connection, submission.owner, submission.concurrency)
        work = asyncio.ensure_future(verb(applier, submission.manifests, submission.options, accepts=self._accepts))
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

        # UNCHANGED too: it may be the retry of a write whose reply was lost, or that another replica made.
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
