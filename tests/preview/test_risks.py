"""Each risk, through a query. The rules behind them are compared with the real programs in test_against_*."""

import pytest

from tests.lab.fleet import ARGO, IN_CLUSTER, resource
from tests.preview.previewing import (
    FINALIZER,
    PRUNING,
    PULL,
    QUERY,
    REPO,
    application,
    by_name,
    compared,
    config_map,
    owned,
    parent,
    preview,
    propose,
    written,
)

BROKEN = "apiVersion: v1\nkind: ConfigMap\nmetadata: ["


def risks(client):
    found = by_name(preview(client, "name risks { kind message }"))
    return {name: node["risks"] and [tuple(risk.values()) for risk in node["risks"]] for name, node in found.items()}


def kinds(client):
    return {name: own and [kind for kind, _ in own] for name, own in risks(client).items()}


def test_a_broken_app_is_listed_with_the_cause_and_fails_no_other(repository, fleet):
    names = ("web", "api", "already", "gone")
    files = {f"{name}/map.yaml": config_map(name) for name in names} | {"already/map.yaml": BROKEN}
    repository.commit("Start", written(files | {"root/pinned.json": application("pinned", "api")}))
    edits = {
        "web/map.yaml": BROKEN,
        "api/map.yaml": config_map("api", 2),
        "already/map.yaml": BROKEN + "[",
        "gone/map.yaml": None,
    }
    declared = {"root/pinned.json": application("pinned", "api", revision="v9"), "root/new.json": application("new")}
    propose(repository, edits | declared)
    with fleet(parent("root"), application("pinned", "api"), *map(application, names)) as stage:
        broken = {name: ["DOES_NOT_RENDER"] for name in ("gone", "new", "pinned", "web")}
        assert kinds(stage.client) == {"already": None, "api": [], "root": []} | broken
        assert "map.yaml, line 4" in risks(stage.client)["web"][0][1]
        assert "no branch or tag that matches 'v9'" in risks(stage.client)["pinned"][0][1]
        reply = stage.client.reply(QUERY % "name changes { reason objects { name } }", repo=REPO, revision=PULL)
    apps = by_name(reply["data"]["gitOpsPreview"])
    assert apps["api"]["changes"] == {"reason": None, "objects": [{"name": "api"}]}
    assert "map.yaml, line 4" in apps["web"]["changes"]["reason"]


def test_an_app_that_cannot_be_judged_is_listed_without_a_verdict(repository, fleet):
    repository.commit("Start", written({"web/map.json": config_map("web")}))
    propose(repository, {"web/map.json": config_map("web", 2)})
    with fleet(application("web", source={"plugin": {"name": "sops"}})) as stage:
        (web,) = preview(stage.client, "risks { kind } changes { reason objects { name } }")["apps"]["nodes"]
    assert (web["risks"], web["changes"]["objects"]) == (None, None)
    assert "plugin" in web["changes"]["reason"]


def test_an_immutable_field_is_no_risk_in_an_object_that_is_created_again(repository, fleet):
    def jobs(image):
        notes = {"plain": {}, "hook": {"argocd.argoproj.io/hook": "PreSync"}}
        notes["forced"] = {"argocd.argoproj.io/sync-options": "Force=true,Replace=true"}
        spec = {"template": {"spec": {"containers": [{"name": "run", "image": image}]}}}
        return {
            f"web/{name}.json": resource("batch/v1", "Job", name, annotations=own) | {"spec": spec}
            for name, own in notes.items()
        }

    repository.commit("Start", written(jobs("run:1")))
    propose(repository, jobs("run:2"))
    with fleet(application("web")) as stage:
        assert risks(stage.client) == {
            "web": [("IMMUTABLE_FIELD", "Job plain: Kubernetes does not let spec.template change")]
        }


@pytest.mark.parametrize(("policy", "expected"), [(PRUNING, ["DELETES"]), ({"automated": {}}, []), ({}, [])])
def test_a_removed_app_loses_its_objects_only_if_its_parent_prunes(repository, fleet, policy, expected):
    web = application("web", finalizers=[FINALIZER])
    repository.commit(
        "Start", written({"root/web.json": web, "root/map.json": config_map("a"), "web/map.json": config_map("b")})
    )
    propose(repository, {"root/web.json": None})
    with fleet(parent("root", syncPolicy=policy), web) as stage:
        assert kinds(stage.client)["web"] == expected


