"""An object that is not pruned keeps its images in the cluster."""

import json

from tests.compare.commit_cases import folder, reading
from tests.fleet.manifests import repository, serving_manifests


def pod(name, image, options=""):
    metadata = {"name": name, "annotations": {"argocd.argoproj.io/sync-options": options}}
    spec = {"containers": [{"name": "main", "image": image}]}
    return json.dumps({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})


def test_the_image_of_an_object_that_stays_is_neither_gone_nor_replaced(tmp_path):
    git = repository(tmp_path)
    old = {
        "web/kept.json": pod("kept", "kept:1", "Prune=false"),
        "web/pruned.json": pod("pruned", "pruned:1"),
        "web/renamed.json": pod("blue", "web:1", "Prune=false"),
    }
    first = git.commit("Add", old)
    removal = git.commit("Remove", dict.fromkeys(old) | {"web/renamed.json": pod("green", "web:2")})
    query = '{ gitOpsApp(name: "web") { lastDeploy { changes { images { before after } } } } }'
    with serving_manifests(tmp_path, [reading("web", folder("web"), removal, first, removal)], git) as client:
        images = client.data(query)["lastDeploy"]["changes"]["images"]
    assert images == [{"before": "pruned:1", "after": None}, {"before": None, "after": "web:2"}]
