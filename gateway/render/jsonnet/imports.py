"""Follows a source's Jsonnet imports through git, by the rules of go-jsonnet's file importer.

A file's name is its path as the importer forms it, after a slash that stands for the repository's root. Symlinks are
not resolved in a name, since a file's own imports start from the folder in which it was found.
"""

import posixpath
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from gateway.errors import InvalidSourceData
from gateway.render.batch_files import Location, RepoAtCommit
from gateway.render.inputs.collector import Collector
from gateway.render.jsonnet.syntax import Import, imports_in
from gateway.render.manifests.plans import CopiedFile
from gateway.render.source_types import resolve_repo_path

MAX_IMPORTS = 20_000
MAX_DEPTH = 100
_NO_FOLDER = ""  # of the code in a variable
_LOOKUP_COST = 40  # in bytes of YAML that take as long to parse


class _Wanted(NamedTuple):
    folder: str  # of the importing file's name, with a slash at its end
    imported: Import


class ImportGraph:
    """Every file that the evaluation can read. Each place where one is looked for counts as an input."""

    def __init__(self, collector: Collector, tree: RepoAtCommit, search_path: list[str]) -> None:
        """`search_path` has the folders in which an import is looked for after the importing file's, in order."""
        self._collector, self._tree, self._search_path = collector, tree, search_path
        self.files: dict[str, CopiedFile] = {}  # by name
        self.found: dict[str, dict[str, str]] = {}  # names, by the importing folder and the path as written
        self.code: set[str] = set()  # the names of the files that are evaluated, and not only read
        self._followed: set[_Wanted] = set()

    def follow(self, entries: dict[str, CopiedFile], variables: Iterable[str]) -> None:
        """Add these files, and all that they and the code of these variables import, one level at a time."""
        reader = self._collector.reader
        self.files |= entries
        wanted = self._imports_of(list(entries))
        for code in variables:
            reader.charge_cpu(len(code))
            wanted += (_Wanted(_NO_FOLDER, each) for each in imports_in(code.encode(), "", reader.budget))
        for _ in range(MAX_DEPTH):
            wanted = [each for each in dict.fromkeys(wanted) if each not in self._followed]
            if not wanted:
                return
            self._followed.update(wanted)
            if len(self._followed) > MAX_IMPORTS:
                raise InvalidSourceData(f"the Jsonnet files have over {MAX_IMPORTS:,} imports")
            names = reader.map_prefetching(self._find, wanted)
            code_names = [name for name, each in zip(names, wanted, strict=True) if name and each.imported.is_code]
            wanted = self._imports_of(code_names)
        raise InvalidSourceData(f"the Jsonnet imports are nested more than {MAX_DEPTH} levels deep")

    def _imports_of(self, names: list[str]) -> list[_Wanted]:
        unread = [name for name in dict.fromkeys(names) if name not in self.code]
        self.code.update(unread)
        return [each for wanted in self._collector.reader.map_prefetching(self._read, unread) for each in wanted]

    def _read(self, name: str) -> list[_Wanted]:
        location, blob = self.files[name]
        imports = self._collector.reader.parsed(self._tree, location.path, blob, imports_in, _size)
        folder = name[: name.rindex("/") + 1]
        return [_Wanted(folder, each) for each in imports]

    def _find(self, wanted: _Wanted) -> str | None:
        """Return the name of an import's file. Without one it fails only if it is evaluated, as Jsonnet is lazy."""
        for path in self._candidates(wanted):
            self._collector.reader.charge_cpu(_LOOKUP_COST)
            target = self._collector.follow(self._tree, path)
            if target is None:
                return None  # It may be in a submodule, so a later match may be the wrong file.
            if target.kind == "folder":
                self._collector.record(self._tree, target.path, exists=False)
                return None
            if target.kind == "file":
                name = f"/{path}"
                self.files[name] = CopiedFile(Location(self._tree, target.path), target.blob)
                self.found.setdefault(wanted.folder, {})[wanted.imported.path] = name
                return name
        return None

    def _candidates(self, wanted: _Wanted) -> Iterator[str]:
        """Yield the paths within the repository that an import may mean. An absolute path is not one."""
        written = wanted.imported.path
        if posixpath.isabs(written) or "\0" in written:
            return
        own_folder = [] if wanted.folder == _NO_FOLDER else [wanted.folder.strip("/")]
        for folder in (*own_folder, *self._search_path):
            with suppress(InvalidSourceData):  # From this folder, it leads out of the repository.
                yield resolve_repo_path(folder, written)


def _size(imports: list[Import]) -> int:
    return sum(120 + len(each.path) for each in imports)
