"""An invented fleet: one chart, a values file per app, and an ApplicationSet over those files."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

Object = dict[str, Any]
ARGO = "argoproj.io/v1alpha1"
IN_CLUSTER = "https://kubernetes.default.svc"

# The chart writes its values into a ConfigMap: Helm's own answer to "which values were in effect?".
CHART = {
    "charts/app/Chart.yaml": "apiVersion: v2\nname: app\nversion: 1.0.0\n",
    "charts/app/values.yaml": "replicas: 1\nimage:\n  pullPolicy: IfNotPresent\nlogLevel: info\n",
    "charts/app/templates/values.yaml": (
        "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Release.Name }}\n"
        "data:\n  values: {{ toJson .Values | quote }}\n"
    ),
}
SYNC_POLICY_PATCH = """\
{{- if .cd.automated }}
spec:
  syncPolicy:
    automated:
      selfHeal: true
{{- else }}
{}
{{- end }}
"""


@dataclass(frozen=True)
class Member:
    number: int
    org: str
    name: str

    @property
    def application(self) -> str:
        return f"{self.org}-{self.name}"

    @property
    def automated(self) -> bool:
        return self.number % 5 != 4

    @property
    def values_file(self) -> str:
        return f"values/{self.org}/{self.name}.yaml"


def members(count: int, orgs: int) -> list[Member]:
    return [Member(n, f"org-{n % orgs:02d}", f"svc-{n:05d}") for n in range(count)]


def resource(api_version: str, kind: str, name: str, namespace: str | None = None, **metadata: Any) -> Object:
    place = {"namespace": namespace} if namespace else {}
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, **place, **metadata}}


def argocd_settings() -> list[Object]:
    labels = {"app.kubernetes.io/part-of": "argocd"}
    return [
        resource("v1", "Namespace", "argocd"),
        resource("v1", "ConfigMap", "argocd-cm", "argocd", labels=labels),
        resource("v1", "ConfigMap", "argocd-rbac-cm", "argocd", labels=labels),
        resource("v1", "Secret", "argocd-secret", "argocd", labels=labels),
    ]


def organisations(apps: list[Member], repo: str) -> Iterator[Object]:
    for org in sorted({app.org for app in apps}):
        yield resource("v1", "Namespace", org)
        project_spec = {"sourceRepos": [repo], "destinations": [{"server": IN_CLUSTER, "namespace": org}]}
        yield resource(ARGO, "AppProject", org, "argocd") | {"spec": project_spec}


def values_files(apps: list[Member], release: int) -> dict[str, str]:
    return {
        f"charts/app/{app.values_file}": (
            f"image:\n  repository: registry.example.test/{app.org}/{app.name}\n  tag: v1.{release}.{app.number % 7}\n"
            f"replicas: {1 + app.number % 3}\ncd:\n  automated: {json.dumps(app.automated)}\n"
            f"ingress:\n  enabled: true\n  hosts:\n    - {app.name}.example.test\n"
            f"env:\n  - name: RELEASE\n    value: '{release}'\n"
        )
        for app in apps
    }


def source(repo: str, values_file: str) -> Object:
    return {"repoURL": repo, "path": "charts/app", "targetRevision": "main", "helm": {"valueFiles": [values_file]}}


def application_set(repo: str) -> Object:
    org = "{{ .path.basename }}"
    files = [{"path": "charts/app/values/*/*.yaml"}]
    return resource(ARGO, "ApplicationSet", "fleet", "argocd") | {
        "spec": {
            "goTemplate": True,
            "goTemplateOptions": ["missingkey=error"],
            "generators": [{"git": {"repoURL": repo, "revision": "main", "files": files}}],
            "template": {
                "metadata": {"name": org + '-{{ .path.filename | trimSuffix ".yaml" }}', "labels": {"team": org}},
                "spec": {
                    "project": org,
                    "source": source(repo, f"values/{org}/" + "{{ .path.filename }}"),
                    "destination": {"server": IN_CLUSTER, "namespace": org},
                },
            },
            "templatePatch": SYNC_POLICY_PATCH,
        }
    }


def with_image_reports(app: Object) -> Object:
    """Has the last sync report each workload's images, as Argo CD does since 3.1."""
    for result in app["status"]["operationState"]["syncResult"]["resources"]:
        result["images"] = app["status"]["summary"]["images"]
    return app


