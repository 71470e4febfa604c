"""Decides what one caller may see of a repository. Without authentication, it lets everything through.

Values, which are the content of files, need `repositories, get`, as in Argo CD. What Argo CD derives for anyone who may
get the app, such as objects and commits, needs either that right or proof that Argo CD can read the repository for the
app: the gateway may have credentials that Argo CD lacks. With `--strict-values`, only the right will do.

Every check is of a state's own sources, whatever the app's spec says today.
"""

import asyncio
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gateway.access.repositories import RepositoryWithheld, require_repository
from gateway.app_sets import Evaluation
from gateway.errors import Forbidden, GatewayError, SourceUnavailable
from gateway.fleet.view import FleetView
from gateway.formats.urls import without_credentials
from gateway.model.app_set import AppSet
from gateway.model.application import App
from gateway.model.installation import Installation
from gateway.model.sources import Source
from gateway.model.trust import Trust
from gateway.render.inputs.records import BaseUse
from gateway.render.state import AppState
from gateway.runtime.results import map_each
from gateway.sources.git.store import GitStore


class Read(NamedTuple):
    """The repositories from which something is derived for an app."""

    app: App
    sources: Sequence[Source]
    remote_bases: Sequence[BaseUse] = ()
    trust: Trust | None = None

    @classmethod
    def of(cls, state: AppState, remote_bases: Sequence[BaseUse] = ()) -> "Read":
        return cls(state.app, _sources(state), remote_bases, state.trust)


class _Repository(NamedTuple):
    """A git repository, with all that decides whether Argo CD can read it."""

    installation: Installation
    project: str
    url: str  # may hold credentials
    base_of: str | None = None  # for a remote base, the URL of the source that leads to it


