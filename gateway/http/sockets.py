"""The listening socket."""

import errno
import ipaddress
import resource
import socket
from contextlib import suppress

from gateway.errors import StartupError


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def listen(host: str, port: int, *, callers_chosen: bool) -> socket.socket:
    if not (callers_chosen or is_loopback(host)):
        raise StartupError(
            f"--host {host} is open to others: choose who may call, "
            "with --oidc-issuer and --oidc-audience, --kubernetes-auth or --no-auth"
        )
    try:
        family = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0][0]
        listener = socket.create_server((host, port), family=family, backlog=2048)
        # Accepted sockets inherit it. Without it a reply's body waits 40 ms for the peer to acknowledge its head.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return listener
    except UnicodeError:
        raise StartupError(f"--host {host!r} is neither a host name nor an address") from None
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise StartupError(
                f"port {port} on {host} is in use: stop what holds it, or choose another --port"
            ) from None
        raise StartupError(f"cannot listen on {host} port {port} ({error.strerror}): check --host and --port") from None


def allow_open_files(wanted: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # macOS caps it below what it reports
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted if hard < 0 else min(wanted, hard)), hard))