def application(app: Member, repo: str, commits: list[str], owner_uid: str) -> Object:
    """An Application shaped as the controller leaves it: a deploy per commit and twelve resources."""
    origin, head = source(repo, app.values_file), commits[-1]
    destination = {"server": IN_CLUSTER, "namespace": app.org}
    owner = {"apiVersion": ARGO, "kind": "ApplicationSet", "name": "fleet", "uid": owner_uid, "controller": True}
    managed = [
        {
            "group": "apps",
            "version": "v1",
            "kind": "Deployment",
            "namespace": app.org,
            "name": f"{app.name}-{n}",
            "status": "Synced",
        }
        for n in range(12)
    ]
    clock = f"{app.number // 60 % 24:02d}:{app.number % 60:02d}"
    history = [
        {
            "id": n,
            "revision": commit,
            "source": origin,
            "initiatedBy": {"automated": app.automated},
            "deployStartedAt": f"2026-11-{n + 1:02d}T{clock}:00Z",
            "deployedAt": f"2026-11-{n + 1:02d}T{clock}:30Z",
        }
        for n, commit in enumerate(commits)
    ]
    failed = app.number % 97 == 0
    policy = {"syncPolicy": {"automated": {"selfHeal": True}}} if app.automated else {}
    return resource(
        ARGO, "Application", app.application, "argocd", labels={"team": app.org}, ownerReferences=[owner]
    ) | {
        "spec": {"project": app.org, "source": origin, "destination": destination, **policy},
        "status": {
            "health": {"status": "Degraded" if app.number % 19 == 0 else "Healthy"},
            "sync": {
                "status": "OutOfSync" if app.number % 23 == 0 else "Synced",
                "revision": head,
                "comparedTo": {"source": origin, "destination": destination},
            },
            "reconciledAt": "2026-12-01T00:00:00Z",
            "history": history,
            "resources": managed,
            "resourceHealthSource": "appTree",
            "summary": {
                "images": [f"registry.example.test/{app.org}/{app.name}:v1.{len(commits) - 1}.{app.number % 7}"]
            },
            "operationState": {
                "phase": "Failed" if failed else "Succeeded",
                "message": "a hook failed" if failed else "synced",
                "startedAt": history[-1]["deployStartedAt"],
                "finishedAt": history[-1]["deployedAt"],
                "operation": {"sync": {"revision": head}},
                "syncResult": {
                    "revision": head,
                    "source": origin,
                    "resources": [
                        item | {"message": "configured", "hookPhase": "Running", "syncPhase": "Sync"}
                        for item in managed
                    ],
                },
            },
        },
    }


def palette(apps: list[Member]) -> Iterator[Object]:
    """A Profile per organisation, and a Palette Application for one app in three."""
    for org in sorted({app.org for app in apps}):
        named = {"crossplane.io/external-name": f"profile-{org}"}
        profile = resource("application.palette.m.crossplane.io/v1alpha1", "Profile", "web", org, annotations=named)
        yield profile | {"spec": {"forProvider": {"name": "web", "version": "1.0.0", "pack": [{"name": "api"}]}}}
    for app in apps[::3]:
        notes = {
            "crossplane.io/external-name": f"{app.number:024x}",
            "gitops-gateway/application": f"argocd/{app.application}",
        }
        yield resource(
            "spectrocloud.palette.m.crossplane.io/v1alpha1", "Application", app.name, app.org, annotations=notes
        ) | {
            "spec": {
                "forProvider": {
                    "name": app.name,
                    "tags": [f"team:{app.org}"],
                    "applicationProfileUidRef": {"name": "web"},
                    "config": [
                        {"clusterContext": "project", "clusterName": app.org, "limits": [{"cpu": 2, "memory": 2048}]}
                    ],
                }
            },
        }
