"""What one caller may do under one plane's policy, decided as argocd-server decides it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from cachetools import LRUCache

from gateway.access.grants import Grant, grant, merged
from gateway.access.policy_csv import PolicyRules, identities, rules_of
from gateway.errors import Forbidden
from gateway.formats.globs import Matcher
from gateway.model.namespaces import NamespaceRules

REMEMBERED_DECISIONS = 20_000  # one per project and action; an app can name any project, so they need a bound


@dataclass(frozen=True)
class Policy:
    namespace: str  # Argo CD's own
    rules: PolicyRules  # the built-in roles and the ConfigMap
    project_rules: Mapping[str, PolicyRules]
    projects_error: str | None  # the error message, if the projects' roles cannot be read
    default_role: str
    scopes: tuple[str, ...]
    is_regex: bool
    namespace_rules: NamespaceRules | None
    strict_values: bool  # all that comes from a repository, not only values, needs `repositories, get`

    @cached_property
    def projects_naming(self) -> dict[str, list[str]]:
        """Map each subject or member in any line to the projects whose roles name it."""
        index: dict[str, list[str]] = {name: [] for name in self.rules.names()}
        for project, rules in self.project_rules.items():
            for name in rules.names():
                index.setdefault(name, []).append(project)
        return index


def token_project(subject: str) -> str | None:
    """Return the project to which a subject of the form `proj:<project>:<role>` is confined."""
    parts = subject.split(":")
    return parts[1] if len(parts) == 3 and parts[0] == "proj" else None


class Rights:
    """Decides for a caller, who counts as several subjects: the default role, the user and each group.

    An action is allowed if it is allowed for any one of them.
    While the projects' roles are unknown, a question that they could decide raises Forbidden.
    """

    def __init__(self, policy: Policy, user: str | None, groups: frozenset[str], *, gets_default: bool) -> None:
        self.namespace_rules, self.strict_values = policy.namespace_rules, policy.strict_values
        self._policy, self._user, self._groups = policy, user, groups
        self._confined_to = token_project(user or "")
        self._defaults = [policy.default_role] if policy.default_role and gets_default else []
        # Argo CD also tries every token as the subject with no name, which is thus a second default role.
        self._nameless = [""] if gets_default else []
        subjects = [*self._defaults, *groups, *([] if user is None else [user])]
        # Only in these projects can the caller's rules differ from those of the ConfigMap alone.
        self._own_projects = {
            project
            for subject in subjects
            for name in identities(subject, [policy.rules])
            for project in policy.projects_naming.get(name, ())
        } | ({self._confined_to} if self._confined_to is not None else set())
        self._grants: LRUCache[tuple[str, str, str | None], set[Grant]] = LRUCache(REMEMBERED_DECISIONS)
        self._decisions: dict[tuple[str, str, str], bool | Matcher] = {}
        self._object_decisions: LRUCache[tuple[str, str, str], bool] = LRUCache(REMEMBERED_DECISIONS)

    def allows(self, resource: str, action: str, project: str, namespace: str, name: str) -> bool:
        decision = self._decision(resource, action, project)
        if isinstance(decision, bool):
            return decision
        at_home = namespace in ("", self._policy.namespace)
        return decision(f"{project}/{name}" if at_home else f"{project}/{namespace}/{name}")

    def allows_object(self, resource: str, action: str, name: str) -> bool:
        """Decide for an object that need not belong to a project, such as a repository."""
        key = (resource, action, name)
        if key not in self._object_decisions:
            project = name.partition("/")[0]
            grants = self._grants_in(resource, action, project if project in self._own_projects else None)
            allowed = any(found.allows(name) for found in grants)
            if not allowed and self._policy.projects_error:
                raise Forbidden(self._policy.projects_error)
            self._object_decisions[key] = allowed
        return self._object_decisions[key]

    def sees_project(self, project: str) -> bool | None:
        """Return True if the caller may get every app in the project, False if none, and None if it varies."""
        decision = self._decision("applications", "get", project)
        return decision if isinstance(decision, bool) else None

    @cached_property
    def sees_everything(self) -> bool:
        everywhere = any(found.matches_all_with_prefix("") for found in self._grants_in("applications", "get", None))
        return everywhere and all(self.sees_project(project) for project in self._own_projects)

    @cached_property
    def gets_every_repository(self) -> bool:
        return all(
            any(found.matches_all_with_prefix("") for found in self._grants_in("repositories", "get", project))
            for project in (None, *self._own_projects)
        )

    def _decision(self, resource: str, action: str, project: str) -> bool | Matcher:
        key = (resource, action, project)
        decision = self._decisions.get(key)
        if decision is None:
            if len(self._decisions) >= REMEMBERED_DECISIONS:
                self._decisions.clear()
            decision = self._decisions[key] = self._decide(resource, action, project)
        return decision

    def _decide(self, resource: str, action: str, project: str) -> bool | Matcher:
        prefix, owner = f"{project}/", project.partition("/")[0]
        grants = self._grants_in(resource, action, owner if owner in self._own_projects else None)
        if any(found.matches_all_with_prefix(prefix) for found in grants):
            return True
        if self._policy.projects_error:
            raise Forbidden(self._policy.projects_error)
        tests = [test for found in merged(grants, prefix) if (test := found.within(prefix))]
        if len(tests) > 1:
            return lambda text: any(test(text) for test in tests)
        return tests[0] if tests else False

    def _grants_in(self, resource: str, action: str, project: str | None) -> set[Grant]:
        key = (resource, action, project)
        if key not in self._grants:
            grants = (
                grant(rules_of(subject, rule_sets), resource, action, is_regex=self._policy.is_regex)
                for subject, rule_sets in self._subjects_in(project)
            )
            self._grants[key] = {found for found in grants if found.allowed}
        return self._grants[key]

    def _subjects_in(self, project: str | None) -> list[tuple[str, list[PolicyRules]]]:
        """Return each subject that Argo CD tries, with the sets of rules that apply to it."""
        policy = self._policy
        # The defaults are first tried without the project's roles, which therefore cannot deny them.
        tried = [(subject, [policy.rules]) for subject in (*self._defaults, *self._nameless)]
        if policy.projects_error or self._confined_to not in (None, project):
            return tried
        rule_sets = [policy.rules]
        if project is not None and project in policy.project_rules:
            rule_sets.append(policy.project_rules[project])
        subjects = [*self._defaults, *([] if self._user is None else [self._user])]
        if self._confined_to is None:
            # Argo CD tries a group only if it is the member in some g line.
            subjects += (group for group in self._groups if any(group in each.roles for each in rule_sets))
        return tried + [(subject, rule_sets) for subject in subjects]
