"""Groups, scopes and project roles, which only argocd-server knows, against a real one that trusts our issuer."""

import http.client
import json
from random import Random
from urllib.parse import quote

import msgspec
import pytest

from gateway.access.policy import Policies
from gateway.access.repositories import require_repository
from gateway.errors import Forbidden
from gateway.model.application_decoding import decode_application
from gateway.model.installation import Installation, ProjectRole
from gateway.model.installation_decoding import decode_project, decode_secret
from gateway.model.namespaces import Management
from tests.access import policies
from tests.lab.argocd import ArgoCd
from tests.lab.fleet import ARGO, resource
from tests.lab.oidc import Issuer
from tests.lab.processes import LOOPBACK, wait_for
from tests.subscriptions.objects import app, namespaces, send

NAMESPACE = "policy-judge"
ENABLED_NAMESPACES = "judged-a*, /^judged-b[0-9]$/"
LABELS = {"app.kubernetes.io/part-of": "argocd"}


def config_map(name, data):
    return resource("v1", "ConfigMap", name, NAMESPACE, labels=LABELS) | {"data": data}


def project(name, roles):
    return resource(ARGO, "AppProject", name, NAMESPACE) | {"spec": {"roles": roles}}


class Judge(ArgoCd):
    """argocd-server with authentication on, in a namespace of its own."""

    def __init__(self, folder, kubernetes, issuer):
        super().__init__(folder, kubernetes)
        self.issuer, self.loads = issuer, 0
        self.env["ARGOCD_APPLICATION_NAMESPACES"] = ENABLED_NAMESPACES
        sso = {"url": self.url, "oidc.config": json.dumps({"name": "lab", "issuer": issuer.url, "clientID": "gateway"})}
        kubernetes.apply(
            resource("v1", "Namespace", NAMESPACE),
            resource("v1", "Secret", "argocd-secret", NAMESPACE, labels=LABELS),
            config_map("argocd-cm", sso),
        )

    def _component(self, name, *flags):
        super()._component(name, f"--namespace={NAMESPACE}", *(flag for flag in flags if flag != "--disable-auth"))

    def load(self, policy, roles):
        """Its watches deliver in order, so a mark in the ConfigMap and one in the last project show all are in."""
        self.loads += 1
        mark = f"mark-{self.loads}"
        self.kubernetes.apply(
            config_map("argocd-rbac-cm", policy | {"policy.mark.csv": f"p, {mark}, gpgkeys, create, mark, allow"}),
            *(project(name, msgspec.to_builtins(held)) for name, held in roles.items()),
            project("mark", [{"name": "mark", "policies": [f"p, {mark}, exec, create, mark/mark, allow"]}]),
        )
        token = self.issuer.token(mark)
        marks = (("gpgkeys", "mark"), ("exec", "mark/mark"))
        wait_for(mark, lambda: all(self.can(token, kind, "create", name) for kind, name in marks))

    def ask(self, token, path, body=None):
        link = http.client.HTTPConnection(LOOPBACK, self.port, timeout=60)
        try:
            headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
            link.request("POST" if body else "GET", f"/api/v1/{path}", body and json.dumps(body), headers)
            return json.load(link.getresponse())
        finally:
            link.close()

    def can(self, token, kind, action, name):
        reply = self.ask(token, f"account/can-i/{kind}/{action}/{quote(name)}")
        assert reply.get("value") in ("yes", "no"), reply
        return reply["value"] == "yes"


@pytest.fixture(scope="module")
def judge(kubernetes, tmp_path_factory):
    with Issuer("ES256") as issuer, Judge(tmp_path_factory.mktemp("judge"), kubernetes, issuer) as server:
        yield server.boot(controllers=False)
    kubernetes.run("kubectl", "delete", "appprojects.argoproj.io,configmaps,secrets", "--all", "-n", NAMESPACE)


def generated(random, mode):
    scopes = random.choice(["", "[groups]", "[groups, email]", "- email"])
    policy = policies.config_map(random, mode) | {"scopes": scopes}
    return policy, {name: policies.project_roles(random, mode, name) for name in policies.PROJECTS}


