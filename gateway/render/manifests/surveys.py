"""Tells what a rendering would involve without running a renderer, which is far quicker than rendering it."""

import re
from typing import NamedTuple

from gateway.model.installation import ARGOCD_GROUPS
from gateway.render.manifests.plans import Plans
from gateway.render.packaged_tree import PackagedTree

_ARGOCD_API = re.compile("|".join(rf"{re.escape(group)}/v" for group in ARGOCD_GROUPS).encode())


class Survey(NamedTuple):
    repositories: frozenset[str]  # the URLs of remote bases and of chart repositories
    names_argocd_api: bool  # so it may render an Application, an ApplicationSet or an AppProject
    reasons: tuple[str, ...]  # why a part is not surveyed
    may_change: bool

    @classmethod
    def of(cls, plans: Plans, *, names_argocd_api: bool) -> "Survey":
        bases = (base.url for plan in plans.sources for base in plan.remote_bases)
        trees = (file.location.tree for build in plans.builds for file in build.files.values())
        packages = (tree.repo_url for tree in trees if isinstance(tree, PackagedTree))
        lacking = (plan for plan in plans.sources if plan.build is None or plan.is_partial)
        reasons = tuple(reason for plan in lacking for reason in plan.reasons)
        return cls(frozenset((*bases, *packages)), names_argocd_api, reasons, plans.may_change)


def names_argocd_api(text: bytes) -> bool:
    return _ARGOCD_API.search(text) is not None
