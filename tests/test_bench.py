"""The benchmark is too long for the test suite, so these keep it from breaking unnoticed."""

import inspect
import pkgutil
import sys
from importlib import import_module
from pathlib import Path

import graphql
import pytest

from bench import fleets, suites
from bench.__main__ import LONGER, USUAL
from bench.queries import every_kind
from bench.traffic import link_to
from bench.workload import Workload
from gateway.graph.schema import schema
from tests.running import serving_command

ROOT = Path(__file__).parents[1]


def test_every_suite_is_part_of_a_whole_run():
    assert sorted(USUAL + LONGER) == [module.name for module in pkgutil.iter_modules(suites.__path__)]


def test_the_queries_are_valid():
    for selection in every_kind(Workload(fleets.members(200)), "url", "head", "proposal").values():
        assert graphql.validate(schema._schema, graphql.parse(f"{{ {selection} }}")) == []


@pytest.mark.parametrize("name", USUAL + LONGER)
def test_each_suite_loads_and_yields_rows(name):
    assert inspect.isasyncgenfunction(import_module(f"bench.suites.{name}").rows)


@pytest.mark.slow
async def test_the_stock_baseline_answers_the_join_as_the_gateway_does(tmp_path):
    work = Workload(fleets.members(200))
    flags = fleets.write_files(tmp_path, work.apps)
    stock_command = (sys.executable, "-m", "bench.stock")
    with (
        serving_command(*flags, log=tmp_path / "gateway.log") as gateway,
        serving_command(*flags, log=tmp_path / "stock.log", command=stock_command, cwd=ROOT) as stock,
    ):
        async with link_to(gateway.url) as ours, link_to(stock.url) as theirs:
            reply = await ours.json(work.join(0))
            assert len(reply["data"]["gitOpsApps"]["nodes"]) == 200
            assert await theirs.json(work.join(0)) == reply
