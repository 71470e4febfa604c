"""Builds the request for an app's inputs or manifests. It holds all that decides them, so it is their cache key."""

from msgspec.structs import replace

from gateway.model.application import App, Deploy, PinnedSource, PinnedSources
from gateway.model.installation import Installation
from gateway.model.metadata import Record
from gateway.render.request import ValuesRequest, request_for
from gateway.sources.git import Remote

_BUILD_OPTIONS = "kustomize.buildOptions"


class AppState(Record, frozen=True):
    """An app as it was last compared or, with `deploy`, as it was deployed."""

    app: App
    deploy: Deploy | None = None
    sources: PinnedSources | None = None  # to use in place of those that were compared


class RenderRequest(Record, frozen=True):
    values: ValuesRequest
    generate_paths: str | None = None  # the manifest-generate-paths annotation
    build_options: str | None = None  # argocd-cm's flags for kustomize; None if that ConfigMap is not known
    remotes: tuple[Remote, ...] = ()  # set by the reader, so that no cached result keeps replaced credentials in use


def render_request_for(state: AppState, installation: Installation) -> RenderRequest:
    app = state.app
    values = request_for(app, installation, state.deploy)
    if state.sources is not None and state.sources != values.sources:
        values = replace(values, sources=state.sources, source_types=())
    if not values.source_types and "Plugin" in app.source_types:
        values = replace(values, source_types=tuple(_discovered_plugin(app, pinned) for pinned in values.sources))
    has_settings = not installation.settings_error and (installation.in_cluster or installation.settings)
    build_options = installation.settings.get(_BUILD_OPTIONS, "") if has_settings else None
    return RenderRequest(values, app.generate_paths, build_options)


def _discovered_plugin(app: App, pinned: PinnedSource) -> str | None:
    """Assume that a plugin which claims a folder today did so at other commits too, since git cannot show it."""
    source = pinned.source
    for compared, reported in zip(app.compared, app.source_types, strict=True):
        if reported == "Plugin" and (compared.source.repo_url, compared.source.path) == (source.repo_url, source.path):
            return reported
    return None
