"""Finds what a chart's templates use besides their values: the cluster, Helm's version, chance and the clock."""

import re
from collections.abc import Iterable
from operator import or_
from typing import NamedTuple

_VARYING_FUNCTIONS = re.compile(
    rb"(?<![\w.$])(?:rand(?:AlphaNum|Alpha|Ascii|Numeric|Bytes|Int)|uuidv4|shuffle|now|ago|htpasswd|bcrypt"
    rb"|encryptAES|genPrivateKey|gen(?:CA|SelfSignedCert|SignedCert)(?:WithKey)?)\b"
)
_SALTING_FUNCTIONS = re.compile(rb"(?<![\w.$])(?:htpasswd|bcrypt|encryptAES)\b")
_CAPABILITY = re.compile(rb"Capabilities(?:\.(\w+))?")
_WHOLE_CONTEXT = re.compile(rb"\bto\w*(?:Yaml|Json)\s+\$(?![\w.])|\$\s*\|\s*to\w*(?:Yaml|Json)")  # as in `toYaml $`
# Texts and comments are matched too, so that a `now` inside one is passed over.
_NOW = re.compile(rb'"(?:[^"\\]|\\.)*+"?|`[^`]*+`?|/\*.*?(?:\*/|\Z)|(?<![\w.$])(now)\b', re.DOTALL)
_TEXT = rb"""(?:"(?:[^"\\]|\\.)*+"?|`[^`]*+`?|'(?:[^'\\]|\\.)*+'?|/\*.*?(?:\*/|\Z))"""
_ACTION = re.compile(rb"\{\{(?:%s|[^}]|\}(?!\}))*+" % _TEXT, re.DOTALL)
_TEXT_OR_VARYING = re.compile(rb"%s|(%s)" % (_TEXT, _VARYING_FUNCTIONS.pattern), re.DOTALL)
_LATER = b"(now | dateModify `9601h1m30s`)"  # Every part of the date and the time then differs.


class TemplateNeeds(NamedTuple):
    """Each may be true although the code that needs it never runs."""

    kube_version: bool
    api_versions: bool
    helm_version: bool
    namespace: bool
    varies: bool  # two renders of one input may differ
    salts: bool  # it hashes or encrypts a value anew each time

    def __or__(self, other: "TemplateNeeds") -> "TemplateNeeds":
        return TemplateNeeds(*map(or_, self, other))


def needs_of(texts: Iterable[bytes]) -> TemplateNeeds:
    """Scan every text, since `tpl` can run a template that is in the values or in any file."""
    actions = b"\n".join(part.rpartition(b"}}")[0] for text in texts for part in text.split(b"{{")[1:])
    used = set(_CAPABILITY.findall(actions))
    uses_all = b"" in used or _WHOLE_CONTEXT.search(actions) is not None
    return TemplateNeeds(
        kube_version=uses_all or b"KubeVersion" in used,
        api_versions=uses_all or b"APIVersions" in used,
        helm_version=uses_all or b"HelmVersion" in used,
        namespace=b".Release.Namespace" in actions,
        varies=_VARYING_FUNCTIONS.search(actions) is not None,
        salts=_SALTING_FUNCTIONS.search(actions) is not None,
    )


def failing_where_it_varies(template: bytes) -> bytes:
    """Make each call of a function such as `now` or `randAlpha` fail, and leave its output as it is.

    Many charts have such a call only under a setting that is off. If they still render, one render is enough.
    """

    def edit(found: re.Match[bytes]) -> bytes:
        if found[0].startswith(b"/*"):
            return b"/**/"  # so that a `now` in a comment is not taken for a call
        return b"fail" if found[1] else found[0]

    return _ACTION.sub(lambda action: _TEXT_OR_VARYING.sub(edit, action[0]), template)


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
