"""A seeded random walk on real Argo CD. After each step, what the gateway says runs is in the cluster, or it is unsure.

WALK_STEPS sets the number of steps, which nine apps share, and WALK_SEED the seed.
"""

import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from random import Random

import pytest

from tests.journeys.walking import PROJECT, Walker
from tests.lab import tools
from tests.lab.argocd import APPLICATIONS, CONTROLLER
from tests.lab.fleet import ARGO, resource
from tests.lab.git import GitDaemon
from tests.lab.processes import wait_for
from tests.running import serving

STEPS = int(os.environ.get("WALK_STEPS", 72))
SEED = os.environ.get("WALK_SEED", "1")
KINDS = list(product(("single", "multi", "child"), ("manual", "automated", "healing")))
ORDINARY = ("a", "b", "optional", "spec")
# One failed sync leaves an app unsure for several steps, so the share of a short walk scatters widely.
MOST_UNSURE = 0.05 if STEPS >= 500 else 0.15

OBJECTS = """query($name: String!) { gitOpsApp(name: $name) {
  manifests { objects }
  pendingChanges { complete objects { name difference hookType fields { path before } } } } }"""
DRIFT = "query($name: String!) { gitOpsApp(name: $name) { live { drift { name fields { path before after } } } } }"
VALUE = """query($name: String!, $path: String!, $value: JSON) {
  gitOpsApps(where: {name: [$name], deployedValue: {path: $path, equals: $value}}) { totalCount } }"""
COMMIT = "query($name: String!, $commit: String!) { gitOpsApp(name: $name) { commitState(commit: $commit) } }"


class Answers:
    """Asks about one app, and holds each answer to the cluster."""

    def __init__(self, client, walker):
        self.client, self.walker = client, walker
        self.live, self.applied = walker.cluster()
        self.tally, self.wrong = Counter(), []

    def note(self, question, is_right, said):
        """`is_right` is None if the reply says that it is unsure."""
        self.tally[question, "unsure" if is_right is None else "sure"] += 1
        if is_right is False:
            self.wrong.append(f"{question}: {said}, with {self.live} live and {self.applied} applied")

    def ask(self, document, **variables):
        return self.client.reply(document, name=self.walker.name, **variables)

    def check_objects(self):
        """What runs is what git renders, less the pending changes. An edit by hand is for `live.drift` to show."""
        app = self.ask(OBJECTS)["data"]["gitOpsApp"]
        if not app["pendingChanges"]["complete"]:
            return self.note("objects", None, "")
        rendered = {item["metadata"]["name"]: item.get("data", {}) for item in app["manifests"]["objects"]}
        said = {key: int(rendered.get(key, {}).get("value", 0)) for key in ORDINARY}
        for change in app["pendingChanges"]["objects"]:
            key = change["name"]
            if key in ORDINARY and change["difference"] == "MODIFIED":
                said[key] = int(change["fields"][0]["before"])
            elif key in ORDINARY:
                said[key] = 0 if change["difference"] == "ADDED" else self.live[key] or -1
        for key in ORDINARY:
            if self.live[key] != self.applied[key] and said[key] != self.live[key]:
                drift = {each["name"]: each for each in self.ask(DRIFT)["data"]["gitOpsApp"]["live"]["drift"]}
                said[key] = int(drift[key]["fields"][0]["before"]) if key in drift else said[key]
        return self.note("objects", said == {key: self.live[key] for key in ORDINARY}, said)

    def check_value(self, key):
        """Search for the value in the cluster, and for the one in git.

        No status shows an edit by hand to an object that is OutOfSync already. That is for `live.drift` to show.
        """
        walker = self.walker
        values = {self.live[key], walker.values.get(key, walker.spec_value)}
        if walker.hand_edits.get(self.live[key]) is False:
            values -= {self.live[key], self.applied[key]}
        for value in values:
            reply = self.ask(VALUE, path=key, value=value)
            is_found = reply["data"]["gitOpsApps"] == {"totalCount": 1}
            is_right = None if reply.get("errors") else is_found == (value == self.live[key])
            self.note("deployedValue", is_right, f"{key}={value} is {is_found}")

    def check_commit(self, commit):
        state = self.ask(COMMIT, commit=commit.sha)["data"]["gitOpsApp"]["commitState"]
        self.note("commitState", state and state in self.right_states(commit), f"{commit} is {state}")

    def right_states(self, commit):
        if commit.key is None:
            return {"UNAFFECTED"}
        if commit.key == "broken":  # Its object can never be applied.
            return {"WAITING", "UNDONE"} if commit.after else {"WAITING", "APPLIED", "UNDONE"}
        values = {self.live[commit.key], self.applied[commit.key]}
        later = self.walker.commits[self.walker.commits.index(commit) + 1 :]
        earlier = self.walker.commits[: self.walker.commits.index(commit)]
        right = set()
        for value in values:
            is_superseded = value in [each.after for each in later if each.key == commit.key]
            if value == commit.after:
                right.add("APPLIED")
                # The cluster may have the value from before the change that this commit takes back.
                is_return = value in [each.before for each in earlier if each.key == commit.key]
                right |= {"WAITING", "UNDONE"} if is_return else set()
            elif value != commit.before and is_superseded:
                right |= {"APPLIED", "WAITING", "UNDONE"} if value < commit.after else {"APPLIED"}
            else:
                right |= {"WAITING", "UNDONE"}
        return right


