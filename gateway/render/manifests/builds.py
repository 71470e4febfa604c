"""Carries out one build: reads its files from git, and renders them in a thread when its app's turn comes."""

import asyncio
from collections import defaultdict
from functools import partial

from cachetools import TTLCache

from gateway.errors import GatewayError, InvalidSourceData
from gateway.formats.yaml import read_documents
from gateway.render.directory.files import parse_manifest_file
from gateway.render.kustomize.graph import Location
from gateway.render.kustomize.program import INSTALL_ADVICE, Kustomize
from gateway.render.kustomize.scratch_copy import with_repository_paths
from gateway.render.kustomize.written_values import can_copy_values, written_values
from gateway.render.manifests.objects import manifests_of, secrets_in
from gateway.render.manifests.plans import Build
from gateway.render.manifests.records import Manifests
from gateway.render.manifests.slots import RenderSlots
from gateway.render.source_types import SourceType
from gateway.runtime.budget import Budget, OverBudget, TimedOut
from gateway.sources.git import File, GitStore, Remote
from gateway.sources.git.records import NotReadYet
from gateway.values.masking import Masker

MAX_INPUT_BYTES = 32 << 20  # of one build
RETRY_SECONDS = 120  # after a time-out, so that one endless build does not keep the others waiting
_FILES_PER_READ = 500
_MAX_PREFETCHED_FILES = 50  # of one build


class Builder:
    def __init__(self, git: GitStore, masker: Masker, kustomize: Kustomize | None, slots: RenderSlots) -> None:
        self._git, self._masker, self._kustomize, self._slots = git, masker, kustomize, slots
        self._timed_out: TTLCache[bytes, TimedOut] = TTLCache(1_000, RETRY_SECONDS)  # by digest

    async def build(self, build: Build) -> Manifests | GatewayError:
        if failure := self._timed_out.get(build.digest):
            return failure
        contents = await self._read_files(build)
        result = await self._slots.run(build.app, partial(self._render_in_thread, build, contents))
        if isinstance(result, TimedOut):
            self._timed_out[build.digest] = result
        return result

    async def prefetch(self, builds: list[Build]) -> None:
        """Bring the files of many small builds into git's cache with one read, which is far quicker than one each."""
        wanted: defaultdict[Remote, list[tuple[str, str]]] = defaultdict(list)
        for build in builds:
            if len(build.copy.copied) <= _MAX_PREFETCHED_FILES:
                for (tree, path), _ in build.copy.copied.values():
                    wanted[tree.remote].append((tree.commit, path))
        await asyncio.gather(*(self._git.read_some_files(remote, files) for remote, files in wanted.items()))

    async def _read_files(self, build: Build) -> dict[str, bytes]:
        """Read a few megabytes at a time, so that a build over the limit is refused before the rest is read."""
        unread: defaultdict[Remote, list[tuple[str, Location]]] = defaultdict(list)
        for path, (location, _) in build.copy.copied.items():
            unread[location.tree.remote].append((path, location))
        contents = dict.fromkeys(build.copy.copied, b"")  # A directory's files keep their order.
        size = sum(map(len, build.copy.written.values()))
        for remote, pending in unread.items():
            while pending:
                some, pending = pending[:_FILES_PER_READ], pending[_FILES_PER_READ:]
                files = await self._git.read_some_files(remote, [(each.tree.commit, each.path) for _, each in some])
                for (path, location), file in zip(some, files, strict=True):
                    if isinstance(file, File):
                        contents[path] = file.content
                        size += len(file.content)
                    elif isinstance(file, NotReadYet):
                        pending.append((path, location))
                    else:
                        raise file or InvalidSourceData(f"there is no file {location.describe()}")
                if size > MAX_INPUT_BYTES:
                    raise InvalidSourceData(f"its files are over the limit of {MAX_INPUT_BYTES >> 20} MB")
        return contents

    async def _render_in_thread(self, build: Build, contents: dict[str, bytes]) -> Manifests | GatewayError:
        budget = Budget()
        try:
            return await budget.run_in_thread(partial(self._render, build, contents, budget), self._slots.threads)
        except OverBudget as over:
            return over.error
        except GatewayError as error:
            # A new error, since a cached traceback would hold the files in memory.
            return type(error)(self._masker.mask(str(error)))
        except RecursionError:
            return InvalidSourceData("an object is nested too deeply")

    def _render(self, build: Build, contents: dict[str, bytes], budget: Budget) -> Manifests:
        if build.tool is SourceType.DIRECTORY:
            parsed = (parse_manifest_file(content, name, budget) for name, content in contents.items())
            return manifests_of([each for documents in parsed for each in documents], self._masker, budget)
        if self._kustomize is None:
            return Manifests(reasons=(f"the gateway cannot render Kustomize: {INSTALL_ADVICE}",))
        copy = build.copy
        files = contents | copy.written
        try:
            output = self._kustomize.build(copy.root, files, copy.symlinks, build.flags, budget)
        except InvalidSourceData as error:
            secrets = secrets_in(written_values(copy, contents, budget), self._masker, budget)
            raise InvalidSourceData(secrets.mask(with_repository_paths(str(error)))) from None
        given = written_values(copy, contents, budget) if can_copy_values(files.values()) else None
        budget.start_over()  # The output has the same values again.
        documents = [each.value for each in read_documents(output, "kustomize's output", budget)]
        return manifests_of(documents, self._masker, budget, given)
