"""The values of packaged charts and remote dependencies must be what real Argo CD and Helm render."""

import asyncio
import json

import pytest

from gateway.model.application_decoding import decode_application
from gateway.model.installation import Installation
from gateway.model.installation_decoding import decode_project, decode_secret
from gateway.render.reader import RenderReader
from gateway.render.renderers import Renderers
from gateway.render.request import request_for
from gateway.render.state import AppState
from gateway.sources.charts.store import ChartStore
from gateway.sources.git import GitOptions
from gateway.sources.git.store import GitStore
from gateway.values.masking import Masker
from tests.lab import fleet, tools
from tests.lab.argocd import APPLICATIONS
from tests.lab.charts import BASIC, PASSWORD, USER, OciRegistry, chart_host
from tests.lab.git import GitDaemon
from tests.lab.processes import LOOPBACK, wait_for
from tests.lab.releases import argocd_is_before
from tests.render.helm.argocd_values import rendered_by, values_in
from tests.render.helm.building import TEMPLATE, chart, exactly, packed, subchart
from tests.sources.git.servers import CERTIFICATE

OWN = "packaged"
VERSIONS = ("1.0.0", "1.2.0", "1.2.5", "1.10.0", "1.11.0-rc.1", "2.0.0+build.7")
ENV_FILES = "env/a.yaml" if argocd_is_before("3.4") else "env/*.yaml"  # Globs came with 3.4.
HELM_SETTINGS = {"valueFiles": [ENV_FILES, "/extra.yaml"], "parameters": [{"name": "cache.size", "value": "3"}]}
# Each case has the kind of repository, the version asked for, and the version that must be rendered, if any.
SOURCES = {
    "exact": ("helm", "1.2.0", "1.2.0"),
    "star": ("helm", "1.*", "1.10.0"),
    "prerelease": ("helm", ">=1.0.0-0 <2.0.0-0", "1.11.0-rc.1"),
    "short": ("helm", "1.2", "1.2.5"),
    "files": ("helm", "1.0.0", "1.0.0"),
    "elsewhere": ("helm", "2.*", "2.0.0+build.7"),
    "oci-exact": ("registry", "1.2.0", "1.2.0"),
    "oci-range": ("registry", "1.*", "1.10.0"),
    "oci-short": ("registry", "1.2", None),
    "oci-plus": ("registry", "2.0.0+build.7", "2.0.0+build.7"),
    "artifact": ("artifact", "1.2.0", "1.2.0"),
    "artifact-range": ("artifact", "~1.2", "1.2.5"),
}
DEPENDENCIES = {
    "dep-exact": ("helm", "1.2.0", "1.2.0"),
    "dep-range": ("helm", "^1.0.0", "1.10.0"),
    "dep-locked": ("helm", "^1.0.0", "1.2.0"),
    "dep-name": ("@packaged-helm", "~1.2", "1.2.5"),
    "dep-alias": ("alias:packaged-helm", "1.0.0", "1.0.0"),
    "dep-oci": ("oci", "1.2.x", "1.2.5"),
    "dep-off": ("helm", "9.9.9", None),
}


def web(version):
    files = chart("web", f"version: {version}\nunset: 1\n", [{"name": "cache"}], version=version)
    files |= subchart("cache", "size: 1\nkind: lru\n") | {"env/a.yaml": "unset: null\n", "extra.yaml": "extra: true\n"}
    override = {f".argocd-source-{OWN}-files.yaml": "helm: {values: 'overridden: true'}\n"}
    return packed("web", files | override | {"templates/values.yaml": TEMPLATE})


def library(version):
    return packed("db", chart("db", f"version: {version}\nglobal: {{db: true}}\n", version=version))


def secret(name, url, **keys):
    labels = {"argocd.argoproj.io/secret-type": "repository"}
    data = {"name": f"{OWN}-{name}", "url": url, "username": USER, "password": PASSWORD, "project": OWN} | keys
    return fleet.resource("v1", "Secret", f"{OWN}-{name}", "argocd", labels=labels) | {"stringData": data}


def umbrella(repository, version, *, is_used):
    dependency = {"name": "db", "alias": "store", "version": version, "repository": repository, "condition": "used"}
    values = json.dumps({"store": {"own": 1}, "used": is_used})
    return chart("app", values, [dependency]) | {"templates/values.yaml": TEMPLATE}


def lock_by_helm(registry, url, files):
    """Let Helm write the lock while the repository has only the older versions."""
    folder = registry.folder / "locked"
    folder.mkdir()
    (folder / "Chart.yaml").write_text(files["Chart.yaml"])
    own = ("--repository-config=repositories.yaml", "--repository-cache=cache")
    registry.run(
        "helm", "repo", "add", "lab", url, "--ca-file=ca.pem", "--username", USER, "--password", PASSWORD, *own
    )
    registry.run("helm", "dependency", "update", folder, *own)
    return (folder / "Chart.lock").read_text()


def publish(host, elsewhere, registry, git):
    """Fill the repositories, and return each case's source."""
    urls = {"helm": host.url, "oci": f"oci://{registry.address}/charts"}
    charts = {
        name: umbrella(urls.get(kind, kind), version, is_used=name != "dep-off")
        for name, (kind, version, _) in DEPENDENCIES.items()
    }
    for version in VERSIONS:
        is_elsewhere = "+" in version
        absolute = {"urls": [f"{elsewhere.url}/web-{version}.tgz"]} if is_elsewhere else {}
        elsewhere.publish("web", version, archive := web(version))
        host.publish("web", version, archive, **absolute)
        host.publish("db", version, library(version))
        registry.push(archive)
        if version.startswith("1.2."):
            registry.push(library(version))
        if version == "1.2.0":
            charts["dep-locked"]["Chart.lock"] = lock_by_helm(registry, host.url, charts["dep-locked"])
    git.commit("Add", {f"{name}/{path}": text for name, files in charts.items() for path, text in files.items()})
    places = {
        "helm": {"repoURL": host.url, "chart": "web"},
        "registry": {"repoURL": f"{registry.address}/charts", "chart": "web"},
        "artifact": {"repoURL": f"oci://{registry.address}/charts/web", "path": "."},
    }
    sources = {name: places[kind] | {"targetRevision": version} for name, (kind, version, _) in SOURCES.items()}
    sources["files"]["helm"] = HELM_SETTINGS
    sources["elsewhere"]["helm"] = {"passCredentials": True}
    return sources | {name: {"repoURL": git.url, "path": name, "targetRevision": "main"} for name in DEPENDENCIES}


