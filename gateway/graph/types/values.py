"""The types for an app's values: its ApplicationSet's parameters, its values file, and Helm's merge."""

from functools import partial
from typing import Annotated

import msgspec
import strawberry

from gateway.app_sets import AppSetValues
from gateway.graph.loaders import Answer
from gateway.graph.types.fields import async_field, attribute, sync_field
from gateway.graph.types.scalars import JSON
from gateway.render.helm.results import Declaration, HelmValues, ValueEntry
from gateway.render.helm.trees import Trees, in_thread
from gateway.runtime.cache import MISS
from gateway.values.paths import parse_path, places_of, value_at

_PATH = strawberry.argument(description="A path written as for `helm --set`, such as `image.tag` or `env[0].name`.")
_VALUES = (
    "All the values, or only the one at `path`. Null if there is no known value at that path. "
    'Credentials are masked as "***".'
)


def _value_at(values: object, path: str | None) -> object | None:
    found = values if path is None else value_at(values, parse_path(path))
    return None if found is MISS else found


def _parameters(root: AppSetValues, path: Annotated[str | None, _PATH] = None) -> object | None:
    if path is None or root.packed is None:
        return _value_at(root.values, path)
    found = root.packed.at(parse_path(path))
    return None if found is MISS else found


def _values(root: Declaration | HelmValues, path: Annotated[str | None, _PATH] = None) -> Answer[object]:
    trees = root.trees
    if isinstance(trees, Trees):
        return _value_at(trees.masked, path)

    def read() -> msgspec.Raw | None:
        """Encode the value at once, since as maps and strings a list of them would take five times the memory."""
        found = _value_at(trees.at(*places_of(parse_path(path or ""))).masked, path)
        return None if found is None else msgspec.Raw(msgspec.json.encode(found))

    return in_thread(read)


def _origin(root: HelmValues, path: Annotated[str, _PATH]) -> Answer[str]:
    read = partial(root.origin, parse_path(path))
    return read() if isinstance(root.trees, Trees) else in_thread(read)


def _entries(root: HelmValues) -> Answer[list[ValueEntry]]:
    return root.entries() if isinstance(root.trees, Trees) else in_thread(root.entries)


@strawberry.type(description="One Helm value, and the layer that set it.")
class GitOpsValueEntry:
    path: str = attribute("Where the value is, written as for `helm --set`, such as `image.tag` or `env[0].name`.")
    value: JSON | None = attribute('A scalar, an empty map or an empty list. A credential is masked as "***".')
    origin: str | None = attribute("The layer that set it, as in `GitOpsHelmValues.origin`. Null if that is not known.")


@strawberry.type(
    description="The generator parameters from which an ApplicationSet makes an app. Argo CD does not store them, so "
    "the gateway runs the generators again on today's input."
)
class GitOpsAppSetValues:
    values: JSON | None = sync_field(_parameters, _VALUES)
    generator: str | None = attribute(
        "The generator that yields the app, by its key in the set's spec, such as `list`, `git` or `matrix`. Null if "
        "that is not known."
    )
    complete: bool = attribute(
        "False if some parameters could not be recovered, and `reason` then says why. Missing parameters are never "
        "guessed."
    )
    reason: str | None = attribute("Why the parameters are incomplete. Null if they are complete.")


@strawberry.type(description="An app's first Helm values file as it is in git, not merged with any other values.")
class GitOpsDeclaration:
    repo_url: str = attribute("The repository that holds the file.")
    path: str = attribute("The file's path from the repository's root.")
    revision: str = attribute("The commit at which the file was read.")
    automated: bool | None = attribute("The value of `cd.automated` in the file. Null if the file does not set it.")
    values: JSON | None = async_field(_values, _VALUES)


@strawberry.type(
    description="What a chart's templates see as `.Values`: the chart's defaults, values files, inline values and "
    "parameters, merged as Helm would merge them."
)
class GitOpsHelmValues:
    values: JSON | None = async_field(_values, _VALUES)
    origin: str | None = async_field(
        _origin,
        "The layer that set the value at `path`: a file's path from the repository's root, `inline` or `parameter`. "
        "For a map or a list, it is the strongest layer that set any part of it. Null if there is no value at `path`.",
    )
    entries: list[GitOpsValueEntry] | None = async_field(
        _entries, "Every single value with its origin, ordered by path.", size=100
    )
    complete: bool = attribute(
        "False if a layer could not be read, such as the defaults of a chart whose repository is down, or a file in a "
        "git submodule. `values` then holds the other layers, and `reason` says what is missing."
    )
    reason: str | None = attribute("Why the values are incomplete. Null if they are complete.")


@strawberry.type(
    description='One value that differs between an earlier and a later state. A credential is masked as "***" on both '
    "sides."
)
class GitOpsValueChange:
    path: str = attribute("Where the value is, written as for `helm --set`, such as `image.tag` or `env[0].name`.")
    before: JSON | None = attribute("The earlier value. Null if it was absent or null.")
    after: JSON | None = attribute("The later value. Null if it is absent or null.")
    changed_by: str | None = attribute(
        "In drift and in edits of a spec: the Kubernetes field manager that last wrote the field, such as "
        "`kubectl-edit`. It names a program, and the client chooses it. Null elsewhere, and for a field that was "
        "removed from the object, of which Kubernetes keeps no record."
    )
