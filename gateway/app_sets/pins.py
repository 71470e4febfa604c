"""Holds a branch at a chosen commit, so that a set can be run as it would be once the branch has moved there."""

from collections.abc import Iterable
from typing import NamedTuple

from gateway.formats.urls import normalize_repo_url, without_credentials


class Pin(NamedTuple):
    repo_url: str
    revisions: frozenset[str]  # every way to write the branch
    commit: str

    @classmethod
    def of_branch(cls, repo_url: str, branch: str, commit: str, *, is_default: bool) -> "Pin":
        """Pin a branch. `HEAD`, and no revision at all, follow the repository's default branch."""
        revisions = {branch, f"heads/{branch}", f"refs/heads/{branch}"}
        if is_default:
            revisions |= {"HEAD", ""}
        return cls(repo_url, frozenset(revisions), commit)

    def covers(self, url: str, revision: str | None) -> bool:
        return (revision or "") in self.revisions and _comparable(url) == _comparable(self.repo_url)


def pinned_commit(pins: Iterable[Pin], url: str, revision: str | None) -> str | None:
    return next((pin.commit for pin in pins if pin.covers(url, revision)), None)


def _comparable(url: str) -> str:
    return normalize_repo_url(without_credentials(url).strip().rstrip("/"))
