"""Turns an unexpected reply of the API server into an error."""

import aiohttp

from gateway.errors import SourceUnavailable
from gateway.runtime.http_client import read_body
from gateway.sources.kubernetes.connection import MAX_REPLY_BYTES, Reply

MAX_RETRY_AFTER = 60.0
MAX_BUSY_ATTEMPTS = 5  # a first request for a custom kind often gets 429, while the server fills its cache


class ApiStatusError(SourceUnavailable):
    def __init__(self, step: str, reply: Reply, retry_after: str = "") -> None:
        # Only the server's own Status is quoted: a proxy's page may echo the request's headers.
        failure = reply.failure
        cause = failure.get("message") if failure.get("kind") == "Status" else None
        super().__init__(f"{step}: HTTP {reply.status}: {str(cause or 'not a Kubernetes API answer')[:500]}")
        self.status = reply.status
        self.is_denial = reply.status == 403 and cause is not None  # by Kubernetes itself, not by a proxy
        self.retry_after = min(float(retry_after), MAX_RETRY_AFTER) if retry_after.isdecimal() else 0.0


async def require_json(response: aiohttp.ClientResponse, step: str) -> None:
    """Raise ApiStatusError unless the response is a 200 with a JSON body."""
    if response.status != 200 or response.content_type != "application/json":
        body = await read_body(response, MAX_REPLY_BYTES) if response.content_type == "application/json" else b""
        raise ApiStatusError(step, Reply(response.status, body), response.headers.get("Retry-After", ""))
