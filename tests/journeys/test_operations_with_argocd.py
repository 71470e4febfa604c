"""Real Argo CD carries out what is asked for through GraphQL."""

import json
from contextlib import ExitStack

import pytest

from tests.journeys.writing import REFRESH, ROLLBACK, SYNC, TERMINATE
from tests.lab.argocd import APPLICATIONS
from tests.lab.fleet import ARGO, IN_CLUSTER, resource
from tests.lab.git import GitDaemon
from tests.lab.processes import wait_for
from tests.running import serving

PROJECT = "operated"
STATE = """name revision appliedRevision sync operation { phase message }
    history { deployId initiatedBy automated rollbackOf sources { revision } }"""
CHANGED = f"""subscription($name: String!) {{
    gitOpsAppChanged(where: {{name: [$name]}}, initial: true) {{ type app {{ {STATE} }} }} }}"""


def config_map(name, release):
    return json.dumps(resource("v1", "ConfigMap", name) | {"data": {"release": release}})


@pytest.fixture(scope="module")
def gateway(argocd):
    policies = [f"p, proj:{PROJECT}:ops, applications, {action}, {PROJECT}/*, allow" for action in ("get", "sync")]
    spec = {
        "sourceRepos": ["*"],
        "destinations": [{"server": IN_CLUSTER, "namespace": f"{PROJECT}*"}],
        "roles": [{"name": "ops", "groups": ["writers"], "policies": policies}],
    }
    project = resource(ARGO, "AppProject", PROJECT, "argocd") | {"spec": spec}
    argocd.kubernetes.apply(resource("v1", "Namespace", PROJECT), project)
    switches = {"kubernetes_auth": True, "allow_writes": True, "git_allow": [GitDaemon.ALLOW]}
    with serving(kubeconfig=argocd.kubernetes.kubeconfig, **switches) as client:
        yield client


class Operated:
    """An app with no auto-sync, as `writer` acts on it and follows it."""

    def __init__(self, gateway, token, name, subscription):
        self.gateway, self.token, self.subscription = gateway, token, subscription
        self.id = f"GitOpsApp:lab/argocd/{name}"

    def send(self, document, **variables):
        return self.gateway.data(document, self.token, id=self.id, **variables)

    def pushed(self, wanted):
        """The first state that the subscriber is sent for which `wanted` holds."""
        return self.subscription.until(lambda event: event["app"] and wanted(event["app"]))[-1]["app"]

    def deployed(self, count):
        return self.pushed(lambda app: len(app["history"]) == count and phase(app) == "Succeeded")


def phase(app):
    return (app["operation"] or {}).get("phase")


@pytest.fixture
def operate(argocd, gateway):
    kubernetes, token = argocd.kubernetes, argocd.kubernetes.tokens["writer"]
    with ExitStack() as stack:

        def operate(name, repositories, namespace=PROJECT, **more):
            sources = [{"repoURL": each.url, "path": "app", "targetRevision": "main"} for each in repositories]
            spec = {"project": PROJECT, "destination": {"server": IN_CLUSTER, "namespace": namespace}, **more}
            spec |= {"sources": sources} if len(sources) > 1 else {"source": sources[0]}
            kubernetes.create_many([resource(ARGO, "Application", name, "argocd") | {"spec": spec}])
            stack.callback(kubernetes.request, "DELETE", f"{APPLICATIONS}/{name}")
            app = Operated(gateway, token, name, stack.enter_context(gateway.subscribe(CHANGED, token, name=name)))
            app.pushed(lambda state: state["sync"] == "OutOfSync")
            return app

        yield operate


@pytest.mark.parametrize("source_count", [1, 2])
def test_a_sync_a_refresh_and_a_rollback(argocd, git_daemon, gateway, operate, source_count):
    name = f"operated-{source_count}"
    repositories = {part: git_daemon.repository(part) for part in (f"{name}-{n}" for n in range(source_count))}

    def commit(release):
        return [each.commit(release, {"app/cm.json": config_map(part, release)}) for part, each in repositories.items()]

    def running():
        maps = f"/api/v1/namespaces/{PROJECT}/configmaps"
        return {argocd.kubernetes.request("GET", f"{maps}/{part}")[1]["data"]["release"] for part in repositories}

    first = commit("first")
    app = operate(name, repositories.values())
    app.send(SYNC)
    app.deployed(1)
    assert running() == {"first"}

    second = commit("second")
    app.send(REFRESH, hard=True)
    assert app.pushed(lambda state: state["revision"] == second[0])["appliedRevision"] == first[0]
    app.send(SYNC)
    app.deployed(2)
    assert running() == {"second"}

    app.send(ROLLBACK, to=0, uid=argocd.application(name)["metadata"]["uid"])
    history = app.deployed(3)["history"]
    assert running() == {"first"}
    by_writer = {"initiatedBy": "writer", "automated": False}
    assert history == [
        by_writer | {"deployId": id, "rollbackOf": undone, "sources": [{"revision": sha} for sha in commits]}
        for id, undone, commits in ((2, 0, first), (1, None, second), (0, None, first))
    ]
    assert app.send(f"query($id: ID) {{ gitOpsApp(id: $id) {{ {STATE} }} }}")["history"] == history


def test_a_retry_deploys_the_commit_of_the_request_and_not_a_later_one(argocd, git_daemon, operate):
    name, repository = f"{PROJECT}-retried", git_daemon.repository("operated-retried")
    requested = repository.commit("Asked for", {"app/cm.json": config_map(name, "requested")})
    retry = {"limit": 100, "backoff": {"duration": "2s", "factor": 1}}
    app = operate(name, [repository], namespace=name, syncPolicy={"retry": retry})
    app.send(SYNC)
    app.pushed(lambda state: "Retrying" in ((state["operation"] or {}).get("message") or ""))  # for lack of a namespace

    later = repository.commit("Pushed later", {"app/cm.json": config_map(name, "later")})
    argocd.refresh(name)
    app.pushed(lambda state: state["revision"] == later)
    argocd.kubernetes.apply(resource("v1", "Namespace", name))
    assert app.deployed(1)["appliedRevision"] == requested


def test_a_termination(argocd, git_daemon, gateway, operate):
    pod = {"restartPolicy": "Never", "containers": [{"name": "main", "image": "app:1"}]}
    hook = resource("batch/v1", "Job", "migrate", annotations={"argocd.argoproj.io/hook": "PreSync"})
    repository = git_daemon.repository("operated-stuck")
    never_ends = json.dumps(hook | {"spec": {"template": {"spec": pod}}})  # the lab runs no pods
    repository.commit("Stuck", {"app/hook.json": never_ends, "app/cm.json": config_map("stuck", "first")})
    app = operate("operated-stuck", [repository])
    assert gateway.error(TERMINATE, app.token, id=app.id)[0] == "CONFLICT"

    app.send(SYNC)
    # Until this message the controller still writes its progress, which can overwrite a termination.
    settled = "waiting for completion of hook batch/Job/migrate"
    app.pushed(lambda state: phase(state) == "Running" and state["operation"]["message"] == settled)
    app.send(TERMINATE)
    ended = app.pushed(lambda state: phase(state) not in ("Running", "Terminating"))
    assert (phase(ended), ended["history"]) == ("Failed", [])
    assert "terminated" in ended["operation"]["message"].lower()
    wait_for("the request to be cleared", lambda: "operation" not in argocd.application("operated-stuck"))
