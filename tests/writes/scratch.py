"""Objects to write in tests, and a corner of the shared server to write them in."""

import json
import secrets

from gateway.writes.apply import ApplyOptions
from tests.lab.processes import wait_for

RBAC = "rbac.authorization.k8s.io"
PATIENT = {"interval": 0.05, "timeout": 120}  # for a wait that should succeed
BRIEF = {"interval": 0.05, "timeout": 0.15}  # for one that should not
POD = {"containers": [{"name": "main", "image": "app:1"}]}


def options(**given):
    return ApplyOptions(**PATIENT | given)


def text(*objects):
    return "\n---\n".join(map(json.dumps, objects))


def actions(changes):
    return [str(entry.action) for entry in changes.entries]


def marked(item, **metadata):
    return item | {"metadata": item["metadata"] | metadata}


class Tap:
    """A connection that records requests. `hook(verb, path)` may act first, raise, or answer instead."""

    def __init__(self, connection, hook=None):
        self.connection, self.hook, self.requests = connection, hook, []

    async def request(self, method, path, **details):
        is_dry = "dryRun" in (details.get("query") or {}) or b'"dryRun":["All"]' in (details.get("body") or b"")
        verb = f"dry {method}" if is_dry else method
        self.requests.append((verb, path, details.get("body")))
        reply = self.hook and await self.hook(verb, path)
        return reply or await self.connection.request(method, path, **details)

    @property
    def writes(self):
        return [request for request in self.requests if request[0] in ("PATCH", "POST", "PUT", "DELETE")]


class Scratch:
    """One test's namespace, API group and names. It builds objects, and at the end removes what others could meet."""

    def __init__(self, kubernetes):
        self.kubernetes = kubernetes
        self.name = f"w{secrets.token_hex(4)}"
        self.group = f"{self.name}.example.test"
        self._to_remove = {}
        self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.name}})

    def path(self, item):
        kind, version, metadata = item["kind"].lower(), item["apiVersion"], item["metadata"]
        scope = f"/namespaces/{metadata['namespace']}" if "namespace" in metadata else ""
        plural = f"{kind}es" if kind.endswith("s") else f"{kind}s"
        return f"/{'apis' if '/' in version else 'api'}/{version}{scope}/{plural}/{metadata['name']}"

    def live(self, item):
        status, body = self.kubernetes.request("GET", self.path(item))
        assert status in (200, 404), body
        return body if status == 200 else None

    def uid(self, item):
        return self.live(item)["metadata"]["uid"]

    def managers(self, item):
        return sorted(entry["manager"] for entry in self.live(item)["metadata"]["managedFields"])

    def create(self, item, manager="test"):
        collection = self.path(item).rpartition("/")[0]
        status, body = self.kubernetes.request("POST", f"{collection}?fieldManager={manager}", item)
        assert status == 201, body
        return body

    def edit(self, item, patch, manager="test", subresource=""):
        status, body = self.kubernetes.request("PATCH", f"{self.path(item)}{subresource}?fieldManager={manager}", patch)
        assert status == 200, body

    def set_status(self, item, **status):
        self.edit(item, {"status": status}, subresource="/status")

    def release(self, item):
        self.edit(item, {"metadata": {"finalizers": None}})

    def grant(self, group, *rules):
        """Give a group of the lab's users rights in this namespace. Each rule is (API group, resource, verbs)."""
        rules = [{"apiGroups": [api], "resources": [plural], "verbs": verbs.split()} for api, plural, verbs in rules]
        self.create(self.object(f"{RBAC}/v1", "Role", group, rules=rules))
        self.create(self.binding(group, group) | {"subjects": [{"kind": "Group", "name": group}]})
        rule = rules[0]
        asked = {"group": rule["apiGroups"][0], "resource": rule["resources"][0], "verb": rule["verbs"][0]}
        review = {"spec": {"groups": [group], "resourceAttributes": asked | {"namespace": self.name}}}
        reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        wait_for("the grant", lambda: self.kubernetes.request("POST", reviews, review)[1]["status"]["allowed"])

    def tracked(self, item):
        self._to_remove[self.path(item)] = None
        return item

    def clear(self):
        for path in reversed(self._to_remove):
            if self.kubernetes.request("DELETE", path)[0] == 404:
                continue
            if "/customresourcedefinitions/" in path:
                wait_for("the CRD to go", lambda path=path: self.kubernetes.request("GET", path)[0] == 404)
            else:
                self.kubernetes.request("PATCH", path, {"metadata": {"finalizers": None}})

    def object(self, api_version, kind, name, **body):
        metadata = {"name": name, "namespace": self.name}
        return self.tracked({"apiVersion": api_version, "kind": kind, "metadata": metadata, **body})

    def cluster_object(self, api_version, kind, **body):
        return self.tracked({"apiVersion": api_version, "kind": kind, "metadata": {"name": self.name}, **body})

    def new_namespace(self):
        return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": f"{self.name}-new"}}

    def config_map(self, name="settings", **data):
        return self.object("v1", "ConfigMap", name, data=data or {"a": "1"})

    def secret(self, **body):
        return self.object("v1", "Secret", "login", **body)

    def service(self, **spec):
        return self.object("v1", "Service", "web", spec={"ports": [{"port": 80}], **spec})

    def job(self, image="app:1", **spec):
        pod = {"restartPolicy": "Never", "containers": [{"name": "main", "image": image}]}
        return self.object("batch/v1", "Job", "task", spec={"template": {"spec": pod}, **spec})

    def workload(self, kind="Deployment", **spec):
        template = {"metadata": {"labels": {"app": "web"}}, "spec": POD}
        spec = {"selector": {"matchLabels": {"app": "web"}}, "template": template, **spec}
        return self.object("apps/v1", kind, "web", spec=spec)

    def binding(self, name, role):
        return self.object(f"{RBAC}/v1", "RoleBinding", name, roleRef={"apiGroup": RBAC, "kind": "Role", "name": role})

    def storage_class(self, **parameters):
        return self.cluster_object("storage.k8s.io/v1", "StorageClass", provisioner="none", parameters=parameters)

    def crd(self, kind="Widget", **specs):
        """Each keyword is a version, with the schema of its `spec`. The last is the storage version."""
        anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        specs, plural = specs or {"v1": anything}, f"{kind.lower()}s"
        versions = [
            {
                "name": name,
                "served": True,
                "storage": name == list(specs)[-1],
                "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec, "status": anything}}},
            }
            for name, spec in specs.items()
        ]
        spec = {"group": self.group, "names": {"kind": kind, "plural": plural}, "scope": "Namespaced"}
        envelope = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
        metadata = {"name": f"{plural}.{self.group}"}
        return self.tracked(envelope | {"metadata": metadata, "spec": spec | {"versions": versions}})

    def widget(self, version="v1", **spec):
        return self.object(f"{self.group}/{version}", "Widget", "one", spec=spec)
