"""Wiring: from settings to a running gateway."""

import asyncio
import gc
import socket
import tempfile
from collections.abc import AsyncIterator, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gateway.access.authentication import Authenticator
from gateway.access.policy import Policies
from gateway.demo import write_demo
from gateway.fleet.changes import ChangeFeed
from gateway.fleet.lookups import Upstreams
from gateway.fleet.plane import PlaneOptions
from gateway.fleet.store import Fleet
from gateway.graph.context import Services
from gateway.graph.engine import Engine
from gateway.http.admission import Admission
from gateway.http.browsers import is_loopback
from gateway.http.routes import make_application
from gateway.http.server import Server, allow_open_files, listen
from gateway.http.telemetry import Tracer
from gateway.model.errors import StartupError
from gateway.model.kinds import ConfigMapNames
from gateway.settings import Settings
from gateway.sources.files import load_files
from gateway.sources.git import DEFAULT_ALLOW, GitOptions, GitStore
from gateway.sources.kubernetes.client import Client, choose_clusters
from gateway.sources.kubernetes.source import ClusterSource, WatchOptions
from gateway.sources.palette_api import PaletteApi, PaletteOptions
from gateway.values.app_sets import AppSetEvaluator
from gateway.values.helm import ValuesReader
from gateway.values.masking import Masker
from gateway.writes.desk import Cluster, WriteDesk, WriteOptions


@dataclass(frozen=True)
class Gateway:
    settings: Settings
    services: Services
    engine: Engine
    clusters: dict[str, Cluster]  # in the order given

    @property
    def fleet(self) -> Fleet:
        return self.services.fleet

    async def settle(self) -> None:
        """Wait until every plane has loaded or failed."""
        while not self.fleet.settled:
            await asyncio.sleep(0.02)


def _run_until_exit(stack: AsyncExitStack, job: Coroutine[Any, Any, None]) -> None:
    task = asyncio.create_task(job)
    stack.push_async_callback(asyncio.wait, [task])
    stack.callback(task.cancel)


async def _watch_clusters(stack: AsyncExitStack, settings: Settings, fleet: Fleet) -> dict[str, Cluster]:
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
        plane = fleet.add_plane(choice.name, PlaneOptions(settings.argocd_namespace, names))
        clusters[choice.name] = Cluster(client, ClusterSource(client, plane, watch))
        _run_until_exit(stack, clusters[choice.name].source.run())
    return clusters


