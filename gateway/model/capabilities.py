"""What Argo CD tells Helm about the cluster that an app goes to."""

import hashlib
import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

IN_CLUSTER_SERVER = "https://kubernetes.default.svc"
IN_CLUSTER_NAME = "in-cluster"

_KUBE_VERSION = re.compile(r"v?([0-9]+(?:\.[0-9]+)+)")


def kube_version_in(text: str | None) -> str | None:
    """Return the numbers that Argo CD keeps of a version such as `v1.34.1-eks-123`, or None if it has none."""
    match = _KUBE_VERSION.match(text or "")
    return match[1] if match else None


@dataclass(frozen=True, repr=False)
class Capabilities:
    """A part is None if it is not known."""

    kube_version: str | None = None  # as Argo CD passes it, such as 1.34.1
    api_versions: tuple[str, ...] | None = None  # each `group/version` and `group/version/Kind`, sorted

    def __hash__(self) -> int:
        return hash(self._described)

    def __repr__(self) -> str:
        return self._described

    @property
    def is_partly_known(self) -> bool:
        return bool(self.kube_version or self.api_versions)

    def completed_by(self, other: "Capabilities") -> "Capabilities":
        """Return these capabilities, with each unknown part taken from the other."""
        return Capabilities(self.kube_version or other.kube_version, self.api_versions or other.api_versions)

    @cached_property
    def _described(self) -> str:
        """A short text that differs with the content. A cluster has hundreds of APIs, and each app's key holds them."""
        digest = hashlib.sha256(repr(self.api_versions).encode()).hexdigest()
        return f"Capabilities({self.kube_version!r}, {digest})"


UNKNOWN_CAPABILITIES = Capabilities()


class ClusterInfo(NamedTuple):
    server: str
    name: str  # empty if it has none
    capabilities: Capabilities
