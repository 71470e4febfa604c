"""A standard output that is full or closed ends a command with a message, and no traceback."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.cli.program import run
from tests.running import COMMAND

pytestmark = pytest.mark.slow

COMMANDS = [["--help"], ["--version"], ["completion", "bash"], ["apps", "--files", "FLEET", "-o", "json"]]


@pytest.fixture(params=COMMANDS, ids=lambda words: words[0])
def command(request, tmp_path):
    (tmp_path / "fleet.json").write_text('{"apiVersion": "v1", "kind": "List", "items": []}')
    return [*COMMAND, *(str(tmp_path / "fleet.json") if word == "FLEET" else word for word in request.param)]


def ending(command, **options):
    done = subprocess.run(command, stderr=subprocess.PIPE, text=True, timeout=120, **options)
    return done.returncode, [line for line in done.stderr.splitlines() if not line.startswith("Warning:")]


def test_a_full_output(command):
    with Path("/dev/full").open("w") as full:
        assert ending(command, stdout=full) == (
            1,
            ["Error: writing to standard output failed: No space left on device"],
        )


def test_a_closed_output(command):
    assert ending(["sh", "-c", 'exec "$@" >&-', "sh", *command]) == (1, ["Error: standard output is closed"])


def test_a_reader_that_has_left(command):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w") as pipe:
        assert ending(command, stdout=pipe) == (1, [])


def test_a_terminal_commands_help_loads_none_of_the_server():
    done = run("apps", "--help", PYTHONPROFILEIMPORTTIME="1")
    assert "--project" in done.stdout and "--demo" in done.stdout
    assert "gateway.cli.terminal.commands" in done.stderr and "gateway.settings" not in done.stderr
