"""Which Applications and ApplicationSets an Argo CD manages, by the namespace that they are in.

Whoever may create such an object in any other namespace also writes its status, so nothing in it can be trusted.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum

from gateway.formats.globs import glob, regex
from gateway.model.app_set import AppSet
from gateway.model.application import App

APPLICATION_NAMESPACES = "application.namespaces"
APP_SET_NAMESPACES = "applicationsetcontroller.namespaces"
_MAX_CACHED_RESULTS = 20_000  # an object can name any project, so the cache needs a bound


class Management(Enum):
    MANAGED = "managed"
    NAMESPACE_NOT_ENABLED = "Argo CD does not manage its namespace"
    NAMESPACE_NOT_IN_PROJECT = "the sourceNamespaces of its project do not admit its namespace"
    UNKNOWN = "unknown"


def namespace_patterns(setting: str) -> tuple[str, ...]:
    """Split a comma-separated setting of argocd-cmd-params-cm."""
    return tuple(pattern.strip() for pattern in setting.split(",") if pattern.strip())


def matches_namespace(patterns: Iterable[str], namespace: str) -> bool:
    """Match as Argo CD does: each pattern is a glob, or a regular expression between slashes."""
    for pattern in patterns:
        if len(pattern) > 1 and pattern[0] == pattern[-1] == "/":
            with suppress(ValueError):
                if regex(pattern[1:-1])(namespace):
                    return True
        elif glob(pattern)(namespace):
            return True
    return False


@dataclass(frozen=True)
class NamespaceRules:
    """The settings that decide which namespaces, besides its own, an Argo CD manages."""

    home: str
    for_apps: tuple[str, ...] = ()
    for_app_sets: tuple[str, ...] = ()
    by_project: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # of projects with sourceNamespaces
    parameters_error: str | None = None
    projects_error: str | None = None
    _results: dict[tuple[bool, str, str], Management] = field(default_factory=dict, init=False, compare=False)

    def management_of(self, item: App | AppSet) -> Management:
        if item.namespace == self.home or not item.namespace:
            return Management.MANAGED
        key = (isinstance(item, App), item.namespace, item.project or "default")
        result = self._results.get(key)
        if result is None:
            if len(self._results) >= _MAX_CACHED_RESULTS:
                self._results.clear()
            result = self._results[key] = self._decide(*key)
        return result

    def explain(self, management: Management) -> str:
        """Say why an object is not treated as managed, without naming it."""
        if management is not Management.UNKNOWN:
            return str(management.value)
        if self.parameters_error:
            cause = f"argocd-cmd-params-cm cannot be read: {self.parameters_error}"
        else:
            cause = f"the projects cannot be read: {self.projects_error}"
        return f"it is unknown which namespaces Argo CD manages besides {self.home}, because {cause}"

    def _decide(self, is_app: bool, namespace: str, project: str) -> Management:
        is_enabled = matches_namespace(self.for_apps if is_app else self.for_app_sets, namespace)
        if not is_enabled and not self.parameters_error:
            return Management.NAMESPACE_NOT_ENABLED
        # A set's templated project differs from row to row, so only its apps can be checked against it.
        if is_app or "{{" not in project:
            if self.projects_error:
                return Management.UNKNOWN
            if not matches_namespace(self.by_project.get(project, ()), namespace):
                return Management.NAMESPACE_NOT_IN_PROJECT
        return Management.MANAGED if is_enabled else Management.UNKNOWN
