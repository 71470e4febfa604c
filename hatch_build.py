"""Bundles web/ into gateway/http/static/ for a wheel or an editable install. Also runs as a script."""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ROOT = Path(__file__).resolve().parent
PROJECT, STATIC = ROOT / "web", ROOT / "gateway" / "http" / "static"
STAMP = "sources.sha256"
OPT_OUT = "GITOPS_GATEWAY_NO_NPM"
_INPUTS = ("package.json", "package-lock.json", "build.js", "icon.svg", "board/src/**/*.*", "graphiql/**/*.*")


def _sources() -> dict[str, bytes]:
    paths = sorted(path for pattern in _INPUTS for path in PROJECT.glob(pattern))
    return {path.relative_to(PROJECT).as_posix(): path.read_bytes() for path in paths}


def _run(folder: Path, *command: str) -> None:
    if status := subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL).returncode:
        raise SystemExit(
            f"web: `{' '.join(command)}` failed with status {status}. It needs Node.js 20 or later and an npm "
            f"registry. To build without the board and GraphiQL, set {OPT_OUT}=1."
        )


def _build(npm: str, sources: dict[str, bytes], digest: str) -> None:
    # Elsewhere, so that the checkout gets no node_modules and a failure leaves no half of a bundle.
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name, content in sources.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        _run(folder, npm, "ci", "--omit=dev", "--ignore-scripts", "--prefer-offline", "--no-audit", "--no-fund")
        _run(folder, "node", "build.js", "static")
        shutil.rmtree(STATIC, ignore_errors=True)
        shutil.copytree(folder / "static", STATIC)
    (STATIC / STAMP).write_text(digest)


def bundle() -> None:
    sources = _sources()
    digest = hashlib.sha256(repr(sources).encode()).hexdigest()
    if (STATIC / STAMP).exists() and (STATIC / STAMP).read_text() == digest:
        return
    npm = shutil.which("npm")
    if npm and not os.environ.get(OPT_OUT):
        _build(npm, sources, digest)
        return
    shutil.rmtree(STATIC, ignore_errors=True)  # made from other sources
    print("web: building without npm, so there is no board, and GraphiQL needs the internet.", file=sys.stderr)


class WebHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        bundle()


if __name__ == "__main__":
    bundle()
