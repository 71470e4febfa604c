"""Reads from an OIDC issuer: its signing keys, which are cached and read again when they rotate, and userinfo."""

import asyncio
import logging
import math
import re
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any, TypeVar
from urllib.parse import urlsplit

import aiohttp
import jwt
import msgspec

from gateway.errors import SourceUnavailable, StartupError
from gateway.formats.urls import without_credentials
from gateway.runtime.http_client import LOOPBACK_HOSTS, ReplyTooLarge, describe_error, open_session, read_body
from gateway.runtime.metrics import count_call
from gateway.runtime.single_flight import SingleFlight

log = logging.getLogger(__name__)
T = TypeVar("T")

# Each accepted algorithm, with its type of key. HMAC is left out, since anyone could sign with a published key.
KEY_TYPES = {
    **{f"{family}{bits}": "RSA" for family in ("RS", "PS") for bits in (256, 384, 512)},
    **{f"ES{bits}": "EC" for bits in (256, 384, 512)},
    "EdDSA": "OKP",
}
REFRESH_SECONDS = 300
TRUST_SECONDS = 3600  # how long cached keys are used while the issuer is down
REFETCH_SECONDS = 10  # Anyone can send a token that names an unknown key, so fetches are rate-limited.
REFETCH_BURST = 3
TIMEOUT_SECONDS = 5
PAGE_WAIT_SECONDS = 2  # An issuer that hangs must not keep the board from those who have a token.
MAX_REPLY_BYTES = 1 << 20
_PLAIN_ORIGIN = re.compile(r"https?://[a-z0-9._-]+(:[0-9]+)?(?=[/?]|\Z)")  # with nothing that a header could misread


class _Discovery(msgspec.Struct):
    issuer: str
    jwks_uri: str
    userinfo_endpoint: str | None = None
    token_endpoint: str | None = None
    revocation_endpoint: str | None = None


class _KeySet(msgspec.Struct):
    keys: list[dict[str, Any]]


