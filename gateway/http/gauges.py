"""What /metrics reads from the store when it is scraped. Labels name planes and kinds, never an app."""

import time
from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from gateway.fleet.store import Fleet
from gateway.http.admission import Admission
from gateway.subscriptions.subscriber import MAX_LAG_SECONDS


class Gauges(Collector):
    def __init__(self, fleet: Fleet, admission: Admission) -> None:
        self._fleet, self._admission = fleet, admission

    def collect(self) -> Iterator[Metric]:
        size = GaugeMetricFamily("gateway_store_objects", "Records in memory", labels=("plane", "kind"))
        age = GaugeMetricFamily(
            "gateway_watch_age_seconds", "Since the watch last heard from its server", labels=("plane", "kind")
        )
        stale = GaugeMetricFamily("gateway_plane_stale", "1 if the plane is stale or not loaded", labels=("plane",))
        for plane in self._fleet.planes.values():
            stale.add_metric((plane.name,), plane.stale)
            for kind, feeds in plane.feeds.items():
                labels = (plane.name, kind.name.lower())
                size.add_metric(labels, len(plane.tables[kind]))
                contacts = [feed.contacted_at for feed in feeds if feed.served and feed.contacted_at]
                if contacts and plane.options.in_cluster:
                    age.add_metric(labels, time.time() - min(contacts))
        yield from (size, age, stale)
        admission = self._admission
        yield GaugeMetricFamily("gateway_subscriptions", "Open subscriptions", admission.subscriptions.total())
        yield GaugeMetricFamily("gateway_requests_running", "Queries and mutations under way", admission.requests)
        yield GaugeMetricFamily("gateway_working_bytes", "Memory held by requests", admission.engine.memory.held)
        yield from self._subscription_backlog()

    def _subscription_backlog(self) -> Iterator[Metric]:
        backlogs = [listener.backlog() for listener in self._admission.engine.change_feed.listeners]
        changes = sum(backlog.changes for backlog in backlogs)
        lags = [backlog.lag_seconds for backlog in backlogs]
        behind = sum(lag > MAX_LAG_SECONDS for lag in lags)
        yield GaugeMetricFamily("gateway_subscription_backlog", "Changes waiting, over all subscriptions", changes)
        yield GaugeMetricFamily("gateway_subscription_lag_seconds", "Age of the oldest one", max(lags, default=0))
        yield GaugeMetricFamily("gateway_subscriptions_behind", f"Subscriptions over {MAX_LAG_SECONDS} s late", behind)
