"""What Argo CD tells Helm about the cluster that an app goes to."""

import hashlib
from dataclasses import dataclass
from functools import cached_property


@dataclass(frozen=True, repr=False)
class Capabilities:
    """A part is None if it is not known."""

    kube_version: str | None = None  # as Argo CD passes it, such as 1.34.1
    api_versions: tuple[str, ...] | None = None  # each `group/version` and `group/version/Kind`, sorted

    def __hash__(self) -> int:
        return hash(self._described)

    def __repr__(self) -> str:
        return self._described

    @cached_property
    def _described(self) -> str:
        """A short text that differs with the content. A cluster has hundreds of APIs, and each app's key holds them."""
        digest = hashlib.sha256(repr(self.api_versions).encode()).hexdigest()
        return f"Capabilities({self.kube_version!r}, {digest})"


UNKNOWN_CAPABILITIES = Capabilities()
