"""schema.graphql is what is served, and it keeps its promises."""

from pathlib import Path

import graphql
import pytest

from gateway.graph.schema import print_sdl, schema

ROOT = Path(__file__).parents[2]
CONTRACT = ROOT.parent / "shared/design/contract.graphql"


def test_the_committed_schema_is_current():
    assert (ROOT / "schema.graphql").read_text() == print_sdl() + "\n", "run `make schema`"


@pytest.mark.skipif(not CONTRACT.exists(), reason="the design's contract.graphql is not beside this checkout")
def test_it_covers_the_whole_contract():
    served = graphql.build_client_schema(graphql.introspection_from_schema(schema._schema))
    assert graphql.find_breaking_changes(graphql.build_schema(CONTRACT.read_text()), served) == []
