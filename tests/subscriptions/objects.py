"""Small manifests, and putting them on a real API server."""

from tests.lab.fleet import ARGO, IN_CLUSTER, resource
from tests.lab.kubernetes import collection_path

REPO = "https://git.example.test/fleet.git"
PALETTE = "spectrocloud.palette.m.crossplane.io/v1alpha1"
PROFILES = "application.palette.m.crossplane.io/v1alpha1"


def app(name, namespace="argocd", *, project="default", health="Healthy", owner=None, api=ARGO, **details):
    """`details`: repo, commit, helm, destination, and further fields of the status."""
    source = {"repoURL": details.pop("repo", REPO), "path": "chart", "targetRevision": "main"}
    source["helm"] = details.pop("helm", {})
    destination = {"server": IN_CLUSTER, "namespace": details.pop("destination", "web")}
    sync = {"status": details.pop("sync", "Synced")}
    if commit := details.pop("commit", None):
        sync |= {"revision": commit, "comparedTo": {"source": source, "destination": destination}}
    owners = [{"apiVersion": api, "kind": "ApplicationSet", "name": owner, "controller": True}] if owner else []
    return resource(api, "Application", name, namespace, ownerReferences=owners) | {
        "spec": {"project": project, "source": source, "destination": destination},
        "status": {"health": {"status": health}, "sync": sync, **details},
    }


def app_set(name, generator, project="default", namespace="argocd"):
    spec = {"project": project, "destination": {"server": IN_CLUSTER, "namespace": "web"}}
    template = {"metadata": {"name": "{{ .name }}"}, "spec": spec}
    return resource(ARGO, "ApplicationSet", name, namespace) | {
        "spec": {"goTemplate": True, "generators": [generator], "template": template}
    }


def listing(**tags):
    return {"list": {"elements": [{"name": name, "tag": tag} for name, tag in tags.items()]}}


def git_files(repo, path="apps/*.yaml"):
    return {"git": {"repoURL": repo, "revision": "main", "files": [{"path": path}]}}


def palette_app(name, annotation=None, namespace="palette", *, ready="True", **parameters):
    notes = {"gitops-gateway/application": annotation} if annotation else {}
    conditions = [{"type": "Ready", "status": ready}, {"type": "Synced", "status": "True"}]
    return resource(PALETTE, "Application", name, namespace, annotations=notes) | {
        "spec": {"forProvider": {"name": name, **parameters}},
        "status": {"conditions": conditions},
    }


def profile(name, version, namespace="palette", **labels):
    return resource(PROFILES, "Profile", name, namespace, labels=labels) | {
        "spec": {"forProvider": {"version": version}}
    }


def project(name, namespace="argocd", roles=()):
    return resource(ARGO, "AppProject", name, namespace) | {"spec": {"sourceRepos": ["*"], "roles": list(roles)}}


def policy(*lines, namespace="argocd"):
    return resource("v1", "ConfigMap", "argocd-rbac-cm", namespace) | {"data": {"policy.csv": "\n".join(lines)}}


def may_read(user, namespace, *, core=True):
    """A Role over Argo CD's and Palette's kinds and, with `core`, ConfigMaps."""
    api, name = "rbac.authorization.k8s.io", f"read-as-{user}"
    own = ["applications", "applicationsets", "appprojects", "profiles", "groups", "clusters"]
    rule = {"apiGroups": ["*"], "resources": own + ["configmaps"] * core, "verbs": ["get", "list", "watch"]}
    binding = {
        "roleRef": {"apiGroup": api, "kind": "Role", "name": name},
        "subjects": [{"apiGroup": api, "kind": "User", "name": user}],
    }
    return [
        resource(f"{api}/v1", "Role", name, namespace) | {"rules": [rule]},
        resource(f"{api}/v1", "RoleBinding", name, namespace) | binding,
    ]


def namespaces(*names):
    return [resource("v1", "Namespace", name) for name in names]


def send(server, method, item, link=None):
    """POST, PATCH or DELETE one custom resource."""
    path = collection_path(item) + ("" if method == "POST" else f"/{item['metadata']['name']}")
    status, body = server.request(method, path, None if method == "DELETE" else item, link=link)
    assert status in (200, 201), body
