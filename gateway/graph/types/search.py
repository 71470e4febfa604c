"""The inputs of the filters that search what apps are made of, and the type of a chart."""

import strawberry

from gateway.graph.types.fields import attribute, input_field


@strawberry.input(description="An image or a chart to search for. Without `version`, any version matches.")
class GitOpsVersionFilter:
    name: str = input_field(
        "For a chart, its name in Chart.yaml. For an image, its repository or the part after any `/`, so `nginx` "
        "finds both docker.io/library/nginx and quay.io/team/nginx. Letter case is ignored."
    )
    version: str | None = input_field(
        "A version, tag or image digest exactly as it is written, or a range in Helm's syntax, such as `<2.17`. If a "
        "tag such as `latest` cannot be compared with the range, the app is in doubt."
    )


@strawberry.input(description="Files or folders in one git repository, on any branch.")
class GitOpsPathFilter:
    repo_url: str = input_field("The repository's address. Its HTTPS, SSH and git addresses all match.")
    paths: list[str] = input_field(
        "At most 3,000 paths from the repository's root. Write `.` for the root itself. They do not have to exist, "
        "and are not globs."
    )


@strawberry.type(description="A Helm chart that an app uses.")
class GitOpsChart:
    name: str = attribute("The name in the chart's Chart.yaml. An alias is never used.")
    version: str | None = attribute(
        "The chart's version. Null if the chart could not be read and nothing pins its version."
    )
    dependency: bool = attribute("True if the chart is a subchart at any depth, even if the values switch it off.")
