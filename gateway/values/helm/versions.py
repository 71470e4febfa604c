"""Chooses the major version of Helm whose merge is followed."""

import re
from functools import lru_cache
from typing import Literal

HelmVersion = Literal[3, 4]

_RELEASE = re.compile(r"v?([0-9]{1,4})\.([0-9]{1,4})")
_FIRST_ARGOCD_WITH_HELM_4 = (3, 5)


@lru_cache(maxsize=64)
def shipped_helm_version(argocd_version: str | None) -> HelmVersion:
    """Return the Helm that a release of Argo CD ships, or 3 if the release is not known."""
    release = _RELEASE.match(argocd_version or "")
    if release and (int(release[1]), int(release[2])) >= _FIRST_ARGOCD_WITH_HELM_4:
        return 4
    return 3
