"""Requests to an API server, its replies, and the interface through which other packages send them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import msgspec

MAX_REPLY_BYTES = 64 * 2**20  # of one object: etcd's usual limit is 1.5 MB, and JSON's escapes can multiply it by six


@dataclass(frozen=True)
class Request:
    method: str
    path: str  # already escaped
    query: Mapping[str, str] | None = None
    body: bytes | None = field(default=None, repr=False)
    content_type: str = "application/json"
    headers: Mapping[str, str] = field(default_factory=dict)
    caller_token: str | None = field(default=None, repr=False)  # None sends the request as the gateway


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    def json(self) -> Any:
        return msgspec.json.decode(self.body)

    @property
    def failure(self) -> dict[str, Any]:
        """The server's Status object. Empty when a proxy answered, or the server sent plain text."""
        try:
            status = self.json()
        except msgspec.DecodeError:
            return {}
        return status if isinstance(status, dict) else {}


class Connection(Protocol):
    async def request(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, str] | None = None,
        body: bytes | None = None,
        content_type: str = "application/json",
        timeout: float = 30,
    ) -> Reply:
        """Return the reply, whatever its status, or raise SourceUnavailable if none came. `path` is already escaped."""
