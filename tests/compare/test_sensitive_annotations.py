"""What `resource.sensitive.mask.annotations` hides in Argo CD is masked here too."""

import json

from gateway.compare.drift import drift_changes
from gateway.sources.argocd_api import DriftedObject
from gateway.values.masking import MASK, Masker
from tests.compare.commit_cases import folder, reading
from tests.fleet.manifests import repository, serving_manifests

SETTINGS = {
    "apiVersion": "v1",
    "kind": "ConfigMap",
    "metadata": {"name": "argocd-cm", "namespace": "argocd", "labels": {"app.kubernetes.io/part-of": "argocd"}},
    "data": {"resource.sensitive.mask.annotations": "other, example.com/note"},
}
QUERY = """{ gitOpsApp(name: "web") { manifests { objects }
  lastDeploy { changes { objects { diff fields { path before after } } } } } }"""


def annotated(kind, note):
    metadata = {"name": "a", "annotations": {"example.com/note": note, "owner": "payments"}}
    return {"apiVersion": "v1", "kind": kind, "metadata": metadata}


def test_manifests_and_changes_mask_them_on_secrets_only(tmp_path):
    git = repository(tmp_path)
    git.commit("Add", {"web/map.json": json.dumps(annotated("ConfigMap", "public"))})
    first, second = (git.commit("Edit", {"web/a.json": json.dumps(annotated("Secret", f"private {n}"))}) for n in "12")
    with serving_manifests(tmp_path, [SETTINGS, reading("web", folder("web"), second, first, second)], git) as client:
        found = client.data(QUERY)
    assert found["manifests"]["objects"] == [annotated("Secret", MASK), annotated("ConfigMap", "public")]
    (change,) = found["lastDeploy"]["changes"]["objects"]
    assert [(each["before"], each["after"]) for each in change["fields"]] == [(MASK, MASK)]
    assert "private" not in change["diff"]


def test_drift_masks_them():
    live, desired = annotated("Secret", "private 1"), annotated("Secret", "private 2")
    drifted = DriftedObject(group=None, kind="Secret", namespace="web", name="a", live=live, desired=desired, size=0)
    (change,) = drift_changes([drifted], Masker(), sensitive_annotations={"example.com/note"})
    assert [(each.before, each.after) for each in change.fields] == [(MASK, MASK)]
    assert [side.masked for side in change.sides()] == [annotated("Secret", MASK)] * 2
