"""Finds every use of the chart's values in the docs, and checks it with real Helm and the gateway's settings."""

import json
import re
import shlex
import textwrap

import pytest
import yaml

from gateway.settings import Settings
from tests.deploy.chart import DEPLOY, NAME, helm, objects_in, pod_of, render, settings_of

ROOT = DEPLOY.parent
FILES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
PAGES = {path.relative_to(ROOT).as_posix().removeprefix("docs/guides/"): path.read_text() for path in FILES}
SCHEMA = json.loads((DEPLOY / "chart/values.schema.json").read_text())

CODE_BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)
# A YAML block is the chart's values, unless it has a `kind` or opens with a comment that names another file.
OTHER_YAML = re.compile(r"^kind: |\A# (?!values\.yaml)", re.MULTILINE)
ABOUT_OUR_CHART = re.compile(r"the Helm chart|running\.md", re.IGNORECASE)
# Such as `git.allow`, `auth.none: true` or `replicas=1`. `.secretKey` stands beside the name before it.
VALUE_NAME = re.compile(r"`(\.?[a-z][a-zA-Z]*(?:\.[a-z][a-zA-Z]*)*)(?:(?:: |=)[^`]+)?`")
NOT_VALUES = re.compile(r"policy\.(csv|default)|extensions\..*|.*\.(txt|yaml|json|md|db|crt|toml|graphql)")


def values_blocks():
    for page, text in PAGES.items():
        for language, block in CODE_BLOCK.findall(text):
            block = textwrap.dedent(block)
            if language in ("yaml", "yml") and not OTHER_YAML.search(block):
                yield pytest.param(block, id=f"{page}: {block.splitlines()[0]}")


def set_flags():
    """Yield the `--set` flags of each Helm command, and of each code span that is only such flags."""
    for page, text in PAGES.items():
        lines = text.replace("\\\n", " ")
        for command in re.findall(r"(?:\bhelm (?:install|upgrade|template) |(?<=`)(?=--set[ =-]))[^`\n]*", lines):
            words = " ".join(shlex.quote(word) for word in shlex.split(command, comments=True))
            flags = [
                word for flag in re.findall(r"--set(?:-\w+)?[ =](?:'[^']*'|\S+)", words) for word in shlex.split(flag)
            ]
            if flags:
                yield pytest.param(flags, id=f"{page}: {' '.join(flags)}")


def value_names(page):
    """Yield the dotted names in running.md, and in other pages' paragraphs about the chart."""
    for paragraph in CODE_BLOCK.sub("", PAGES[page]).split("\n\n"):
        if page != "running.md" and not ABOUT_OUR_CHART.search(paragraph):
            continue
        parent = ""
        for name in VALUE_NAME.findall(paragraph):
            if name.startswith("."):
                name = parent + name
            parent = name.rpartition(".")[0]
            if parent and not NOT_VALUES.fullmatch(name):
                yield name


def is_in_schema(name):
    node = SCHEMA
    for key in name.split("."):
        if "properties" not in node:
            return "object" in node.get("type", "") or node.get("$ref", "").endswith("textMap")
        if key not in node["properties"]:
            return False
        node = node["properties"][key]
    return True


def check_that_the_gateway_accepts(objects):
    assert settings_of(objects).auth_mode_is_set
    (container,) = pod_of(objects)["containers"]
    variables = {each["name"] for each in container["env"] if each["name"].startswith("GATEWAY_")}
    assert variables <= {f"GATEWAY_{name.upper()}" for name in Settings.model_fields}


@pytest.mark.slow
@pytest.mark.parametrize("block", list(values_blocks()))
def test_a_values_block_renders_and_changes_the_release(block):
    objects = render(**yaml.safe_load(block))
    check_that_the_gateway_accepts(objects)
    assert objects != render()


@pytest.mark.slow
@pytest.mark.parametrize("flags", list(set_flags()))
def test_a_command_line_renders(flags):
    check_that_the_gateway_accepts(objects_in(helm("template", NAME, DEPLOY / "chart", *flags, values={})))


def test_every_value_that_the_prose_names_exists():
    assert [(page, name) for page in PAGES for name in value_names(page) if not is_in_schema(name)] == []


def test_each_kind_of_example_is_found():
    assert {"running.md: auth:", "release.md: naming:"} <= {block.id for block in values_blocks()}
    assert ["--set", "replicas=1,ledger.volume.enabled=true"] in [flags.values[0] for flags in set_flags()]
    assert {"auth.none", "ledger.postgres.secretKey"} <= set(value_names("running.md"))


@pytest.mark.slow
def test_the_values_in_the_release_guide_mean_what_its_flags_do():
    blocks = [block for _, block in CODE_BLOCK.findall(PAGES["release.md"])]
    (command,) = (block for block in blocks if "--service-key" in block)
    (values,) = (block for block in blocks if block.startswith("naming:"))
    _, _, *flags = shlex.split(command.replace("\\\n", " "))
    assert settings_of(render(**yaml.safe_load(values))) == settings_of(render(extraArgs=flags))
