"""What is asked of a chart repository, and what it gives."""

from typing import NamedTuple

from gateway.formats.semver import is_exact_version
from gateway.sources.charts.archives import ChartArchive
from gateway.sources.charts.registry import DIGEST
from gateway.sources.charts.repositories import ChartRepository

DEFAULT_CHART_MEMORY_BYTES = 64 << 20
RECHECK_SECONDS = 300  # An exact version can be published again, so it is looked up anew after this long.


class ChartRequest(NamedTuple):
    repository: ChartRepository
    chart: str | None  # None for an oci:// source, whose URL names the artifact
    version: str  # a version or a range; for an oci:// source, also a tag or a digest

    @property
    def is_digest(self) -> bool:
        return bool(DIGEST.fullmatch(self.version))

    @property
    def is_fixed(self) -> bool:
        """Tell whether the request means the same version tomorrow. To a Helm repository, `1.2` is a range."""
        return self.is_digest or (self.chart is not None and is_exact_version(self.version))


class Package(NamedTuple):
    version: str  # what the request resolved to; for an oci:// source, a digest
    archive: ChartArchive
    has_stale_digest: bool  # the index describes other content, so even an exact version may be replaced unannounced
    was_republished: bool = False  # this version has been read with other files before
