"""Asks a running gateway over HTTP. It uses urllib, since aiohttp takes longer to import than a command to run."""

import os
import re
import ssl
import time
import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse
from urllib.error import URLError
from urllib.parse import urlsplit

import click
import msgspec

from gateway.cli.terminal.client import Json
from gateway.cli.terminal.failures import CommandError, Unavailable, Unreachable
from gateway.cli.terminal.output import print_reply
from gateway.cli.terminal.progress import idling, progress

_SILENCE_SECONDS = 150  # longer than a gateway lets a query run, and than the pause between a stream's heartbeats
_EVENTS = "text/event-stream"
_VISIBLE_ASCII = re.compile("[!-~]*")


def _read_endpoint(url: str) -> str:
    """Return the address of the GraphQL endpoint. A URL with no path stands for its /graphql."""
    try:
        parts = urlsplit(url.strip())
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        (parts.hostname or "").encode("idna")
    except ValueError:
        is_valid = False
    if not is_valid or not _VISIBLE_ASCII.fullmatch(url.strip()):
        raise click.UsageError("--url: expected a URL such as https://gateway.example.com or http://localhost:8080")
    if "@" in parts.netloc or parts.query:
        raise click.UsageError("--url takes no credentials and no query: put the token in GATEWAY_TOKEN")
    return f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/') or '/graphql'}"


def _read_token() -> str:
    token = os.environ.get("GATEWAY_TOKEN", "").strip().removeprefix("Bearer ")
    if not _VISIBLE_ASCII.fullmatch(token):
        raise CommandError("GATEWAY_TOKEN is not a token: it has a space, a line break or a character outside ASCII")
    return token


def _make_opener(endpoint: str) -> urllib.request.OpenerDirector:
    """Make an opener that follows no redirect, which would take the token elsewhere, and returns any status."""
    opener = urllib.request.OpenerDirector()
    scheme = urlsplit(endpoint).scheme
    opener.add_handler(urllib.request.HTTPHandler())
    if scheme == "https":
        from gateway.runtime.tls import client_context

        opener.add_handler(urllib.request.HTTPSHandler(context=client_context()))
    if scheme in urllib.request.getproxies_environment():
        from gateway.runtime.proxies import proxy_for

        if proxy := proxy_for(endpoint):
            if not proxy.lower().startswith("http://"):
                raise CommandError(f"--url works only through an http:// proxy: change {scheme.upper()}_PROXY")
            opener.add_handler(urllib.request.ProxyHandler({scheme: proxy}))
    return opener


def _describe(error: BaseException) -> str:
    cause = error.reason if isinstance(error, URLError) else error
    if isinstance(cause, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({cause.verify_message}); SSL_CERT_FILE names others to trust"
    if isinstance(cause, ssl.SSLError):
        return "the TLS handshake failed"
    if isinstance(cause, TimeoutError):
        return "it did not answer in time"
    if isinstance(cause, OSError) and cause.strerror:
        return cause.strerror
    return "the connection broke off"


class RemoteGateway:
    is_snapshot = False

    def __init__(self, url: str) -> None:
        self._endpoint = _read_endpoint(url)
        self._token = _read_token()
        self._opener = _make_opener(self._endpoint)

    def pause(self, seconds: float) -> None:
        with idling():
            time.sleep(seconds)

    def execute(self, document: str, variables: Mapping[str, object], seconds: float | None) -> Json:
        request = {"query": document, "variables": variables}
        with progress("Waiting for the gateway"), self._post(request, seconds or _SILENCE_SECONDS) as response:
            reply = self._decode(response, response.read())
        if response.status == HTTPStatus.OK:
            return reply
        raise self._refusal(response, reply)

    def stream(self, request: Json) -> Iterator[Json]:
        """Yield a subscription's events, or any other operation's one reply, even if that is a refusal."""
        with self._post(request, _SILENCE_SECONDS) as response:
            if response.headers.get_content_type() != _EVENTS:
                yield self._decode(response, response.read())
                return
            with idling():
                for line in response:
                    name, _, value = line.strip().partition(b":")
                    if name == b"event" and value.strip() == b"complete":
                        return
                    if name == b"data":
                        yield self._decode(response, value)
        raise Unreachable(f"{self._endpoint} closed the subscription")

    @contextmanager
    def _post(self, request: Json, seconds: float) -> Iterator[HTTPResponse]:
        headers = {"Content-Type": "application/json", "Accept": f"application/json, {_EVENTS};q=0.5"}
        if self._token:
            headers["Authorization"] = f"Bearer {self._token}"
        try:
            body = msgspec.json.encode(request)
        except UnicodeEncodeError:
            raise click.UsageError("an argument is not UTF-8 text") from None
        try:
            response = self._opener.open(urllib.request.Request(self._endpoint, body, headers), timeout=seconds)
            with closing(response):
                yield response
        except TimeoutError:  # urllib wraps a timeout of the connection itself in a URLError.
            raise Unavailable(f"{self._endpoint} did not answer in time") from None
        except (OSError, HTTPException) as error:
            raise Unreachable(f"cannot reach {self._endpoint}: {_describe(error)}") from None

    def _decode(self, response: HTTPResponse, body: bytes) -> Json:
        try:
            reply = msgspec.json.decode(body, type=Json)
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise self._refusal(response, {}) from None
        if not isinstance(reply.get("data"), dict) and not reply.get("errors"):
            raise self._refusal(response, {})
        return reply

    def _refusal(self, response: HTTPResponse, reply: Json) -> CommandError:
        """Explain a response that is not the result of a query."""
        match reply:
            case {"errors": [{"message": str(cause)}, *_]}:
                pass
            case _ if location := response.headers.get("Location"):
                cause = f"it redirects to {location.partition('?')[0]}"
            case _:
                cause = "the reply is not GraphQL"
        if response.status == HTTPStatus.UNAUTHORIZED:
            cause += ". Check GATEWAY_TOKEN" if self._token else ". Put a token in GATEWAY_TOKEN"
        may_pass = response.status == HTTPStatus.TOO_MANY_REQUESTS or response.status >= 500
        return (Unavailable if may_pass else CommandError)(f"{self._endpoint} answered {response.status}: {cause}")


def run_document(url: str, document: str, operation_name: str | None, variables: str) -> bool:
    """Run the `query` command on a running gateway. Returns whether no reply had errors."""
    gateway = RemoteGateway(url)
    try:
        values = msgspec.json.decode(os.fsencode(variables), type=Json | None)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        print_reply({"errors": [{"message": f"--variables: {error}", "extensions": {"code": "BAD_USER_INPUT"}}]})
        return False
    succeeded = True
    for reply in gateway.stream({"query": document, "operationName": operation_name, "variables": values}):
        print_reply(reply)
        succeeded &= "errors" not in reply
    return succeeded
