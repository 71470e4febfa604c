"""Searches by value where each app has a large value file, and where all share a large chart."""

import time

import yaml

from bench.lab import Lab, peak_memory
from bench.large_values import write_own_files, write_shared_chart
from bench.report import Row, at_most, megabytes
from bench.traffic import Timings
from gateway.settings import Settings
from tests.running import serving_command

_APPS = 200
_ROUNDS = 3
_SEARCH = """query ($tag: JSON) { gitOpsApps(first: 1000, where: {value: {path: "image.tag", equals: $tag}}) {
  totalCount } }"""


async def rows(lab: Lab):
    for row in (*_own_files(lab), _more_files(lab), *_shared_chart(lab)):
        yield row


def _search(client, apps: int, patch: int) -> float:
    """Returns the seconds to find the apps at one of the fleet's seven versions."""
    started = time.perf_counter()
    found = client.data(_SEARCH, tag=f"v1.0.{patch}")["totalCount"]
    if found != len(range(patch, apps, 7)):
        raise RuntimeError(f"the search found {found} apps")
    return time.perf_counter() - started


def _own_files(lab: Lab) -> list[Row]:
    flags, files = write_own_files(lab.folder / "own-files", _APPS)
    first, second, loader, memory = [], [], [], 0
    for _ in range(_ROUNDS):
        with serving_command(*flags, log=lab.folder / "large.log") as client:
            first.append(_search(client, _APPS, 0))
            second.append(_search(client, _APPS, 1))
            memory = max(memory, peak_memory(client.process.pid))
        started = time.perf_counter()
        for text in files:
            yaml.load(text, Loader=yaml.CSafeLoader)
        loader.append(time.perf_counter() - started)
    shape = f"{_APPS} apps with a 200 KB value file each"
    return [
        at_most(f"{shape}: first search by value", Timings(first), Timings(loader), "PyYAML's C loader", 0.5),
        at_most(f"{shape}: another value", Timings(second), Timings(first), "the first", 0.05),
        Row(f"{shape}: peak memory", megabytes(memory), "", megabytes(memory), "300 MB", memory <= 300e6),
    ]


def _more_files(lab: Lab) -> Row:
    apps, defaults = 3 * _APPS, Settings()
    flags, _ = write_own_files(lab.folder / "more-files", apps)
    with serving_command(*flags, log=lab.folder / "large.log") as client:
        ready = peak_memory(client.process.pid)
        # A search that outlasts --max-operation-seconds goes on, so a slow machine can still be measured.
        client.reply(_SEARCH, tag="none")
        _search(client, apps, 0)
        growth = peak_memory(client.process.pid) - ready
    bounds = defaults.git_memory_bytes + defaults.values_memory_bytes
    ours, other = megabytes(ready + growth), f"when ready: {megabytes(ready)}"
    target = f"{megabytes(bounds)}, the bounds of the git and values caches"
    return Row(f"{apps} such apps: peak memory", ours, other, f"{megabytes(growth)} more", target, growth <= bounds)


def _shared_chart(lab: Lab) -> list[Row]:
    """A parsed copy of the chart takes 1 MB, so one for each commit would show as 200 MB."""
    seconds, memory = [], []
    for commits in (_APPS, 1):
        flags = write_shared_chart(lab.folder / f"shared-chart-{commits}", _APPS, commits=commits)
        with serving_command(*flags, log=lab.folder / "large.log") as client:
            seconds.append(_search(client, _APPS, 0))
            memory.append(peak_memory(client.process.pid))
    ours, other = (f"{each:.2f} s, {megabytes(size)}" for each, size in zip(seconds, memory, strict=True))
    more = memory[0] - memory[1]
    work = f"A shared 200 KB chart, {_APPS} apps each at its own commit: first search"
    return [Row(work, ours, f"at one commit: {other}", f"{megabytes(more)} more", "under 10 MB more", more < 10e6)]
