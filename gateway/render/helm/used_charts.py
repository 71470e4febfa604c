"""Lists the charts that an app uses, with their dependencies. No value file is read."""

from collections.abc import Iterator

from msgspec.structs import replace

from gateway.errors import InvalidSourceData
from gateway.formats.semver import is_version
from gateway.model.metadata import Record
from gateway.render.batch_files import BatchFileReader
from gateway.render.helm.charts import chart_of
from gateway.render.helm.packages import shortest
from gateway.render.helm.results import ChartVersion
from gateway.render.helm.sources import HelmSource, dry_source_of, helm_sources
from gateway.render.request import RenderRequest
from gateway.render.source_types import NoRevision, SourceType, known_type, read_source_folder


class UsedChart(Record, frozen=True):
    name: str
    version: str | None
    dependency: bool
    floats: bool = False  # It, or a chart above it, is today's highest version in a range with no lock.


class UsedCharts(Record, frozen=True):
    charts: tuple[UsedChart, ...] = ()
    reason: str | None = None  # why there may be more
    has_kustomize: bool = False  # A kustomization can name charts too, which only its inputs show.
    lifetime: float | None = None  # the seconds for which an outage or a version range lets it be cached


def find_charts(reader: BatchFileReader, request: RenderRequest) -> UsedCharts:
    positions = [position for position, pinned in enumerate(request.sources) if pinned.source.renders]
    parts = reader.map_prefetching(lambda position: _of_source(reader, request, position), positions)
    found = UsedCharts(
        tuple(dict.fromkeys(chart for part in parts for chart in part.charts)),
        next((part.reason for part in parts if part.reason), None),
        any(part.has_kustomize for part in parts),
        shortest(*(part.lifetime for part in parts)),
    )
    return reader.memoize(("used charts", found), lambda: found)  # Apps of one chart share one record.


def _of_source(reader: BatchFileReader, request: RenderRequest, position: int) -> UsedCharts:
    source = request.sources[position].source
    subject = f"{source.chart or source.path or '.'} in {source.repo_url}"
    try:
        # Every version of Helm loads the same charts.
        if helm := next(helm_sources(reader, replace(request, position=position), 3), None):
            return _of_helm_source(reader, helm)
        tool = _tool(reader, request, position)
    except NoRevision:
        return UsedCharts(reason=f"{subject} is not read: {request.unresolved or 'it has no revision'}")
    except InvalidSourceData as error:
        return UsedCharts(reason=str(error))
    if tool is SourceType.PLUGIN:
        return UsedCharts(reason=f"a plugin renders {subject}, and may use any chart")
    if tool is not SourceType.DIRECTORY and not source.is_git:
        return UsedCharts(reason=f"{subject} is an artifact whose kustomization, if it has one, is not read")
    return UsedCharts(has_kustomize=tool is SourceType.KUSTOMIZE)


def _tool(reader: BatchFileReader, request: RenderRequest, position: int) -> SourceType | None:
    dry, _ = dry_source_of(reader, request, request.sources[position])
    # With a hydrator, the status gives the type of the hydrated manifests, not that of what they are made from.
    reported = request.source_types[position] if request.source_types and not request.hydrator else None
    known = known_type(dry.source, reported)
    return known if known or not dry.source.is_git else read_source_folder(reader, request, dry).type


def _of_helm_source(reader: BatchFileReader, helm: HelmSource) -> UsedCharts:
    loaded = chart_of(reader, helm, with_values=False)
    charts = []
    if loaded.version:
        charts = list(_flatten(loaded.version, is_dependency=False))
    elif helm.source.chart:  # The Application names a packaged chart even if its archive cannot be read.
        version = helm.revision if helm.revision and is_version(helm.revision) else None
        charts = [UsedChart(helm.source.chart.rpartition("/")[2], version, dependency=False)]
    reason = loaded.unread[0].reason.reason if loaded.unread else None
    return UsedCharts(tuple(charts), reason, lifetime=shortest(helm.package.lifetime, loaded.lifetime))


def _flatten(chart: ChartVersion, *, is_dependency: bool, floats: bool = False) -> Iterator[UsedChart]:
    floats = floats or chart.floats
    yield UsedChart(chart.name, chart.version or chart.pinned, is_dependency, floats)
    for dependency in chart.dependencies:
        yield from _flatten(dependency, is_dependency=True, floats=floats)