def _is_protected(url: str, *, allow_loopback: bool) -> bool:
    """Say whether the URL is https or, if that is allowed, http on loopback."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    if not parts.hostname or "@" in parts.netloc:
        return False
    return parts.scheme == "https" or (allow_loopback and parts.scheme == "http" and parts.hostname in LOOPBACK_HOSTS)


class IssuerKeys:
    """One issuer's keys. They are first fetched for the first token, so the gateway starts while the issuer is down."""

    def __init__(self, issuer: str, clock: Callable[[], float] = time.monotonic) -> None:
        if not _is_protected(issuer, allow_loopback=True):
            raise StartupError(
                f"OIDC issuer {without_credentials(issuer)}: give an https URL without credentials "
                "(http is accepted on loopback only)"
            )
        self.issuer = issuer
        self._on_loopback = urlsplit(issuer).hostname in LOOPBACK_HOSTS
        self._clock = clock
        self._keys: list[dict[str, Any]] = []
        self._user_info_url: str | None = None  # as discovery gives it
        self._login_urls: list[str] = []
        self._fetched_at = -math.inf
        self._quota_used_until = -math.inf  # Each fetch moves this on by REFETCH_SECONDS.
        self._failure: str | None = None
        self._fetches: SingleFlight[str, None] = SingleFlight()

    @property
    def _fetching(self) -> asyncio.Task[None] | None:
        return self._fetches.in_flight.get(self.issuer)

    async def close(self) -> None:
        await self._fetches.close()

    def known(self, key_id: str | None, algorithm: str) -> list[jwt.PyJWK]:
        """Return the cached keys that could have made such a signature. Old keys are renewed in the background."""
        age = self._clock() - self._fetched_at
        if age > REFRESH_SECONDS:
            self._start_fetch()
        if age > TRUST_SECONDS:
            return []
        found = []
        for key in self._keys:
            fits = key.get("kty") == KEY_TYPES[algorithm] and key.get("alg", algorithm) == algorithm
            if fits and key.get("use", "sig") == "sig" and key_id in (None, key.get("kid")):
                try:
                    found.append(jwt.PyJWK(key, algorithm))
                except (jwt.PyJWTError, ValueError, TypeError):
                    log.debug("OIDC issuer %s: skipping a malformed key", self.issuer)
        return found

    async def refetch(self) -> None:
        """Read the keys again, if the rate limit allows. Raises SourceUnavailable if the latest fetch failed."""
        self._start_fetch()
        if self._fetching:
            await asyncio.shield(self._fetching)
        if self._failure:
            raise SourceUnavailable(self._failure)

    async def login_origins(self) -> list[str]:
        """Return the origins that a browser calls to sign in. Only the issuer's is known until discovery succeeds."""
        if self._clock() - self._fetched_at > REFRESH_SECONDS:
            self._start_fetch()
        if self._fetching and not self._keys and not self._failure:
            await asyncio.wait([self._fetching], timeout=PAGE_WAIT_SECONDS)
        urls = [url for url in (self.issuer, *self._login_urls) if _is_protected(url, allow_loopback=self._on_loopback)]
        return sorted({origin[0] for url in urls if (origin := _PLAIN_ORIGIN.match(url.lower()))})

    def is_own_url(self, url: str) -> bool:
        """Tell whether the URL is on the issuer's server, or is the userinfo endpoint that its discovery names."""
        if not _is_protected(url, allow_loopback=self._on_loopback):
            return False
        return url == self._user_info_url or urlsplit(url)[:2] == urlsplit(self.issuer)[:2]

    async def user_info(self, url: str, token: str) -> dict[str, Any] | str | None:
        """Return the claims of the token's user, or a JWT that holds them. Return None if the token is refused."""
        step = "reading the user's groups"
        async with self._get(url, step, {"Authorization": f"Bearer {token}"}) as reply:
            if reply.status in (401, 403):
                return None
            body = await self._body(reply, step)
            if reply.content_type == "application/jwt":
                return body.decode().strip()
            return msgspec.json.decode(body, type=dict[str, Any])

    def _start_fetch(self) -> None:
        now = self._clock()
        has_quota = self._quota_used_until - now <= REFETCH_SECONDS * (REFETCH_BURST - 1)
        if has_quota and not self._fetching:
            self._quota_used_until = max(self._quota_used_until, now) + REFETCH_SECONDS
            self._fetches.start(self.issuer, self._fetch)

    async def _fetch(self) -> None:
        try:
            url = f"{self.issuer.rstrip('/')}/.well-known/openid-configuration"
            discovery = await self._read(url, _Discovery, "discovery")
            if discovery.issuer != self.issuer:
                raise self._failed("discovery", f"it calls itself {discovery.issuer[:200]!r}, and the two must match")
            if not _is_protected(discovery.jwks_uri, allow_loopback=self._on_loopback):
                raise self._failed("discovery", "its jwks_uri is not an https URL")
            key_set = await self._read(discovery.jwks_uri, _KeySet, "reading its keys")
        except SourceUnavailable as error:
            self._failure = str(error)
            log.warning("%s", error)
        else:
            self._keys = key_set.keys
            self._user_info_url = discovery.userinfo_endpoint
            self._login_urls = [url for url in (discovery.token_endpoint, discovery.revocation_endpoint) if url]
            self._fetched_at = self._clock()
            self._failure = None

    async def _read(self, url: str, shape: type[T], step: str) -> T:
        async with self._get(url, step, {}) as reply:
            return msgspec.json.decode(await self._body(reply, step), type=shape)

    async def _body(self, reply: aiohttp.ClientResponse, step: str) -> bytes:
        if reply.status != 200:
            raise self._failed(step, f"HTTP {reply.status}")
        return await read_body(reply, MAX_REPLY_BYTES)

    @asynccontextmanager
    async def _get(self, url: str, step: str, headers: dict[str, str]) -> AsyncIterator[aiohttp.ClientResponse]:
        """Give the reply. A failure to get it, or to decode it within the block, raises SourceUnavailable."""
        ok = False
        try:
            async with (
                open_session(url, headers=headers, timeout_seconds=TIMEOUT_SECONDS) as session,
                session.get(url, allow_redirects=False) as reply,  # A redirect could lead from https to http.
            ):
                yield reply
            ok = True
        except TimeoutError:
            raise self._failed(step, f"no answer in {TIMEOUT_SECONDS} s") from None
        except aiohttp.ClientError as error:
            # The error's own text can quote the request's headers.
            raise self._failed(step, describe_error(error) if headers else str(error)[:200]) from None
        except ReplyTooLarge as error:
            raise self._failed(step, str(error)) from None
        except (ValueError, RecursionError) as error:
            raise self._failed(step, f"unexpected reply: {error}") from None
        finally:
            count_call("oidc", ok=ok)

    def _failed(self, step: str, cause: str) -> SourceUnavailable:
        return SourceUnavailable(f"OIDC issuer {self.issuer}: {step} failed: {cause}")
