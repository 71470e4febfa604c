"""Which Kubernetes tokens the chart's gateway accepts, as a real API server reviews them."""

import re
import shlex

import pytest

from tests.deploy.chart import DEPLOY, NAME, Release, account_token, helm, render, settings_of
from tests.lab.fleet import resource
from tests.lab.git import GitDaemon
from tests.lab.processes import wait_for

pytestmark = pytest.mark.slow

QUERY = "{ gitOpsApps { totalCount } }"
DIFF = "query ($manifests: String!) { gitOpsDiff(manifests: $manifests) { entries { action } } }"


def install(kubernetes, namespace, **values):
    """Return a release that watches only its own namespace, where `router` is a ServiceAccount."""
    watched = {"namespaces": [namespace], "argocd": {"namespace": namespace}, "git": {"allow": [GitDaemon.ALLOW]}}
    release = Release(kubernetes, namespace, **watched, **values)
    kubernetes.apply(resource("v1", "ServiceAccount", "router", namespace))
    return release


def api_server_audience(kubernetes):
    return kubernetes.request("GET", "/.well-known/openid-configuration")[1]["issuer"]


def test_by_default_only_tokens_for_the_gateway_are_accepted(kubernetes, tmp_path):
    release = install(kubernetes, "chart-audience")
    router = (kubernetes, release.namespace, "router")
    tokens = {
        "the gateway's": account_token(*router, NAME),
        "a pod's own": account_token(*router),
        "another service's": account_token(*router, "vault"),
        "an administrator's": kubernetes.tokens["admin"],
    }
    with release.run(tmp_path) as client:
        statuses = {name: client.post(QUERY, token).status_code for name, token in tokens.items()}
    assert statuses == {"the gateway's": 200, "a pod's own": 401, "another service's": 401, "an administrator's": 401}


@pytest.mark.parametrize("audiences", [[], None])
def test_an_empty_list_as_in_the_released_values_means_the_gateways_audience(audiences):
    assert settings_of(render(auth={"kubernetes": {"audiences": audiences}})).kubernetes_audience == (NAME,)


def test_the_api_servers_audience_can_be_listed_while_callers_move(kubernetes, tmp_path):
    audiences = [NAME, api_server_audience(kubernetes)]
    release = install(kubernetes, "chart-audience-listed", auth={"kubernetes": {"audiences": audiences}})
    router = (kubernetes, release.namespace, "router")
    with release.run(tmp_path) as client:
        assert client.post(QUERY, account_token(*router)).status_code == 200
        assert client.post(QUERY, account_token(*router, NAME)).status_code == 200


def test_a_token_for_the_gateway_acts_in_the_cluster_only_if_it_is_for_the_api_server_too(kubernetes, tmp_path):
    release = install(kubernetes, "chart-audience-writes", writes={"enabled": True, "applyKinds": ["ConfigMap"]})
    namespace = release.namespace
    kubernetes.run("kubectl", "-n", namespace, "create", "role", "editor", "--verb=get,create,patch", "--resource=cm")
    binding = ("rolebinding", "editor", "--role=editor", f"--serviceaccount={namespace}:router")
    kubernetes.run("kubectl", "-n", namespace, "create", *binding)
    manifests = f"{{apiVersion: v1, kind: ConfigMap, metadata: {{name: new, namespace: {namespace}}}}}"
    own = account_token(kubernetes, namespace, "router", NAME)
    both = account_token(kubernetes, namespace, "router", NAME, api_server_audience(kubernetes))
    with release.run(tmp_path) as client:
        wait_for("every list", lambda: "plane loaded" in (tmp_path / "log").read_text())
        assert client.error(DIFF, own, manifests=manifests)[0] == "UNAUTHENTICATED"
        assert client.data(DIFF, both, manifests=manifests) == {"entries": [{"action": "CREATED"}]}


@pytest.mark.parametrize("audiences", [[], ["board", "other"]], ids=["default", "chosen"])
def test_the_command_in_the_notes_gives_a_token_that_is_accepted(kubernetes, tmp_path, audiences):
    values = {"auth": {"kubernetes": {"audiences": audiences}}}
    dry_run = ("--dry-run", f"--kubeconfig={kubernetes.kubeconfig}")
    notes = helm("install", "notes", DEPLOY / "chart", *dry_run, values=values)
    (command,) = re.findall(r"kubectl .* create token .*", notes)
    release = install(kubernetes, f"chart-audience-notes-{len(audiences)}", **values)
    command = command.replace("NAMESPACE", release.namespace).replace("ACCOUNT", "router")
    with release.run(tmp_path) as client:
        assert client.post(QUERY, kubernetes.run(*shlex.split(command)).strip()).status_code == 200
