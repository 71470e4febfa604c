"""Finds what an app's AppProject or its cluster's settings would refuse, by Argo CD's rules."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from gateway.errors import SourceUnavailable
from gateway.fleet.view import FleetView
from gateway.formats.globs import glob, path_glob
from gateway.model.application import App
from gateway.model.capabilities import IN_CLUSTER_NAME, IN_CLUSTER_SERVER
from gateway.model.global_projects import inherited_projects
from gateway.model.installation import Cluster, DestinationRule, Installation, KindRule, Project
from gateway.model.projects import project_allows_repo
from gateway.preview.children import ProjectKey
from gateway.preview.revisions import edited_sources
from gateway.preview.trust import names_cluster
from gateway.runtime.yielding import in_chunks

_OWN_CLUSTER = Cluster("", IN_CLUSTER_NAME, IN_CLUSTER_SERVER, "", {}, {})


class PlacedObject(NamedTuple):
    group: str
    kind: str
    name: str
    namespace: str
    is_namespaced: bool | None  # None if only the cluster knows


def with_projects(installation: Installation, proposed: Mapping[ProjectKey, Project]) -> Installation:
    """Return the installation with its plane's proposed projects, or itself if they are as they are today."""
    own = {name: project for (plane, name), project in proposed.items() if plane == installation.plane}
    if all(installation.projects.get(name) == project for name, project in own.items()):
        return installation
    return replace(installation, projects={**installation.projects, **own})


async def newly_refused(view: FleetView, apps: Sequence[App], proposed: Mapping[ProjectKey, Project]) -> list[App]:
    """Return the apps whose source, destination or listed objects the proposed projects refuse, and today's do not."""

    @cache
    def edited_rules(today: Installation, name: str) -> Installation | None:
        afterwards = with_projects(today, proposed)
        is_alike = today.projects_error or _with_inherited(today, name) == _with_inherited(afterwards, name)
        return None if is_alike else afterwards

    found = []
    async for chunk in in_chunks(apps if proposed else (), 50):
        for app in chunk:
            today = view.installation_for(app)
            if afterwards := edited_rules(today, app.effective_project):
                objects = [
                    PlacedObject(each.group or "", each.kind, each.name, each.namespace or "", bool(each.namespace))
                    for each in app.managed_resources
                ]
                if {*refusals(afterwards, app, objects)} - {*refusals(today, app, objects)}:
                    found.append(app)
    return found


def _with_inherited(installation: Installation, name: str) -> list[Project]:
    project = installation.projects.get(name)
    return [project, *inherited_projects(installation, project)] if project else []


def refusals(installation: Installation, app: App, objects: Iterable[PlacedObject]) -> Iterator[str]:
    """Yield each refusal. Raises SourceUnavailable if the projects are not known."""
    objects = list(objects)
    yield from _by_cluster(installation, app, objects)
    yield from _by_project(installation, app, objects)


def _by_cluster(installation: Installation, app: App, objects: list[PlacedObject]) -> Iterator[str]:
    cluster, shown = _cluster_of(installation, app), app.destination.server or app.destination.name
    if cluster is None:
        return
    if installation.refuses_own_cluster and cluster.server.rstrip("/") == IN_CLUSTER_SERVER:
        yield f"Argo CD does not deploy to {shown}, since argocd-cm sets cluster.inClusterEnabled to false"
    for item in objects if cluster.namespaces else ():
        if item.is_namespaced and item.namespace and item.namespace not in cluster.namespaces:
            yield f"the Secret of {shown} does not list the namespace {item.namespace!r}"
        elif item.is_namespaced is False and not cluster.cluster_resources:
            yield f"the Secret of {shown} does not permit the cluster-scoped kind {item.kind}"


