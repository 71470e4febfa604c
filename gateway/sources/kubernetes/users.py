"""Resolves a kubeconfig's `user` block as kubectl does, where kubernetes-asyncio would do otherwise."""

import base64
import contextlib
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from gateway.sources.kubernetes.api_client import Header
from gateway.sources.kubernetes.library import ConfigNode, ExecProvider


class ResolvedUser(NamedTuple):
    block: dict[str, Any]  # has a plugin's credentials in place of the plugin
    expires_at: datetime | None = None


async def resolve_user(user: dict[str, Any]) -> ResolvedUser:
    if "exec" in user and not _has_own_credentials(user):
        return await _run_plugin(user)
    user = {key: value for key, value in user.items() if key != "exec"}
    if "token" in user and "tokenFile" in user:
        # The file wins, since it is the one that gets rotated. The token serves while the file is missing or empty.
        with contextlib.suppress(OSError):
            user = user | {"token": Path(user["tokenFile"]).read_text().strip() or user["token"]}
    return ResolvedUser(user)


def _has_own_credentials(user: dict[str, Any]) -> bool:
    """Tell whether the block holds a token, a user name or a certificate. kubectl then does not run its plugin."""
    has_certificate = user.get("client-certificate") or user.get("client-certificate-data")
    has_key = user.get("client-key") or user.get("client-key-data")
    return bool(user.get("token") or user.get("tokenFile") or user.get("username") or (has_certificate and has_key))


async def _run_plugin(user: dict[str, Any]) -> ResolvedUser:
    """Run an exec plugin. The library's loader fails on the null fields that plugins write for "not set"."""
    status = await ExecProvider(ConfigNode("exec", user["exec"])).run() or {}
    block = {key: value for key, value in user.items() if key.startswith("client-")}
    has_certificate = status.get("clientCertificateData") and status.get("clientKeyData")
    if has_certificate:
        block["client-certificate-data"] = base64.b64encode(status["clientCertificateData"].encode())
        block["client-key-data"] = base64.b64encode(status["clientKeyData"].encode())
    if status.get("token"):
        block["token"] = status["token"]
    elif not has_certificate:
        raise ValueError("the exec plugin gave neither a token nor a certificate with its key")
    expiry = status.get("expirationTimestamp")
    return ResolvedUser(block, datetime.fromisoformat(expiry) if expiry else None)


def impersonation_headers(user: dict[str, Any]) -> list[Header]:
    """Turn `as` and its relatives into headers. The library ignores them, which would grant more than is meant."""
    named = [("User", user.get("as")), ("Uid", user.get("as-uid"))]
    named += [("Group", group) for group in user.get("as-groups", ())]
    for key, values in user.get("as-user-extra", {}).items():
        named += [(f"Extra-{key.replace('%', '%25').replace('/', '%2F')}", value) for value in values]
    return [(f"Impersonate-{name}", str(value)) for name, value in named if value]
