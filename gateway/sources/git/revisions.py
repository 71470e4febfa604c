"""From a targetRevision to a commit: refs, and the version ranges of Go's Masterminds/semver, which Argo CD uses."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from gateway.sources.git.records import Head

_SUFFIX = r"(?:-([0-9A-Za-z.-]+))?(?:\+[0-9A-Za-z.-]+)?"
_NUMBER, _WILD = r"([0-9]{1,19})", r"([0-9]{1,19}|[xX*])"
_VERSION = re.compile(rf"v?{_NUMBER}(?:\.{_NUMBER})?(?:\.{_NUMBER})?{_SUFFIX}")
_TERM = re.compile(
    rf"\s*+(!=|>=|=>|<=|=<|~>|[=><~^])?\s*+v?{_WILD}(?:\.{_WILD})?(?:\.{_WILD})?{_SUFFIX}(?:\s*+,|\s++|$)"
)
_LONGEST_RANGE = 512


class _Version(NamedTuple):
    core: tuple[int, ...]
    is_release: bool
    prerelease: tuple[tuple[bool, int, str], ...]


def _version(numbers: Iterable[int], prerelease: str | None) -> _Version:
    parts = prerelease.split(".") if prerelease else ()
    order = tuple((False, int(part[:19]), "") if part.isdigit() else (True, 0, part) for part in parts)
    return _Version((*numbers, 0, 0, 0)[:3], not parts, order)


class _Term(NamedTuple):
    operator: str
    bound: _Version
    given: int  # how many of its three numbers were written

    def holds(self, version: _Version) -> bool:
        bound, given = self.bound, self.given

        def shares(count: int) -> bool:
            return version.core[:count] == bound.core[:count]

        equal = version == bound if given == 3 else shares(given)
        match self.operator:
            case "!=":
                return not equal
            case "<":
                return version < bound
            case "<=" | "=<":
                return version < bound or equal
            case ">":
                return version > bound and not (given and equal)
            case ">=" | "=>":
                return version >= bound
            case "~" | "~>":
                return version >= bound and (shares(min(given, 2)) or (given == 3 and not any(bound.core)))
            case "^":
                significant = next((place for place, number in enumerate(bound.core, 1) if number), 3)
                return version >= bound and shares(min(significant, given))
        return equal and version >= bound


def _terms(text: str) -> list[_Term] | None:
    text = re.sub(r"(\S++)\s++-\s++(\S+)", r">=\1 <=\2", text.strip())
    terms: list[_Term] = []
    position = 0
    while position < len(text) or not terms:
        if (found := _TERM.match(text, position)) is None:
            return None
        operator, *parts, prerelease = found.groups("")
        given = next((place for place, part in enumerate(parts) if not part.isdigit()), 3)
        terms.append(_Term(operator, _version(map(int, parts[:given]), prerelease), given))
        position = found.end()
    return terms


def highest_tag(constraint: str, tags: Iterable[str]) -> str | None:
    """None if no tag fits, or `constraint` is no range. A plain version, even `1.2`, is a tag's name."""
    if len(constraint) > _LONGEST_RANGE or _VERSION.fullmatch(constraint):
        return None
    written = constraint.split("||")
    alternatives = list(filter(None, map(_terms, written)))
    if len(alternatives) < len(written):
        return None
    fitting = {}
    for tag in tags:
        if found := _VERSION.fullmatch(tag):
            version = _version((int(part or 0) for part in found.groups()[:3]), found[4])
            if any(_fits(version, terms) for terms in alternatives):
                fitting[tag] = version
    return max(fitting, key=fitting.__getitem__, default=None)


def _fits(version: _Version, terms: list[_Term]) -> bool:
    eligible = version.is_release or not all(term.bound.is_release for term in terms)
    return eligible and all(term.holds(version) for term in terms)


def parse_refs(listing: bytes) -> dict[str, str]:
    """Read the output of ls-remote or show-ref. A peeled entry follows its annotated tag, and replaces it."""
    lines = listing.decode(errors="replace").split("\n")
    return {line[41:].removesuffix("^{}"): line[:40] for line in lines if line[40:41] in ("\t", " ")}


def resolve(refs: Mapping[str, str], revision: str) -> Head | None:
    if tag := highest_tag(revision, (name[10:] for name in refs if name.startswith("refs/tags/"))):
        return Head(refs[f"refs/tags/{tag}"], is_branch=False)
    for name in (revision, f"refs/heads/{revision}", f"refs/tags/{revision}", f"refs/{revision}"):
        if name in refs:
            return Head(refs[name], is_branch=not name.startswith("refs/tags/"))
    return None
