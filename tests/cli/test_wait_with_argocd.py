"""`wait`, as the installed program, against real Argo CD. The lab has no kubelet, so the tests report rollouts."""

import json
from contextlib import ExitStack

import pytest

from tests.cli.program import run, started
from tests.lab.argocd import APPLICATIONS
from tests.lab.fleet import ARGO, IN_CLUSTER, resource
from tests.lab.git import GitDaemon
from tests.lab.processes import LOOPBACK, wait_for
from tests.lab.proxy import Proxy
from tests.running import serving

NAME = "awaited"  # of the namespace and the project
DEPLOYMENTS = f"/apis/apps/v1/namespaces/{NAME}/deployments"
DESTINATION = {"server": IN_CLUSTER, "namespace": NAME}
REFRESH = "argocd.argoproj.io/refresh"


def config_map(name, value="1", **metadata):
    return json.dumps(resource("v1", "ConfigMap", name, **metadata) | {"data": {"value": value}})


def deployment(name, tag):
    container = {"name": "main", "image": f"registry.example.test/web:{tag}"}
    template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}}
    spec = {"replicas": 1, "selector": {"matchLabels": {"app": name}}, "template": template}
    return json.dumps(resource("apps/v1", "Deployment", name) | {"spec": spec})


class App:
    """An app that reads the folder `app` of its repository, and is synced only when a test asks."""

    def __init__(self, argocd, repository, name, url):
        self.argocd, self.kubernetes, self.repository = argocd, argocd.kubernetes, repository
        self.name, self.url = name, url

    def status(self):
        return self.argocd.application(self.name).get("status", {})

    def patch(self, patch, path=None):
        status, body = self.kubernetes.request("PATCH", path or f"{APPLICATIONS}/{self.name}", patch)
        assert status == 200, body

    def compare(self):
        head = self.repository.git("rev-parse", "main")

        def is_compared():
            if self.status().get("sync", {}).get("revision") == head:
                return True
            self.argocd.refresh(self.name)
            return False

        wait_for(f"the comparison of {self.name}", is_compared)

    def request_sync(self, **options):
        self.patch({"operation": {"sync": {"revision": self.repository.git("rev-parse", "main"), **options}}})

    def sync(self, phase="Succeeded", **options):
        self.patch({"status": {"operationState": None}})  # as argocd-server does for a new operation
        self.request_sync(**options)
        wait_for(f"a sync of {self.name}", lambda: "operation" not in self.argocd.application(self.name))
        assert self.status()["operationState"]["phase"] == phase, self.status()["operationState"]
        if not options.get("dryRun"):
            self._await_refresh()

    def _await_refresh(self):
        """Argo CD reads the branch again after a sync. On a busy machine it would find the test's next commit."""
        self.patch({"metadata": {"annotations": {REFRESH: "normal"}}})

        def is_refreshed():
            return REFRESH not in self.argocd.application(self.name)["metadata"].get("annotations", {})

        wait_for(f"the refresh of {self.name}", is_refreshed)

    def roll_out(self, health):
        path = f"{DEPLOYMENTS}/{self.name}"
        generation = self.kubernetes.request("GET", path)[1]["metadata"]["generation"]
        stalled = {"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}
        counts = dict.fromkeys(("replicas", "updatedReplicas", "readyReplicas", "availableReplicas"), 1)
        conditions = [stalled] if health == "Degraded" else None
        self.patch({"status": {"observedGeneration": generation, "conditions": conditions, **counts}}, f"{path}/status")
        wait_for(f"{self.name} to be {health}", lambda: self.status()["health"]["status"] == health)

    def waiting(self, *flags):
        return started("wait", self.name, "--url", self.url, *flags)


def run_wait(app, *flags):
    return run("wait", app.name, "--url", app.url, *flags)


@pytest.fixture(scope="module")
def gateway(argocd):
    project = resource(ARGO, "AppProject", NAME, "argocd")
    project["spec"] = {"sourceRepos": ["*"], "destinations": [DESTINATION | {"namespace": "*"}]}
    argocd.kubernetes.apply(resource("v1", "Namespace", NAME), project)
    with serving(kubeconfig=argocd.kubernetes.kubeconfig, git_allow=[GitDaemon.ALLOW], git_poll_seconds=1) as client:
        yield client


@pytest.fixture
def create(argocd, git_daemon, gateway):
    def create_app(suffix, make_object):
        name = f"{NAME}-{suffix}"
        repository = git_daemon.repository(name)
        repository.commit("Begin", {"app/main.json": make_object(name, "1")})
        source = {"repoURL": repository.url, "path": "app", "targetRevision": "main"}
        spec = {"project": NAME, "destination": DESTINATION, "source": source}
        argocd.kubernetes.create_many([resource(ARGO, "Application", name, "argocd") | {"spec": spec}])
        stack.callback(argocd.kubernetes.request, "DELETE", f"{APPLICATIONS}/{name}")
        app = App(argocd, repository, name, gateway.url)
        app.compare()
        app.sync()
        return app

    with ExitStack() as stack:
        yield create_app


def test_a_commit_in_a_monorepo_and_a_dry_run(create):
    app = create("monorepo", config_map)
    own = app.repository.commit("Change the app", {"app/main.json": config_map(app.name, "2")})
    with app.waiting("--commit", own) as waiting:
        waiting.says(f"which does not include {own[:7]}")  # though it is Synced and Healthy
        app.repository.commit("Change another app", {"other/main.json": config_map("other")})
        app.compare()
        waiting.says("OutOfSync, and auto-sync is off")
        app.sync(dryRun=True)
        with app.waiting("--commit", own, "--timeout=2s") as impatient:
            impatient.ends(4, "not ready after 2s: its sync status is OutOfSync")
        assert waiting.process.poll() is None
        app.sync()
        waiting.ends(0, f"with all that {own[:7]} changes in it")

    # Argo CD deploys neither of these commits, and the branch has moved past both by the time that it looks.
    deploys = len(app.status()["history"])
    elsewhere = app.repository.commit("Change another app again", {"other/main.json": config_map("other", "2")})
    reformatted = app.repository.commit("Reformat", {"app/main.json": config_map(app.name, "2") + "\n"})
    app.repository.commit("Change a third app", {"third/README": "Text.\n"})
    with app.waiting("--commit", elsewhere[:8]) as first, app.waiting("--commit", reformatted) as second:
        app.compare()
        first.ends(0)
        second.ends(0)
    assert len(app.status()["history"]) == deploys

    with app.waiting("--commit", "f" * 40, "--timeout=0") as waiting:
        waiting.ends(4, "none of its repositories has the commit fffffff")


def test_health_from_before_the_sync_and_trouble_from_before_the_commit(create, argocd):
    app = create("health", deployment)
    app.roll_out("Healthy")
    broken = app.repository.commit("Break it", {"app/main.json": deployment(app.name, "2")})

    # While the controller is paused, the app is Synced and Healthy with a sync that has not started.
    with ExitStack() as stack:
        with argocd.controller_paused():
            app.request_sync()
            wait_for("the gateway to see the request", lambda: run_wait(app, "--timeout=0").returncode == 4)
            plain = stack.enter_context(app.waiting())
            pinned = stack.enter_context(app.waiting("--commit", broken))
            plain.says("a sync has been requested")
        plain.says("its health is Progressing")
        pinned.says("its health is Progressing")
        app.roll_out("Degraded")
        plain.ends(3, "it is Degraded")
        pinned.ends(3, "it is Degraded")

    # This fix leaves the Deployment as it is, so the app stays Degraded after the sync until its pods recover.
    fix = app.repository.commit("Fix its settings", {"app/settings.json": config_map(app.name)})
    with app.waiting("--commit", fix) as waiting:
        waiting.says("which does not include")
        app.compare()
        app.sync()
        waiting.says("it is Degraded, but not since a sync of the commit")
        app.roll_out("Healthy")
        waiting.ends(0, "is Synced and Healthy")


def test_a_failed_sync(create):
    app = create("failure", config_map)
    broken = app.repository.commit("Break it", {"app/more.json": config_map("more", namespace="absent")})
    app.compare()
    with app.waiting("--commit", broken) as pinned, app.waiting() as plain:
        pinned.says("OutOfSync")
        plain.says("OutOfSync")
        app.sync("Failed")
        pinned.ends(3, "its sync failed")
        plain.ends(3, "its sync failed")

    fix = app.repository.commit("Fix it", {"app/more.json": config_map("more")})
    app.compare()
    with app.waiting("--commit", fix) as waiting:
        waiting.says("OutOfSync")  # The failure is from before the fix.
        with app.waiting("--commit", broken) as earlier:
            earlier.ends(3, "its sync failed")
        app.sync()
        waiting.ends(0)


def test_a_commit_that_reaches_the_app_through_its_parent(create, argocd, git_daemon):
    name = f"{NAME}-child"
    repository = git_daemon.repository(name)
    repository.commit("Begin", {f"{tag}/main.json": deployment(name, tag) for tag in ("v1", "v2")})
    repository.commit("Break it", {"v3/main.json": config_map(name, namespace="absent")})

    def declaration(path):
        # Argo CD leaves `recurse: false` out of the status, which must not look like an edit that it has yet to see.
        directory = {"recurse": False, "include": "*.json"}
        source = {"repoURL": repository.url, "path": path, "targetRevision": "main", "directory": directory}
        spec = {"project": NAME, "destination": DESTINATION, "source": source}
        return json.dumps(resource(ARGO, "Application", name, "argocd") | {"spec": spec})

    def move_to(path):
        return parent.repository.commit(f"Move the child to {path}", {"app/main.json": declaration(path)})

    parent = create("parent", lambda *_: declaration("v1"))
    child = App(argocd, repository, name, parent.url)
    with ExitStack() as stack:
        stack.callback(argocd.kubernetes.request, "DELETE", f"{APPLICATIONS}/{name}")
        child.compare()
        child.sync()
        child.roll_out("Healthy")

        commit = move_to("v2")
        waiting = stack.enter_context(child.waiting("--commit", commit))
        waiting.says(f"its parent {parent.name} has not applied its Application yet: Argo CD compared it at")
        parent.compare()
        waiting.says("has not applied its Application yet: it has not been synced")
        parent.sync()
        waiting.says("OutOfSync")
        child.sync()
        waiting.says("its health is Progressing")
        child.roll_out("Degraded")
        waiting.ends(3, "it is Degraded")
        child.roll_out("Healthy")
        stack.enter_context(child.waiting("--commit", commit)).ends(0, "is Synced and Healthy")

        waiting = stack.enter_context(child.waiting("--commit", move_to("v3")))
        parent.compare()
        parent.sync()
        waiting.says("OutOfSync")
        child.sync("Failed")
        waiting.ends(3, "its sync failed")


def test_a_stale_plane_and_a_lost_connection(create, argocd):
    app = create("network", config_map)
    with Proxy(argocd.kubernetes.port) as to_cluster:
        kubeconfig = argocd.kubernetes.write_kubeconfig(
            "awaited", {"token": argocd.kubernetes.tokens["admin"]}, to_cluster.url
        )
        with serving(kubeconfig=kubeconfig) as gateway, Proxy(int(gateway.url.rpartition(":")[2])) as to_gateway:
            app.url = f"http://{LOOPBACK}:{to_gateway.port}"
            assert run_wait(app).returncode == 0
            to_cluster.refuse()
            wait_for("a stale plane", lambda: gateway.data("{ gitOpsPlanes { stale } }")[0]["stale"])

            for words in ["apps"], ["show", app.name], ["changes", "--since=1s"], ["services"]:
                assert "is stale, last heard from" in run(*words, "--url", app.url).stderr
            with app.waiting() as waiting, started("wait", "absent", "--url", app.url) as absent:
                waiting.says("its plane is stale")
                absent.says("it was not found, but plane")
                to_gateway.refuse()
                waiting.says("cannot reach")
                to_gateway.restore()
                waiting.says("its plane is stale")
                to_cluster.restore()
                waiting.ends(0, "is Synced and Healthy")
                absent.ends(5, "there is no app absent")


def test_it_watches_a_cluster_itself_and_sees_the_app_go(create, argocd):
    app = create("direct", config_map)
    source = ("--kubeconfig", argocd.kubernetes.kubeconfig, "--git-allow", GitDaemon.ALLOW)
    commit = app.repository.commit("Change the app", {"app/main.json": config_map(app.name, "2")})
    with started("wait", app.name, "--commit", commit, *source) as waiting, app.waiting("--commit=ffff") as doomed:
        waiting.says("which does not include")
        app.compare()
        app.sync()
        waiting.ends(0, "is Synced and Healthy")
        argocd.kubernetes.request("DELETE", f"{APPLICATIONS}/{app.name}")
        doomed.ends(5, f"there is no app {app.name}")
