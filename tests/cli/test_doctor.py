"""`doctor` against a real API server, with and without rights."""

import json

import pytest

from tests.cli.doctor import doctor, said
from tests.http.wire import REPO, write_fleet
from tests.lab import fleet
from tests.lab.oidc import Issuer
from tests.lab.palette_api import PaletteServer
from tests.lab.processes import LOOPBACK, free_port
from tests.subscriptions.objects import app, palette_app

HOME = "doctor"
RBAC = "rbac.authorization.k8s.io"


@pytest.fixture(scope="module")
def account(kubernetes):
    """The token of an account that may list and watch Argo CD's kinds in one namespace, and no more."""
    rule = {"apiGroups": ["argoproj.io"], "resources": ["*"], "verbs": ["list", "watch"]}
    binding = {
        "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": "watch"},
        "subjects": [{"kind": "ServiceAccount", "name": "watcher", "namespace": HOME}],
    }
    kubernetes.apply(
        fleet.resource("v1", "Namespace", HOME),
        fleet.resource("v1", "ServiceAccount", "watcher", HOME),
        fleet.resource("v1", "ConfigMap", "argocd-rbac-cm", HOME),
        fleet.resource(f"{RBAC}/v1", "Role", "watch", HOME) | {"rules": [rule]},
        fleet.resource(f"{RBAC}/v1", "RoleBinding", "watch", HOME) | binding,
        fleet.resource(fleet.ARGO, "AppProject", "default", HOME) | {"spec": {}},
    )
    path = f"/api/v1/namespaces/{HOME}/serviceaccounts/watcher/token"
    return kubernetes.request("POST", path, {"spec": {}})[1]["status"]["token"]


def as_user(kubernetes, token, server=None):
    path = kubernetes.write_kubeconfig("doctor", {"token": token}, server)
    return "--kubeconfig", path, "--namespace", HOME, "--argocd-namespace", HOME


@pytest.mark.usefixtures("account")
def test_with_every_right_all_is_well(kubernetes):
    code, checks = doctor(*as_user(kubernetes, kubernetes.tokens["admin"]), "--allow-writes", "--kubernetes-auth")
    assert (code, {level for level, _ in checks}) == (0, {"ok"}), checks
    assert {
        ("ok", "plane lab: AppProjects: 1"),
        ("ok", "plane lab: patch applications: permitted"),
        ("ok", "plane lab: create tokenreviews: permitted"),
        ("ok", "plane lab: policy: readable"),
    } <= set(checks)


def test_each_missing_right_is_named_with_its_remedy(kubernetes, account):
    code, checks = doctor(*as_user(kubernetes, account), "--allow-writes", "--kubernetes-auth")
    assert code == 1
    assert said(checks, "plane lab: Applications")[0] == "ok"
    assert said(checks, "plane lab: Secrets")[0] == "warning"
    for subject, remedy in {"patch": "--allow-writes", "create": "--kubernetes-auth", "policy": "ConfigMaps"}.items():
        level, text = said(checks, f"plane lab: {subject}")
        assert (level, remedy in text.partition("→")[2]) == ("problem", True), text
    assert account not in repr(checks)


def test_without_rights_it_suggests_a_namespace(kubernetes):
    code, checks = doctor(*as_user(kubernetes, kubernetes.tokens["nobody"])[:2])
    level, text = said(checks, "plane lab: Applications")
    assert (code, level, "--namespace" in text) == (1, "problem", True)


def test_a_server_that_is_down_is_one_problem(kubernetes):
    code, checks = doctor(*as_user(kubernetes, "none", f"https://{LOOPBACK}:{free_port()}"))
    assert said(checks, "ledger")[0] == "ok"  # It does not depend on the cluster.
    assert (code, [level for level, text in checks if not text.startswith("ledger")]) == (1, ["problem"])


def test_remotes_and_the_issuer_are_tried(tmp_path):
    with Issuer("ES256") as issuer:
        words = ("--files", write_fleet(tmp_path, 2), "--oidc-issuer", issuer.url, "--oidc-audience=gateway")
        code, checks = doctor(*words)
        level, text = said(checks, f"git {REPO}")
        assert (code, level, "--git-allow" in text, said(checks, "OIDC")[0]) == (1, "problem", True, "ok")
        issuer.replies["/keys"] = (500, {}, {})
        assert said(doctor(*words)[1], "OIDC")[0] == "problem"


def test_palette_is_tried_with_its_key_and_project(tmp_path):
    manifest, key, item = tmp_path / "palette.json", tmp_path / "key", palette_app("shop")
    with PaletteServer() as palette:

        def check(*words):
            flags = ("--files", manifest, "--palette-url", palette.url, "--palette-key-file", key, *words)
            return said(doctor(*flags)[1], "Palette API")

        key.write_text(f"{palette.api_key}\r\n")
        manifest.write_text(json.dumps(item))
        assert check() == ("warning", "Palette API: not tried: no Palette Application has a UID")
        item["status"]["atProvider"] = {"id": "a" * 24}
        manifest.write_text(json.dumps(item))
        assert check() == ("ok", "Palette API: any project: reachable")
        assert check("--palette-project=*=Misspelt")[0] == "problem"
        key.write_text("wrong-key")
        level, text = check()
        assert (level, "401" in text, "wrong-key" in text) == ("problem", True, False)


def test_objects_that_argo_cd_does_not_manage_are_counted_and_hint_at_its_namespace(tmp_path):
    def check(*objects):
        parameters = fleet.resource("v1", "ConfigMap", "argocd-cmd-params-cm", "argocd")
        (tmp_path / "fleet.json").write_text(json.dumps([parameters, *objects]))
        return said(doctor("--files", tmp_path)[1], "plane files: unmanaged objects")

    elsewhere = [app("a", "gitops"), app("b", "gitops"), app("c", "team")]
    level, text = check(*elsewhere)
    assert (level, "3 in gitops, team" in text, "--argocd-namespace gitops" in text) == ("problem", True, True)
    level, text = check(*elsewhere, app("at-home"))
    assert (level, "--application-namespace" in text) == ("warning", True)


def test_the_demo_is_in_good_health():
    code, checks = doctor("--demo")
    assert (code, said(checks, "git ")[0]) == (0, "ok")
