"""What real Helm makes of the chart, and what a real API server makes of that."""

import json
import re
import tomllib

import pytest
import yaml

from gateway.model.kinds import ARGOCD_GROUPS, ConfigMapNames, Kind
from tests.deploy.chart import DEPLOY, NAME, Release, kinds_of, one, pod_of, render, settings_of
from tests.lab import crds
from tests.lab.fleet import resource
from tests.lab.processes import wait_for

pytestmark = pytest.mark.slow

NO_AUTH = {"none": True, "kubernetes": {"enabled": False}}
ROUTER = [{"podSelector": {"matchLabels": {"app": "router"}}}]
EVERYTHING = {
    "image": {"repository": "registry.example/gateway", "digest": f"sha256:{'0' * 64}", "pullSecrets": ["pull"]},
    "auth": {
        "kubernetes": {"audiences": ["api"], "defaultRole": True},
        "oidc": {"issuer": "https://id.example", "audiences": ["a", "b"], "clientId": "board", "scopes": ["teams"]},
        "strictValues": True,
    },
    "argocd": {
        "groups": ["argoproj.io"],
        "rbacConfigMap": "policy",
        "applicationNamespaces": ["team-{a,b}"],
        "helmVersion": 4,
    },
    "namespaces": ["argocd", "default"],
    "readSecrets": True,
    "writes": {"enabled": True, "applyKinds": ["*"], "refreshNeeds": "get"},
    "planeName": "hub",
    "naming": {"serviceKeys": ["example.com/product"], "environmentKeys": ["ring", "env"], "environments": ["b", "a"]},
    "extraPlanes": {"secretName": "planes", "contexts": ["edge=admin@edge"]},
    "git": {"allow": ["https://git.example/*"], "cacheMiB": 20_000},
    "palette": {"url": "https://palette.example", "secretName": "palette", "projects": ["*=Default"]},
    "ledger": {"postgres": {"secretName": "database", "caSecretName": "database"}},
    "extraArgs": ["--cors-origin=https://board.example"],
    "extraEnv": [{"name": "HTTPS_PROXY", "value": "http://proxy.example"}],
    "extraVolumes": [{"name": "trust", "configMap": {"name": "trust"}}],
    "extraVolumeMounts": [{"name": "trust", "mountPath": "/etc/trust"}],
    "podLabels": {"team": "platform"},
    "podAnnotations": {"note": "1"},
    "nodeSelector": {"pool": "tools"},
    "tolerations": [{"key": "tools", "operator": "Exists"}],
    "autoscaling": {"enabled": True},
    "networkPolicy": {"enabled": True, "from": ROUTER, "egress": [{"ports": [{"port": 443}]}]},
    "serviceMonitor": {"enabled": True, "labels": {"release": "prometheus"}},
}


def rights_of(objects):
    """Each is a namespace ("" for all), a verb, a resource, and a name ("" for all)."""
    return {
        (role["metadata"].get("namespace", ""), verb, f"{plural}.{group}".rstrip("."), name)
        for role in objects
        for rule in role.get("rules", ())
        for verb in rule["verbs"]
        for group in rule["apiGroups"]
        for plural in rule["resources"]
        for name in rule.get("resourceNames", [""])
    }


def watching(namespace, *resources, name=""):
    return {(namespace, verb, each, name) for verb in ("list", "watch") for each in resources}


def needed_to_read(*namespaces):
    rights = watching("argocd", *(f"appprojects.{group}" for group in ARGOCD_GROUPS))
    for name in ConfigMapNames().all():
        rights |= watching("argocd", "configmaps", name=name)
    for kind in (kind.value for kind in Kind if kind.value.family != "core" and kind is not Kind.PROJECT):
        groups = (kind.groups[:1] if namespaces else kind.groups) or ARGOCD_GROUPS
        for namespace in namespaces or [""]:
            rights |= watching(namespace, *(f"{kind.plural}.{group}" for group in groups))
    return rights


def test_the_roles_grant_what_each_switch_needs_and_no_more():
    reviewing = {("", "create", "tokenreviews.authentication.k8s.io", "")}
    default = needed_to_read() | reviewing
    assert rights_of(render()) == default
    assert rights_of(render(readSecrets=True)) == default | watching("argocd", "secrets")
    writing = (("", "get", "applications"), ("", "patch", "applications"), ("argocd", "get", "appprojects"))
    writes = {(where, verb, f"{plural}.{group}", "") for where, verb, plural in writing for group in ARGOCD_GROUPS}
    assert rights_of(render(writes={"enabled": True})) == default | writes
    assert rights_of(render(namespaces=["a", "b"], auth=NO_AUTH)) == needed_to_read("a", "b")


