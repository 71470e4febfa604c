"""Real Argo CD is brought into each state that blocks a sync, and syncs once the cause is removed."""

import json
import random
import time
from contextlib import ExitStack
from datetime import UTC, datetime

import httpx
import pytest

from gateway.model.releases import directories_ignore_generate_paths
from tests.fleet.manifests import fields_of
from tests.lab.argocd import APP_SETS, APPLICATIONS, SET_CONTROLLER
from tests.lab.fleet import ARGO, IN_CLUSTER, resource
from tests.lab.processes import wait_for
from tests.lab.releases import argocd_is_before
from tests.lab.tools import ARGOCD_VERSION
from tests.running import serving

NAME = "blocked"  # of the namespace, the repository and most apps' project
PROJECTS = "/apis/argoproj.io/v1alpha1/namespaces/argocd/appprojects"
DESTINATION = {"server": IN_CLUSTER, "namespace": NAME}
STATE = """sync revision operation { phase } blockers { kind message until } rollout { step status changedAt }
    parent { name } children { name } links { title url }"""
ALWAYS = {"kind": "deny", "schedule": "* * * * *", "duration": "1h", "applications": ["*"]}


def config_map(name, value="1", **metadata):
    return json.dumps(resource("v1", "ConfigMap", name, **metadata) | {"data": {"value": value}})


def project(name, **spec):
    allowed = {"sourceRepos": ["*"], "destinations": [{"server": IN_CLUSTER, "namespace": "*"}]}
    return resource(ARGO, "AppProject", name, "argocd") | {"spec": allowed | spec}


def automated(**options):
    return {"syncPolicy": {"automated": options}}


def kinds(state):
    return [blocker["kind"] for blocker in state["blockers"]]


class Lab:
    def __init__(self, argocd, gateway, git_daemon, stack):
        self.argocd, self.kubernetes, self.gateway = argocd, argocd.kubernetes, gateway
        self.git_daemon, self.stack = git_daemon, stack

    def repository(self, name, files):
        repository = self.git_daemon.repository(name)
        repository.commit("Begin", {"app/README": "The app's objects.\n"} | files)
        return repository

    def spec(self, repository, path="app"):
        source = {"repoURL": repository.url, "path": path, "targetRevision": "main"}
        return {"project": NAME, "destination": DESTINATION, "source": source}

    def create(self, name, files=None, metadata=None, **spec):
        repository = self.repository(name, files or {"app/map.json": config_map(name)})
        manifest = resource(ARGO, "Application", name, "argocd", **metadata or {})
        self.kubernetes.create_many([manifest | {"spec": self.spec(repository) | spec}])
        self.stack.callback(self.kubernetes.request, "DELETE", f"{APPLICATIONS}/{name}")
        return repository

    def create_project(self, name, **spec):
        self.kubernetes.create_many([project(name, **spec)])
        self.stack.callback(self.kubernetes.request, "DELETE", f"{PROJECTS}/{name}")

    def patch(self, name, patch, collection=APPLICATIONS):
        status, body = self.kubernetes.request("PATCH", f"{collection}/{name}", patch)
        assert status == 200, body

    def until(self, name, wanted):
        """Refreshes the app now and then, since Argo CD looks at git and at projects only every three minutes."""
        refreshed, states = time.monotonic(), [None]

        def answer():
            nonlocal refreshed
            states[0] = fields_of(self.gateway, name, STATE)
            if states[0] and wanted(states[0]):
                return states[0]
            if time.monotonic() - refreshed > 1:
                self.argocd.refresh(name)
                refreshed = time.monotonic()
            return None

        try:
            return wait_for(name, answer)
        except TimeoutError as error:
            raise AssertionError(states[0]) from error

    def blocked(self, name, *expected):
        """Waits for exactly these blockers, and checks that Argo CD starts nothing when it looks again."""
        self.until(name, lambda state: state["sync"] and kinds(state) == list(expected))
        before = self.argocd.application(name)["status"].get("operationState", {}).get("startedAt")
        self.argocd.refresh(name)

        def refreshed():
            app = self.argocd.application(name)
            return "argocd.argoproj.io/refresh" not in app["metadata"].get("annotations", {}) and app

        app = wait_for(f"the refresh of {name}", refreshed)
        assert app["status"].get("operationState", {}).get("startedAt") == before
        assert ("operation" in app) == bool({"OPERATION_RUNNING", "RETRYING"} & set(expected))
        return self.until(name, lambda state: kinds(state) == list(expected))

    def refresh_set(self, name):
        """Has the set's controller look at the set, and waits until it has."""
        key = "argocd.argoproj.io/application-set-refresh"
        self.patch(name, {"metadata": {"annotations": {key: "true"}}}, APP_SETS)

        def is_done():
            _, app_set = self.kubernetes.request("GET", f"{APP_SETS}/{name}")
            return key not in app_set["metadata"].get("annotations", {})

        wait_for(f"the refresh of the set {name}", is_done)

    def poll(self, name, commit):
        """Makes the app's periodic comparison due until it finds the commit. A refresh would set an annotation."""

        def is_found():
            time.sleep(1.1)  # outlast the repo server's revision cache
            self.patch(name, {"status": {"reconciledAt": "2020-01-01T00:00:00Z"}})
            return fields_of(self.gateway, name, "revision")["revision"] == commit

        wait_for(f"the poll of {name}", is_found)

    def rolled_out(self, name):
        """Waits until the set starts no more syncs. It repeats them while the app is Pending, and one may be left."""
        self.until(name, lambda state: state["sync"] == "Synced" and state["rollout"]["status"] == "Healthy")
        self.refresh_set(NAME)

        def is_idle():
            app = self.argocd.application(name)
            return "operation" not in app and app["status"]["operationState"]["phase"] == "Succeeded"

        wait_for(f"the last sync of {name}", is_idle)

    def synced(self, name):
        def is_synced(state):
            return state["sync"] == "Synced" and state["operation"] == {"phase": "Succeeded"}

        state = self.until(name, is_synced)
        assert state["blockers"] == []
        return state


