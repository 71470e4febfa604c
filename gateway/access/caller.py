"""The identity of an authenticated caller."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gateway.errors import GatewayError, SourceUnavailable


class UserInfoEndpoint(NamedTuple):
    """Where an Argo CD with `enableUserInfoGroups` asks for a user's groups, as its `oidc.config` writes it."""

    issuer: str
    base_url: str
    path: str


@dataclass(frozen=True)
class Caller:
    subject: str
    username: str  # for initiatedBy and the audit log
    claims: Mapping[str, Any]
    token: str = field(repr=False)
    expires_at: float | None  # seconds since the epoch; None if the token does not say
    from_kubernetes: bool = False  # a TokenReview accepted the token, which Argo CD itself would not
    user_info_groups: Mapping[UserInfoEndpoint, frozenset[str]] = field(default_factory=dict)
    user_info_errors: Mapping[UserInfoEndpoint, GatewayError] = field(default_factory=dict)  # why one gave no groups

    @property
    def unreachable_endpoints(self) -> set[UserInfoEndpoint]:
        return {endpoint for endpoint, error in self.user_info_errors.items() if isinstance(error, SourceUnavailable)}


def federated_user(claims: Mapping[str, Any]) -> str | None:
    """Return the user id that Dex got from the identity provider, if any.

    Argo CD prefers it to Dex's `sub`, which is an opaque encoding of the user and the connector.
    """
    federated = claims.get("federated_claims")
    user = federated.get("user_id") if isinstance(federated, dict) else None
    return user if user and isinstance(user, str) else None
