"""Two states to compare, with what else is known of them."""

from dataclasses import dataclass
from functools import cached_property

from gateway.model.resources import ObjectKey
from gateway.render.state import AppState

Images = tuple[str, ...]

LOST_NULLS = "Argo CD drops the nulls of valuesObject from its history, so one may have been added or removed"


@dataclass(frozen=True, eq=False)
class Comparison:
    """It is equal only to itself, so a Comparer reuses its work for this very object."""

    earlier: AppState
    later: AppState
    doubt: str | None = None  # why the states may differ in more than shows, as in a masked setting
    # What Argo CD reported when it applied the earlier and the later state, where the ledger recorded that.
    recorded_images: tuple[Images | None, Images | None] = (None, None)
    is_proposed: bool = False  # of a preview, whose commits only the previews' own Comparer can read
    # If the earlier state is what runs: what Argo CD found when it compared the cluster with the later one.
    out_of_sync: tuple[ObjectKey, ...] = ()
    synced: frozenset[ObjectKey] = frozenset()
    # If syncs have brought all the other objects to the later state already: those that are still of the earlier one.
    left_to_apply: frozenset[ObjectKey] | None = None

    @property
    def moves_app(self) -> bool:
        """Whether these are two states of one app that have different destinations."""
        earlier, later = self.earlier.app, self.later.app
        return earlier.id == later.id and earlier.destination != later.destination

    @property
    def may_lack_nulls(self) -> bool:
        return self.earlier.may_lack_nulls or self.later.may_lack_nulls

    @property
    def settings_doubt(self) -> str | None:
        """Why the settings may differ in more than shows."""
        return self.doubt or (LOST_NULLS if self.may_lack_nulls else None)

    @property
    def is_of_two_apps(self) -> bool:
        return self.earlier.app.id != self.later.app.id

    @property
    def has_other_settings(self) -> bool:
        """Whether both states have sources, and these differ in more than their revisions."""
        old, new = ([pinned.source for pinned in state.sources] for state in (self.earlier, self.later))
        return bool(old and new) and old != new

    @property
    def lacks_a_side(self) -> bool:
        return self.earlier.is_absent or self.later.is_absent

    @property
    def moves_objects(self) -> bool:
        """Whether a proposal moves the app within its cluster, so that its objects are listed as removed and added."""
        old, new = self.earlier.app.destination, self.later.app.destination
        return self.is_proposed and old != new and (old.server, old.name) == (new.server, new.name)

    @cached_property
    def git_urls(self) -> frozenset[str]:
        sources = (*self.earlier.sources, *self.later.sources)
        return frozenset(pinned.source.repo_url for pinned in sources if pinned.source.is_git)


def applied_images(state: AppState, recorded: Images | None) -> Images | None:
    """Return the images that Argo CD applied. An Application holds them only for its last operation."""
    deploy, operation = state.deploy, state.app.operation
    if operation and operation.skips_synced:
        return None  # The app's reports leave out the objects that were in sync, whose images would seem to be gone.
    if recorded is not None:
        return recorded
    if not (deploy and operation and operation.applied_in_full):
        return None
    is_its_operation = (operation.started_at, operation.revision) == (deploy.started_at, deploy.revision)
    if not is_its_operation or deploy not in state.app.deploys[:1]:
        return None
    # Older versions of Argo CD record no images, which looks the same as an app that has none.
    return tuple(image for resource in operation.resources for image in resource.images) or None
