"""The gate to all that is read from a repository. Without authentication, it lets everything through.

Values, which are the content of files, need `repositories, get`, as in Argo CD. What Argo CD derives for anyone who may
get the app, such as objects and commits, needs either that right or proof that Argo CD can read the repository for the
app: the gateway may have credentials that Argo CD lacks. With `--strict-values`, only the right will do.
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
from gateway.model.application import App, Deploy, Source
from gateway.model.installation import Installation
from gateway.render.inputs.records import BaseUse
from gateway.runtime.yielding import LoopYielder
from gateway.sources.git import GitStore


def is_gated(view: FleetView, plane: str) -> bool:
    """Tell whether there may be a repository in the plane that the caller may not get."""
    rights = view.rights(plane)
    return rights is not None and not rights.gets_every_repository


def is_strict(view: FleetView, plane: str) -> bool:
    rights = view.rights(plane)
    return rights is not None and rights.strict_values


def require_repositories(view: FleetView, item: App | AppSet, project: str, urls: Iterable[str]) -> None:
    """Raise unless the caller has `repositories, get` on these repositories, as `item` reads them."""
    rights = view.rights(item.plane)
    if rights and not rights.gets_every_repository:
        installation = view.installation_for(item)
        for url in urls:
            require_repository(rights, installation, project, url)


def require_app_repositories(view: FleetView, app: App, deploy: Deploy | None = None) -> None:
    """Raise unless the caller may see the values of the app as it is today or, if given, of that deploy."""
    if is_gated(view, app.plane):
        require_repositories(view, app, app.effective_project, [each.repo_url for each in _sources(app, deploy)])


def may_see_values(view: FleetView, app: App) -> bool:
    try:
        require_app_repositories(view, app)
    except GatewayError:
        return False
    return True


def require_generator_repositories(view: FleetView, app_set: AppSet, evaluation: Evaluation) -> None:
    """Raise unless the caller may get every repository that the set's generators read."""
    for project, url in sorted(evaluation.repositories):
        require_repositories(view, app_set, project, [url])


def require_if_strict(view: FleetView, app: App, deploy: Deploy | None = None) -> None:
    """Guard what needs no read of git by the gateway, such as drift. Only `--strict-values` asks a right for it."""
    if is_strict(view, app.plane):
        require_app_repositories(view, app, deploy)


def _sources(app: App, deploy: Deploy | None) -> list[Source]:
    sources = [pinned.source for pinned in (deploy.sources if deploy else (*app.sources, *app.compared))]
    return [*sources, app.hydrator.dry_source] if app.hydrator else sources


class AppRead(NamedTuple):
    """What is read for an app today or, if given, for one of its deploys."""

    app: App
    deploy: Deploy | None = None
    remote_bases: Sequence[BaseUse] = ()


class _Repository(NamedTuple):
    """A git repository, with all that decides whether Argo CD can read it."""

    installation: Installation
    project: str
    url: str  # may hold credentials
    base_of: str | None = None  # for a remote base, the URL of the source that leads to it


class DerivedAccess:
    """Guards what is derived from git without being values, for one caller and one operation.

    Await `prepare` for a batch, then call a `require_` method for each item. They refuse what was not prepared.
    """

    def __init__(self, view: FleetView, git: GitStore) -> None:
        self._view, self._git = view, git
        self._refusals: dict[_Repository, GatewayError | None] = {}
        self._chart_urls: dict[str, set[str]] = {}  # by plane

    async def prepare(self, reads: Iterable[AppRead]) -> None:
        """Find out whether Argo CD can read those of the repositories that the caller may not get."""
        wanted: dict[_Repository, GatewayError] = {}
        yielder = LoopYielder()
        for read in reads:
            plane = read.app.plane
            if not self._view.access_error(plane) and is_gated(self._view, plane) and not is_strict(self._view, plane):
                for repository in self._repositories(read):
                    if repository not in self._refusals and repository not in wanted:
                        if lacking := self._lacking_right(read.app, repository):
                            wanted[repository] = lacking
                        else:
                            self._refusals[repository] = None
            await yielder.yield_if_due()
        if wanted:
            refusals = await asyncio.gather(*(self._refusal(*item) for item in wanted.items()))
            self._refusals.update(zip(wanted, refusals, strict=True))

    def require_app(self, read: AppRead) -> None:
        """Raise unless the caller may see what is derived from every repository that is read."""
        view, app = self._view, read.app
        if is_strict(view, app.plane):
            require_app_repositories(view, app, read.deploy)
            require_repositories(view, app, app.effective_project, [base.url for base in read.remote_bases])
        elif is_gated(view, app.plane):
            for repository in self._repositories(read):
                self._require(app, repository)

    def require_source(self, app: App, source: Source) -> None:
        """Raise unless the caller may see what is derived from one git source."""
        view = self._view
        if is_strict(view, app.plane):
            require_repositories(view, app, app.effective_project, [source.repo_url])
        elif is_gated(view, app.plane):
            self._require(app, _Repository(view.installation_for(app), app.effective_project, source.fetch_url))

    async def judgement_refusal(self, app: App, urls: Iterable[str]) -> GatewayError | None:
        """Return why the caller may not see a verdict of the ledger, which was reached from these repositories.

        It is SourceUnavailable if only an outage stands in the way. Chart repositories are not asked.
        """
        installation, project = self._view.installation_for(app), app.effective_project
        outage = None
        for url in urls:
            repository = _Repository(installation, project, url)
            if not (lacking := self._lacking_right(app, repository)):
                continue
            if is_strict(self._view, app.plane):
                return RepositoryWithheld(*lacking.args)
            refusal = await self._refusal(repository, lacking)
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

    def _repositories(self, read: AppRead) -> list[_Repository]:
        installation, project = self._view.installation_for(read.app), read.app.effective_project
        urls = dict.fromkeys(source.fetch_url for source in _sources(read.app, read.deploy) if source.is_git)
        sources = [_Repository(installation, project, url) for url in urls]
        return sources + [
            _Repository(installation, project, url, source.fetch_url) for source, url in read.remote_bases
        ]

    def _lacking_right(self, app: App, repository: _Repository) -> GatewayError | None:
        try:
            require_repositories(self._view, app, repository.project, [repository.url])
        except GatewayError as error:
            return error.with_traceback(None)
        return None

    async def _refusal(self, repository: _Repository, lacking: GatewayError) -> GatewayError | None:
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

    def _require(self, app: App, repository: _Repository) -> None:
        is_prepared = repository in self._refusals
        if refusal := self._refusals[repository] if is_prepared else self._lacking_right(app, repository):
            raise type(refusal)(*refusal.args)
