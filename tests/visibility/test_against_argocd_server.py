"""Each caller gets from the gateway what real argocd-server gives them, call by call."""

import json
import ssl
from types import SimpleNamespace
from urllib.parse import quote

import httpx
import pytest

from tests.lab.fleet import resource
from tests.lab.kubernetes import Kubernetes
from tests.lab.processes import wait_for
from tests.lab.secured_argocd import SecuredArgoCd
from tests.render.manifests.building import kustomization
from tests.running import serving
from tests.visibility.private_host import ALLOW, OWN_PASSWORD, PrivateHost, give_own_password

pytestmark = pytest.mark.slow

ARGOCD_PASSWORD = "argo-cds"
POLICY = """
p, gateway, applications, get, */*, allow
p, apps, applications, get, */*, allow
p, both, applications, get, */*, allow
p, both, repositories, get, *, allow
p, one, applications, get, */*, allow
p, one, repositories, get, */public.git, allow
p, denied, applications, get, */*, allow
p, denied, repositories, get, *, allow
p, denied, repositories, get, */public.git, deny
p, repositories, repositories, get, *, allow
"""
USERS = ("apps", "both", "one", "denied", "repositories", "nobody")
CONFIG_MAP = json.dumps(resource("v1", "ConfigMap", "web"))
FILES = {
    "chart/Chart.yaml": "apiVersion: v2\nname: web\nversion: 1.0.0\n",
    "chart/values.yaml": "tag: one\n",
    "chart/templates/web.yaml": CONFIG_MAP,
    "plain/web.yaml": CONFIG_MAP,
    "base/web.yaml": CONFIG_MAP,
    "base/kustomization.yaml": kustomization(resources=["web.yaml"]),
}
FIELDS = {
    "manifests": "manifests { objects }",
    "past manifests": "lastDeploy { manifests { objects } }",
    "commit": "lastDeploy { commit { message } }",
    "drift": "live { drift { name } }",
    "values": "helmValues { values }",
    "past values": "lastDeploy { helmValues { values } }",
}


def register(kubernetes, name, repository, password):
    labels = {"argocd.argoproj.io/secret-type": "repository"}
    keys = {"url": repository.url, "username": "argocd", "password": password}
    kubernetes.apply(resource("v1", "Secret", name, "argocd", labels=labels) | {"stringData": keys})


def write_history(argocd, name, commit):
    """Claim a deploy, as whoever may write an Application can, whether or not Argo CD can read its repository."""
    source = argocd.application(name)["spec"]["source"]
    entry = {"id": 0, "revision": commit, "source": source, "deployedAt": "2026-11-01T10:00:00Z"}
    path = f"/apis/argoproj.io/v1alpha1/namespaces/argocd/applications/{name}"
    assert argocd.kubernetes.request("PATCH", path, {"status": {"history": [entry]}})[0] == 200


