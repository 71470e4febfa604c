"""The inputs of the filters that search what apps are made of, and the type of a chart."""

import strawberry

from gateway.graph.types.fields import attribute, input_field


@strawberry.input(description="An image or a chart, at any version unless `version` is given.")
class GitOpsVersionFilter:
    name: str = input_field(
        "A chart's name in Chart.yaml. Or an image's repository, whole or from any `/` on, so that `nginx` finds "
        "docker.io/library/nginx and quay.io/team/nginx. Letter case is ignored."
    )
    version: str | None = input_field(
        "A version, tag or image digest exactly as written, or a range in Helm's syntax, such as `<2.17`. "
        "A range leaves an app in doubt if its tag, such as `latest`, does not settle the question."
    )


@strawberry.input(description="Files or folders in one git repository, on any branch.")
class GitOpsPathFilter:
    repo_url: str = input_field("Any of the repository's HTTPS, SSH or git addresses.")
    paths: list[str] = input_field(
        "From the repository's root, which is itself `.`. They need not exist, and are not globs. At most 3,000."
    )


@strawberry.type(description="A Helm chart that an app uses.")
class GitOpsChart:
    name: str = attribute("The name in its Chart.yaml, never an alias.")
    version: str | None = attribute("Null if the chart could not be read and nothing pins its version.")
    dependency: bool = attribute("It is a subchart, at any depth, even if the values switch it off.")