@pytest.mark.parametrize(("mode", "count"), [("glob", 6), ("regex", 4)])
def test_generated_tokens_get_what_argocd_gives_them(judge, mode, count):
    random, verdicts, disagreements, swayed_by_projects = Random(mode), [], [], set()
    for _ in range(count):
        policy, roles = generated(random, mode)
        judge.load(policy, roles)
        installation, decider = policies.installation(policy, roles), Policies()
        for claims in (policies.claims(random) for _ in range(15)):
            token, rights = judge.issuer.token(**claims), decider.rights(installation, policies.caller(**claims))
            without_projects = policies.rights(policy, **claims)
            for question in (policies.question(random) for _ in range(8)):
                verdicts.append(verdict := judge.can(token, *question[:2], policies.object_name(*question[2:])))
                if rights.allows(*question) != verdict:
                    disagreements.append((claims, question, verdict, policy, roles))
                if without_projects.allows(*question) != verdict:
                    swayed_by_projects.add(verdict)
    assert disagreements == []
    assert min(verdicts.count(True), verdicts.count(False)) > len(verdicts) / 5
    assert swayed_by_projects


@pytest.mark.parametrize(
    ("claims", "expected"),
    [
        ({"sub": "stranger"}, ["ops"]),  # every token is also tried as the nameless subject, which `rbac can` omits
        ({"sub": "admin"}, ["shop", "ops"]),
        ({"sub": "ann", "groups": ["role:admin"]}, ["shop", "bank", "ops"]),
        ({"sub": "ann", "groups": ["role:readonly"]}, ["ops"]),
        ({"sub": "proj:shop:dev", "groups": ["role:admin"]}, ["shop", "ops"]),
    ],
)
def test_special_subjects(judge, claims, expected):
    policy = {"policy.csv": "p, , applications, get, ops/*, allow"}
    roles = {
        "shop": [ProjectRole("dev", ("p, proj:shop:dev, applications, get, */*, allow",))],
        "bank": [ProjectRole("barred", ("p, proj:bank:barred, applications, get, bank/*, deny",), ("admin",))],
        "ops": [],
    }
    judge.load(policy, roles)
    token, rights = judge.issuer.token(**claims), policies.rights(policy, roles=roles, **claims)
    assert [name for name in roles if judge.can(token, "applications", "get", f"{name}/web")] == expected
    assert [name for name in roles if rights.sees_project(name)] == expected


def test_globs_match_as_in_argocd(judge):
    random = Random(1)
    pieces = ["a", "b", "ab", "-", "/", "*", "*", "?", "**", "[ab]", "[!a]", "[a-c]", "{a,b}", "{ab,b-}", "\\a"]
    patterns = ["p/" + "".join(random.choices(pieces, k=random.randint(1, 4))) for _ in range(80)]
    patterns += ["p/[a-b0-9]", "p/[ba-c]", "p/[b-a]", "p/[]", "p/[^a]", "p/[a-]", "p/{a,b", "p/a}", "p/a\\", "p/*/a"]
    patterns += ["p/{a*,b}", "p/{a*,ba}", "p/{*b*,b-a}", "p/{b,a*}", "p/{a*,b*}", "{p/a*,p/b}", "p/{a*,b,ba}"]
    policy = "\n".join(f'p, user-{n}, applications, get, "{text}", allow' for n, text in enumerate(patterns))
    judge.load({"policy.csv": policy}, {})
    disagreements, verdicts = [], set()
    for n, pattern in enumerate(patterns):
        token, rights = judge.issuer.token(f"user-{n}"), policies.rights(policy, f"user-{n}")
        for name in ("a", "b", "-", "ab", "ba", "aba", "ab-b", "a/b", "b-a/ab"):
            verdicts.add(verdict := judge.can(token, "applications", "get", f"p/{name}"))
            if rights.allows("applications", "get", "p", "argocd", name) != verdict:
                disagreements.append((pattern, name, verdict))
    assert disagreements == []
    assert verdicts == {True, False}


