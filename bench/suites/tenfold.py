"""The same fleet from files, at two sizes."""

import time
from collections import defaultdict

from bench import fleets
from bench.lab import Lab, peak_memory
from bench.report import at_most, smaller
from bench.traffic import Timings
from bench.workload import with_values
from tests.running import serving_command


async def rows(lab: Lab):
    few, many = lab.apps, 10 * lab.apps
    flags = {size: fleets.write_files(lab.folder / str(size), fleets.members(size)) for size in (few, many)}
    starts, loads, peaks = defaultdict(list), defaultdict(list), {}
    for size in (few, few, many, few):  # A run of the larger fleet is long enough to even out by itself.
        started = time.perf_counter()
        with serving_command(*flags[size], log=lab.folder / "files.log") as gateway:
            starts[size].append(time.perf_counter() - started)
            loads[size].append(await with_values(gateway.url))
            peaks[size] = peak_memory(gateway.process.pid)
    for work, seconds, times in (("start to ready", starts, 11), ("first read of all values", loads, 10.5)):
        yield at_most(f"{many:,} apps: {work}", Timings(seconds[many]), Timings(seconds[few]), f"{few:,}", times)
    yield smaller(f"{many:,} apps: peak memory", peaks[many], peaks[few], f"{few:,}", 11)
