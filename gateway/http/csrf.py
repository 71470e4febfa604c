"""Keeping other people's web pages from using a visitor's browser to reach the gateway."""

from collections.abc import Sequence
from urllib.parse import urlsplit

from starlette.datastructures import Headers

from gateway.errors import BadUserInput, Forbidden
from gateway.http.errors import HttpProblem
from gateway.http.sockets import is_loopback

_SIMPLE_TYPES = ("", "application/x-www-form-urlencoded", "multipart/form-data", "text/plain")
_PREFLIGHT_HEADERS = ("apollo-require-preflight", "x-apollo-operation-name")


def media_type(header: str) -> str:
    return header.partition(";")[0].strip().lower()


def check_host(headers: Headers, allowed: Sequence[str]) -> None:
    """Against DNS rebinding, by which a page's own name comes to mean 127.0.0.1."""
    try:
        host = urlsplit(f"//{headers.get('host', '')}").hostname or ""
    except ValueError:
        host = ""
    if not is_loopback(host) and host not in map(str.lower, allowed):
        raise HttpProblem(
            403, Forbidden("Host: without authentication only loopback names and --allowed-host are served")
        )


def check_preflighted(headers: Headers) -> None:
    """As Apollo Router does: run only what a browser would not send across origins without asking first."""
    simple = media_type(headers.get("content-type", "")) in _SIMPLE_TYPES
    if simple and not any(headers.get(name) for name in _PREFLIGHT_HEADERS):
        raise BadUserInput(
            "refused as a possible cross-site request forgery: "
            "send Content-Type: application/json or Apollo-Require-Preflight: true"
        )


def is_origin_allowed(headers: Headers, allowed: Sequence[str]) -> bool:
    """CORS does not cover WebSockets. A client that is no browser sends no Origin."""
    origin = headers.get("origin")
    return origin is None or origin in allowed or "*" in allowed or origin.partition("://")[2] == headers.get("host")
