"""What real Argo CD keeps in the cluster: a workload with no Pod, an overridden object, and one that is not pruned."""

import json

import pytest

from tests.fleet.manifests import fields_of
from tests.journeys.managed_apps import NAME, ManagedApps, config_map, deployment
from tests.lab.argocd import APPLICATIONS
from tests.lab.processes import wait_for
from tests.lab.releases import argocd_is_before
from tests.running import serving
from tests.search.searching import Found, search

HEALING = {"automated": {"prune": True, "selfHeal": True}}
WEB = f"/apis/apps/v1/namespaces/{NAME}/deployments/idle-web"
OBJECTS = "objects { name difference keptBecause }"


@pytest.fixture(scope="module")
def lab(argocd, git_daemon):
    with ManagedApps(argocd, git_daemon.repository("kept")) as lab:
        yield lab


def test_a_workload_with_no_pod_is_found_after_a_self_heal(lab):
    files = {"idle/web.json": deployment("idle-web", "shop/web:1"), "idle/idle.json": deployment("idle", "worker:2.14")}
    lab.repository.commit("Begin", files)

    def found(client, version):
        return search(client, {"usesImage": {"name": "worker", "version": version}}, name=["idle"])

    def is_repaired():
        has_its_replicas = lab.kubernetes.request("GET", WEB)[1]["spec"]["replicas"] != 3
        return has_its_replicas and "operation" not in lab.argocd.application("idle")

    # This gateway may not read git, so it has only the reports that it has seen.
    with serving(kubeconfig=lab.kubernetes.kubeconfig) as without_git:
        lab.create("idle", syncPolicy=HEALING)
        lab.until("idle", "sync lastDeploy { deployId }", lambda app: app["sync"] == "Synced" and app["lastDeploy"])
        for _ in range(4):  # Just after the first sync, Argo CD may still take both Deployments to be out of sync.
            lab.patch(WEB, {"spec": {"replicas": 3}})
            wait_for("the repair", is_repaired)
            if "worker" not in json.dumps(lab.argocd.application("idle")["status"]):
                break
        healed = {"sync": "Synced", "operation": {"partial": True, "phase": "Succeeded"}}
        for client in (lab.client, without_git):
            wait_for("the self-heal", lambda: fields_of(client, "idle", "sync operation { partial phase }") == healed)  # noqa: B023
        assert "worker" not in json.dumps(lab.argocd.application("idle")["status"])
        assert found(without_git, "<2.17") == Found({"idle"})
        assert found(without_git, "<2.10") == Found(set(), {"idle"})  # Only git has its init containers.
    with lab.gateway() as restarted:
        assert (found(restarted, "<2.17"), found(restarted, "<2.10")) == (Found({"idle"}), Found(set()))
    with serving(kubeconfig=lab.kubernetes.kubeconfig) as restarted_without_git:
        assert found(restarted_without_git, "<2.17") == Found(set(), {"idle"})


def test_the_last_object_of_a_name_is_the_one_applied(lab):
    files = {"vendor/a.json": deployment("twice", "job:1"), "ours/a.json": deployment("twice", "job:2", namespace=NAME)}
    lab.repository.commit("Begin", files | {"ours/b.json": deployment("twice", "job:3")})
    lab.create("twice", sources=[lab.source("vendor"), lab.source("ours")], source=None, syncPolicy=HEALING)
    lab.until("twice", "sync", lambda app: app["sync"] == "Synced")
    live = lab.kubernetes.request("GET", f"/apis/apps/v1/namespaces/{NAME}/deployments/twice")[1]
    image = live["spec"]["template"]["spec"]["containers"][0]["image"]
    manifests = fields_of(lab.client, "twice", "manifests { images objects }")["manifests"]
    assert (manifests["images"], len(manifests["objects"])) == ([image], 1)


def test_an_object_that_is_not_pruned_is_said_to_stay(lab):
    cases = {  # the object's option, the app's policy, the blockers, the field that has the change, and its reason
        "pruned": (None, HEALING, [], "lastDeploy", None),
        "never": ("Prune=false", HEALING, ["PRUNE_OFF"], "lastDeploy", "PRUNE_FALSE"),
        "never-again": ("Prune=false", {"automated": {"prune": True}}, ["PRUNE_OFF"], "lastDeploy", "PRUNE_FALSE"),
        "confirm": ("Prune=confirm", HEALING, ["PRUNE_OFF", "OPERATION_RUNNING"], "pendingChanges", "PRUNE_CONFIRM"),
        "no-prune": (None, {"automated": {}}, ["PRUNE_OFF"], "pendingChanges", "PRUNE_OFF"),
        "whole-app": (None, HEALING | {"syncOptions": ["Prune=false"]}, ["PRUNE_OFF"], "lastDeploy", "PRUNE_FALSE"),
    }
    if argocd_is_before("3.4"):
        cases["whole-app"] = (None, cases["whole-app"][1], [], "lastDeploy", None)
    files = {}
    for name, (option, *_) in cases.items():
        annotations = {"argocd.argoproj.io/sync-options": option} if option else {}
        files |= {
            f"{name}/a.json": config_map(f"{name}-a"),
            f"{name}/b.json": config_map(name, annotations=annotations),
        }
    lab.repository.commit("Begin", files)
    for name, (_, policy, *_) in cases.items():
        lab.create(name, syncPolicy=policy)
    for name in cases:
        lab.until(name, "sync lastDeploy { deployId }", lambda app: app["sync"] == "Synced" and app["lastDeploy"])
    commit = lab.repository.commit("Remove", {f"{name}/b.json": None for name in cases})
    lab.argocd.refresh(*cases)

    for name, (_, _, blockers, field, reason) in cases.items():

        def has_settled(app, blockers=blockers, field=field):
            is_deployed = app["lastDeploy"]["revision"] == commit
            kinds = [blocker["kind"] for blocker in app["blockers"]]
            return app["revision"] == commit and kinds == blockers and is_deployed == (field == "lastDeploy")

        lab.until(name, "revision blockers { kind } lastDeploy { revision }", has_settled)
        app = fields_of(lab.client, name, f"pendingChanges {{ {OBJECTS} }} lastDeploy {{ changes {{ {OBJECTS} }} }}")
        changes = app["lastDeploy"]["changes"] if field == "lastDeploy" else app[field]
        assert changes["objects"] == [
            {"name": name, "difference": "KEPT" if reason else "REMOVED", "keptBecause": reason}
        ]
        assert (lab.value_of(name) is not None) == bool(reason)
    assert "ConfigMap/confirm" in fields_of(lab.client, "confirm", "blockers { message }")["blockers"][0]["message"]
    lab.patch(f"{APPLICATIONS}/confirm", {"status": {"operationState": {"phase": "Terminating"}}})
