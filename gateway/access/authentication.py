"""Turns a bearer token into a caller, and caches the result for a short time."""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Self

from cachetools import TLRUCache

from gateway.access.caller import Caller, UserInfoEndpoint
from gateway.access.kubernetes_tokens import KubernetesTokens
from gateway.access.oidc_tokens import OidcTokens, bad_token, unverified_claims
from gateway.access.user_info import user_info_endpoint
from gateway.errors import GatewayError
from gateway.model.installation import Installation
from gateway.runtime.cache import BatchCache
from gateway.sources.kubernetes.connection import Connection
from gateway.sources.oidc import IssuerKeys

MAX_TOKEN_BYTES = 64 << 10
ACCEPTED_SECONDS = 30  # how long a revoked token, or one whose key was withdrawn, is still taken from the cache
REFUSED_SECONDS = 2
CACHE_BYTES = 32 << 20


class _Check(NamedTuple):
    """A token with the endpoints to ask for its groups, so that a change to `oidc.config` applies at once."""

    token: str
    endpoints: frozenset[UserInfoEndpoint]


def _cached_until(check: _Check, result: Caller | GatewayError, now: float) -> float:
    is_settled = isinstance(result, Caller) and not result.unreachable_endpoints
    return now + (ACCEPTED_SECONDS if is_settled else REFUSED_SECONDS)


def _size(result: Caller | GatewayError) -> int:
    # An error is cached under a token whose length is not known here, so it counts as the longest.
    if not isinstance(result, Caller):
        return MAX_TOKEN_BYTES
    group_bytes = sum(100 + len(group) for groups in result.user_info_groups.values() for group in groups)
    return 1024 + 4 * len(result.token) + group_bytes


class Authenticator:
    """Checks OIDC and Kubernetes tokens. Use it as an async context manager; it does not close `token_reviewer`."""

    def __init__(
        self,
        *,
        oidc_issuer: str | None,
        oidc_audiences: Sequence[str],
        token_reviewer: Connection | None,
        kubernetes_audiences: Sequence[str] = (),
        installations: Callable[[], Iterable[Installation]] = tuple,
    ) -> None:
        self._installations = installations
        self.issuer_keys = IssuerKeys(oidc_issuer) if oidc_issuer else None
        self._oidc = OidcTokens(self.issuer_keys, oidc_audiences) if self.issuer_keys else None
        self._kubernetes = KubernetesTokens(token_reviewer, kubernetes_audiences) if token_reviewer else None
        cache = TLRUCache[_Check, Caller | GatewayError](CACHE_BYTES, _cached_until, getsizeof=_size)
        self._results = BatchCache[_Check, Caller](self._verify, cache)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._oidc:
            await self._oidc.keys.close()

    async def authenticate(self, token: str) -> Caller:
        """Return the token's caller.

        Raises Unauthenticated for a bad token, and SourceUnavailable if the issuer or Kubernetes cannot be asked.
        """
        if not 0 < len(token) <= MAX_TOKEN_BYTES or not token.isascii():
            raise bad_token(f"it must be ASCII text of at most {MAX_TOKEN_BYTES >> 10} KB, and not empty")
        check = _Check(token, self._user_info_endpoints())
        caller = self._results.peek(check)
        if not isinstance(caller, Caller):
            caller = await self._results.get(check)
        if caller.expires_at is not None and caller.expires_at <= time.time():
            raise bad_token("it has expired")
        return caller

    def uses_user_info(self) -> bool:
        """Tell whether any plane takes a caller's groups from a userinfo endpoint."""
        return bool(self._user_info_endpoints())

    def _user_info_endpoints(self) -> frozenset[UserInfoEndpoint]:
        return frozenset(filter(None, map(user_info_endpoint, self._installations())))

    async def _verify(self, checks: list[_Check]) -> list[Caller]:
        ((token, endpoints),) = checks
        # Each token goes to one method only, so Kubernetes cannot accept a token that failed the issuer's checks.
        if self._oidc and unverified_claims(token).get("iss") == self._oidc.keys.issuer:
            return [await self._oidc.verify(token, endpoints)]
        if self._kubernetes:
            return [await self._kubernetes.verify(token)]
        raise bad_token("it is not a JWT from the configured OIDC issuer")
