"""Has the Kubernetes API server check a token, by TokenReview."""

import asyncio
from collections.abc import Sequence

import msgspec

from gateway.access.caller import Caller
from gateway.access.oidc_tokens import expiry, refused, unverified_claims
from gateway.errors import SourceUnavailable
from gateway.model.metadata import WireStruct
from gateway.sources.kubernetes.connection import Connection, Reply

TIMEOUT_SECONDS = 10
CONCURRENT_REVIEWS = 8  # any stranger can cause a review, so they must not swamp the API server
_API_VERSION = "authentication.k8s.io/v1"


class _User(WireStruct):
    username: str = ""
    groups: list[str] | None = None


class _Verdict(WireStruct):
    authenticated: bool = False
    user: _User | None = None
    audiences: list[str] | None = None


class _Review(WireStruct):
    spec: msgspec.Raw  # tells a review from a Status, which also has `status`
    status: _Verdict


def _failed(cause: str) -> SourceUnavailable:
    return SourceUnavailable(f"Kubernetes: reviewing a bearer token failed: {cause}")


def _apart(name: str) -> str:
    """Argo CD never sees Kubernetes' names, so one that happens to be a built-in of its own must not get its rights."""
    return f"kubernetes:{name}" if name == "admin" or name.startswith(("role:", "proj:")) else name


class KubernetesTokens:
    def __init__(self, connection: Connection, audiences: Sequence[str]) -> None:
        self._connection = connection
        self._audiences = list(audiences)
        self._turns = asyncio.Semaphore(CONCURRENT_REVIEWS)

    async def verify(self, token: str) -> Caller:
        expires_at = expiry(unverified_claims(token))
        reply = await self._review(token)
        # The body repeats the token, so it is never quoted.
        if reply.status == 403:
            raise _failed("the gateway's account may not create tokenreviews; bind it to system:auth-delegator")
        if not reply.ok:
            raise _failed(f"HTTP {reply.status}")
        try:
            verdict = msgspec.json.decode(reply.body, type=_Review).status
        except ValueError:
            raise _failed("the reply is not a TokenReview") from None
        if not (verdict.authenticated and verdict.user and verdict.user.username):
            raise refused("Kubernetes does not accept it")
        # An authenticator that knows nothing of audiences answers yes without naming one.
        if self._audiences and set(self._audiences).isdisjoint(verdict.audiences or ()):
            raise refused("it is meant for another audience")
        subject, groups = _apart(verdict.user.username), list(map(_apart, verdict.user.groups or ()))
        claims = {"sub": subject, "groups": groups}
        return Caller(subject, verdict.user.username, claims, token, expires_at, from_kubernetes=True)

    async def _review(self, token: str) -> Reply:
        spec = {"token": token, "audiences": self._audiences}
        body = msgspec.json.encode({"apiVersion": _API_VERSION, "kind": "TokenReview", "spec": spec})
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS), self._turns:
                return await self._connection.request("POST", f"/apis/{_API_VERSION}/tokenreviews", body=body)
        except TimeoutError:
            raise _failed(f"no answer in {TIMEOUT_SECONDS} s") from None
