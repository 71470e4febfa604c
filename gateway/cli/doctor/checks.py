"""The `doctor` command's checks: what the gateway can reach and is permitted to do, and how to fix the rest."""

import asyncio
import shutil
from collections import Counter
from collections.abc import AsyncIterator, Iterator

import msgspec

from gateway.access.caller import Caller
from gateway.cli.doctor.argocd import check_argocd_apis
from gateway.cli.doctor.ledger import check_ledger
from gateway.cli.doctor.naming import check_naming
from gateway.cli.doctor.records import Check, Level
from gateway.cli.doctor.renderers import check_renderers
from gateway.cli.doctor.unsupported import check_settings
from gateway.errors import GatewayError
from gateway.fleet.plane import Plane
from gateway.fleet.view import FleetView
from gateway.joins.joins import Joins
from gateway.model.app_set import AppSet
from gateway.model.application import App
from gateway.model.kinds import Kind
from gateway.model.namespaces import Management
from gateway.model.sources import PinnedSource
from gateway.sources.kubernetes.connection import Connection
from gateway.sources.oidc import IssuerKeys
from gateway.sources.palette_api import ANY_PROJECT
from gateway.startup.app import Gateway

_REMOTES_TRIED = 20
_NAMESPACES_NAMED = 5


_RIGHTS = "let the account list and watch them (docs/clusters.md), and check that the API server is reachable"
_IF_UNREADABLE: dict[Kind, tuple[Level, str]] = {
    Kind.APPLICATION: ("problem", f"{_RIGHTS}; without cluster-wide rights, pass --namespace"),
    Kind.SECRET: (
        "warning",
        "optional: without them git uses your own credentials, and cluster generators are incomplete",
    ),
    Kind.CONFIG_MAP: ("warning", f"{_RIGHTS}; with authentication on, the policy is required"),
}
_NAMESPACE_REMEDIES = {
    Management.NAMESPACE_NOT_ENABLED: "if Argo CD does manage them, by a flag of its own, pass --application-namespace",
    Management.NAMESPACE_NOT_IN_PROJECT: "add the namespace to the project's sourceNamespaces, or remove the objects",
    Management.UNKNOWN: _RIGHTS,
}


def _kinds(plane: Plane) -> Iterator[Check]:
    for kind, known in plane.availability.items():
        subject = f"plane {plane.name}: {'Palette ' * (kind.value.family == 'palette')}{kind.value.kind}s"
        if known.stale:
            level, remedy = _IF_UNREADABLE.get(kind, ("problem", _RIGHTS))
            if not plane.options.in_cluster and not known.refused:
                level, remedy = "warning", "fix what is logged above, or leave its files out with --files-exclude"
            yield Check(level, subject, known.reason or "", remedy)
            if kind is Kind.APPLICATION and all(other.unknown for other in plane.availability.values()):
                return  # every kind failed for the same reason, so it is reported once
        elif known.served:
            yield Check("ok", subject, f"{len(plane.tables[kind]):,}")
        elif kind is Kind.APPLICATION:
            yield Check(
                "problem",
                subject,
                known.reason or "",
                "choose Argo CD's cluster with --context, or its API group with --argocd-group",
            )
        else:
            yield Check("ok", subject, "not installed")
    if plane.options.in_cluster and plane.apps and not plane.installation.projects:
        detail = f"none in the namespace {plane.options.argocd_namespace}, so no repository may be read"
        yield Check("problem", f"plane {plane.name}: AppProjects", detail, "name Argo CD's with --argocd-namespace")


def _namespaces(plane: Plane) -> Iterator[Check]:
    """Report the Applications and ApplicationSets that Argo CD is not known to manage, once for each cause."""
    rules = plane.installation.namespace_rules
    if rules is None:
        return
    items: list[App | AppSet] = [*plane.apps.values(), *plane.app_sets.values()]
    namespaces: dict[Management, Counter[str]] = {management: Counter() for management in Management}
    for item in items:
        namespaces[rules.management_of(item)][item.namespace] += 1
    some_are_managed = bool(namespaces.pop(Management.MANAGED))
    for management, counts in namespaces.items():
        if not counts:
            continue
        busiest = [name for name, _ in counts.most_common(_NAMESPACES_NAMED)]
        where = ", ".join(busiest) + (" and others" if len(counts) > len(busiest) else "")
        detail = (
            f"{counts.total():,} in {where}; for each, {rules.explain(management)}. "
            "They get no Secrets and no operations, and are hidden when authentication is on"
        )
        remedy = _NAMESPACE_REMEDIES[management]
        if management is Management.NAMESPACE_NOT_ENABLED and not some_are_managed:
            remedy = f"Argo CD seems to live outside {rules.home}: try --argocd-namespace {busiest[0]}"
        level: Level = "warning" if some_are_managed else "problem"
        yield Check(level, f"plane {plane.name}: unmanaged objects", detail, remedy)


