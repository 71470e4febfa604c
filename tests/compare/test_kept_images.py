"""An object that is not pruned keeps its images in the cluster."""

import json

import pytest

from tests.compare.commit_cases import after_operation, config_map, folder, reading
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


@pytest.mark.parametrize(("options", "while_running"), [("", None), ("Prune=confirm", "PRUNE_OFF")])
def test_an_object_does_not_read_as_kept_while_a_sync_may_be_pruning_it(tmp_path, options, while_running):
    git = repository(tmp_path)
    annotations = {"argocd.argoproj.io/sync-options": options}
    first = git.commit("Add", {f"web/{name}.json": config_map(name, 1, **annotations) for name in "ab"})
    removal = git.commit("Remove", {"web/b.json": None})
    left_over = {"kind": "ConfigMap", "name": "b", "status": "OutOfSync", "requiresPruning": True}
    apps = []
    for name, phase in (("running", "Running"), ("synced-without-prune", "Succeeded")):
        item = reading(name, folder("web"), removal, first, removal, syncPolicy={"automated": {"prune": True}})
        item["status"]["resources"] = [left_over]
        apps.append(after_operation(item, removal, phase=phase))
    query = "{ gitOpsApps { nodes { lastDeploy { changes { objects { keptBecause } } } } } }"
    with serving_manifests(tmp_path, apps, git) as client:
        objects = [node["lastDeploy"]["changes"]["objects"] for node in client.data(query)["nodes"]]
    assert objects == [[{"keptBecause": while_running}], [{"keptBecause": "PRUNE_OFF"}]]
