"""Makes the HTTP requests for one chart repository. It follows redirects itself, so that each hop is checked."""

import asyncio
import base64
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from http import HTTPStatus

import aiohttp
from yarl import URL

from gateway.errors import Forbidden, InvalidSourceData, SourceUnavailable
from gateway.runtime.http_client import describe_error, open_session
from gateway.runtime.tls import InvalidPem, client_context
from gateway.sources.charts.repositories import ChartRepository
from gateway.sources.git.addresses import AllowList, parse_address
from gateway.sources.git.progress import Progress

MAX_REDIRECTS = 10
_REDIRECTS = (301, 302, 303, 307, 308)


class Transport:
    """Serves one step, such as reading an index. Messages name hosts and statuses, and quote nothing of a reply."""

    def __init__(self, repository: ChartRepository, allow_list: AllowList, progress: Progress) -> None:
        self.repository, self._allow_list, self._progress = repository, allow_list, progress
        self.base = _base_url(repository)
        self._own_origins = {_origin(self.base)}  # those that the repository's Secret applies to

    def password_for(self, url: URL) -> str | None:
        """Return the Authorization header for a URL that the repository named, if its credentials may go there."""
        secret = self.repository.secret
        if not (secret.username or secret.password) or not self._may_authenticate(url):
            return None
        return "Basic " + base64.b64encode(f"{secret.username}:{secret.password}".encode()).decode()

    def admit_token_service(self, realm: str) -> URL:
        """Check the realm that the registry named, and let the registry's credentials go there, as Helm does.

        Raises Forbidden if it is not allowed, or if a password that the registry gets over TLS would travel in clear.
        """
        url = self.checked(self.base, realm, "the token realm")
        if self.repository.secret.password and self.base.scheme == "https" and url.scheme != "https":
            raise Forbidden(
                f"the token realm of {self.repository.url} leads to {url.origin()}, which is not contacted: "
                "the password would be sent without TLS, so give the registry an https realm"
            )
        self._own_origins.add(_origin(url))
        return url

    def checked(self, base: URL, reference: str, what: str) -> URL:
        """Resolve a URL that a reply named. Raises Forbidden unless it is within the repository or is allowed."""
        try:
            # A signed URL must stay exactly as it was written.
            is_encoded = reference.isascii() and reference.isprintable() and " " not in reference
            url = base.join(URL(reference, encoded=is_encoded)).with_fragment(None).with_user(None)
            address = parse_address(str(url.with_query(None)))
        except (ValueError, Forbidden):
            address = None
        if address is None or address.scheme not in ("https", "http"):
            raise InvalidSourceData(f"{what} of {self.repository.url} is not a plain https or http address")
        try:
            if not address.url.startswith(f"{self.repository.url}/"):
                self._allow_list.check(address)
        except Forbidden:
            raise Forbidden(
                f"{what} of {self.repository.url} leads to {url.origin()}, which is not contacted: "
                "no --git-allow pattern permits that URL"
            ) from None
        return url

    @asynccontextmanager
    async def get(
        self, url: URL, authorization: str | None, headers: Mapping[str, str] | None = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Yield the reply at the end of any redirects. Only the scheme, host and port of `url` get credentials."""
        first = url
        try:
            for _ in range(MAX_REDIRECTS + 1):
                is_first_host = _origin(url) == _origin(first)
                sent = dict(headers or {})
                if authorization and is_first_host:
                    sent["Authorization"] = authorization
                tls = await self._tls(url, with_certificate=is_first_host and self._may_authenticate(url))
                with self._progress.listening():
                    async with (
                        open_session(str(url), headers=sent, tls=tls) as session,
                        # Some servers label an archive as gzip-encoded, and its digest is that of the encoded bytes.
                        session.get(url, allow_redirects=False, auto_decompress=_accepts_gzip(sent)) as response,
                    ):
                        if response.status not in _REDIRECTS:
                            yield response
                            return
                        url = self.checked(url, response.headers.get("Location", ""), "a redirect")
        except aiohttp.ClientError as error:
            raise SourceUnavailable(f"{url.origin()} cannot be read: {describe_error(error)}") from None
        except UnicodeError:
            raise SourceUnavailable(f"{url.origin()} cannot be read: its host name is not valid") from None
        raise SourceUnavailable(f"{first.origin()} redirects more than {MAX_REDIRECTS} times")

    def require_ok(self, response: aiohttp.ClientResponse, what: str) -> None:
        if response.status == HTTPStatus.OK:
            return
        note = ""
        if response.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            note = f": {self._explain_refusal(response)}"
        raise SourceUnavailable(f"{response.url.origin()} answered HTTP {response.status} for {what}{note}")

    async def chunks(self, response: aiohttp.ClientResponse, what: str, max_bytes: int) -> AsyncIterator[bytes]:
        """Yield the body of a successful reply. Raises InvalidSourceData as soon as it is known to pass `max_bytes`."""
        self.require_ok(response, what)
        too_large = InvalidSourceData(f"{what} at {response.url.origin()} is over {max_bytes >> 20} MB")
        if (response.content_length or 0) > max_bytes:
            raise too_large
        size = 0
        async for chunk in response.content.iter_any():
            self._progress.received_data()
            size += len(chunk)
            if size > max_bytes:
                raise too_large
            yield chunk

    async def body(self, response: aiohttp.ClientResponse, what: str, max_bytes: int) -> bytes:
        return b"".join([chunk async for chunk in self.chunks(response, what, max_bytes)])

    def _may_authenticate(self, url: URL) -> bool:
        return self.repository.passes_credentials or _origin(url) in self._own_origins

    def _explain_refusal(self, response: aiohttp.ClientResponse) -> str:
        repository = self.repository
        if not (repository.secret.password or repository.secret.tls_client_cert_data):
            unread = repository.secrets_error
            return f"Argo CD's Secrets could not be read: {unread}" if unread else "no Secret has credentials for it"
        if not self._may_authenticate(response.url):
            return "credentials go to another host only with `passCredentials`"
        return "check the credentials in its Secret"

    async def _tls(self, url: URL, *, with_certificate: bool) -> ssl.SSLContext | None:
        """Trust the CA that is set for the host. A host with none may use the repository's CA, or the system's."""
        if url.scheme != "https":
            return None
        secret, by_host = self.repository.secret, dict(self.repository.authorities)
        own_authorities = by_host.get(url.host or "")
        certificate = secret.tls_client_cert_data if with_certificate else ""
        try:
            return await asyncio.to_thread(
                client_context,
                own_authorities or by_host.get(self.base.host or "") or None,
                adds_to_system=not own_authorities,
                key_pair=certificate and f"{certificate}\n{secret.tls_client_cert_key}",
                is_insecure=secret.insecure and any(url.host == host for _, host, _ in self._own_origins),
            )
        except InvalidPem as error:
            raise SourceUnavailable(f"{url.origin()} cannot be read: {error}") from None


def _accepts_gzip(headers: dict[str, str]) -> bool:
    return headers.get("Accept-Encoding") != "identity"


def _origin(url: URL) -> tuple[str, str, int | None]:
    return url.scheme, (url.host or "").lower(), url.port


def _base_url(repository: ChartRepository) -> URL:
    """Return the repository's URL as HTTP reaches it, with a final slash."""
    try:
        url = URL(f"{repository.url}/")
    except ValueError:
        raise InvalidSourceData(f"{repository.url} has no valid host and port") from None
    if not repository.is_registry:
        return url
    url = url.with_scheme("http" if repository.secret.insecure_oci_force_http else "https")
    return url.with_host("registry-1.docker.io") if url.host == "docker.io" else url
