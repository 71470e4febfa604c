"""The board in Chromium: its first load beside argocd-server's list, its other screens, and its memory."""

import asyncio
import os
import statistics
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import count

from playwright.sync_api import Browser, Page

from bench.lab import PEER, Cluster, Lab
from bench.report import Row, at_most, duration, timing
from bench.traffic import Request, Timings, link_to
from tests.lab.argocd import APPLICATIONS
from tests.lab.browser import chromium
from tests.lab.node import bundle_pages

ROUNDS = 7
MOST_SCRIPT_BYTES = 300_000
FILTER_SECONDS = 0.2
SCREEN_SECONDS = 1
CHANGES_A_SECOND = 60
MINUTES = int(os.environ.get("BENCH_BOARD_MINUTES", "10"))
MOST_GROWTH = 1.1

# What Argo CD's own page asks for, in its shortest form: earlier releases also ask for every app's resources.
_LISTED = {
    "metadata": ("name", "namespace", "annotations", "labels", "creationTimestamp", "deletionTimestamp"),
    "operation": ("sync",),
    "status": ("sync.status", "sync.revision", "health", "summary", "operationState.phase"),
}
_FIELDS = ["items.spec", *(f"items.{part}.{field}" for part, fields in _LISTED.items() for field in fields)]
_ARGO_LIST = Request(f"/api/v1/applications?fields={','.join(_FIELDS)}")

# Resolves, with the page's own clock, in the frame after the one in which the selector first matches.
_SHOWN = """const shown = (selector) => new Promise((resolve) => {
  const look = () => requestAnimationFrame(document.querySelector(selector) ? () => resolve(performance.now()) : look);
  look();
});"""
_FIRST_ROWS = "main:has(button.count):has(tbody th)"
_FILTER = f"""async (button) => {{
  {_SHOWN}
  const started = performance.now();
  document.querySelectorAll("button.count")[button].click();
  await new Promise(requestAnimationFrame);
  return (await shown('[aria-busy="false"] tbody th')) - started;
}}"""
_SCRIPT_BYTES = """performance.getEntriesByType("resource")
  .filter(({ name }) => name.endsWith(".js")).reduce((sum, { encodedBodySize }) => sum + encodedBodySize, 0)"""


@contextmanager
def _loaded(browser: Browser, url: str, selector: str) -> Iterator[tuple[Page, float]]:
    """Open the address with an empty cache. Give the page, and the seconds until it showed `selector`."""
    with browser.new_context(viewport={"width": 1400, "height": 900}) as context:
        context.add_init_script(f"{_SHOWN} window.firstShown = shown({selector!r});")
        page = context.new_page()
        page.goto(url, wait_until="commit")
        yield page, page.evaluate("window.firstShown") / 1000


def _load_seconds(browser: Browser, url: str, selector: str) -> float:
    with _loaded(browser, url, selector) as (_, seconds):
        return seconds


async def _peer_list(url: str) -> float:
    async with link_to(url) as link:
        return (await link.timed(_ARGO_LIST))[0]


def _budget(work: str, timings: Timings, seconds: float) -> Row:
    target = f"at most {duration(seconds)}"
    return Row(work, timing(timings), "", duration(timings.median), target, timings.median <= seconds)


def _first_load(url: str, peer: str, loop: asyncio.AbstractEventLoop) -> list[Row]:
    ours, theirs = [], []
    with chromium() as browser:
        for _ in range(ROUNDS):
            ours.append(_load_seconds(browser, url, _FIRST_ROWS))
            theirs.append(asyncio.run_coroutine_threadsafe(_peer_list(peer), loop).result())
    return [at_most("The board's first rows and counts", Timings(ours), Timings(theirs), f"{PEER}'s list", 0.5)]


def _screens(url: str, cluster: Cluster) -> list[Row]:
    app = f"GitOpsApp:lab/argocd/{cluster.work.apps[-1].application}"
    screens = {
        "App": (f"app?id={app}", ".entry .commit"),
        "Changes": ("changes", ".entry"),
        "Services": ("services", "tbody th"),
        "Delivery": ("delivery?period=year", "figure svg"),
    }
    with chromium() as browser:
        with _loaded(browser, url, _FIRST_ROWS) as (page, _):
            size = page.evaluate(_SCRIPT_BYTES)
            buttons = page.locator("button.count").count()
            filters = Timings([page.evaluate(_FILTER, button) / 1000 for button in _pressed_in_turn(page, buttons)])
        script = f"{size / 1000:.0f} kB"
        found = [
            Row("The board's compressed script", script, "", script, "at most 300 kB", size <= MOST_SCRIPT_BYTES),
            _budget("The board: pressing a count", filters, FILTER_SECONDS),
        ]
        for name, (path, selector) in screens.items():
            seconds = [_load_seconds(browser, url + path, selector) for _ in range(ROUNDS)]
            found.append(_budget(f"The board: loading {name}", Timings(seconds), SCREEN_SECONDS))
    return found


def _pressed_in_turn(page: Page, buttons: int) -> Iterator[int]:
    """Yield each count but the first, which clears the filters, and press that one in between."""
    for button in range(1, buttons):
        yield button
        page.evaluate(_FILTER, 0)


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


def _memory(url: str, cluster: Cluster) -> list[Row]:
    """Compare the page's heap, after a collection, in the second and the last fifth of the time."""
    with chromium() as browser, _loaded(browser, url, _FIRST_ROWS) as (page, _), _changing(cluster) as written:
        inspector = page.context.new_cdp_session(page)
        samples, started = [], time.perf_counter()
        for _ in range(20):
            page.wait_for_timeout(MINUTES * 3000)
            inspector.send("HeapProfiler.collectGarbage")
            usage = inspector.send("Runtime.getHeapUsage")
            samples.append(usage["usedSize"] + usage["embedderHeapUsedSize"])
        rate = len(written) / (time.perf_counter() - started)
        if page.get_by_role("alert").count() or "Connected" not in page.get_by_role("banner").inner_text():
            raise RuntimeError("the page has not stayed live")
    early, late = statistics.median(samples[4:8]), statistics.median(samples[-4:])
    work = f"The board's memory after {MINUTES} min at {rate:.0f} changes a second"
    sizes = f"{late / 1e6:.1f} MB", f"early on: {early / 1e6:.1f} MB"
    is_met = late <= early * MOST_GROWTH and rate >= CHANGES_A_SECOND * 0.95
    return [Row(work, *sizes, f"{late / early:.2f}x", f"{MOST_GROWTH}x", is_met)]


async def rows(lab: Lab):
    bundle_pages()
    cluster = lab.cluster
    with cluster.recording_gateway() as gateway:
        url = f"{gateway.url}/board/"
        async with cluster.peer():
            found = await asyncio.to_thread(_first_load, url, cluster.argocd.url, asyncio.get_running_loop())
        found += await asyncio.to_thread(_screens, url, cluster)
        for row in found:
            yield row
        for row in await asyncio.to_thread(_memory, url, cluster):
            yield row
