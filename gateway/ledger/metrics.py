"""The ledger's Prometheus metrics."""

from prometheus_client import Counter, Gauge

UP = Gauge("gateway_ledger_up", "1 while the ledger is open, whole, and can be read and written")
EVENTS = Counter("gateway_ledger_events", "Events that this replica was the first to write", ("kind",))
WRITE_FAILURES = Counter("gateway_ledger_write_failures", "Transactions that failed, and will be tried again")
QUEUED_BYTES = Gauge("gateway_ledger_queued_bytes", "Of the changes that wait to be written", ("plane",))
LAG = Gauge("gateway_ledger_lag_seconds", "The age of the oldest change that waits to be written", ("plane",))
DROPPED = Counter("gateway_ledger_dropped_changes", "Changes for which the queue had no room", ("plane",))
GAPS = Counter("gateway_ledger_gaps", "Gaps that this replica recorded, of a plane or of one app", ("plane",))
