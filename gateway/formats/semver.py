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
_MAX_LONE_DIGITS = 4  # A longer number with no dot is a date, a build number or a commit id.

_DATE = re.compile(r"v?[0-9]{1,4}-[0-9]{1,2}-[0-9]{1,4}(?![0-9a-f])")
_FIRST_YEAR = 1_000  # A version that starts with this much starts with a year, or a whole date.
_NEARBY_MAJORS = 10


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


def is_fixed_revision(revision: str) -> bool:
    """Tell whether a packaged source's revision always means the same content: it is a digest or an exact version."""
    return revision.startswith("sha256:") or is_exact_version(revision)


def exact_version(constraint: str) -> str | None:
    """Return the one version that a constraint such as `1.2.3` or `=1.2.3` admits, or None if it admits others."""
    version = constraint.strip().removeprefix("=").lstrip()
    return version if is_exact_version(version) else None


def highest_version(constraint: str, tags: Iterable[str]) -> str | None:
    """Return the highest tag in the range `constraint`, as Helm chooses it. To Helm, `1.2` is the range `1.2.x`."""
    if (alternatives := _read_range(constraint)) is None:
        return None
    fitting = {tag: version for tag in tags if (version := _read_version(tag)) and _fits(version, alternatives)}
    return max(fitting, key=fitting.__getitem__, default=None)


def is_range(text: str) -> bool:
    """Tell whether `text` is a range and not a plain version."""
    return not is_version(text) and _read_range(text) is not None


def tag_in_range(constraint: str, tag: str) -> bool | None:
    """Tell whether the version that a tag stands for is in a range. Return None if the tag does not settle that.

    Helm puts `1.25.3-alpine` outside `<2` and reads `1.25` as 1.25.0, which would hide them from a search. Here a
    suffix may name a pre-release or a variant of the release, and a missing number may be any. All readings must agree.
    """
    alternatives, found = _read_range(constraint), _VERSION.fullmatch(tag)
    if alternatives is None or found is None:
        return None
    numbers = tuple(int(part) for part in found.groups()[:3] if part)
    if len(numbers) == 1 and len(found[1]) > _MAX_LONE_DIGITS:
        return None
    cores = {numbers}
    if len(numbers) < 3:
        # The result can change only at a bound, so the versions at and after each bound stand for all the others.
        for major, minor, patch in (term.bound.core for terms in alternatives for term in terms):
            near = ((major, minor, patch), (major, minor, patch + 1), (major, minor + 1, 0))
            cores.update(core for core in near if core[: len(numbers)] == numbers)
    readings = [_version(core, suffix) for core in cores for suffix in {None, found[4]}]
    results = {any(all(term.holds(reading) for term in terms) for terms in alternatives) for reading in readings}
    return results.pop() if len(results) == 1 else None


def is_date_or_build_number(tag: str, constraint: str) -> bool:
    """Tell whether a tag that reads as a version may be numbered in another way than a range's bounds are.

    `16` is a version beside `<15`, and may be a build beside `<2.17`. `2026.01.15` is a version only beside a year.
    """
    found = _VERSION.fullmatch(tag)
    majors = [term.bound.core[0] for terms in _read_range(constraint) or () for term in terms if term.given]
    if found is None or not majors:
        return False
    if _DATE.match(tag):
        return True
    first, *rest = (part for part in found.groups()[:3] if part)
    is_padded = any(len(part) > 1 and part.startswith("0") for part in rest)
    if rest and not is_padded and int(first) < _FIRST_YEAR:
        return False
    return all(abs(int(first) - major) > _NEARBY_MAJORS for major in majors)
