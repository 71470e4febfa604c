"""Resolves a targetRevision to a commit."""

from collections.abc import Mapping

from gateway.formats.semver import highest_tag, is_version
from gateway.sources.git.records import Head


def parse_refs(listing: bytes) -> dict[str, str]:
    """Read the output of ls-remote or show-ref. A peeled entry follows its annotated tag, and replaces it."""
    lines = listing.decode(errors="replace").split("\n")
    return {line[41:].removesuffix("^{}"): line[:40] for line in lines if line[40:41] in ("\t", " ")}


def resolve(refs: Mapping[str, str], revision: str, tag_prefix: str = "") -> Head | None:
    """Try the revision as a version range, then as the name of a ref. None if it matches neither.

    As in Argo CD, `tag_prefix` applies to a range or a plain version, and not to any other name.
    """
    start = f"refs/tags/{tag_prefix}"
    if tag := highest_tag(revision, (name.removeprefix(start) for name in refs if name.startswith(start))):
        return Head(refs[start + tag], is_branch=False)
    if is_version(revision):
        revision = tag_prefix + revision
    for name in (revision, f"refs/heads/{revision}", f"refs/tags/{revision}", f"refs/{revision}"):
        if name in refs:
            return Head(refs[name], is_branch=not name.startswith("refs/tags/"))
    return None
