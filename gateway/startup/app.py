"""Builds a running gateway from the settings and the planes."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from gateway.access.policy import Policies
from gateway.app_sets.evaluator import AppSetEvaluator
from gateway.delivery.analyzer import DeployAnalyzer
from gateway.delivery.records import Rules
from gateway.errors import StartupError
from gateway.fleet.store import Fleet
from gateway.graph.context import Services
from gateway.graph.engine import Engine
from gateway.graph.live_loaders import LiveSources
from gateway.joins.joins import Joins
from gateway.joins.proposals import ProposalJoins
from gateway.joins.readers import Readers
from gateway.ledger.tail import LedgerTail
from gateway.render.helm.program import Helms
from gateway.render.helm.versions import HelmVersion
from gateway.render.kustomize.program import Kustomize
from gateway.render.manifests.slots import RenderSlots
from gateway.render.reader import RenderReader
from gateway.render.renderers import Renderers
from gateway.runtime.tasks import BackgroundTasks
from gateway.search.index import SearchIndex
from gateway.search.index_updater import IndexUpdater
from gateway.settings import Settings
from gateway.sources.charts.store import ChartStore
from gateway.sources.git import DEFAULT_ALLOW, GitOptions
from gateway.sources.git.store import GitStore
from gateway.sources.kubernetes.source import ClusterHandle
from gateway.sources.palette_api import PaletteApi, PaletteOptions
from gateway.startup.argocd import open_argocd_apis
from gateway.startup.expansion import Expansion
from gateway.startup.ledger import make_ledger
from gateway.startup.plane_info import start_polling
from gateway.startup.planes import Planes
from gateway.subscriptions.change_feed import ChangeFeed
from gateway.writes.service import WriteOptions, WriteService

_ANALYZER_CACHE_BYTES = 4 * 2**20
_HELM_VERSIONS: dict[str, HelmVersion] = {"3": 3, "4": 4}


@dataclass(frozen=True)
class Gateway:
    """Everything that is needed to run operations, with or without an HTTP server."""

    settings: Settings
    services: Services
    engine: Engine
    clusters: dict[str, ClusterHandle]  # in the order given
    renderers: Renderers
    readers: Readers

    @property
    def fleet(self) -> Fleet:
        return self.services.fleet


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


async def _open_readers(stack: AsyncExitStack, settings: Settings, planes: Planes, renderers: Renderers) -> Readers:
    masker, mirrors = planes.masker, planes.mirrors
    git_options = GitOptions(
        allow=settings.git_allow or (DEFAULT_ALLOW if settings.reads_cluster else ()),
        mirrors=mirrors | {url: Path(folder).expanduser() for url, folder in settings.pairs("git_mirror").items()},
        checkouts=planes.checkouts,
        cache_dir=settings.git_cache_dir,
        max_disk_bytes=settings.git_disk_bytes,
        max_memory_bytes=settings.git_memory_bytes,
        poll_seconds=settings.git_poll_seconds,
        timeout_seconds=settings.git_timeout_seconds,
        # A query that gives up on a remote must have time left for its other apps.
        wait_seconds=settings.max_operation_seconds * 2 / 3,
        silence_seconds=settings.max_operation_seconds / 4,
    )
    git = await stack.enter_async_context(GitStore(git_options, planes.tasks))
    charts = await stack.enter_async_context(ChartStore(git_options, settings.chart_memory_bytes))
    palette = None
    if settings.palette_url:
        palette = await stack.enter_async_context(PaletteApi(_palette_options(settings, settings.palette_url)))
    new_globbing = {"auto": None, "old": False, "new": True}[settings.git_file_globbing]
    app_sets = AppSetEvaluator(
        git, masker.mask, new_globbing=new_globbing, hide_other_teams_rows=settings.authenticates
    )
    helm_version = renderers.helms.chosen_version
    render = RenderReader(git, masker, settings.values_memory_bytes, helm_version, charts, renderers)
    stack.push_async_callback(render.close)
    readers = Readers(git, charts, app_sets, render, masker, palette)
    planes.fleet.listeners.append(readers.records_changed)
    return readers


async def _with_small_caches(stack: AsyncExitStack, readers: Readers, renderers: Renderers) -> Readers:
    """Give the analyzer small caches of its own. It reads each old commit once, and would evict what queries use."""
    git = await stack.enter_async_context(readers.git.with_own_cache(_ANALYZER_CACHE_BYTES))
    helm_version = renderers.helms.chosen_version
    render = RenderReader(git, readers.masker, 2 * _ANALYZER_CACHE_BYTES, helm_version, readers.charts, renderers)
    stack.push_async_callback(render.close)
    return replace(readers, git=git, render=render)


async def _for_previews(stack: AsyncExitStack, settings: Settings, readers: Readers, renderers: Renderers) -> Readers:
    """Give previews caches and renderers of their own, so that they neither evict nor hold up what queries use."""
    git_bytes = settings.preview_memory_bytes // 8
    git = await stack.enter_async_context(readers.git.with_own_cache(git_bytes, reads_proposals=True))
    renderers = replace(renderers, slots=RenderSlots(settings.render_concurrency))
    memory_bytes, helm_version = settings.preview_memory_bytes - git_bytes, renderers.helms.chosen_version
    render = RenderReader(git, readers.masker, memory_bytes, helm_version, readers.charts, renderers, readers.render)
    stack.push_async_callback(render.close)
    return replace(readers, git=git, render=render, app_sets=readers.app_sets.reading_from(git))


async def _expand_files(
    tasks: BackgroundTasks, settings: Settings, fleet: Fleet, readers: Readers, *, serves: bool
) -> None:
    (plane,) = fleet.planes.values()
    expansion = Expansion(fleet, plane, partial(ProposalJoins, readers), shows_reasons=not settings.authenticates)
    readers.git.on_heads_moved(expansion.heads_moved.set)
    await expansion.expand()
    if serves:
        tasks.start("expanding the files", expansion.follow_heads())


def _write_options(settings: Settings) -> WriteOptions:
    disabled_reason = None if settings.allow_writes else WriteOptions.refused_because
    if not settings.reads_cluster:
        disabled_reason = "--files and --demo have no cluster to write to"
    return WriteOptions(disabled_reason, settings.argocd_group, settings.apply_kind, settings.refresh_needs)


@asynccontextmanager
async def open_gateway(settings: Settings, planes: Planes, *, serves: bool = False) -> AsyncIterator[Gateway]:
    async with AsyncExitStack() as stack:
        fleet, clusters = planes.fleet, planes.clusters
        live = LiveSources(await open_argocd_apis(stack, settings, fleet.planes, planes.masker))
        helms = Helms.find(_HELM_VERSIONS.get(settings.helm_version))
        renderers = Renderers(Kustomize.find(), RenderSlots(settings.render_concurrency), helms)
        readers = await _open_readers(stack, settings, planes, renderers)
        open_joins = partial(Joins, readers)
        tasks = await stack.enter_async_context(BackgroundTasks(planes.tasks))
        start_polling(tasks, settings, planes, live.apis, serves=serves)
        if settings.expand:
            await _expand_files(tasks, settings, fleet, readers, serves=serves)
        search_index = SearchIndex()
        tasks.start("updating the search index", IndexUpdater(search_index, fleet, open_joins).run())
        change_feed = ChangeFeed(fleet, open_joins, tasks)
        readers.git.on_heads_moved(change_feed.sources_changed)
        tasks.start("rechecking subscriptions", change_feed.run())
        writes = WriteService(clusters, _write_options(settings))
        stack.push_async_callback(writes.drain)
        policies = Policies(
            kubernetes_default_role=settings.kubernetes_default_role, strict_values=settings.strict_values
        )
        analyzer_readers = await _with_small_caches(stack, readers, renderers)
        ledger = await stack.enter_async_context(make_ledger(settings, planes, serves=serves))
        analyzer = DeployAnalyzer(
            ledger, fleet, partial(Joins, analyzer_readers), Rules(settings.settle_seconds, settings.undo_seconds)
        )
        open_proposal_joins = partial(ProposalJoins, await _for_previews(stack, settings, readers, renderers))
        services = Services(
            fleet,
            open_joins,
            search_index,
            live,
            ledger,
            LedgerTail(ledger),
            analyzer,
            change_feed,
            policies,
            writes,
            settings,
            tasks.pacer,
            open_proposal_joins,
            planes.file_roots,
        )
        engine = Engine(services)
        analyzer.start()
        yield Gateway(settings, services, engine, clusters, renderers, readers)
