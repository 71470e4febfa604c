"""The gate for `--strict-values`. Every join that shows anything read from a repository calls it first.

Without that setting, or without authentication, it lets everything through.
"""

from collections.abc import Iterable

from gateway.access.repositories import require_repository
from gateway.fleet.view import FleetView
from gateway.model.app_set import AppSet
from gateway.model.application import App, Deploy
from gateway.values.app_sets import Evaluation


def require_repositories(view: FleetView, item: App | AppSet, project: str, urls: Iterable[str]) -> None:
    """Raise unless the caller may see what is read from these repositories on behalf of `item`."""
    rights = view.rights(item.plane)
    if rights and rights.strict_values:
        installation = view.installation_for(item)
        for url in urls:
            require_repository(rights, installation, project, url)


def require_app_repositories(view: FleetView, app: App, deploy: Deploy | None = None) -> None:
    """Raise unless the caller may get every repository of the app as it is today or, if given, of that deploy."""
    rights = view.rights(app.plane)
    if rights and rights.strict_values:
        pinned_sources = deploy.sources if deploy else (*app.sources, *app.compared)
        urls = [pinned.source.repo_url for pinned in pinned_sources]
        if app.hydrator:
            urls.append(app.hydrator.dry_source.repo_url)
        require_repositories(view, app, app.effective_project, urls)


def require_generator_repositories(view: FleetView, app_set: AppSet, evaluation: Evaluation) -> None:
    """Raise unless the caller may get every repository that the set's generators read."""
    for project, url in sorted(evaluation.repositories):
        require_repositories(view, app_set, project, [url])
