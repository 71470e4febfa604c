"""Checks the tokens of an OIDC issuer. No message repeats any part of a token."""

import time
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import jwt

from gateway.access.caller import Caller, UserInfoEndpoint, federated_user
from gateway.access.user_info import groups_in_reply
from gateway.errors import Forbidden, GatewayError, SourceUnavailable, StartupError, Unauthenticated
from gateway.sources.oidc import KEY_TYPES, IssuerKeys

CLOCK_SKEW_SECONDS = 60  # allowed for `nbf` and `iat` only; `exp` is exact
_YEAR_10000 = 253_402_300_800


def bad_token(cause: str) -> Unauthenticated:
    return Unauthenticated(f"The bearer token was refused: {cause}")


def unverified_claims(token: str) -> dict[str, Any]:
    """Return a token's claims without checking its signature. They are empty if it is not a JWT."""
    try:
        return jwt.decode(token, options={"verify_signature": False})
    except (jwt.PyJWTError, RecursionError):
        return {}


def expiry(claims: Mapping[str, Any]) -> float | None:
    """Return the `exp` claim, if any. Raises Unauthenticated if it has passed, or is not a time."""
    if "exp" not in claims:
        return None
    if not isinstance(claims["exp"], int | float) or not claims["exp"] < _YEAR_10000:
        raise bad_token("its exp claim is not a time")
    if claims["exp"] <= time.time():
        raise bad_token("it has expired")
    return float(claims["exp"])


class OidcTokens:
    def __init__(self, keys: IssuerKeys, audiences: Sequence[str]) -> None:
        if not audiences or not all(audiences):
            raise StartupError("--oidc-issuer needs --oidc-audience, or tokens meant for other services would pass")
        self.keys = keys
        self._audiences = list(audiences)

    async def verify(self, token: str, endpoints: Collection[UserInfoEndpoint] = ()) -> Caller:
        """Check a well-formed JWT that names this issuer, and ask those of the endpoints that are its for groups."""
        claims = await self._verified_claims(token, required=("exp", "sub"))
        if not claims["sub"]:
            raise bad_token("its sub claim is empty")
        subject, email = federated_user(claims) or claims["sub"], claims.get("email")
        username, expires_at = email if email and isinstance(email, str) else subject, expiry(claims)
        groups: dict[UserInfoEndpoint, frozenset[str]] = {}
        errors: dict[UserInfoEndpoint, GatewayError] = {}
        for endpoint in endpoints:
            if url := self._user_info_url(endpoint):
                try:
                    groups[endpoint] = groups_in_reply(await self._user_info(url, token), claims)
                except (Forbidden, SourceUnavailable) as error:  # It concerns only the planes that use this endpoint.
                    errors[endpoint] = type(error)(*error.args)
        return Caller(subject, username, claims, token, expires_at, user_info_groups=groups, user_info_errors=errors)

    def _user_info_url(self, endpoint: UserInfoEndpoint) -> str | None:
        """Return the endpoint's URL, or None if it is not this issuer's. No other server may get a caller's token."""
        # A value that starts with `$` refers to a Secret that the gateway does not read.
        issuer = self.keys.issuer if endpoint.issuer.startswith("$") else endpoint.issuer
        url = (endpoint.base_url or issuer) + endpoint.path
        return url if issuer == self.keys.issuer and self.keys.is_own_url(url) else None

    async def _user_info(self, url: str, token: str) -> dict[str, Any]:
        reply = await self.keys.user_info(url, token)
        if reply is None:
            raise Forbidden(f"{url} does not accept this token. Send an access token that has the `openid` scope")
        if isinstance(reply, dict):
            return reply
        try:
            return await self._verified_claims(reply, required=("sub",))
        except Unauthenticated:
            raise Forbidden(f"the signed reply of {url} is not valid") from None

    async def _verified_claims(self, token: str, required: Sequence[str]) -> dict[str, Any]:
        """Return a JWT's claims, fetching the keys again if it may be signed by a new one."""
        try:
            header = jwt.get_unverified_header(token)
        except jwt.PyJWTError:
            raise bad_token("its header is malformed") from None
        key_id, algorithm = header.get("kid"), header.get("alg")
        if not isinstance(algorithm, str) or algorithm not in KEY_TYPES:
            raise bad_token(f"its algorithm is not one of {', '.join(KEY_TYPES)}")
        known = self.keys.known(key_id, algorithm)
        claims = self._claims(token, known, required)
        if claims is None and not (known and key_id):
            await self.keys.refetch()
            claims = self._claims(token, self.keys.known(key_id, algorithm), required)
        if claims is None:
            raise bad_token("its signature was not made by a key of the issuer")
        return claims

    def _claims(self, token: str, keys: list[jwt.PyJWK], required: Sequence[str]) -> dict[str, Any] | None:
        """Return the verified claims, or None if none of the keys signed the token."""
        for key in keys:
            try:
                return jwt.decode(
                    token,
                    key,
                    algorithms=[key.algorithm_name],
                    issuer=self.keys.issuer,
                    audience=self._audiences,
                    leeway=CLOCK_SKEW_SECONDS,
                    options={"require": list(required), "verify_exp": False},
                )
            except (jwt.InvalidSignatureError, jwt.InvalidKeyError):
                continue
            except jwt.MissingRequiredClaimError as error:
                raise bad_token(f"it has no {error.claim} claim") from None
            except jwt.InvalidAudienceError:
                raise bad_token("it is meant for another audience") from None
            except jwt.ImmatureSignatureError:
                raise bad_token("it is not valid yet") from None
            except (jwt.PyJWTError, TypeError, OverflowError):
                raise bad_token("one of its claims is malformed") from None
        return None
