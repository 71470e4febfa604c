"""The repository's npm projects, run with the lab's Node.js. Their packages are installed once, into the cache."""

import fcntl
import hashlib
import shutil
import socket
import subprocess
import sys
from pathlib import Path

from tests.lab import tools
from tests.lab.processes import LOOPBACK, Processes, free_port, wait_for

ROOT = Path(__file__).resolve().parents[2]
_MANIFESTS = ("package.json", "package-lock.json")
_LOOPBACK_ONLY = ROOT / "tests" / "node" / "loopback-only.js"


def packages(project):
    digest = hashlib.sha256(b"".join((project / name).read_bytes() for name in _MANIFESTS)).hexdigest()
    folder = tools.CACHE / f"npm-{digest[:12]}"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "installed").exists():
            for name in _MANIFESTS:
                shutil.copy(project / name, folder)
            install = ["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund"]
            subprocess.run(install, cwd=folder, env=tools.environment(), check=True)
            (folder / "installed").touch()
    return folder / "node_modules"


def bundle_pages():
    """The checkout may have been installed without npm, or before web/ last changed."""
    environment = tools.environment()
    with (tools.CACHE / "web-lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        subprocess.run([sys.executable, ROOT / "hatch_build.py"], env=environment, check=True)


class NodeProject(Processes):
    """A copy of a project, in which a program that tries to leave loopback is stopped."""

    def __init__(self, folder, project):
        super().__init__(folder)
        ignored = shutil.ignore_patterns("node_modules", "*.py", "__pycache__")
        shutil.copytree(ROOT / project, self.folder, ignore=ignored, dirs_exist_ok=True)
        (self.folder / "node_modules").symlink_to(packages(ROOT / project))
        self.env["NODE_OPTIONS"] = f"--import={_LOOPBACK_ONLY.as_uri()}"
        self.env["NODE_COMPILE_CACHE"] = str(tools.CACHE / "node-compile-cache")

    def serve(self, name, *arguments):
        """Run a server that takes its port from PORT, and give its URL once it listens."""
        port = free_port()
        self.start(name, "node", *arguments, PORT=str(port))

        def listening():
            assert self.running[name].poll() is None, self.log(name)
            return socket.create_connection((LOOPBACK, port)).close() is None

        wait_for(name, listening)
        return f"http://{LOOPBACK}:{port}"

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()


if __name__ == "__main__":
    bundle_pages()
    for project in ("tests/node", "deploy/federation"):
        print(packages(ROOT / project))
