"""`sync` and `rollback`, as the installed program, against real Argo CD."""

import json

import pytest

from tests.cli.program import run
from tests.fleet.manifests import fields_of
from tests.journeys.managed_apps import ManagedApps, config_map
from tests.lab.fleet import resource
from tests.lab.git import GitDaemon


@pytest.fixture(scope="module")
def lab(argocd, git_daemon):
    with ManagedApps(argocd, git_daemon.repository("commanded"), settle_seconds=1, git_poll_seconds=1) as lab:
        yield lab


def ends(code, *words):
    done = run(*words)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_sync_and_roll_back(lab):
    url = ("--url", lab.client.url)
    local = ("--kubeconfig", lab.kubernetes.kubeconfig, "--git-allow", GitDaemon.ALLOW)

    def commit(message, files):
        made = lab.repository.commit(message, files)
        lab.until("by-hand", "revision", lambda app: app["revision"] == made)
        return made

    first = lab.repository.commit(
        "Begin", {"by-hand/a.json": config_map("by-hand"), "by-hand/b.json": config_map("old")}
    )
    lab.create("by-hand", syncPolicy={"syncOptions": ["PrunePropagationPolicy=background"]})
    lab.until("by-hand", "sync", lambda app: app["sync"] == "OutOfSync")
    assert f"by-hand was synced to {first[:7]}" in ends(0, "sync", "by-hand", *url)
    lab.until("by-hand", "lastDeploy { outcome }", lambda app: app["lastDeploy"] == {"outcome": "GOOD"})
    assert "no GOOD deploy differs from what runs" in ends(1, "rollback", "by-hand", *url)

    second = commit("Release 2", {"by-hand/a.json": config_map("by-hand", "2"), "by-hand/b.json": None})
    commit("Release 3", {"by-hand/a.json": config_map("by-hand", "3")})
    before = lab.argocd.application("by-hand")["status"]["operationState"]
    said = ends(0, "sync", "by-hand", "--revision", second, "--dry-run", *url)
    assert "data.value: 1 → 2" in said and "Release 3" not in said and "ConfigMap/old stays in the cluster" in said
    assert "writes are off" in ends(1, "sync", "by-hand", *local)
    assert lab.argocd.application("by-hand")["status"]["operationState"] == before

    said = ends(0, "sync", "by-hand", "--revision", second, "--prune", "--allow-writes", *local)
    assert "ConfigMap/old removed" in said
    assert (lab.value_of("by-hand"), lab.value_of("old")) == ("2", None)

    lab.until("by-hand", "lastDeploy { deployId }", lambda app: app["lastDeploy"] == {"deployId": 1})
    assert fields_of(lab.client, "by-hand", "lastGoodDeploy { deployId }") == {"lastGoodDeploy": {"deployId": 0}}
    said = ends(0, "rollback", "by-hand", *url)
    assert f"back to #0 {first[:7]}" in said and "data.value: 2 → 1" in said
    assert (lab.value_of("by-hand"), lab.value_of("old")) == ("1", "1")
    assert "99" in ends(1, "rollback", "by-hand", "99", *url)

    commit("Break", {"by-hand/c.json": json.dumps(resource("v1", "ConfigMap", "Not_A_Name"))})
    assert "ended as Failed" in ends(3, "sync", "by-hand", *url)
