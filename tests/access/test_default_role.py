"""Who gets `policy.default`."""

import pytest

from tests.lab.fleet import resource
from tests.lab.oidc import Issuer
from tests.running import serving
from tests.subscriptions.objects import app, namespaces, policy

HOME = "default-role"


@pytest.mark.parametrize(("switched_on", "seen_by_any_pod"), [(False, 0), (True, 2)])
def test_a_kubernetes_token_gets_it_only_on_request(kubernetes, switched_on, seen_by_any_pod):
    rules = policy(f"p, system:serviceaccount:{HOME}:named, applications, get, */web, allow", namespace=HOME)
    rules["data"]["policy.default"] = "role:readonly"
    accounts = [resource("v1", "ServiceAccount", name, HOME) for name in ("any", "named")]
    kubernetes.apply(*namespaces(HOME), rules, *accounts, app("web", HOME), app("db", HOME))

    def token_of(account):
        path = f"/api/v1/namespaces/{HOME}/serviceaccounts/{account}/token"
        return kubernetes.request("POST", path, {"spec": {}})[1]["status"]["token"]

    settings = {"kubeconfig": kubernetes.kubeconfig, "namespace": [HOME], "argocd_namespace": HOME}
    settings |= {"kubernetes_auth": True} | ({"kubernetes_default_role": True} if switched_on else {})
    with Issuer("ES256") as issuer, serving(**settings, oidc_issuer=issuer.url, oidc_audience=["gateway"]) as client:
        tokens = issuer.token("stranger"), token_of("any"), token_of("named")
        counts = [client.data("{ gitOpsApps { totalCount } }", token)["totalCount"] for token in tokens]
    assert counts == [2, seen_by_any_pod, max(seen_by_any_pod, 1)]
