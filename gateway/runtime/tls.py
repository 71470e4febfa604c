"""The TLS set-up of every outbound client. It trusts what Go's client trusts, so what suits kubectl suits the gateway.

Python's own defaults differ from Go's, and from one release to the next.
"""

import os
import re
import ssl
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from gateway.runtime.private_files import private_file

_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----", re.ASCII)
_HASHED_NAME = re.compile(r"[0-9a-f]{8}\.\d+")


class InvalidPem(ValueError):
    """A certificate or a key cannot be used. The message says which, and quotes nothing of it."""


def client_context(
    authorities: str | None = None, *, adds_to_system: bool = False, key_pair: str = "", is_insecure: bool = False
) -> ssl.SSLContext:
    """Return a context that trusts the PEM in `authorities` or, with None, the system's CAs. Raises InvalidPem.

    `key_pair` is a client certificate followed by its key. Contexts are slow to build and so are shared: change none.
    """
    system = None
    if authorities is None or adds_to_system:
        paths = ssl.get_default_verify_paths()
        system = (paths.cafile, os.environ.get("SSL_CERT_DIR") or paths.openssl_capath)
    return _build_context(authorities, system, key_pair, is_insecure)


@lru_cache(maxsize=64)
def _build_context(
    authorities: str | None, system: tuple[str | None, str] | None, key_pair: str, is_insecure: bool
) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.set_alpn_protocols(["http/1.1"])
    # Any trusted certificate may end a chain, such as an intermediate CA or the server's own. VERIFY_X509_STRICT, which
    # is the default since Python 3.13, stays off: many private CAs lack extensions that Go never asks for.
    context.verify_flags = ssl.VERIFY_X509_TRUSTED_FIRST | ssl.VERIFY_X509_PARTIAL_CHAIN
    context.hostname_checks_common_name = False
    if is_insecure:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    elif system:
        _trust_system(context, *system)
    if authorities is not None and not _trust(context, authorities):
        raise InvalidPem("the CA is not a certificate in PEM form")
    if key_pair:
        _present(context, key_pair)
    return context


def _trust(context: ssl.SSLContext, pem: str) -> int:
    """Trust each certificate in the text, and return their number. As in Go, whatever else it holds is passed over."""
    count = 0
    for certificate in _CERTIFICATE.findall(pem):
        with suppress(ssl.SSLError):
            context.load_verify_locations(cadata=certificate)
            count += 1
    return count


def _trust_system(context: ssl.SSLContext, bundle: str | None, folders: str) -> None:
    """Trust the system's CAs. Go reads every file in their folders, but OpenSSL only those named by a hash."""
    context.set_default_verify_paths()
    files = [file for folder in folders.split(os.pathsep) if folder for file in _list_folder(Path(folder))]
    hashed = {os.path.realpath(file) for file in files if _HASHED_NAME.fullmatch(file.name)}
    unread = {os.path.realpath(file) for file in files} - hashed - {os.path.realpath(bundle or "")}
    for file in map(Path, unread):
        with suppress(OSError):
            if file.is_file():
                _trust(context, file.read_text("latin-1"))


def _list_folder(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except OSError:
        return []


def _present(context: ssl.SSLContext, key_pair: str) -> None:
    try:
        with private_file(key_pair) as path:
            context.load_cert_chain(path, password="")  # with no password, OpenSSL would ask for one on the terminal
    except (ssl.SSLError, UnicodeError):
        raise InvalidPem("the client certificate and its key are not an unencrypted pair in PEM form") from None