@pytest.fixture(scope="module")
def gateway(argocd):
    namespace = resource("v1", "Namespace", NAME)
    argocd.kubernetes.apply(namespace, resource("v1", "ServiceAccount", "default", NAME), project(NAME))
    with serving(kubeconfig=argocd.kubernetes.kubeconfig) as client:
        yield client


@pytest.fixture
def lab(argocd, gateway, git_daemon):
    with ExitStack() as stack:
        yield Lab(argocd, gateway, git_daemon, stack)


def test_each_option_of_auto_sync(lab):
    name = "blocked-options"
    repository = lab.create(name, {"app/a.json": config_map("options-a"), "app/b.json": config_map("options-b")})
    lab.blocked(name, "AUTOMATION_OFF")
    lab.patch(name, {"spec": automated()})
    lab.synced(name)

    lab.patch("options-a", {"data": {"value": "by hand"}}, f"/api/v1/namespaces/{NAME}/configmaps")
    lab.blocked(name, "SELF_HEAL_OFF")
    lab.patch(name, {"spec": automated(selfHeal=True)})
    lab.synced(name)

    # The lab has no garbage collector, which a deletion in the foreground would wait for.
    lab.patch(name, {"spec": {"syncPolicy": {"syncOptions": ["PrunePropagationPolicy=background"]}}})
    repository.commit("Remove one", {"app/b.json": None})
    assert "prune is off" in lab.blocked(name, "PRUNE_OFF")["blockers"][0]["message"]
    lab.patch(name, {"spec": automated(prune=True)})
    lab.synced(name)

    repository.commit("Remove the other", {"app/a.json": None})
    assert "allowEmpty is off" in lab.blocked(name, "PRUNE_OFF")["blockers"][0]["message"]
    lab.patch(name, {"spec": automated(allowEmpty=True)})
    lab.synced(name)


@pytest.mark.parametrize("tool", ["directory", "kustomize"])
def test_a_commit_outside_the_apps_paths_does_not_correct_drift(lab, tool):
    name = f"blocked-paths-{tool}"
    metadata = {"annotations": {"argocd.argoproj.io/manifest-generate-paths": "."}}
    files = {"app/map.json": config_map(name)}
    if tool == "kustomize":
        files["app/kustomization.yaml"] = "resources: [map.json]\n"
    repository = lab.create(name, files, metadata=metadata, **automated())
    lab.synced(name)
    lab.patch(name, {"data": {"value": "by hand"}}, f"/api/v1/namespaces/{NAME}/configmaps")
    lab.blocked(name, "SELF_HEAL_OFF")

    elsewhere = repository.commit("Change another app", {"other/README": "Another app.\n"})
    lab.until(name, lambda state: state["revision"] == elsewhere)
    if tool == "kustomize" or not directories_ignore_generate_paths(ARGOCD_VERSION):
        assert "manifest-generate-paths" in lab.blocked(name, "SELF_HEAL_OFF")["blockers"][0]["message"]
        lab.patch(name, {"spec": automated(selfHeal=True)})
    lab.synced(name)


