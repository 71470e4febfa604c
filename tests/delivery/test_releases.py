"""A release that a partial sync brings counts in the metrics, although it is no deploy."""

import time

import pytest

from gateway.ledger.records import from_seconds
from tests.delivery.histories import HOUR, METRICS, MINUTE, History, outcomes
from tests.lab.argocd import APPLICATIONS
from tests.lab.fleet import ARGO, IN_CLUSTER, resource
from tests.lab.git import GitDaemon
from tests.lab.processes import wait_for
from tests.lab.releases import skip_before
from tests.ledger.apps import DEPLOYMENT, START, Story, sha
from tests.ledger.cluster import settled
from tests.running import serving

pytestmark = pytest.mark.slow

CHANGES = "changes { changed commits { message } objects { fields { before after } } }"
SYNCS = f"""query($where: GitOpsScope) {{
  gitOpsEvents(where: $where, kind: [DEPLOYED, SYNC_FAILED, SYNC_WITHOUT_DEPLOY]) {{
    nodes {{ kind subject {{ appliedRevision deploy {{ deployId }} }} operation {{ {CHANGES} }} }} }} }}"""


def edit(changes):
    """Return the value before and after, or None if nothing changed."""
    if not changes["changed"]:
        return None
    ((change,),) = (each["fields"] for each in changes["objects"])
    return change["before"], change["after"]


def test_releases_count_and_repairs_do_not(tmp_path, url):
    history = History(["web", "other"])
    history.deploy("web")
    history.wait(HOUR).heal("web")
    history.commit("other", 1)
    history.heal("web")
    history.commit("web", 1)
    history.heal("web")
    history.set("web", "health", "Degraded")
    history.commit("web", 2)
    history.heal("web")
    history.set("web", "health", "Healthy")
    history.wait(HOUR).release("web", 3)
    history.fail("web")
    with history.recorded(tmp_path, url) as client:
        (row,) = client.data(METRICS, since=from_seconds(START))["rows"]
        syncs = client.data(SYNCS)["nodes"][::-1]
        assert outcomes(client) == {"web": ["GOOD", "GOOD"]}
        deploys = client.data(f"{{ gitOpsDeploys {{ totalCount nodes {{ deployId {CHANGES} }} }} }}")
    assert (row["deploys"], row["failedDeploys"], row["reworkRate"], row["unjudged"]) == (4, 1, 1 / 4, 0)
    assert (row["leadTime"]["count"], row["leadTime"]["medianSeconds"]) == (3, 3 * MINUTE)
    assert (deploys["totalCount"], edit(deploys["nodes"][0]["changes"])) == (2, ("2", "3"))
    assert [sync["kind"] for sync in syncs] == ["DEPLOYED", *["SYNC_WITHOUT_DEPLOY"] * 4, "DEPLOYED", "SYNC_FAILED"]
    edits = [edit(sync["operation"]["changes"]) for sync in syncs[1:]]
    assert edits == [None, None, ("0", "1"), ("1", "2"), ("2", "3"), ("3", "0")]
    ran = [sync["subject"]["deploy"] and sync["subject"]["deploy"]["deployId"] for sync in syncs]
    assert ran == [0, 0, 0, None, None, 1, 1]


def test_a_selective_sync_is_a_release_once_the_app_is_synced(tmp_path, url):
    story = Story()
    life = story.app("web")
    life.sync(sha("a"))
    life.sync(sha("b"), applied="web:b", resources=[DEPLOYMENT])
    life.compare(sha("b"), "OutOfSync")
    partly = from_seconds(story.clock.now)
    life.sync(sha("b"), applied="web:b", resources=[DEPLOYMENT])
    life.compare(sha("b"), "Synced")
    wholly = from_seconds(story.clock.now)
    life.sync(sha("a"), dryRun=True)
    life.sync(sha("a"))
    at = "query($time: DateTime!) { gitOpsAppsAt(time: $time) { nodes { appliedRevision deploy { deployId } } } }"
    with story.recorded(tmp_path, url) as client:
        assert client.data(at, time=partly)["nodes"] == [{"appliedRevision": sha("a"), "deploy": {"deployId": 0}}]
        assert client.data(at, time=wholly)["nodes"] == [{"appliedRevision": sha("b"), "deploy": None}]
        assert client.data("{ gitOpsDeploys { nodes { rollbackOf } } }")["nodes"][0] == {"rollbackOf": 0}


