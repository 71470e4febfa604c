"""Previews a change, merges it into real Argo CD, and compares what happened.

TEST_PREVIEW_ROUNDS sets the number of random changes, and TEST_PREVIEW_SEED chooses others.
"""

import os
import random
import time

import pytest

from tests.lab import tools
from tests.lab.argocd import APP_SETS, APPLICATIONS
from tests.lab.fleet import ARGO, IN_CLUSTER, resource
from tests.lab.git import GitDaemon
from tests.lab.processes import wait_for
from tests.preview.generated import World
from tests.preview.previewing import FINALIZER, PRUNING, application, by_name, config_map, preview, propose, written
from tests.running import serving

ROUNDS = int(os.environ.get("TEST_PREVIEW_ROUNDS", "3"))
SEED = int(os.environ.get("TEST_PREVIEW_SEED", "6"))
FIELDS = """name difference automated spec { path } risks { kind message }
  changes { reason objects { kind namespace name difference } }"""
NAMESPACES = "/api/v1/namespaces"
REFRESH = "argocd.argoproj.io/refresh"
REFRESH_SET = "argocd.argoproj.io/application-set-refresh"


@pytest.fixture(scope="module")
def client(argocd):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", tools.environment()["PATH"])
        with serving(kubeconfig=argocd.kubernetes.kubeconfig, git_allow=[GitDaemon.ALLOW]) as client:
            yield client


class Lab:
    """The apps and sets in Argo CD whose names start with one prefix."""

    def __init__(self, argocd, prefix):
        self._request, self._prefix = argocd.kubernetes.request, prefix

    def listed(self, path):
        items = self._request("GET", path)[1]["items"]
        return {item["metadata"]["name"]: item for item in items if item["metadata"]["name"].startswith(self._prefix)}

    def refresh(self, path, annotation, value):
        for name in self.listed(path):
            self._request("PATCH", f"{path}/{name}", {"metadata": {"annotations": {annotation: value}}})
        self.wait_for("the refresh", lambda: all(annotation not in notes(item) for item in self.listed(path).values()))

    def settle(self, head):
        """Have Argo CD read git until every app is synced at the head, and nothing changes any more."""

        def is_synced(app):
            status, follows = app.get("status", {}), app["spec"]["source"]["targetRevision"] != "start"
            sync = status.get("sync", {})
            is_current = sync.get("comparedTo", {}).get("source") == app["spec"]["source"]
            is_idle = "operation" not in app and "deletionTimestamp" not in app["metadata"]
            return (
                is_idle and is_current and sync.get("status") == "Synced" and (sync["revision"] == head or not follows)
            )

        time.sleep(1.1)  # Outlast the repo server's cache of revisions.
        last = None
        while last != (last := self.declarations()):
            self.refresh(APPLICATIONS, REFRESH, "normal")
            self.refresh(APP_SETS, REFRESH_SET, "true")
            self.wait_for("the syncs", lambda: all(map(is_synced, self.listed(APPLICATIONS).values())))

    def declarations(self):
        """What each Application and ApplicationSet says, by its kind and name."""
        items = [*self.listed(APPLICATIONS).values(), *self.listed(APP_SETS).values()]
        return {
            (item["kind"], item["metadata"]["name"]): (item["metadata"].get("labels"), item["spec"]) for item in items
        }

    def objects(self):
        """The content of every live object that an app manages, by the app, kind, namespace and name."""
        maps = self._request("GET", "/api/v1/configmaps")[1]["items"]
        content = {
            ("ConfigMap", item["metadata"]["namespace"], item["metadata"]["name"]): item.get("data") for item in maps
        }
        content |= {(kind, "argocd", name): declared for (kind, name), declared in self.declarations().items()}
        managed = {}
        for name, app in self.listed(APPLICATIONS).items():
            for each in app["status"]["resources"]:
                key = (each["kind"], each["namespace"], each["name"])
                managed[name, *key] = content[key]
        return managed

    def wait_for(self, what, ready):
        wait_for(what, lambda: self._collect_garbage() or ready(), 90)

    def _collect_garbage(self):
        """Finish deletions, as Kubernetes' own controllers would. The lab runs none of them."""
        apps, sets = self.listed(APPLICATIONS), self.listed(APP_SETS)
        owners = {
            name: each["name"] for name, app in apps.items() for each in app["metadata"].get("ownerReferences", ())
        }
        for name, owner in owners.items():
            if owner not in sets or "deletionTimestamp" in sets[owner]["metadata"]:
                self._request("DELETE", f"{APPLICATIONS}/{name}")
        maps = self._request("GET", "/api/v1/configmaps")[1]["items"]
        items = {f"{APPLICATIONS}/{name}": app for name, app in apps.items()}
        items |= {f"{APP_SETS}/{name}": item for name, item in sets.items() if name not in owners.values()}
        items |= {f"{NAMESPACES}/{name}": item for name, item in self.listed(NAMESPACES).items()}
        for item in maps:
            if (namespace := item["metadata"]["namespace"]).startswith(self._prefix):
                items[f"{NAMESPACES}/{namespace}/configmaps/{item['metadata']['name']}"] = item
        for path, item in items.items():
            metadata = item["metadata"]
            if "foregroundDeletion" in metadata.get("finalizers", ()):
                rest = [name for name in metadata["finalizers"] if name != "foregroundDeletion"]
                self._request(
                    "PATCH", path, {"metadata": {"finalizers": rest, "resourceVersion": metadata["resourceVersion"]}}
                )
            elif "deletionTimestamp" in metadata and item.get("spec", {}).get("finalizers"):
                self._request("PUT", f"{path}/finalize", item | {"spec": {}})

    def remove(self):
        for path in (APP_SETS, APPLICATIONS):
            for name in self.listed(path):
                self._request("PATCH", f"{path}/{name}", {"metadata": {"finalizers": None}})
                self._request("DELETE", f"{path}/{name}")


