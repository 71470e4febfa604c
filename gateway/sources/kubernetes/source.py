"""Reads one cluster, with a watcher for each kind, API group and scope."""

import asyncio
from collections.abc import Iterator
from contextlib import aclosing
from typing import NamedTuple

from gateway.errors import SourceUnavailable
from gateway.model.installation import SECRET_TYPE_LABEL, key_prefix
from gateway.model.kinds import FeedState, Kind, RecordStore
from gateway.sources.kubernetes.client import Client
from gateway.sources.kubernetes.discovery import Discovery
from gateway.sources.kubernetes.errors import ApiStatusError
from gateway.sources.kubernetes.options import WatchOptions
from gateway.sources.kubernetes.watcher import WatchContext, Watcher, WatchTarget

__all__ = ["ClusterHandle", "ClusterSource", "WatchOptions"]


class ClusterSource:
    def __init__(self, client: Client, store: RecordStore, options: WatchOptions) -> None:
        """Open every feed, so that the store knows what it is still waiting for."""
        self._context = WatchContext(store.name, client, Discovery(client, options.answer_timeout), options)
        self._watchers: list[Watcher] = []
        for scope, target in _targets(options):
            feed = store.feed(target.kind, scope)
            if target.kind is Kind.SECRET and not options.read_secrets:
                feed.report(FeedState.FORBIDDEN, "Reading Argo CD's Secrets is switched off")
            elif options.namespaces and _is_cluster_scoped(target.kind, target.group):
                feed.replace({})
                name = f"{target.kind.value.plural}.{target.group}"
                feed.report(FeedState.NOT_SERVED, f"{name} is cluster-scoped, and --namespace leaves it out")
            else:
                self._watchers.append(Watcher(self._context, target, feed))

    async def run(self) -> None:
        """Watch until cancelled. Errors go to the feeds and the log, and are never raised."""
        async with aclosing(self._context.discovery), asyncio.TaskGroup() as tasks:
            for watcher in self._watchers:
                tasks.create_task(watcher.run())
            tasks.create_task(self._probe())

    @property
    def argocd_group(self) -> str | None:
        """The group that serves Applications. Of several, the first that holds any."""
        served = [each for each in self._watchers if each.target.kind is Kind.APPLICATION and each.resource]
        chosen = [each for each in served if each.keys] or served
        return chosen[0].target.group if chosen else None

    @property
    def application_watchers(self) -> list[Watcher]:
        return [watcher for watcher in self._watchers if watcher.target.kind is Kind.APPLICATION]

    def object_path(self, kind: Kind, namespace: str, name: str) -> str:
        """Return the escaped API path of an object that the store holds."""
        for watcher in self._watchers:
            if watcher.target.kind is kind and watcher.resource and (namespace, name) in watcher.keys:
                return watcher.resource.path(namespace, name)
        raise SourceUnavailable(
            f"Plane {self._context.name}: locating {kind.value.kind} {namespace}/{name}: no watched API group holds it"
        )

    async def wait_until_visible(self, group: str, kind: str, namespace: str, name: str, timeout: float = 5) -> None:
        """Wait until the store shows the object, or its absence, as of this call. On failure its feed turns STALE."""
        await asyncio.gather(
            *(
                watcher.catch_up((namespace, name), timeout)
                for watcher in self._watchers
                if (watcher.target.group, watcher.target.kind.value.kind) == (group, kind)
                and watcher.target.covers(namespace, name)
            )
        )

    async def _probe(self) -> None:
        """Check regularly that the server answers, since a quiet watch and a lost one look the same."""
        context = self._context
        while True:
            await asyncio.sleep(context.options.probe_interval)
            if not any(watcher.is_watching for watcher in self._watchers):
                continue
            try:
                reply = await context.client.request("GET", "/version", timeout=context.options.answer_timeout)
                if reply.status >= 500:
                    raise ApiStatusError(f"Plane {context.name}: GET /version", reply)
            except SourceUnavailable as error:
                for watcher in self._watchers:
                    watcher.interrupt(str(error))


class ClusterHandle(NamedTuple):
    client: Client
    source: ClusterSource


def _targets(options: WatchOptions) -> Iterator[tuple[str, WatchTarget]]:
    """Yield all that is to be watched, each with the scope that names its feed."""
    argocd_namespace, groups = options.argocd_namespace, dict.fromkeys(options.argocd_groups)
    for kind in Kind:
        if kind is Kind.CONFIG_MAP:
            for name in dict.fromkeys(options.config_maps.all()):
                yield name, WatchTarget(kind, "", argocd_namespace, name)
        elif kind is Kind.SECRET:
            for prefix in map(key_prefix, groups):
                selector = f"{prefix}/{SECRET_TYPE_LABEL} in (cluster,repository,repo-creds)"
                yield prefix, WatchTarget(kind, "", argocd_namespace, label_selector=selector)
        else:
            for group in kind.value.groups or groups:
                if kind is Kind.PROJECT:
                    yield f"{group}/{argocd_namespace}", WatchTarget(kind, group, argocd_namespace)
                elif options.namespaces and not _is_cluster_scoped(kind, group):
                    for namespace in dict.fromkeys(options.namespaces):
                        yield f"{group}/{namespace}", WatchTarget(kind, group, namespace)
                else:
                    yield group, WatchTarget(kind, group)


def _is_cluster_scoped(kind: Kind, group: str) -> bool:
    return kind.value.family == "palette" and group != kind.value.groups[0]
