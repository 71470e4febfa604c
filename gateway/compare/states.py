"""The states that can be compared: what a deploy applied, and what a sync would apply."""

from dataclasses import dataclass
from functools import cached_property

from gateway.joins.rendering import AppState
from gateway.model.application import App, Deploy, PinnedSource, PinnedSources


class State(AppState, frozen=True):
    images: tuple[str, ...] | None = None  # what Argo CD reported when it applied this state, if that was recorded

    @property
    def pinned_sources(self) -> PinnedSources:
        if self.sources is not None:
            return self.sources
        return self.deploy.sources if self.deploy else self.app.compared

    @property
    def label(self) -> str:
        return (
            f"deploy {self.deploy.deploy_id} of {self.app.name}" if self.deploy else f"the next sync of {self.app.name}"
        )

    def applied_images(self) -> tuple[str, ...] | None:
        """Return the images that Argo CD applied. An Application holds them only for its last operation."""
        deploy, operation = self.deploy, self.app.operation
        if operation and operation.skips_synced:
            return (
                None  # The app's reports leave out the objects that were in sync, whose images would seem to be gone.
            )
        if self.images is not None:
            return self.images
        if not (deploy and operation and operation.applied_in_full):
            return None
        is_its_operation = (operation.started_at, operation.revision) == (deploy.started_at, deploy.revision)
        if not is_its_operation or deploy not in self.app.deploys[:1]:
            return None
        # Older versions of Argo CD record no images, which looks the same as an app that has none.
        return tuple(image for resource in operation.resources for image in resource.images) or None


@dataclass(frozen=True, eq=False)
class Comparison:
    """Two states to compare. It is equal only to itself, so a Comparer reuses its work for this very object."""

    earlier: State
    later: State
    unknown_settings: str | None = None  # why masked settings may differ though they look the same

    @cached_property
    def git_urls(self) -> frozenset[str]:
        sources = (*self.earlier.pinned_sources, *self.later.pinned_sources)
        return frozenset(pinned.source.repo_url for pinned in sources if pinned.source.is_git)


def deployed_state(app: App, deploy: Deploy, images: tuple[str, ...] | None = None) -> State:
    return State(app, deploy, images=images)


def pending_state(app: App) -> State:
    """Return today's spec at the compared revisions.

    A source whose `targetRevision` was edited since then has no revision yet: the compared one is the old target's.
    """
    if app.sources == app.compared:
        return State(app)
    compared_targets = dict(enumerate(pinned.source.target_revision for pinned in app.compared))
    sources = tuple(
        pinned if pinned.source.target_revision == compared_targets.get(position) else PinnedSource(pinned.source, None)
        for position, pinned in enumerate(app.sources)
    )
    return State(app, sources=sources)
