"""Does as the suite `rendering`, with a large chart: a generated one, or that in the folder that BENCH_CHART names."""

import os
from pathlib import Path

from bench.lab import Lab
from bench.large_chart import large_chart
from bench.suites.rendering import Chart, files_in, rows_of


async def rows(lab: Lab):
    folder = os.environ.get("BENCH_CHART")
    name, files = (Path(folder).name, files_in(Path(folder))) if folder else ("large", large_chart())
    # Argo CD takes long for each round, and all the apps' objects are over the limit on one reply.
    async for row in rows_of(Chart(name, files, rounds=1, page_size=50), lab):
        yield row
