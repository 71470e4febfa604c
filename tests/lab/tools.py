"""The programs that the lab runs, installed once from conda-forge."""

import asyncio
import fcntl
import hashlib
import os
from functools import cache
from pathlib import Path

import rattler

PACKAGES = [
    "kubernetes-server=1.34",
    "kubernetes-client=1.34",
    "etcd",
    "argocd-cli=3.4.3",
    "redis-server",
    "kubernetes-helm=3",
    "nodejs=22",
    "openssl",
]
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "gitops-gateway-tests"


async def _install(prefix):
    records = await rattler.solve(["conda-forge"], PACKAGES, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False)


@cache
def programs():
    """The folder that holds the programs. The first call, which installs them, needs no running event loop."""
    prefix = CACHE / hashlib.sha256(" ".join(PACKAGES).encode()).hexdigest()[:12]
    prefix.mkdir(parents=True, exist_ok=True)
    with (CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "installed").exists():
            asyncio.run(_install(prefix))
            (prefix / "installed").touch()
    return prefix / "bin"


def environment():
    return {**os.environ, "PATH": f"{programs()}{os.pathsep}{os.environ['PATH']}"}


if __name__ == "__main__":
    print(programs())
