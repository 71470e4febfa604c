"""Reads a PostgreSQL URL, so that each of its parameters is either followed or refused before the gateway starts.

asyncpg sends a parameter that it does not know to the server as a setting, which then refuses every connection.
"""

import os
import re
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode, urlsplit

_TLS_FILES = ("sslcert", "sslkey", "sslrootcert", "sslcrl")
_DRIVER_PARAMETERS = {
    *("host", "port", "dbname", "database", "user", "password", "passfile", "service", "application_name"),
    *("sslmode", "sslpassword", "sslnegotiation", "ssl_min_protocol_version", "ssl_max_protocol_version", *_TLS_FILES),
    *("target_session_attrs", "krbsrvname", "gsslib"),
}
# Parameters of libpq that asyncpg lacks, with the values that allow what asyncpg does anyway.
_SATISFIED_VALUES = {
    "channel_binding": ("prefer", "disable"),
    "gssencmode": ("prefer", "disable"),
    "client_encoding": ("utf8", "utf-8", "auto"),
    "keepalives": ("0",),
    "load_balance_hosts": ("disable",),
    "sslcertmode": ("allow",),
    "sslcompression": ("0",),
    "sslsni": ("1",),
}
# The server's settings that may be named directly. Any other goes in `options`, as libpq requires.
_SERVER_SETTINGS = {
    "search_path",
    "role",
    "statement_timeout",
    "lock_timeout",
    "synchronous_commit",
    "timezone",
    "work_mem",
}
_OPTION = re.compile(r"\s*(?:-c\s*|--)([\w.-]+)=((?:\\.|[^\s\\])*)\s*")
_UNESCAPED = "not a valid URL; percent-encode any / ? # or @ in the password"


class PostgresUrl(NamedTuple):
    driver_url: str  # has only the parameters that asyncpg follows
    connect_seconds: int  # 0 if the URL gives none
    settings: dict[str, str]  # to apply in each transaction, since a pooler refuses or drops them at connection


def read_postgres_url(url: str) -> PostgresUrl:
    """Divide the URL's parameters between the driver and the server. Raise ValueError, which quotes no value."""
    parameters = _parameters(url)
    _check_tls_files(parameters)
    for_driver, seconds = {}, 0
    settings: dict[str, str] = {}
    for name, value in parameters.items():
        if name in _DRIVER_PARAMETERS:
            for_driver[name] = value
        elif name == "connect_timeout":
            seconds = _seconds(value)
        elif name == "options":
            settings |= _options(value)
        elif name.lower() in _SERVER_SETTINGS:
            settings[name] = value
        elif name not in _SATISFIED_VALUES:
            # After an unescaped & in a password, the name would be a part of that password.
            shown = "one of the URL's parameters" if "password" in parameters else f"the parameter {name}"
            raise ValueError(f"{shown} is not supported; remove it. A server's setting goes in options=-c%20NAME=VALUE")
        elif value.lower() not in _SATISFIED_VALUES[name]:
            raise ValueError(f"{name} can only be {' or '.join(_SATISFIED_VALUES[name])}; change it or remove it")
    address = url.partition("?")[0]
    return PostgresUrl(f"{address}?{urlencode(for_driver)}" if for_driver else address, seconds, settings)


def _parameters(url: str) -> dict[str, str]:
    try:
        parts = urlsplit(url)
    except ValueError:
        raise ValueError(_UNESCAPED) from None
    if "@" in parts.path + parts.query + parts.fragment or parts.netloc.count("@") > 1:
        raise ValueError(_UNESCAPED)
    if "," in parts.netloc.rpartition("@")[2]:
        raise ValueError("the URL names several hosts; give the one address that leads to the primary server")
    try:
        _ = parts.port
    except ValueError:
        raise ValueError(_UNESCAPED) from None
    try:
        return dict(parse_qsl(parts.query, strict_parsing=True))
    except ValueError:
        raise ValueError("after the ?, expected NAME=VALUE with & between, such as sslmode=verify-full") from None


def _check_tls_files(parameters: dict[str, str]) -> None:
    if parameters.get("sslmode") not in ("require", "verify-ca", "verify-full"):
        return
    for name in _TLS_FILES:
        if name in parameters and not os.access(parameters[name], os.R_OK):
            raise ValueError(f"{name}: expected the path of a file that the gateway can read")


def _seconds(text: str) -> int:
    try:
        return max(0, int(text))
    except ValueError:
        raise ValueError("connect_timeout: expected a whole number of seconds") from None


def _options(text: str) -> dict[str, str]:
    """Return the settings in libpq's `options`, where a backslash escapes the next character."""
    if _OPTION.sub("", text):
        raise ValueError("options: expected -c NAME=VALUE, with spaces between several")
    return {name.replace("-", "_"): re.sub(r"\\(.)", r"\1", value) for name, value in _OPTION.findall(text)}
