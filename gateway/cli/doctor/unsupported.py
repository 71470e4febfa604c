"""The `doctor` command's list of the settings in use that the gateway does not know, or does not support."""

from collections import defaultdict
from collections.abc import Iterator

from gateway.cli.doctor.records import Check
from gateway.fleet.plane import Plane
from gateway.model import argocd_settings as table
from gateway.model.argocd_settings import Answer, Place, Support
from gateway.model.unsupported import Unsupported
from gateway.render.kustomize.options import parse_build_options
from gateway.render.request import has_excluded_objects
from gateway.render.unsupported import unsupported_settings

_USERS_NAMED = 3
_REMEDY = "remove it if it is not needed, or upgrade the gateway (docs/argocd.md)"
_EFFECTS = {
    Answer.VALUES: "values",
    Answer.INPUTS: "inputs",
    Answer.MANIFESTS: "manifests",
    Answer.BLOCKERS: "blockers",
}


def check_settings(plane: Plane) -> Iterator[Check]:
    """Report each setting once, with some of the objects that have it."""
    users = defaultdict[Unsupported, dict[str, None]](dict)
    for setting, user in _uses(plane):
        users[setting][user] = None
    for setting, names in users.items():
        named = ", ".join(list(names)[:_USERS_NAMED])
        more = f" and {len(names) - _USERS_NAMED:,} more" if len(names) > _USERS_NAMED else ""
        where = f" (in {named}{more})" if named else ""
        detail = f"{setting.reason}{where}{_effect(setting.rule.affects)}"
        if setting.rule.affects or setting.rule.support is Support.NOT_SUPPORTED:
            yield Check("warning", f"plane {plane.name}: settings", detail, _REMEDY)
        else:
            yield Check("ok", f"plane {plane.name}: settings", f"{detail}. It is taken to have no effect")


def _effect(affects: Answer) -> str:
    incomplete = ", ".join(name for answer, name in _EFFECTS.items() if answer & affects)
    effect = f". Incomplete where it applies: {incomplete}" if incomplete else ""
    return f"{effect}. Syncs under it are not pinned" if affects & Answer.PINNING else effect


def _uses(plane: Plane) -> Iterator[tuple[Unsupported, str]]:
    """Yield each setting with an object that has it, or with no name if it holds for the whole plane."""
    installation = plane.installation
    options = parse_build_options(installation.settings.get("kustomize.buildOptions"))
    yield from ((setting, "") for setting in (*installation.unsupported_settings, *options.unknown))
    if installation.lists_lfs_repositories:
        yield Unsupported.of(table.LFS_IN_ARGOCD_CM), ""
    for cluster in installation.clusters:
        yield from ((setting, cluster.secret_name) for setting in cluster.unsupported)
    for secret in installation.repo_secrets:
        yield from ((setting, secret.secret_name) for setting in secret.unsupported)
        if secret.enable_lfs:
            yield Unsupported.of(table.LFS), secret.secret_name
    for app in plane.app_index.ordered():
        sources = [pinned.source for pinned in app.sources] + ([app.hydrator.dry_source] if app.hydrator else [])
        for source in sources:
            for setting in unsupported_settings(source, app.effective_project, installation):
                if setting.rule.place is Place.SOURCE or setting.rule.is_conditional:
                    yield setting, app.name
            if source.chart and "helm" in installation.disabled_tools:
                yield Unsupported.of(table.PACKAGE_WITHOUT_HELM), app.name
        if has_excluded_objects(app):
            yield Unsupported.of(table.EXCLUDED_KINDS), app.name
