from dataclasses import replace
from random import Random

import pytest

from gateway.access import grants, policy
from gateway.access.policy import Policies
from gateway.access.policy_csv import rules_of
from gateway.errors import Forbidden
from gateway.formats.globs import glob, regex
from gateway.model.installation import Project, ProjectRole
from tests.access import policies
from tests.access.policies import caller, installation, rights

TEAMS = """
p, role:shop, applications, get, shop/*, allow
p, role:shop, applications, get, shop/vault, deny
p, role:bank, applications, *, bank/*, allow
p, role:audit, applications, get, */vault, allow
p, unlinked, applications, get, */*, allow
g, shoppers, role:shop
g, bankers, role:bank
g, auditors, role:audit
g, ann@example.test, role:bank
"""
DEVELOPERS = ProjectRole("dev", ("p, proj:shop:dev, applications, *, */*, allow",), ("devs",))
BARRED = ProjectRole("barred", ("p, proj:bank:barred, applications, get, bank/vault, deny",), ("bankers", "admin"))


def seen(held):
    apps = ["shop/web", "shop/vault", "bank/web", "bank/vault"]
    return [app for app in apps if held.allows("applications", "get", app[:4], "argocd", app[5:])]


@pytest.mark.parametrize(
    ("claims", "expected"),
    [
        ({}, []),
        ({"groups": ["shoppers"]}, ["shop/web"]),
        ({"groups": "shoppers"}, ["shop/web"]),
        ({"groups": ["shoppers", "bankers"]}, ["shop/web", "bank/web", "bank/vault"]),
        ({"groups": ["shoppers", "auditors"]}, ["shop/web", "shop/vault", "bank/vault"]),  # a deny binds one group only
        ({"groups": ["unlinked"]}, []),  # a group needs a g line
        ({"groups": [None, 1, ["bankers"], {"bankers": 1}]}, []),
        ({"groups": {"bankers": True}}, []),
        ({"email": "ann@example.test"}, []),  # not a scope by default
        ({"federated_claims": {"user_id": "bankers"}}, ["bank/web", "bank/vault"]),
        ({"federated_claims": "bankers"}, []),
    ],
)
def test_each_group_is_judged_alone(claims, expected):
    assert seen(rights(TEAMS, "ann", **claims)) == expected


def test_scopes_replace_groups():
    held = rights({"policy.csv": TEAMS, "scopes": "[email]"}, "ann", email="ann@example.test", groups=["shoppers"])
    assert seen(held) == ["bank/web", "bank/vault"]


def test_the_federated_user_replaces_the_subject():
    assert seen(rights(TEAMS, "admin", federated_claims={"user_id": "ann"})) == []


def test_no_deny_cancels_the_default_role():
    data = {"policy.csv": "p, ann, *, *, *, deny", "policy.default": "role:readonly"}
    held = rights(data, "ann", {"bank": [replace_groups(BARRED, "role:readonly")]})
    assert held.sees_everything
    assert len(seen(held)) == 4
    assert not held.allows("applications", "sync", "shop", "argocd", "web")


def replace_groups(role, *groups):
    return ProjectRole(role.name, role.policies, groups)


def test_an_app_outside_the_control_plane_is_named_with_its_namespace():
    held = rights("p, ann, applications, get, shop/web, allow\np, ann, applications, get, shop/team/db, allow", "ann")
    asked = [("argocd", "web"), ("team", "web"), ("argocd", "db"), ("team", "db")]
    assert [held.allows("applications", "get", "shop", *place) for place in asked] == [True, False, False, True]


def test_a_project_role_reaches_no_other_project():
    held = rights("", "ann", {"shop": [DEVELOPERS], "bank": []}, groups=["devs"])
    assert seen(held) == ["shop/web", "shop/vault"]
    assert (held.sees_project("shop"), held.sees_project("bank"), held.sees_everything) == (True, False, False)


def test_a_project_role_can_deny_what_the_config_map_allows():
    assert seen(rights(TEAMS, "ann", {"bank": [BARRED]}, groups=["bankers"])) == ["bank/web"]
    admin = rights("", "admin", {"bank": [BARRED]})
    assert seen(admin) == ["shop/web", "shop/vault", "bank/web"]
    assert not admin.sees_everything


def test_one_malformed_role_voids_its_project_s_roles_and_nothing_else():
    roles = {"shop": [DEVELOPERS, ProjectRole("bad", ("p, too, short",))]}
    assert seen(rights(TEAMS, "ann", roles, groups=["devs", "bankers"])) == ["bank/web", "bank/vault"]


@pytest.mark.parametrize("subject", ["Admin", "admin ", "admin:login", "*", "role:*", "proj:shop", "proj:bank:dev"])
def test_a_look_alike_subject_gets_nothing(subject):
    assert seen(rights(TEAMS, subject, {"shop": [DEVELOPERS]})) == []


def test_a_project_subject_is_confined_to_its_project_and_has_no_groups():
    text = f"{TEAMS}\ng, proj:shop:dev, role:admin"
    held = rights(text, "proj:shop:dev", {"shop": [DEVELOPERS]}, groups=["bankers"])
    assert seen(held) == ["shop/web", "shop/vault"]
    assert not held.sees_everything
    assert seen(rights(text, "proj:bank:none", groups=["bankers"])) == []


