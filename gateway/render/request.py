"""Builds the request for an app's values. It holds everything that decides them, so it is also their cache key."""

import dataclasses
from collections.abc import Hashable
from weakref import WeakKeyDictionary, WeakValueDictionary

from msgspec.structs import replace

from gateway.model.application import App, Deploy, Hydrator, PinnedSource, PinnedSources, Source
from gateway.model.installation import Installation
from gateway.model.metadata import Record


class ProjectRepoScope:
    """Stands in a request for the repositories that one project may read.

    It is replaced only when those rules change, so other changes to the installation leave cached results valid.
    """

    def __init__(self, project: str, installation: Installation) -> None:
        self.project = project
        self.installation = installation  # the newest seen, for its credentials


class ValuesRequest(Record, frozen=True, cache_hash=True):
    sources: PinnedSources
    hydrator: Hydrator | None
    instance_name: str
    destination_namespace: str | None
    scope: ProjectRepoScope
    may_lack_nulls: bool = False  # a deploy of an app whose `valuesObject` has nulls today
    source_types: tuple[str | None, ...] = ()  # from Argo CD's status, one for each source; empty if it does not apply
    at_head: bool = False  # Argo CD has never compared these sources, so `resolve_heads` must give them revisions
    unresolved: str | None = None  # why some sources have no revision
    position: int | None = None  # the one source that is asked about; None for the app as a whole
    is_deploy: bool = False  # so a version range that Argo CD did not resolve may have meant another version then


class _ScopesByProject(dict[str, ProjectRepoScope]):
    """The scopes of one Installation, by project name. Each is made when it is first asked for."""

    def __init__(self, installation: Installation) -> None:
        self._installation = dataclasses.replace(installation)  # A reference to the weak key would keep it alive.

    def __missing__(self, project: str) -> ProjectRepoScope:
        scope = _BY_RULES.setdefault(_rules(project, self._installation), ProjectRepoScope(project, self._installation))
        scope.installation = self._installation
        self[project] = scope
        return scope


_BY_RULES: WeakValueDictionary[Hashable, ProjectRepoScope] = WeakValueDictionary()
_BY_SNAPSHOT: WeakKeyDictionary[Installation, _ScopesByProject] = WeakKeyDictionary()


def _rules(project: str, installation: Installation) -> Hashable:
    declared = installation.projects.get(project)
    inherits = installation.settings.get("globalProjects", "")
    lenders = [other for name, other in installation.projects.items() if name in inherits] if inherits else []
    return (
        (installation.plane, installation.namespace, installation.in_cluster, project),
        installation.argocd_version,
        declared.source_repos if declared else None,
        installation.projects_error is None,
        installation.secrets_error,  # keeps results that were read with Secrets from an app that may not use them
        frozenset(secret.url for secret in installation.repo_secrets if secret.project == project),
        (inherits, frozenset(declared.labels.items())) if inherits and declared else None,
        frozenset((lender.name, lender.source_repos) for lender in lenders),
    )


def request_for(app: App, installation: Installation, deploy: Deploy | None = None) -> ValuesRequest:
    """Build the request for the sources that were last compared or, given a deploy, for those stored with it."""
    scopes = _BY_SNAPSHOT.get(installation)
    if scopes is None:
        scopes = _BY_SNAPSHOT[installation] = _ScopesByProject(installation)
    sources = deploy.sources if deploy else app.compared
    at_head = deploy is None and app.sync is None and not any(pinned.revision for pinned in sources)
    request = ValuesRequest(
        sources,
        app.hydrator,
        app.instance_name(installation.namespace) if app.namespace else app.name,
        app.destination.namespace,
        scopes[app.effective_project],
        deploy is not None and any(pinned.source.as_recorded() != pinned.source for pinned in app.sources),
        app.source_types if sources == app.compared else (),
        at_head,
        is_deploy=deploy is not None,
    )
    return request if deploy else with_unresolved_reason(request)


def with_unresolved_reason(request: ValuesRequest) -> ValuesRequest:
    """Have a source whose revision Argo CD failed to resolve give incomplete values, where it would give none.

    That tells such a source from one that Helm does not render.
    """
    if request.at_head or all(pinned.revision for pinned in request.sources):
        return request
    return replace(request, unresolved="Argo CD has not resolved its revision")


def for_position(request: ValuesRequest, position: int) -> ValuesRequest:
    """Narrow a request to one source. If no other renders, the request stays the same and shares its cached answers."""
    rendering = [index for index, pinned in enumerate(request.sources) if pinned.source.renders]
    return request if rendering == [position] else replace(request, position=position)


class AppSource(Record, frozen=True):
    """One source of an app's spec or, with `deploy`, one of those stored with that deploy."""

    app: App
    deploy: Deploy | None
    position: int
    source: Source
    revision: str | None

    @classmethod
    def all_of(cls, app: App, deploy: Deploy | None = None) -> list["AppSource"]:
        sources = deploy.sources if deploy else app.sources
        return [cls(app, deploy, position, each.source, each.revision) for position, each in enumerate(sources)]

    @property
    def reported_type(self) -> str | None:
        """The type in the app's status, if the status is about this very source and revision."""
        compared = self._compared
        if compared and (compared.source, compared.revision) == (self.source, self.revision):
            return self.app.source_types[self.position]
        return None

    @property
    def _compared(self) -> PinnedSource | None:
        return self.app.compared[self.position] if self.position < len(self.app.compared) else None

    def narrow(self, request: ValuesRequest) -> ValuesRequest:
        """Narrow the request of the app or deploy to this source.

        The spec may have been edited since it was compared. While the repository, path and chart in this position are
        the same, the source is read as it was compared, like the app's own values. Otherwise it is read at the head.
        """
        compared = self._compared
        if self.deploy is None and (compared is None or _location(compared.source) != _location(self.source)):
            sources = tuple(PinnedSource(pinned.source, None) for pinned in self.app.sources)
            request = replace(request, sources=sources, source_types=(), at_head=True, unresolved=None)
        return for_position(request, self.position)


def _location(source: Source) -> tuple[str | None, ...]:
    return source.repo_url, source.path, source.chart
