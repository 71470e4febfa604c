"""Reads argocd-cm's `globalProjects`, which lets projects inherit repositories and sync windows from others."""

import logging
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from gateway.errors import InvalidSourceData
from gateway.formats.selectors import Selector, read_selector
from gateway.formats.yaml import read_documents
from gateway.model.installation import Installation, Project
from gateway.model.metadata import WireStruct

log = logging.getLogger(__name__)


class _RawRule(WireStruct):
    project_name: str = ""
    label_selector: dict[str, Any] | None = None


class GlobalProjects(NamedTuple):
    """The rules that Argo CD follows. It ignores all from the first bad one, and `error` then says why."""

    rules: list[tuple[str, Selector]]
    error: str | None = None

    def names_for(self, project: str, labels: Mapping[str, str]) -> list[str]:
        """List the projects that this one inherits from. Argo CD stops at the first of them that does not exist."""
        return [name for name, selector in self.rules if name != project and selector.matches(labels)]


@lru_cache(maxsize=32)
def read_global_projects(setting: str) -> GlobalProjects:
    rules = []
    try:
        documents = read_documents(setting, "globalProjects")
        for rule in msgspec.convert(documents[0].value if documents else [], list[_RawRule]):
            rules.append((rule.project_name, read_selector(rule.label_selector)))
    except (InvalidSourceData, ValueError, TypeError, AttributeError) as error:
        message = f"argocd-cm's globalProjects is malformed: {error}"
        log.warning("%s", message)
        return GlobalProjects(rules, message)
    return GlobalProjects(rules)


def inherited_projects(installation: Installation, project: Project) -> Iterator[Project]:
    setting = read_global_projects(installation.settings.get("globalProjects", ""))
    for name in setting.names_for(project.name, project.labels):
        if name not in installation.projects:
            return
        yield installation.projects[name]
