"""States that read as well when they are not, each produced by real Argo CD."""

import json
from contextlib import ExitStack
from datetime import timedelta

import pytest

from gateway import findings
from gateway.subscriptions import change_feed
from tests.fleet.manifests import CHART, fields_of, matching
from tests.lab.argocd import APPLICATIONS
from tests.lab.fleet import ARGO, IN_CLUSTER, resource
from tests.lab.git import GitDaemon
from tests.lab.processes import wait_for
from tests.running import serving

PROJECT = "misleading"
IMAGE = "registry.example.test/report"
STATE = """health sync appliedRevision images deletionRequestedAt cd { message } findings { kind message }
    lastDeploy { deployId revision } history { rollbackOf }
    operation { phase revision dryRun partial automated initiatedBy retryCount
        resources { group kind namespace name hookType failed message images } }"""
CONFIG_MAP = json.dumps(resource("v1", "ConfigMap", "{{ .Release.Name }}") | {"data": {"n": "{{ .Values.replicas }}"}})
CONFIG_MAP_CHART = CHART | {"chart/templates/map.yaml": CONFIG_MAP}


def pod(tag):
    return {"restartPolicy": "Never", "containers": [{"name": "main", "image": f"{IMAGE}:{tag}"}]}


def cron_job(tag):
    spec = {"schedule": "0 0 1 1 *", "jobTemplate": {"spec": {"template": {"spec": pod(tag)}}}}
    return json.dumps(resource("batch/v1", "CronJob", "report") | {"spec": spec})