def look(client, walker):
    """Ask every question once the gateway has the app's present state. Return None if Argo CD moved meanwhile."""
    mark = str(next(walker.numbers))
    status = walker.status()
    walker.patch(f"{APPLICATIONS}/{walker.name}", {"metadata": {"labels": {"look": mark}}})
    document = "query($name: String!) { gitOpsApp(name: $name) { labels } }"
    wait_for(
        "the gateway", lambda: (client.data(document, name=walker.name) or {}).get("labels", {}).get("look") == mark
    )
    answers = Answers(client, walker)
    answers.check_objects()
    for key in ("a", "b", "spec"):
        answers.check_value(key)
    for commit in walker.commits[-3:]:
        answers.check_commit(commit)
    is_same = walker.status() | {"reconciledAt": 0} == status | {"reconciledAt": 0}
    return answers if is_same and walker.cluster() == (answers.live, answers.applied) else None


def walk(client, walker, steps):
    tally, faults = Counter(), []
    try:
        walker.create()
        for _ in range(steps):
            walker.step()
            while (answers := look(client, walker)) is None:
                walker.settle()
            tally += answers.tally
            tally[walker.log[-1].split()[0], "steps"] += 1
            if answers.wrong:
                faults.append(f"{walker.name} after {walker.log[-8:]}: {answers.wrong}")
                print(faults[-1], flush=True)
    finally:
        walker.delete()
    return tally, faults


@pytest.fixture
def quick_to_heal(argocd):
    """By default, the controller waits three times as long before each self-heal as before the last."""
    argocd.stop(CONTROLLER)
    argocd.start_controller("--self-heal-timeout-seconds=1")
    yield argocd
    argocd.stop(CONTROLLER)
    argocd.start_controller()


@pytest.fixture
def client(argocd, monkeypatch):
    project = resource(ARGO, "AppProject", PROJECT, "argocd")
    project["spec"] = {"sourceRepos": ["*"], "destinations": [{"server": "*", "namespace": "*"}]}
    argocd.kubernetes.apply(project)
    monkeypatch.setenv("PATH", tools.environment()["PATH"])
    with serving(
        kubeconfig=argocd.kubernetes.kubeconfig, git_allow=[GitDaemon.ALLOW], argocd_url=[argocd.url]
    ) as served:
        yield served


@pytest.mark.timeout(300 + 3 * STEPS)
def test_what_it_says_runs_is_in_the_cluster(quick_to_heal, git_daemon, client):
    argocd = quick_to_heal
    walkers = [
        Walker(argocd, git_daemon, f"walk-{shape}-{policy}", shape, policy, Random(f"{SEED} {shape} {policy}"))
        for shape, policy in KINDS
    ]
    with ThreadPoolExecutor(len(KINDS)) as pool:
        results = list(pool.map(lambda walker: walk(client, walker, -(-STEPS // len(KINDS))), walkers))

    tally = sum((own for own, _ in results), Counter())
    print(*sorted(tally.items()), sep="\n")
    assert [fault for _, faults in results for fault in faults] == []
    sure, unsure = (sum(count for (_, kind), count in tally.items() if kind == each) for each in ("sure", "unsure"))
    assert unsure <= MOST_UNSURE * (sure + unsure)


def test_an_edit_that_argo_cd_overlooks_is_not_taken_to_run(argocd, git_daemon, client, request):
    walker = Walker(argocd, git_daemon, "overlooking", "single", "automated", Random(SEED))
    walker.generate_paths = "."
    # Some releases keep a rendering only if a Secret gives the repository's type.
    secret = resource("v1", "Secret", walker.name, "argocd", labels={"argocd.argoproj.io/secret-type": "repository"})
    argocd.kubernetes.apply(secret | {"stringData": {"type": "git", "url": walker.repository.url}})
    request.addfinalizer(lambda: argocd.kubernetes.request("DELETE", "/api/v1/namespaces/argocd/secrets/overlooking"))
    request.addfinalizer(walker.delete)
    walker.create()

    for step in (lambda: walker.set_value("a", 2), walker.sync, walker.commit_elsewhere, walker.sync):
        walker.log.append("step")
        step()
        walker.settle()
        while (answers := look(client, walker)) is None:
            walker.settle()
        assert (walker.status()["sync"]["status"], answers.live["a"]) == ("Synced", 1)
        assert answers.wrong == []
