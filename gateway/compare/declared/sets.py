"""An ApplicationSet as the declarer of one of its apps."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import msgspec

from gateway.app_sets import Generation, Pin
from gateway.app_sets.pins import pinned_commit
from gateway.compare.declared.history import rewound
from gateway.compare.declared.parents import Parent
from gateway.compare.declared.records import Declarer, NotTraceable, Track, Version, source_settings, sources_in
from gateway.compare.edits import Location, required
from gateway.errors import Forbidden, GatewayError, InvalidSourceData
from gateway.formats.json import as_go_writes
from gateway.formats.urls import normalize_repo_url
from gateway.model.app_set import AppSet
from gateway.model.application import App
from gateway.model.hidden import Hidden
from gateway.sources.git import Remote
from gateway.values.parsing import Values

if TYPE_CHECKING:
    from gateway.compare.declared.declarers import Declarers


@dataclass(frozen=True)
class GeneratingSet:
    declarers: "Declarers"
    app: App
    app_set: AppSet
    manager: Parent | None  # the app that applies the set's own manifest
    keeps_history = False

    @property
    def label(self) -> str:
        return f"the ApplicationSet {self.app_set.name}"

    def settings_in(self, spec: Values) -> Values:
        return source_settings(sources_in(spec))

    async def is_in_git(self) -> bool:
        return self.manager is not None or bool(await self.row_files())

    async def applied_at(self, seconds: float) -> list[Version]:
        git, files = self.declarers.joins.git, await self.row_files()
        return [await rewound(git, _SetVersion(self, files, spec), seconds) for spec in await self._specs_at(seconds)]

    async def newest_for(self, seconds: float) -> Version:
        return _SetVersion(self, await self.row_files(), (await self._specs_at(seconds))[0])

    async def refresh(self) -> bool:
        git, has_moved = self.declarers.joins.git, False
        for remote, revision in await self.row_files():
            polled = await git.head(remote, revision)
            try:
                has_moved |= await git.current_head(remote, revision) != polled
            except Forbidden:
                continue  # A mirror stands in for the remote.
        return has_moved

    def own_declarer(self) -> Declarer | None:
        return self.manager

    async def row_files(self) -> dict[tuple[Remote, str], Location]:
        """Return the files from which the app's row is made today, by the remote and the revision that are read."""
        joins = self.declarers.joins
        joins.generating_set(self.app)  # It raises if the caller may not see the row.
        evaluation = await joins.evaluation(self.app_set)
        origins = [origin for row in required(evaluation.rows_for(self.app)) for origin in row.origins]
        files = {}
        for remote, revision in evaluation.revisions:
            own = [each for each in origins if normalize_repo_url(each.repo_url) == normalize_repo_url(remote.url)]
            if paths := await self._files_among(remote, revision, [each.path for each in own]):
                files[remote, revision] = Location(remote, own[0].repo_url, paths)
        return files

    async def _files_among(self, remote: Remote, revision: str, paths: Sequence[str]) -> tuple[str, ...]:
        """Follow the symlinks, and leave out the folders, whose rows are made from their paths alone."""
        git = self.declarers.joins.git
        commit = (await git.head(remote, revision)).commit
        resolved = map(required, await git.resolve_paths(remote, [(commit, path) for path in paths]))
        files = [each for each in resolved if each.kind == "file"]
        return tuple(sorted({each.path for each in files} | {link.path for each in files for link in each.symlinks}))

    async def _specs_at(self, seconds: float) -> list[bytes]:
        """List the specs that the set may have had, the likeliest first. Only its manager's history has past ones."""
        specs = []
        if manager := self.manager:
            in_git = await rewound(self.declarers.joins.git, await manager.newest_for(seconds), seconds)
            for version in (*await manager.applied_at(seconds), in_git):
                try:
                    specs.append(await version.declared())
                except InvalidSourceData:
                    continue  # Argo CD cannot have applied it.
        return list(dict.fromkeys([*(_encoded(spec) for spec in specs if spec), self.app_set.spec]))


@dataclass(frozen=True)
class _SetVersion:
    owner: GeneratingSet
    files: dict[tuple[Remote, str], Location]
    spec: bytes
    pins: tuple[Pin, ...] = ()  # the first that covers a revision counts

    @property
    def settings(self) -> Values:
        return as_go_writes(msgspec.json.decode(self.spec)) or {}

    async def tracks(self) -> list[Track]:
        git, tracks = self.owner.declarers.joins.git, []
        for (remote, revision), location in self.files.items():
            commit = pinned_commit(self.pins, remote.url, revision) or (await git.head(remote, revision)).commit
            tracks.append(Track(location, commit))
        return tracks

    def at(self, track: Track, commit: str) -> Version:
        revisions = frozenset(revision for (_, revision), location in self.files.items() if location is track.location)
        return replace(self, pins=(Pin(track.location.repo_url, revisions, commit), *self.pins))

    async def with_spec(self, spec: Values, earlier: Version) -> Version:
        return replace(self, spec=_encoded(spec))

    async def declared(self) -> Values | None:
        """Render the app. No message tells of another row, which may be another team's."""
        generation, name = await self._generation(), self.owner.app.name
        generated = (await generation.applications([name])).get(name)
        if isinstance(generated, InvalidSourceData):
            raise InvalidSourceData(*generated.args)
        if isinstance(generated, GatewayError):
            raise NotTraceable(str(generated))
        if generated:
            spec: Values = generated.manifest["spec"]
            return spec
        if not generation.may_generate(name):
            return None
        if generation.failures:
            raise InvalidSourceData(f"a generator of {self.owner.label} fails")
        raise NotTraceable(f"only Argo CD knows its row of {self.owner.label}")

    async def _generation(self) -> Generation:
        """Run the set's generators, once for all the apps of an operation that ask for the same version."""
        declarers, app_set = self.owner.declarers, self.owner.app_set

        async def generate(wanted: list[tuple[bytes, tuple[Pin, ...]]]) -> list[Generation | BaseException]:
            runs = (declarers.joins.generation(_with_spec(app_set, spec), pins) for spec, pins in wanted)
            return await asyncio.gather(*runs, return_exceptions=True)

        key = self.spec, self.pins if self.pins else await self._heads()
        generation: Generation = await declarers.batches.load(("generation", app_set.id), generate, key, remember=True)
        return generation

    async def _heads(self) -> tuple[Pin, ...]:
        """Pin the heads, so that a result is not reused after `refresh` has moved them."""
        tracks = zip(self.files, await self.tracks(), strict=True)
        return tuple(
            Pin(track.location.repo_url, frozenset([revision]), track.commit) for (_, revision), track in tracks
        )


def _with_spec(app_set: AppSet, spec: bytes) -> AppSet:
    return app_set if spec == app_set.spec else msgspec.structs.replace(app_set, written_spec=Hidden.of(spec))


def _encoded(spec: Values) -> bytes:
    return msgspec.json.encode(spec, order="sorted")
