"""With `enableUserInfoGroups`, a user who has logged in to real Argo CD sees the same apps there and here."""

import json
import ssl
from types import SimpleNamespace

import httpx
import pytest

from tests.lab.kubernetes import Kubernetes
from tests.lab.oidc import USER_INFO, Issuer
from tests.lab.secured_argocd import SecuredArgoCd
from tests.running import serving

pytestmark = pytest.mark.slow

POLICY = """
p, role:all, applications, get, */*, allow
p, contractors, applications, get, */payroll, deny
g, staff, role:all
g, contractors, role:all
"""
USERS = {  # the groups in the token, those from the endpoint, and the apps seen
    "denied": (["staff"], ["contractors"], ["web"]),
    "allowed": (None, ["staff"], ["payroll", "web"]),
    "removed": (["staff"], None, []),
}


def log_in(browser, issuer, token):
    """Go through the authorization code flow, from which Argo CD keeps the access token."""
    state = httpx.URL(browser.get("/auth/login").headers["Location"]).params["state"]
    issuer.replies["/token"] = (200, {}, {"id_token": token, "access_token": token, "token_type": "Bearer"})
    assert browser.get("/auth/callback", params={"code": "code", "state": state}).status_code == 303
    browser.cookies.clear()


def test_each_user_sees_the_same_apps(tmp_path):
    with Issuer() as issuer, Kubernetes(tmp_path / "kubernetes") as kubernetes:
        config = {"name": "lab", "issuer": issuer.url, "clientID": "gateway", "clientSecret": "made-up"}
        config |= {"enableUserInfoGroups": True, "userInfoPath": USER_INFO}
        with SecuredArgoCd(tmp_path, kubernetes.boot(), POLICY, {"oidc.config": json.dumps(config)}) as argocd:
            argocd.boot(controllers=False)
            for name in ("payroll", "web"):
                argocd.add_app(name, SimpleNamespace(url=f"{issuer.url}/unread.git"), name)
            trust = ssl.create_default_context(cafile=argocd.ca_file)
            with (
                httpx.Client(base_url=argocd.url, verify=trust, trust_env=False, timeout=60) as browser,
                serving(kubeconfig=kubernetes.kubeconfig, oidc_issuer=issuer.url, oidc_audience=["gateway"]) as client,
            ):
                for user, (in_token, from_endpoint, seen) in USERS.items():
                    token = issuer.token(user, groups=in_token)
                    issuer.user_info[token] = {"sub": user, "groups": from_endpoint}
                    log_in(browser, issuer, token)
                    listed = browser.get("/api/v1/applications", headers={"Authorization": f"Bearer {token}"})
                    theirs = [item["metadata"]["name"] for item in listed.raise_for_status().json()["items"] or ()]
                    ours = [node["name"] for node in client.data("{ gitOpsApps { nodes { name } } }", token)["nodes"]]
                    assert ours == theirs == seen, user