def test_a_project_that_the_same_change_edits_counts_as_it_would_be(repository, fleet):
    def project(*namespaces):
        places = [{"server": IN_CLUSTER, "namespace": name} for name in namespaces]
        return resource(ARGO, "AppProject", "team", "argocd") | {"spec": {"sourceRepos": ["*"], "destinations": places}}

    repository.commit("Start", written({"root/project.json": project("web"), "new/map.json": config_map("new")}))
    new = {"root/new.json": application("new", namespace="shop", project="team")}
    with fleet(parent("root"), project("web")) as stage:
        propose(repository, new)
        assert kinds(stage.client)["new"] == ["NOT_PERMITTED"]
        propose(repository, new | {"root/project.json": project("web", "shop")})
        assert kinds(stage.client)["new"] == []


@pytest.mark.parametrize(
    ("keys", "data", "refused"),
    [
        ({"namespaces": "argocd, web", "clusterResources": "true"}, {}, []),
        ({"namespaces": "argocd,shop", "clusterResources": "true"}, {}, ["does not list the namespace 'web'"]),
        ({"namespaces": "argocd,web"}, {}, ["does not permit the cluster-scoped kind ClusterRole"]),
        ({}, {"cluster.inClusterEnabled": "false"}, ["cluster.inClusterEnabled"]),
    ],
)
def test_a_clusters_settings_can_refuse_an_app(repository, fleet, keys, data, refused):
    labels = {"argocd.argoproj.io/secret-type": "cluster"}
    cluster = resource("v1", "Secret", "own", "argocd", labels=labels) | {"stringData": {"server": IN_CLUSTER} | keys}
    settings = resource("v1", "ConfigMap", "argocd-cm", "argocd") | {"data": data}
    repository.commit("Start", written({"web/map.json": config_map("web")}))
    propose(repository, {"web/role.json": resource("rbac.authorization.k8s.io/v1", "ClusterRole", "reader")})
    with fleet(application("web"), cluster, settings) as stage:
        found = risks(stage.client)["web"]
    for (kind, message), text in zip(found, refused, strict=True):
        assert (kind, text in message) == ("NOT_PERMITTED", True)


def test_a_deletion_is_a_risk_exactly_where_the_comparison_shows_it(repository, fleet):
    claim = resource("v1", "PersistentVolumeClaim", "data")
    start = repository.commit("Start", written({"web/claim.json": claim, "web/map.json": config_map("web")}))
    propose(repository, {"web/claim.json": None})
    in_steps = compared(owned(application("in-steps", "web"), "rolling"), start)
    operation = {"initiatedBy": {"automated": True}, "sync": {"prune": True}}
    in_steps["status"]["operationState"] = {"phase": "Succeeded", "operation": operation}
    apps = [in_steps, application("pruning", "web", syncPolicy=PRUNING), application("manual", "web")]
    with fleet(*apps) as stage:
        found = by_name(preview(stage.client, "name risks { kind } changes { objects { difference } }"))
    deleted = ([{"kind": "DELETES"}], [{"difference": "REMOVED"}])
    assert {name: (node["risks"], node["changes"]["objects"]) for name, node in found.items()} == {
        "in-steps": deleted,
        "manual": ([], [{"difference": "KEPT"}]),
        "pruning": deleted,
    }


def test_a_synced_app_that_may_be_emptied_loses_its_objects(repository, fleet):
    start = repository.commit("Start", written({"web/map.json": config_map("web"), "web/README": "notes"}))
    propose(repository, {"web/map.json": None})
    policies = {"allowed": {"automated": {"prune": True, "allowEmpty": True}}, "guarded": PRUNING}
    with fleet(*(compared(application(name, "web", syncPolicy=own), start) for name, own in policies.items())) as stage:
        assert kinds(stage.client) == {"allowed": ["DELETES"], "guarded": []}
