"""Reads packaged charts from Helm repositories and OCI registries."""

from gateway.sources.charts.archives import ChartArchive
from gateway.sources.charts.repositories import ChartRepository
from gateway.sources.charts.store import DEFAULT_CHART_MEMORY_BYTES, ChartRequest, ChartStore, Package

__all__ = ["DEFAULT_CHART_MEMORY_BYTES", "ChartArchive", "ChartRepository", "ChartRequest", "ChartStore", "Package"]
