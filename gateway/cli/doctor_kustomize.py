"""The `doctor` command's check of the program that renders Kustomize sources."""

import asyncio

from gateway.app import Gateway
from gateway.cli.checks import Check
from gateway.model.application import App
from gateway.values.kustomize.program import INSTALL_ADVICE


def _uses_kustomize(app: App) -> bool:
    return "Kustomize" in app.source_types or any(pinned.source.kustomize is not None for pinned in app.sources)


async def check_kustomize(gateway: Gateway) -> Check:
    program = gateway.services.external.rendering.kustomize
    if program:
        path = program.command[0]
        if version := await asyncio.to_thread(getattr, program, "version"):
            return Check("ok", "kustomize", f"{version}, at {path}")
        return Check("warning", "kustomize", f"{path} does not tell its version", INSTALL_ADVICE)
    count = sum(_uses_kustomize(app) for plane in gateway.fleet.planes.values() for app in plane.apps.values())
    if count:
        return Check("warning", "kustomize", f"not installed, so {count:,} of the apps get no objects", INSTALL_ADVICE)
    return Check("ok", "kustomize", f"not installed, and no app is known to need it; if one does, {INSTALL_ADVICE}")
