"""The installed `gitops-gateway` program, run as a user runs it."""

import os
import pty
import queue
import subprocess
import sysconfig
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

PROGRAM = Path(sysconfig.get_path("scripts")) / "gitops-gateway"
_PATIENCE_SECONDS = 120


def _environment(variables):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("GATEWAY_", "NO_COLOR"))}
    # With no kubeconfig, a command that should have asked a URL cannot reach the developer's own cluster.
    return inherited | {"KUBECONFIG": os.devnull, "TERM": "xterm"} | variables


def run(*words, input=None, **variables):
    """Runs it with pipes for its output. Keywords are environment variables."""
    command, environment = [PROGRAM, *map(str, words)], _environment(variables)
    done = subprocess.run(
        command, env=environment, input=input, capture_output=True, text=True, timeout=_PATIENCE_SECONDS
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done


def run_on_terminal(*words, **variables):
    """Returns all that it wrote to a terminal."""
    screen, terminal = pty.openpty()
    with os.fdopen(screen, "rb", buffering=0) as shown:
        command = [PROGRAM, *map(str, words)]
        with subprocess.Popen(command, env=_environment(variables), stdout=terminal, stderr=terminal):
            os.close(terminal)
            text = b""
            with suppress(OSError):  # how a terminal says that it has closed
                while more := shown.read(4096):
                    text += more
    return text.decode().replace("\r\n", "\n")


def complete_in_bash(line, **variables):
    """Returns what bash offers for the last word of the line, after it has read the program's completion script."""
    script = """source <("$0" completion bash)
    COMP_WORDS=(gitops-gateway "$@") COMP_CWORD=$#
    _gitops_gateway_completion "$0"
    printf '%s\\n' "${COMPREPLY[@]}"
    """
    command = ["bash", "-c", script, PROGRAM, *line.split()]
    return subprocess.check_output(command, env=_environment(variables), text=True, timeout=_PATIENCE_SECONDS).split()


class Running:
    """A command in the background. `lines` has what it has printed so far, on either stream."""

    def __init__(self, process):
        self.process, self.lines = process, []
        self._unread = queue.SimpleQueue()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        for line in self.process.stdout:
            self.lines.append(line)
            self._unread.put(line)
        self._unread.put(None)

    def says(self, text):
        """Waits for a further line with this text. Fails if the command ends first."""
        with suppress(queue.Empty):
            while line := self._unread.get(timeout=_PATIENCE_SECONDS):
                if text in line:
                    return
        raise AssertionError(f"no line has {text!r}: {self.lines}")

    def ends(self, code, text=""):
        assert self.process.wait(_PATIENCE_SECONDS) == code, self.lines
        self._reader.join()
        assert text in self.lines[-1], self.lines


@contextmanager
def started(*words, **variables):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen([PROGRAM, *map(str, words)], env=_environment(variables), **streams) as process:
        try:
            yield Running(process)
        finally:
            process.kill()
