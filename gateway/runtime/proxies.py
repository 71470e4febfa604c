"""Chooses the proxy for a URL as Go programs do, so that an environment that suits kubectl suits the gateway."""

import contextlib
import os
import re
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from yarl import URL

_HOST_AND_PORT = re.compile(r"\[?(?P<host>(?<=\[).*(?=\])|[^:]*)\]?:(?P<port>\d*)")


def proxy_for(url: str) -> str | None:
    """Return the proxy that HTTPS_PROXY or HTTP_PROXY names, unless the host is loopback or matches NO_PROXY."""
    target = URL(url)
    proxy = _variable(f"{target.scheme}_proxy")
    if not proxy:
        return None
    host = target.raw_host or ""
    address = _parse_address(host)
    if host == "localhost" or (address and address.is_loopback):
        return None
    entries = [entry.strip() for entry in _variable("no_proxy").lower().split(",")]
    if any(_matches(entry, address or host, target.port) for entry in entries):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _variable(name: str) -> str:
    return os.environ.get(name.upper()) or os.environ.get(name, "")


def _parse_address(host: str) -> IPv4Address | IPv6Address | None:
    with contextlib.suppress(ValueError):
        return ip_address(host)
    return None


def _matches(entry: str, host: str | IPv4Address | IPv6Address, port: int | None) -> bool:
    """Say whether one entry of NO_PROXY covers a host. A malformed entry covers nothing."""
    if entry == "*":
        return True
    if with_port := _HOST_AND_PORT.fullmatch(entry):
        if with_port["port"] not in ("", str(port)):
            return False
        entry = with_port["host"]
    try:
        if not isinstance(host, str):
            return host in ip_network(entry, strict=False)
        domain = entry.removeprefix("*.").removeprefix(".").encode("idna").decode()
    except ValueError:
        return False
    is_for_subdomains_only = entry.startswith((".", "*."))
    return bool(domain) and (host.endswith(f".{domain}") or (host == domain and not is_for_subdomains_only))
