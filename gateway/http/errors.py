"""Errors that have an HTTP status of their own."""

from collections.abc import Mapping

import msgspec
from starlette.responses import Response

from gateway.errors import GatewayError, LimitExceeded, SourceUnavailable, Unauthenticated
from gateway.graph.execution.replies import error_reply
from gateway.graph.memory import Overloaded

_RETRY = {"Retry-After": "1"}


class RateLimited(LimitExceeded):
    """One caller is over its own limit, though the gateway may have capacity."""


class HttpError(Exception):
    def __init__(self, status: int, error: GatewayError, headers: Mapping[str, str] | None = None) -> None:
        self.status, self.error, self.headers = status, error, headers

    @classmethod
    def of(cls, error: GatewayError) -> "HttpError":
        match error:
            case Unauthenticated():
                return cls(401, error, {"WWW-Authenticate": "Bearer"})
            case RateLimited():
                return cls(429, error, _RETRY)
            case Overloaded() | SourceUnavailable():
                return cls(503, error, _RETRY)
        return cls(400, error)

    def response(self, media_type: str = "application/json") -> Response:
        return Response(msgspec.json.encode(error_reply(self.error)), self.status, self.headers, media_type)
