"""The objects that an app's sources render."""

from dataclasses import dataclass, replace
from enum import Enum
from typing import NamedTuple

from gateway.render.inputs.records import BaseUse, joined_reasons
from gateway.render.manifests.images import images_in
from gateway.render.manifests.keys import ObjectKey, object_key
from gateway.values.packing import PackedJson, pack, unpack
from gateway.values.parsing import Values, size_of
from gateway.values.paths import nested_value_at

_RECORD_BYTES = 650


class Renderer(Enum):
    GATEWAY = "gateway"
    ARGO_CD = "Argo CD"


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class PackedObject:
    """One object, compressed. Apps that render the same large object share one of these."""

    key: ObjectKey  # unmasked, and without the app's own namespace
    images: tuple[str, ...]
    kind: str | None  # masked, like the name
    name: str | None
    json: PackedJson  # masked
    pair: bytes  # the unmasked and the masked object, packed together so that they still share their equal parts
    size: int  # approximate bytes, when unpacked

    @classmethod
    def of(cls, unmasked: Values, masked: Values) -> "PackedObject":
        identity = masked.get("kind"), nested_value_at(masked, ("metadata", "name"))
        kind, name = (each if type(each) is str else None for each in identity)
        return cls(
            key=object_key(unmasked, None),
            images=tuple(images_in([masked])),
            kind=kind,
            name=name,
            json=PackedJson(masked),
            pair=pack((unmasked, masked)),
            size=size_of(unmasked) + size_of(masked, unmasked),
        )

    @property
    def packed_size(self) -> int:
        return _RECORD_BYTES + len(self.json.packed) + len(self.pair)


class Unpacked(NamedTuple):
    unmasked: tuple[Values, ...]  # for comparing only, never for a reply
    masked: tuple[Values, ...]  # in the same order


@dataclass(frozen=True, eq=False, repr=False)
class Manifests:
    packed: tuple[PackedObject, ...] = ()
    reasons: tuple[str, ...] = ()  # why objects may be missing, or may differ from Argo CD's
    remote_bases: tuple[BaseUse, ...] = ()
    lacks_objects: bool = False  # a source's objects, or a chart's, are missing, which `reasons` explains
    unpinned_part: str | None = None  # of the first source that has one; see SourcePlan
    rendered_by: Renderer = Renderer.GATEWAY
    taken_from_today: tuple[str, ...] = ()  # what else the objects depend on, and no deploy records
    uses_project_name: bool = False

    def of_earlier_deploy(self, *, knows_project: bool) -> "Manifests":
        """Return the same objects, with a reason for whatever may have been otherwise at the time."""
        assumed = list(self.taken_from_today)
        if self.uses_project_name and not knows_project:
            assumed.append("the $ARGOCD_APP_PROJECT_NAME")
        reasons = (f"it is rendered with {each} of today, which may have changed" for each in assumed)
        return replace(self, reasons=(*self.reasons, *reasons))

    def of_kind(self, kind: str) -> "Manifests":
        """Return only the objects whose unmasked kind is this one."""
        return Manifests(tuple(item for item in self.packed if item.key[1] == kind))

    def unpack(self) -> Unpacked:
        """Build the objects anew. They take about twenty times the memory of the record, so do not keep them."""
        pairs = [unpack(item.pair) for item in self.packed]
        return Unpacked(tuple(unmasked for unmasked, _ in pairs), tuple(masked for _, masked in pairs))

    @property
    def objects(self) -> tuple[Values, ...]:
        """The masked objects, which each use unpacks."""
        return self.unpack().masked

    @property
    def unmasked(self) -> tuple[Values, ...]:
        return self.unpack().unmasked

    @property
    def images(self) -> tuple[str, ...]:
        return tuple(sorted({image for item in self.packed for image in item.images}))

    @property
    def size(self) -> int:
        """Approximate bytes, when unpacked."""
        return sum(item.size for item in self.packed)

    @property
    def complete(self) -> bool:
        return not self.reasons

    @property
    def reason(self) -> str | None:
        return joined_reasons(self.reasons)
