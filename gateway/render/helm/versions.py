"""Chooses the major version of Helm that renders, and whose merge is followed."""

from typing import Literal

from gateway.model.releases import HELM_4, names_a_release, release_of

HelmVersion = Literal[3, 4]
ASSUMED_HELM: HelmVersion = 3


def shipped_helm_version(argocd_version: str | None) -> HelmVersion | None:
    """Return the Helm that a release of Argo CD ships, or None if the release is not known."""
    if not names_a_release(argocd_version):
        return None
    return 4 if release_of(argocd_version) >= HELM_4 else 3
