"""The progress line on a terminal: it stays on one row, and leaves nothing beside a line of the log."""

import os
import pty
import subprocess
import sys
import termios
from contextlib import suppress

from gateway.cli.terminal.progress import _ERASE

PROLOGUE = """
import logging, time
from gateway.cli import startup
from gateway.cli.terminal import progress as module
module._DELAY_SECONDS = 0
def wait_until_shown():
    while not module._LINE._shown:
        time.sleep(0.01)
"""


def on_terminal(code, columns):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, columns))
    with os.fdopen(screen, "rb", buffering=0) as shown:
        command, environment = [sys.executable, "-c", PROLOGUE + code], os.environ | {"TERM": "xterm"}
        subprocess.run(command, env=environment, stderr=terminal, check=True, timeout=60)
        os.close(terminal)
        text = b""
        with suppress(OSError):  # how a terminal says that it has closed
            while more := shown.read(4096):
                text += more
    return text.decode()


def test_a_long_message_is_cut_to_one_row():
    shown = on_terminal('with module.progress("Listing " + "x" * 100): wait_until_shown()', columns=40)
    line = shown.split(_ERASE)[1].rstrip("\r")
    assert line.startswith("Listing xxx")
    assert line.endswith("s)")
    assert len(line) < 40


def test_the_line_is_erased_before_a_line_of_the_log():
    code = """
startup.read_settings(None, {"demo": True})
with module.progress("Listing " + "x" * 60):
    wait_until_shown()
    logging.getLogger("gateway").warning("short")
"""
    before = on_terminal(code, columns=80).partition("warning short")[0]
    assert "Listing" in before
    assert "Listing" not in before.rpartition(_ERASE)[2]
