"""Version ranges, as Go's Masterminds/semver reads them for Argo CD's tags, Helm's dependencies and Sprig."""

import re
from collections.abc import Iterable
from typing import NamedTuple

_SUFFIX = r"(?:-([0-9A-Za-z.-]+))?(?:\+[0-9A-Za-z.-]+)?"
_NUMBER, _WILD = r"([0-9]{1,19})", r"([0-9]{1,19}|[xX*])"
_VERSION = re.compile(rf"v?{_NUMBER}(?:\.{_NUMBER})?(?:\.{_NUMBER})?{_SUFFIX}")
_TERM = re.compile(
    rf"\s*+(!=|>=|=>|<=|=<|~>|[=><~^])?\s*+v?{_WILD}(?:\.{_WILD})?(?:\.{_WILD})?{_SUFFIX}(?:\s*+,|\s++|$)"
)
_MAX_RANGE = 512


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


def _read_range(text: str) -> list[list[_Term]] | None:
    if len(text) > _MAX_RANGE:
        return None
    written = text.split("||")
    alternatives = list(filter(None, map(_terms, written)))
    return alternatives if len(alternatives) == len(written) else None


def _read_version(text: str) -> _Version | None:
    found = _VERSION.fullmatch(text)
    return _version((int(part or 0) for part in found.groups()[:3]), found[4]) if found else None


def _fits(version: _Version, alternatives: list[list[_Term]]) -> bool:
    return any(
        (version.is_release or not all(term.bound.is_release for term in terms))
        and all(term.holds(version) for term in terms)
        for terms in alternatives
    )


def in_range(constraint: str, version: str) -> bool:
    """Tell whether `version` satisfies the range `constraint`. Raises ValueError if either is malformed."""
    alternatives, read = _read_range(constraint), _read_version(version)
    if alternatives is None or read is None:
        raise ValueError("not a version range and a version")
    return _fits(read, alternatives)


def highest_tag(constraint: str, tags: Iterable[str]) -> str | None:
    """Return the highest tag in the range `constraint`, or None if no tag is in it or it is not a range.

    A plain version, even `1.2`, is not a range: Argo CD takes it as the name of a tag.
    """
    return None if is_version(constraint) else highest_version(constraint, tags)


def is_version(text: str) -> bool:
    """Tell whether `text` is a plain version, which may lack its minor or patch number."""
    return _VERSION.fullmatch(text) is not None


def is_exact_version(text: str) -> bool:
    """Tell whether `text` is a version with all three numbers, which as a range admits no other."""
    found = _VERSION.fullmatch(text)
    return found is not None and found[3] is not None


def highest_version(constraint: str, tags: Iterable[str]) -> str | None:
    """Return the highest tag in the range `constraint`, as Helm chooses it. To Helm, `1.2` is the range `1.2.x`."""
    if (alternatives := _read_range(constraint)) is None:
        return None
    fitting = {tag: version for tag in tags if (version := _read_version(tag)) and _fits(version, alternatives)}
    return max(fitting, key=fitting.__getitem__, default=None)
