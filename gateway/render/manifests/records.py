"""The objects that an app's sources render."""

from dataclasses import dataclass
from enum import Enum

from gateway.render.inputs.records import BaseUse, joined_reasons
from gateway.values.parsing import Values


class Renderer(Enum):
    GATEWAY = "gateway"
    ARGO_CD = "Argo CD"


@dataclass(frozen=True, eq=False, repr=False)
class Manifests:
    objects: tuple[Values, ...] = ()  # masked
    unmasked: tuple[Values, ...] = ()  # in the same order; for comparing only, never for a reply
    images: tuple[str, ...] = ()  # sorted
    reasons: tuple[str, ...] = ()  # why objects may be missing, or may differ from Argo CD's
    remote_bases: tuple[BaseUse, ...] = ()
    size: int = 0  # approximate bytes
    lacks_objects: bool = False  # a source's objects, or a chart's, are missing, which `reasons` explains
    rendered_by: Renderer = Renderer.GATEWAY

    @property
    def complete(self) -> bool:
        return not self.reasons

    @property
    def reason(self) -> str | None:
        return joined_reasons(self.reasons)
