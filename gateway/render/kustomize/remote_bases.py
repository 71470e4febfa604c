"""Reads the URL of a remote base as kustomize does."""

import re
from typing import NamedTuple
from urllib.parse import parse_qs

_REMOTE = re.compile(r"(?i)git::|https?:|[a-z][a-z0-9+.-]*://|github\.com[/:]|[a-z][a-z0-9-]*@")
_REF = re.compile(r"\w[\w./@+-]*")  # Unlike Argo CD, kustomize takes no range of versions.
_RELEASE = re.compile(r"[0-9][.-][0-9]+[.-][0-9]|[0-9]{6}")  # a full version, a date or a build number
_HOST = re.compile(r"(?i)file://|[a-z][a-z0-9+.-]*://[^/]*/|[^/:]+[:/]")
# A .git suffix, a double slash or Azure's _git/NAME ends the repository. Otherwise it is the first two names.
_REPOSITORY_ENDS = tuple(
    re.compile(pattern, re.DOTALL)
    for pattern in (r"(.*?_git/[^/]+)(.*)", r"(.+?)//(.*)", r"(.*?\.git)(/.*|)", r"([^/]+/[^/]+)(.*)")
)


class RemoteBase(NamedTuple):
    repo_url: str  # It may hold credentials.
    path: str
    ref: str


def is_remote(written: str) -> bool:
    return _REMOTE.match(written) is not None


def names_one_release(tag: str) -> bool:
    """Tell a tag such as `v1.2.3`, which is meant to stay, from one such as `v1` or `stable`."""
    return _RELEASE.search(tag) is not None


def parse_remote_base(written: str, default_ref: str = "") -> RemoteBase | None:
    """Split a URL into repository, folder and ref. Return None if it has no ref, as a plain file's URL has none."""
    address, _, query = re.sub(r"(?i)^git::", "", written).partition("?")
    parameters = parse_qs(query)
    refs = parameters.get("ref") or parameters.get("version") or [default_ref]
    host = _HOST.match(address)
    if not host or not _REF.fullmatch(refs[0]):
        return None
    origin = "https://github.com/" if host[0].lower() in ("github.com/", "github.com:") else host[0]
    for pattern in _REPOSITORY_ENDS:
        if found := pattern.fullmatch(address[host.end() :]):
            return RemoteBase(origin + found[1], found[2].strip("/"), refs[0])
    return None