def notes(item):
    return item["metadata"].get("annotations", {})


def changes_between(before, after):
    return {
        key: "ADDED" if key not in before else "REMOVED" if key not in after else "MODIFIED"
        for key in before.keys() | after.keys()
        if key not in before or key not in after or before[key] != after[key]
    }


def await_gateway(client, lab, prefix):
    query = "query($text: String) { gitOpsApps(where: {search: $text}) { nodes { name revision } } }"
    live = {name: app["status"]["sync"].get("revision") for name, app in lab.listed(APPLICATIONS).items()}
    wait_for(
        "the watch", lambda: {app["name"]: app["revision"] for app in client.data(query, text=prefix)["nodes"]} == live
    )


def merge(repository, files):
    """Propose the files, and return a function that merges them and gives the new head."""
    propose(repository, files)
    return lambda: repository.commit("Merged", written(files))


@pytest.mark.timeout(300 + 60 * ROUNDS)
def test_random_changes_do_exactly_what_their_previews_say(argocd, git_daemon, client, request):
    name, chance = "previewed", random.Random(SEED)
    repository, lab = git_daemon.repository(name), Lab(argocd, name)
    request.addfinalizer(lab.remove)
    world = World(name, repository.url, chance)
    head = repository.commit("Start", world.files())
    repository.git("tag", "start", head)
    argocd.kubernetes.apply(
        world.project, *(resource("v1", "Namespace", each) for each in world.namespaces), world.root
    )
    lab.settle(head)
    seen = set()
    for number in range(ROUNDS):
        files = world.files()
        made = [world.change() for _ in range(chance.randint(2, 5))]
        edits = {path: world.files().get(path) for path in changes_between(files, world.files())}
        finish = merge(repository, edits)
        if number % 2:
            repository.commit("Meanwhile", {"CHANGES": str(number)})
        await_gateway(client, lab, name)
        found = preview(client, FIELDS, repo=repository.url)
        assert found["reason"] is None, made

        declared, objects = lab.declarations(), lab.objects()
        lab.settle(finish())
        apps = {
            key[1]: how for key, how in changes_between(declared, lab.declarations()).items() if key[0] == "Application"
        }
        happened = changes_between(objects, lab.objects())

        nodes = by_name(found)
        assert {app: node["difference"] for app, node in nodes.items() if node["spec"]} == apps, made
        assert [node["changes"]["reason"] for node in nodes.values()] == [None] * len(nodes), made
        said = [(app, each) for app, node in nodes.items() for each in node["changes"]["objects"]]
        # An object that names no namespace is in its app's, which the live objects tell.
        places = {(app, kind, item): namespace for app, kind, namespace, item in happened}
        foretold = {
            (app, each["kind"], each["namespace"] or places.get((app, each["kind"], each["name"])), each["name"]): each[
                "difference"
            ]
            for app, each in said
        }
        assert foretold == happened, made
        assert all(node["automated"] for node in nodes.values()), made
        deleted = {app for app, node in nodes.items() if "DELETES" in [risk["kind"] for risk in node["risks"]]}
        assert deleted == {app for app, how in apps.items() if how == "REMOVED"}, made
        seen.update(apps.values())
    assert seen == {"ADDED", "MODIFIED", "REMOVED"}


