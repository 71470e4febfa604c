"""What real Argo CD does comes back once each, from two replicas on PostgreSQL, across a `kill -9` of both."""

import json
from collections import Counter
from contextlib import ExitStack

from tests.lab.argocd import APPLICATIONS
from tests.lab.fleet import ARGO, IN_CLUSTER, resource
from tests.lab.git import GitDaemon
from tests.lab.processes import wait_for
from tests.ledger.apps import DEPLOYS, EVENTS
from tests.ledger.cluster import settled
from tests.running import serving_command

NAME = "recorded"
WHERE = {"name": [NAME]}
SETTINGS = f"/api/v1/namespaces/{NAME}/configmaps/settings"
CHART = {
    "chart/Chart.yaml": "apiVersion: v2\nname: web\nversion: 1.0.0\n",
    "chart/templates/map.yaml": json.dumps(
        resource("v1", "ConfigMap", "{{ .Values.name }}") | {"data": {"n": "{{ .Values.release }}"}}
    ),
}


class RealApp:
    def __init__(self, argocd, repository):
        self.argocd, self.path = argocd, f"{APPLICATIONS}/{NAME}"
        source = {"repoURL": repository.url, "path": "chart", "targetRevision": "main"}
        spec = {"project": NAME, "source": source, "destination": {"server": IN_CLUSTER, "namespace": NAME}}
        argocd.kubernetes.create_many([resource(ARGO, "Application", NAME, "argocd") | {"spec": spec}])
        wait_for("the first comparison", lambda: self.status().get("sync"))

    def status(self):
        return self.argocd.application(NAME).get("status", {})

    def patch(self, patch):
        status, body = self.argocd.kubernetes.request("PATCH", self.path, patch)
        assert status == 200, body

    def sync(self, revision, retry=None, **request):
        operation = {"sync": {"revision": revision, **request}, "retry": retry}
        self.patch({"operation": operation, "status": {"operationState": None}})
        wait_for("the sync", lambda: "operation" not in self.argocd.application(NAME))
        return self.status()["operationState"]["phase"]

    def delete(self):
        self.argocd.kubernetes.request("DELETE", self.path)


def test_deploys_failures_rollbacks_self_heals_and_recreations_come_back_once(argocd, git_daemon, postgres, tmp_path):
    repository = git_daemon.repository(NAME)

    def commit(release, name="settings"):
        return repository.commit(
            f"Release {release}", CHART | {"chart/values.yaml": f"name: {name}\nrelease: r{release}\n"}
        )

    commits, broken = [commit(release) for release in range(12)], commit(12, name="Not_A_Name")
    destinations = [{"server": IN_CLUSTER, "namespace": NAME}]
    project = resource(ARGO, "AppProject", NAME, "argocd") | {
        "spec": {"sourceRepos": ["*"], "destinations": destinations}
    }
    argocd.kubernetes.apply(resource("v1", "Namespace", NAME), project)
    flags = (
        f"--kubeconfig={argocd.kubernetes.kubeconfig}",
        f"--git-allow={GitDaemon.ALLOW}",
        f"--ledger={postgres.database()}",
    )

    with ExitStack() as stack:

        def start():
            return [stack.enter_context(serving_command(*flags, log=tmp_path / f"{n}.log")) for n in range(2)]

        replicas = start()
        since = settled(replicas[0], first=1)["coverage"]["since"]
        app = RealApp(argocd, repository)
        stack.callback(app.delete)
        for revision in commits[:11]:
            assert app.sync(revision) == "Succeeded"
        for replica in replicas:
            replica.process.kill()
        assert app.sync(commits[11]) == "Succeeded"
        assert app.sync(broken, retry={"limit": 1, "backoff": {"duration": "1s"}}) == "Failed"
        assert app.sync(commits[3], dryRun=True) == "Succeeded"
        replicas = start()
        assert app.sync(commits[0]) == "Succeeded"
        settled(replicas[0], lambda found: found["totalCount"] == 13, where=WHERE, kind=["DEPLOYED"])
        last = f'{{ gitOpsApp(name: "{NAME}") {{ lastDeploy {{ rollbackOf }} }} }}'
        for replica in replicas:
            wait_for("the rollback", lambda: replica.data(last)["lastDeploy"]["rollbackOf"] == 0)  # noqa: B023
        app.delete()
        app = RealApp(argocd, repository)
        app.patch({"spec": {"revisionHistoryLimit": 0, "source": {"targetRevision": commits[2]}}})
        assert app.sync(commits[1]) == app.sync(commits[2]) == "Succeeded"
        assert not app.status().get("history")
        wait_for("the comparison", lambda: app.status()["sync"]["status"] == "Synced")
        app.patch({"spec": {"syncPolicy": {"automated": {"selfHeal": True}}}})
        argocd.kubernetes.request("PATCH", SETTINGS, {"data": {"n": "drifted"}})
        wait_for("the self-heal", lambda: argocd.kubernetes.request("GET", SETTINGS)[1]["data"] == {"n": "r2"})

        kinds = ["CREATED", "DELETED", "DEPLOYED", "SYNC_FAILED", "SYNC_WITHOUT_DEPLOY", "SPEC_CHANGED"]
        first, second = (
            settled(replica, lambda found: found["totalCount"] >= 23, where=WHERE, kind=kinds) for replica in replicas
        )
        assert first == second
        assert Counter(event["kind"] for event in first["nodes"]) == dict(zip(kinds, (2, 1, 15, 1, 2, 2), strict=True))
        assert replicas[1].data(EVENTS, since=since)["coverage"] == {"complete": True, "since": since, "gaps": []}
        (failure,) = (event for event in first["nodes"] if event["kind"] == "SYNC_FAILED")
        assert failure["operation"]["retryCount"] == 1
        healed, dry = (event["operation"] for event in first["nodes"] if event["kind"] == "SYNC_WITHOUT_DEPLOY")
        assert (healed["partial"], healed["dryRun"], dry["dryRun"]) == (True, False, True)

        own = DEPLOYS.replace("since: $since", f'since: $since, where: {{name: ["{NAME}"]}}')
        own = own.replace("app { name }", "changes { values { path before after } }")
        deploys = replicas[0].data(own)["nodes"][::-1]
        assert [deploy["revision"] for deploy in deploys] == [*commits, *commits[:3]]
        assert [deploy["deployId"] for deploy in deploys] == [*range(13), 0, 1]
        assert [deploy["rollbackOf"] for deploy in deploys] == [None] * 12 + [0, None, None]
        assert deploys[1]["changes"]["values"] == [{"path": "release", "before": "r0", "after": "r1"}]