def test_a_missing_project_a_broken_source_and_a_window(lab):
    name = "blocked-window"
    repository = lab.create(name, {"app/map.json": "{"}, project=name, **automated())
    assert "does not exist" in lab.blocked(name, "CANNOT_COMPARE")["blockers"][0]["message"]

    lab.create_project(name, syncWindows=[ALWAYS])
    lab.until(name, lambda state: "ComparisonError" in state["blockers"][0]["message"])
    lab.blocked(name, "CANNOT_COMPARE", "SYNC_WINDOW")
    repository.commit("Repair", {"app/map.json": config_map(name)})
    lab.blocked(name, "SYNC_WINDOW")
    lab.patch(name, {"spec": {"syncWindows": None}}, PROJECTS)
    lab.synced(name)


def test_a_sync_that_is_retried_and_then_given_up(lab):
    name = "blocked-failure"
    policy = {"automated": {}, "retry": {"limit": 1, "backoff": {"duration": "1h", "maxDuration": "1h"}}}
    repository = lab.create(name, {"app/map.json": config_map(name, namespace="absent")}, syncPolicy=policy)
    assert "not found" in lab.blocked(name, "RETRYING")["blockers"][0]["message"]

    lab.patch(name, {"status": {"operationState": {"phase": "Terminating"}}})
    lab.blocked(name, "LAST_SYNC_FAILED")
    repository.commit("Repair", {"app/map.json": config_map(name)})
    lab.synced(name)


def test_a_hook_that_has_not_finished(lab):
    name = "blocked-hook"
    hook = resource("v1", "Pod", name, annotations={"argocd.argoproj.io/hook": "PreSync"})
    hook["spec"] = {"restartPolicy": "Never", "containers": [{"name": "main", "image": "registry.example.test/hook"}]}
    lab.create(name, {"app/hook.json": json.dumps(hook), "app/map.json": config_map(name)}, **automated())
    lab.until(name, lambda state: "waiting for completion of hook" in json.dumps(state))
    lab.blocked(name, "OPERATION_RUNNING")
    lab.patch(f"{name}/status", {"status": {"phase": "Succeeded"}}, f"/api/v1/namespaces/{NAME}/pods")
    lab.synced(name)


def test_an_app_that_is_being_deleted(lab):
    name = "blocked-deletion"
    repository = lab.create(name, metadata={"finalizers": ["example.test/hold"]})
    lab.until(name, lambda state: state["sync"])
    lab.kubernetes.request("DELETE", f"{APPLICATIONS}/{name}")
    lab.patch(name, {"spec": automated()})
    lab.blocked(name, "DELETING")

    # A deletion cannot be taken back, so the same app is made again.
    lab.patch(name, {"metadata": {"finalizers": None}})
    wait_for("the deletion", lambda: not lab.argocd.application(name))
    again = resource(ARGO, "Application", name, "argocd") | {"spec": lab.spec(repository) | automated()}
    lab.kubernetes.create_many([again])
    lab.synced(name)


def test_a_rolling_sync(lab):
    names = {stage: f"blocked-{stage}" for stage in ("canary", "prod", "stray")}
    repository = lab.repository("blocked-rollout", {f"{key}/map.json": config_map(name) for key, name in names.items()})

    def strategy(canaries, *last_step):
        def step(*stages):
            return {"matchExpressions": [{"key": "stage", "operator": "In", "values": stages}]}

        steps = [step("canary") | {"maxUpdate": canaries}, step(*last_step)]
        return {"strategy": {"type": "RollingSync", "rollingSync": {"steps": steps}}}

    metadata = {"name": "blocked-{{stage}}", "labels": {"stage": "{{stage}}"}}
    spec = {
        "generators": [{"list": {"elements": [{"stage": stage} for stage in names]}}],
        "template": {"metadata": metadata, "spec": lab.spec(repository, "{{stage}}")},
        "syncPolicy": {"preserveResourcesOnDeletion": True},
    }
    lab.argocd.stop(SET_CONTROLLER)
    lab.stack.callback(lab.argocd.start_set_controller)
    lab.argocd.start_set_controller("--enable-progressive-syncs")
    lab.stack.callback(lab.argocd.stop, SET_CONTROLLER)
    for path in (*(f"{APPLICATIONS}/{name}" for name in names.values()), f"{APP_SETS}/{NAME}"):
        lab.stack.callback(lab.kubernetes.request, "DELETE", path)
    lab.kubernetes.apply(resource(ARGO, "ApplicationSet", NAME, "argocd") | {"spec": spec | strategy(0, "prod")})

    for stage, step, cause in (("canary", 1, "maxUpdate"), ("prod", 2, "step 1 is not"), ("stray", None, "No step")):
        state = lab.blocked(names[stage], "ROLLOUT_STEP")
        assert cause in state["blockers"][0]["message"]
        assert (state["rollout"]["step"], state["rollout"]["status"]) == (step, "Waiting")

    lab.patch(NAME, {"spec": strategy(1, "prod", "stray")}, APP_SETS)
    for name in names.values():
        lab.synced(name)
    lab.rolled_out(names["prod"])

    if argocd_is_before("3.3"):
        drift_is_rolled_out(lab, names["prod"], "1")
    else:
        drift_stays(lab, names["prod"], repository)


