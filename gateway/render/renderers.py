"""The programs that render apps, and the slots in which they take turns."""

from dataclasses import dataclass, field

from gateway.render.helm.program import Helms
from gateway.render.jsonnet.program import Jsonnet
from gateway.render.kustomize.program import Kustomize
from gateway.render.manifests.slots import RenderSlots


@dataclass(frozen=True)
class Renderers:
    """A program is None if it is not installed."""

    kustomize: Kustomize | None = None
    slots: RenderSlots = field(default_factory=RenderSlots)
    helms: Helms = field(default_factory=Helms)
    jsonnet: Jsonnet | None = field(default_factory=Jsonnet.find)
