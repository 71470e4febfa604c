"""Each plane's Argo CD access policy, read once per change, and its callers' rights."""

import logging
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from cachetools import LRUCache

from gateway.access.caller import Caller, federated_user
from gateway.access.policy_csv import PolicyRules, built_in
from gateway.access.rights import Policy, Rights, token_project
from gateway.access.user_info import claim_values, overflowed_claims, user_info_endpoint
from gateway.errors import Forbidden, GatewayError
from gateway.formats.yaml import read_documents
from gateway.model.installation import Installation, ProjectRole

__all__ = ["Policies", "Rights"]

log = logging.getLogger(__name__)

REMEMBERED_RIGHTS = 1024  # per plane; callers with the same subjects in the policy share one entry


class _Subjects(NamedTuple):
    """All that a policy can tell of a caller."""

    user: str | None
    groups: frozenset[str]
    gets_default: bool


class Policies:
    def __init__(self, *, kubernetes_default_role: bool = False, strict_values: bool = False) -> None:
        self._kubernetes_default_role, self._strict_values = kubernetes_default_role, strict_values
        self._planes: dict[str, _PlanePolicy] = {}

    def rights(self, installation: Installation, caller: Caller) -> Rights:
        """Return the caller's rights in one plane.

        The same relevant claims give the same object until the policy, the projects' roles or the managed namespaces
        change, so its identity can key a cache. Raises Forbidden if the policy cannot be read or parsed, or if the
        caller's groups are unknown.
        """
        plane = self._planes.get(installation.plane)
        if plane is None or not plane.is_current_for(installation):
            plane = self._planes[installation.plane] = _PlanePolicy(installation, self._strict_values)
        # Every pod has a Kubernetes token, whereas policy.default is meant for those who can log in to Argo CD.
        return plane.rights(caller, gets_default=self._kubernetes_default_role or not caller.from_kubernetes)


class _PlanePolicy:
    """Holds one plane's parsed policy, or the message that says why it is unusable."""

    def __init__(self, installation: Installation, strict_values: bool) -> None:
        self._installation = installation
        self._inputs = _inputs(installation)
        self._rights: LRUCache[_Subjects, Rights] = LRUCache(REMEMBERED_RIGHTS)
        self._policy: Policy | str
        try:
            self._policy = _read_policy(installation, strict_values)
        except Forbidden as error:
            log.warning("%s", error)
            self._policy = str(error)

    def is_current_for(self, installation: Installation) -> bool:
        if installation is not self._installation and _inputs(installation) != self._inputs:
            return False
        self._installation = installation
        return True

    def rights(self, caller: Caller, *, gets_default: bool) -> Rights:
        policy = self._policy
        if isinstance(policy, str):
            raise Forbidden(policy)
        named, subject = policy.projects_naming, federated_user(caller.claims) or caller.subject
        user = subject if subject in named or token_project(subject) is not None else None
        groups = frozenset(group for group in _groups(caller, policy.scopes, self._installation) if group in named)
        subjects = _Subjects(user, groups, gets_default)
        rights = self._rights.get(subjects)
        if rights is None:
            rights = self._rights[subjects] = Rights(policy, user, groups, gets_default=gets_default)
        # Project roles can deny as well as allow, so without them only the default role's rights are certain.
        if policy.projects_error and not rights.sees_everything:
            raise Forbidden(policy.projects_error)
        return rights


def _inputs(installation: Installation) -> object:
    """Return all that rights depend on, so that other changes to the installation do not discard them."""
    roles = {name: project.roles for name, project in installation.projects.items() if project.roles}
    errors = installation.policy_error, installation.projects_error
    return installation.namespace, installation.policy, roles, installation.namespace_rules, errors


def _groups(caller: Caller, scopes: tuple[str, ...], installation: Installation) -> set[str]:
    """Return the caller's groups as this Argo CD would see them. Raises Forbidden if they are unknown."""
    denied = f"Access to plane {installation.plane} is denied"
    groups: set[str] = set()
    for scope in scopes:
        may_use_user_info = scope == "groups" and not caller.from_kubernetes
        if may_use_user_info and installation.settings_error:
            cause = installation.settings_error
            raise Forbidden(f"{denied}: argocd-cm, which says where your groups come from, cannot be read: {cause}")
        if may_use_user_info and (endpoint := user_info_endpoint(installation)):
            if endpoint not in caller.user_info_groups:
                why = caller.user_info_errors.get(endpoint, "the endpoint in oidc.config must be that of --oidc-issuer")
                raise Forbidden(
                    f"{denied}: its Argo CD takes groups from a userinfo endpoint (enableUserInfoGroups), "
                    f"which has not given yours: {why}"
                )
            groups |= caller.user_info_groups[endpoint]  # As in Argo CD, they replace those in the token.
        elif scope in overflowed_claims(caller.claims):
            raise Forbidden(
                f"{denied}: the {scope} claim of your token overflowed, so its policy cannot be applied. "
                "Have the issuer put only this application's groups in the token"
            )
        else:
            groups |= claim_values(caller.claims.get(scope))
    return groups


def _read_policy(installation: Installation, strict_values: bool) -> Policy:
    data, denied = installation.policy, f"Access to plane {installation.plane} is denied"
    if installation.policy_error:
        raise Forbidden(f"{denied}: Argo CD's access policy cannot be read: {installation.policy_error}")
    try:
        rules, scopes = _read_files(data), _read_scopes(data.get("scopes", ""))
    except ValueError as error:
        raise Forbidden(f"{denied}: Argo CD's access policy cannot be parsed: {error}") from None
    unknown = installation.projects_error
    projects = {} if unknown else installation.projects
    return Policy(
        namespace=installation.namespace,
        rules=rules,
        project_rules={
            name: _project_rules(name, project.roles) for name, project in projects.items() if project.roles
        },
        projects_error=unknown and f"{denied}: the roles of Argo CD's projects cannot be read: {unknown}",
        default_role=data.get("policy.default", ""),
        scopes=scopes,
        is_regex=data.get("policy.matchMode") == "regex",
        namespace_rules=installation.namespace_rules,
        strict_values=strict_values,
    )


def _read_files(data: Mapping[str, str]) -> PolicyRules:
    rules = built_in()
    for key in sorted(data, key=lambda key: (key != "policy.csv", key)):
        if key.startswith("policy.") and key.endswith(".csv"):
            try:
                rules.read(data[key])
            except ValueError as error:
                raise ValueError(f"{key}, {error}") from None
    return rules


def _read_scopes(text: str) -> tuple[str, ...]:
    try:
        documents = read_documents(text, "scopes")
    except GatewayError:
        raise ValueError("scopes is not valid YAML") from None
    if not documents:
        return ("groups",)
    scopes = documents[0].value
    if not isinstance(scopes, list) or any(isinstance(scope, list | dict) for scope in scopes):
        raise ValueError("scopes is not a list of claims, such as [groups, email]")
    return tuple(map(str, scopes))


@lru_cache(maxsize=16384)
def _project_rules(project: str, roles: tuple[ProjectRole, ...]) -> PolicyRules:
    rules = PolicyRules()
    try:
        for role in roles:
            subject = f"proj:{project}:{role.name}"
            # Argo CD builds these lines as CSV text, so a group with a comma must be written in quotes.
            links = (f"g, {group}, {subject}" for group in role.groups or ())
            rules.read("\n".join((f"p, {subject}, projects, get, {project}, allow", *(role.policies or ()), *links)))
    except ValueError:
        log.warning("Project %s: a role has a malformed policy or group, so, as in Argo CD, none counts", project)
        return PolicyRules()
    return rules