def drift_is_rolled_out(lab, name, value_in_git):
    lab.patch(name, {"data": {"value": "by hand"}}, f"/api/v1/namespaces/{NAME}/configmaps")
    path = f"/api/v1/namespaces/{NAME}/configmaps/{name}"
    wait_for("the correction", lambda: lab.kubernetes.request("GET", path)[1]["data"]["value"] == value_in_git)
    lab.synced(name)


def drift_stays(lab, prod, repository):
    # Drift is not corrected, even when the set's controller looks again.
    lab.patch(prod, {"data": {"value": "by hand"}}, f"/api/v1/namespaces/{NAME}/configmaps")
    lab.blocked(prod, "SELF_HEAL_OFF")
    lab.refresh_set(NAME)
    assert lab.blocked(prod, "SELF_HEAL_OFF")["rollout"]["status"] == "Healthy"
    lab.patch(prod, {"operation": {"sync": {}}})
    lab.synced(prod)

    # A commit that Argo CD finds by polling changes only the revision of a drifted app, which the set does not watch.
    lab.patch(prod, {"data": {"value": "by hand"}}, f"/api/v1/namespaces/{NAME}/configmaps")
    lab.blocked(prod, "SELF_HEAL_OFF")
    lab.refresh_set(NAME)
    commit = repository.commit("Go on", {"prod/map.json": config_map(prod, "2")})
    lab.poll(prod, commit)
    # There is no reconciliation to wait for: the claim is that none starts, and asking for one would start the sync.
    time.sleep(3)  # A controller that was woken acts well within this.
    state = fields_of(lab.gateway, prod, STATE)
    assert (state["sync"], state["rollout"]["status"], kinds(state)) == ("OutOfSync", "Healthy", ["ROLLOUT_STEP"])
    lab.rolled_out(prod)  # This refreshes the app, as the message advises.

    # With `automated` in the template, Argo CD 3.4.3 always sees a changed spec, so it does roll drift out again.
    lab.patch(NAME, {"spec": {"template": {"spec": automated()}}}, APP_SETS)
    lab.refresh_set(NAME)
    if argocd_is_before("3.4"):
        lab.patch(prod, {"data": {"value": "by hand"}}, f"/api/v1/namespaces/{NAME}/configmaps")
        lab.blocked(prod, "SELF_HEAL_OFF")
        lab.refresh_set(NAME)
        assert lab.blocked(prod, "SELF_HEAL_OFF")["rollout"]["status"] == "Healthy"
    else:
        drift_is_rolled_out(lab, prod, "2")


def test_an_app_of_apps_and_its_links(lab):
    child = resource(ARGO, "Application", "blocked-child", "argocd")
    child["spec"] = lab.spec(lab.repository("blocked-child", {}))
    link = {"link.argocd.argoproj.io/runbook": "https://runbooks.example.test/parent"}
    files = {"app/child.json": json.dumps(child), "app/map.json": config_map("blocked-parent", annotations=link)}
    lab.stack.callback(lab.kubernetes.request, "DELETE", f"{APPLICATIONS}/blocked-child")
    lab.create("blocked-parent", files, **automated())

    assert lab.until("blocked-child", lambda state: state["parent"])["parent"] == {"name": "blocked-parent"}
    parent = lab.until("blocked-parent", lambda state: state["links"])
    assert (parent["parent"], parent["children"]) == (None, [{"name": "blocked-child"}])
    assert parent["links"] == [{"title": None, "url": "https://runbooks.example.test/parent"}]


