"""Reads argocd-cm's `kustomize.buildOptions`. Only fixed flags that are known to be safe reach the program."""

import re
from typing import NamedTuple

_UNRESTRICTED = "--load-restrictor=LoadRestrictionsNone"
_PASSED = {
    "--load-restrictor=LoadRestrictionsNone",
    "--load-restrictor=LoadRestrictionsRootOnly",
    *(f"--reorder={order}" for order in ("legacy", "none")),
    *(f"--enable-managedby-label{value}" for value in ("", "=true", "=false")),
}
_OLD_SPELLINGS = {"--load-restrictor=none": _UNRESTRICTED}
# These matter only to plugins and charts, whose use is reported where it occurs.
_WITHOUT_EFFECT = re.compile(
    r"--(enable-(helm|alpha-plugins|exec|star)|helm-[a-z-]+|network(-name)?|mount|env|as-current-user|stack-trace)(=.*)?"
)
_ENABLES_HELM = re.compile(r"--enable[-_]helm(?:=true)?(?!\S)")
_FLAG = re.compile(r"(-[^\s=]+)(?:(?:=|\s+(?!-))(\S+))?")


class BuildOptions(NamedTuple):
    flags: tuple[str, ...]
    unknown: tuple[str, ...]  # names of the flags that are not passed, and may matter
    enables_helm: bool

    @property
    def restricts_loading(self) -> bool:
        return _UNRESTRICTED not in self.flags


def parse_build_options(text: str | None) -> BuildOptions:
    """`text` is None if argocd-cm is not known. Whatever can only make a build fail is then allowed."""
    if text is None:
        return BuildOptions((_UNRESTRICTED,), (), enables_helm=True)
    flags, unknown = [], []
    for written, value in _FLAG.findall(text):
        name = written.replace("_", "-")
        flag = f"{name}={value}" if value else name
        flag = _OLD_SPELLINGS.get(flag, flag)
        if flag in _PASSED:
            flags.append(flag)
        elif not _WITHOUT_EFFECT.fullmatch(flag):
            unknown.append(name[:100])
    return BuildOptions(tuple(flags), tuple(unknown), enables_helm=_ENABLES_HELM.search(text) is not None)
