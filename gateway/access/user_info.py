"""Learns a caller's groups from the issuer's userinfo endpoint, where Argo CD's `oidc.config` asks for that."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

from gateway.access.caller import Caller, UserInfoEndpoint
from gateway.errors import GatewayError, Unauthenticated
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


def with_user_info(caller: Caller, replies: Mapping[UserInfoEndpoint, Mapping[str, Any]]) -> Caller:
    """Add each endpoint's groups to the caller. Raises Unauthenticated if the caller's groups stay unknown."""
    has_overflowed = "groups" in overflowed_claims(caller.claims)
    groups = {}
    for endpoint, reply in replies.items():
        if reply.get("sub") != caller.claims["sub"]:
            raise Unauthenticated("The bearer token was refused: the issuer's userinfo endpoint names another subject")
        if "groups" in overflowed_claims(reply):
            has_overflowed = True
        elif reply.get("groups") is not None or not has_overflowed:
            groups[endpoint] = claim_values(reply.get("groups"))
    if has_overflowed and not groups:
        raise Unauthenticated(
            "The bearer token was refused: its groups overflowed, and no userinfo endpoint gives them. "
            "Have the issuer put only this application's groups in the token"
        )
    return replace(caller, user_info_groups=groups)


def claim_values(claim: object) -> frozenset[str]:
    """Return the strings of a claim, which may be one string or a list."""
    values = claim if isinstance(claim, list | tuple) else [claim]
    return frozenset(value for value in values if isinstance(value, str))
