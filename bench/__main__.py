"""Runs the suites in bench/suites, prints the table, and exits with 1 if a target is missed."""

import argparse
import compileall
import os
import platform
import sys
import tempfile
import time
import traceback
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path

import uvloop

import gateway
from bench import report
from bench.lab import Lab, say
from tests.lab import tools

# In the order in which they run. Those that change the shared cluster's apps come last.
USUAL = ["argocd", "cold", "terminal", "board", "search", "palette"]
LONGER = [
    "rendering",
    "large_chart",
    "preview",
    "tenfold",
    "changes",
    "live",
    "executor",
    "subscriptions",
    "board_memory",
]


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
    parser.add_argument("--all", action="store_true", help=f"also run {', '.join(LONGER)}")
    parser.add_argument("--only", nargs="+", choices=USUAL + LONGER, help="run only these suites")
    parser.add_argument("--apps", type=int, default=10_000, help="try a suite on a smaller fleet, of 200 or more")
    chosen = parser.parse_args()
    names = chosen.only or (USUAL + LONGER if chosen.all else USUAL)
    tools.programs()
    # An install does that too. Under PYTHONDONTWRITEBYTECODE, each timed process would otherwise compile the package.
    compileall.compile_dir(Path(gateway.__file__).parent, quiet=1)
    with tempfile.TemporaryDirectory(prefix="gateway-bench-") as folder, ExitStack() as stack:
        os.environ["XDG_STATE_HOME"] = folder  # where the gateways keep their ledger
        rows = uvloop.run(measure(Lab(Path(folder), chosen.apps, stack), names))
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, {chosen.apps:,} apps\n")
    print(report.table(rows))
    if chosen.chart:
        chosen.chart.write_text(report.chart(rows))
    sys.exit(0 if all(row.met for row in rows) else 1)


if __name__ == "__main__":
    main()
