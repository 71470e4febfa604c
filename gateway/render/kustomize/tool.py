"""Kustomize as a tool: a source reads its graph of kustomizations, and the program builds a copy of that."""

from dataclasses import dataclass, replace
from functools import partial

from gateway.errors import InvalidSourceData
from gateway.formats.yaml import read_documents
from gateway.render.inputs.collector import Collector
from gateway.render.inputs.records import BaseUse
from gateway.render.kustomize.graph import read_graph
from gateway.render.kustomize.options import parse_build_options
from gateway.render.kustomize.overrides import apply_overrides, read_settings
from gateway.render.kustomize.program import INSTALL_ADVICE, Kustomize
from gateway.render.kustomize.scratch_copy import ScratchCopy, lay_out, with_repository_paths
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


def add_inputs(collector: Collector, request: RenderRequest, source: SourceFolder) -> None:
    read_graph(collector, source, request.scope)


def plan(collector: Collector, request: RenderRequest, source: SourceFolder) -> SourcePlan:
    subject = source.describe()
    graph = read_graph(collector, source, request.scope)
    if graph.errors:
        raise InvalidSourceData(graph.errors[0])
    options = parse_build_options(request.scope.build_options)
    reasons = [*collector.reasons, *(f"kustomize's build option {name} is not applied" for name in options.unknown)]
    expand = partial(expand_variables, request, source.pinned.source, source.pinned.revision)
    try:
        settings = read_settings(source.settings)
        collector.reader.charge_cpu(200 * len(graph.kustomizations))
        copy, files = lay_out(graph, lambda content: apply_overrides(content, settings, expand))
    except InvalidSourceData as error:
        raise InvalidSourceData(f"{subject}: {error}") from None
    for path in copy.written.keys() & files.keys():
        reasons.append(f"{files[path].location.describe()} is both configuration and data, so it may differ")
    if collector.remote_bases and graph.kustomizations[graph.root].content.get("buildmetadata"):
        reasons.append(f"the buildMetadata annotations of {subject} do not name its remote bases")
    if copy.may_show_escaped_names(files):
        reasons.append(f"the names of some files of {subject} may be spelled otherwise in its objects")
    job = _KustomizeJob(copy, options.flags, settings.version)
    base_urls = sorted({tree.repo_url for tree in collector.remote_bases})
    return SourcePlan(
        subject,
        Build.of(request, source.tree.remote, job, files) if graph.buildable else None,
        tuple(reasons),
        remote_bases=tuple(BaseUse(source.pinned.source, url) for url in base_urls),
        may_change=collector.may_change,
    )


@dataclass(frozen=True)
class _KustomizeJob:
    copy: ScratchCopy
    flags: tuple[str, ...]
    version: str | None  # of kustomize, if the app asks for one

    def render(self, contents: dict[str, bytes], renderers: Renderers, masker: Masker, budget: Budget) -> Manifests:
        program, copy = renderers.kustomize, self.copy
        if program is None:
            return Manifests(reasons=(f"the gateway cannot render Kustomize: {INSTALL_ADVICE}",))
        files = contents | copy.written
        try:
            output = program.build(copy.root, files, copy.symlinks, self.flags, budget)
        except InvalidSourceData as error:
            secrets = secrets_in(written_values(copy, contents, budget), masker, budget)
            raise InvalidSourceData(secrets.mask(with_repository_paths(str(error)))) from None
        given = written_values(copy, contents, budget) if can_copy_values(files.values()) else None
        budget.start_over()  # The output has the same values again.
        documents = [each.value for each in read_documents(output, "kustomize's output", budget)]
        return replace(manifests_of(documents, masker, budget, given), reasons=self._version_reasons(program))

    def _version_reasons(self, program: Kustomize) -> tuple[str, ...]:
        if not self.version or self.version.removeprefix("v") == program.version:
            return ()
        ours = program.version or "another"
        return (f"the app asks for kustomize {self.version[:50]}, and the gateway has {ours}",)
