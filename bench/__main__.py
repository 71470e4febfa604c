"""Runs the suites in bench/suites, prints the table, and exits with 1 if a target is missed."""

import argparse
import os
import pkgutil
import platform
import sys
import tempfile
import time
import traceback
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path

import uvloop

from bench import report, suites
from bench.lab import Lab, say
from tests.lab import tools

SUITES = [module.name for module in pkgutil.iter_modules(suites.__path__)]


async def measure(lab: Lab, names: list[str]) -> list[report.Row]:
    rows = []
    for name in names:
        started = time.perf_counter()
        try:
            async for row in import_module(f"bench.suites.{name}").rows(lab):
                say(report.line(row))
                rows.append(row)
        except Exception:  # A whole run takes long, so one suite's failure must not cost the other suites' rows.
            traceback.print_exc()
            rows.append(report.Row(f"The suite {name}", "", "", "failed", "runs to its end", met=False))
        say(f"The suite {name} took {report.duration(time.perf_counter() - started)}")
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("--chart", type=Path, help="write an SVG chart here")
    parser.add_argument("--only", nargs="+", choices=SUITES, default=SUITES, help="run only these suites")
    parser.add_argument("--apps", type=int, default=10_000, help="try a suite on a smaller fleet, of 200 or more")
    parser.add_argument("--cluster-only", action="store_true", help="leave out the rows for 100,000 apps")
    chosen = parser.parse_args()
    names = [name for name in chosen.only if not (chosen.cluster_only and name == "tenfold")]
    tools.programs()
    with tempfile.TemporaryDirectory(prefix="gateway-bench-") as folder, ExitStack() as stack:
        os.environ["XDG_STATE_HOME"] = folder  # where the gateways keep their ledger
        rows = uvloop.run(measure(Lab(Path(folder), chosen.apps, stack), names))
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, {chosen.apps:,} apps\n")
    print(report.table(rows))
    if chosen.chart:
        chosen.chart.write_text(report.chart(rows))
    sys.exit(0 if all(row.met for row in rows) else 1)


main()
