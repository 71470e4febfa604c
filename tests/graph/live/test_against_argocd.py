"""`live` on real Argo CD with its defaults, behind TLS and RBAC. The lab has no nodes, so a Pod's status is set."""

import json
from types import SimpleNamespace

import pytest

from tests.cli.program import run
from tests.lab.fleet import resource
from tests.lab.git import GitDaemon
from tests.lab.kubernetes import Kubernetes
from tests.lab.oidc import Issuer
from tests.lab.processes import wait_for
from tests.lab.secured_argocd import SecuredArgoCd
from tests.running import run_command, serving

pytestmark = pytest.mark.slow

POLICY = """
p, gateway, applications, get, default/shop, allow
p, gateway, applications, get, default/broken, allow
p, ann, applications, get, */*, allow
p, bob, applications, get, default/private, allow
p, reader, applications, get, */*, allow
"""
WHY = """query ($name: String! = "shop") { gitOpsApp(name: $name) { health managedResources { health }
  live { resources(unhealthy: true) { kind name health message images parent events { type reason message count at } } }
} }"""
DRIFT = """query ($name: String! = "shop") { gitOpsApp(name: $name) {
  live { drift { kind name difference fields { path before after } } } } }"""
IMAGE = "registry.example.test/shop:2"
DEPLOYMENT = "/apis/apps/v1/namespaces/shop/deployments/web"
TOKEN = "correcthorse"
CORE = "/api/v1/namespaces/shop"


def workload(password="hunter2-in-git"):
    labels = {"app": "web"}
    container = {"name": "web", "image": IMAGE, "env": [{"name": "DB_PASSWORD", "value": password}]}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [container]}}
    return {"replicas": 2, "selector": {"matchLabels": labels}, "template": template}


def config_map(name, **data):
    return resource("v1", "ConfigMap", name) | {"data": data}


def files(folder, *objects):
    return {f"{folder}/{item['metadata']['name']}.json": json.dumps(item) for item in objects}


def send(kubernetes, method, path, body=None):
    status, reply = kubernetes.request(method, path, body)
    assert status in (200, 201), reply
    return reply


def owned_by(owner):
    reference = {key: owner[key] for key in ("apiVersion", "kind")} | {"controller": True}
    return {"ownerReferences": [reference | {key: owner["metadata"][key] for key in ("name", "uid")}]}


