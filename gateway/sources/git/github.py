"""Gets installation tokens for GitHub Apps, and caches each until shortly before it expires."""

import asyncio
import ssl
import time
from urllib.parse import quote, urlsplit

import aiohttp
import msgspec
from cachetools import TLRUCache

from gateway.errors import GatewayError, SourceUnavailable
from gateway.formats.times import parse_time
from gateway.model.installation import RepoSecret
from gateway.runtime.cache import BatchCache
from gateway.runtime.http_client import ReplyTooLarge, open_session, read_body
from gateway.runtime.metrics import count_call
from gateway.runtime.tls import InvalidPem, client_context
from gateway.sources.git.remotes import RemoteCredentials

_RENEW_EARLY_SECONDS = 300
_MAX_REPLY_BYTES = 1 << 20


class _App(msgspec.Struct, frozen=True):
    api: str
    secret: RepoSecret
    authorities: str
    repository: str  # owner/name, if the installation has to be looked up


class _Token(msgspec.Struct):
    token: str
    expires_at: str


class _Installation(msgspec.Struct):
    id: int


def uses_app(secret: RepoSecret) -> bool:
    return bool(
        secret.github_app_private_key and not (secret.password or secret.bearer_token or secret.ssh_private_key)
    )


def _app(credentials: RemoteCredentials) -> _App:
    secret, host = credentials.secret, credentials.address.host
    api = secret.github_app_enterprise_base_url.strip().rstrip("/") or "https://api.github.com"
    try:
        api_host = urlsplit(api).hostname
    except ValueError:
        api_host = None
    # Any other API host could receive this host's credentials, and has not passed the allow-list.
    if api_host not in (host, f"api.{host}"):
        raise SourceUnavailable(f"the GitHub App's API is not on {host} or api.{host}: set githubAppEnterpriseBaseUrl")
    is_named = secret.github_app_installation_id.strip() not in ("", "0")
    repository = "" if is_named else credentials.address.path.rstrip("/").removesuffix(".git")
    return _App(api, secret, credentials.authorities if api_host == host else credentials.api_authorities, repository)


def _renewal_time(_: _App, token: _Token | GatewayError, now: float) -> float:
    return parse_time(token.expires_at).timestamp() - _RENEW_EARLY_SECONDS if isinstance(token, _Token) else now


def _prepare(app: _App) -> tuple[str, ssl.SSLContext]:
    """Sign the App's JWT and build its TLS context. Both are slow, so call this in a thread."""
    import jwt  # Its cryptography library takes 9 MB, which a gateway without tokens does not need.

    secret, now = app.secret, int(time.time())
    claims = {"iss": secret.github_app_id.strip(), "iat": now - 60, "exp": now + 540}  # GitHub allows ten minutes
    try:
        assertion = jwt.encode(claims, secret.github_app_private_key, "RS256")
    except (jwt.PyJWTError, ValueError, TypeError, AttributeError):
        raise SourceUnavailable("githubAppPrivateKey is not an RSA private key in PEM form") from None
    key_pair = secret.tls_client_cert_data and f"{secret.tls_client_cert_data}\n{secret.tls_client_cert_key}"
    try:
        return assertion, client_context(app.authorities or None, key_pair=key_pair, is_insecure=secret.insecure)
    except InvalidPem as error:
        raise SourceUnavailable(f"asking GitHub for the App's token failed: {error}") from None


class AppTokens:
    def __init__(self, timeout_seconds: float) -> None:
        self._timeout = timeout_seconds
        self._tokens: BatchCache[_App, _Token] = BatchCache(self._mint, TLRUCache(4096, _renewal_time, time.time))

    async def get(self, credentials: RemoteCredentials) -> str:
        """Return a valid token. Raises SourceUnavailable with the cause alone, for the caller to name the step."""
        return (await self._tokens.get(_app(credentials))).token

    def forget(self, credentials: RemoteCredentials) -> None:
        self._tokens.cache.pop(_app(credentials), None)

    async def _mint(self, apps: list[_App]) -> list[_Token]:
        (app,) = apps
        try:
            assertion, context = await asyncio.to_thread(_prepare, app)
            headers = {"Authorization": f"Bearer {assertion}", "Accept": "application/vnd.github+json"}
            async with open_session(app.api, headers=headers, tls=context, timeout_seconds=self._timeout) as session:
                installation = quote(app.secret.github_app_installation_id.strip(), safe="")
                if app.repository:
                    found = await _call(session, "GET", f"{app.api}/repos/{quote(app.repository)}/installation")
                    installation = str(msgspec.convert(found, _Installation).id)
                minted = await _call(session, "POST", f"{app.api}/app/installations/{installation}/access_tokens")
            token = msgspec.convert(minted, _Token)
            parse_time(token.expires_at)
        except (aiohttp.ClientError, OSError, ValueError, msgspec.MsgspecError, ReplyTooLarge) as error:
            # Only the error's class is shown, because its text can quote the request or the reply.
            raise SourceUnavailable(f"asking GitHub for the App's token failed: {type(error).__name__}") from None
        return [token]


async def _call(session: aiohttp.ClientSession, method: str, url: str) -> object:
    ok = False
    try:
        async with session.request(method, url, allow_redirects=False) as response:
            if response.status >= 300:
                raise SourceUnavailable(f"GitHub answered {response.status} when asked for the App's token")
            body = await read_body(response, _MAX_REPLY_BYTES)
        ok = True
        return msgspec.json.decode(body)
    finally:
        count_call("github", ok=ok)
