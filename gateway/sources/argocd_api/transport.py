"""Sends requests to one argocd-server. No error quotes a reply, which could repeat a token or a manifest."""

import asyncio
from collections.abc import Mapping
from contextlib import nullcontext
from functools import cache
from typing import NamedTuple

import aiohttp
from prometheus_client import Histogram

from gateway.errors import Forbidden, GatewayError, LimitExceeded, SourceUnavailable
from gateway.runtime.http_client import ReplyTooLarge, describe_error, open_session, read_body
from gateway.runtime.metrics import count_call
from gateway.sources.argocd_api.options import TOKEN, ArgoCdOptions

_SECONDS = Histogram(
    "gateway_argocd_api_seconds", "Time for a call to Argo CD's API, with its wait for a turn", ("plane", "endpoint")
)
_HINTS = {
    400: "the app's project is missing or does not admit it",
    404: "it does not know the app in that project, or --argocd-url is wrong",
    429: "too many requests",
    500: "argocd-server's log has the cause",
    501: "this server does not offer that",
}
_ASK_THE_CLUSTER = ("events", "manifests")  # the endpoints for which Argo CD contacts the app's destination


@cache
def _seconds(plane: str, endpoint: str) -> Histogram:
    """Look a series up once, since Prometheus's own look-up is a measurable part of a call."""
    return _SECONDS.labels(plane, endpoint)


class Call(NamedTuple):
    step: str  # for messages, as in "reading the events of web"
    path: str
    query: Mapping[str, str | list[str]] | None = None
    forwarded_token: str | None = None
    own_token: str | None = None  # from --argocd-token-file

    def __repr__(self) -> str:
        return f"Call({self.path!r})"

    @property
    def endpoint(self) -> str:
        return self.path.rpartition("/")[2]


class ArgoCdHttp:
    """Makes each call once. A retry would only add load to a server that is already failing during an incident."""

    def __init__(self, options: ArgoCdOptions) -> None:
        self._options = options
        self._turns = asyncio.Semaphore(options.concurrency)
        # A destination cluster or a plugin that hangs must leave turns for what Argo CD has cached.
        self._cluster_turns = asyncio.Semaphore(max(1, options.concurrency // 2))
        # Compressing a reply takes argocd-server longer than making it.
        headers = {"Accept": "application/json", "Accept-Encoding": "identity"}
        self._session = open_session(options.url, headers=headers, tls=options.tls())

    async def close(self) -> None:
        await self._session.close()

    def failure(self, call: Call, cause: str) -> str:
        return f"Argo CD API of plane {self._options.plane}: {call.step} failed: {cause}"

    async def get(self, call: Call) -> bytes:
        """Return the body of a successful reply. Raises a GatewayError that gives the cause for anything else."""
        options = self._options
        cluster_turn = self._cluster_turns if call.endpoint in _ASK_THE_CLUSTER else nullcontext()
        try:
            with _seconds(options.plane, call.endpoint).time():
                async with asyncio.timeout(options.timeout_seconds), cluster_turn, self._turns:
                    return await self._exchange(call)
        except TimeoutError:
            cause = f"no answer in {options.timeout_seconds:.3g} s"
        except aiohttp.ClientError as error:
            cause = describe_error(error)
        except ReplyTooLarge:
            cause = f"the reply is over the limit max-live-reply-bytes of {options.max_reply_bytes:,}"
            raise LimitExceeded(self.failure(call, cause)) from None
        raise SourceUnavailable(self.failure(call, cause))

    def _headers(self, call: Call) -> dict[str, str]:
        headers = {}
        if call.forwarded_token and not TOKEN.fullmatch(call.forwarded_token):
            raise Forbidden(self.failure(call, "your token has characters that a header cannot hold"))
        if token := call.forwarded_token or call.own_token:
            headers["Authorization"] = f"Bearer {token}"
        return headers

    async def _exchange(self, call: Call) -> bytes:
        url, headers = self._options.url.rstrip("/") + call.path, self._headers(call)
        ok = False
        try:
            # A redirect would take the token to another address.
            async with self._session.get(url, params=call.query, headers=headers, allow_redirects=False) as reply:
                if reply.status != 200:
                    raise self._refusal(call, reply.status)
                body = await read_body(reply, self._options.max_reply_bytes)
            ok = True
            return body
        finally:
            count_call("argocd", ok=ok)

    def _refusal(self, call: Call, status: int) -> GatewayError:
        """Explain a status. The refusal of a forwarded token is the caller's to mend, and any other the operator's."""
        error: type[GatewayError] = SourceUnavailable
        if status not in (401, 403):
            hint = "redirects are not followed" if 300 <= status < 400 else _HINTS.get(status)
            if status == 400 and call.endpoint == "events":
                hint = f"the resource has left the app, or {hint}"
        elif call.forwarded_token:
            error = Forbidden
            audience = "Argo CD does not accept your token; is its audience among allowedAudiences?"
            hint = audience if status == 401 else "Argo CD does not let you get this app"
        elif not self._options.token_file:
            hint = "no token was sent; set --argocd-token-file"
        elif status == 401:
            hint = "Argo CD does not accept the token in --argocd-token-file"
        else:
            hint = "the account in --argocd-token-file needs `applications, get` on this app"
        return error(self.failure(call, f"HTTP {status}: {hint}" if hint else f"HTTP {status}"))
