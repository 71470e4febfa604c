"""How polled and watched sources combine into a release, and into each cluster's version and APIs."""

import pytest

from gateway.model.capabilities import IN_CLUSTER_SERVER, Capabilities, ClusterInfo, kube_version_in
from gateway.model.installation import Cluster, Installation
from gateway.model.plane_info import PlaneInfo, VersionSource, capabilities_by_destination, find_argocd_version
from gateway.model.releases import BEFORE_3_5, SINCE_3_5, VALUE_FILE_GLOBS, directories_ignore_generate_paths
from gateway.render.helm.versions import shipped_helm_version

OWN = Capabilities("1.34.1", ("v1", "v1/Pod"))
EDGE = Capabilities("1.30.2", ("v1", "v1/Node"))


def secret(name, server, version=None):
    return Cluster(name, name, server, "", {"argocd.argoproj.io/kubernetes-version": version} if version else {}, {})


@pytest.mark.parametrize(
    ("api", "label", "crd", "expected"),
    [
        ("v3.5.1+109ca7c", "v3.4.3", BEFORE_3_5, ("v3.5.1+109ca7c", VersionSource.API)),
        ("unknown", "v3.4.3", SINCE_3_5, ("v3.4.3", VersionSource.LABEL)),
        (None, "0.1.0", SINCE_3_5, (SINCE_3_5, VersionSource.CRD)),
        (None, "latest", None, None),
    ],
)
def test_the_most_reliable_source_that_names_a_release_counts(api, label, crd, expected):
    assert find_argocd_version(PlaneInfo(api, crd), label) == expected


@pytest.mark.parametrize(("version", "helm"), [(BEFORE_3_5, 3), (SINCE_3_5, 4)])
def test_the_crd_settles_helm_and_claims_no_patch(version, helm):
    assert shipped_helm_version(version) == helm
    assert Installation("lab", argocd_version=version).has(VALUE_FILE_GLOBS)
    assert not directories_ignore_generate_paths(version)


@pytest.mark.parametrize(
    ("text", "version"),
    [("v1.30.11+k3s1", "1.30.11"), ("v1.33.4-eks-e386d34", "1.33.4"), ("1.30+", "1.30"), ("", None), ("--x", None)],
)
def test_a_vendors_suffix_is_dropped(text, version):
    assert kube_version_in(text) == version


@pytest.mark.parametrize(
    ("release", "version"),
    [("v3.1.9", "1.34"), ("3.2", "1.34"), ("v3.3.2", "1.34"), ("v3.3.3", "1.34.1"), (BEFORE_3_5, "1.34.1")],
)
def test_older_releases_pass_no_patch_number(release, version):
    known = capabilities_by_destination(PlaneInfo(own_cluster=OWN), (), release)
    assert known == dict.fromkeys((IN_CLUSTER_SERVER, "in-cluster"), Capabilities(version, OWN.api_versions))


def test_each_part_comes_from_the_first_source_that_has_it():
    reported = (
        ClusterInfo(IN_CLUSTER_SERVER, "hub", EDGE),
        ClusterInfo("https://edge/", "edge", EDGE),
        ClusterInfo("https://idle", "idle", Capabilities()),
    )
    secrets = [secret("edge", "https://edge/", "1.20"), secret("idle", "https://idle", "v1.29.3"), secret("new", "n")]
    assert capabilities_by_destination(PlaneInfo(own_cluster=OWN, clusters=reported), secrets, None) == {
        **dict.fromkeys((IN_CLUSTER_SERVER, "hub", "in-cluster"), OWN),
        **dict.fromkeys(("https://edge", "edge"), EDGE),
        **dict.fromkeys(("https://idle", "idle"), Capabilities("1.29.3")),
    }


def test_a_name_means_the_one_cluster_that_has_it():
    secrets = [secret("twin", "https://a", "1.30"), secret("twin", "https://b"), secret("in-cluster", "https://c")]
    known = capabilities_by_destination(PlaneInfo(own_cluster=OWN), secrets, None)
    assert known == {IN_CLUSTER_SERVER: OWN, "https://a": Capabilities("1.30")}
