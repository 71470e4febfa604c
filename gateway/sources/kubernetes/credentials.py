"""How to reach one API server and who to be there, loaded by kubernetes-asyncio and kept current."""

import asyncio
import functools
import importlib
import importlib.util
import logging
import math
import ssl
import sys
import time
import urllib.request
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

from yarl import URL

from gateway.errors import SourceUnavailable
from gateway.formats.urls import without_credentials
from gateway.sources.kubernetes import kubeconfig
from gateway.sources.kubernetes.kubeconfig import ClusterChoice, Kubeconfig, KubeContext

log = logging.getLogger(__name__)

REREAD_SECONDS = 60.0  # as client-go rereads a token file
PLUGIN_RERUN_SECONDS = 600.0  # when the plugin names no expiry
PLUGIN_TIMEOUT_SECONDS = 60.0
PAUSE_SECONDS = 2.0  # between loads after a fault, however many requests fail
_LIBRARY = "kubernetes_asyncio"


@dataclass(frozen=True, repr=False)
class ClusterCredentials:
    server: str
    server_name: str | None
    proxy: str | None
    own_headers: tuple[tuple[str, str], ...]
    own_tls: ssl.SSLContext
    anonymous_tls: ssl.SSLContext  # the same trust, with no client certificate
    lifetime: float = field(compare=False)


class Credentials:
    def __init__(self, choice: ClusterChoice) -> None:
        self._choice = choice
        self._access: ClusterCredentials | None = None
        self._failure = ""
        self._due = self._next_renewal = -math.inf
        self._loading: asyncio.Task[None] | None = None

    async def current(self) -> ClusterCredentials:
        """Raises SourceUnavailable if none could ever be loaded. Routine reloads happen in the background."""
        if time.monotonic() >= self._due:
            self._start_loading()
        if self._access is None and self._loading:
            await asyncio.shield(self._loading)
        if self._access is None:
            raise SourceUnavailable(self._failure)
        return self._access

    async def renewed(self, refused: ClusterCredentials) -> ClusterCredentials | None:
        """Other credentials than those that the server refused, if there are any."""
        if self._access == refused and time.monotonic() >= self._next_renewal:
            self._next_renewal = time.monotonic() + PAUSE_SECONDS
            self._start_loading()
        if self._loading:
            await asyncio.shield(self._loading)
        if self._failure:
            raise SourceUnavailable(self._failure)
        return None if self._access == refused else self._access

    async def close(self) -> None:
        if loading := self._loading:
            loading.cancel()
            await asyncio.wait([loading])

    def _start_loading(self) -> None:
        self._loading = self._loading or asyncio.create_task(self._load())

    async def _load(self) -> None:
        try:
            async with asyncio.timeout(PLUGIN_TIMEOUT_SECONDS):
                self._access = await _load_access(self._choice)
            self._failure, self._due = "", time.monotonic() + self._access.lifetime
        except Exception as error:  # the library lets out whatever a plugin or a file causes
            cause = "no answer from the exec plugin" if isinstance(error, TimeoutError) else str(error)
            cause = " ".join(without_credentials(cause).split())[:400] or type(error).__name__
            failure = f"Plane {self._choice.name}: loading credentials: {cause}"
            if failure != self._failure:
                log.warning("%s", failure)
            self._failure, self._due = failure, time.monotonic() + PAUSE_SECONDS
        finally:
            self._loading = None


@functools.cache
def _config_library() -> Any:
    """kubernetes_asyncio.config alone. Its package would import every generated API class, and none is used."""
    spec = importlib.util.find_spec(_LIBRARY)
    if _LIBRARY in sys.modules or spec is None:
        return importlib.import_module(f"{_LIBRARY}.config")
    client = ModuleType(f"{_LIBRARY}.client")
    vars(client).update(ApiClient=SimpleNamespace, Configuration=SimpleNamespace)
    sys.modules.update({_LIBRARY: importlib.util.module_from_spec(spec), client.__name__: client})
    try:
        return importlib.import_module(f"{_LIBRARY}.config")
    finally:  # whoever imports the package later gets all of it
        for name in [name for name in sys.modules if name.partition(".")[0] == _LIBRARY]:
            del sys.modules[name]


