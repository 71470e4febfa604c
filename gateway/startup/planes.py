"""Starts filling the fleet from clusters or files."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from gateway.demo import write_demo
from gateway.fleet.plane import PlaneOptions
from gateway.fleet.store import Fleet
from gateway.ledger.observations import Observation
from gateway.model.kinds import ConfigMapNames
from gateway.settings import Settings
from gateway.sources.files import load_files
from gateway.sources.kubernetes.client import Client, choose_clusters
from gateway.sources.kubernetes.source import ClusterHandle, ClusterSource, WatchOptions


@dataclass(frozen=True)
class Planes:
    fleet: Fleet
    clusters: dict[str, ClusterHandle]  # in the order given
    mirrors: dict[str, Path]  # the demo's local repositories, by the URL that each stands for
    past: Callable[[], list[Observation]] | None = None  # what led up to the demo's present state


def run_until_exit(stack: AsyncExitStack, job: Coroutine[Any, Any, None]) -> None:
    task = asyncio.create_task(job)
    stack.push_async_callback(asyncio.wait, [task])
    stack.callback(task.cancel)


async def _watch_clusters(stack: AsyncExitStack, settings: Settings, fleet: Fleet) -> dict[str, ClusterHandle]:
    names = ConfigMapNames(policy=(settings.rbac_config_map,))
    watch = WatchOptions(
        namespaces=settings.namespace,
        argocd_namespace=settings.argocd_namespace,
        argocd_groups=settings.argocd_group,
        config_maps=names,
        read_secrets=settings.read_secrets,
    )
    clusters = {}
    for choice in choose_clusters(settings.kubeconfig, settings.context, settings.plane_name):
        client = await stack.enter_async_context(Client(choice))
        options = PlaneOptions(settings.argocd_namespace, names, application_namespaces=settings.application_namespace)
        plane = fleet.add_plane(choice.name, options)
        clusters[choice.name] = ClusterHandle(client, ClusterSource(client, plane, watch))
        run_until_exit(stack, clusters[choice.name].source.run())
    return clusters


def _read_files(stack: AsyncExitStack, settings: Settings, fleet: Fleet) -> Planes:
    paths = [Path(path).expanduser() for path in settings.files]
    demo = None
    if settings.demo:
        demo = write_demo(Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gateway-demo-"))))
        paths = demo.manifests
    names = ConfigMapNames(policy=(settings.rbac_config_map,))
    options = PlaneOptions(
        settings.argocd_namespace, names, in_cluster=False, application_namespaces=settings.application_namespace
    )
    plane = fleet.add_plane(settings.plane_name or ("demo" if settings.demo else "files"), options)
    load_files(
        paths,
        plane,
        exclude=settings.files_exclude,
        argocd_groups=settings.argocd_group,
        argocd_namespace=settings.argocd_namespace,
        config_maps=names,
        names_files=not settings.authenticates,
    )
    return Planes(fleet, {}, demo.mirrors, partial(demo.past, plane.name)) if demo else Planes(fleet, {}, {})


@asynccontextmanager
async def open_planes(settings: Settings) -> AsyncIterator[Planes]:
    """Open the sources that the settings name. Files are loaded when this yields, but clusters are still listing."""
    async with AsyncExitStack() as stack:
        fleet = Fleet()
        if settings.reads_cluster:
            yield Planes(fleet, await _watch_clusters(stack, settings, fleet), {})
        else:
            yield _read_files(stack, settings, fleet)
