"""The same fleet from files, at two sizes."""

import statistics
import time
from contextlib import ExitStack

from bench import fleets
from bench.lab import Lab, peak_memory
from bench.report import Row, duration, megabytes
from bench.traffic import in_turn, link_to
from bench.workload import Workload, every_page, with_values
from tests.running import serving_command

UNCHANGED = 1.25  # the most by which a time may differ and count as the same


async def rows(lab: Lab):
    folder = lab.folder
    sizes, starts, loads, boards = (lab.apps, 10 * lab.apps), [], [], []
    works = [Workload(fleets.members(size)) for size in sizes]
    with ExitStack() as stack:
        gateways = []
        for size, work in zip(sizes, works, strict=True):
            flags, started = fleets.write_files(folder / str(size), work.apps), time.perf_counter()
            gateways.append(stack.enter_context(serving_command(*flags, log=folder / "files.log")))
            starts.append(time.perf_counter() - started)
            loads.append(await with_values(gateways[-1].url))
        for size, gateway in zip(sizes, gateways, strict=True):
            async with link_to(gateway.url) as link:
                passes = [await every_page(link) for _ in range(15)]
            if {count for _, count in passes} != {size}:
                raise RuntimeError("paging lost apps")
            boards.append(statistics.median(seconds for seconds, _ in passes))
        sides = [(gateway.url, work) for gateway, work in zip(gateways, works, strict=True)]
        teams = [t.median for t in await in_turn(300, *((url, work.team) for url, work in sides))]
        ones = [t.median for t in await in_turn(1000, *((url, work.one) for url, work in sides))]
        memory = [peak_memory(gateway.process.pid) for gateway in gateways]
    for name, (small, large), show, most in (
        ("start to ready", starts, duration, 11),
        ("first read of all values", loads, duration, 10.5),
        ("board, all pages", boards, duration, 11),
        ("peak memory", memory, megabytes, 11),
        ("team", teams, duration, UNCHANGED),
        ("one app", ones, duration, UNCHANGED),
    ):
        target = "unchanged" if most == UNCHANGED else f"{most}x"
        ratio = large / small
        yield Row(
            f"{sizes[1]:,} apps: {name}",
            show(large),
            f"{sizes[0]:,}: {show(small)}",
            f"{ratio:.2f}x",
            target,
            ratio <= most,
        )
