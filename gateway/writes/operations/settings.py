"""Reads the switches in Argo CD's ConfigMaps that bear on operations."""

from collections.abc import Mapping

from gateway.errors import InvalidSourceData, SourceUnavailable
from gateway.model.global_projects import read_global_projects
from gateway.model.installation import Installation

_BOOLEANS = {
    spelling: value
    for value, words in ((True, "1 t true"), (False, "0 f false"))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
}


def needs_override_for_revision(installation: Installation) -> bool:
    return _switch(installation, "application.sync.requireOverridePrivilegeForRevisionSync")


def rollback_action(installation: Installation) -> str:
    return "rollback" if _switch(installation, "server.rbac.rollback.enforce.enable") else "sync"


def allows_replace(installation: Installation) -> bool:
    return installation.parameters.get("server.sync.replace.allowed", "").lower() != "false"


def global_projects(installation: Installation, project: str, labels: Mapping[str, str]) -> list[str]:
    """List the projects that this one inherits from. A malformed setting is refused: it may have meant to block."""
    setting = read_global_projects(_settings(installation).get("globalProjects", ""))
    if setting.error:
        raise InvalidSourceData(setting.error)
    return setting.names_for(project, labels)


def _settings(installation: Installation) -> Mapping[str, str]:
    if installation.settings_error:
        raise SourceUnavailable(f"Argo CD's settings, which may forbid it, are unknown: {installation.settings_error}")
    return installation.settings


def _switch(installation: Installation, key: str) -> bool:
    value = _settings(installation).get(key) or "false"
    if value not in _BOOLEANS:
        raise InvalidSourceData(f"argocd-cm's {key} is neither true nor false")
    return _BOOLEANS[value]
