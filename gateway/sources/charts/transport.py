"""Makes the HTTP requests for one chart repository. It follows redirects itself, so that each hop is checked."""

import asyncio
import base64
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import lru_cache
from http import HTTPStatus

import aiohttp
from yarl import URL

from gateway.errors import Forbidden, InvalidSourceData, SourceUnavailable
from gateway.runtime.http_client import describe_error, open_session
from gateway.sources.charts.repositories import ChartRepository
from gateway.sources.git.addresses import AllowList, parse_address
from gateway.sources.git.progress import Progress
from gateway.sources.git.transport import private_file

MAX_REDIRECTS = 10
_REDIRECTS = (301, 302, 303, 307, 308)


class Transport:
    """Serves one step, such as reading an index. Messages name hosts and statuses, and quote nothing of a reply."""

    def __init__(self, repository: ChartRepository, allow_list: AllowList, progress: Progress) -> None:
        self.repository, self._allow_list, self._progress = repository, allow_list, progress
        self.base = _base_url(repository)

    def password_for(self, url: URL) -> str | None:
        """Return the Authorization header for a URL that the repository named, if its credentials may go there."""
        secret = self.repository.secret
        if not (secret.username or secret.password) or not self._may_authenticate(url):
            return None
        return "Basic " + base64.b64encode(f"{secret.username}:{secret.password}".encode()).decode()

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
        return self.repository.passes_credentials or _origin(url) == _origin(self.base)

    def _explain_refusal(self, response: aiohttp.ClientResponse) -> str:
        repository = self.repository
        if not (repository.secret.password or repository.secret.tls_client_cert_data):
            unread = repository.secrets_error
            return f"Argo CD's Secrets could not be read: {unread}" if unread else "no Secret has credentials for it"
        if not self._may_authenticate(response.url):
            return "credentials go to another host only with `passCredentials`"
        return "check the credentials in its Secret"

    async def _tls(self, url: URL, *, with_certificate: bool) -> ssl.SSLContext | bool:
        secret = self.repository.secret
        authorities = dict(self.repository.authorities).get(url.host or "", "")
        is_insecure = secret.insecure and url.host == self.base.host
        certificate = secret.tls_client_cert_data if with_certificate else ""
        if url.scheme != "https" or not (authorities or is_insecure or certificate):
            return True
        key_pair = certificate and f"{certificate}\n{secret.tls_client_cert_key}"
        try:
            return await asyncio.to_thread(_tls_context, authorities, key_pair, is_insecure)
        except (OSError, ValueError, TypeError):
            raise SourceUnavailable(f"the CA or client certificate for {url.origin()} is not valid PEM") from None


@lru_cache(maxsize=32)
def _tls_context(authorities: str, key_pair: str, is_insecure: bool) -> ssl.SSLContext:
    context = ssl.create_default_context(cadata=authorities or None)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Go accepts the private CAs that this flag refuses.
    if is_insecure:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if key_pair:
        with private_file(key_pair) as path:
            context.load_cert_chain(path, password="")
    return context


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