def test_a_generated_deny_glob_never_denies_less_than_in_argocd(judge):
    random = Random(2)
    pieces = ["a", "b", "ab", "ba", "*", "*", "?", "[!a]", "[!ab]"]

    def choice():
        return "".join(random.choices(pieces, k=random.randint(0, 3)))

    def part():
        return f"{{{choice()},{choice()}}}" if random.random() < 0.6 else choice()

    patterns = [f"p/{part()}{part()}" for _ in range(60)]
    # The library panics on an empty choice of fixed length, which is no decision to compare with.
    patterns = [text for text in patterns if "{,}" not in text and "*,}" not in text]
    patterns += ["p/{,b}{*a*,b}", "p/{ab*b,bbb}", "p/[!ab][!ab]"]
    lines = (
        f'p, user-{n}, applications, get, "{text}", deny\ng, user-{n}, role:readonly' for n, text in enumerate(patterns)
    )
    policy = "\n".join(lines)
    judge.load({"policy.csv": policy}, {})
    leaks, allowed = [], 0
    for n, pattern in enumerate(patterns):
        token, rights = judge.issuer.token(f"user-{n}"), policies.rights(policy, f"user-{n}")
        for name in ("a", "b", "aa", "ab", "ba", "aba", "bab", "abba"):
            if rights.allows("applications", "get", "p", "argocd", name):
                allowed += 1
                if judge.ask(token, f"account/can-i/applications/get/p/{name}").get("value") == "no":
                    leaks.append((pattern, name))
    assert leaks == []
    assert allowed > 2 * len(patterns)


def test_an_app_is_managed_where_argocd_serves_it(judge):
    admitted = {"judged-all": ["*"], "judged-some": ["judged-a1", "/b1$/"], "judged-none": []}
    projects = [project(name, []) | {"spec": {"sourceNamespaces": patterns}} for name, patterns in admitted.items()]
    places = [NAMESPACE, "judged-a1", "judged-a2", "judged-b1", "judged-b22", "judged-c"]
    apps = [app(name, namespace, project=name) for name in admitted for namespace in places]
    judge.kubernetes.apply(*namespaces(*places[1:]), *projects, *apps)
    judge.load({}, {})
    installation = Installation(
        "lab",
        NAMESPACE,
        projects={item["metadata"]["name"]: decode_project(json.dumps(item), "lab") for item in projects},
        parameters={"application.namespaces": ENABLED_NAMESPACES},
    )
    token, records = judge.issuer.token("admin"), [decode_application(json.dumps(item), "lab") for item in apps]
    try:
        served = [
            each.id
            for each in records
            if "spec" in judge.ask(token, f"applications/{each.name}?appNamespace={each.namespace}")
        ]
    finally:
        for item in apps:
            send(judge.kubernetes, "DELETE", item)
    assert [each.id for each in records if installation.management_of(each) is Management.MANAGED] == served
    assert len(served) == 8


def test_a_repository_is_named_in_the_policy_as_argocd_names_it(judge):
    host = "https://git.example.test"
    registered = {"scoped": {"url": f"{host}/scoped.git", "project": "shop"}, "plain": {"url": f"{host}/Plain.git"}}
    labels = {"argocd.argoproj.io/secret-type": "repository"}
    secrets = [
        resource("v1", "Secret", name, NAMESPACE, labels=labels) | {"stringData": keys}
        for name, keys in registered.items()
    ]
    patterns = ["*", "shop/*", f"{host}/*", f"{host}/Plain.git", f"{host}/plain", f"shop/{host}/scoped.git"]
    policy = {"policy.csv": "\n".join(f"p, user-{n}, repositories, get, {it}, allow" for n, it in enumerate(patterns))}
    roles = {"shop": [ProjectRole("dev", ("p, proj:shop:dev, repositories, get, shop/*, allow",), ("user-6",))]}
    judge.kubernetes.apply(*secrets)
    judge.load(policy, roles)
    decoded = tuple(decode_secret(json.dumps(secret), "lab") for secret in secrets)
    installation = policies.installation(policy, roles, repo_secrets=decoded)

    def argocd_allows(user, project, url):
        """The app does not exist, so the request is refused one step later, and no repository is contacted."""
        body = {"source": {"repoURL": url}, "appName": "absent", "appProject": project}
        message = judge.ask(judge.issuer.token(user), f"repositories/{quote(url, safe='')}/appdetails", body)["message"]
        assert message.startswith(("permission denied: repositories, get", "permission denied: applications")), message
        return "repositories, get" not in message

    def gateway_allows(user, project, url):
        try:
            require_repository(Policies().rights(installation, policies.caller(user)), installation, project, url)
        except Forbidden:
            return False
        return True

    wait_for("the Secrets", lambda: argocd_allows("user-1", "shop", f"{host}/scoped"))
    cases = [
        (f"user-{n}", project, f"{host}/{path}")
        for n in range(8)
        for project in ("shop", "bank")
        for path in ("scoped", "plain", "unregistered")
    ]
    assert [case for case in cases if gateway_allows(*case) != argocd_allows(*case)] == []
