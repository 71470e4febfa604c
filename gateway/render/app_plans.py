"""Has each of an app's sources planned by its tool."""

from msgspec.structs import replace

from gateway.model.argocd_settings import EXCLUDED_KINDS, PACKAGE_WITHOUT_HELM, Answer
from gateway.model.unsupported import Unsupported
from gateway.render.batch_files import BatchFileReader
from gateway.render.helm.tool import plan_source as plan_helm_source
from gateway.render.inputs.collector import Collector
from gateway.render.lfs import lfs_reasons
from gateway.render.manifests.plans import Plans, SourcePlan
from gateway.render.request import RenderRequest, no_revision_reason
from gateway.render.source_types import NoRevision, SourceType, known_type, read_source_folder
from gateway.render.tools import TOOLS, Tool
from gateway.render.unsupported import doubts_about
from gateway.render.variables import uses_project_name
from gateway.sources.git import InSubmodule


def plan_manifests(reader: BatchFileReader, request: RenderRequest) -> Plans:
    positions = [index for index, pinned in enumerate(request.sources) if pinned.source.renders]
    plans = reader.map_prefetching(lambda position: _plan_source(reader, request, position), positions)
    return Plans(tuple(plans), request.destination_namespace)


def _plan_source(reader: BatchFileReader, request: RenderRequest, position: int) -> SourcePlan:
    collector = Collector(reader)
    plan = _plan_by_tool(collector, request, position)
    return plan._replace(unpinned_part=collector.reasons[0]) if collector.reasons else plan


def _plan_by_tool(collector: Collector, request: RenderRequest, position: int) -> SourcePlan:
    reader, pinned = collector.reader, request.sources[position]
    source = pinned.source
    subject = f"{source.path or source.chart or '.'} in {source.repo_url}"
    known = known_type(source, request.source_types[position] if request.source_types else None)
    if known and TOOLS[known].plan is None:
        return _left_out(subject, TOOLS[known])
    # What Argo CD applies for a hydrated app is its hydrated source, so the dry one is not read.
    narrowed = replace(request, position=position, hydrator=None, source_types=())
    try:
        if not pinned.revision:
            raise NoRevision
        if source.chart and SourceType.HELM.value in request.scope.installation.disabled_tools:
            return SourcePlan(subject, reasons=(Unsupported.of(PACKAGE_WITHOUT_HELM).reason,))
        if not source.is_git:
            doubts = doubts_about(Answer.MANIFESTS, request, source, SourceType.HELM.value)
            return _with_doubts(reader, request, plan_helm_source(collector, narrowed, subject), doubts)
        folder = read_source_folder(reader, request, pinned)
        tool = TOOLS[folder.type]
        if tool.plan is None:
            return _left_out(subject, tool)
        doubts = doubts_about(Answer.MANIFESTS, request, source, folder.type.value, folder.settings)
        plan = tool.plan(collector, narrowed, folder)._replace(uses_project_name=uses_project_name(folder.settings))
        return _with_doubts(reader, request, plan, doubts)
    except NoRevision:
        return SourcePlan(subject, reasons=(no_revision_reason(request, pinned),))
    except InSubmodule as error:
        return SourcePlan(subject, reasons=(str(error),))


def _with_doubts(reader: BatchFileReader, request: RenderRequest, plan: SourcePlan, doubts: list[str]) -> SourcePlan:
    """Add what unsupported settings do to a plan. If Argo CD may render it otherwise, it is partial."""
    doubts = [*doubts, *(lfs_reasons(reader, plan.build) if plan.build else ())]
    excluded = [Unsupported.of(EXCLUDED_KINDS).reason] if request.has_excluded_objects else []
    if not doubts and not excluded:
        return plan
    return plan._replace(reasons=(*doubts, *plan.reasons, *excluded), is_partial=plan.is_partial or bool(doubts))


def _left_out(subject: str, tool: Tool) -> SourcePlan:
    return SourcePlan(subject, reasons=(f"the objects of {subject} are left out: {tool.name} renders it",))
