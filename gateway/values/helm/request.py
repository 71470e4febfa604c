"""Everything that decides an app's values, as a cache key."""

import dataclasses
from collections.abc import Hashable
from weakref import WeakKeyDictionary, WeakValueDictionary

from gateway.model.application import App, Deploy, Hydrator, Pinned
from gateway.model.installation import Installation
from gateway.model.metadata import Record


class Fence:
    """What one project may read. It stays the same object until that changes, and so do the keys that hold it."""

    def __init__(self, project: str, installation: Installation) -> None:
        self.project = project
        self.installation = installation  # the newest seen, for its credentials


class ValuesRequest(Record, frozen=True):
    sources: Pinned
    hydrator: Hydrator | None
    instance_name: str
    destination_namespace: str | None
    fence: Fence
    may_lack_nulls: bool = False  # a deploy of an app whose `valuesObject` has nulls today


class _Fences(dict[str, Fence]):
    """The fences of one snapshot, by project."""

    def __init__(self, installation: Installation) -> None:
        self._installation = dataclasses.replace(installation)  # a copy, so that the weak key can die

    def __missing__(self, project: str) -> Fence:
        fence = _BY_RULES.setdefault(_rules(project, self._installation), Fence(project, self._installation))
        fence.installation = self._installation
        self[project] = fence
        return fence


_BY_RULES: WeakValueDictionary[Hashable, Fence] = WeakValueDictionary()
_BY_SNAPSHOT: WeakKeyDictionary[Installation, _Fences] = WeakKeyDictionary()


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
    fences = _BY_SNAPSHOT.get(installation)
    if fences is None:
        fences = _BY_SNAPSHOT[installation] = _Fences(installation)
    return ValuesRequest(
        deploy.sources if deploy else app.compared,
        app.hydrator,
        app.instance_name(installation.namespace) if app.namespace else app.name,
        app.destination.namespace,
        fences[app.effective_project],
        deploy is not None and any(pinned.source.as_recorded() != pinned.source for pinned in app.sources),
    )
