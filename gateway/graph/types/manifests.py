"""The types for the files that an app reads, and for the objects that it renders."""

from typing import NamedTuple

import strawberry

from gateway.graph.types.enums import publish
from gateway.graph.types.fields import attribute, sync_field
from gateway.graph.types.scalars import JSON
from gateway.render.inputs.records import Inputs
from gateway.render.manifests.records import Manifests, Renderer

publish(
    Renderer,
    "GitOpsRenderer",
    "What rendered an app's objects.",
    GATEWAY="The gateway rendered them from the sources' files.",
    ARGO_CD="Argo CD's API rendered them, since the gateway cannot, as with a plugin.",
)


class RepoPath(NamedTuple):
    repo_url: str
    path: str


def _paths(root: Inputs) -> list[RepoPath]:
    return sorted({RepoPath(each.tree.repo_url, path or ".") for each in root.repositories for path in each.paths})


def _objects(root: Manifests, kind: str | None = None, name: str | None = None) -> list[object]:
    return [item.json for item in root.packed if kind in (None, item.kind) and name in (None, item.name)]


@strawberry.type(description="A file in git, or a folder with everything under it.")
class GitOpsPath:
    repo_url: str = attribute("The repository that holds the path.")
    path: str = attribute("The path from the repository's root. The root itself is `.`.")


@strawberry.type(
    description="The files in git that can change what an app renders. If a shared chart's folder holds other apps' "
    "values files, those do not count, unless a template uses `.Files`."
)
class GitOpsInputs:
    paths: list[GitOpsPath] = sync_field(
        _paths, "The files and folders that exist at this revision, ordered by repository and path.", size=15
    )
    complete: bool = attribute(
        "False if other files may be read too, for example by a plugin or from a remote base that is not pinned. "
        "`reason` then says why."
    )
    reason: str | None = attribute("Why the list is incomplete. Null if it is complete.")


@strawberry.type(
    description="The objects that an app's sources render, without Argo CD's tracking label or annotation."
)
class GitOpsManifests:
    objects: list[JSON] = sync_field(
        _objects,
        "The objects, in the order in which they were rendered. Pass `kind` or `name` to keep only exact matches. "
        'Credentials are masked as "***", and so is all of a Secret\'s data. What a chart makes anew at each render, '
        'such as a random word, is "<generated>".',
        size=20,
    )
    images: list[str] = attribute("The images of the objects' containers, sorted.", size=3)
    complete: bool = attribute(
        "False if objects may be missing, or may differ from those that Argo CD renders. `reason` then says why."
    )
    reason: str | None = attribute("Why the objects are incomplete. Null if they are complete.")
    rendered_by: Renderer = attribute(
        "ARGO_CD only if the gateway would lack objects, the plane has an `--argocd-url`, and the sources' settings "
        "are those of today's spec. Argo CD's objects hold a random value as it came out, with no placeholder."
    )
