"""Loads the gateway's credentials for one API server through kubernetes-asyncio, and keeps them current."""

import asyncio
import copy
import logging
import math
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import aiohttp

from gateway.errors import SourceUnavailable
from gateway.formats.urls import without_credentials
from gateway.runtime.proxies import proxy_for
from gateway.runtime.single_flight import SingleFlight
from gateway.sources.kubernetes import kubeconfig
from gateway.sources.kubernetes.api_client import Header, open_api_client, send
from gateway.sources.kubernetes.connection import Request
from gateway.sources.kubernetes.kubeconfig import ClusterChoice, Kubeconfig
from gateway.sources.kubernetes.library import ApiClient, Configuration, KubeConfigLoader, load_incluster_config
from gateway.sources.kubernetes.users import impersonation_headers, resolve_user

log = logging.getLogger(__name__)

REREAD_SECONDS = 60.0  # client-go rereads a token file this often
PLUGIN_RERUN_SECONDS = 600.0  # for an exec plugin that names no expiry
PLUGIN_TIMEOUT_SECONDS = 60.0
PAUSE_SECONDS = 2.0  # between loads after an error, however many requests fail
CLOSE_DELAY_SECONDS = 300.0  # lets the requests on a replaced ApiClient finish


@dataclass(frozen=True, repr=False)
class ClusterCredentials:
    """The result of one load. Two are equal when the server would see no difference between them."""

    own_api: ApiClient
    caller_api: ApiClient  # trusts the same server, but has no client certificate and impersonates nobody
    authorization: str | None
    connection_settings: tuple[object, ...] = field(compare=False)  # all that the two ApiClients were built from

    @property
    def is_https(self) -> bool:
        return str(self.own_api.configuration.host).startswith("https://")

    async def send(self, request: Request) -> aiohttp.ClientResponse:
        """Send a request as the gateway or, if it carries a caller's token, as that caller alone."""
        if request.caller_token is None:
            return await send(self.own_api, request, self.authorization)
        return await send(self.caller_api, request, f"Bearer {request.caller_token}")


class Credentials:
    """Reloads credentials before they expire, and after the server has refused them."""

    def __init__(self, choice: ClusterChoice) -> None:
        self._choice = choice
        self._current: ClusterCredentials | None = None
        self._error = ""
        self._reload_at = -math.inf
        self._next_renewal_at = -math.inf
        self._loads = SingleFlight[None, None]()
        self._close_at: dict[ApiClient, float] = {}  # every ApiClient that is open

    async def current(self) -> ClusterCredentials:
        """Return the last credentials that loaded, or raise SourceUnavailable. Reloads run in the background."""
        if time.monotonic() >= self._reload_at:
            self._loads.start(None, self._reload)
        if self._current is None:
            await self._wait_for_load()
        if self._current is None:
            raise SourceUnavailable(self._error)
        return self._current

    async def renewed(self, refused: ClusterCredentials) -> ClusterCredentials | None:
        """Return other credentials than those that the server refused, if there are any."""
        if self._current == refused and time.monotonic() >= self._next_renewal_at:
            self._next_renewal_at = time.monotonic() + PAUSE_SECONDS
            self._loads.start(None, self._reload)
        await self._wait_for_load()
        if self._error:
            raise SourceUnavailable(self._error)
        return None if self._current == refused else self._current

    async def close(self) -> None:
        await self._loads.close()
        await self._close_clients(due_by=math.inf)
        self._current, self._reload_at = None, -math.inf

    async def _wait_for_load(self) -> None:
        if self._loads.in_flight:
            await self._loads.run(None, self._reload)

    async def _close_clients(self, due_by: float) -> None:
        for api, close_at in list(self._close_at.items()):
            if close_at <= due_by:
                await api.close()
                del self._close_at[api]

    async def _reload(self) -> None:
        await self._close_clients(due_by=time.monotonic())
        try:
            async with asyncio.timeout(PLUGIN_TIMEOUT_SECONDS):
                loaded = await _load(self._choice)
            self._current = self._connect(loaded)
        except Exception as error:  # the library lets out whatever a plugin or a file causes
            cause = "no answer from the exec plugin" if isinstance(error, TimeoutError) else str(error)
            cause = " ".join(without_credentials(cause).split())[:400] or type(error).__name__
            message = f"Plane {self._choice.name}: loading credentials: {cause}"
            if message != self._error:
                log.warning("%s", message)
            self._error = message
            self._reload_at = time.monotonic() + PAUSE_SECONDS
        else:
            self._error = ""
            self._reload_at = time.monotonic() + loaded.lifetime

    def _connect(self, loaded: "_Loaded") -> ClusterCredentials:
        """Open new ApiClients only if more than the token has changed, so that a routine reload keeps connections."""
        own, previous = loaded.configuration, self._current
        authorization = own.api_key.get("BearerToken", "").strip()
        files = [Path(path).read_bytes() if path else b"" for path in (own.ssl_ca_cert, own.cert_file, own.key_file)]
        if b"ENCRYPTED" in files[-1]:  # OpenSSL would stop the whole process to ask for the passphrase
            raise ValueError("the client key is encrypted")
        settings = (own.host, own.tls_server_name, own.verify_ssl, own.proxy, loaded.impersonation, files)
        if previous and previous.connection_settings == settings:
            return ClusterCredentials(previous.own_api, previous.caller_api, authorization, settings)

        anonymous = copy.copy(own)
        anonymous.cert_file, anonymous.key_file, anonymous.api_key = None, None, {}
        own_api = open_api_client(own, loaded.impersonation)
        caller_api = open_api_client(anonymous)
        self._close_at |= dict.fromkeys((own_api, caller_api), math.inf)
        if previous:
            replaced = (previous.own_api, previous.caller_api)
            self._close_at |= dict.fromkeys(replaced, time.monotonic() + CLOSE_DELAY_SECONDS)
        return ClusterCredentials(own_api, caller_api, authorization, settings)


@dataclass(repr=False)
class _Loaded:
    configuration: Configuration
    lifetime: float
    impersonation: list[Header]


async def _load(choice: ClusterChoice) -> _Loaded:
    configuration = Configuration()
    loaded = _Loaded(configuration, REREAD_SECONDS, [])
    if choice.kubeconfig is None and choice.context is None:
        account = kubeconfig.SERVICE_ACCOUNT
        load_incluster_config(
            configuration, try_refresh_token=False, token_filename=account / "token", cert_filename=account / "ca.crt"
        )
    else:
        context = Kubeconfig(choice.kubeconfig).context(choice.context)
        user = await resolve_user(context.user)
        await KubeConfigLoader(_as_kubeconfig(context.cluster, user.block)).load_and_set(configuration)
        loaded.impersonation = impersonation_headers(context.user)
        if user.expires_at:
            loaded.lifetime = max((user.expires_at.timestamp() - time.time()) * 0.8, PAUSE_SECONDS)
        elif "exec" in context.user:
            loaded.lifetime = PLUGIN_RERUN_SECONDS
    server = str(configuration.host)
    configuration.host = server = server if "://" in server else f"https://{server}"
    configuration.proxy = configuration.proxy or proxy_for(server)
    return loaded


def _as_kubeconfig(cluster: dict[str, Any], user: dict[str, Any]) -> dict[str, Any]:
    return {
        "current-context": "chosen",
        "contexts": [{"name": "chosen", "context": {"cluster": "chosen", "user": "chosen"}}],
        "clusters": [{"name": "chosen", "cluster": cluster}],
        "users": [{"name": "chosen", "user": user}],
    }
