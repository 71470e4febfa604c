"""The release, as a real API server's OpenAPI tells it to an account that has no rights."""

import pytest

from gateway.model.releases import BEFORE_3_5, SINCE_3_5
from gateway.sources.kubernetes.application_crd import ApplicationCrd
from gateway.sources.kubernetes.client import Client, ClusterChoice
from tests.cli.doctor import doctor, said
from tests.lab import crds, fleet
from tests.lab.kubernetes import Kubernetes
from tests.lab.processes import wait_for

pytestmark = pytest.mark.slow

SETTINGS = "/api/v1/namespaces/argocd/configmaps/argocd-cm"
OLD_FIELDS, NEW_FIELDS = ("repoURL", "path"), ("repoURL", "path", "tagPrefix")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A server of its own, since these tests change the Application CRD."""
    with Kubernetes(tmp_path_factory.mktemp("crd")) as server:
        yield server.boot(crds.argocd() + crds.argocd("apps.hanzo.ai"))


def give_sources(cluster, fields):
    """Give `spec.source` these fields, or no schema, and wait until OpenAPI shows that."""
    definition = crds.crd("argoproj.io", "Application")
    if fields:
        source = {"type": "object", "properties": {name: {"type": "string"} for name in fields}}
        schema = {"type": "object", "properties": {"spec": {"type": "object", "properties": {"source": source}}}}
        definition["spec"]["versions"][0]["schema"] = {"openAPIV3Schema": schema}
    cluster.apply(definition)

    def is_published():
        link = cluster.request("GET", "/openapi/v3")[1]["paths"].get("apis/argoproj.io/v1alpha1")
        status, document = cluster.request("GET", link["serverRelativeURL"]) if link else (404, "")
        return status == 200 and {name for name in NEW_FIELDS if f"'{name}': {{'type" in str(document)} == set(fields)

    wait_for("OpenAPI", is_published)


async def test_the_document_is_read_once_for_each_change(cluster, monkeypatch):
    kubeconfig = cluster.write_kubeconfig("nobody", {"token": cluster.tokens["nobody"]})
    async with Client(ClusterChoice("lab", kubeconfig, "lab")) as client:
        paths, stream = [], client.stream

        def recorded(path, *arguments, **options):
            paths.append(path)
            return stream(path, *arguments, **options)

        monkeypatch.setattr(client, "stream", recorded)
        crd = ApplicationCrd(client, 60)
        for fields, version in ((), None), (OLD_FIELDS, BEFORE_3_5), (NEW_FIELDS, SINCE_3_5):
            give_sources(cluster, fields)
            assert [await crd.argocd_version() for _ in range(2)] == [version, version]
    assert paths.count("/openapi/v3/apis/argoproj.io/v1alpha1") == 3


def release(cluster, *words):
    return said(doctor("--kubeconfig", cluster.kubeconfig, *words)[1], "plane lab: release")[1]


def test_doctor_says_which_release_was_found_and_how(cluster):
    give_sources(cluster, ())
    assert "not known, so 3.4 is assumed" in release(cluster)
    give_sources(cluster, OLD_FIELDS)
    assert "before 3.5, from the schema of the Application CRD, so Helm 3" in release(cluster)
    give_sources(cluster, NEW_FIELDS)
    assert release(cluster).endswith("3.5 or later, from the schema of the Application CRD")
    cluster.request("PATCH", SETTINGS, {"metadata": {"labels": {"app.kubernetes.io/version": "v3.4.3"}}})
    try:
        assert release(cluster).endswith("v3.4.3, from the version label of argocd-cm")
    finally:
        cluster.request("PATCH", SETTINGS, {"metadata": {"labels": {"app.kubernetes.io/version": None}}})


def test_argo_cds_crd_says_nothing_of_a_fork_beside_it(cluster):
    give_sources(cluster, NEW_FIELDS)
    project = fleet.resource("apps.hanzo.ai/v1alpha1", "AppProject", "default", "fork") | {"spec": {}}
    cluster.apply(fleet.resource("v1", "Namespace", "fork"), project)
    assert "a fork, whose version numbers are not Argo CD's" in release(cluster, "--argocd-namespace", "fork")
