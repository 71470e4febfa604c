"""Decides which credentials and clusters a proposed app or set may use: those that it or its owners use today."""

from collections.abc import Iterable, Sequence
from functools import cache

from gateway.joins.proposals import ProposalJoins
from gateway.model.app_set import AppSet
from gateway.model.application import App, Destination
from gateway.model.installation import Cluster, Installation
from gateway.model.trust import ASKING_PROJECT, Trust, trust_key
from gateway.preview.declarations import Change
from gateway.preview.revisions import Revisions, edited_sources, written_urls
from gateway.render.manifests.surveys import Survey
from gateway.render.state import AppState


class Trusts:
    """Serves one preview. Only the fleet's own records lend anything, since even the base may not be applied."""

    def __init__(self, joins: ProposalJoins, base: Revisions) -> None:
        self._joins, self._base = joins, base
        self._read_by_app: dict[str, set[str]] = {}  # by id
        self._read_by_set: dict[str, list[str]] = {}
        self._key = cache(trust_key)
        self._children = cache(lambda app_set: joins.view.children(app_set).items)
        self._child_by_project = cache(self._index_children)
        self._scoped_clusters = cache(_scoped_clusters)

    async def of(self, changes: Sequence[Change]) -> list[Trust]:
        lenders = list(map(self._lenders, changes))
        records = {record.id: record for own in lenders for record in own}
        await self._survey([each for each in records.values() if isinstance(each, App)])
        for record in records.values():
            if isinstance(record, AppSet) and record.id not in self._read_by_set:
                self._read_by_set[record.id] = await self._urls_of_set(record)
        return list(map(self._trust, changes, lenders))

    def _lenders(self, change: Change) -> list[App | AppSet]:
        """List the fleet's records of the change and its owners. A set's new app is also like one of its others."""
        lenders = [each.in_use for each in change.lineage() if each.in_use]
        app_set, app = change.owner and change.owner.in_use, change.newest.record
        if change.in_use is None and isinstance(app_set, AppSet) and isinstance(app, App):
            sibling = self._child_by_project(app_set).get(app.effective_project)
            if sibling and _locations(sibling) == _locations(app):
                return [sibling, *lenders]
        return lenders

    def _index_children(self, app_set: AppSet) -> dict[str, App]:
        return {app.effective_project: app for app in reversed(self._children(app_set))}

    async def _survey(self, apps: list[App]) -> None:
        apps = [app for app in apps if app.id not in self._read_by_app]
        states = [AppState.proposed(app, self._base.sources(app, app), None) for app in apps]
        surveys = await self._joins.surveys([each.state for each in await self._joins.with_revisions(states)])
        for app, survey in zip(apps, surveys, strict=True):
            further = survey.repositories if isinstance(survey, Survey) else ()
            self._read_by_app[app.id] = {*(source.repo_url for source in edited_sources(app)), *further}

    async def _urls_of_set(self, app_set: AppSet) -> list[str]:
        urls = [url for url in written_urls(app_set) if "{{" not in url]
        if any("{{" in url for url in written_urls(app_set, of_generators=True)):
            urls += await self._joins.generator_urls(app_set, self._base.pins(app_set))
        return urls

    def _trust(self, change: Change, lenders: list[App | AppSet]) -> Trust:
        repositories: dict[str, str] = {}
        for lender in lenders:
            if isinstance(lender, App):
                urls: Iterable[str] = self._read_by_app[lender.id]
                project = lender.effective_project
            else:
                urls = self._read_by_set[lender.id]
                project = ASKING_PROJECT if "{{" in lender.project else lender.project
            for url in urls:
                repositories.setdefault(self._key(url), project)
        return Trust(tuple(sorted(repositories.items())), self._withheld_clusters(change, lenders))

    def _withheld_clusters(self, change: Change, lenders: list[App | AppSet]) -> frozenset[str]:
        """Name the clusters that belong to another project, and to which no lender deploys."""
        record = change.newest.record
        scoped = self._scoped_clusters(self._joins.view.installation_for(record))
        if not scoped or (isinstance(record, AppSet) and change.owner is None and change.before is change.after):
            return frozenset()
        apps = [app for lender in lenders for app in ([lender] if isinstance(lender, App) else ())]
        if isinstance(change.in_use, AppSet):
            apps += self._children(change.in_use)
        projects = {each.project or "default" for each in (*lenders, *apps)}
        destinations = {app.destination for app in apps}
        foreign = (cluster for cluster in scoped if cluster.project not in projects)
        return frozenset(
            cluster.secret_name for cluster in foreign if not any(names_cluster(each, cluster) for each in destinations)
        )


def names_cluster(destination: Destination, cluster: Cluster) -> bool:
    if destination.server:
        return destination.server.rstrip("/") == cluster.server.rstrip("/")
    return destination.name == cluster.name


def _scoped_clusters(installation: Installation) -> list[Cluster]:
    return [cluster for cluster in installation.clusters if cluster.project]


def _locations(app: App) -> list[tuple[str, str | None]]:
    return [(source.repo_url, source.chart) for source in edited_sources(app)]
