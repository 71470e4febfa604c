"""The further joins that a preview needs. Like the others, each has the gate check what it reads."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from gateway.app_sets import Pin
from gateway.app_sets.repositories import Repositories
from gateway.errors import GatewayError
from gateway.fleet.view import FleetView
from gateway.joins.joins import Joins, States
from gateway.model.app_set import AppSet
from gateway.model.application import App
from gateway.model.sources import PinnedSource
from gateway.render.heads import missing_revisions
from gateway.render.manifests.surveys import Survey
from gateway.render.state import AppState
from gateway.runtime.results import fetch_results
from gateway.sources.git import Remote
from gateway.sources.git.records import Merge


class Resolved(NamedTuple):
    state: AppState
    error: GatewayError | None = None  # why a source still has no revision


class ProposalJoins(Joins):
    async def merge(
        self, reader: App | AppSet | None, plane: str, project: str, url: str, revision: str, base: str | None
    ) -> tuple[Remote, Merge]:
        """Merge a revision into a branch of a repository, which needs `repositories, get`.

        The repository is read as `reader` reads it, or else as the plane's own files.
        """
        installation = self.view.installation_for(reader) if reader else self.view.installations()[plane]
        self.gate.require_repository(installation, "" if "{{" in project else project, url)
        remote = Repositories(self._readers.git, installation).remote(url, project)
        return remote, await self._readers.git.merge(remote, revision, base)

    async def with_revisions(self, states: States) -> list[Resolved]:
        """Give each source that has no revision the head of its `targetRevision`, as Argo CD would."""
        results = list(map(Resolved, states))
        lacking = [at for at, state in enumerate(states) if not all(pinned.revision for pinned in state.sources)]
        requests = await self._derived_requests([states[at] for at in lacking])
        found = await fetch_results(
            requests, lambda each: missing_revisions(self._readers.git, self._readers.charts, each)
        )
        for at, revisions in zip(lacking, found, strict=True):
            if isinstance(revisions, GatewayError):
                results[at] = Resolved(states[at], revisions)
            else:
                results[at] = _resolved(states[at], revisions)
        return results

    async def generator_urls(self, app_set: AppSet, pins: Sequence[Pin]) -> list[str]:
        """List the repositories that the git generators of one of the fleet's sets read."""
        return sorted(each.url for each in (await self.generation(app_set, pins)).repositories)

    async def surveys(self, states: States) -> list[Survey | GatewayError]:
        """Survey each state, in order to decide how to read it. Never serve the result."""
        return await fetch_results(await self._derived_requests(states), self._render.get_surveys)


OpenProposalJoins = Callable[[FleetView], ProposalJoins]


def _resolved(state: AppState, revisions: Sequence[str | GatewayError]) -> Resolved:
    sources = tuple(
        PinnedSource(pinned.source, revision if isinstance(revision, str) else None)
        for pinned, revision in zip(state.sources, revisions, strict=True)
    )
    error = next((each for each in revisions if isinstance(each, GatewayError)), None)
    return Resolved(replace(state, sources=sources, unresolved=str(error) if error else None), error)
