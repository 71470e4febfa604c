"""Evaluates PaletteAppFilter."""

from collections.abc import Callable, Mapping
from typing import Any

from gateway.errors import NotFound
from gateway.fleet.palette.references import written_uid
from gateway.model.kinds import Kind
from gateway.model.palette import PaletteApp, PaletteTarget

ResolveTarget = Callable[[PaletteApp, Kind], PaletteTarget | None]


def _set_or_none(values: list[str] | None) -> set[str] | None:
    return None if values is None else set(values)


class PaletteFilter:
    """A parsed filter. `where` has PaletteAppFilter's fields, and null ones are ignored."""

    def __init__(self, where: Mapping[str, Any]) -> None:
        self._name_part: str = (where.get("search") or "").lower()
        self._namespaces = _set_or_none(where.get("namespace"))
        self._ready: bool | None = where.get("ready")
        self._synced: bool | None = where.get("synced")
        self._profiles = _set_or_none(where.get("profile"))

    def fits(self, item: PaletteApp, resolve_target: ResolveTarget) -> bool:
        """Tell whether the item fits. Raises if that depends on a profile that cannot be resolved."""
        if self._ready is not None and item.ready is not self._ready:
            return False
        if self._synced is not None and item.synced is not self._synced:
            return False
        if self._namespaces is not None and (item.namespace or "") not in self._namespaces:
            return False
        if self._name_part and self._name_part not in item.name.lower():
            return False
        if not self._profiles:
            return self._profiles is None
        profile = resolve_target(item, Kind.PALETTE_PROFILE)
        if profile is None and (uid := written_uid(item, Kind.PALETTE_PROFILE)):
            raise NotFound(f"the name of its Palette profile is unknown, since no Profile resource has the UID {uid}")
        return profile is not None and profile.name in self._profiles
