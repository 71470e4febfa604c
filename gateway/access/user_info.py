"""Learns a caller's groups from the issuer's userinfo endpoint, where Argo CD's `oidc.config` asks for that."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from gateway.access.caller import UserInfoEndpoint
from gateway.errors import Forbidden, GatewayError
from gateway.formats.yaml import read_documents
from gateway.model.installation import Installation


def user_info_endpoint(installation: Installation) -> UserInfoEndpoint | None:
    """Return where this Argo CD gets a user's groups, or None if it takes them from the token."""
    return _read_endpoint(installation.settings.get("oidc.config", ""))


@lru_cache(maxsize=256)
def _read_endpoint(text: str) -> UserInfoEndpoint | None:
    try:
        documents = read_documents(text, "oidc.config")
    except GatewayError:
        return None  # Argo CD ignores it too.
    if not documents or not isinstance(documents[0].value, dict):
        return None
    config = {str(key).lower(): value for key, value in documents[0].value.items()}  # Go ignores the case of keys.
    if not config.get("enableuserinfogroups") or not config.get("userinfopath"):
        return None
    return UserInfoEndpoint(
        issuer=str(config.get("issuer") or ""),
        base_url=str(config.get("userinfobaseurl") or ""),
        path=str(config["userinfopath"]),
    )


def overflowed_claims(claims: Mapping[str, Any]) -> set[str]:
    """Name the claims that the issuer left out and only points to, as Entra ID does with over 200 groups."""
    distributed = claims.get("_claim_names")
    names = set(distributed) if isinstance(distributed, dict) else set()
    if claims.get("hasgroups") or claims.get("groups:src1"):
        names.add("groups")
    return names


def groups_in_reply(reply: Mapping[str, Any], claims: Mapping[str, Any]) -> frozenset[str]:
    """Return the groups that an endpoint gave for a token with these claims. Raises Forbidden if they stay unknown."""
    if reply.get("sub") != claims["sub"]:
        raise Forbidden("it names another subject than your token")
    if "groups" in overflowed_claims(reply) or (reply.get("groups") is None and "groups" in overflowed_claims(claims)):
        raise Forbidden("your groups overflowed. Have the issuer give only this application's groups")
    return claim_values(reply.get("groups"))


def claim_values(claim: object) -> frozenset[str]:
    """Return the strings of a claim, which may be one string or a list."""
    values = claim if isinstance(claim, list | tuple) else [claim]
    return frozenset(value for value in values if isinstance(value, str))
