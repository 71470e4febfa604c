"""One source of an app or of a deploy."""

import strawberry

from gateway.graph.context import Info
from gateway.graph.loaders import Answer
from gateway.graph.types.fields import async_field, attribute
from gateway.graph.types.values import GitOpsHelmValues
from gateway.values.helm import HelmValues
from gateway.values.request import AppSource
from gateway.values.source_types import SourceType


def _type(root: AppSource, info: Info) -> Answer[SourceType | None]:
    return info.context.loaders.source_type(root)


def _helm_values(root: AppSource, info: Info) -> Answer[HelmValues | None]:
    return info.context.loaders.source_helm_values(root)


@strawberry.type
class GitOpsSource:
    repo_url: str = attribute("Without credentials.", of="source.repo_url")
    path: str | None = attribute(of="source.path")
    chart: str | None = attribute(of="source.chart")
    ref: str | None = attribute(of="source.ref")
    target_revision: str | None = attribute(of="source.target_revision")
    revision: str | None = attribute("The commit, chart version or digest recorded for this source.")
    type: SourceType | None = async_field(
        _type,
        "What renders this source. Taken from Argo CD's status, else from the source's settings, else from its "
        "folder in git. Null when none of them tells.",
    )
    helm_values: GitOpsHelmValues | None = async_field(
        _helm_values,
        "The Helm values of this source alone. The app's or deploy's `helmValues` has only those of its first "
        "Helm source. Null when Helm does not render this one.",
    )