@pytest.fixture(scope="module")
def lab(tmp_path_factory, issuer, kustomize):
    folder = tmp_path_factory.mktemp("line")
    settings = {"oidc.config": json.dumps({"name": "lab", "issuer": issuer.url, "clientID": "gateway"})}
    with (
        PrivateHost(folder / "host") as host,
        Kubernetes(folder / "kubernetes") as kubernetes,
        SecuredArgoCd(folder, kubernetes.boot(), POLICY, settings) as argocd,
    ):
        passwords = {"public": (), "registered": [ARGOCD_PASSWORD], "apart": ["another"], "own": [OWN_PASSWORD]}
        repositories = {name: host.repository(name, *own) for name, own in passwords.items()}
        bases = {name: f"{each.url}//base?ref={each.commit('Add', FILES)}" for name, each in repositories.items()}
        overlays = {f"on-{name}/kustomization.yaml": kustomization(resources=[url]) for name, url in bases.items()}
        commits = {name: each.commit("Add overlays", overlays) for name, each in repositories.items()}
        register(kubernetes, "registered", repositories["registered"], ARGOCD_PASSWORD)
        register(kubernetes, "apart", repositories["apart"], "another")
        argocd.boot()

        def add(name, path, **spec):
            argocd.add_app(f"{name}-{path}", repositories[name], path, **spec)
            return f"{name}-{path}"

        readable = ("public", "registered")
        synced = [add(name, path, syncPolicy={"automated": {}}) for name in readable for path in ("chart", "plain")]
        on_bases = [add(name, f"on-{base}") for name in readable for base in repositories]
        for name in [add("own", "plain"), *on_bases]:
            write_history(argocd, name, commits[name.partition("-")[0]])
        for name in synced:
            wait_for(name, lambda name=name: argocd.application(name).get("status", {}).get("history"), 300)
        for name in on_bases:
            wait_for(name, lambda name=name: argocd.application(name).get("status", {}).get("sync"), 300)
        trust = ssl.create_default_context(cafile=argocd.ca_file)
        with (
            pytest.MonkeyPatch.context() as patch,
            httpx.Client(base_url=f"{argocd.url}/api/v1", verify=trust, trust_env=False, timeout=120) as api,
        ):
            give_own_password("netrc", host, folder / "home", patch)
            patch.setenv("PATH", argocd.env["PATH"])
            with serving(
                kubeconfig=kubernetes.kubeconfig,
                git_allow=[ALLOW],
                argocd_url=[argocd.url],
                argocd_token_file=[str(argocd.token_file)],
                argocd_ca_file=[str(argocd.ca_file)],
                **issuer.settings,
            ) as client:
                yield SimpleNamespace(argocd=argocd, api=api, client=client, synced=synced, on_bases=on_bases)


def argocd_shows(lab, token, name, call):
    application = lab.argocd.application(name)
    source, history = application["spec"]["source"], application["status"].get("history")
    revision = history[-1]["revision"] if history else ""
    headers = {"Authorization": f"Bearer {token}"}
    if call.endswith("values"):
        source |= {"targetRevision": revision} if call == "past values" else {}
        body = {"source": source, "appName": name, "appProject": "default"}
        path = f"repositories/{quote(source['repoURL'], safe='')}/appdetails"
        return lab.api.post(path, json=body, headers=headers).is_success
    path = {
        "manifests": "manifests",
        "past manifests": f"manifests?revision={revision}",
        "commit": f"revisions/{revision}/metadata",
        "drift": "managed-resources",
    }[call]
    return lab.api.get(f"applications/{name}/{path}", headers=headers).is_success


def gateway_shows(lab, token, name, call):
    reply = lab.client.reply(f'{{ gitOpsApp(name: "{name}") {{ {FIELDS[call]} }} }}', token)
    assert {error["extensions"]["code"] for error in reply.get("errors", ())} <= {"FORBIDDEN"}, reply
    shown = json.dumps(reply["data"])
    assert '"objects": []' not in shown, reply
    return "null" not in shown


def compare(lab, issuer, cases):
    """Return the cases that Argo CD allows, having checked that the gateway allows the same."""
    theirs, ours = (
        {case for case in cases if shows(lab, issuer.token(case[0]), *case[1:])}
        for shows in (argocd_shows, gateway_shows)
    )
    assert ours == theirs
    return theirs


def test_values_need_the_repository_and_the_rest_needs_only_the_app(lab, issuer):
    calls = {"chart": ("commit", "drift", "values", "past values"), "plain": ("commit", "drift", "manifests")}
    cases = [(user, name, call) for user in USERS for name in lab.synced for call in calls[name.partition("-")[2]]]
    allowed = compare(lab, issuer, cases)
    assert {call for user, _, call in allowed if user == "apps"} == {"commit", "drift", "manifests"}
    assert {(user, name) for user, name, call in allowed if call == "values"} == {
        *(("both", "public-chart"), ("both", "registered-chart")),
        *(("one", "public-chart"), ("denied", "registered-chart")),
    }


def test_what_argo_cd_cannot_read_for_an_app_needs_the_repository(lab, issuer):
    cases = [("apps", "own-plain", "commit"), *(("apps", name, "past manifests") for name in lab.on_bases)]
    allowed = compare(lab, issuer, cases)
    # Argo CD gives a remote base the credentials of the app's source, and not those of the base's own Secret.
    assert {name for _, name, _ in allowed} == {"public-on-public", "registered-on-public", "registered-on-registered"}
    assert all(gateway_shows(lab, issuer.token("both"), name, call) for _, name, call in cases)
