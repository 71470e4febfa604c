"""Finds the apps that an ApplicationSet generates from some paths, without looking at every row."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping

from gateway.app_sets.row_index import NamedRow


class OriginIndex:
    def __init__(self, rows_by_name: Mapping[str, NamedRow]) -> None:
        origins = [(origin, name) for name, entry in rows_by_name.items() for origin in entry.row.origins]
        origins.sort(key=lambda pair: pair[0].path)
        self._paths = tuple(origin.path for origin, _ in origins)
        self._names = tuple(name for _, name in origins)
        # Any path may be the target of a symlink, or the origin of a row that is known only in part.
        self._from_anywhere = {name for origin, name in origins if origin.is_symlink}
        self._from_anywhere.update(name for name, entry in rows_by_name.items() if entry.row.partial)
        self.urls = {url for entry in rows_by_name.values() for url in entry.row.repositories}

    def candidates(self, paths: Iterable[str]) -> set[str]:
        """Name the apps that may be generated from one of the paths, or from under one, in any repository."""
        found = set(self._from_anywhere)
        for path in paths:
            if not path:
                return found.union(self._names)
            at = slice(bisect_left(self._paths, path), bisect_right(self._paths, path))
            under = slice(bisect_left(self._paths, f"{path}/"), bisect_left(self._paths, f"{path}0"))  # "0" follows "/"
            found.update(self._names[at], self._names[under])
        return found