def test_the_defaults_are_safe():
    objects = render()
    settings, pod = settings_of(objects), pod_of(objects)
    assert (settings.kubernetes_auth, settings.read_secrets, settings.allow_writes) == (True, False, False)
    assert not settings.kubernetes_default_role
    assert settings.kubernetes_audience == (NAME,)
    assert 0 < settings.shutdown_delay_seconds < pod["terminationGracePeriodSeconds"] - 25
    assert one(objects, "Deployment")["spec"]["replicas"] == 1
    assert not {"HorizontalPodAutoscaler", "NetworkPolicy", "ServiceMonitor"} & kinds_of(objects)
    assert pod["enableServiceLinks"] is False
    (container,) = pod["containers"]
    assert container["securityContext"]["readOnlyRootFilesystem"]
    assert container["ports"][0]["containerPort"] == settings.port
    mount = next(each for each in container["volumeMounts"] if settings.git_cache_dir.is_relative_to(each["mountPath"]))
    sizes = {volume["name"]: volume["emptyDir"]["sizeLimit"] for volume in pod["volumes"] if "emptyDir" in volume}
    assert int(sizes[mount["name"]].removesuffix("Mi")) << 20 > settings.git_disk_bytes


def test_every_value_becomes_its_setting():
    wanted = {
        "kubernetes_audience": ("api",),
        "kubernetes_default_role": True,
        "strict_values": True,
        "helm_version": "4",
        "application_namespace": ("team-{a,b}",),
        "oidc_issuer": "https://id.example",
        "oidc_audience": ("a", "b"),
        "oidc_client_id": "board",
        "oidc_scope": ("teams",),
        "argocd_group": ("argoproj.io",),
        "rbac_config_map": "policy",
        "namespace": ("argocd", "default"),
        "read_secrets": True,
        "allow_writes": True,
        "apply_kind": ("*",),
        "refresh_needs": "get",
        "context": ("hub=gateway-pod", "edge=admin@edge"),
        "service_key": ("example.com/product",),
        "environment_key": ("ring", "env"),
        "environment": ("b", "a"),
        "git_allow": ("https://git.example/*",),
        "git_disk_bytes": 20_000 << 20,
        "palette_url": "https://palette.example",
        "palette_project": ("*=Default",),
        "cors_origin": ("https://board.example",),
    }
    assert settings_of(render(**EVERYTHING)).model_dump(include=set(wanted)) == wanted
    assert settings_of(render(auth=NO_AUTH)).no_auth
    only_the_board = {"oidc": {"issuer": "https://id.example", "clientId": "board"}}
    assert settings_of(render(auth=only_the_board)).accepted_oidc_audiences == ("board",)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"image": {}}, "no image is published"),
        ({"auth": {"kubernetes": {"enabled": False}}}, "choose who may call"),
        ({"auth": {"none": True}}, "contradicts"),
        ({"auth": {"oidc": {"issuer": "https://id.example"}}}, "go together"),
        ({"auth": {"oidc": {"clientId": "board"}}}, "needs auth.oidc.issuer"),
        ({"auth": {"oidc": {"scopes": ["teams"]}}}, "needs auth.oidc.clientId"),
        ({"auth": NO_AUTH, "writes": {"enabled": True}}, "any pod"),
        ({"extraPlanes": {"contexts": ["edge"]}}, "go together"),
        ({"palette": {"url": "https://palette.example"}}, "palette.secretName"),
        ({"networkPolicy": {"enabled": True}}, "networkPolicy.from"),
        ({"readSecret": True}, "readSecret"),
        ({"readSecrets": "false"}, "readSecrets"),
        ({"namespaces": [""]}, "namespaces"),
    ],
)
def test_values_that_cannot_work_are_refused(values, message):
    with pytest.raises(ValueError, match=message):
        render(**values)


@pytest.mark.parametrize("values", [{}, EVERYTHING], ids=["defaults", "everything"])
def test_kubernetes_accepts_it_under_the_restricted_level(kubernetes, values):
    kubernetes.install(crds.crd("monitoring.coreos.com", "ServiceMonitor", version="v1"))
    release = Release(kubernetes, f"chart-accepted-{len(values)}", **values)
    listing = json.dumps({"apiVersion": "v1", "kind": "List", "items": release.objects})
    kubernetes.run("kubectl", "apply", "--server-side", "--dry-run=server", "--validate=strict", "-f-", stdin=listing)

    def admit(spec):
        """The level is enforced on pods, which no controller makes here."""
        path = f"/api/v1/namespaces/{release.namespace}/pods?dryRun=All"
        return kubernetes.request("POST", path, resource("v1", "Pod", "gateway") | {"spec": spec})

    pod = pod_of(release.objects)
    wait_for("the level to bite", lambda: "PodSecurity" in str(admit(pod | {"securityContext": {}})[1].get("message")))
    status, body = admit(pod)
    assert status == 201, body


def test_the_image_and_the_chart_agree():
    dockerfile, security = (DEPLOY / "Dockerfile").read_text(), pod_of(render())["securityContext"]
    assert f"USER {security['runAsUser']}:{security['runAsGroup']}\n" in dockerfile
    assert f"useradd --uid {security['runAsUser']} " in dockerfile
    assert all(re.match(r"\w+:\d+\.\d+\.\d+-", image) for image in re.findall(r"FROM (?!base)(\S+)", dockerfile))
    project = tomllib.loads((DEPLOY.parent / "pyproject.toml").read_text())["project"]
    chart = yaml.safe_load((DEPLOY / "chart/Chart.yaml").read_text())
    assert (chart["name"], chart["version"], chart["appVersion"]) == (NAME, project["version"], project["version"])
    for text in (dockerfile, (DEPLOY.parent / "docs/guides/running.md").read_text()):
        assert set(re.findall(rf"/{NAME}:(\S+)", text)) == {project["version"]}
