"""Holds what searches have learnt about each app, so that the next search need not build and look up its requests.

The caches of values and inputs are keyed by commit, so every commit to a monorepo empties them for all its apps.
These records are keyed by app, and are carried over to a commit that changed none of the app's inputs.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from weakref import ReferenceType, WeakKeyDictionary, ref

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
_source_of = attrgetter("source")
_applied_of = attrgetter("applied.sources", "applied.nulls", "applied.destination")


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


# The references are weak, so that the cache of values alone decides how much is held, and for how long.
_References = tuple[ReferenceType[HelmValues], ...]
SAME_AS_DEPLOYED: Sequence[HelmValues] = []  # told by its identity


class KnownValues(msgspec.Struct, gc=False):
    """The values of an app's last whole sync, and of the later state with which Argo CD found it Synced.

    The two are nearly always equal, and are then held once. Otherwise a fleet would need twice the cache.
    """

    app: App  # the latest record for which they are known to hold
    deployed: _References = ()
    inputs: KnownInputs | None = None  # of the compared state; None until its values are read
    compared: _References | None = None  # None if they equal the deployed ones

    def deployed_values(self) -> list[HelmValues] | None:
        """Return the values that were last applied, or None if they have left the cache."""
        return _referenced(self.deployed)

    def compared_values(self) -> Sequence[HelmValues] | None:
        """Return the values at the sources of `inputs`, or None if they have left the cache."""
        return SAME_AS_DEPLOYED if self.compared is None else _referenced(self.compared)

    def remember_deployed(self, values: list[HelmValues]) -> None:
        self.deployed = tuple(map(ref, values))

    def remember_compared(
        self, inputs: KnownInputs, values: list[HelmValues], deployed: list[HelmValues] | None
    ) -> None:
        self.inputs, self.compared = inputs, tuple(map(ref, values))
        if deployed is not None and len(deployed) == len(values) and all(map(HelmValues.equals, deployed, values)):
            self.deployed, self.compared = self.compared, None  # The cache drops the older copy first.

    def move_to(self, app: App) -> bool:
        """Take the app's newest record, unless its deployed values may differ from these."""
        if app is not self.app and not self._holds_for(app):
            return False
        self.app = app
        return True

    def _holds_for(self, app: App) -> bool:
        known = self.app
        if _applied_of(known) != _applied_of(app) or settings_of(known) != settings_of(app):
            return False
        # Today's sources tell whether the deploy's record may lack nulls.
        return list(map(_source_of, known.sources)) == list(map(_source_of, app.sources))


def _referenced(references: _References) -> list[HelmValues] | None:
    values = [each for reference in references if (each := reference())]
    return values if len(values) == len(references) else None


@dataclass
class KnownApps:
    """The records of one installation's apps, by app id."""

    inputs: dict[str, KnownInputs] = field(default_factory=dict)
    values: dict[str, KnownValues] = field(default_factory=dict)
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
            known.values.pop(app_id, None)
            known.images.pop(app_id, None)


async def carry_over(joins: Joins, moved: Sequence[tuple[KnownInputs, App]]) -> None:
    """Set each record's `sources` to those of the app, if its inputs still hold there."""
    untouched = await joins.are_untouched(
        [MovedInputs(known.paths, known.sources, app.compared) for known, app in moved]
    )
    for (known, app), is_untouched in zip(moved, untouched, strict=True):
        if is_untouched:
            known.sources = app.compared
