"""The types for an app's values: its ApplicationSet's parameters, its values file, and Helm's merge."""

from typing import Annotated

import strawberry

from gateway.graph.types.fields import attribute, sync_field
from gateway.graph.types.scalars import JSON
from gateway.runtime.cache import MISS
from gateway.values.app_sets import AppSetValues
from gateway.values.helm import Declaration, HelmValues
from gateway.values.paths import parse_path, value_at

_PATH = strawberry.argument(description="Written as for `helm --set`: image.tag, env[0].name.")
_VALUES = 'All of them, or the one at `path`; a missing path is null. Credentials are masked as "***".'


def _values(root: AppSetValues | Declaration | HelmValues, path: Annotated[str | None, _PATH] = None) -> object | None:
    found = root.values if path is None else value_at(root.values, parse_path(path))
    return None if found is MISS else found


def _origin(root: HelmValues, path: Annotated[str, _PATH]) -> str | None:
    return root.origin(parse_path(path))


@strawberry.type(description="The generator parameters that produce this app.")
class GitOpsAppSetValues:
    values: JSON | None = sync_field(_values, _VALUES)
    generator: str | None = attribute("The generator's key in the spec: list, git, matrix and so on.")
    complete: bool = attribute(
        "False when some parameters could not be recovered; reason says why. Nothing is guessed."
    )
    reason: str | None


@strawberry.type(description="An app's first Helm values file, as it is in git.")
class GitOpsDeclaration:
    repo_url: str
    path: str = attribute("From the repository root.")
    revision: str = attribute("The commit at which it was read.")
    automated: bool | None = attribute("cd.automated in the file. Null when the file does not set it.")
    values: JSON | None = sync_field(_values, _VALUES)


@strawberry.type(description="Chart defaults, files, inline values and parameters, merged as Helm would.")
class GitOpsHelmValues:
    values: JSON | None = sync_field(_values, _VALUES)
    origin: str | None = sync_field(
        _origin, "Which layer set the value at path: a file's path from the repository root, `inline` or `parameter`."
    )
    complete: bool = attribute(
        "False when a layer could not be read, such as the defaults of a chart in a Helm repository or a file in a "
        "git submodule. `values` then holds the other layers, and `reason` says what is missing."
    )
    reason: str | None


@strawberry.type(description='Credentials are masked as "***" on both sides.')
class GitOpsValueChange:
    path: str
    before: JSON | None
    after: JSON | None