def _by_project(installation: Installation, app: App, objects: list[PlacedObject]) -> Iterator[str]:
    name = app.effective_project
    if installation.projects_error:
        raise SourceUnavailable(f"project {name} could not be checked: {installation.projects_error}")
    project = installation.projects.get(name)
    if project is None:
        if installation.in_cluster:  # Files need not hold the projects.
            yield f"project {name} does not exist"
        return
    as_in_cluster = installation if installation.in_cluster else replace(installation, in_cluster=True)
    for url in dict.fromkeys(source.repo_url for source in edited_sources(app)):
        if not project_allows_repo(as_in_cluster, name, url):
            yield f"project {name} does not permit the repository {url}"
    rules = _Rules(installation, project)
    cluster, namespace = _cluster_of(installation, app), app.destination.namespace or ""
    shown = app.destination.server or app.destination.name
    if cluster is None and installation.in_cluster and not installation.secrets_error:
        yield f"Argo CD has no cluster {shown}"
    elif cluster and not rules.permits_destination(cluster, namespace):
        yield f"project {name} does not permit the namespace {namespace!r} of {shown}"
    other_namespaces = set()
    for item in objects:
        if not rules.permits_kind(item):
            yield f"project {name} does not permit the kind {'/'.join(filter(None, (item.group, item.kind)))}"
        elif item.is_namespaced and item.namespace != namespace:
            other_namespaces.add(item.namespace)
    for other in sorted(other_namespaces) if cluster else ():
        if cluster and not rules.permits_destination(cluster, other):
            yield f"project {name} does not permit the namespace {other!r} of {shown}"


def _cluster_of(installation: Installation, app: App) -> Cluster | None:
    """Return the destination's cluster, or None if Argo CD has none, or both its name and its server are not known."""
    clusters = list(installation.clusters)
    if not any(cluster.server.rstrip("/") == IN_CLUSTER_SERVER for cluster in clusters):
        clusters.append(_OWN_CLUSTER)
    return next((cluster for cluster in clusters if names_cluster(app.destination, cluster)), None)


class _Rules:
    """A project's rules, with those that it inherits."""

    def __init__(self, installation: Installation, project: Project) -> None:
        self._own, self._all = project, [project, *inherited_projects(installation, project)]

    def permits_destination(self, cluster: Cluster, namespace: str) -> bool:
        if self._own.permits_only_own_clusters and cluster.project != self._own.name:
            return False
        verdicts = [_judge(rule, cluster, namespace) for each in self._all for rule in each.destinations]
        return True in verdicts and False not in verdicts

    def permits_kind(self, item: PlacedObject) -> bool:
        """Tell whether the kind is permitted. One whose scope is not known is refused only if both scopes are."""
        allowed = [rule for each in self._all for rule in each.allowed_namespaced_kinds or ()]
        allows_all = self._own.allowed_namespaced_kinds is None and not allowed
        denied = (rule for each in self._all for rule in each.denied_namespaced_kinds)
        as_namespaced = (allows_all or _is_listed(item, allowed)) and not _is_listed(item, denied)
        allowed = [rule for each in self._all for rule in each.allowed_cluster_kinds]
        denied = (rule for each in self._all for rule in each.denied_cluster_kinds)
        as_cluster_scoped = _is_listed(item, allowed) and not _is_listed(item, denied)
        if item.is_namespaced is None:
            return as_namespaced or as_cluster_scoped
        return as_namespaced if item.is_namespaced else as_cluster_scoped


def _judge(rule: DestinationRule, cluster: Cluster, namespace: str) -> bool | None:
    """Return True if the rule permits the destination, False if it denies it, and None if it does neither."""
    has_name = bool(cluster.name) and _matches(rule.name, cluster.name)
    has_server = _matches(rule.server, cluster.server.rstrip("/"))
    has_namespace = _matches(rule.namespace, namespace)
    if (has_server or has_name) and has_namespace:
        return True
    denies_name = not has_name and rule.name.startswith("!")
    denies_server = not has_server and rule.server.startswith("!") and has_namespace
    denies_namespace = not has_namespace and rule.namespace.startswith("!") and has_server
    return False if denies_name or denies_server or denies_namespace else None


def _matches(pattern: str, text: str) -> bool:
    return not glob(pattern[1:])(text) if pattern.startswith("!") else bool(glob(pattern)(text))


def _is_listed(item: PlacedObject, rules: Iterable[KindRule]) -> bool:
    def matches(pattern: str, text: str) -> bool:
        return bool(path_glob(pattern, doublestar=False)(text))

    return any(
        matches(rule.kind, item.kind) and matches(rule.group, item.group) and matches(rule.name or "*", item.name)
        for rule in rules
    )
