"""schema.graphql is what is served."""

from pathlib import Path

from gateway.graph.schema import print_sdl

ROOT = Path(__file__).parents[2]


def test_the_committed_schema_is_current():
    assert (ROOT / "schema.graphql").read_text() == print_sdl() + "\n", "run `make schema`"
