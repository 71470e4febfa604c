"""An object's `hookType` must name the phases in which real Argo CD applies it."""

import json

import pytest

from gateway.compare.hooks import hook_type
from tests.lab import fleet
from tests.lab.argocd import APPLICATIONS
from tests.lab.processes import wait_for

OWN = "hooks"  # the project, the destination namespace, and the prefix of the apps' names
ORDINARY = "as an ordinary object"
# Argo CD's annotation and Helm's.
HOOKS = {
    "none": (None, None),
    "sync": ("Sync", None),
    "two": ("PostSync, PreSync", None),
    "skip": ("Skip", None),
    "skip-among-others": ("Skip,PreSync", None),
    "skip-over-helms": ("Skip", "pre-install"),
    "own-over-helms": ("SyncFail", "pre-install"),
    "misspelt": ("presync", None),
    "misspelt-beside-helms": ("Misspelt", "post-upgrade"),
    "deletion": ("PostDelete", None),
    **{name: (None, name) for name in ("pre-install", "pre-upgrade", "post-install", "post-upgrade")},
    **{name: (None, name) for name in ("test", "pre-rollback", "post-delete", "crd-install")},
    "helms-two": (None, "pre-install, post-upgrade"),
}
IN_TWO_PHASES = ("two", "helms-two")


def hook(name):
    pairs = zip(("argocd.argoproj.io/hook", "helm.sh/hook"), HOOKS[name], strict=True)
    # Under one name, Argo CD would wait without end in the second phase for the first phase's object to be deleted.
    metadata = {"generateName": f"{name}--"} if name in IN_TWO_PHASES else {"name": name}
    metadata["annotations"] = {key: value for key, value in pairs if value}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}


@pytest.fixture(scope="module")
def results(argocd, git_daemon):
    """What Argo CD reports of a sync that succeeds, and then of one that fails, which runs the SyncFail hooks."""
    kubernetes, repository = argocd.kubernetes, git_daemon.repository(OWN)
    # Argo CD reads Helm's annotation whatever the tool. Helm itself would drop a `crd-install` hook.
    files = {f"app/{name}.json": json.dumps(hook(name)) for name in HOOKS}
    invalid = {"app/invalid.json": json.dumps(fleet.resource("v1", "ConfigMap", "Not_a_name"))}
    commits = {"Succeeded": repository.commit("Hooks", files), "Failed": repository.commit("Break", invalid)}
    destination = {"server": fleet.IN_CLUSTER, "namespace": OWN}
    fence = {"sourceRepos": [repository.url], "destinations": [destination]}
    spec = {"project": OWN, "destination": destination, "source": {"repoURL": repository.url, "path": "app"}}

    def ended(commit):
        state = argocd.application(OWN).get("status", {}).get("operationState", {})
        return state.get("finishedAt") and state["operation"]["sync"]["revision"] == commit and state

    project = fleet.resource(fleet.ARGO, "AppProject", OWN, "argocd") | {"spec": fence}
    kubernetes.apply(fleet.resource("v1", "Namespace", OWN), project)
    kubernetes.apply(fleet.resource(fleet.ARGO, "Application", OWN, "argocd") | {"spec": spec})
    found = []
    try:
        for phase, commit in commits.items():
            kubernetes.request("PATCH", f"{APPLICATIONS}/{OWN}", {"operation": {"sync": {"revision": commit}}})
            state = wait_for("the sync", lambda commit=commit: ended(commit))
            assert state["phase"] == phase, state
            found += state["syncResult"]["resources"]
    finally:
        kubernetes.request("DELETE", f"{APPLICATIONS}/{OWN}")
        kubernetes.request("DELETE", f"/apis/{fleet.ARGO}/namespaces/argocd/appprojects/{OWN}")
    return found


@pytest.mark.parametrize("name", HOOKS)
def test_a_hooks_type_is_when_argo_cd_applied_it(results, name):
    theirs = {each.get("hookType", ORDINARY) for each in results if each["name"].partition("--")[0] == name}
    ours = hook_type(hook(name))
    if ours in ("Skip", "PostDelete"):
        assert not theirs
    else:
        assert theirs == set((ours or ORDINARY).split(","))
