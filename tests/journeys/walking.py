"""An app that takes random steps on real Argo CD, and what its cluster really has after each.

Its chart writes each value into a ConfigMap. Every new value is a higher number than any before it, so a number in
the cluster tells which commit it came from.
"""

import json
import time
from contextlib import suppress
from itertools import count
from typing import NamedTuple

from tests.lab.argocd import APPLICATIONS
from tests.lab.fleet import ARGO, IN_CLUSTER, resource
from tests.lab.processes import wait_for

PROJECT = "walk"
KEYS = ("a", "b", "optional", "spec", "hook")  # of the values, and the names of their ConfigMaps
_REFRESH = "argocd.argoproj.io/refresh"
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_TEMPLATE = """
{{- range $key := list "a" "b" "optional" "spec" "hook" }}{{ with get $.Values $key }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $key }}
  {{- if eq $key "hook" }}
  annotations: {argocd.argoproj.io/hook: PreSync}
  {{- end }}
data: {value: "{{ . }}"}
{{- end }}{{ end }}
{{- if .Values.broken }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: refused, namespace: absent}}
{{- end }}
"""
_CHART = {"chart/Chart.yaml": "{apiVersion: v2, name: walk, version: 1.0.0}", "chart/templates/all.yaml": _TEMPLATE}
# The lab has no garbage collector to end a deletion in the foreground. Validation only takes time.
_OPTIONS = ["PrunePropagationPolicy=background", "Validate=false"]
_POLICIES = {
    "manual": None,
    "automated": {"prune": True, "selfHeal": False},
    "healing": {"prune": True, "selfHeal": True},
}


class Commit(NamedTuple):
    sha: str
    key: str | None  # None if it changes nothing for the app
    before: int = 0  # 0 for no object
    after: int = 0


