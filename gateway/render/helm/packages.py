"""Gets the archive of a packaged chart or dependency on an app's behalf, or says why it is not read."""

from typing import NamedTuple

from gateway.errors import Forbidden, GatewayError
from gateway.formats.semver import is_version
from gateway.render.batch_files import BatchFileReader
from gateway.render.packaged_tree import PackagedTree
from gateway.render.request import ProjectRepoScope
from gateway.runtime.ttl_cache import FAILURE_SECONDS
from gateway.sources.charts import RECHECK_SECONDS, ChartRequest


class PackageAccess(NamedTuple):
    """On whose behalf packages are read."""

    scope: ProjectRepoScope
    is_deploy: bool
    passes_credentials: bool


class PackageRead(NamedTuple):
    tree: PackagedTree | None
    cause: str = ""  # why there is no tree
    lifetime: float | None = None  # the seconds for which this result may be cached; None if it lasts


def read_package(
    reader: BatchFileReader,
    access: PackageAccess,
    url: str,
    chart: str | None,
    version: str,
    *,
    is_dependency: bool = False,
) -> PackageRead:
    """Read what `version` resolves to today. For a deploy, only a version that cannot have moved since is read."""
    store = reader.charts
    if store is None:
        return PackageRead(None, "packaged charts are not read here")
    # The Secret that a name stands for can change at any time, and so can the newest version in a range.
    is_named = url.startswith(("@", "alias:"))
    try:
        repository = reader.memoize(
            ("chart repository", url, access, is_dependency),
            lambda: store.repository(
                url,
                access.scope.project,
                access.scope.installation,
                passes_credentials=access.passes_credentials,
                is_dependency=is_dependency,
            ),
        )
    except GatewayError as error:
        return PackageRead(None, str(error), None if isinstance(error, Forbidden) and not is_named else FAILURE_SECONDS)
    request = ChartRequest(repository, chart, version)
    not_recorded = f"{version[:100]!r} floats, and Argo CD does not record which version it gave at that deploy"
    if access.is_deploy and not request.is_fixed and not (chart and is_version(version)):
        return PackageRead(None, not_recorded)
    try:
        package = reader.package(request)
    except GatewayError as error:
        return PackageRead(None, str(error), FAILURE_SECONDS)
    if access.is_deploy and not request.is_fixed and package.version != version:
        return PackageRead(None, not_recorded)
    lifetime: float | None = store.options.poll_seconds
    if request.is_fixed and not is_named and not package.has_stale_digest:
        lifetime = None if request.is_digest else RECHECK_SECONDS
    if package.was_republished:
        cause = (
            f"version {package.version[:100]} was published again with other files, and Argo CD does not record "
            "which it has. Publish the change as a new version"
        )
        return PackageRead(None, cause, lifetime)
    return PackageRead(PackagedTree(package.archive, package.version, repository.url), lifetime=lifetime)


def may_change_soon(lifetime: float | None) -> bool:
    """Tell whether a result ends sooner than one of an exact version, as with a range or an outage."""
    return lifetime is not None and lifetime < RECHECK_SECONDS


def shortest(*lifetimes: float | None) -> float | None:
    return min((seconds for seconds in lifetimes if seconds is not None), default=None)