def crash(kubernetes):
    """Do what the controllers and a kubelet would for a container that keeps failing."""
    deployment = send(kubernetes, "GET", DEPLOYMENT)
    replica_set = resource("apps/v1", "ReplicaSet", "web-1", **owned_by(deployment)) | {"spec": workload()}
    replica_set = send(kubernetes, "POST", "/apis/apps/v1/namespaces/shop/replicasets", replica_set)
    send(kubernetes, "POST", f"{CORE}/serviceaccounts", resource("v1", "ServiceAccount", "default"))
    pod = resource("v1", "Pod", "web-1-a", **owned_by(replica_set)) | {"spec": workload()["template"]["spec"]}
    pod = send(kubernetes, "POST", f"{CORE}/pods", pod)
    waiting = {"reason": "CrashLoopBackOff", "message": "back-off 5m0s restarting failed container=web"}
    container = {"name": "web", "image": IMAGE, "imageID": "", "ready": False, "restartCount": 7}
    status = {"phase": "Running", "containerStatuses": [container | {"state": {"waiting": waiting}}]}
    send(kubernetes, "PATCH", f"{CORE}/pods/web-1-a/status", {"status": status})
    involved = {"kind": "Pod", "namespace": "shop", "name": "web-1-a", "uid": pod["metadata"]["uid"]}
    for name, event in {
        "a": {"type": "Normal", "reason": "Pulled", "message": "pulled", "lastTimestamp": "2026-12-01T10:00:00Z"},
        "b": {
            "type": "Warning",
            "reason": "BackOff",
            "message": "no postgres://shop:hunter2-in-event@db/shop",
            "count": 7,
            "lastTimestamp": "2026-12-01T10:05:00Z",
        },
    }.items():
        send(kubernetes, "POST", f"{CORE}/events", resource("v1", "Event", name) | event | {"involvedObject": involved})
    stuck = {"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}
    send(kubernetes, "PATCH", f"{DEPLOYMENT}/status", {"status": {"observedGeneration": 99, "conditions": [stuck]}})


def edit_by_hand(kubernetes):
    send(
        kubernetes,
        "PATCH",
        f"{DEPLOYMENT}?fieldManager=kubectl-edit",
        {"spec": workload("hunter2-by-hand") | {"replicas": 5}},
    )
    send(
        kubernetes,
        "PATCH",
        f"{CORE}/configmaps/options?fieldManager=script",
        {"data": {"mode": "debug", "apiToken": "hunter2-by-hand"}},
    )
    send(kubernetes, "PATCH", f"{CORE}/secrets/login?fieldManager=rotator", {"stringData": {"user": "hunter2-by-hand"}})
    send(kubernetes, "PATCH", f"{CORE}/configmaps/options?fieldManager=script", {"data": {"start": f"trace {TOKEN}"}})
    tracking = {"argocd.argoproj.io/tracking-id": "shop:/ConfigMap:shop/options"}  # as a controller copies it
    send(kubernetes, "POST", f"{CORE}/configmaps", resource("v1", "ConfigMap", "copied", annotations=tracking))


@pytest.fixture(scope="module")
def lab(tmp_path_factory, git_daemon):
    folder, repository = tmp_path_factory.mktemp("live"), git_daemon.repository("live-state")
    shop = files(
        "shop",
        resource("apps/v1", "Deployment", "web") | {"spec": workload()},
        resource("v1", "Secret", "login") | {"stringData": {"user": "hunter2-in-git", "host": "db", "token": TOKEN}},
        config_map("options", mode="normal", apiToken="hunter2-in-git", start=f"run {TOKEN}"),
        resource("v1", "ConfigMap", "skipped", annotations={"argocd.argoproj.io/hook": "Skip"}),
        config_map("retired"),
    )
    repository.commit("Begin", shop | files("private", config_map("one")) | files("broken", config_map("one")))
    with Issuer() as issuer, Kubernetes(folder / "kubernetes") as kubernetes:
        settings = {"oidc.config": json.dumps({"name": "lab", "issuer": issuer.url, "clientID": "argocd"})}
        with SecuredArgoCd(folder, kubernetes.boot(), POLICY, settings) as argocd:
            argocd.boot()
            for name in ("shop", "private", "broken"):
                argocd.add_app(name, repository, name, syncPolicy={"automated": {}})
            for name in ("shop", "private", "broken"):
                argocd.await_status(name, "sync", "Synced")
            path = "/apis/argoproj.io/v1alpha1/namespaces/argocd/applications/shop"
            wait_for("the sync's end", lambda: argocd.application("shop")["status"].get("history"))
            send(kubernetes, "PATCH", path, {"spec": {"syncPolicy": None}})
            crash(kubernetes)
            edit_by_hand(kubernetes)
            changed = {"shop/retired.json": None, "broken/one.json": "{"} | files("shop", config_map("new"))
            head = repository.commit("Go on", changed)
            argocd.refresh("shop", "broken")
            argocd.await_status("broken", "sync", "Unknown")
            argocd.await_status("shop", "health", "Degraded")
            wait_for("the new commit", lambda: argocd.application("shop")["status"]["sync"]["revision"] == head)
            usual = {"kubeconfig": kubernetes.kubeconfig, "argocd_url": [argocd.url], "argocd_timeout_seconds": 60}
            usual |= {"argocd_ca_file": [str(argocd.ca_file)], "max_operation_seconds": 180}
            yield SimpleNamespace(argocd=argocd, kubernetes=kubernetes, issuer=issuer, settings=usual)


@pytest.fixture(scope="module")
def client(lab):
    with serving(
        **lab.settings, argocd_token_file=[str(lab.argocd.token_file)], git_allow=[GitDaemon.ALLOW]
    ) as running:
        yield running


def test_one_query_gives_a_degraded_apps_failing_pod_with_its_reason_and_events(client):
    app = client.data(WHY)
    assert app["health"] == "Degraded"
    assert {each["health"] for each in app["managedResources"]} == {None}
    found = {each["name"]: each for each in app["live"]["resources"]}
    assert "progress deadline" in found["web"]["message"]
    assert found["new"]["health"] == "Missing"
    pod = found["web-1-a"]
    assert (pod["health"], pod["parent"], pod["images"]) == ("Degraded", "ReplicaSet/web-1", [IMAGE])
    assert pod["message"] == "CrashLoopBackOff: back-off 5m0s restarting failed container=web"
    assert [tuple(event.values()) for event in pod["events"]] == [
        ("Warning", "BackOff", "no postgres://shop:***@db/shop", 7, "2026-12-01T10:05:00Z"),
        ("Normal", "Pulled", "pulled", 1, "2026-12-01T10:00:00Z"),
    ]


def test_another_gives_each_drifted_field_with_both_values_masked(client):
    drift = client.data(DRIFT)["live"]["drift"]
    assert {each["name"]: (each["difference"], [tuple(f.values()) for f in each["fields"]]) for each in drift} == {
        "new": ("ADDED", []),
        "retired": ("REMOVED", []),
        "options": (
            "MODIFIED",
            [("data.apiToken", "***", "***"), ("data.mode", "debug", "normal"), ("data.start", "trace ***", "run ***")],
        ),
        "login": ("MODIFIED", [("data.user", "***", "***")]),
        "web": ("MODIFIED", [("spec.replicas", 5, 2), ("spec.template.spec.containers[0].env[0].value", "***", "***")]),
    }


def test_a_drifted_field_names_the_manager_that_wrote_it(client):
    drift = client.data('{ gitOpsApp(name: "shop") { live { drift { name fields { changedBy } } } } }')["live"]["drift"]
    writers = {each["name"]: [field["changedBy"] for field in each["fields"]] for each in drift if each["fields"]}
    assert writers == {"options": ["script"] * 3, "login": ["rotator"], "web": ["kubectl-edit"] * 2}
    shown = run("show", "shop", "--url", client.url).stdout
    assert "Deployment/web spec.replicas: 5 → 2 (last written by kubectl-edit)" in shown


def test_a_skipped_object_and_a_copied_tracking_id_are_no_drift(client):
    app = client.data('{ gitOpsApp(name: "shop") { managedResources { name sync } live { drift { name diff } } } }')
    assert {each["name"] for each in app["managedResources"] if each["sync"] is None} == {"skipped", "copied"}
    assert not {"skipped", "copied"} & {each["name"] for each in app["live"]["drift"]}
    assert "trace ***" in str(app)
    assert TOKEN not in str(app)


def test_an_app_that_cannot_be_rendered_has_unknown_drift(client):
    code, message = client.error(DRIFT, name="broken")
    assert (code, "ComparisonError" in message) == ("SOURCE_UNAVAILABLE", True)


def test_argo_cd_refuses_an_app_that_the_account_may_not_get(client):
    code, message = client.error(WHY, name="private")
    assert (code, "needs `applications, get`" in message) == ("SOURCE_UNAVAILABLE", True), message


def test_oidc_tokens_are_forwarded_and_kubernetes_tokens_are_not(lab):
    access = {"oidc_issuer": lab.issuer.url, "oidc_audience": ["gateway"], "kubernetes_auth": True}
    both = ["gateway", "argocd"]
    with serving(**lab.settings, **access) as client:
        assert client.data(WHY, lab.issuer.token("ann", audience=both))["live"]["resources"]
        assert client.data(WHY, lab.issuer.token("bob", audience=both)) is None
        assert client.data(DRIFT, lab.issuer.token("bob", audience=both), name="private")["live"] == {"drift": []}
        code, message = client.error(WHY, lab.issuer.token("ann"))
        assert (code, "allowedAudiences" in message) == ("FORBIDDEN", True), message
        code, message = client.error(WHY, lab.kubernetes.tokens["reader"])
        assert (code, "never sent to Argo CD" in message) == ("FORBIDDEN", True), message


def test_the_certificate_is_verified_and_a_token_is_needed(lab):
    with serving(**lab.settings | {"argocd_ca_file": []}) as client:
        assert "is its certificate trusted?" in client.error(WHY)[1]
    with serving(**lab.settings) as client:
        assert "HTTP 401: no token was sent" in client.error(WHY)[1]


def test_doctor_misses_resource_health_until_it_has_the_api(lab):
    argocd, cluster = lab.argocd, ("--kubeconfig", lab.kubernetes.kubeconfig, "--git-allow", "git://127.0.0.1:*")
    assert "controller.resource.health.persist" in run_command("doctor", *cluster).stdout
    api = ("--argocd-url", argocd.url, "--argocd-ca-file", argocd.ca_file, "--argocd-token-file", argocd.token_file)
    report = run_command("doctor", *cluster, *api).stdout
    assert "gave the resource trees of 1 of 2 apps tried" in report, report
    assert "resource-tree of private failed: HTTP 403" in report
    assert "controller.resource.health.persist" not in report
