"""Everything that decides an app's values, as a cache key."""

import dataclasses
from collections.abc import Hashable
from weakref import WeakKeyDictionary, WeakValueDictionary

from gateway.model.application import App, Deploy, Hydrator, PinnedSources
from gateway.model.installation import Installation
from gateway.model.metadata import Record


class ProjectRepoScope:
    """What one project may read. It stays the same object until that changes, and so do the keys that hold it."""

    def __init__(self, project: str, installation: Installation) -> None:
        self.project = project
        self.installation = installation  # the newest seen, for its credentials


class ValuesRequest(Record, frozen=True):
    sources: PinnedSources
    hydrator: Hydrator | None
    instance_name: str
    destination_namespace: str | None
    scope: ProjectRepoScope
    may_lack_nulls: bool = False  # a deploy of an app whose `valuesObject` has nulls today


class _ScopesByProject(dict[str, ProjectRepoScope]):
    """The fences of one snapshot, by project."""

    def __init__(self, installation: Installation) -> None:
        self._installation = dataclasses.replace(installation)  # a copy, so that the weak key can die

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
        declared.source_repos if declared else None,
        installation.projects_error is None,
        frozenset(secret.url for secret in installation.repo_secrets if secret.project == project),
        (inherits, frozenset(declared.labels.items())) if inherits and declared else None,
        frozenset((lender.name, lender.source_repos) for lender in lenders),
    )


def request_for(app: App, installation: Installation, deploy: Deploy | None = None) -> ValuesRequest:
    """For what was last compared or, given a deploy, for the sources stored with it."""
    scopes = _BY_SNAPSHOT.get(installation)
    if scopes is None:
        scopes = _BY_SNAPSHOT[installation] = _ScopesByProject(installation)
    return ValuesRequest(
        deploy.sources if deploy else app.compared,
        app.hydrator,
        app.instance_name(installation.namespace) if app.namespace else app.name,
        app.destination.namespace,
        scopes[app.effective_project],
        deploy is not None and any(pinned.source.as_recorded() != pinned.source for pinned in app.sources),
    )
