"""Starting, awaiting and stopping local servers."""

import http.client
import itertools
import random
import socket
import subprocess
import time
from contextlib import suppress
from functools import cached_property

from tests.lab import tools

LOOPBACK = "127.0.0.1"
# Below the range that the system hands out, where an outgoing connection could take a port before its server starts.
_PORTS = itertools.cycle(random.Random().sample(range(12_000, 32_000), 20_000))


def free_port():
    for port in itertools.islice(_PORTS, 1_000):
        with socket.socket() as probe, suppress(OSError):
            probe.bind((LOOPBACK, port))
            return port
    raise OSError("no port is free")


def wait_for(what, ready, seconds=120):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        try:
            if result := ready():
                return result
        except (OSError, http.client.HTTPException):
            pass
        time.sleep(0.1)
    raise TimeoutError(f"{what}: not after {seconds:.0f} s")


class Processes:
    """Named background processes that work, and log, in one folder."""

    def __init__(self, folder):
        self.folder = folder.resolve()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.running = {}

    @cached_property
    def env(self):
        return tools.environment()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self, name, *command, **env):
        with (self.folder / f"{name}.log").open("ab") as log:
            self.running[name] = subprocess.Popen(
                [str(word) for word in command],
                env=self.env | env,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def stop(self, *names):
        for name in names or reversed(list(self.running)):
            process = self.running.pop(name)
            process.kill()
            process.wait()

    def run(self, *command, stdin=None):
        words = [str(word) for word in command]
        done = subprocess.run(words, env=self.env, cwd=self.folder, input=stdin, text=True, capture_output=True)
        if done.returncode:
            raise RuntimeError(f"{' '.join(words)}: {done.stderr[:2000]}")
        return done.stdout
