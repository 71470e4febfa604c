"""Tracks what a `--files` folder may hold but could not be read, so that it counts as unknown and not as absent."""

import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from gateway.model.kinds import Kind

_MOST_FILES_NAMED = 3


class ObjectCategory(NamedTuple):
    """What can be missing: the objects of a kind, or one of Argo CD's ConfigMaps."""

    kind: Kind
    config_map: str = ""


class Gaps:
    """Holds the unreadable files for each category. Its reasons reach callers, so they never quote a file."""

    def __init__(self, *, names_files: bool) -> None:
        self._names_files = names_files
        self._files: defaultdict[ObjectCategory, set[str]] = defaultdict(set)

    def add(self, file: Path, categories: Iterable[ObjectCategory]) -> None:
        name = os.fsencode(file).decode(errors="replace")  # a reply cannot hold a name that is not UTF-8
        for category in categories:
            self._files[category].add(name)

    def files(self, category: ObjectCategory) -> set[str]:
        return self._files.get(category, set())

    def reason(self, category: ObjectCategory) -> str | None:
        """Say why the category is not wholly known. Return None if it is."""
        files = sorted(self.files(category))
        if not files:
            return None
        if not self._names_files:
            named = f"{len(files):,} of the files"
        elif len(files) > _MOST_FILES_NAMED:
            named = f"{', '.join(files[:_MOST_FILES_NAMED])} and {len(files) - _MOST_FILES_NAMED:,} more"
        else:
            named = ", ".join(files)
        return f"{named} could not be read in full; fix what `gitops-gateway doctor` lists, or use --files-exclude"
