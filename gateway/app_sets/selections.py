"""Records the patterns that a set's git generators looked for, to tell which changes in git can concern the set.

Patterns are read more widely than Argo CD reads them, so a change may be taken to matter when it does not.
"""

import posixpath
import re
from dataclasses import dataclass, field

from gateway.app_sets.spec import GitSpec
from gateway.render.inputs.paths import ChangedPaths

_GLOB_SYNTAX = re.compile(r"[*?\[{\\]")


def _literal_start(pattern: str) -> str:
    """Return the text with which every path that a pattern matches begins."""
    if pattern.startswith(":"):  # A pathspec with magic.
        return ""
    start = _GLOB_SYNTAX.split(posixpath.normpath(pattern.lstrip("/")), maxsplit=1)[0]
    return "" if start == "." else start.rstrip("/")


@dataclass
class Selections:
    file_starts: set[str] = field(default_factory=set)
    directory_starts: set[str] = field(default_factory=set)
    files: set[str] = field(default_factory=set)  # those that the patterns matched
    follows_symlinks: bool = False  # so a file anywhere may have been read

    def add(self, spec: GitSpec) -> None:
        starts = self.directory_starts if spec.directories else self.file_starts
        starts.update(_literal_start(rule.path) for rule in spec.directories or spec.files or ())

    def may_select_file(self, path: str) -> bool:
        return _starts_with_any(path, self.file_starts)

    def may_change_with(self, changed: ChangedPaths) -> bool:
        """Tell whether the generators may give other rows after these changes."""
        if self.follows_symlinks or ".gitmodules" in changed.paths or not self.files.isdisjoint(changed.paths):
            return True
        return any(
            self.may_select_file(path) or _starts_with_any(path, self.directory_starts)
            for path in changed.added_or_removed
        )


def _starts_with_any(path: str, starts: set[str]) -> bool:
    """Look up each start of the path, since a matrix can have a pattern for each of thousands of rows."""
    return any(path[:length] in starts for length in range(len(path) + 1))
