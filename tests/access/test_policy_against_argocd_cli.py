"""Compares decisions with `argocd admin settings rbac can`, which needs a new process for each one."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest

from gateway.errors import Forbidden
from tests.access import policies
from tests.lab import tools

pytestmark = pytest.mark.slow

# The program insists on a cluster, though with a policy file it never calls one.
KUBECONFIG = {
    "current-context": "unused",
    "clusters": [{"name": "unused", "cluster": {"server": "http://127.0.0.1:1"}}],
    "contexts": [{"name": "unused", "context": {"cluster": "unused"}}],
}


@pytest.fixture
def argocd_decides(tmp_path):
    """From (policy, subject, question) cases to True, False, or None where Argo CD refuses the policy."""
    (tmp_path / "kubeconfig").write_text(json.dumps(KUBECONFIG))
    # Nearly all of a run is the program's start, which is a quarter cheaper without garbage collection.
    env = tools.environment() | {"KUBECONFIG": str(tmp_path / "kubeconfig"), "GOGC": "off", "GOMAXPROCS": "1"}

    def decide(number, case):
        policy, subject, (resource, action, *place) = case
        path = tmp_path / f"{number}.json"
        path.write_text(json.dumps({"apiVersion": "v1", "kind": "ConfigMap", "data": policy}))
        asked = [subject, action, resource, policies.object_name(*place)]
        command = ["argocd", "admin", "settings", "rbac", "can", *asked, "--policy-file", path, "--strict=false"]
        done = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        assert done.stdout in ("Yes\n", "No\n") or "invalid user policy" in done.stderr, done.stderr
        return {"Yes\n": True, "No\n": False}.get(done.stdout)

    with ThreadPoolExecutor(2) as pool:
        yield lambda cases: list(pool.map(decide, range(len(cases)), cases))


def gateway_decides(policy, subject, question):
    try:
        return policies.rights(policy, subject).allows(*question)
    except Forbidden:
        return None


def disagreements(cases, verdicts):
    return [(case, verdict) for case, verdict in zip(cases, verdicts, strict=True) if gateway_decides(*case) != verdict]


@pytest.mark.parametrize(("mode", "count"), [("glob", 35), ("regex", 15)])
def test_generated_decisions_agree(argocd_decides, mode, count):
    random = Random(mode)
    subjects = (policies.USERS + policies.GROUPS + policies.ROLES) * 3 + policies.BUILT_IN + ["stranger"]
    maps = [policies.config_map(random, mode) for _ in range(count)]
    cases = [(policy, random.choice(subjects), policies.question(random)) for policy in maps for _ in range(10)]
    verdicts = argocd_decides(cases)
    assert min(verdicts.count(True), verdicts.count(False)) > len(cases) / 4
    assert disagreements(cases, verdicts) == []


def test_the_built_in_roles_agree(argocd_decides):
    actions = ("get", "create", "update", "delete", "sync", "override", "action/x", "update/x", "delete/x")
    cases = [
        ({"policy.csv": "g, a, b"}, role, (resource, action, "shop", "argocd", "web"))
        for role in ("role:readonly", "role:admin")
        for resource in ("applications", "applicationsets", "repositories")
        for action in (actions if resource == "applications" else actions[:5])
    ]
    verdicts = argocd_decides(cases)
    assert set(verdicts) == {True, False}
    assert disagreements(cases, verdicts) == []


def test_only_the_administrator_may_roll_back():
    """The `rollback` action is newer than the Argo CD that runs here."""
    question = ("applications", "rollback", "shop", "argocd", "web")
    assert [gateway_decides("", role, question) for role in ("role:admin", "role:readonly")] == [True, False]


def test_a_deny_with_wildcards_between_braces_denies_what_it_does_in_argocd(argocd_decides):
    denies = {"shop/web{,-prod}{*e*,ops}": "web-prod-east", "shop/{db,web*b}": "web"}
    allow = "p, ann, applications, get, */*, allow"
    cases = [
        (
            {"policy.csv": f'{allow}\np, ann, applications, get, "{pattern}", deny'},
            "ann",
            ("applications", "get", "shop", "argocd", name),
        )
        for pattern, denied in denies.items()
        for name in (denied, "other")
    ]
    verdicts = argocd_decides(cases)
    assert verdicts == [False, True, False, True]
    assert disagreements(cases, verdicts) == []


def test_awkward_lines_and_long_chains_agree(argocd_decides):
    allow = "p, ann, applications, get, shop/*, allow"
    odd = ["p, a, b", "g, a", "g, a, b, c", "x, a, b", ", a", "P, a, b, c, d, e", "g , a, b", "r, a", "m", "g, a, b,"]
    odd += [
        'g, a"b, c',
        'g, "a" , c',
        'g, "a, c',
        'g, "a""b", c',
        "\ufeffg, a, b",
        "\xa0g,\u2003a, b",
        "g, a, b # c, d",
    ]
    texts = [f"{allow}\n{line}" for line in odd]
    texts += [f"{allow} # why", allow.replace("ann", "ann "), f"{allow}\rg, a, b"]
    for length in (10, 11):
        chain = ["ann", *(f"role:{n}" for n in range(length))]
        links = (f"g, {chain[n]}, {chain[n + 1]}" for n in range(length))
        texts.append("\n".join([*links, allow.replace("ann", chain[-1])]))
    cases = [({"policy.csv": text}, "ann", ("applications", "get", "shop", "argocd", "web")) for text in texts]
    verdicts = argocd_decides(cases)
    assert set(verdicts) == {True, False, None}
    assert disagreements(cases, verdicts) == []
