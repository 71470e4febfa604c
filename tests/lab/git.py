"""Git repositories to test with, and a daemon that serves them."""

import os
import socket
import subprocess
import time
from dataclasses import dataclass

from prometheus_client import REGISTRY

from tests.lab.processes import LOOPBACK, Processes, free_port, wait_for


def git_calls():
    """How many git processes the gateways in this process have started."""
    counts = ({"system": "git", "outcome": outcome} for outcome in ("ok", "failed"))
    return sum(REGISTRY.get_sample_value("gateway_upstream_calls_total", labels) or 0 for labels in counts)


@dataclass(frozen=True)
class Symlink:
    target: str


class Repository:
    """A bare repository. `url` is where a daemon serves it, or any name to mirror it under."""

    def __init__(self, folder, url=None):
        self.folder, self.url = folder, url
        folder.mkdir(parents=True)
        self.git("init", "-q", "--bare", "-b", "main")
        # Hosted remotes let a client fetch by commit id and filter blobs.
        for option in ("allowAnySHA1InWant", "allowFilter"):
            self.git("config", f"uploadpack.{option}", "true")

    def git(self, *arguments, stdin=None):
        done = subprocess.run(["git", "-C", self.folder, *arguments], input=stdin, capture_output=True, check=True)
        return done.stdout.decode().strip()

    def commit(self, message, files, branch="main", seconds=None):
        """Write `files` (text, bytes, a Symlink, or None to delete) and return the new commit."""

        def data(content):
            content = content.encode() if isinstance(content, str) else content
            return b"data %d\n%s\n" % (len(content), content)

        parent = self.git("for-each-ref", "--format=%(objectname)", f"refs/heads/{branch}")
        header = f"commit refs/heads/{branch}\ncommitter Lab <lab@example.test> {seconds or int(time.time())} +0000\n"
        stream = [header.encode(), data(message), f"from {parent}\n".encode() if parent else b""]
        for path, content in files.items():
            if content is None:
                stream.append(f"D {path}\n".encode())
            elif isinstance(content, Symlink):
                stream.append(f"M 120000 inline {path}\n".encode() + data(content.target))
            else:
                stream.append(f"M 644 inline {path}\n".encode() + data(content))
        self.git("fast-import", "--quiet", stdin=b"".join(stream))
        return self.git("rev-parse", branch)


class GitDaemon(Processes):
    ALLOW = f"git://{LOOPBACK}:*"

    def __init__(self, folder):
        super().__init__(folder)
        self.env = dict(os.environ)  # it needs none of the lab's programs
        self.port = free_port()

    def boot(self):
        # Run directly: `git daemon` would leave this as a child that outlives it.
        daemon = f"{self.run('git', '--exec-path').strip()}/git-daemon"
        where = (f"--base-path={self.folder}", f"--listen={LOOPBACK}", f"--port={self.port}", "--reuseaddr")
        self.start("git", daemon, "--export-all", *where)
        wait_for("git daemon", lambda: socket.create_connection((LOOPBACK, self.port)).close() is None)
        return self

    def repository(self, name):
        return Repository(self.folder / f"{name}.git", f"git://{LOOPBACK}:{self.port}/{name}.git")
