"""One source of an app or of a deploy."""

import strawberry

from gateway.graph.context import Info
from gateway.graph.loaders import Answer
from gateway.graph.types.fields import async_field, attribute
from gateway.graph.types.values import GitOpsHelmValues
from gateway.render.helm.results import HelmValues
from gateway.render.source_types import SourceType
from gateway.render.state import StateSource


def _type(root: StateSource, info: Info) -> Answer[SourceType | None]:
    return info.context.loaders.source_type(root)


def _helm_values(root: StateSource, info: Info) -> Answer[HelmValues | None]:
    return info.context.loaders.helm_values(root.to_read())


@strawberry.type(description="One source of an app or of a deploy, as in Argo CD's `spec.sources`.")
class GitOpsSource:
    repo_url: str = attribute(
        "The URL of the git, Helm or OCI repository, with any credentials removed.", of="source.repo_url"
    )
    path: str | None = attribute(
        "The source's folder in the repository. Null if it has none, as for a packaged chart.", of="source.path"
    )
    chart: str | None = attribute(
        "The name of the chart in a Helm or OCI repository. Null if the source names none.", of="source.chart"
    )
    ref: str | None = attribute(
        "The name by which other sources read this one's files, as in `$values/`. Null if it has none.", of="source.ref"
    )
    target_revision: str | None = attribute(
        "The branch, tag, commit or version that the source tracks. Null if it is not set.", of="source.target_revision"
    )
    revision: str | None = attribute(
        "The commit, chart version or digest that Argo CD recorded for this source. Null if it has not resolved one."
    )
    type: SourceType | None = async_field(
        _type,
        "The tool that renders this source. It is taken from Argo CD's status, or else from the source's settings, or "
        "else from the files in its folder. Null if none of these gives it. To take it from the files, the "
        "caller needs `repositories, get`.",
    )
    helm_values: GitOpsHelmValues | None = async_field(
        _helm_values,
        "The merged Helm values of this source alone. Use this for an app with several Helm sources, since its own "
        "`helmValues` covers only the first. Null if Helm does not render this source. "
        "The caller needs `repositories, get`.",
    )