def test_a_cycle_of_roles_ends():
    assert seen(rights(f"{TEAMS}\ng, ann, a\ng, a, b\ng, b, a\ng, b, role:shop", "ann")) == ["shop/web"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ({"policy.csv": "\n\np, classified, applications, get, */*"}, "policy.csv, line 3 has 5 fields"),
        ({"policy.b.csv": "x", "policy.a.csv": 'g, "classified, b'}, "policy.a.csv, line 1 has a misplaced quot"),
        ({"policy.csv": "\ufeffg, classified, b"}, "byte order mark"),
        ({"policy.csv": "classified"}, "neither p nor g"),
        ({"scopes": "classified"}, "scopes is not a list"),
        ({"scopes": "[classified"}, "scopes is not valid YAML"),
    ],
)
def test_a_policy_that_cannot_be_parsed_denies_even_the_administrator(data, cause):
    with pytest.raises(Forbidden, match=cause) as refusal:
        rights(data, "admin")
    assert "classified" not in str(refusal.value)


def test_a_policy_that_cannot_be_read_denies_until_it_can():
    decider = Policies()
    with pytest.raises(Forbidden, match=r"plane prod .* cannot be read: no right to ConfigMaps"):
        decider.rights(installation("", policy_error="no right to ConfigMaps"), caller("admin"))
    assert decider.rights(installation(""), caller("admin")).sees_everything


def test_while_project_roles_are_unknown_only_the_default_role_is_believed():
    unknown = installation(TEAMS, {"shop": [DEVELOPERS]}, projects_error="no right to AppProjects")
    for asking in (caller("admin"), caller("ann", groups=["devs"])):
        with pytest.raises(Forbidden, match="projects cannot be read: no right to AppProjects"):
            Policies().rights(unknown, asking)
    held = Policies().rights(replace(unknown, policy={"policy.default": "role:readonly"}), caller("admin"))
    assert held.sees_everything
    with pytest.raises(Forbidden, match="no right to AppProjects"):
        held.allows("applications", "sync", "shop", "argocd", "web")


def test_rights_keep_their_identity_until_something_relevant_changes():
    decider, first = Policies(), installation(TEAMS, {"shop": [DEVELOPERS]})
    ann = caller("ann", groups=["shoppers", "devs"])
    held = decider.rights(first, ann)
    assert decider.rights(first, caller("bob", groups=["devs", "unheard-of", "shoppers"], iat=2)) is held
    assert decider.rights(first, caller("ann", groups=["devs"])) is not held
    decider.rights(replace(first, plane="other", policy={}), ann)
    more_projects = {**first.projects, "new": Project("argocd", "new")}
    assert decider.rights(replace(first, settings={"url": "x"}, projects=more_projects), ann) is held
    assert seen(held) == ["shop/web", "shop/vault"]
    assert seen(decider.rights(installation(TEAMS), ann)) == ["shop/web"]
    assert seen(decider.rights(installation(""), ann)) == []


def test_the_cache_of_rights_is_bounded(monkeypatch):
    monkeypatch.setattr(policy, "REMEMBERED_RIGHTS", 2)
    decider, plane = Policies(), installation(TEAMS)
    held = [decider.rights(plane, caller(name)) for name in ("shoppers", "bankers", "auditors", "shoppers")]
    assert held[0] is not held[3]


@pytest.mark.parametrize(
    ("mode", "pattern", "shop", "bank", "everything"),
    [
        ("glob", "*", True, True, True),
        ("glob", "*/*", True, True, True),
        ("glob", "shop/*", True, False, False),
        ("glob", "sh*", True, False, False),
        ("glob", "shop/web-*", None, False, False),
        ("glob", "shop/\\*", None, False, False),
        ("glob", "{shop/,x*", None, None, False),
        ("glob", "*/*/*", None, None, False),
        ("regex", "^.*$", True, True, True),
        ("regex", "^shop/.*$", True, False, False),
        ("regex", "shop/", True, None, False),
        ("regex", "^shop/$", None, False, False),
        ("regex", "^shop/|web", True, None, False),
        ("regex", "^/", False, False, False),
    ],
)
def test_whole_projects_are_decided_at_once(mode, pattern, shop, bank, everything):
    held = rights({"policy.csv": f'p, ann, applications, get, "{pattern}", allow', "policy.matchMode": mode}, "ann")
    assert (held.sees_project("shop"), held.sees_project("bank"), held.sees_everything) == (shop, bank, everything)


@pytest.mark.parametrize("mode", ["glob", "regex"])
def test_the_shortcuts_agree_with_trying_every_pattern(mode):
    random, proofs, compile_pattern = Random(5), set(), glob if mode == "glob" else regex
    for _ in range(300):
        lines = [policies.rule(random, mode, "ann") for _ in range(random.randint(1, 6))]
        held = rights({"policy.csv": "\n".join(lines), "policy.matchMode": mode}, "ann")
        book = policy._read_files({"policy.csv": "\n".join(lines)})
        rules = list(rules_of("ann", [book]))
        if not grants.grant(rules, "applications", "get", is_regex=mode == "regex").allowed:
            continue
        rules = [r for r in rules if compile_pattern(r.resource)("applications") and compile_pattern(r.action)("get")]
        for project in policies.PROJECTS:
            proofs.add(held.sees_project(project))
            for place in [(project, namespace, name) for namespace in ("argocd", "team") for name in policies.NAMES]:
                effects = {rule.effect for rule in rules if compile_pattern(rule.object)(policies.object_name(*place))}
                expected = "allow" in effects and "deny" not in effects
                assert held.allows("applications", "get", *place) == expected, (lines, place)
                assert held.sees_project(project) in (None, expected)
                assert expected or not held.sees_everything
    assert proofs == {True, False, None}
