"""What the latest release offered still works. The files beside this one are copies from that release."""

import json
from importlib import import_module
from pathlib import Path

import click
import graphql
import pytest

from gateway.cli.main import main
from gateway.graph.schema import print_sdl
from gateway.settings import Settings

HERE = Path(__file__).parent
NAMES = json.loads((HERE / "names.json").read_text())
APPLY_ERRORS = ["BadUserInput", "Forbidden", "LimitExceeded", "SourceUnavailable", "Unauthenticated"]


def build(sdl):
    return graphql.build_schema(sdl, assume_valid_sdl=True)  # the SDL imports @key and does not define it


def entity_keys(schema):
    nodes = [type.ast_node for type in schema.type_map.values() if type.ast_node]
    return {(node.name.value, graphql.print_ast(directive)) for node in nodes for directive in node.directives or ()}


def test_the_schema_breaks_no_released_query():
    released, current = build((HERE / "schema.graphql").read_text()), build(print_sdl())
    assert graphql.find_breaking_changes(released, current) == []
    assert [
        change for change in graphql.find_dangerous_changes(released, current) if "DEFAULT" in change.type.name
    ] == []
    assert entity_keys(current) >= entity_keys(released) != set()


@pytest.mark.parametrize("command", NAMES["commands"])
def test_a_command_takes_every_released_flag(command):
    options = main.commands[command].get_params(click.Context(main.commands[command]))
    flags = {flag for option in options for flag in (*option.opts, *option.secondary_opts)}
    assert set(NAMES["commands"][command]) - flags == set()


def test_every_released_setting_is_still_a_variable_and_a_key_of_the_config_file():
    assert set(NAMES["settings"]) - set(Settings.model_fields) == set()


@pytest.mark.parametrize(
    ("module", "names"),
    [
        ("gateway.writes.apply", NAMES["apply_api"]),
        ("gateway.sources.kubernetes.client", ["Client", "ClusterChoice"]),
        ("gateway.model.errors", APPLY_ERRORS),
    ],
)
def test_the_apply_api_keeps_its_import_paths(module, names):
    assert set(names) - set(dir(import_module(module))) == set()
