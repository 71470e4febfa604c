"""Runs the git generator, which gives a row for each directory, or for each object in a file."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from gateway.app_sets.budget import StepBudget
from gateway.app_sets.git_paths import may_reach
from gateway.app_sets.go_yaml import read_value
from gateway.app_sets.parameters import Parameters, TypedList, as_partial, leaves
from gateway.app_sets.repositories import Checkout, Repositories
from gateway.app_sets.rows import GitOrigin, Row, TooManyRows, failed_row, pack, with_values
from gateway.app_sets.spec import GitSpec, read
from gateway.app_sets.templates import Renderer, go_text, normalize
from gateway.errors import GatewayError, InvalidSourceData, LimitExceeded
from gateway.formats.urls import without_credentials
from gateway.model.releases import EMPTY_LIST_FILE_GIVES_NO_ROW, release_doubt
from gateway.sources.git import File

_MAX_BYTES_ON_LOOP = 8_000
_MAX_ROWS_ON_LOOP = 50


class ParsedFile(NamedTuple):
    blob: str
    rows: tuple[Row, ...]


ParsedFiles = dict[bytes, dict[str, ParsedFile]]  # by the options that shape a row, then by path


class GitSettings(NamedTuple):
    new_globbing: bool
    hidden_directories: bool


@dataclass
class GitGenerator:
    repositories: Repositories
    project: str
    settings: GitSettings
    renderer: Renderer
    budget: StepBudget
    earlier: ParsedFiles  # from the previous run of the same spec
    parsed: ParsedFiles
    _ahead: dict[tuple[str, str, str], File | GatewayError | None] = field(default_factory=dict)

    async def rows(self, spec: GitSpec, limit: int | None) -> list[Row]:
        origin = (spec.repo_url,)
        if not spec.directories and not spec.files:
            raise InvalidSourceData("a git generator needs files or directories")
        try:
            checkout, paths = await self._select(spec)
        except GatewayError as error:
            return [failed_row(error, None, origin)]
        if limit is not None and len(paths) > limit:
            raise TooManyRows
        rows = []
        walked = spec.directories or (spec.files if self.settings.new_globbing else None) or ()
        if any(may_reach(walked, submodule) for submodule in checkout.submodules):
            rows.append(
                Row(
                    pack(as_partial({})),
                    origin,
                    incomplete_reason="the git generator reaches a submodule, which is not read",
                )
            )
        if spec.directories:
            for path in paths:
                await self.budget.yield_if_due()
                directory = GitOrigin(without_credentials(spec.repo_url), path)
                row = Row(pack(self._path_parameters(spec, path)), origin, origins=(directory,))
                rows += await self._with_values(spec, [row])
            return rows
        return rows + await self._file_rows(spec, checkout, paths)

    async def prefetch_files(self, specs: Sequence[Any]) -> None:
        """Fetch at once the files that the many renderings of a matrix's second generator will ask for."""
        wanted: dict[int, tuple[Checkout, str, set[str]]] = {}
        for written in specs:
            await self.budget.yield_if_due()
            try:
                spec = read(written, GitSpec, "the git generator")
                if spec.files and not spec.directories:
                    checkout, paths = await self._select(spec)
                    _, _, changed = wanted.setdefault(id(checkout), (checkout, spec.repo_url, set()))
                    changed.update(await self._changed(spec, checkout, paths))
            except GatewayError:
                continue  # `rows` gets the same error later, and attaches it to the right row
        for checkout, url, changed in wanted.values():
            paths = list(changed)
            files = await self.repositories.read(checkout, paths)
            self._ahead |= {(url, checkout.commit, path): file for path, file in zip(paths, files, strict=True)}

    async def _select(self, spec: GitSpec) -> tuple[Checkout, list[str]]:
        checkout = await self.repositories.checkout(spec.repo_url, spec.revision or "HEAD", self.project)
        self.repositories.selections.add(spec)
        if spec.directories:
            return checkout, await checkout.tree.directories(spec.directories, hidden=self.settings.hidden_directories)
        paths = await checkout.tree.files(spec.files or (), new_globbing=self.settings.new_globbing)
        self.repositories.selections.files.update(paths)
        return checkout, paths

    async def _changed(self, spec: GitSpec, checkout: Checkout, paths: list[str]) -> list[str]:
        """Reuse the rows of the files that have not changed since the last run, and list the others."""
        earlier, parsed = self.earlier.get(_options(spec), {}), self.parsed.setdefault(_options(spec), {})
        changed = []
        for path in paths:
            await self.budget.yield_if_due()
            if path not in parsed:
                # A symlink is listed under its own blob and kept under its target's, so it is always read again.
                if (before := earlier.get(path)) and before.blob == checkout.tree.blobs[path]:
                    parsed[path] = before
                else:
                    changed.append(path)
        return changed

    async def _file_rows(self, spec: GitSpec, checkout: Checkout, paths: list[str]) -> list[Row]:
        changed, parsed = await self._changed(spec, checkout, paths), self.parsed[_options(spec)]
        unread = [path for path in changed if (spec.repo_url, checkout.commit, path) not in self._ahead]
        files = dict(zip(unread, await self.repositories.read(checkout, unread), strict=True))
        origin, rows = (spec.repo_url,), list[Row]()
        for path in paths:
            await self.budget.yield_if_due()
            if path not in parsed:
                file = files.pop(path) if path in files else self._ahead[spec.repo_url, checkout.commit, path]
                is_symlink = file is None or (isinstance(file, File) and file.blob != checkout.tree.blobs[path])
                self.repositories.selections.follows_symlinks |= is_symlink
                parsed[path] = await self._parse(spec, path, file, origin, is_symlink=is_symlink)
            rows += parsed[path].rows
        return rows

    async def _parse(
        self, spec: GitSpec, path: str, file: File | GatewayError | None, origin: tuple[str, ...], *, is_symlink: bool
    ) -> ParsedFile:
        blob = ""  # an empty id keeps the next run from reusing a failure that may not recur
        try:
            if file is None:
                raise InvalidSourceData(f"{path} is a symlink to nothing, or not a file")
            if isinstance(file, GatewayError):
                raise file.with_traceback(None)
            blob = file.blob
            run = self.budget.run_long if len(file.content) > _MAX_BYTES_ON_LOOP else self.budget.run
            rows = await run(self._objects, spec, path, file.content, origin)
        except GatewayError as error:
            named = error if path in str(error) else type(error)(f"{path}: {error}")
            rows = [failed_row(named, self._path_parameters(spec, *posixpath.split(path)), origin)]
        origins = (GitOrigin(without_credentials(spec.repo_url), path, is_symlink),)
        rows = await self._with_values(spec, [msgspec.structs.replace(row, origins=origins) for row in rows])
        return ParsedFile("" if any(isinstance(row.error, LimitExceeded) for row in rows) else blob, tuple(rows))

    def _objects(self, spec: GitSpec, path: str, content: bytes, origin: tuple[str, ...]) -> list[Row]:
        value = read_value(content, path, self.budget)
        objects = value if isinstance(value, list) else [value]
        if not objects and self.repositories.installation.may_be_older:
            doubt = release_doubt(f"the empty list in {path}", EMPTY_LIST_FILE_GIVES_NO_ROW)
            return [Row(pack(self._path_parameters(spec, *posixpath.split(path))), origin, doubt)]
        if not objects and not self.repositories.installation.has(EMPTY_LIST_FILE_GIVES_NO_ROW):
            objects = [{}]
        if not all(isinstance(item, dict | None) for item in objects):
            raise InvalidSourceData(f"{path}, line 1: holds neither a map nor a list of maps")
        if len(objects) > _MAX_ROWS_ON_LOOP:
            self.budget.move_to_thread()
        if not self.renderer.go:
            objects = [{key: go_text(leaf) for key, leaf in leaves(item or {})} for item in objects]
        place = self._path_parameters(spec, *posixpath.split(path))
        return [Row(pack((item or {}) | place), origin) for item in objects]

    async def _with_values(self, spec: GitSpec, rows: list[Row]) -> list[Row]:
        if not spec.values:
            return rows
        extended = []
        for row in rows:
            self.budget.raise_if_too_many_failures()
            extended.append(await self.budget.run(with_values, row, spec.values, self.renderer, self.budget))
        return extended

    def _path_parameters(self, spec: GitSpec, directory: str, filename: str | None = None) -> Parameters:
        segments, prefix = (directory or ".").split("/"), spec.path_param_prefix
        parts = {"basename": segments[-1], "basenameNormalized": normalize(segments[-1])}
        if filename is not None:
            parts |= {"filename": filename, "filenameNormalized": normalize(filename)}
        if self.renderer.go:
            nested = {"path": {"path": directory or ".", **parts, "segments": TypedList(segments)}}
            return {prefix: nested} if prefix else nested
        name = f"{prefix}.path" if prefix else "path"
        numbered = {f"{name}[{number}]": segment for number, segment in enumerate(segments)}
        return {name: directory or "."} | {f"{name}.{key}": text for key, text in parts.items()} | numbered


def _options(spec: GitSpec) -> bytes:
    return msgspec.json.encode((spec.repo_url, spec.revision, spec.path_param_prefix, spec.values))
