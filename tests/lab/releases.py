"""Lets a test depend on the release of Argo CD that TEST_ARGOCD_VERSION chose."""

import pytest

from tests.lab.tools import ARGOCD_VERSION, DEFAULT_ARGOCD_VERSION


def _numbers(version):
    return tuple(map(int, version.split(".")))


def argocd_is_before(release):
    """The release is at most the default one, so that nothing is left out of a default run."""
    assert _numbers(release) <= _numbers(DEFAULT_ARGOCD_VERSION)
    return _numbers(ARGOCD_VERSION) < _numbers(release)


def skip_before(release, feature):
    if argocd_is_before(release):
        pytest.skip(f"Argo CD {ARGOCD_VERSION} lacks {feature}, which came with {release}")
