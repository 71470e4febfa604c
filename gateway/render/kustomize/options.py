"""Reads argocd-cm's `kustomize.buildOptions`. Only fixed flags that are known to be safe reach the program."""

import re
from typing import NamedTuple

from gateway.model.argocd_settings import OPTIONS_FOR_HELM, Place, Support, rule_for
from gateway.model.unsupported import Unsupported

_UNRESTRICTED = "--load-restrictor=LoadRestrictionsNone"
_OLD_SPELLINGS = {"--load-restrictor=none": _UNRESTRICTED}
_ENABLES_HELM = re.compile(r"--enable[-_]helm(?:=true)?(?!\S)")
_FLAG = re.compile(r"(-[^\s=]+)(?:(?:=|\s+(?!-))(\S+))?")


class BuildOptions(NamedTuple):
    flags: tuple[str, ...]
    unknown: tuple[Unsupported, ...]  # the flags that are not passed, and may matter
    enables_helm: bool
    unknown_for_charts: tuple[Unsupported, ...] = ()  # those that matter only to `helmCharts`

    @property
    def restricts_loading(self) -> bool:
        return _UNRESTRICTED not in self.flags


def parse_build_options(text: str | None) -> BuildOptions:
    """`text` is None if argocd-cm is not known. Whatever can only make a build fail is then allowed."""
    if text is None:
        return BuildOptions((_UNRESTRICTED,), (), enables_helm=True)
    flags, unknown, for_charts = [], [], []
    for written, value in _FLAG.findall(text):
        name = written.replace("_", "-")
        flag = f"{name}={value}" if value else name
        flag = _OLD_SPELLINGS.get(flag, flag)
        with_value, by_name = rule_for(Place.BUILD_OPTION, flag), rule_for(Place.BUILD_OPTION, name)
        if with_value.support is Support.FOLLOWED:
            flags.append(flag)
        elif Support.NO_EFFECT in (with_value.support, by_name.support):
            continue
        elif by_name is OPTIONS_FOR_HELM:
            for_charts.append(Unsupported(by_name, name))
        else:
            unknown.append(Unsupported(rule_for(Place.BUILD_OPTION, "*"), name))
    return BuildOptions(tuple(flags), tuple(unknown), _ENABLES_HELM.search(text) is not None, tuple(for_charts))
