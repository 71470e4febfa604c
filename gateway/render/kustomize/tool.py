"""Kustomize as a tool: a source reads its graph of kustomizations, and the program builds a copy of that."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from gateway.errors import InvalidSourceData
from gateway.formats.semver import in_range
from gateway.formats.yaml import read_documents
from gateway.render.helm.job import HelmOutput
from gateway.render.inputs.collector import Collector
from gateway.render.inputs.records import BaseUse
from gateway.render.kustomize.charts import ChartJob, ChartPlanner
from gateway.render.kustomize.graph import read_graph
from gateway.render.kustomize.options import parse_build_options
from gateway.render.kustomize.overrides import apply_overrides, read_settings
from gateway.render.kustomize.program import INSTALL_ADVICE, Kustomize
from gateway.render.kustomize.scratch_copy import ScratchCopy, chart_resource, lay_out, with_repository_paths
from gateway.render.kustomize.written_values import can_copy_values, written_values
from gateway.render.manifests.objects import manifests_of, secrets_in
from gateway.render.manifests.plans import Build, SourcePlan
from gateway.render.manifests.records import Manifests
from gateway.render.renderers import Renderers
from gateway.render.request import RenderRequest
from gateway.render.source_types import SourceFolder
from gateway.render.variables import expand_variables
from gateway.runtime.budget import Budget
from gateway.values.masking import Masker

_CHARTS_FOLDER = "charts/"  # among a build's files; these are for Helm, and are no part of kustomize's copy
_MARKS_HELM_OBJECTS = ">=5.8.1"
_ADDS_A_LABEL = "--enable-managedby-label"  # The other options decide only the objects' order, or whether it builds.


def add_inputs(collector: Collector, request: RenderRequest, source: SourceFolder) -> None:
    graph = read_graph(collector, source, request)
    for folder, kustomization in graph.kustomizations.items():
        if kustomization.content.get("helmcharts"):
            collector.reasons.append(f"{folder.describe()} has helmCharts, whose dependencies are not followed")


def plan(collector: Collector, request: RenderRequest, source: SourceFolder) -> SourcePlan:
    subject = source.describe()
    graph = read_graph(collector, source, request)
    if graph.errors:
        raise InvalidSourceData(graph.errors[0])
    options = parse_build_options(request.scope.build_options)
    expand = partial(expand_variables, request, source.pinned.source, source.pinned.revision)
    try:
        settings = read_settings(source.settings)
        collector.reader.charge_cpu(200 * len(graph.kustomizations))
        planned = ChartPlanner(collector, request, graph, settings, options).plan()
        charts = [chart for chart in planned if chart]
        chart_users = [chart.kustomization for chart in charts]
        copy, files = lay_out(graph, lambda content: apply_overrides(content, settings, expand), chart_users)
    except InvalidSourceData as error:
        raise InvalidSourceData(f"{subject}: {error}") from None
    not_applied = (*options.unknown, *(options.unknown_for_charts if charts else ()))
    reasons = [*collector.reasons, *(option.reason for option in not_applied)]
    for path in copy.written.keys() & files.keys():
        reasons.append(f"{files[path].location.describe()} is both configuration and data, so it may differ")
    if collector.remote_bases and graph.kustomizations[graph.root].content.get("buildmetadata"):
        reasons.append(f"the buildMetadata annotations of {subject} do not name its remote bases")
    if copy.may_show_escaped_names(files):
        reasons.append(f"the names of some files of {subject} may be spelled otherwise in its objects")
    for index, chart in enumerate(charts):
        files |= {f"{_CHARTS_FOLDER}{index}/{name}": file for name, file in chart.files.items()}
    job = _KustomizeJob(copy, options.flags, settings.version, tuple(chart.job for chart in charts))
    base_urls = sorted({tree.repo_url for tree in collector.remote_bases})
    return SourcePlan(
        subject,
        Build.of(request, source.tree.remote, job, files) if graph.buildable else None,
        tuple(reasons),
        remote_bases=tuple(BaseUse(source.pinned.source, url) for url in base_urls),
        may_change=collector.may_change,
        is_partial=bool(collector.reasons),
    )


@dataclass(frozen=True)
class _KustomizeJob:
    copy: ScratchCopy
    flags: tuple[str, ...]
    version: str | None  # of kustomize, if the app asks for one
    charts: tuple[ChartJob, ...]

    def render(self, contents: dict[str, bytes], renderers: Renderers, masker: Masker, budget: Budget) -> Manifests:
        program, copy = renderers.kustomize, self.copy
        if program is None:
            return Manifests(reasons=(f"the gateway cannot render Kustomize: {INSTALL_ADVICE}",))
        charts = self._render_charts(contents, renderers, masker, budget)
        chart_reasons = tuple(reason for chart in charts for reason in chart.reasons)
        if any(chart.documents is None for chart in charts):
            return Manifests(reasons=chart_reasons)
        own = {name: content for name, content in contents.items() if not name.startswith(_CHARTS_FOLDER)}
        resources = (chart_resource(chart.documents or []) for chart in charts)
        files = own | copy.written | dict(zip(copy.chart_outputs, resources, strict=True))
        plain = (text for chart in charts for text in chart.plain_texts)

        def given_values() -> list[Any]:
            return [*written_values(copy, own, budget), *(value for chart in charts for value in chart.given)]

        try:
            output = program.build(copy.root, files, copy.symlinks, self.flags, budget)
        except InvalidSourceData as error:
            secrets = secrets_in(given_values(), masker, budget, plain)
            raise InvalidSourceData(secrets.mask(with_repository_paths(str(error)))) from None
        given = given_values() if charts or can_copy_values(files.values()) else None
        budget.start_over()  # The output has the same values again.
        documents = [each.value for each in read_documents(output, "kustomize's output", budget)]
        manifests = manifests_of(documents, masker, budget, given, plain)
        from_today = [each for chart in charts for each in chart.from_cluster]
        if any(flag.startswith(_ADDS_A_LABEL) for flag in self.flags):
            from_today.append("the build options")
        reasons = (*chart_reasons, *self._version_reasons(program))
        return replace(manifests, reasons=reasons, taken_from_today=tuple(from_today))

    def _render_charts(
        self, contents: dict[str, bytes], renderers: Renderers, masker: Masker, budget: Budget
    ) -> list[HelmOutput]:
        outputs = []
        for index, chart in enumerate(self.charts):
            folder = f"{_CHARTS_FOLDER}{index}/"
            own = {name.removeprefix(folder): content for name, content in contents.items() if name.startswith(folder)}
            outputs.append(chart.run(own, renderers, masker, budget))
        return outputs

    def _version_reasons(self, program: Kustomize) -> tuple[str, ...]:
        if self.version and self.version.removeprefix("v") != program.version:
            ours = program.version or "another"
            return (f"the app asks for kustomize {self.version[:50]}, and the gateway has {ours}",)
        if self.charts and not (program.version and in_range(_MARKS_HELM_OBJECTS, program.version)):
            return (f"helmCharts need kustomize {_MARKS_HELM_OBJECTS}, or their objects may get another namespace",)
        return ()
