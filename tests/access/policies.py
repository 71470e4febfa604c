"""Seeded policies and questions, drawn from few names so that they often meet."""

from gateway.access.caller import Caller
from gateway.access.policy import Policies
from gateway.model.installation import Installation, Project, ProjectRole

PROJECTS = ["shop", "shop-prod", "bank", "ops"]
NAMES = ["web", "web-1", "web-22", "db", "Web", "api.v2"]
USERS = ["ann", "bob", "eve@example.test", "Team A, West"]
GROUPS = ["devs", "sre", "org:qa"]
ROLES = ["role:a", "role:b", "role:c"]
BUILT_IN = ["role:readonly", "role:admin", "admin"]
OBJECTS = {
    "glob": [
        *("*", "*/*", "**", "%p/*", "%p/*", "%p/*", "%p*", "%p/%n", "*/%n", "%p/%n*", "%p/*/%n", "%p/team/*", "*/*/*"),
        *("*-prod/*", "{shop,bank}/*", "%p/{web,db}", "%p/web-?", "%p/web-[0-9]", "%p/[!w]*", "%p/[wd]*", "%p/*b*"),
        *("%p/[a-z0-9]*", "%p/[", "%p/{web,db", "%p/w\\eb", "%p", "%p/", "????/*", "%p/* ", "%p/web\\*"),
    ],
    "regex": [
        *(".*", "^.*$", "", "%p/.*", "^%p/", "^%p/.*$", "^%p/.+", "%p", "/%n$", "^%p/%n$", "^(shop|bank)/", "^ops|db"),
        *("^%p/[^/]+$", r"web-\d+", "(?i)/WEB$", "^shopx?/", r"shop\b", r"^%p/\Qapi.", "%p/*"),
    ],
}
BROAD = {"glob": ["*/*", "%p/*", "*/web*"], "regex": [".*", "^%p/", "/web"]}
RESOURCES = {
    "glob": ["applications"] * 5 + ["applicationsets", "*", "application*", "clusters"],
    "regex": ["applications"] * 5 + ["^applications$", "applicationsets", ".*", "clusters"] * 2,
}
ACTIONS = {
    "glob": ["get"] * 4 + ["sync", "*", "*", "{get,sync}", "delete"],
    "regex": ["get"] * 12 + ["sync", ".*", ".*", "get|sync", "e"] * 5 + ["*"],
}


def _quoted(field):
    return f'"{field}"' if "," in field else field


def _line(random, *fields):
    return random.choice([", ", ",", ",\t "]).join(map(_quoted, fields)) + random.choice(["", "", " ", "\r"])


def rule(random, mode, subject, project=None):
    effect = random.choices(["allow", "deny", "Allow"], [15, 4, 1])[0]
    # Exact patterns seldom meet a question, so some allows are broad, which also gives the denies something to cancel.
    broad = effect == "allow" and random.random() < 0.4
    target = random.choice(BROAD[mode] if broad else OBJECTS[mode])
    if random.random() < 0.01:
        target = random.choice(["*/*", "(?=web)"])  # as a regular expression, either spoils a whole decision
    target = target.replace("%p", project or random.choice(PROJECTS)).replace("%n", random.choice(NAMES))
    return _line(random, "p", subject, random.choice(RESOURCES[mode]), random.choice(ACTIONS[mode]), target, effect)


def config_map(random, mode):
    lines = [rule(random, mode, random.choice(USERS + GROUPS + ROLES * 2)) for _ in range(random.randint(30, 60))]
    for _ in range(random.randint(4, 10)):
        role = random.choice(ROLES * 6 + GROUPS + BUILT_IN + ["proj:shop:dev"])
        lines.append(_line(random, "g", random.choice(USERS + GROUPS + ROLES), role))
    lines += ["", "# p, ann, *, *, *, allow", "  "]
    random.shuffle(lines)
    return {
        "policy.csv": "\n".join(lines[0::2]),
        "policy.extra.csv": "\n".join(lines[1::2]),
        "policy-unread.csv": "p, ann, applications, get, *, deny",
        "policy.default": random.choice([""] * 8 + ROLES + ["role:readonly"]),
        "policy.matchMode": mode,
    }


def project_roles(random, mode, project):
    def role(name):
        subjects = [f"proj:{project}:{name}"] * 6 + ROLES
        policies = [rule(random, mode, random.choice(subjects), project) for _ in range(random.randint(1, 4))]
        # Now and then a group is left unquoted, which spoils all the project's roles.
        groups = random.sample(USERS + GROUPS * 2, random.randint(0, 2))
        return ProjectRole(name, tuple(policies), tuple(g if random.random() < 0.3 else _quoted(g) for g in groups))

    return tuple(role(name) for name in ("dev", "lead")[: random.randint(0, 2)])


def claims(random):
    subject = random.choice(USERS * 3 + ["stranger"] * 6 + ["admin", "role:a", "proj:shop:dev", "proj:bank:lead"])
    groups = random.sample([*GROUPS * 3, "others", "role:b", "role:admin", "proj:shop:dev"], random.randint(0, 3))
    drawn = {"sub": subject, "groups": groups[0] if len(groups) == 1 else groups, "email": random.choice(USERS)}
    return drawn | ({"federated_claims": {"user_id": random.choice([*USERS, ""])}} if random.random() < 0.1 else {})


def question(random):
    """Resource, action, project, namespace and name."""
    resource = random.choice(["applications"] * 5 + ["applicationsets"])
    action = random.choice(["get"] * 4 + ["sync", "delete"])
    return resource, action, random.choice(PROJECTS), random.choice(["argocd"] * 3 + ["team"]), random.choice(NAMES)


def object_name(project, namespace, name):
    return f"{project}/{name}" if namespace == "argocd" else f"{project}/{namespace}/{name}"


def installation(policy, roles=None, **more):
    projects = {name: Project("argocd", name, roles=tuple(held)) for name, held in (roles or {}).items()}
    data = {"policy.csv": policy} if isinstance(policy, str) else policy
    return Installation("prod", policy=data, projects=projects, **more)


def caller(sub, **claims):
    return Caller(sub, sub, {"sub": sub, **claims}, "token", None)


def rights(policy, sub, roles=None, **claims):
    return Policies().rights(installation(policy, roles), caller(sub, **claims))
