"""Checks whether a caller has Argo CD's `repositories, get` on a repository."""

from gateway.access.rights import Rights
from gateway.errors import Forbidden, SourceUnavailable
from gateway.formats.urls import normalize_repo_url, without_credentials
from gateway.model.installation import Installation


class RepositoryWithheld(Forbidden):
    """The caller lacks the right to a repository. A result with several parts may still show its others."""


def require_repository(rights: Rights, installation: Installation, project: str, url: str) -> None:
    """Raise Forbidden unless the caller may get the repository that an app of `project` reads at `url`.

    Argo CD's policy names a repository by the URL in its Secret, with `PROJECT/` in front if the Secret is scoped
    to a project. Raises SourceUnavailable if the answer depends on Secrets that cannot be read.
    """
    url = without_credentials(url)
    registered = installation.repository_secrets_by_url.get(normalize_repo_url(url), {})
    if secret := registered.get(project):
        names = [f"{project}/{secret.url}"]
    elif secret := registered.get(""):
        names = [secret.url]
    elif installation.secrets_error and installation.in_cluster:
        names = [url, f"{project}/{url}"]
    else:
        names = [url]
    allowed = [rights.allows_object("repositories", "get", name) for name in names]
    if not any(allowed):
        raise RepositoryWithheld(
            f"repository {url} is not shown: Argo CD's policy does not grant you `repositories, get` on it. "
            f"{_remedy(names)}"
        )
    if not all(allowed):
        raise SourceUnavailable(
            f"repository {url} is not shown: your right to it depends on whether it is scoped to project {project}, "
            f"and Argo CD's Secrets could not be read: {installation.secrets_error}. "
            f"{_remedy([name for name, is_allowed in zip(names, allowed, strict=True) if not is_allowed])}"
        )


def _remedy(names: list[str]) -> str:
    lines = " and ".join(f"`p, ROLE, repositories, get, {name}, allow`" for name in names)
    return f"Add {lines} to policy.csv, where ROLE is one of your roles"