class Gate:
    """Serves one caller for one operation, and remembers what it has found out about each repository."""

    def __init__(self, view: FleetView, git: GitStore) -> None:
        self._view, self._git = view, git
        self._refusals: dict[_Repository, GatewayError | None] = {}
        self._chart_urls: dict[str, set[str]] = {}  # by plane

    def may_withhold(self, plane: str) -> bool:
        """Tell whether there may be a repository in the plane that the caller may not get."""
        rights = self._view.rights(plane)
        return rights is not None and not rights.gets_every_repository

    def is_strict(self, plane: str) -> bool:
        rights = self._view.rights(plane)
        return rights is not None and rights.strict_values

    # Values

    def require_values(self, state: AppState) -> None:
        """Raise unless the caller has `repositories, get` on every source of the state."""
        app = state.app
        if self.may_withhold(app.plane):
            self._require_right(app, app.effective_project, [source.repo_url for source in _sources(state)])

    def require_parameters(self, app: App) -> None:
        """Raise unless the caller may see what an ApplicationSet generates for the app."""
        if self.may_withhold(app.plane):
            self.require_values(AppState.declared(app))
            self.require_values(AppState.compared(app))

    def shows_parameters(self, app: App) -> bool:
        try:
            self.require_parameters(app)
        except GatewayError:
            return False
        return True

    def require_generators(self, app_set: AppSet, evaluation: Evaluation) -> None:
        """Raise unless the caller may get every repository that the set's generators read."""
        for project, url in sorted(evaluation.repositories):
            self._require_right(app_set, project, [url])

    def require_repository(self, installation: Installation, project: str, url: str) -> None:
        """Raise unless the caller may get a repository that is read as this project."""
        if rights := self._view.rights(installation.plane):
            require_repository(rights, installation, project, url)

    def require_if_strict(self, state: AppState) -> None:
        """Guard what needs no read of git by the gateway, such as drift. Only `--strict-values` asks a right for it."""
        if self.is_strict(state.app.plane):
            self.require_values(state)

    def _require_right(self, item: App | AppSet, project: str, urls: Iterable[str]) -> None:
        rights = self._view.rights(item.plane)
        if rights and not rights.gets_every_repository:
            installation = self._view.installation_for(item)
            for url in urls:
                require_repository(rights, installation, project, url)

    # What is derived from git

    async def refusals(self, reads: Sequence[Read]) -> list[GatewayError | None]:
        """Return, for each read, why the caller may not see what is derived from it, or None if they may."""
        to_probe: dict[_Repository, GatewayError] = {}

        def without_right(read: Read) -> list[_Repository]:
            if not self.may_withhold(read.app.plane):
                return []
            if self.is_strict(read.app.plane):
                urls = [*(source.repo_url for source in read.sources), *(base.url for base in read.remote_bases)]
                self._require_right(read.app, read.app.effective_project, urls)
                return []
            repositories = self._git_repositories(read)
            for repository in repositories:
                if repository not in self._refusals and repository not in to_probe:
                    if lacking := self._lacking_right(read.app, repository):
                        to_probe[repository] = lacking
                    else:
                        self._refusals[repository] = None
            return repositories

        checked = await map_each(reads, without_right)
        probed = await asyncio.gather(*(self._probe(*item) for item in to_probe.items()))
        self._refusals.update(zip(to_probe, probed, strict=True))
        return await map_each(checked, self._first_refusal)

    def _first_refusal(self, repositories: list[_Repository]) -> GatewayError | None:
        for repository in repositories:
            if refusal := self._refusals[repository]:
                return type(refusal)(*refusal.args)
        return None

    def _git_repositories(self, read: Read) -> list[_Repository]:
        installation, project = self._view.installation_for(read.app).limited_to(read.trust), read.app.effective_project
        urls = dict.fromkeys(source.fetch_url for source in read.sources if source.is_git)
        sources = [_Repository(installation, project, url) for url in urls]
        bases = [_Repository(installation, project, url, source.fetch_url) for source, url in read.remote_bases]
        return sources + bases

    def _lacking_right(self, app: App, repository: _Repository) -> GatewayError | None:
        try:
            self._require_right(app, repository.project, [repository.url])
        except GatewayError as error:
            return error.with_traceback(None)
        return None

    async def _probe(self, repository: _Repository, lacking: GatewayError) -> GatewayError | None:
        """Find out whether Argo CD can read a repository that the caller may not get."""
        installation, project, url, base_of = repository
        try:
            self._git.remote(url, project, installation)
        except GatewayError as error:  # The gateway reads it for nobody, so no right would help.
            return error.with_traceback(None)
        try:
            await self._git.require_argocd_access(url, project, installation, base_of)
        except Forbidden as error:
            return RepositoryWithheld(f"{lacking}. It is needed since Argo CD is not known to read it: {error}")
        except SourceUnavailable as error:
            step = f"checking that Argo CD can read {without_credentials(url)}"
            return SourceUnavailable(f"{step} failed: {error}. Without that check, {lacking}")
        return None

    # What the ledger has stored

    async def outcome_refusal(self, app: App, urls: Iterable[str]) -> GatewayError | None:
        """Return why the caller may not see an outcome in the ledger, which was reached from these repositories.

        It is SourceUnavailable if only an outage stands in the way. Chart repositories are not asked.
        """
        installation, project = self._view.installation_for(app), app.effective_project
        outage = None
        for url in urls:
            repository = _Repository(installation, project, url)
            if not (lacking := self._lacking_right(app, repository)):
                continue
            if self.is_strict(app.plane):
                return RepositoryWithheld(*lacking.args)
            refusal = await self._probe(repository, lacking)
            if refusal is None or await self._is_chart_repository(app.plane, repository):
                continue
            if not isinstance(refusal, SourceUnavailable):
                return refusal
            outage = refusal
        return outage

    async def _is_chart_repository(self, plane: str, repository: _Repository) -> bool:
        """Tell whether a URL holds packaged charts, which the ledger does not record."""
        installation, project, url, _ = repository
        if url.startswith("oci://"):
            return True
        if plane not in self._chart_urls:
            self._chart_urls[plane] = self._find_chart_urls(plane)
        has_secret = any(secret.type == "helm" and secret.url == url for secret in installation.repo_secrets)
        is_declared = has_secret or url in self._chart_urls[plane]
        return is_declared and not await self._git.is_git_remote(url, project, installation)

    def _find_chart_urls(self, plane: str) -> set[str]:
        """Return the URLs that the caller's apps and their deploys take charts from, and never read as git."""
        try:
            apps = self._view.apps((plane,)).items
        except GatewayError:
            return set()
        charts: set[str] = set()
        in_git: set[str] = set()
        for app in apps:
            for sources in (app.sources, *(deploy.sources for deploy in app.deploys)):
                for pinned in sources:
                    (in_git if pinned.source.is_git else charts).add(pinned.source.repo_url)
        return charts - in_git


def _sources(state: AppState) -> list[Source]:
    sources = [pinned.source for pinned in state.sources]
    hydrator = state.app.hydrator
    return [*sources, hydrator.dry_source] if hydrator else sources
