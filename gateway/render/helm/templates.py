"""Finds what a chart's templates use besides their values: the cluster, Helm's version, chance and the clock."""

import re
from collections.abc import Iterable
from typing import NamedTuple

_VARYING_FUNCTIONS = re.compile(
    rb"(?<![\w.$])(?:rand[A-Z]\w*|uuidv4|shuffle|now|ago|gen[A-Z]\w*|htpasswd|bcrypt|encryptAES)\b"
)
_SALTING_FUNCTIONS = re.compile(rb"(?<![\w.$])(?:htpasswd|bcrypt|encryptAES)\b")
_CAPABILITY = re.compile(rb"Capabilities(?:\.(\w+))?")
# Texts and comments are matched too, so that a `now` inside one is passed over.
_NOW = re.compile(rb'"(?:[^"\\]|\\.)*+"?|`[^`]*+`?|/\*.*?(?:\*/|\Z)|(?<![\w.$])(now)\b', re.DOTALL)
_LATER = b"(now | dateModify `9601h1m30s`)"  # Every part of the date and the time then differs.


class TemplateNeeds(NamedTuple):
    """Each may be true although the code that needs it never runs."""

    kube_version: bool
    api_versions: bool
    helm_version: bool
    namespace: bool
    varies: bool  # two renders of one input may differ
    salts: bool  # it hashes or encrypts a value anew each time


def needs_of(texts: Iterable[bytes]) -> TemplateNeeds:
    """Scan every text, since `tpl` can run a template that is in the values or in any file."""
    actions = b"\n".join(part.rpartition(b"}}")[0] for text in texts for part in text.split(b"{{")[1:])
    used = set(_CAPABILITY.findall(actions))
    uses_all = b"" in used
    return TemplateNeeds(
        kube_version=uses_all or b"KubeVersion" in used,
        api_versions=uses_all or b"APIVersions" in used,
        helm_version=uses_all or b"HelmVersion" in used,
        namespace=b".Release.Namespace" in actions,
        varies=_VARYING_FUNCTIONS.search(actions) is not None,
        salts=_SALTING_FUNCTIONS.search(actions) is not None,
    )


def with_later_clock(text: bytes) -> bytes:
    """Move a template's `now` by over a year. Two renders in a row would otherwise agree on a date."""
    before, *parts = text.split(b"{{")
    edited = [before]
    for part in parts:
        action, closing, rest = part.partition(b"}}")
        if closing and b"now" in action:
            action = _NOW.sub(lambda found: _LATER if found[1] else found[0], action)
        edited.append(action + closing + rest)
    return b"{{".join(edited)