def test_risks_are_raised_exactly_where_argo_cd_fails_deletes_or_refuses(argocd, git_daemon, client, request):
    name = "risky"
    repository, lab = git_daemon.repository(name), Lab(argocd, name)
    request.addfinalizer(lab.remove)
    anything = {
        "sourceRepos": ["*"],
        "destinations": [{"server": "*", "namespace": "*"}],
        "clusterResourceWhitelist": [{"group": "*", "kind": "*"}],
    }
    rules = {
        "all": {},
        "source": {"sourceRepos": ["https://git.example.test/*"]},
        "place": {"destinations": [{"server": IN_CLUSTER, "namespace": "elsewhere"}]},
        "denied": {"destinations": [{"server": "*", "namespace": "*"}, {"server": "*", "namespace": f"!{name}"}]},
        "named": {"destinations": [{"name": "in-cluster", "namespace": "ris*"}]},
        "scoped": {"permitOnlyProjectScopedClusters": True},
        "kind": {"namespaceResourceBlacklist": [{"group": "", "kind": "Config*"}]},
        "listed": {"namespaceResourceWhitelist": [{"group": "", "kind": "ConfigMap"}]},
        "unlisted": {"namespaceResourceWhitelist": [{"group": "apps", "kind": "*"}]},
        "cluster": {"clusterResourceWhitelist": []},
    }
    projects = [
        resource(ARGO, "AppProject", f"{name}-{key}", "argocd") | {"spec": anything | own} for key, own in rules.items()
    ]

    def app(key, project="all", **more):
        usual = {"repo": repository.url, "namespace": name, "project": f"{name}-{project}", "syncPolicy": PRUNING}
        return application(f"{name}-{key}", key, **usual | more)

    def options(text):
        return {"argocd.argoproj.io/sync-options": text}

    # Each has the settings of its app, the annotations of its Namespace, and what the change removes.
    cases = {
        "pruned": ({}, {}, "object"),
        "unpruned": ({"syncPolicy": {"automated": {}}}, {}, "object"),
        "protected": ({}, options("Prune=false"), "object"),
        "emptied": ({}, {}, "objects"),
        "allowed": ({"syncPolicy": {"automated": {"prune": True, "allowEmpty": True}}}, {}, "objects"),
        "cascaded": ({"finalizers": [FINALIZER]}, {}, "app"),
        "orphaned": ({}, {}, "app"),
        "spared": ({"finalizers": [FINALIZER]}, options("Delete=false"), "app"),
        "kept": ({"finalizers": [FINALIZER]}, {"helm.sh/resource-policy": "keep"}, "app"),
    }
    files, edits = {}, {}
    for key, (settings, annotations, removed) in cases.items():
        paths = {"app": [f"root/{key}.json"], "object": [f"{key}/space.json"]}
        paths["objects"] = [f"{key}/space.json", f"{key}/map.json"]
        files |= {f"root/{key}.json": app(key, **settings), f"{key}/map.json": config_map(key), f"{key}/README": "kept"}
        files[f"{key}/space.json"] = resource("v1", "Namespace", f"{name}-{key}", annotations=annotations)
        edits |= dict.fromkeys(paths[removed])
    refusable = [*rules, "missing"]
    for key in refusable:
        edits[f"root/{key}.json"] = app(key, key)
        edits[f"{key}/map.json"] = config_map(key)
        edits[f"{key}/space.json"] = resource("v1", "Namespace", f"{name}-{key}")
    unsound = {
        "syntax": {"map.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: ["},
        "stray": {"map.json": config_map("stray"), "notes.yaml": "a: ["},
        "kustomized": {"kustomization.yaml": "resources: [gone.yaml]"},
        "chart": {"Chart.yaml": "name: a\nversion: 1.0.0", "templates/a.yaml": '{{ fail "no" }}'},
        "nowhere": {},
    }
    for key, content in unsound.items():
        edits |= {f"root/{key}.json": app(key)} | {f"{key}/{path}": text for path, text in content.items()}
    edits["root/branch.json"] = app("branch", revision="gone")
    argocd.kubernetes.apply(*projects, resource("v1", "Namespace", name))
    head = repository.commit("Start", written(files))
    argocd.kubernetes.apply(app("root", namespace="argocd"))
    lab.settle(head)
    await_gateway(client, lab, name)
    finish = merge(repository, edits)
    found = by_name(preview(client, "name risks { kind message }", repo=repository.url))
    risks = {app.removeprefix(f"{name}-"): node["risks"] for app, node in found.items()}

    head = finish()
    time.sleep(1.1)
    lab.refresh(APPLICATIONS, REFRESH, "normal")

    def verdict(app):
        """What Argo CD has made of the app, or None if it is still at work on it."""
        status = app.get("status", {})
        conditions, operation = (
            {each["type"] for each in status.get("conditions", ())},
            status.get("operationState", {}),
        )
        if "InvalidSpecError" in conditions or "not valid" in operation.get("message", ""):
            return "NOT_PERMITTED"
        if "ComparisonError" in conditions:
            return "DOES_NOT_RENDER"
        has_synced = operation.get("phase") == "Succeeded" and operation["syncResult"]["revision"] == head
        return "fine" if has_synced or "SyncError" in conditions else None

    def verdicts():
        apps = {app.removeprefix(f"{name}-"): verdict(item) for app, item in lab.listed(APPLICATIONS).items()}
        wanted = {"root", "branch", *unsound, *refusable, *(key for key, case in cases.items() if case[2] != "app")}
        apps["unpruned"] = "fine"  # Argo CD starts no sync that would only prune.
        return apps if apps.keys() == wanted and None not in apps.values() else None

    lab.wait_for("Argo CD's verdicts", verdicts)
    faults = {(key, kind) for key, kind in verdicts().items() if kind != "fine"}
    assert {(key, each["kind"]) for key, own in risks.items() for each in own if each["kind"] != "DELETES"} == faults
    assert {*refusable, *unsound} - {key for key, _ in faults} == {"all", "named", "listed", "stray"}

    left = [space for space, item in lab.listed(NAMESPACES).items() if "deletionTimestamp" not in item["metadata"]]
    gone = {key for key in cases if f"{name}-{key}" not in left}
    assert {
        key
        for key, own in risks.items()
        if any("Namespace" in each["message"] and each["kind"] == "DELETES" for each in own)
    } == gone
    assert gone == {"pruned", "allowed", "cascaded"}
