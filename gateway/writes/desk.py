"""Where a caller's write meets a plane: whether it may happen, as whom, and making it visible before the reply."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gateway.access.caller import Caller
from gateway.fleet.view import FleetView, Place
from gateway.model.application import App
from gateway.model.errors import BadUserInput, Forbidden, NotFound, WritesDisabled
from gateway.model.kinds import ARGOCD_GROUPS, Kind
from gateway.model.patterns import glob
from gateway.sources.kubernetes.client import Client
from gateway.sources.kubernetes.source import ClusterSource
from gateway.writes.apply import Action, Applier, ChangeSet, Owner
from gateway.writes.apply.requests import Accepts
from gateway.writes.operations import Operations

ANONYMOUS_USER = "gitops-gateway"


@dataclass(frozen=True)
class WriteOptions:
    refused_because: str | None = "start the gateway with --allow-writes"
    argocd_groups: Sequence[str] = ARGOCD_GROUPS
    more_kinds: Sequence[str] = ()  # globs over group/Kind, or Kind for the core group
    refresh_needs: str = "sync"


class Cluster(NamedTuple):
    client: Client
    source: ClusterSource


class WriteDesk:
    def __init__(self, clusters: Mapping[str, Cluster], options: WriteOptions) -> None:
        self._clusters, self.options = clusters, options
        self._own_kinds = {
            (group, kind.value.kind)
            for kind in Kind
            for group in (options.argocd_groups if kind.value.family == "argocd" else kind.value.groups)
        }

    def check_enabled(self) -> None:
        if self.options.refused_because:
            raise WritesDisabled(f"writes are off: {self.options.refused_because}")

    async def operate(
        self,
        view: FleetView,
        caller: Caller | None,
        place: Place,
        act: Callable[[Operations, str], Awaitable[object]],
        *,
        also_needs: str = "get",
    ) -> App | None:
        """As the gateway's account, once Argo CD's policy has allowed the caller. Returns the app as it then is."""
        missing = NotFound(f"Application {place.plane}/{place.namespace}/{place.name}: there is no such app")
        app = view.app(place)
        if app is None:
            raise missing
        rights = view.rights(app.plane)

        def authorize(action: str, project: str) -> None:
            for needed in ("get", also_needs, action) if rights else ():
                if rights and not rights.allows("applications", needed, project, app.namespace, app.name):
                    raise (
                        missing if needed == "get" else Forbidden(f"Argo CD's policy does not grant you {needed} on it")
                    )

        client, source = self._clusters[app.plane]
        path = source.object_path(Kind.APPLICATION, app.namespace, app.name)
        user = caller.username if caller else ANONYMOUS_USER
        await act(Operations(client, view.installation(app.plane), user, authorize), path)
        await source.caught_up(path.split("/")[2], "Application", app.namespace, app.name)
        return view.app(place)

    async def change(
        self,
        caller: Caller | None,
        plane: str | None,
        owner: Owner,
        concurrency: int,
        act: Callable[[Applier, Accepts], Awaitable[ChangeSet]],
        *,
        writes: bool,
    ) -> ChangeSet:
        """With the caller's own token, so that Kubernetes decides. The gateway's only when there are no callers."""
        client, source = self._cluster(plane)
        connection = client.as_caller(caller.token) if caller else client
        changes = await act(Applier(connection, owner, concurrency), self._accepts)
        touched = [entry.ref for entry in changes.entries if entry.action not in (Action.UNCHANGED, Action.SKIPPED)]
        if writes:
            await asyncio.gather(*(source.caught_up(*ref.group_kind, ref.namespace, ref.name) for ref in touched))
        return changes

    def _cluster(self, plane: str | None) -> Cluster:
        if plane is None and len(self._clusters) == 1:
            return next(iter(self._clusters.values()))
        if plane is None or plane not in self._clusters:
            raise BadUserInput(f"plane: name one of {', '.join(self._clusters)}")
        return self._clusters[plane]

    def _accepts(self, group: str, kind: str) -> bool:
        written = f"{group}/{kind}" if group else kind
        return (group, kind) in self._own_kinds or any(glob(pattern)(written) for pattern in self.options.more_kinds)
