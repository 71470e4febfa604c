"""Whether the board's memory grows while it stays open on a busy fleet."""

import asyncio
import json
import statistics
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import count

from playwright.sync_api import CDPSession

from bench.lab import Cluster, Lab
from bench.report import Row
from bench.suites.board import FIRST_ROWS, loaded
from tests.lab.argocd import APPLICATIONS
from tests.lab.browser import chromium
from tests.lab.node import bundle_pages

CHANGES_A_SECOND = 60
MINUTES = 10
MOST_GROWTH = 1.1
# Chromium keeps one for each request, but only while a tool such as Playwright watches the network.
_REQUEST_LOG_ENTRY = "blink::NetworkResourcesData::ResourceData"


@contextmanager
def _changing(cluster: Cluster) -> Iterator[list[int]]:
    """Turn apps Degraded and Healthy again for the block, so that rows keep moving. The list has each change."""
    stop, written, apps = threading.Event(), [], cluster.work.apps

    def write() -> None:
        started = time.perf_counter()
        with closing(cluster.kubernetes.connect()) as link:
            for number in count():
                is_breaking = number % 200 < 100
                name = apps[(number // 200 * 100 + number % 100) % len(apps)].application
                patch = {"status": {"health": {"status": "Degraded" if is_breaking else "Healthy"}}}
                cluster.kubernetes.request("PATCH", f"{APPLICATIONS}/{name}", patch, link=link)
                written.append(number)
                if stop.wait(started + number / CHANGES_A_SECOND - time.perf_counter()) and number % 200 == 199:
                    return

    writer = threading.Thread(target=write)
    writer.start()
    try:
        yield written
    finally:
        stop.set()
        writer.join()


def _heap_bytes(inspector: CDPSession) -> int:
    """Return the size of what the page holds, from a heap snapshot, which collects the garbage first."""
    chunks: list[str] = []

    def keep(event: dict[str, str]) -> None:
        chunks.append(event["chunk"])

    inspector.on("HeapProfiler.addHeapSnapshotChunk", keep)
    inspector.send("HeapProfiler.takeHeapSnapshot")
    inspector.remove_listener("HeapProfiler.addHeapSnapshotChunk", keep)
    heap = json.loads("".join(chunks))
    fields = heap["snapshot"]["meta"]["node_fields"]
    names, sizes = (heap["nodes"][fields.index(field) :: len(fields)] for field in ("name", "self_size"))
    return sum(size for name, size in zip(names, sizes, strict=True) if heap["strings"][name] != _REQUEST_LOG_ENTRY)


def _memory(url: str, cluster: Cluster) -> Row:
    """Compare the page's heap in the second and the last fifth of the time."""
    with chromium() as browser, loaded(browser, url, FIRST_ROWS) as (page, _), _changing(cluster) as written:
        inspector = page.context.new_cdp_session(page)
        samples, started = [], time.perf_counter()
        for _ in range(20):
            page.wait_for_timeout(MINUTES * 3000)
            samples.append(_heap_bytes(inspector))
        rate = len(written) / (time.perf_counter() - started)
        if page.get_by_role("alert").count() or "Connected" not in page.get_by_role("banner").inner_text():
            raise RuntimeError("the page has not stayed live")
    early, late = statistics.median(samples[4:8]), statistics.median(samples[-4:])
    work = f"The board's memory after {MINUTES} min at {rate:.0f} changes a second"
    sizes = f"{late / 1e6:.1f} MB", f"early on: {early / 1e6:.1f} MB"
    is_met = late <= early * MOST_GROWTH and rate >= CHANGES_A_SECOND * 0.95
    return Row(work, *sizes, f"{late / early:.2f}x the size", f"{MOST_GROWTH}x", is_met)


async def rows(lab: Lab):
    bundle_pages()
    with lab.cluster.idle_gateway() as gateway:
        yield await asyncio.to_thread(_memory, f"{gateway.url}/board/", lab.cluster)
