"""Which repositories an AppProject admits, by Argo CD's rule."""

import re
from collections.abc import Iterator
from functools import lru_cache
from urllib.parse import quote, unquote

from gateway.formats.deny_globs import deny_glob
from gateway.formats.globs import glob
from gateway.formats.urls import normalize_repo_url
from gateway.model.global_projects import inherited_projects
from gateway.model.installation import Installation, Project

_URL = re.compile(r"(?:([a-z][a-z0-9+.-]*://|(?=[^/]*@))([^/?#]*@)?([^/?#]*))?([^?#]*)(.*)", re.DOTALL)
_GO_USER = re.compile(r"[\w.~!$&'()*+,;=:@%-]*", re.ASCII)
_GO_HOST = re.compile(r"(?:\[[^/]*\]|[\w.~!$&'()*+,;=\]<>\"-]*)(?::[0-9]*)?")
_GO_PATH = re.compile(r"[\w.~!$&'()*+,;=:@\[\]/%-]*", re.ASCII)


def project_allows_repo(installation: Installation, project: str, url: str) -> bool:
    """Say whether the project may read the repository. Projects read from files restrict nothing."""
    if not installation.in_cluster:
        return True
    found = installation.projects.get(project or "default")
    if found is None:
        return False
    url, admitted = _go_normalized_url(url), False
    for pattern in _source_repos(installation, found):
        if pattern.startswith("!"):
            if deny_glob(_go_normalized_url(pattern[1:]), "/")(url):
                return False
            admitted = True  # In Argo CD a deny pattern admits whatever it does not match.
        elif not admitted:
            pattern = _go_normalized_url(pattern)
            admitted = pattern == "*" or (bool(url) and glob(pattern, "/")(url))
    return admitted


def project_denies_repo(installation: Installation, project: str, url: str) -> bool:
    """Say whether one of the project's deny patterns matches the repository."""
    found = installation.projects.get(project or "default")
    patterns = _source_repos(installation, found) if found else ()
    denied = (_go_normalized_url(pattern[1:]) for pattern in patterns if pattern.startswith("!"))
    return any(deny_glob(pattern, "/")(_go_normalized_url(url)) for pattern in denied)


def _source_repos(installation: Installation, project: Project) -> Iterator[str]:
    yield from project.source_repos
    for secret in installation.repo_secrets:
        if secret.project == project.name and not secret.is_prefix:
            yield secret.url
    for inherited in inherited_projects(installation, project):
        yield from inherited.source_repos


@lru_cache(maxsize=16384)
def _go_normalized_url(url: str) -> str:
    """Rewrite a URL or a pattern as Argo CD does, by passing it through Go's URL parser.

    That parser turns `host:*` into the empty string, and escapes `*@` and a path's `{a,b}`.
    """
    found = _URL.fullmatch(normalize_repo_url(url))
    assert found  # every group may be empty
    scheme, user, host, path, rest = found.groups("")
    if not _GO_USER.fullmatch(user) or not _GO_HOST.fullmatch(host) or re.search(r"%(?![0-9a-f]{2})", user + path):
        return ""
    user = user and ":".join(quote(unquote(part), safe="$&+,;=") for part in user[:-1].split(":", 1)) + "@"
    origin = scheme + user + host
    return origin + (path if _GO_PATH.fullmatch(path) else quote(unquote(path), safe="$&+,/:;=@")) + rest