async def read_by_gateway(documents, project, secrets, helms):
    installation = Installation(
        "test",
        projects={OWN: decode_project(json.dumps(project).encode(), "test")},
        repo_secrets=tuple(decode_secret(json.dumps(each).encode(), "test") for each in secrets),
        tls_certificates={LOOPBACK: CERTIFICATE},
        argocd_version=tools.ARGOCD_VERSION,
    )
    options = GitOptions(allow=(GitDaemon.ALLOW, f"https://{LOOPBACK}:*", f"oci://{LOOPBACK}:*"), silence_seconds=20)
    apps = [decode_application(json.dumps(document).encode(), "test") for document in documents]
    async with GitStore(options) as git, ChartStore(options) as charts:
        reader = RenderReader(git, Masker(secret_keys=()), charts=charts, renderers=Renderers(helms=helms))
        requests = [request_for(AppState.compared(app), installation) for app in apps]
        return await reader.get_helm_values(requests), await reader.get_manifests(requests)


@pytest.fixture(scope="module")
def everything(argocd, git_daemon, tmp_path_factory, helms):
    """Values, then objects. Each case has Argo CD's values, and our result with the app's status and without."""
    folder, kubernetes = tmp_path_factory.mktemp("packaged"), argocd.kubernetes
    authority = argocd.authorities / LOOPBACK
    with OciRegistry(folder) as registry, chart_host(folder) as host, chart_host(folder) as elsewhere:
        host.required["*"] = elsewhere.required["*"] = BASIC
        sources = publish(host, elsewhere, registry.boot(), git_daemon.repository(OWN))
        destination = {"server": fleet.IN_CLUSTER, "namespace": OWN}
        rules = {"sourceRepos": ["*"], "destinations": [destination]}
        project = fleet.resource(fleet.ARGO, "AppProject", OWN, "argocd") | {"spec": rules}
        secrets = [
            secret("helm", host.url, type="helm"),
            secret("registry", f"{registry.address}/charts", type="helm", enableOCI="true", insecure="true"),
            secret("artifact", f"oci://{registry.address}/charts/web", type="oci"),
        ]
        apps = [
            fleet.resource(fleet.ARGO, "Application", f"{OWN}-{name}", "argocd")
            | {"spec": {"project": OWN, "destination": destination, "source": source}}
            for name, source in sources.items()
        ]
        authority.write_text(CERTIFICATE)
        try:
            kubernetes.apply(project, *secrets)
            kubernetes.create_many(apps)
            theirs = [wait_for(name, lambda name=name: rendered_by(argocd, f"{OWN}-{name}"))[0] for name in sources]
            for name in sources:
                wait_for(name, lambda name=name: argocd.application(f"{OWN}-{name}").get("status", {}).get("sync"))
            compared = [argocd.application(f"{OWN}-{name}") for name in sources]
        finally:
            authority.unlink()
            for name in sources:
                kubernetes.request("DELETE", f"{APPLICATIONS}/{OWN}-{name}")
            for each in secrets:
                kubernetes.request("DELETE", f"/api/v1/namespaces/argocd/secrets/{each['metadata']['name']}")
            kubernetes.request("DELETE", f"/apis/{fleet.ARGO}/namespaces/argocd/appprojects/{OWN}")
        both = asyncio.run(read_by_gateway([*compared, *apps], project, secrets, helms))
    return [{name: (theirs[at], ours[at], ours[at + len(apps)]) for at, name in enumerate(sources)} for ours in both]


@pytest.fixture
def answers(everything):
    return everything[0]


def test_a_short_version_is_only_a_tag_in_a_registry(answers):
    theirs, *ours = answers["oci-short"]
    assert "web:1.2: not found" in theirs
    assert all(not values.complete for values in ours)


def test_a_dependency_that_is_not_found_stops_the_render_although_it_is_switched_off(everything):
    theirs, _, at_head = everything[1]["dep-off"]
    assert "helm dependency build" in theirs
    assert at_head.lacks_objects and not at_head.objects
    assert "even if the values switch it off" in at_head.reason


@pytest.mark.parametrize("name", [name for name, (_, _, version) in (SOURCES | DEPENDENCIES).items() if version])
def test_values_are_what_argo_cd_rendered(answers, name):
    theirs, *ours = answers[name]
    assert isinstance(theirs, dict), theirs
    assert theirs.get("store", theirs)["version"] == (SOURCES | DEPENDENCIES)[name][2]
    for values in ours:
        assert not isinstance(values, Exception), values
        assert values.complete, values.reason
        assert exactly(values.values) == exactly(theirs)


@pytest.mark.parametrize("name", [name for name, (_, _, version) in (SOURCES | DEPENDENCIES).items() if version])
def test_helm_is_given_the_charts_that_argo_cd_fetched(everything, name):
    theirs, *ours = everything[1][name]
    for rendered in ours:
        assert not isinstance(rendered, Exception), rendered
        assert rendered.complete, rendered.reason
        assert exactly(values_in(rendered)) == exactly(theirs)
