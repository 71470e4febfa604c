"""The `doctor` command's checks of the programs that render apps, and of the sandbox that they run in."""

import asyncio
from collections.abc import Callable

import msgspec

from gateway.cli.doctor.records import Check
from gateway.errors import GatewayError
from gateway.model.application import App
from gateway.render.helm.program import INSTALL_ADVICE as HELM_ADVICE
from gateway.render.helm.program import Helms
from gateway.render.helm.versions import shipped_helm_version
from gateway.render.jsonnet.program import INSTALL_ADVICE as JSONNET_ADVICE
from gateway.render.jsonnet.program import Jsonnet
from gateway.render.kustomize.program import INSTALL_ADVICE
from gateway.runtime.budget import Budget
from gateway.runtime.sandbox import Sandbox
from gateway.startup.app import Gateway


async def check_renderers(gateway: Gateway) -> list[Check]:
    return [
        await check_helm(gateway),
        await check_kustomize(gateway),
        await check_jsonnet(gateway),
        check_sandbox(Sandbox.of_this_kernel()),
    ]


def _not_installed(gateway: Gateway, subject: str, needs_it: Callable[[App], bool], advice: str) -> Check:
    count = sum(needs_it(app) for plane in gateway.fleet.planes.values() for app in plane.apps.values())
    if count:
        return Check("warning", subject, f"not installed, so {count:,} of the apps get no objects", advice)
    return Check("ok", subject, f"not installed, and no app is known to need it; if one does, {advice}")


def _uses_helm(app: App) -> bool:
    return "Helm" in app.source_types or any(each.source.helm is not None or each.source.chart for each in app.sources)


def _describe_helms(helms: Helms) -> str:
    return "; ".join(f"{program.version}, at {program.path}" for program in helms.programs)


async def check_helm(gateway: Gateway) -> Check:
    helms = gateway.renderers.helms
    if not helms.programs:
        return _not_installed(gateway, "helm", _uses_helm, HELM_ADVICE)
    try:
        found = await asyncio.to_thread(_describe_helms, helms)
    except GatewayError as error:
        return Check("warning", "helm", str(error), HELM_ADVICE)
    installed = helms.by_major_version()
    if not installed:
        return Check("warning", "helm", f"{found}, but only Helm 3 and 4 are used", HELM_ADVICE)
    for name, plane in gateway.fleet.planes.items():
        wanted = helms.chosen_version or shipped_helm_version(plane.installation.argocd_version)
        if wanted and wanted not in installed and any(map(_uses_helm, plane.apps.values())):
            detail = f"{found}, but plane {name} needs Helm {wanted}, so objects are incomplete where the two differ"
            return Check("warning", "helm", detail, HELM_ADVICE)
    return Check("ok", "helm", found)


def _has_jsonnet_settings(app: App) -> bool:
    """Tell the apps that are sure to use Jsonnet. Only the files in git show the others."""
    settings = (msgspec.json.decode(each.source.directory) for each in app.sources if each.source.directory)
    return any(type(each.get("jsonnet")) is dict and any(each["jsonnet"].values()) for each in settings)


def _try_jsonnet(program: Jsonnet) -> None:
    program.evaluate(["/empty"], {"/empty": b"{}"}, {}, (), (), Budget())


async def check_jsonnet(gateway: Gateway) -> Check:
    program = gateway.renderers.jsonnet
    if program is None:
        return _not_installed(gateway, "jsonnet", _has_jsonnet_settings, JSONNET_ADVICE)
    try:
        await asyncio.to_thread(_try_jsonnet, program)
    except GatewayError as error:
        remedy = "run the gateway with Python itself, not a script that starts it, and install gojsonnet again"
        return Check("warning", "jsonnet", f"{program.module} does not run: {error}", remedy)
    return Check("ok", "jsonnet", f"gojsonnet {program.version}")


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
    return _not_installed(gateway, "kustomize", _uses_kustomize, INSTALL_ADVICE)


def check_sandbox(sandbox: Sandbox) -> Check:
    parts = {"Landlock": sandbox.confines_files, "seccomp filters": sandbox.closes_network}
    missing = [name for name, is_present in parts.items() if not is_present]
    if not missing:
        return Check("ok", "sandbox", "renderers get no network, and no file but their copy")
    detail = f"this kernel offers no {' and no '.join(missing)}, so only the gateway's own checks confine renderers"
    return Check("warning", "sandbox", detail, "use Linux 5.13 or later, with Landlock among its security modules")
