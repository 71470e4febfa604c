"""An OIDC issuer's signing keys: found by discovery, cached, and read again when they rotate."""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from typing import Any, TypeVar
from urllib.parse import urlsplit

import aiohttp
import jwt
import msgspec

from gateway.errors import SourceUnavailable, StartupError
from gateway.formats.urls import without_credentials
from gateway.runtime.metrics import count_call

log = logging.getLogger(__name__)
T = TypeVar("T")

# Each accepted algorithm, with its type of key. A shared secret is never one: the keys are public.
KEY_TYPES = {
    **{f"{family}{bits}": "RSA" for family in ("RS", "PS") for bits in (256, 384, 512)},
    **{f"ES{bits}": "EC" for bits in (256, 384, 512)},
    "EdDSA": "OKP",
}
REFRESH_SECONDS = 300
TRUST_SECONDS = 3600  # how long known keys outlast an issuer that is down
REFETCH_SECONDS = 10  # any stranger can name an unknown key, so fetches are rationed
REFETCH_BURST = 3
TIMEOUT_SECONDS = 5
MAX_REPLY_BYTES = 1 << 20
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class _Discovery(msgspec.Struct):
    issuer: str
    jwks_uri: str


class _KeySet(msgspec.Struct):
    keys: list[dict[str, Any]]


def _is_protected(url: str, *, allow_loopback: bool) -> bool:
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    if not parts.hostname or "@" in parts.netloc:
        return False
    return parts.scheme == "https" or (allow_loopback and parts.scheme == "http" and parts.hostname in _LOOPBACK)


class IssuerKeys:
    """Nothing is fetched before the first token, so an issuer that is down does not stop the gateway's start."""

    def __init__(self, issuer: str, clock: Callable[[], float] = time.monotonic) -> None:
        if not _is_protected(issuer, allow_loopback=True):
            raise StartupError(
                f"OIDC issuer {without_credentials(issuer)}: give an https URL without credentials "
                "(http is accepted on loopback only)"
            )
        self.issuer = issuer
        self._on_loopback = urlsplit(issuer).hostname in _LOOPBACK
        self._clock = clock
        self._keys: list[dict[str, Any]] = []
        self._fetched_at = self._ration_used_until = -math.inf
        self._failure: str | None = None
        self._fetching: asyncio.Task[None] | None = None

    async def close(self) -> None:
        if self._fetching:
            self._fetching.cancel()
            await asyncio.wait([self._fetching])

    def known(self, key_id: str | None, algorithm: str) -> list[jwt.PyJWK]:
        """The cached keys that could have made such a signature. Old ones are renewed in the background."""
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
        """Read the keys again, if the ration allows. Raises SourceUnavailable if the latest try failed."""
        self._start_fetch()
        if self._fetching:
            await asyncio.shield(self._fetching)
        if self._failure:
            raise SourceUnavailable(self._failure)

    def _start_fetch(self) -> None:
        now = self._clock()
        if self._fetching is None and self._ration_used_until - now <= REFETCH_SECONDS * (REFETCH_BURST - 1):
            self._ration_used_until = max(self._ration_used_until, now) + REFETCH_SECONDS
            self._fetching = asyncio.create_task(self._fetch())

    async def _fetch(self) -> None:
        timeout = aiohttp.ClientTimeout(total=TIMEOUT_SECONDS)
        try:
            async with aiohttp.ClientSession(timeout=timeout, trust_env=not self._on_loopback) as session:
                url = f"{self.issuer.rstrip('/')}/.well-known/openid-configuration"
                discovery = await self._read(session, url, _Discovery, "discovery")
                if discovery.issuer != self.issuer:
                    raise self._failed(
                        "discovery", f"it calls itself {discovery.issuer[:200]!r}, and the two must match"
                    )
                if not _is_protected(discovery.jwks_uri, allow_loopback=self._on_loopback):
                    raise self._failed("discovery", "its jwks_uri is not an https URL")
                self._keys = (await self._read(session, discovery.jwks_uri, _KeySet, "reading its keys")).keys
            self._fetched_at, self._failure = self._clock(), None
        except SourceUnavailable as error:
            self._failure = str(error)
            log.warning("%s", error)
        finally:
            self._fetching = None

    async def _read(self, session: aiohttp.ClientSession, url: str, shape: type[T], step: str) -> T:
        ok = False
        try:
            # A redirect could lead from https to http.
            async with session.get(url, allow_redirects=False) as reply:
                if reply.status != 200:
                    raise self._failed(step, f"HTTP {reply.status}")
                body = bytearray()
                async for chunk in reply.content.iter_any():
                    body += chunk
                    if len(body) > MAX_REPLY_BYTES:
                        raise self._failed(step, f"the reply is over {MAX_REPLY_BYTES >> 20} MB")
            document = msgspec.json.decode(body, type=shape)
            ok = True
            return document
        except TimeoutError:
            raise self._failed(step, f"no answer in {TIMEOUT_SECONDS} s") from None
        except aiohttp.ClientError as error:
            raise self._failed(step, str(error)[:200]) from None
        except (ValueError, RecursionError) as error:
            raise self._failed(step, f"unexpected reply: {error}") from None
        finally:
            count_call("oidc", ok=ok)

    def _failed(self, step: str, cause: str) -> SourceUnavailable:
        return SourceUnavailable(f"OIDC issuer {self.issuer}: {step} failed: {cause}")
