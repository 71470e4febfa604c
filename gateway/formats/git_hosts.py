"""Builds links to the web pages of a commit and of its pull request, for the git hosts whose layout is known.

A host's kind is told from its name, such as github.com or gitlab.corp.example. The host is never asked.
"""

import re
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote, unquote

from gateway.formats.urls import without_credentials

_URL = re.compile(r"(?P<scheme>https?|ssh|git)://(?:[^/]*@)?(?P<host>[\w.-]+)(?P<port>:\d+)?/(?P<path>[^?#]+)", re.I)
_SCP_STYLE = re.compile(r"[^/@]+@(?P<host>[\w.-]+):(?P<path>[^?#]+)")
_NO_SCHEME = re.compile(r"(?P<host>[\w.-]+)(?::\d+/|[:/])(?P<path>[^/?#][^?#]*)")
_SSH_ALIASES = {
    "ssh.github.com": "github.com",
    "altssh.gitlab.com": "gitlab.com",
    "altssh.bitbucket.org": "bitbucket.org",
}
_AZURE_SSH_HOSTS = ("ssh.dev.azure.com", "vs-ssh.visualstudio.com")


class _Layout(NamedTuple):
    """Where one kind of host puts its pages, and what it writes in the commit that merges a pull request."""

    commit_page: str
    pull_request_page: str
    number_patterns: tuple[re.Pattern[str], ...]  # each is searched in the whole message


def _layout(commit_page: str, pull_request_page: str, *patterns: str) -> _Layout:
    return _Layout(commit_page, pull_request_page, tuple(re.compile(each, re.MULTILINE) for each in patterns))


_SQUASHED = r"\A.*\(#([0-9]+)\)[ \r]*$"
_GITHUB = _layout("commit", "pull", r"\AMerge pull request #([0-9]+) ", _SQUASHED)
_GITLAB = _layout("-/commit", "-/merge_requests", r"^See merge request [^\s!]*!([0-9]+)", r"\A.*\(!([0-9]+)\)[ \r]*$")
_GITEA = _layout("commit", "pulls", r"\AMerge pull request '.*' \(#([0-9]+)\) from ", _SQUASHED)
_BITBUCKET_CLOUD = _layout("commits", "pull-requests", r"\AMerged in .*\(pull request #([0-9]+)\)")
_BITBUCKET_SERVER = _layout("commits", "pull-requests", r"\A(?:Merge p|P)ull request #([0-9]+)[: ]")
_AZURE = _layout("commit", "pullrequest", r"\AMerged PR ([0-9]+):", r"\AMerge pull request ([0-9]+) from ")
_BY_WORD = {
    "github": _GITHUB,
    "ghe": _GITHUB,
    "gitlab": _GITLAB,
    "gitea": _GITEA,
    "forgejo": _GITEA,
    "codeberg": _GITEA,
}


class _Site(NamedTuple):
    url: str  # the repository's own page
    layout: _Layout


def repository_key(url: str) -> str:
    """Return the host and path that a repository's HTTPS, SSH and git addresses have in common.

    Ports are left out, since one host serves a repository on a different port for each protocol.
    """
    url = without_credentials(url.strip()).lower()
    address = _URL.fullmatch(url) or _SCP_STYLE.fullmatch(url) or _NO_SCHEME.fullmatch(url)
    if address is None:
        return url.rstrip("/").removesuffix(".git")
    host = _SSH_ALIASES.get(address["host"], address["host"]).removeprefix("www.")
    path = unquote(address["path"]).strip("/").removesuffix(".git")
    if host in _AZURE_SSH_HOSTS:
        host, path = "dev.azure.com", path.removeprefix("v3/")
    elif host.endswith(".visualstudio.com"):
        host, path = "dev.azure.com", f"{host.partition('.')[0]}/{path.removeprefix('defaultcollection/')}"
    # Azure DevOps has `_git` only in its HTTPS addresses, and Bitbucket Data Center has `scm` only in its own.
    return f"{host}/{path.replace('/_git/', '/').removeprefix('scm/')}"


def commit_url(repo_url: str, sha: str) -> str | None:
    site = _site(repo_url)
    return f"{site.url}/{site.layout.commit_page}/{sha}" if site else None


def pull_request_url(repo_url: str, message: str) -> str | None:
    """Return the page of the pull request that the host named when it wrote this commit message."""
    site = _site(repo_url)
    if site is None:
        return None
    for pattern in site.layout.number_patterns:
        if found := pattern.search(message):
            return f"{site.url}/{site.layout.pull_request_page}/{found[1]}"
    return None


@lru_cache(maxsize=1024)
def _site(repo_url: str) -> _Site | None:
    address = _URL.fullmatch(repo_url.strip()) or _SCP_STYLE.fullmatch(repo_url.strip())
    if address is None:
        return None
    host = address["host"].lower()
    scheme = address.groupdict().get("scheme", "ssh").lower()
    is_web = scheme.startswith("http")
    origin = f"{scheme}://{host}{address['port'] or ''}" if is_web else f"https://{_SSH_ALIASES.get(host, host)}"
    path = quote(unquote(address["path"].strip("/").removesuffix(".git")))
    words = re.split(r"[.-]", host)

    if host in _AZURE_SSH_HOSTS:
        parts = re.fullmatch(r"v3/([^/]+/[^/]+)/([^/]+)", path)
        return _Site(f"https://dev.azure.com/{parts[1]}/_git/{parts[2]}", _AZURE) if parts else None
    if "/_git/" in f"/{path}":
        return _Site(f"{origin}/{path}", _AZURE)
    if host.removeprefix("altssh.") == "bitbucket.org":
        return _Site(f"{origin}/{path}", _BITBUCKET_CLOUD)
    if "bitbucket" in words:
        parts = re.fullmatch(r"(.*/|)scm/([^/]+)/([^/]+)" if is_web else r"()([^/]+)/([^/]+)", path)
        if parts is None:
            return None
        context, owner, name = parts.groups()
        owner = f"users/{owner[1:]}" if owner.startswith("~") else f"projects/{owner.upper()}"
        return _Site(f"{origin}/{context}{owner}/repos/{name}", _BITBUCKET_SERVER)
    layout = next((_BY_WORD[word] for word in words if word in _BY_WORD), None)
    return _Site(f"{origin}/{path}", layout) if layout else None
