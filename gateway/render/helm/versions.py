"""Chooses the major version of Helm whose merge is followed."""

from typing import Literal

from gateway.model.releases import HELM_4, release_of

HelmVersion = Literal[3, 4]


def shipped_helm_version(argocd_version: str | None) -> HelmVersion:
    """Return the Helm that a release of Argo CD ships, or 3 if the release is not known."""
    return 4 if release_of(argocd_version) >= HELM_4 else 3
