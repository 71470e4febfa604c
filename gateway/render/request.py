"""Builds the request for an app's state. It holds all that decides the results, so it is also their cache key."""

import dataclasses
from collections.abc import Hashable
from weakref import WeakKeyDictionary, WeakValueDictionary

from msgspec.structs import replace

from gateway.formats.times import Timestamp
from gateway.model.application import App, Hydrator
from gateway.model.capabilities import UNKNOWN_CAPABILITIES, Capabilities
from gateway.model.installation import Installation
from gateway.model.metadata import Record
from gateway.model.sources import PinnedSource, PinnedSources, Source
from gateway.render.state import AppState
from gateway.sources.git import Remote

_NOT_RESOLVED = "Argo CD has not resolved its revision"


class ProjectRepoScope:
    """Stands in a request for the repositories that one project may read, and for how they are rendered.

    It is replaced only when those rules change, so other changes to the installation leave cached results valid.
    """

    def __init__(self, project: str, installation: Installation) -> None:
        self.project = project
        self.installation = installation  # the newest seen, for its credentials

    @property
    def build_options(self) -> str | None:
        return _build_options(self.installation)


def _build_options(installation: Installation) -> str | None:
    """Return argocd-cm's flags for kustomize, or None if that ConfigMap is not known."""
    is_known = not installation.settings_error and (installation.in_cluster or installation.settings)
    return installation.settings.get("kustomize.buildOptions", "") if is_known else None


class RenderRequest(Record, frozen=True, cache_hash=True):
    sources: PinnedSources
    hydrator: Hydrator | None
    instance_name: str
    destination_namespace: str | None
    scope: ProjectRepoScope
    generate_paths: str | None = None  # the manifest-generate-paths annotation
    may_lack_nulls: bool = False  # see AppState
    source_types: tuple[str | None, ...] = ()  # from Argo CD's status, one for each source; empty if it does not apply
    at_head: bool = False  # Argo CD has never compared these sources, so `resolve_heads` must give them revisions
    unresolved: str | None = None  # why some sources have no revision
    position: int | None = None  # the one source that is asked about; None for the app as a whole
    is_deploy: bool = False  # so a version range that Argo CD did not resolve may have meant another version then
    synced_at: Timestamp | None = None  # of a deploy that Kustomize may render, to tell that a base's tag has moved
    cluster: str | None = None  # the destination's server or name
    has_excluded_objects: bool = False  # as Argo CD reports of the app today
    remotes: tuple[Remote, ...] = ()  # set by the reader
    capabilities: Capabilities = UNKNOWN_CAPABILITIES  # likewise, and only for rendering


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


def _rendering_settings(installation: Installation) -> Hashable:
    """Return the other settings that decide how sources are rendered, or whether the result is complete."""
    secrets, settings = installation.repo_secrets, installation.settings
    return (
        installation.disabled_tools,
        frozenset(each for each in installation.unsupported_settings if each.rule.affects),
        frozenset(key for key, value in settings.items() if value and key.startswith("kustomize.buildOptions.")),
        frozenset((each.url, each.project, each.unsupported) for each in installation.unsupported_repo_secrets),
        frozenset((each.url, each.project) for each in secrets if each.enable_lfs),
        installation.lists_lfs_repositories,
    )


def _rules(project: str, installation: Installation) -> Hashable:
    declared = installation.projects.get(project)
    inherits = installation.settings.get("globalProjects", "")
    lenders = [other for name, other in installation.projects.items() if name in inherits] if inherits else []
    return (
        (installation.plane, installation.namespace, installation.in_cluster, project),
        installation.argocd_version,
        installation.trust,
        _build_options(installation),
        _rendering_settings(installation),
        declared.source_repos if declared else None,
        installation.projects_error is None,
        installation.secrets_error,  # keeps results that were read with Secrets from an app that may not use them
        frozenset(secret.url for secret in installation.repo_secrets if secret.project == project),
        (inherits, frozenset(declared.labels.items())) if inherits and declared else None,
        frozenset((lender.name, lender.source_repos) for lender in lenders),
    )


def request_for(state: AppState, installation: Installation) -> RenderRequest:
    app, installation = state.app, installation.limited_to(state.trust)
    scopes = _BY_SNAPSHOT.get(installation)
    if scopes is None:
        scopes = _BY_SNAPSHOT[installation] = _ScopesByProject(installation)
    is_deploy = state.is_past
    request = RenderRequest(
        sources=state.sources,
        hydrator=app.hydrator,
        instance_name=app.instance_name(installation.namespace) if app.namespace else app.name,
        destination_namespace=app.destination.namespace,
        scope=scopes[app.effective_project],
        generate_paths=app.generate_paths,
        may_lack_nulls=state.may_lack_nulls,
        source_types=app.source_types if state.sources == app.compared else _discovered_plugins(state),
        at_head=state.at_head,
        unresolved=state.unresolved,
        position=_position(state),
        is_deploy=is_deploy,
        synced_at=state.synced_at if is_deploy and _may_use_kustomize(state.sources) else None,
        cluster=app.destination.server or app.destination.name,
        has_excluded_objects=has_excluded_objects(app) if app.conditions else False,
    )
    return request if is_deploy else with_unresolved_reason(request)


def _may_use_kustomize(sources: PinnedSources) -> bool:
    return any(each.source.is_git and each.source.renders and not each.source.helm for each in sources)


def has_excluded_objects(app: App) -> bool:
    """Tell whether the app renders an object of a kind that argocd-cm has Argo CD leave alone."""
    return any(condition.type == "ExcludedResourceWarning" for condition in app.conditions)


def _position(state: AppState) -> int | None:
    """Ask about the whole app if no other source renders, so that both requests share their cached answers."""
    if state.position is None:
        return None
    rendering = [index for index, pinned in enumerate(state.sources) if pinned.source.renders]
    return None if rendering == [state.position] else state.position


def _discovered_plugins(state: AppState) -> tuple[str | None, ...]:
    """Assume that a plugin which claims a folder today did so at other commits too, since git cannot show it.

    No plugin claims a source that has a tool's settings.
    """
    app = state.app
    if "Plugin" not in app.source_types:
        return ()
    reported = zip(app.compared, app.source_types, strict=True)
    claimed = {(pinned.source.repo_url, pinned.source.path) for pinned, tool in reported if tool == "Plugin"}

    def is_claimed(source: Source) -> bool:
        has_settings = any((source.helm, source.kustomize, source.directory))
        return not has_settings and (source.repo_url, source.path) in claimed

    return tuple("Plugin" if is_claimed(pinned.source) else None for pinned in state.sources)


def with_unresolved_reason(request: RenderRequest) -> RenderRequest:
    """Have a source whose revision Argo CD failed to resolve give incomplete values, where it would give none.

    That tells such a source from one that Helm does not render.
    """
    if request.at_head or all(pinned.revision for pinned in request.sources):
        return request
    return replace(request, unresolved=request.unresolved or _NOT_RESOLVED)


def no_revision_reason(request: RenderRequest, pinned: PinnedSource) -> str:
    source = pinned.source
    return (
        f"{source.path or source.chart or '.'} in {source.repo_url} is not read: {request.unresolved or _NOT_RESOLVED}"
    )