async def _load_access(choice: ClusterChoice) -> ClusterCredentials:
    library = _config_library()
    loaded: Any = SimpleNamespace(
        api_key={}, ssl_ca_cert=None, cert_file=None, key_file=None, verify_ssl=True, tls_server_name=None, proxy=None
    )
    lifetime, headers = REREAD_SECONDS, []
    if choice.kubeconfig is None and choice.context is None:
        account = kubeconfig.SERVICE_ACCOUNT
        library.load_incluster_config(
            loaded, try_refresh_token=False, token_filename=account / "token", cert_filename=account / "ca.crt"
        )
    else:
        context = Kubeconfig(choice.kubeconfig).context(choice.context)
        loader = library.kube_config.KubeConfigLoader(_single(context))
        await loader.load_and_set(loaded)
        headers = _impersonation(context.user)
        if expiry := getattr(loader, "exec_plugin_expiry", None):
            lifetime = max((expiry.timestamp() - time.time()) * 0.8, PAUSE_SECONDS)
        elif "exec" in context.user:
            lifetime = PLUGIN_RERUN_SECONDS
    if authorization := loaded.api_key.get("BearerToken"):
        headers.append(("Authorization", authorization.strip()))
    server = loaded.host if "://" in loaded.host else f"https://{loaded.host}"
    trust = Path(loaded.ssl_ca_cert).read_bytes() if loaded.ssl_ca_cert else None
    own_tls = anonymous_tls = _tls(trust, loaded.verify_ssl)
    if loaded.cert_file:
        own_tls = _tls(trust, loaded.verify_ssl, loaded.cert_file, loaded.key_file, Path(loaded.cert_file).read_bytes())
    proxy = loaded.proxy or _proxy_from_environment(URL(server))
    return ClusterCredentials(server, loaded.tls_server_name, proxy, tuple(headers), own_tls, anonymous_tls, lifetime)


def _single(context: KubeContext) -> dict[str, Any]:
    return {
        "current-context": "chosen",
        "contexts": [{"name": "chosen", "context": {"cluster": "chosen", "user": "chosen"}}],
        "clusters": [{"name": "chosen", "cluster": context.cluster}],
        "users": [{"name": "chosen", "user": context.user}],
    }


def _impersonation(user: dict[str, Any]) -> list[tuple[str, str]]:
    """The library ignores `as`, which would run the gateway with more rights than the kubeconfig means to give."""
    named = [("User", user.get("as")), ("Uid", user.get("as-uid"))]
    named += [("Group", group) for group in user.get("as-groups", ())]
    for key, values in user.get("as-user-extra", {}).items():
        named += [(f"Extra-{key.replace('%', '%25').replace('/', '%2F')}", value) for value in values]
    return [(f"Impersonate-{name}", str(value)) for name, value in named if value]


def _proxy_from_environment(server: URL) -> str | None:
    host = server.host or ""
    if host in ("localhost", "::1") or host.startswith("127.") or urllib.request.proxy_bypass(host):
        return None
    return urllib.request.getproxies().get(server.scheme)


@functools.lru_cache(maxsize=64)
def _tls(
    trust: bytes | None, verify: bool, certificate: str | None = None, key: str | None = None, content: bytes = b""
) -> ssl.SSLContext:
    """Cached by `content`, since connections are pooled by context: only a real rotation drops them."""
    context = ssl.create_default_context(cadata=trust.decode("ascii", "ignore") if trust else None)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # many clusters' authorities lack extensions that Go never asks for
    if not verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if certificate:
        context.load_cert_chain(certificate, key, password="")  # never prompt
    return context
