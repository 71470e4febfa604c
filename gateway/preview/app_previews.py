"""One app of a preview. Its states, objects and risks are worked out only when they are asked for."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from gateway.compare import Comparison
from gateway.compare.settings import as_written
from gateway.errors import GatewayError
from gateway.formats.json import as_go_writes
from gateway.model.application import App
from gateway.model.installation import Project
from gateway.model.source_decoding import without_credentials_anywhere
from gateway.model.sources import PinnedSource
from gateway.preview.children import ProjectKey
from gateway.preview.declarations import Change, Declaration, declared_part
from gateway.preview.permissions import with_projects
from gateway.preview.risks import Risk, find_risks
from gateway.preview.sides import SideMaker, Sides
from gateway.runtime.batches import Batches
from gateway.runtime.results import map_each
from gateway.sources.git import Difference
from gateway.values.diff import ValueChange, changed_leaves
from gateway.values.masking import Masker


class Details:
    """Reads the apps of one page together."""

    def __init__(self, maker: SideMaker, batches: Batches, projects: Mapping[ProjectKey, Project]) -> None:
        self._maker, self._batches = maker, batches
        self.view, self.masker = maker.joins.view, maker.joins.masker
        self._afterwards = cache(lambda installation: with_projects(installation, projects))

    def sides(self, change: Change) -> asyncio.Future[Sides]:
        return self._batches.load((self, "sides"), self._maker.sides, change, remember=True)

    def risks(self, change: Change) -> asyncio.Future[list[Risk] | None]:
        return self._batches.load((self, "risks"), self._risks, change, remember=True)

    async def _risks(self, changes: list[Change]) -> list[list[Risk] | GatewayError | None]:
        sides = await asyncio.gather(*map(self.sides, changes))
        rendered = await self._maker.joins.manifests([side.state for own in sides for side in own])

        def judge(position: int) -> list[Risk] | None:
            installation = self._afterwards(self.view.installation_for(changes[position].newest.record))
            before, after = rendered[2 * position : 2 * position + 2]
            risks = find_risks(changes[position], sides[position], before, after, installation)
            return risks and [risk._replace(message=self.masker.mask(risk.message)) for risk in risks]

        return await map_each(range(len(changes)), judge)


@dataclass(frozen=True, eq=False)
class AppPreview:
    change: Change
    record: App  # as it would be, or as it was if it is removed
    is_touched: bool  # Files that it reads today would change.
    details: Details

    @property
    def plane(self) -> str:
        return self.record.plane

    @property
    def namespace(self) -> str:
        return self.record.namespace

    @property
    def name(self) -> str:
        return self.record.name

    @property
    def difference(self) -> Difference:
        if self.change.before and self.change.after:
            return Difference.MODIFIED
        return Difference.ADDED if self.change.after else Difference.REMOVED

    @property
    def sort_key(self) -> str:
        return f"{int(self.change.after is not None)}\0{self.plane}\0{self.name}\0{self.namespace}"

    @property
    def automated(self) -> bool:
        change = self.change
        if change.after is None:
            return change.is_automatic
        if change.is_automatic:
            return self.record.automated
        return self.is_touched and isinstance(change.in_use, App) and change.in_use.automated

    @property
    def spec(self) -> list[ValueChange]:
        before, after = self.change.before, self.change.after
        if before is after:
            return []
        has_manifests = all(side.manifest for side in (before, after) if side)
        old, new = (_comparable(side, self.details.masker, whole=has_manifests) for side in (before, after))
        return [each for each in changed_leaves(old[0], new[0], old[1], new[1]) if each.path]

    async def comparison(self) -> Comparison:
        before, after = await self.details.sides(self.change)
        return Comparison(before.state, after.state, is_proposed=True)

    async def environment(self) -> str | None:
        view = self.details.view
        if own := view.naming.declared_environment(self.record):
            return own
        installation = view.installation_for(self.record)
        if self.record is not self.change.in_use:
            before, after = await self.details.sides(self.change)
            installation = installation.limited_to(after.state.trust or before.state.trust)
        return view.naming.cluster_environment(self.record.destination, installation)


def _comparable(declaration: Declaration | None, masker: Masker, *, whole: bool) -> tuple[Any, Any]:
    """Return what is compared of an Application, unmasked and masked. A record holds only its main fields."""
    if declaration is None:
        return {}, {}
    if whole and declaration.manifest:
        unmasked, shown = declared_part(declaration.manifest), declared_part(declaration.masked or declaration.manifest)
    else:
        assert isinstance(declaration.record, App)
        unmasked = shown = _main_fields(declaration.record)
    return unmasked, masker.mask(without_credentials_anywhere(shown))


def _main_fields(app: App) -> Any:
    sources = [as_written(PinnedSource(pinned.source, None)) for pinned in app.sources]
    destination = {
        "server": app.destination.server,
        "name": app.destination.name,
        "namespace": app.destination.namespace,
    }
    spec = {"project": app.effective_project, "destination": as_go_writes(destination)}
    return {"spec": spec | ({"source": sources[0]} if len(sources) == 1 else {"sources": sources})}
