"""Limits the rate of bad tokens, since anyone can send one and each costs a TokenReview or a signature check.

Many callers can share one address behind a proxy. So only refused tokens count, and a token that was accepted before
is always checked, whatever else came from its address.
"""

import hashlib
from collections.abc import Awaitable, Callable
from time import monotonic

from cachetools import LRUCache, TTLCache

from gateway.access.caller import Caller
from gateway.errors import Unauthenticated
from gateway.http.errors import RateLimited

_BURST_SECONDS = 10  # this many seconds' allowance can be used at once
_ALL_ADDRESSES_FACTOR = 10  # all addresses together may send this many times what one may
_REFUSED_SECONDS = 2
_MAX_ACCEPTED_TOKENS = 50_000
_MAX_REFUSED_TOKENS = 10_000
_MAX_ADDRESSES = 10_000


class _LeakyBucket:
    """Unlike aiolimiter's, it can be filled past its capacity, as it must be by checks that were already in flight."""

    def __init__(self, per_second: int) -> None:
        self._seconds_each = 1 / per_second
        self._empty_at = 0.0

    def add(self) -> None:
        self._empty_at = max(self._empty_at, monotonic()) + self._seconds_each

    def is_full(self) -> bool:
        return self._empty_at - monotonic() >= _BURST_SECONDS


class BadTokenLimiter:
    """Wraps `authenticate`. It keeps tokens only as digests, and accepts none by itself."""

    def __init__(self, authenticate: Callable[[str], Awaitable[Caller]], per_second: int) -> None:
        self._authenticate = authenticate
        self._per_second = per_second
        self._accepted: LRUCache[bytes, bool] = LRUCache(_MAX_ACCEPTED_TOKENS)
        self._refused: TTLCache[bytes, str] = TTLCache(_MAX_REFUSED_TOKENS, _REFUSED_SECONDS, monotonic)
        self._by_address: LRUCache[str, _LeakyBucket] = LRUCache(_MAX_ADDRESSES)
        self._all_addresses = _LeakyBucket(per_second * _ALL_ADDRESSES_FACTOR)

    async def authenticate(self, token: str, address: str) -> Caller:
        """Raise RateLimited, without checking the token, if it is new and too many bad ones have come."""
        digest = hashlib.sha256(token.encode(errors="surrogatepass")).digest()
        if digest not in self._accepted:
            # A client that keeps retrying one expired token does not use up its neighbours' allowance.
            if message := self._refused.get(digest):
                raise Unauthenticated(message)
            self._check_limits(address)
        try:
            caller = await self._authenticate(token)
        except Unauthenticated as error:
            self._accepted.pop(digest, None)
            if digest not in self._refused:  # requests that came together shared one check
                self._refused[digest] = str(error)
                self._by_address.setdefault(address, _LeakyBucket(self._per_second)).add()
                self._all_addresses.add()
            raise
        self._accepted[digest] = True
        return caller

    def _check_limits(self, address: str) -> None:
        bucket = self._by_address.get(address)
        if bucket and bucket.is_full():
            source = "your address"
        elif self._all_addresses.is_full():
            source = "all addresses"
        else:
            return
        raise RateLimited(
            f"token not checked: bad tokens from {source} are over the limit "
            f"max-bad-tokens-per-second of {self._per_second:,}"
        )
