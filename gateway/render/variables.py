"""Expands `$ARGOCD_APP_*` in a source's settings."""

import re

import msgspec

from gateway.model.sources import Source
from gateway.render.request import RenderRequest
from gateway.values.parsing import Values

_VARIABLE = re.compile(r"\$(?:\{([^}]*+)\}|([-*#$@!?0-9]|\w+)|\{)", re.ASCII)
_NOT_EXPANDED = ("values", "valuesObject", "patches")


def uses_project_name(settings: Values | None) -> bool:
    """Tell whether a tool's settings depend on the app's project, which Argo CD's history does not record."""
    expanded = [value for key, value in (settings or {}).items() if key not in _NOT_EXPANDED]
    return b"ARGOCD_APP_PROJECT_NAME" in msgspec.json.encode(expanded)


def expand_variables(request: RenderRequest, source: Source, revision: str | None, text: str) -> str:
    """Expand Argo CD's variables by Go's rules: an unknown name is empty, and $$ is a dollar sign."""
    if "$" not in text:
        return text
    revision = revision or ""
    known = {
        "NAME": request.instance_name,
        "NAMESPACE": request.destination_namespace,
        "PROJECT_NAME": request.scope.project,
        "REVISION": revision,
        "REVISION_SHORT": revision[:7],
        "REVISION_SHORT_8": revision[:8],
        "SOURCE_REPO_URL": source.repo_url,
        "SOURCE_PATH": source.path,
        "SOURCE_TARGET_REVISION": source.target_revision,
    }
    variables = {f"ARGOCD_APP_{name}": value for name, value in known.items()} | {"$": "$"}
    return _VARIABLE.sub(lambda found: variables.get(found[1] or found[2]) or "", text)
