"""Holds what searches have learnt about each app, so that the next search need not build and look up its requests.

The caches of values and inputs are keyed by commit, so every commit to a monorepo empties them for all its apps.
These records are keyed by app, and are carried over to a commit that changed none of the app's inputs.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from weakref import ReferenceType, WeakKeyDictionary

import msgspec

from gateway.joins.joins import Joins
from gateway.model.application import App
from gateway.model.installation import Installation
from gateway.model.sources import PinnedSources, Source
from gateway.render.helm.results import HelmValues
from gateway.render.helm.used_charts import UsedCharts
from gateway.render.inputs.moves import MovedInputs
from gateway.render.inputs.paths import InputPaths
from gateway.render.inputs.records import BaseUse
from gateway.search.workloads import KnownImages

# All that an app's record contributes to reading it, apart from its name and its sources.
AppSettings = tuple[object, ...]
settings_of: Callable[[App], AppSettings] = attrgetter(
    "project", "destination.namespace", "source_types", "hydrator", "generate_paths"
)


class KnownInputs(msgspec.Struct, gc=False):
    settings: AppSettings
    sources: PinnedSources  # with the latest revisions at which the rest is known to hold
    paths: tuple[InputPaths, ...]
    remote_bases: tuple[BaseUse, ...]
    unread_bases: tuple[Source, ...]
    reason: str | None  # why other files in git may be read too
    can_carry_over: bool
    charts: UsedCharts | None = None  # None until they are asked for
    charts_expire: float = 0  # in monotonic time
    values: tuple[ReferenceType[HelmValues], ...] | None = None  # None until they are asked for


class KnownValues(msgspec.Struct, gc=False):
    app: App  # the latest record for which they are known to hold
    # The references are weak, so that the cache of values alone decides how much is held, and for how long.
    references: tuple[ReferenceType[HelmValues], ...]

    def values_for(self, app: App) -> list[HelmValues] | None:
        """Return the values that were last applied, or None if they may differ now or have left the cache."""
        if app is not self.app and not self._holds_for(app):
            return None
        self.app = app
        values = [each for reference in self.references if (each := reference())]
        return values if len(values) == len(self.references) else None

    def _holds_for(self, app: App) -> bool:
        known = self.app
        if known.applied.sources != app.applied.sources or settings_of(known) != settings_of(app):
            return False
        # Today's sources tell whether the deploy's record may lack nulls.
        return [pinned.source for pinned in known.sources] == [pinned.source for pinned in app.sources]


@dataclass
class KnownApps:
    """The records of one installation's apps, by app id."""

    inputs: dict[str, KnownInputs] = field(default_factory=dict)
    deployed_values: dict[str, KnownValues] = field(default_factory=dict)
    images: dict[str, KnownImages] = field(default_factory=dict)


class SearchIndex:
    """An installation is replaced when its projects, Secrets or settings change, and its records go with it."""

    def __init__(self) -> None:
        self._by_installation: WeakKeyDictionary[Installation, KnownApps] = WeakKeyDictionary()

    def of(self, installation: Installation) -> KnownApps:
        known = self._by_installation.get(installation)
        if known is None:
            known = self._by_installation[installation] = KnownApps()
        return known

    def forget(self, app_id: str) -> None:
        for known in self._by_installation.values():
            known.inputs.pop(app_id, None)
            known.deployed_values.pop(app_id, None)
            known.images.pop(app_id, None)


async def carry_over(joins: Joins, moved: Sequence[tuple[KnownInputs, App]]) -> None:
    """Set each record's `sources` to those of the app, if its inputs still hold there."""
    untouched = await joins.are_untouched(
        [MovedInputs(known.paths, known.sources, app.compared) for known, app in moved]
    )
    for (known, app), is_untouched in zip(moved, untouched, strict=True):
        if is_untouched:
            known.sources = app.compared
