"""The types for the files that an app reads, and for the objects that it renders."""

from typing import NamedTuple

import strawberry

from gateway.graph.types.fields import attribute, sync_field
from gateway.graph.types.scalars import JSON
from gateway.values.inputs.records import Inputs
from gateway.values.manifests.records import Manifests
from gateway.values.paths import nested_value_at


class RepoPath(NamedTuple):
    repo_url: str
    path: str


def _paths(root: Inputs) -> list[RepoPath]:
    return sorted({RepoPath(each.tree.repo_url, path or ".") for each in root.repositories for path in each.paths})


def _objects(root: Manifests, kind: str | None = None, name: str | None = None) -> list[object]:
    return [
        item
        for item in root.objects
        if kind in (None, item.get("kind")) and name in (None, nested_value_at(item, ("metadata", "name")))
    ]


@strawberry.type(description="A file, or a folder with all that is under it.")
class GitOpsPath:
    repo_url: str
    path: str = attribute("From the repository's root, which is itself `.`.")


@strawberry.type(
    description="The files in git whose change can alter what is rendered. Other apps' value files in a shared "
    "chart's folder are not among them, unless a template uses `.Files`."
)
class GitOpsInputs:
    paths: list[GitOpsPath] = sync_field(_paths, "Those that exist at this revision, sorted.", size=15)
    complete: bool = attribute(
        "False when something else may be read too, as by a plugin, by Jsonnet or from a remote base that is not "
        "pinned. `reason` says what."
    )
    reason: str | None


@strawberry.type(
    description="What Kustomize and directory sources render, without Argo CD's tracking label or annotation."
)
class GitOpsManifests:
    objects: list[JSON] = sync_field(
        _objects,
        'In the order rendered: all, or those of exactly this kind and name. Credentials are masked as "***", '
        "and so is all of a Secret's data.",
        size=20,
    )
    images: list[str] = attribute("The images of their containers, sorted.", size=3)
    complete: bool = attribute("False when objects may be missing or may differ from Argo CD's. `reason` says why.")
    reason: str | None
