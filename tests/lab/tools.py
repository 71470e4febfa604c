"""The programs that the lab runs, installed once from conda-forge."""

import asyncio
import fcntl
import hashlib
import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

DEFAULT_ARGOCD_VERSION = "3.4.3"
ARGOCD_VERSION = os.environ.get("TEST_ARGOCD_VERSION") or DEFAULT_ARGOCD_VERSION
HELM_3 = ["kubernetes-helm=3"]
PACKAGES = [
    "kubernetes-server=1.34",
    "kubernetes-client=1.34",
    "etcd",
    f"argocd-cli={ARGOCD_VERSION}",
    "redis-server",
    *HELM_3,
    "nodejs=22",
    "openssl",
]
HELM_4 = ["kubernetes-helm=4.2"]  # one prefix cannot hold two versions of a package
KUSTOMIZE = ["kustomize=5.8.1"]  # the version that Argo CD ships
POSTGRES = ["postgresql=18"]
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "gitops-gateway-tests"


async def _install(packages, prefix):
    import rattler  # here, since `make demo` goes on without it

    records = await rattler.solve(["conda-forge"], packages, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False)


@cache
def _installed(*packages, folder=CACHE, seconds=None):
    """The folder that holds the packages' programs. The first call installs them."""
    prefix = folder / hashlib.sha256(" ".join(packages).encode()).hexdigest()[:12]
    prefix.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "installed").exists():
            with ThreadPoolExecutor(1) as thread:  # The caller's own thread may be running an event loop.
                thread.submit(asyncio.run, asyncio.wait_for(_install(packages, prefix), seconds)).result()
            (prefix / "installed").touch()
    return prefix / "bin"


def installed_within(seconds, packages):
    """The folder that holds the packages' programs. Raises TimeoutError if installing them takes longer."""
    return _installed(*packages, seconds=seconds)


def programs():
    """The folder that holds the lab's programs."""
    return _installed(*PACKAGES)


def helm(version):
    """The `helm` program of major version 3 or 4."""
    return _installed(*{3: PACKAGES, 4: HELM_4}[version]) / "helm"


def kustomize():
    return _installed(*KUSTOMIZE) / "kustomize"


def postgres():
    """Root runs PostgreSQL as another user, who may not be able to enter root's home."""
    return _installed(*POSTGRES, folder=Path("/var/cache") / CACHE.name if os.geteuid() == 0 else CACHE)


def environment():
    return {**os.environ, "PATH": os.pathsep.join(map(str, (programs(), kustomize().parent, os.environ["PATH"])))}


if __name__ == "__main__":
    print(programs())