class Walker:
    """`shape` is single, multi or child. A child's Application is in git, and its parent syncs by itself."""

    def __init__(self, argocd, git_daemon, name, shape, policy, random):
        self.kubernetes, self.random = argocd.kubernetes, random
        self.link = self.kubernetes.connect()  # A new TLS connection for each poll would cost more than Argo CD's work.
        self.name, self.shape, self.policy = name, shape, policy
        self.generate_paths = ".;/values.yaml" if policy == "healing" else None
        self.parent = f"{name}-parent" if shape == "child" else None
        self.repository = git_daemon.repository(name)
        self.charts = git_daemon.repository(f"{name}-charts") if shape == "multi" else self.repository
        self.numbers = count(2)
        self.values = {"a": 1, "b": 1, "optional": 0, "hook": 1, "broken": 0}
        self.spec_value = 1
        self.commits, self.log = [], []
        self.hand_edits = {}  # for each value that was set by hand and not committed, whether a status showed it

    # The Application

    def manifest(self):
        helm = {"valueFiles": ["/values.yaml"], "parameters": [{"name": "spec", "value": str(self.spec_value)}]}
        chart = {"repoURL": self.charts.url, "path": "chart", "targetRevision": "main", "helm": helm}
        sources = {"source": chart}
        if self.shape == "multi":
            helm["valueFiles"] = ["$values/values.yaml"]
            sources = {"sources": [chart, {"repoURL": self.repository.url, "ref": "values", "targetRevision": "main"}]}
        paths = {"argocd.argoproj.io/manifest-generate-paths": self.generate_paths} if self.generate_paths else {}
        app = resource(ARGO, "Application", self.name, "argocd", annotations=paths)
        policy = {"automated": _POLICIES[self.policy], "retry": {"limit": 0}, "syncOptions": _OPTIONS}
        destination = {"server": IN_CLUSTER, "namespace": self.name}
        return app | {"spec": {"project": PROJECT, "destination": destination, "syncPolicy": policy, **sources}}

    def create(self):
        self.charts.commit("Add the chart", _CHART)
        self.repository.commit("Begin", {"values.yaml": json.dumps(self.values), "apps/app.json": self._declaration()})
        app = self.manifest()
        if self.parent:
            source = {"repoURL": self.repository.url, "path": "apps", "targetRevision": "main"}
            app["metadata"] = {"name": self.parent, "namespace": "argocd"}
            app["spec"] |= {"source": source, "syncPolicy": {"automated": {}}}
        self.request("POST", "/api/v1/namespaces", resource("v1", "Namespace", self.name))
        self.kubernetes.create_many([app])
        wait_for(self.name, lambda: self.application(self.name))
        self.settle()
        self.sync()
        self.settle()

    def delete(self):
        for name in filter(None, (self.parent, self.name)):
            self.request("DELETE", f"{APPLICATIONS}/{name}")
        self.link.close()

    def _declaration(self):
        manifest = self.manifest()
        policy = manifest["spec"]["syncPolicy"]
        manifest["spec"]["syncPolicy"] = {name: value for name, value in policy.items() if value}
        return json.dumps(manifest)

    def request(self, method, path, body=None):
        return self.kubernetes.request(method, path, body, link=self.link)

    def application(self, name):
        status, body = self.request("GET", f"{APPLICATIONS}/{name}")
        return body if status == 200 else {}

    def status(self):
        return self.application(self.name)["status"]

    def patch(self, path, body):
        status, reply = self.request("PATCH", path, body)
        assert status == 200, reply

    def cluster(self):
        """Return the live value of each key, and the one that Argo CD last applied."""
        items = self.request("GET", f"/api/v1/namespaces/{self.name}/configmaps")[1]["items"]
        live, applied = dict.fromkeys(KEYS, 0), dict.fromkeys(KEYS, 0)
        for item in items:
            if (key := item["metadata"]["name"]) in KEYS:
                written = json.loads(item["metadata"]["annotations"].get(_LAST_APPLIED) or json.dumps(item))
                live[key], applied[key] = int(item["data"]["value"]), int(written["data"]["value"])
        return live, applied

    def settle(self, name=None):
        """Wait until Argo CD has compared the app with git and the cluster as they are, and has no more to do."""
        name, give_up_healing = name or self.name, time.monotonic() + 10
        while True:
            before = self._when_idle(name)
            self.patch(f"{APPLICATIONS}/{name}", {"metadata": {"annotations": {_REFRESH: "normal"}}})
            status = self._when_idle(name)
            operation = status.get("operationState", {})
            will_heal = self.policy == "healing" and name == self.name and operation.get("phase") == "Succeeded"
            if will_heal and status["sync"]["status"] == "OutOfSync" and time.monotonic() < give_up_healing:
                time.sleep(0.5)
            elif operation == before.get("operationState", {}):
                return

    def _when_idle(self, name):
        def idle():
            app = self.application(name)
            is_busy = "operation" in app or _REFRESH in app["metadata"].get("annotations", {})
            return None if is_busy else app.get("status")

        for kind in ("hard", "normal") * 3:
            with suppress(TimeoutError):
                return wait_for(f"{name} to be idle", idle, 20)
            # Once in some thousand times, Argo CD overlooks a request that comes while it writes the status.
            self.patch(f"{APPLICATIONS}/{name}", {"metadata": {"annotations": {_REFRESH: kind}}})
        raise AssertionError(f"{name} is stuck after {self.log[-5:]}: {self.application(name)}")

    # Steps

    def step(self):
        is_manual = self.policy == "manual"
        weights = {
            self.release: 20,
            self.commit_elsewhere: 6,
            self.edit_hook: 6,
            self.revert: 8,
            self.break_or_fix: 30 if self.values["broken"] else 3,
            self.sync: 25 if is_manual else 6,
            self.sync_in_part: 8 if is_manual else 2,
            self.dry_run: 5,
            self.roll_back: 5 if is_manual else 0,
            self.edit_by_hand: 4,
            self.commit_hand_edit: 0 if len(set(map(str, self.cluster()))) == 1 else 10,
            self.edit_spec: 6,
        }
        (step,) = self.random.choices(list(weights), list(weights.values()))
        self.log.append(step.__name__)
        step()
        self.settle()

    def set_value(self, key, value):
        before, self.values[key] = self.values[key], value
        sha = self.repository.commit(f"Set {key} to {value}", {"values.yaml": json.dumps(self.values)})
        self.commits.append(Commit(sha, key, before, value) if before != value else Commit(sha, None))
        self.log[-1] += f" {key}={value} {sha[:7]}"

    def release(self):
        key = self.random.choice(("a", "a", "b", "b", "optional"))
        self.set_value(key, 0 if key == "optional" and self.values[key] else next(self.numbers))

    def commit_elsewhere(self):
        self.commits.append(Commit(self.repository.commit("Add a note", {"notes": str(next(self.numbers))}), None))

    def edit_hook(self):
        self.set_value("hook", next(self.numbers))

    def revert(self):
        last = next((commit for commit in reversed(self.commits) if commit.key), None)
        if last and last.key == "spec":
            self.edit_spec(last.before)
        elif last:
            self.set_value(last.key, last.before)

    def break_or_fix(self):
        self.set_value("broken", 0 if self.values["broken"] else 1)

    def edit_spec(self, value=None):
        before, self.spec_value = self.spec_value, value or next(self.numbers)
        self.log[-1] += f" spec={self.spec_value}"
        if self.parent:
            sha = self.repository.commit("Edit the Application", {"apps/app.json": self._declaration()})
            self.commits.append(Commit(sha, "spec", before, self.spec_value))
            self.settle(self.parent)
        else:
            self.patch(f"{APPLICATIONS}/{self.name}", {"spec": self.manifest()["spec"]})

    def edit_by_hand(self):
        key, value = self.random.choice("ab"), next(self.numbers)
        self.log[-1] += f" {key}={value}"
        before = self.cluster()[0][key]
        self.hand_edits[value] = self.hand_edits.get(before, before == self.values[key])
        self.patch(f"/api/v1/namespaces/{self.name}/configmaps/{key}", {"data": {"value": str(value)}})

    def commit_hand_edit(self):
        live, applied = self.cluster()
        key = next(key for key in KEYS if live[key] != applied[key])
        self.hand_edits.pop(live[key], None)
        self.set_value(key, live[key])

    def sync(self, **request):
        compared = self.status()["sync"]
        revisions = {name: compared[name] for name in ("revision", "revisions") if compared.get(name)}
        operation = {
            "sync": {"prune": True, "syncOptions": _OPTIONS, **revisions, **request},
            "initiatedBy": {"username": "walker"},
        }
        # argocd-server also clears the last operation, whose options would otherwise leak into this one.
        self.patch(f"{APPLICATIONS}/{self.name}", {"operation": operation, "status": {"operationState": None}})

    def sync_in_part(self):
        key = self.random.choice(("a", "b", "spec"))
        self.log[-1] += f" {key}"
        self.sync(resources=[{"kind": "ConfigMap", "name": key}])

    def dry_run(self):
        self.sync(dryRun=True)

    def roll_back(self):
        entry = self.random.choice(self.status()["history"][-3:])
        self.log[-1] += f" {entry['id']}"
        names = ("revisions", "sources") if self.shape == "multi" else ("revision", "source")
        self.sync(syncStrategy={"apply": {}}, **{name: entry[name] for name in names})
