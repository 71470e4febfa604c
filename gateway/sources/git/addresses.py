"""Parses an untrusted URL and checks it against the allow-list. git only gets a URL rebuilt from the checked parts."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from urllib.parse import unquote

from gateway.errors import Forbidden, StartupError
from gateway.formats.globs import glob

_HOST = r"(?P<host>\w[\w.-]*|\[[0-9a-f:.]+\])"
_SSH_USER = r"(?P<user>\w[\w.+-]*)"
_PORT_AND_PATH = r"(?::(?P<port>[0-9]{1,5}))?(?P<path>/[^?#]*)?"
_FORMS = [
    re.compile(form, re.ASCII | re.IGNORECASE)
    for form in (
        rf"(?P<scheme>https?)://(?:(?P<user_info>[^/?#]*)@)?{_HOST}{_PORT_AND_PATH}",
        rf"(?P<scheme>ssh)://(?:{_SSH_USER}(?::[^/@]*)?@)?{_HOST}{_PORT_AND_PATH}",
        rf"(?P<scheme>git)://{_HOST}{_PORT_AND_PATH}",
        rf"{_SSH_USER}@{_HOST}:(?P<path>[^-:?#][^?#]*)",
        rf"{_SSH_USER}@{_HOST}(?P<slash>)(?P<path>/[^@?#]*)",  # SSH to Argo CD, though git would take it for a folder
    )
]
_DOT_SEGMENT = re.compile(r"(?:^|/)\.\.?(?:[/;]|$)")
_PATTERN = re.compile(r"(?:(?P<scheme>[^/:]+)://(?P<authority>[^/]+)/?|(?P<scp>[^/:]+@[^/:]+):)(?P<path>.*)")
_DEFAULT_PORTS = {"https": "443", "http": "80", "ssh": "22", "git": "9418", "oci": "443"}
_MAX_URL = 4096


@dataclass(frozen=True)
class GitUrl:
    url: str  # holds no credentials
    scheme: str
    host: str
    port: str
    path: str
    ssh_user: str
    user_info: str = field(repr=False)


def redacted(url: str) -> str:
    """Quote a URL that did not parse. All before its last `@` is hidden, since any of that may be a password."""
    _, at_sign, rest = url.rpartition("@")
    shown = re.split("[?#]", rest)[0]
    return repr((f"***@{shown}" if at_sign else shown)[:200])


def parse_address(url: str) -> GitUrl:
    """Split a URL into its parts. Raises Forbidden for anything but a plain network address."""
    url = url.strip()
    found = next(filter(None, (form.fullmatch(url) for form in _FORMS)), None) if len(url) <= _MAX_URL else None
    if found is None or not url.isprintable():
        raise Forbidden(f"repository {redacted(url)} is not contacted: it is not an https, http, ssh or git address")
    part = dict.fromkeys(("scheme", "user", "user_info", "port"), "") | found.groupdict("")
    scheme = part["scheme"].lower()
    host = part["host"].lower()
    port, path, user = part["port"], part["path"], part["user"]
    if "slash" in part:
        scheme = "ssh"
    decoded = unquote(unquote(path))  # a proxy may decode it once, and the server behind it again
    if _DOT_SEGMENT.search(decoded) or "\\" in decoded or not decoded.isprintable():
        raise Forbidden(
            f"repository {redacted(url)} is not contacted: its path holds `.`, `..`, `\\` or a control character"
        )
    authority = f"{user}@{host}" if user else host
    if port:
        authority += f":{port}"
    rebuilt = f"{scheme}://{authority}{path}" if scheme else f"{authority}:{path}"
    scheme = scheme or "ssh"
    return GitUrl(rebuilt, scheme, host, port or _DEFAULT_PORTS[scheme], path.lstrip("/"), user, part["user_info"])


class _Rule:
    """One pattern. Scheme, user, host, port and path are matched apart, so that no `*` spans two of them."""

    def __init__(self, pattern: str) -> None:
        found = _PATTERN.fullmatch("*://*" if pattern == "*" else pattern)
        if found is None:
            raise StartupError(f"--git-allow {redacted(pattern)} needs a scheme, as in https://git.example/team/*")
        user, _, host = (found["authority"] or found["scp"]).rpartition("@")
        has_port = ":" in host.rpartition("]")[2]  # The colons of an IPv6 address are within its brackets.
        if has_port:
            host, port = host.rsplit(":", 1)
        else:
            port = "*" if host == "*" else ""
        self._port: str = port
        self._scheme = glob((found["scheme"] or "ssh").lower())
        self._user = glob(user or "*")
        self._host = host.lower().__eq__ if host.startswith("[") else glob(host.lower())
        self._path = glob(_bare(found["path"]) or "*")

    def mismatches(self, address: GitUrl) -> list[str]:
        """Describe each part of the address that the pattern does not match."""
        parts = (
            ("scheme", address.scheme, self._scheme(address.scheme)),
            ("user", address.ssh_user, address.scheme != "ssh" or self._user(address.ssh_user)),
            ("host", address.host, self._host(address.host)),
            ("port", address.port, glob(self._port or _DEFAULT_PORTS[address.scheme])(address.port)),
            ("path", address.path, self._path(_bare(address.path))),
        )
        return [f"{name} {value[:200]!r}" for name, value, matches in parts if not matches]


def _bare(path: str) -> str:
    return path.strip("/").removesuffix(".git")


class AllowList:
    def __init__(self, patterns: Iterable[str]) -> None:
        self._rules = [_Rule(pattern.strip()) for pattern in patterns]

    def check(self, address: GitUrl) -> None:
        """Raise Forbidden unless a pattern permits the address. The message says how the closest one differs."""
        closest = min(self._rules, key=lambda rule: len(rule.mismatches(address)), default=None)
        hint = ""
        if closest:
            mismatches = closest.mismatches(address)
            if not mismatches:
                return
            hint = f"; the closest pattern does not match its {' or '.join(mismatches)}"
        raise Forbidden(
            f"repository {address.url} is not contacted: no --git-allow pattern permits it, "
            f"and no --git-mirror stands in for it{hint}"
        )
