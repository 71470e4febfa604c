"""Decides whether two states whose settings are equal have different inputs."""

from gateway.compare.files import InputChange
from gateway.compare.pairing import PairedInputs
from gateway.compare.results import Compared
from gateway.formats.semver import is_fixed_revision
from gateway.render.inputs.records import PackagedSource, Role


def inputs_differ(paired: PairedInputs, files: Compared[list[InputChange]]) -> Compared[bool]:
    """One known difference is enough for True. False needs every input of both states to be known."""
    if files.value or _package_moved(paired) or _expanded_revision_moved(paired):
        return Compared(True)
    packages = (*paired.later.packages, *paired.earlier.packages)
    floating = [_floating_reason(each) for each in packages if each.revision and not is_fixed_revision(each.revision)]
    if files.reasons or floating:
        return Compared(None, tuple(dict.fromkeys((*files.reasons, *floating))), files.error)
    return Compared(False)


def _package_moved(paired: PairedInputs) -> bool:
    earlier = {each.position: each.revision for each in paired.earlier.packages}
    return any(
        each.revision and earlier.get(each.position) not in (None, each.revision) for each in paired.later.packages
    )


def _expanded_revision_moved(paired: PairedInputs) -> bool:
    """Tell whether the commit id itself is rendered, through $ARGOCD_APP_REVISION, and is another one."""
    if not (paired.earlier.uses_revision or paired.later.uses_revision):
        return False
    return any(pair.newest.role is not Role.REMOTE_BASE and pair.commit_range() for pair in paired.checkouts)


def _floating_reason(package: PackagedSource) -> str:
    name = package.chart or "the artifact"
    return f"{name} in {package.repo_url} was recorded as {package.revision}, which may stand for several versions"
