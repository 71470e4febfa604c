"""An Application that a test takes through its life as Argo CD would, and a gateway that has recorded it."""

import copy
import hashlib
import json
from contextlib import contextmanager
from dataclasses import replace

from gateway.ledger.location import parse_location
from gateway.ledger.observations import Arrival, observe
from gateway.ledger.records import from_seconds, to_seconds
from gateway.ledger.sql.schema import create_file
from tests.lab.fleet import ARGO, IN_CLUSTER, resource
from tests.subscriptions.stage import staged

REPO = "https://git.example.test/fleet.git"
START = to_seconds("2026-03-01T00:00:00Z")
DEPLOYMENT = {"kind": "Deployment", "name": "web"}
EVENTS = """query($where: GitOpsScope, $kind: [GitOpsEventKind!], $since: DateTime, $until: DateTime,
                  $first: Int! = 10000, $after: String) {
  gitOpsEvents(where: $where, kind: $kind, since: $since, until: $until, first: $first, after: $after) {
    totalCount coverage { complete since gaps { plane since until } } pageInfo { hasNextPage endCursor }
    nodes { id at kind subject { name project health sync labels }
            deploy { deployId appUid revision rollbackOf }
            operation { phase dryRun partial retryCount message } changes { path before after } } } }"""
APPS_AT = """query($time: DateTime!, $where: GitOpsScope) { gitOpsAppsAt(time: $time, where: $where, first: 10000) {
  totalCount coverage { complete gaps { plane } }
  nodes { name project health sync labels deploy { deployId revision } app { name } } } }"""
DEPLOYS = """query($since: DateTime, $first: Int! = 10000, $after: String) {
  gitOpsDeploys(since: $since, first: $first, after: $after) {
    totalCount coverage { complete } pageInfo { hasNextPage endCursor }
    nodes { deployId appUid revision rollbackOf deployedAt app { name } } } }"""


def sha(text):
    return hashlib.sha1(str(text).encode()).hexdigest()


class Clock:
    def __init__(self, now=START, step=60):
        self.now, self.step = now, step

    def tick(self):
        self.now += self.step
        return from_seconds(self.now)


class Life:
    """Each method changes `manifest`, and passes it to `publish` as often as Argo CD would write it."""

    def __init__(self, name, clock, publish, *, namespace="argocd", project="default", limit=10, labels=None, **source):
        self.name, self.clock, self.limit, self._publish = name, clock, limit, publish
        self.manifest = resource(ARGO, "Application", name, namespace)
        self.manifest["metadata"] |= {"uid": f"{name}-{clock.now}", "creationTimestamp": clock.tick()}
        if labels:
            self.manifest["metadata"]["labels"] = labels
        self.source = {"repoURL": REPO, "path": "chart", "targetRevision": "main", **source}
        destination = {"server": IN_CLUSTER, "namespace": "web"}
        self.spec = self.manifest["spec"] = {"project": project, "source": self.source, "destination": destination}
        self.status = self.manifest["status"] = {}
        publish("ADDED", self.manifest)

    def write(self):
        self._publish("MODIFIED", self.manifest)

    def delete(self):
        self.clock.tick()
        self._publish("DELETED", self.manifest)

    def edit(self, **spec):
        self.clock.tick()
        self.spec |= spec
        self.write()

    def label(self, **labels):
        self.clock.tick()
        self.manifest["metadata"]["labels"] = labels
        self.write()

    def set_health(self, health):
        self.status["health"] = {"status": health, "lastTransitionTime": self.clock.tick()}
        self.write()

    def set_sync(self, sync):
        self.clock.tick()
        self.status["sync"] = {"status": sync, "comparedTo": {"source": copy.deepcopy(self.source)}}
        self.write()

    def compare(self, revision, sync):
        compared = {"source": copy.deepcopy(self.source), "destination": dict(self.spec["destination"])}
        self.status["sync"] = {"status": sync, "revision": revision, "comparedTo": compared}
        self.status["reconciledAt"] = self.clock.tick()
        self.write()

    def heal(self, revision, phase="Succeeded"):
        """A self-heal: Argo CD syncs the objects that differ from `revision`, and writes no history."""
        self.sync(revision, phase, applied="web:healed", resources=[DEPLOYMENT], autoHealAttemptsCount=1)

    def sync(self, revision, phase="Succeeded", *, retries=0, applied=None, message="done", **request):
        """`request` may hold dryRun or resources. `applied` is the image of a Deployment that the sync applied."""
        started, source = self.clock.tick(), copy.deepcopy(self.source)
        resources = [{"kind": "Deployment", "name": "web", "status": "Synced", "images": [applied]}] if applied else []
        state = self.status["operationState"] = {
            "phase": "Running",
            "startedAt": started,
            "operation": {"sync": request, "initiatedBy": {"automated": "autoHealAttemptsCount" in request}},
            "syncResult": {"revision": revision, "source": source},
        }
        self.write()
        for count in range(retries):
            state |= {"retryCount": count + 1, "finishedAt": self.clock.tick()}
            self.write()
        finished = self.clock.tick()
        if phase == "Succeeded" and not request:
            history = self.status.get("history", [])
            entry = {"id": history[-1]["id"] + 1 if history else 0, "revision": revision, "source": source}
            history.append(entry | {"deployStartedAt": started, "deployedAt": finished})
            self.status["history"] = history[-self.limit :] if self.limit else []
            self.write()
        state |= {"phase": phase, "finishedAt": finished, "message": message}
        state["syncResult"]["resources"] = resources
        self.write()


class Story:
    """Some apps' lives, as the observations that a watch would have made of them."""

    def __init__(self, step=60):
        self.clock, self.observations, self.living = Clock(step=step), [], {}
        self.is_watched = True

    def app(self, name, **options):
        return Life(name, self.clock, self._publish, **options)

    def _publish(self, type, manifest, arrival=Arrival.LIVE):
        name = manifest["metadata"]["name"]
        self.living[name] = manifest
        if self.is_watched:
            versioned = manifest | {
                "metadata": manifest["metadata"] | {"resourceVersion": str(len(self.observations) + 1)}
            }
            data = json.dumps(versioned).encode()
            self.observations.append(observe(data, "files", self.clock.now, arrival, deleted=type == "DELETED"))
        if type == "DELETED":
            del self.living[name]

    def relist(self):
        self.is_watched = True
        self.clock.tick()
        for manifest in list(self.living.values()):
            self._publish("MODIFIED", manifest, Arrival.LISTED)

    @contextmanager
    def recorded(self, folder, url, *objects, **settings):
        """A gateway on the apps as they ended, whose ledger at `url` has been given the observations."""
        location = parse_location(url)
        if location.file:
            create_file(location.file)
        other = resource(ARGO, "AppProject", "default", "argocd") | {"spec": {}}
        with staged(folder, [other, *self.living.values(), *objects], **settings) as stage:
            ledger = stage.client.ledger = stage.client.gateway.services.ledger
            ledger.started_at = self.clock.now
            ledger.options = replace(ledger.options, location=location, past=lambda: self.observations)
            yield stage.client


def kinds(client, **variables):
    """The kinds of the matching events, oldest first."""
    return [event["kind"] for event in reversed(client.data(EVENTS, **variables)["nodes"])]
