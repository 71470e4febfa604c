"""The `doctor` command's checks of the program that renders Kustomize sources, and of the sandbox that it runs in."""

import asyncio

from gateway.cli.doctor.records import Check
from gateway.model.application import App
from gateway.render.kustomize.program import INSTALL_ADVICE
from gateway.runtime.sandbox import Sandbox
from gateway.startup.app import Gateway


def _uses_kustomize(app: App) -> bool:
    return "Kustomize" in app.source_types or any(pinned.source.kustomize is not None for pinned in app.sources)


async def check_kustomize(gateway: Gateway) -> Check:
    program = gateway.renderers.kustomize
    if program:
        path = program.command[0]
        if version := await asyncio.to_thread(getattr, program, "version"):
            return Check("ok", "kustomize", f"{version}, at {path}")
        remedy = f"{INSTALL_ADVICE}: the program itself, since the sandbox lets no script start another"
        return Check("warning", "kustomize", f"{path} does not tell its version", remedy)
    count = sum(_uses_kustomize(app) for plane in gateway.fleet.planes.values() for app in plane.apps.values())
    if count:
        return Check("warning", "kustomize", f"not installed, so {count:,} of the apps get no objects", INSTALL_ADVICE)
    return Check("ok", "kustomize", f"not installed, and no app is known to need it; if one does, {INSTALL_ADVICE}")


def check_sandbox(sandbox: Sandbox) -> Check:
    parts = {"Landlock": sandbox.confines_files, "seccomp filters": sandbox.closes_network}
    missing = [name for name, is_present in parts.items() if not is_present]
    if not missing:
        return Check("ok", "sandbox", "renderers get no network, and no file but their copy")
    detail = f"this kernel offers no {' and no '.join(missing)}, so only the gateway's own checks confine renderers"
    return Check("warning", "sandbox", detail, "use Linux 5.13 or later, with Landlock among its security modules")
