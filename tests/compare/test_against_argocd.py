"""Real Argo CD deploys the apps of a monorepo through unrelated commits, a merge, a rollback and a force-push."""

import pytest

from tests.compare.building import changes, merge, pending, source
from tests.lab import fleet, tools
from tests.lab.argocd import APPLICATIONS
from tests.lab.git import GitDaemon
from tests.lab.processes import wait_for
from tests.render.manifests.building import config_map, deployment, kustomization
from tests.running import serving

OWN = "compared"  # the project, the namespace and the repository
WEB, JOBS, BROKEN = f"{OWN}-web", f"{OWN}-jobs", f"{OWN}-broken"
SELECTION = "changed commits { message } removedCommits { message } files { path }"
UNCHANGED = {"changed": False, "commits": [], "removedCommits": [], "files": []}


class Monorepo:
    """Two Kustomize apps, and a Helm app with a `$ref` source. None syncs by itself."""

    def __init__(self, argocd, repository):
        self.argocd, self.repository = argocd, repository
        url, destination = repository.url, {"server": fleet.IN_CLUSTER, "namespace": OWN}
        chart = source("charts/app", url, helm={"valueFiles": ["$own/charts/app/jobs.yaml"]})
        specs = {WEB: {"source": source("web", url)}, JOBS: {"sources": [chart, source(None, url, ref="own")]}}
        specs[BROKEN] = {"source": source("broken", url)}
        project = {"sourceRepos": [url], "destinations": [destination]}
        argocd.kubernetes.apply(
            fleet.resource("v1", "Namespace", OWN),
            fleet.resource(fleet.ARGO, "AppProject", OWN, "argocd") | {"spec": project},
        )
        argocd.kubernetes.create_many(
            fleet.resource(fleet.ARGO, "Application", name, "argocd")
            | {"spec": {"project": OWN, "destination": destination} | spec}
            for name, spec in specs.items()
        )

    def history(self, name):
        return self.argocd.application(name).get("status", {}).get("history", [])

    def compare(self, name):
        """Wait until Argo CD has compared the app with the head of the branch."""
        head = self.repository.git("rev-parse", "main")

        def compared():
            sync = self.argocd.application(name).get("status", {}).get("sync", {})
            if set(sync.get("revisions") or [sync.get("revision")]) == {head}:
                return True
            self.argocd.refresh(name)
            return False

        wait_for(f"the comparison of {name}", compared)

    def fail_to_compare(self, name):
        def failed():
            if self.argocd.application(name)["status"]["sync"]["status"] == "Unknown":
                return True
            self.argocd.refresh(name)
            return False

        wait_for(f"the failed comparison of {name}", failed)

    def sync(self, name, **options):
        self.compare(name)
        count = len(self.history(name))
        self.argocd.kubernetes.request("PATCH", f"{APPLICATIONS}/{name}", {"operation": {"sync": options}})
        wait_for(name, lambda: len(self.history(name)) > count and "operation" not in self.argocd.application(name))


def web(tag):
    images = [{"name": "nginx", "newTag": tag}]
    return {"web/kustomization.yaml": kustomization(resources=["../base"], images=images)}


@pytest.fixture(scope="module")
def client(argocd, git_daemon):
    repository = git_daemon.repository(OWN)
    base = {
        "base/kustomization.yaml": kustomization(resources=["web.yaml", "settings.yaml"]),
        "base/web.yaml": deployment(),
        "base/settings.yaml": config_map("settings", mode="old"),
        "broken/kustomization.yaml": kustomization(resources=["map.yaml"]),
        "broken/map.yaml": config_map("map", mode="old"),
    }
    first = repository.commit("Begin", fleet.CHART | base | web("1") | {"charts/app/jobs.yaml": "replicas: 2\n"})
    monorepo = Monorepo(argocd, repository)
    try:
        monorepo.sync(WEB)
        monorepo.sync(JOBS)
        monorepo.sync(BROKEN)

        repository.commit("Release web 2", web("2"))
        repository.commit("Add another app", {"charts/app/other.yaml": "replicas: 9\n"})
        monorepo.sync(WEB)
        monorepo.sync(JOBS)

        repository.git("branch", "feature", first)
        repository.commit("Change the mode", {"base/settings.yaml": config_map("settings", mode="new")}, "feature")
        merge(repository, "feature", "Merge the feature")
        monorepo.sync(WEB)
        oldest = monorepo.history(WEB)[0]
        monorepo.sync(WEB, revision=oldest["revision"], source=oldest["source"])

        kept = repository.git("rev-parse", "main")
        repository.commit("Scale the jobs by mistake", {"charts/app/jobs.yaml": "replicas: 30\n"})
        monorepo.sync(JOBS)
        repository.git("update-ref", "refs/heads/main", kept)
        repository.git("gc", "--quiet", "--prune=now")
        repository.commit("Scale the jobs", {"charts/app/jobs.yaml": "replicas: 3\n"})
        monorepo.sync(JOBS)
        repository.commit("Make a typo", {"broken/kustomization.yaml": kustomization(resources=["typo.yaml"])})
        monorepo.fail_to_compare(BROKEN)
        monorepo.compare(WEB)

        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PATH", tools.environment()["PATH"])
            with serving(kubeconfig=argocd.kubernetes.kubeconfig, git_allow=[GitDaemon.ALLOW]) as client:
                yield client
    finally:
        for name in (WEB, JOBS, BROKEN):
            argocd.kubernetes.request("DELETE", f"{APPLICATIONS}/{name}")


def test_a_release_a_merge_and_a_rollback(client):
    release, merge, rollback = changes(client, f"{SELECTION} images {{ before after }} complete", WEB)
    changed = UNCHANGED | {"changed": True, "images": [], "complete": True}
    assert release == changed | {
        "commits": ["Release web 2"],
        "files": ["web/kustomization.yaml"],
        "images": [("nginx:1", "nginx:2")],
    }
    assert merge == changed | {"commits": ["Change the mode"], "files": ["base/settings.yaml"]}
    rollback["removedCommits"].sort()  # They may have been made in the same second.
    assert rollback == changed | {
        "removedCommits": ["Change the mode", "Release web 2"],
        "files": ["base/settings.yaml", "web/kustomization.yaml"],
        "images": [("nginx:2", "nginx:1")],
    }


def test_a_sync_would_undo_the_rollback(client):
    found = pending(client, "commits { message } settings { path } objects { kind fields { before after } }", WEB)
    assert (sorted(found["commits"]), found["settings"]) == (["Change the mode", "Release web 2"], [])
    assert found["objects"] == [("ConfigMap", [("old", "new")]), ("Deployment", [("nginx:1", "nginx:2")])]


def test_other_apps_commits_and_a_force_push(client):
    unrelated, *around_the_lost_commit = changes(client, f"{SELECTION} values {{ path }} reason", JOBS)
    assert unrelated == UNCHANGED | {"values": [], "reason": None}
    assert len(around_the_lost_commit) == 2
    for found in around_the_lost_commit:
        assert "a force-push may have removed it" in found.pop("reason")
        assert set(found.values()) == {None}
    assert pending(client, SELECTION, JOBS) == UNCHANGED


def test_the_commit_that_broke_the_build_is_found_although_argo_cd_reports_none(client):
    assert client.data(f'{{ gitOpsApp(name: "{BROKEN}") {{ revision }} }}')["revision"] in (None, "main")
    assert pending(client, "commits { message }", BROKEN) == {"commits": ["Make a typo"]}
