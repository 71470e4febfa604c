"""Of several objects with one name, only the last counts. tests/journeys/test_images_with_argocd.py asks Argo CD."""

from gateway.render.helm.generated import GENERATED
from gateway.render.manifests.overrides import without_overridden
from gateway.render.manifests.records import Manifests, PackedObject

RBAC = "rbac.authorization.k8s.io/v1"


def kept(*objects):
    items = tuple(
        {"apiVersion": version, "kind": kind, "metadata": metadata, "position": position}
        for position, (version, kind, metadata) in enumerate(objects)
    )
    return [
        item["position"]
        for item in without_overridden(Manifests(tuple(map(PackedObject.of, items, items))), "own").objects
    ]


def test_the_version_and_the_own_namespace_make_no_difference():
    assert kept(
        ("apps/v1beta1", "Deployment", {"name": "a", "namespace": "own"}), ("apps/v1", "Deployment", {"name": "a"})
    ) == [1]
    assert kept((RBAC, "ClusterRole", {"name": "a", "namespace": "other"}), (RBAC, "ClusterRole", {"name": "a"})) == [1]


def test_other_objects_stay():
    assert kept((RBAC, "Role", {"name": "a", "namespace": "other"}), (RBAC, "Role", {"name": "a"})) == [0, 1]
    assert kept(("a.test/v1", "Thing", {"name": "a"}), ("b.test/v1", "Thing", {"name": "a"})) == [0, 1]
    for metadata in ({"generateName": "a-"}, {"name": f"a-{GENERATED}"}, None):
        assert kept(*[("batch/v1", "Job", metadata)] * 2) == [0, 1]
