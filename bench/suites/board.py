"""The board in Chromium: its first load beside argocd-server's list, and its other screens."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, Page

from bench.lab import PEER, Cluster, Lab, say
from bench.report import PATIENCE_SECONDS, Row, at_most, duration, slowest_within, within
from bench.traffic import Request, Timings, link_to
from tests.lab.browser import chromium
from tests.lab.node import bundle_pages

ROUNDS = 7
MOST_SCRIPT_BYTES = 300_000
FILTER_SECONDS = 0.2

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
FIRST_ROWS = "main:has(button.count):has(tbody th)"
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
def loaded(browser: Browser, url: str, selector: str) -> Iterator[tuple[Page, float]]:
    """Open the address with an empty cache. Give the page, and the seconds until it showed `selector`."""
    with browser.new_context(viewport={"width": 1400, "height": 900}) as context:
        context.add_init_script(f"{_SHOWN} window.firstShown = shown({selector!r});")
        page = context.new_page()
        page.goto(url, wait_until="commit")
        yield page, page.evaluate("window.firstShown") / 1000


def _load_seconds(browser: Browser, url: str, selector: str) -> float:
    with loaded(browser, url, selector) as (_, seconds):
        return seconds


async def _peer_list(url: str) -> float:
    async with link_to(url) as link:
        return (await link.timed(_ARGO_LIST))[0]


def _first_load(url: str, peer: str, loop: asyncio.AbstractEventLoop) -> list[Row]:
    ours, theirs = [], []
    with chromium() as browser:
        for _ in range(ROUNDS):
            ours.append(_load_seconds(browser, url, FIRST_ROWS))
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
        with loaded(browser, url, FIRST_ROWS) as (page, _):
            size = page.evaluate(_SCRIPT_BYTES)
            buttons = page.locator("button.count").count()
            filters = Timings([page.evaluate(_FILTER, button) / 1000 for button in _pressed_in_turn(page, buttons)])
        loads = {
            name: Timings([_load_seconds(browser, url + path, selector) for _ in range(ROUNDS)])
            for name, (path, selector) in screens.items()
        }
    say(", ".join(f"{name}: {duration(each.median)}" for name, each in loads.items()))
    return [
        Row("The board's compressed script", f"{size / 1000:.0f} kB", "", "", "300 kB", size <= MOST_SCRIPT_BYTES),
        within("The board's filter", filters.median, FILTER_SECONDS),
        slowest_within("other screens to load", loads, PATIENCE_SECONDS),
    ]


def _pressed_in_turn(page: Page, buttons: int) -> Iterator[int]:
    """Yield each count but the first, which clears the filters, and press that one in between."""
    for button in range(1, buttons):
        yield button
        page.evaluate(_FILTER, 0)


async def rows(lab: Lab):
    bundle_pages()
    cluster = lab.cluster
    with cluster.idle_gateway() as gateway:
        url = f"{gateway.url}/board/"
        async with cluster.peer():
            found = await asyncio.to_thread(_first_load, url, cluster.argocd.url, asyncio.get_running_loop())
        found += await asyncio.to_thread(_screens, url, cluster)
        for row in found:
            yield row
