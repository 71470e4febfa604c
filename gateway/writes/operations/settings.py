"""The switches in Argo CD's ConfigMaps that bear on operations."""

from collections.abc import Mapping
from typing import Any

import msgspec

from gateway.errors import InvalidSourceData, SourceUnavailable
from gateway.formats.selectors import read_selector
from gateway.formats.yaml import read_documents
from gateway.model.installation import Installation
from gateway.model.metadata import WireStruct

_BOOLEANS = {
    spelling: value
    for value, words in ((True, "1 t true"), (False, "0 f false"))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
}


class _GlobalProject(WireStruct):
    project_name: str = ""
    label_selector: dict[str, Any] | None = None


def needs_override_for_revision(installation: Installation) -> bool:
    return _switch(installation, "application.sync.requireOverridePrivilegeForRevisionSync")


def rollback_action(installation: Installation) -> str:
    return "rollback" if _switch(installation, "server.rbac.rollback.enforce.enable") else "sync"


def allows_replace(installation: Installation) -> bool:
    return installation.parameters.get("server.sync.replace.allowed", "").lower() != "false"


def global_projects(installation: Installation, labels: Mapping[str, str]) -> list[str]:
    """The names of the projects that a project with these labels inherits from."""
    documents = read_documents(_settings(installation).get("globalProjects", ""), "argocd-cm's globalProjects")
    try:
        rules = msgspec.convert(documents[0].value if documents else [], list[_GlobalProject])
        return [rule.project_name for rule in rules if read_selector(rule.label_selector).matches(labels)]
    except (ValueError, AttributeError, TypeError) as error:
        raise InvalidSourceData(f"argocd-cm's globalProjects is malformed: {error}") from None


def _settings(installation: Installation) -> Mapping[str, str]:
    if installation.settings_error:
        raise SourceUnavailable(f"Argo CD's settings, which may forbid it, are unknown: {installation.settings_error}")
    return installation.settings


def _switch(installation: Installation, key: str) -> bool:
    value = _settings(installation).get(key) or "false"
    if value not in _BOOLEANS:
        raise InvalidSourceData(f"argocd-cm's {key} is neither true nor false")
    return _BOOLEANS[value]
