"""Has the Kubernetes API server check a token, by TokenReview."""

import asyncio
from collections.abc import Sequence

import msgspec

from gateway.access.caller import Caller
from gateway.access.oidc_tokens import bad_token, expiry, unverified_claims
from gateway.errors import SourceUnavailable
from gateway.model.metadata import WireStruct
from gateway.sources.kubernetes.connection import Connection, Reply

TIMEOUT_SECONDS = 10
CONCURRENT_REVIEWS = 8  # anyone can cause a review, so their number is bounded to protect the API server
_API_VERSION = "authentication.k8s.io/v1"


class _User(WireStruct):
    username: str = ""
    groups: list[str] | None = None


class _ReviewStatus(WireStruct):
    authenticated: bool = False
    user: _User | None = None
    audiences: list[str] | None = None


class _Review(WireStruct):
    spec: msgspec.Raw  # required, so that a Status object, which also has `status`, does not decode as a review
    status: _ReviewStatus


def _review_error(cause: str) -> SourceUnavailable:
    return SourceUnavailable(f"Kubernetes: reviewing a bearer token failed: {cause}")


def _escape_built_in(name: str) -> str:
    """Prefix a Kubernetes name that is also a built-in subject of Argo CD, so that it does not get its rights."""
    return f"kubernetes:{name}" if name == "admin" or name.startswith(("role:", "proj:")) else name


class KubernetesTokens:
    def __init__(self, connection: Connection, audiences: Sequence[str]) -> None:
        self._connection = connection
        self._audiences = list(audiences)
        self._review_slots = asyncio.Semaphore(CONCURRENT_REVIEWS)

    async def verify(self, token: str) -> Caller:
        expires_at = expiry(unverified_claims(token))
        reply = await self._review(token)
        # The reply's body repeats the token, so no error message includes it.
        if reply.status == 403:
            raise _review_error("the gateway's account may not create tokenreviews; bind it to system:auth-delegator")
        if not reply.ok:
            raise _review_error(f"HTTP {reply.status}")
        try:
            status = msgspec.json.decode(reply.body, type=_Review).status
        except ValueError:
            raise _review_error("the reply is not a TokenReview") from None
        if not (status.authenticated and status.user and status.user.username):
            hint = f"; it must be for the audience {' or '.join(self._audiences)}" if self._audiences else ""
            raise bad_token(f"Kubernetes does not accept it{hint}")
        # A Kubernetes authenticator that does not support audiences accepts the token without naming one.
        if self._audiences and set(self._audiences).isdisjoint(status.audiences or ()):
            raise bad_token("it is meant for another audience")
        subject, groups = (
            _escape_built_in(status.user.username),
            list(map(_escape_built_in, status.user.groups or ())),
        )
        claims = {"sub": subject, "groups": groups}
        return Caller(subject, status.user.username, claims, token, expires_at, from_kubernetes=True)

    async def _review(self, token: str) -> Reply:
        spec = {"token": token, "audiences": self._audiences}
        body = msgspec.json.encode({"apiVersion": _API_VERSION, "kind": "TokenReview", "spec": spec})
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS), self._review_slots:
                return await self._connection.request("POST", f"/apis/{_API_VERSION}/tokenreviews", body=body)
        except TimeoutError:
            raise _review_error(f"no answer in {TIMEOUT_SECONDS} s") from None