def test_releases_by_real_argocds_self_heal_count_and_outlast_a_restart(argocd, git_daemon, tmp_path):
    skip_before("3.4", "the self-heal that applies a new commit of this app, and writes no history")
    name, kubernetes = "healed-releases", argocd.kubernetes
    repository, path = git_daemon.repository(name), f"{APPLICATIONS}/{name}"
    config_map = f"/api/v1/namespaces/{name}/configmaps/settings"

    def commit(release):
        text = f"apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: settings}}\ndata: {{release: r{release}}}\n"
        files = {"app/map.yaml": text, "app/kustomization.yaml": "resources: [map.yaml]\n"}
        return repository.commit(f"Release {release}", files)

    def patch(target, content):
        status, body = kubernetes.request("PATCH", target, content)
        assert status == 200, body

    def has_synced(revision, release):
        application = argocd.application(name)
        status = application.get("status", {})
        state = status.get("operationState", {})
        is_done = "operation" not in application and state.get("syncResult", {}).get("revision") == revision
        return is_done and kubernetes.request("GET", config_map)[1].get("data") == {"release": f"r{release}"}

    def is_at_rest():
        """Argo CD syncs in full if an object's late event has it compare again while a self-heal is backing off."""
        before = argocd.application(name)
        time.sleep(3)  # outlast the back-off after a first self-heal
        return before["status"]["sync"]["status"] == "Synced" and argocd.application(name) == before

    def sync(**request):
        patch(path, {"operation": {"sync": request}, "status": {"operationState": None}})
        wait_for("the sync", lambda: "operation" not in argocd.application(name))

    destination = {"server": IN_CLUSTER, "namespace": name}
    project = resource(ARGO, "AppProject", name, "argocd") | {
        "spec": {"sourceRepos": ["*"], "destinations": [destination]}
    }
    kubernetes.apply(resource("v1", "Namespace", name), project)
    application = resource(ARGO, "Application", name, "argocd")
    application["metadata"]["annotations"] = {"argocd.argoproj.io/manifest-generate-paths": "."}
    application["spec"] = {
        "project": name,
        "source": {"repoURL": repository.url, "path": "app", "targetRevision": "main"},
        "destination": destination,
        "syncPolicy": {"automated": {"selfHeal": True}},
    }
    settings = {
        "kubeconfig": str(kubernetes.kubeconfig),
        "git_allow": [GitDaemon.ALLOW],
        "ledger": f"sqlite:///{tmp_path}/ledger.db",
    }
    where = {"name": [name]}
    live = f"""{{ gitOpsApp(name: "{name}") {{
      appliedRevision operation {{ {CHANGES} }} history {{ {CHANGES} }} }} }}"""
    try:
        with serving(**settings) as client:
            since = settled(client, first=1)["coverage"]["since"]
            revision = commit(0)
            kubernetes.create_many([application])
            wait_for("the first deploy", lambda: has_synced(revision, 0))
            for release in (1, 2):
                wait_for("Argo CD to rest", is_at_rest)
                revision = commit(release)
                patch(path, {"metadata": {"annotations": {"argocd.argoproj.io/refresh": "normal"}}})
                wait_for("the release", lambda: has_synced(revision, release))  # noqa: B023
            assert len(argocd.application(name)["status"]["history"]) == 1
            wait_for("the record", lambda: client.data(live)["appliedRevision"] == revision)
            assert edit(client.data(live)["operation"]["changes"]) == ("r1", "r2")

            patch(config_map, {"data": {"release": "by hand"}})
            wait_for("the repair", lambda: has_synced(revision, 2))
            patch(path, {"spec": {"syncPolicy": None}})
            sync(dryRun=True)
            settled(
                client,
                lambda found: found["nodes"][0]["operation"]["dryRun"],
                where=where,
                kind=["SYNC_WITHOUT_DEPLOY"],
            )
        with serving(**settings) as client:
            wait_for("the recall", lambda: client.data(live)["appliedRevision"] == revision)
            assert client.data(live)["operation"]["changes"] is None
            sync(revision=commit(3))
            settled(client, lambda found: found["totalCount"] == 2, where=where, kind=["DEPLOYED"])
        with serving(**settings) as client:
            wait_for("the recall", lambda: edit(client.data(live)["history"][0]["changes"]) == ("r2", "r3"))
            wait_for("the judging", lambda: not client.data(METRICS, since=since, where=where)["rows"][0]["unjudged"])
            (row,) = client.data(METRICS, since=since, where=where)["rows"]
            syncs = client.data(SYNCS, where=where)["nodes"]
    finally:
        kubernetes.request("DELETE", path)
    assert (row["deploys"], row["leadTime"]["count"], row["failedDeploys"]) == (4, 3, 0)
    edits = [edit(changes) for each in reversed(syncs) if (changes := each["operation"]["changes"])]
    assert [each for each in edits if each] == [("r0", "r1"), ("r1", "r2"), ("r2", "r3")]
    assert None in edits
