"""Starts filling the fleet from clusters or files."""

import tempfile
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from gateway.demo import write_demo
from gateway.errors import StartupError
from gateway.fleet.naming import Naming
from gateway.fleet.plane import PlaneOptions
from gateway.fleet.store import Fleet
from gateway.ledger.observations import Observation
from gateway.model.kinds import ConfigMapNames
from gateway.model.palette import PaletteApp
from gateway.preview.previews import FileRoot
from gateway.runtime.tasks import BackgroundTasks
from gateway.settings import Settings
from gateway.sources.files import load_files
from gateway.sources.kubernetes.client import Client, choose_clusters
from gateway.sources.kubernetes.source import ClusterHandle, ClusterSource, WatchOptions
from gateway.values.masking import Masker


@dataclass(frozen=True)
class Planes:
    fleet: Fleet
    masker: Masker
    tasks: BackgroundTasks  # the parent of all others
    clusters: dict[str, ClusterHandle] = field(default_factory=dict)  # in the order given
    mirrors: dict[str, Path] = field(default_factory=dict)  # the demo's repositories, by the URL that each stands for
    past: Callable[[], list[Observation]] | None = None  # what led up to the demo's present state
    palette_past: Sequence[tuple[int, PaletteApp]] = ()
    checkouts: dict[str, Path] = field(default_factory=dict)  # the copy of the checkout that `preview` runs in, by URL
    file_roots: tuple[FileRoot, ...] = ()  # the `--files` that lie in that checkout


def _masker(settings: Settings) -> Masker:
    try:
        return Masker(settings.secret_key_pattern, settings.reference_key_pattern)
    except ValueError as error:
        raise StartupError(f"--secret-key-pattern or --reference-key-pattern: {error}") from None


async def _watch_clusters(stack: AsyncExitStack, settings: Settings, planes: Planes) -> Planes:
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
        plane = planes.fleet.add_plane(choice.name, options)
        clusters[choice.name] = ClusterHandle(client, ClusterSource(client, plane, watch))
    watches = await stack.enter_async_context(BackgroundTasks(planes.tasks))  # They end before their clients.
    for name, cluster in clusters.items():
        watches.start(f"watching the plane {name}", cluster.source.run())
    return replace(planes, clusters=clusters)


def _read_files(stack: AsyncExitStack, settings: Settings, planes: Planes) -> Planes:
    paths = [Path(path).expanduser() for path in settings.files]
    demo = None
    if settings.demo:
        demo = write_demo(Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gateway-demo-"))))
        paths = demo.manifests
    names = ConfigMapNames(policy=(settings.rbac_config_map,))
    options = PlaneOptions(
        settings.argocd_namespace, names, in_cluster=False, application_namespaces=settings.application_namespace
    )
    plane = planes.fleet.add_plane(settings.plane_name or ("demo" if settings.demo else "files"), options)
    load_files(
        paths,
        plane,
        exclude=settings.files_exclude,
        argocd_groups=settings.argocd_group,
        argocd_namespace=settings.argocd_namespace,
        config_maps=names,
        names_files=not settings.authenticates,
    )
    if demo is None:
        return planes
    past, palette_past = partial(demo.past, plane.name), demo.palette_past(plane.name)
    return replace(planes, mirrors=demo.mirrors, past=past, palette_past=palette_past)


@asynccontextmanager
async def open_planes(settings: Settings) -> AsyncIterator[Planes]:
    """Open the sources that the settings name. Files are loaded when this yields, but clusters are still listing."""
    async with AsyncExitStack() as stack:
        masker = _masker(settings)
        fleet = Fleet(Naming(masker, settings.service_key, settings.environment_key, settings.environment))
        planes = Planes(fleet, masker, await stack.enter_async_context(BackgroundTasks()))
        if settings.reads_cluster:
            yield await _watch_clusters(stack, settings, planes)
        else:
            yield _read_files(stack, settings, planes)