async def _remote(joins: Joins, app: App, pinned: PinnedSource) -> Check:
    subject = f"git {pinned.source.repo_url}"
    (remote,) = await joins.remotes([(app, pinned.source)])
    try:
        if isinstance(remote, GatewayError):
            raise remote
        await joins.git.head(remote, pinned.source.target_revision, pinned.source.tag_prefix)
    except GatewayError as error:
        return Check(
            "problem", subject, str(error), "check --git-allow, the credentials, or pass --git-mirror (docs/git.md)"
        )
    return Check("ok", subject, "reachable")


async def _git(gateway: Gateway) -> list[Check]:
    if not shutil.which("git"):
        return [Check("problem", "git", "not on the PATH", "install git: values and commits need it")]
    joins = gateway.services.open_joins(FleetView(gateway.fleet))
    # Anyone may have written an unmanaged app, and its remote would be tried without Argo CD's credentials.
    apps = (
        app
        for plane in gateway.fleet.planes.values()
        for app in plane.apps.values()
        if plane.installation.management_of(app) is Management.MANAGED
    )
    remotes = {p.source.repo_url: (app, p) for app in apps for p in app.sources if p.source.is_git}
    checks = await asyncio.gather(*(_remote(joins, *use) for use in list(remotes.values())[:_REMOTES_TRIED]))
    if len(remotes) > _REMOTES_TRIED:
        checks.append(Check("warning", "git", f"{len(remotes) - _REMOTES_TRIED:,} more remotes were not tried"))
    return checks


async def _check_permission(connection: Connection, plane: str, needed_by: str, **attributes: str) -> Check:
    subject = f"plane {plane}: {attributes['verb']} {attributes['resource']}"
    review = msgspec.json.encode({"spec": {"resourceAttributes": attributes}})
    try:
        reply = await connection.request("POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", body=review)
    except GatewayError as error:
        return Check("problem", subject, str(error), "check that the API server is reachable")
    if reply.ok and reply.json()["status"]["allowed"]:
        return Check("ok", subject, "permitted")
    return Check("problem", subject, "not permitted", f"grant it to the account: {needed_by} needs it")


async def _access(gateway: Gateway) -> AsyncIterator[Check]:
    settings = gateway.settings
    for position, (name, (client, source)) in enumerate(gateway.clusters.items()):
        if settings.allow_writes and source.argocd_group:
            for namespace in settings.namespace or (settings.argocd_namespace,):
                where = {"group": source.argocd_group, "resource": "applications", "namespace": namespace}
                yield await _check_permission(client, name, "--allow-writes", verb="patch", **where)
        if settings.kubernetes_auth and position == 0:
            where = {"group": "authentication.k8s.io", "resource": "tokenreviews"}
            yield await _check_permission(client, name, "--kubernetes-auth", verb="create", **where)
    for plane in gateway.fleet.planes.values() if settings.authenticates else ():
        try:
            gateway.services.policies.rights(plane.installation, Caller("", "", {}, "", None))
            yield Check("ok", f"plane {plane.name}: policy", "readable")
        except GatewayError as error:
            remedy = "let the account list and watch ConfigMaps and AppProjects, fix it, or pass --rbac-config-map"
            yield Check("problem", f"plane {plane.name}: policy", str(error), remedy)
    if settings.oidc_issuer:
        keys = IssuerKeys(settings.oidc_issuer)
        try:
            await keys.refetch()
            yield Check("ok", "OIDC issuer", "its keys are readable")
        except GatewayError as error:
            yield Check("problem", "OIDC issuer", str(error), "check --oidc-issuer")
        finally:
            await keys.close()


async def _palette(gateway: Gateway) -> AsyncIterator[Check]:
    if not (api := gateway.services.open_joins(FleetView(gateway.fleet)).palette):
        return
    items = (item for plane in gateway.fleet.planes.values() for item in plane.palette_apps.values())
    one_each = {key.project: key for item in items if (key := api.key_for(item))}
    if not one_each:
        yield Check("warning", "Palette API", "not tried: no Palette Application has a UID")
    for project, result in zip(one_each, await api.deployments(list(one_each.values())), strict=True):
        scope = "any project" if project == ANY_PROJECT else project
        subject = f"Palette API: {scope or 'tenant scope'}"
        if isinstance(result, GatewayError):
            yield Check("problem", subject, str(result), "check --palette-url, the key and --palette-project")
        else:
            yield Check("ok", subject, "reachable")


async def run_checks(gateway: Gateway) -> list[Check]:
    checks = [check for plane in gateway.fleet.planes.values() for check in (*_kinds(plane), *_namespaces(plane))]
    checks += [check for plane in gateway.fleet.planes.values() for check in check_settings(plane)]
    checks += check_naming(gateway.fleet)
    checks += [check async for check in _access(gateway)]
    checks += [check async for check in check_argocd_apis(gateway)]
    checks += await check_ledger(gateway)
    checks += await _git(gateway)
    if any(plane.apps for plane in gateway.fleet.planes.values()):
        checks += await check_renderers(gateway)
    return checks + [check async for check in _palette(gateway)]
