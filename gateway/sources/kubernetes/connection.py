"""What callers of the Kubernetes API depend on."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import msgspec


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
        """Any HTTP status is a Reply. Raises SourceUnavailable when no answer came. `path` is already escaped."""
