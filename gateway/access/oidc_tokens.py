"""Checks the tokens of an OIDC issuer. No message repeats any part of a token."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

import jwt

from gateway.access.caller import Caller, federated_user
from gateway.errors import StartupError, Unauthenticated
from gateway.sources.oidc import KEY_TYPES, IssuerKeys

CLOCK_SKEW_SECONDS = 60  # for a token's start only; its expiry is exact
_YEAR_10000 = 253_402_300_800


def refused(cause: str) -> Unauthenticated:
    return Unauthenticated(f"The bearer token was refused: {cause}")


def unverified_claims(token: str) -> dict[str, Any]:
    """What a token says of itself. Empty if it is no JWT."""
    try:
        return jwt.decode(token, options={"verify_signature": False})
    except (jwt.PyJWTError, RecursionError):
        return {}


def expiry(claims: Mapping[str, Any]) -> float | None:
    """Raises Unauthenticated if the expiry has passed, or is no time."""
    if "exp" not in claims:
        return None
    if not isinstance(claims["exp"], int | float) or not claims["exp"] < _YEAR_10000:
        raise refused("its exp claim is not a time")
    if claims["exp"] <= time.time():
        raise refused("it has expired")
    return float(claims["exp"])


class OidcTokens:
    def __init__(self, keys: IssuerKeys, audiences: Sequence[str]) -> None:
        if not audiences or not all(audiences):
            raise StartupError("--oidc-issuer needs --oidc-audience, or tokens meant for other services would pass")
        self.keys = keys
        self._audiences = list(audiences)

    async def verify(self, token: str) -> Caller:
        """`token` is a well-formed JWT that names this issuer."""
        try:
            header = jwt.get_unverified_header(token)
        except jwt.PyJWTError:
            raise refused("its header is malformed") from None
        key_id, algorithm = header.get("kid"), header.get("alg")
        if not isinstance(algorithm, str) or algorithm not in KEY_TYPES:
            raise refused(f"its algorithm is not one of {', '.join(KEY_TYPES)}")
        known = self.keys.known(key_id, algorithm)
        claims = self._claims(token, known)
        if claims is None and not (known and key_id):
            await self.keys.refetch()
            claims = self._claims(token, self.keys.known(key_id, algorithm))
        if claims is None:
            raise refused("its signature was not made by a key of the issuer")
        if not claims["sub"]:
            raise refused("its sub claim is empty")
        subject, email = federated_user(claims) or claims["sub"], claims.get("email")
        return Caller(subject, email if email and isinstance(email, str) else subject, claims, token, expiry(claims))

    def _claims(self, token: str, keys: list[jwt.PyJWK]) -> dict[str, Any] | None:
        """None if none of the keys signed the token."""
        for key in keys:
            try:
                return jwt.decode(
                    token,
                    key,
                    algorithms=[key.algorithm_name],
                    issuer=self.keys.issuer,
                    audience=self._audiences,
                    leeway=CLOCK_SKEW_SECONDS,
                    options={"require": ["exp", "sub"], "verify_exp": False},
                )
            except (jwt.InvalidSignatureError, jwt.InvalidKeyError):
                continue
            except jwt.MissingRequiredClaimError as error:
                raise refused(f"it has no {error.claim} claim") from None
            except jwt.InvalidAudienceError:
                raise refused("it is meant for another audience") from None
            except jwt.ImmatureSignatureError:
                raise refused("it is not valid yet") from None
            except (jwt.PyJWTError, TypeError, OverflowError):
                raise refused("one of its claims is malformed") from None
        return None