def generated_window(choose, now):
    """Makes a window whose schedule is near the present, so that about half are open."""

    def field(value, low, high):
        other = choose(range(low, high + 1))
        span = f"{min(value, other)}-{max(value, other)}"
        return choose(["*", "*", "*", "?", f"{value}", f"{other}", f"{value},{other}", span, "*/2", f"{other}/3"])

    fields = [field(now.minute, 0, 59), field(now.hour, 0, 23), field(now.day, 1, 31), field(now.month, 1, 12)]
    schedule = " ".join([*fields, field(now.isoweekday() % 7, 0, 6)])
    odd = ["0 0 30 2 *", "* * 31 4 0-6", "0 9 * * MON-FRI", "CRON_TZ=Asia/Tokyo 0 9 * * *", "@hourly", "* * * * 7"]
    return {
        "kind": choose(["allow", "deny"]),
        "schedule": choose([schedule] * 30 + odd),
        "duration": choose(["1m", "10m", "1h", "1h30m", "8h", "25h", "200h"]),
        "timeZone": choose(["", "UTC", "Asia/Kolkata", "America/Los_Angeles", "Pacific/Kiritimati", "No/Where"]),
        "applications": choose([[], ["*"], ["*"], ["windows-*"], ["other", "windows-?"], ["other"]]),
        "namespaces": choose([[], [], [NAME], ["kube-*"]]),
        "clusters": choose([[], [], ["https://*"], ["in-cluster"]]),
        "andOperator": choose([False, False, True]),
        "manualSync": choose([False, False, True]),
    }


def test_window_verdicts_agree_with_argo_cd(lab):
    """Argo CD's API answers for manual syncs. Without `manualSync`, that is its verdict on automatic ones too."""
    choose, now = random.Random(14).choice, datetime.now(UTC)
    cases = {}
    for number in range(0, 200, 2):
        windows = [generated_window(choose, now) for _ in range(choose([1, 1, 2, 3, 4]))]
        cases[f"windows-{number}"] = windows
        cases[f"windows-{number + 1}"] = [window | {"manualSync": False} for window in windows]
    metadata = {"labels": {NAME: "windows"}, "annotations": {"argocd.argoproj.io/skip-reconcile": "true"}}
    spec = lab.spec(lab.repository("windows", {}))
    for collection in (PROJECTS, APPLICATIONS):
        lab.stack.callback(lab.kubernetes.request, "DELETE", f"{collection}?labelSelector={NAME}%3Dwindows")
    for name, windows in cases.items():
        own_project = project(name, syncWindows=windows)
        own_project["metadata"] |= metadata
        app = resource(ARGO, "Application", name, "argocd", **metadata) | {"spec": spec | {"project": name}}
        for collection, item in ((PROJECTS, own_project), (APPLICATIONS, app)):
            assert lab.kubernetes.request("POST", collection, item)[0] == 201
    planes = lab.gateway.gateway.fleet.planes.values()
    wait_for("the watches", lambda: all(name in plane.installation.projects for plane in planes))
    wait_for("the watches", lambda: fields_of(lab.gateway, name, "name"))

    def ours(name):
        blockers = fields_of(lab.gateway, name, "blockers { kind message }")["blockers"]
        return next((blocker["message"] for blocker in blockers if blocker["kind"] == "SYNC_WINDOW"), "")

    def verdicts(api, name):
        """Both verdicts, or None if a new minute began between them."""
        minute = (time.time() - 0.1) // 60
        reply = api.get(f"/api/v1/applications/{name}/syncwindows")
        if not reply.is_success and "invalid sync windows" not in reply.text and "cannot parse" not in reply.text:
            return None  # Its cache does not have the project yet.
        message = ours(name)
        return time.time() // 60 == minute and (bool(reply.json().get("canSync")), message)

    with httpx.Client(base_url=lab.argocd.url, trust_env=False, timeout=60) as api:
        found = {name: wait_for(name, lambda name=name: verdicts(api, name), 30) for name in cases}
    for number in range(0, len(cases), 2):
        name = f"windows-{number}"
        for allows, message in (found[name], found[f"windows-{number + 1}"]):
            assert allows == ("refused" not in message), (cases[name], message)
        allows_automatic, message = found[f"windows-{number + 1}"]
        assert allows_automatic == (not message), cases[name]
    assert 40 < sum(allows for allows, _ in found.values()) < 160
