"""The tools that render a source. Inputs and manifests choose between them by this table alone."""

from collections.abc import Callable
from typing import NamedTuple

from gateway.render.directory import tool as directory
from gateway.render.helm import tool as helm
from gateway.render.inputs.collector import Collector
from gateway.render.inputs.guessing import add_plugin_inputs
from gateway.render.kustomize import tool as kustomize
from gateway.render.manifests.plans import SourcePlan
from gateway.render.request import RenderRequest
from gateway.render.source_types import SourceFolder, SourceType


class Tool(NamedTuple):
    name: str  # for messages
    add_inputs: Callable[[Collector, RenderRequest, SourceFolder], None]
    plan: Callable[[Collector, RenderRequest, SourceFolder], SourcePlan] | None  # None if the gateway does not run it


TOOLS = {
    SourceType.HELM: Tool("Helm", helm.add_inputs, helm.plan),
    SourceType.KUSTOMIZE: Tool("Kustomize", kustomize.add_inputs, kustomize.plan),
    SourceType.DIRECTORY: Tool("a directory", directory.add_inputs, directory.plan),
    SourceType.PLUGIN: Tool("a plugin", add_plugin_inputs, None),
}