def _read_files(stack: AsyncExitStack, settings: Settings, fleet: Fleet) -> dict[str, Path]:
    """Returns the mirrors that the files need."""
    paths = [Path(path).expanduser() for path in settings.files]
    mirrors: dict[str, Path] = {}
    if settings.demo:
        paths, mirrors = write_demo(Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gateway-demo-"))))
    names = ConfigMapNames(policy=(settings.rbac_config_map,))
    options = PlaneOptions(settings.argocd_namespace, names, in_cluster=False)
    plane = fleet.add_plane(settings.plane_name or ("demo" if settings.demo else "files"), options)
    load_files(
        paths, plane, argocd_groups=settings.argocd_group, argocd_namespace=settings.argocd_namespace, config_maps=names
    )
    return mirrors


def _palette_options(settings: Settings, url: str) -> PaletteOptions:
    key = settings.palette_key.get_secret_value() if settings.palette_key else ""
    try:
        key = settings.palette_key_file.read_text("utf-8-sig") if settings.palette_key_file else key
    except (OSError, UnicodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "not UTF-8 text"
        raise StartupError(f"--palette-key-file: cannot read {settings.palette_key_file}: {cause}") from None
    return PaletteOptions(
        url,
        key.strip(),
        settings.pairs("palette_project"),
        cache_seconds=settings.palette_cache_seconds,
        requests_per_second=settings.palette_requests_per_second,
    )


async def _open_upstreams(stack: AsyncExitStack, settings: Settings, mirrors: dict[str, Path]) -> Upstreams:
    try:
        masker = Masker(settings.secret_key_pattern, settings.reference_key_pattern)
    except ValueError as error:
        raise StartupError(f"--secret-key-pattern or --reference-key-pattern: {error}") from None
    git_options = GitOptions(
        allow=settings.git_allow or (DEFAULT_ALLOW if settings.reads_cluster else ()),
        mirrors=mirrors | {url: Path(folder).expanduser() for url, folder in settings.pairs("git_mirror").items()},
        cache_dir=settings.git_cache_dir,
        max_disk_bytes=settings.git_disk_bytes,
        max_memory_bytes=settings.git_memory_bytes,
        poll_seconds=settings.git_poll_seconds,
        timeout_seconds=settings.git_timeout_seconds,
    )
    git = await stack.enter_async_context(GitStore(git_options))
    palette = None
    if settings.palette_url:
        palette = await stack.enter_async_context(PaletteApi(_palette_options(settings, settings.palette_url)))
    new_globbing = {"auto": None, "old": False, "new": True}[settings.git_file_globbing]
    app_sets = AppSetEvaluator(git, masker.mask, new_globbing=new_globbing, discreet=settings.authenticates)
    return Upstreams(git, app_sets, ValuesReader(git, masker, settings.values_memory_bytes), palette)


def _write_options(settings: Settings) -> WriteOptions:
    refusal = None if settings.allow_writes else WriteOptions.refused_because
    if not settings.reads_cluster:
        refusal = "--files and --demo have no cluster to write to"
    return WriteOptions(refusal, settings.argocd_group, settings.apply_kind, settings.refresh_needs)


@asynccontextmanager
async def open_gateway(settings: Settings) -> AsyncIterator[Gateway]:
    """Clusters are still loading when this yields."""
    async with AsyncExitStack() as stack:
        fleet = Fleet()
        mirrors = {} if settings.reads_cluster else _read_files(stack, settings, fleet)
        upstreams = await _open_upstreams(stack, settings, mirrors)
        changes = ChangeFeed(fleet, upstreams)
        _run_until_exit(stack, changes.run())
        clusters = await _watch_clusters(stack, settings, fleet) if settings.reads_cluster else {}
        writes = WriteDesk(clusters, _write_options(settings))
        stack.push_async_callback(writes.finish)
        services = Services(fleet, upstreams, changes, Policies(), writes, settings)
        yield Gateway(settings, services, Engine(services), clusters)


def _open_tracer(stack: AsyncExitStack) -> Tracer:
    try:
        from gateway.http.tracing import exporting
    except ImportError:
        raise StartupError("--otel needs OpenTelemetry: install the gateway with its `otel` extra") from None
    return stack.enter_context(exporting())


@dataclass(frozen=True)
class Serving:
    gateway: Gateway
    server: Server
    socket: socket.socket

    @property
    def url(self) -> str:
        host, port = self.socket.getsockname()[:2]
        return f"http://{f'[{host}]' if ':' in host else host}:{port}"

    async def run(self) -> None:
        await self.server.serve([self.socket])


@asynccontextmanager
async def open_server(settings: Settings) -> AsyncIterator[Serving]:
    on_loopback = is_loopback(settings.host)
    if not (on_loopback or settings.authenticates or settings.no_auth):
        raise StartupError(
            f"--host {settings.host} is open to others: choose who may call, "
            "with --oidc-issuer and --oidc-audience, --kubernetes-auth or --no-auth"
        )
    async with AsyncExitStack() as stack:
        listener = stack.enter_context(listen(settings.host, settings.port))
        gateway = await stack.enter_async_context(open_gateway(settings))
        authenticator = None
        if settings.authenticates:
            authenticator = Authenticator(
                oidc_issuer=settings.oidc_issuer,
                oidc_audiences=settings.oidc_audience,
                token_reviewer=next(iter(gateway.clusters.values())).client if settings.kubernetes_auth else None,
                kubernetes_audiences=settings.kubernetes_audience,
            )
            await stack.enter_async_context(authenticator)
        admission = Admission(gateway.engine, authenticator, settings)
        tracer = _open_tracer(stack) if settings.otel else None
        application = make_application(gateway.fleet, admission, on_loopback=on_loopback, tracer=tracer)
        yield Serving(gateway, Server(application, admission, settings.shutdown_delay_seconds), listener)


def tune_process(settings: Settings) -> None:
    allow_open_files(settings.max_connections + 1_000)
    # A large reply makes 100,000 containers and no cycles. By default that would set off a hundred collections.
    gc.freeze()
    gc.set_threshold(50_000, 20, 20)
