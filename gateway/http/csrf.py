"""Stops other sites' pages from using a user's browser to reach the gateway."""

from collections.abc import Sequence
from urllib.parse import urlsplit

from starlette.datastructures import Headers

from gateway.errors import BadUserInput, Forbidden
from gateway.http.errors import HttpError
from gateway.http.sockets import is_loopback

_SIMPLE_TYPES = ("", "application/x-www-form-urlencoded", "multipart/form-data", "text/plain")
_PREFLIGHT_HEADERS = ("apollo-require-preflight", "x-apollo-operation-name")


def media_type(header: str) -> str:
    return header.partition(";")[0].strip().lower()


def check_host(headers: Headers, allowed: Sequence[str]) -> None:
    """Reject an unknown Host. This stops DNS rebinding, in which a page's own name is pointed at 127.0.0.1."""
    try:
        host = urlsplit(f"//{headers.get('host', '')}").hostname or ""
    except ValueError:
        host = ""
    if not is_loopback(host) and host not in map(str.lower, allowed):
        raise HttpError(
            403, Forbidden("Host: without authentication only loopback names and --allowed-host are served")
        )


def check_preflighted(headers: Headers) -> None:
    """Reject a request that a browser could send across origins without a preflight, as Apollo Router does."""
    simple = media_type(headers.get("content-type", "")) in _SIMPLE_TYPES
    if simple and not any(headers.get(name) for name in _PREFLIGHT_HEADERS):
        raise BadUserInput(
            "refused as a possible cross-site request forgery: "
            "send Content-Type: application/json or Apollo-Require-Preflight: true"
        )


def is_origin_allowed(headers: Headers, allowed: Sequence[str]) -> bool:
    """Check a WebSocket's Origin, since CORS does not cover it. Clients other than browsers send none."""
    origin = headers.get("origin")
    return origin is None or origin in allowed or "*" in allowed or origin.partition("://")[2] == headers.get("host")