@pytest.fixture(scope="module")
def gateway(argocd):
    spec = {"sourceRepos": ["*"], "destinations": [{"server": IN_CLUSTER, "namespace": PROJECT}]}
    argocd.kubernetes.apply(
        resource("v1", "Namespace", PROJECT),
        resource("v1", "ServiceAccount", "default", PROJECT),
        resource(ARGO, "AppProject", PROJECT, "argocd") | {"spec": spec},
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(change_feed, "RECHECK_SECONDS", 0.5)
        with serving(kubeconfig=argocd.kubernetes.kubeconfig, git_allow=[GitDaemon.ALLOW]) as client:
            yield client


class LiveApp:
    def __init__(self, kubernetes, gateway, name):
        self.kubernetes, self.gateway, self.name = kubernetes, gateway, name
        self.path = f"{APPLICATIONS}/{name}"

    def patch(self, patch):
        status, body = self.kubernetes.request("PATCH", self.path, patch)
        assert status == 200, body

    def start_sync(self, **request):
        """Ask as argocd-server does, which erases the last operation's state."""
        operation = {"initiatedBy": {"username": "on-call"}, "sync": request}
        self.patch({"operation": operation, "status": {"operationState": None}})

    def until(self, wanted):
        """The first answer for which `wanted` holds."""

        def answer():
            app = fields_of(self.gateway, self.name, STATE)
            return app and wanted(app) and app

        return wait_for(self.name, answer)

    def deployed(self, count):
        return self.until(lambda app: len(app["history"]) == count and phase(app) == "Succeeded")

    def has(self, kind):
        return matching(self.gateway, {"name": [self.name], "finding": [kind]}) == [self.name]


def phase(app):
    return (app["operation"] or {}).get("phase")


def messages(app):
    return {finding["kind"]: finding["message"] for finding in app["findings"]}


@pytest.fixture
def create(argocd, gateway):
    with ExitStack() as stack:

        def create(name, repository, path, finalizers=(), **settings):
            source = {"repoURL": repository.url, "path": path, "targetRevision": "main", **settings}
            spec = {"project": PROJECT, "destination": {"server": IN_CLUSTER, "namespace": PROJECT}, "source": source}
            manifest = resource(ARGO, "Application", name, "argocd", finalizers=list(finalizers)) | {"spec": spec}
            argocd.kubernetes.create_many([manifest])
            app = LiveApp(argocd.kubernetes, gateway, name)
            stack.callback(argocd.kubernetes.request, "DELETE", app.path)
            stack.callback(argocd.kubernetes.request, "PATCH", app.path, {"metadata": {"finalizers": None}})
            app.until(lambda state: state["sync"])
            return app

        yield create


def test_a_failed_hook_is_named_and_still_reported_after_a_dry_run(argocd, git_daemon, create):
    repository = git_daemon.repository("hooked")
    first = repository.commit("First", {"app/cron.json": cron_job(1)})
    app = create("hooked", repository, "app")
    app.start_sync(revision=first)
    state = app.deployed(1)
    assert state["lastDeploy"] == {"deployId": 0, "revision": first}
    assert state["images"] == []  # a CronJob that has no pod
    (cron,) = state["operation"]["resources"]
    assert cron == {
        "group": "batch",
        "kind": "CronJob",
        "namespace": PROJECT,
        "name": "report",
        "hookType": None,
        "failed": False,
        "message": "cronjob.batch/report created",
        "images": [f"{IMAGE}:1"],
    }

    hook = resource("v1", "Pod", "smoke", annotations={"argocd.argoproj.io/hook": "PostSync"}) | {"spec": pod("test")}
    second = repository.commit("Second", {"app/cron.json": cron_job(2), "app/hook.json": json.dumps(hook)})
    app.start_sync(revision=second)
    # No kubelet runs here, so the test reports the pod's failure.
    failure = {"status": {"phase": "Failed", "message": "the smoke test failed"}}
    status_path = f"/api/v1/namespaces/{PROJECT}/pods/smoke/status"
    wait_for("the hook", lambda: argocd.kubernetes.request("PATCH", status_path, failure)[0] == 200)
    state = app.until(lambda state: phase(state) == "Failed")
    cron, smoke = state["operation"].pop("resources")
    assert (cron["failed"], cron["images"]) == (False, [f"{IMAGE}:2"])
    assert (smoke["name"], smoke["hookType"], smoke["failed"]) == ("smoke", "PostSync", True)
    assert smoke["message"] == "the smoke test failed"
    assert state["operation"] == {
        "phase": "Failed",
        "revision": second,
        "dryRun": False,
        "partial": False,
        "automated": False,
        "initiatedBy": "on-call",
        "retryCount": 0,
    }
    assert state["appliedRevision"] == first
    assert second in messages(state)["PARTLY_APPLIED"]

    app.start_sync(revision=second, dryRun=True)
    state = app.until(lambda state: phase(state) == "Succeeded")
    assert (state["operation"]["dryRun"], state["appliedRevision"]) == (True, first)
    assert second in messages(state)["PARTLY_APPLIED"]
    assert app.has("PARTLY_APPLIED")

    app.start_sync(revision=repository.commit("Third", {"app/hook.json": None}))
    assert "PARTLY_APPLIED" not in messages(app.deployed(2))


@pytest.mark.parametrize(
    ("name", "path", "settings", "cause"),
    [
        ("no-folder", "absent", {}, "app path does not exist"),
        ("no-values", "chart", {"helm": {"valueFiles": ["absent.yaml"]}}, "absent.yaml"),
    ],
)
def test_an_app_that_cannot_render_says_why(git_daemon, create, name, path, settings, cause):
    repository = git_daemon.repository(name)
    repository.commit("First", CONFIG_MAP_CHART)
    app = create(name, repository, path, **settings)
    state = app.until(lambda state: state["findings"])
    assert (state["health"], state["sync"], state["lastDeploy"]) == ("Healthy", "Unknown", None)
    assert list(messages(state)) == ["CANNOT_COMPARE"]
    assert cause in state["cd"]["message"]
    assert messages(state)["CANNOT_COMPARE"] == f"ComparisonError: {state['cd']['message']}"
    assert app.has("CANNOT_COMPARE")


def test_a_rollback_of_a_helm_parameter_at_the_same_commit(git_daemon, create):
    repository = git_daemon.repository("parameter")
    repository.commit("Only", CONFIG_MAP_CHART)
    app = create("parameter", repository, "chart")
    for count, replicas in enumerate("2323", 1):
        app.patch({"spec": {"source": {"helm": {"parameters": [{"name": "replicas", "value": replicas}]}}}})
        app.start_sync()
        state = app.deployed(count)
    assert [deploy["rollbackOf"] for deploy in state["history"]] == [None, 0, None, None]


def test_a_deletion_becomes_stuck_by_the_clock_alone(argocd, git_daemon, gateway, create, monkeypatch):
    repository = git_daemon.repository("held")
    repository.commit("Only", CONFIG_MAP_CHART)
    app = create("held", repository, "chart", finalizers=["example.test/hold"])
    argocd.kubernetes.request("DELETE", app.path)
    state = app.until(lambda state: state["deletionRequestedAt"])
    assert state["deletionRequestedAt"] == argocd.application("held")["metadata"]["deletionTimestamp"]
    assert "STUCK_DELETING" not in messages(state)

    changes = """subscription($where: GitOpsAppFilter) {
        gitOpsAppChanged(where: $where, initial: true) { type app { findings { kind message } } } }"""
    with (
        gateway.subscribe(changes, where={"name": ["held"]}) as selecting,
        gateway.subscribe(changes, where={"name": ["held"], "finding": ["STUCK_DELETING"]}) as filtering,
    ):
        assert (len(selecting.snapshot()), filtering.snapshot()) == (1, [])
        monkeypatch.setattr(findings, "MAX_DELETION_TIME", timedelta(seconds=1))
        assert filtering.event()["type"] == "ADDED"
        event = selecting.until(lambda event: "STUCK_DELETING" in messages(event["app"]))[-1]
    assert state["deletionRequestedAt"] in messages(event["app"])["STUCK_DELETING"]
    assert app.has("STUCK_DELETING")
