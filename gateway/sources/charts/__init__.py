"""Reads packaged charts from Helm repositories and OCI registries."""

from gateway.sources.charts.archives import ChartArchive
from gateway.sources.charts.records import DEFAULT_CHART_MEMORY_BYTES, RECHECK_SECONDS, ChartRequest, Package
from gateway.sources.charts.repositories import ChartRepository

__all__ = [
    "DEFAULT_CHART_MEMORY_BYTES",
    "RECHECK_SECONDS",
    "ChartArchive",
    "ChartRepository",
    "ChartRequest",
    "Package",
]
