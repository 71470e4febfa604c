"""Carries out a batch of builds: reads their files from git at once, then renders a few at a time in threads."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from cachetools import TTLCache

from gateway.errors import GatewayError, InvalidSourceData
from gateway.formats.yaml import read_documents
from gateway.runtime.yielding import in_chunks
from gateway.sources.git import File, GitStore, Remote
from gateway.values.directory import parse_manifest_file
from gateway.values.kustomize.graph import Location
from gateway.values.kustomize.program import INSTALL_ADVICE, Kustomize, TimedOut
from gateway.values.kustomize.scratch_copy import SOURCE_FOLDER
from gateway.values.manifests.objects import manifests_of
from gateway.values.manifests.plans import Build
from gateway.values.manifests.records import Manifests
from gateway.values.masking import Masker
from gateway.values.source_types import SourceType

MAX_CONCURRENT_BUILDS = 2
MAX_INPUT_BYTES = 32 << 20  # of one build
RETRY_SECONDS = 120  # after a time-out, so that one endless build does not keep the others waiting

_Blobs = Mapping[tuple[Remote, str], File | GatewayError | None]


class Builder:
    def __init__(self, git: GitStore, masker: Masker, kustomize: Kustomize | None) -> None:
        self._git, self._masker, self._kustomize = git, masker, kustomize
        self._threads = ThreadPoolExecutor(MAX_CONCURRENT_BUILDS, thread_name_prefix="render")
        self._timed_out: TTLCache[bytes, TimedOut] = TTLCache(1_000, RETRY_SECONDS)  # by digest

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def build_all(self, builds: list[Build]) -> list[Manifests | GatewayError]:
        blobs = await self._read_blobs(builds)
        loop = asyncio.get_running_loop()
        results: dict[Build, Manifests | GatewayError] = {}
        waiting = iter(builds)

        async def work() -> None:
            # Builds are queued one by one, so that a large batch takes turns with a later small one.
            for build in waiting:
                if failure := self._timed_out.get(build.digest):
                    results[build] = failure
                    continue
                result = results[build] = await loop.run_in_executor(self._threads, self._result, build, blobs)
                if isinstance(result, TimedOut):
                    self._timed_out[build.digest] = result

        await asyncio.gather(*(work() for _ in range(MAX_CONCURRENT_BUILDS)))
        return [results[build] for build in builds]

    async def _read_blobs(self, builds: list[Build]) -> _Blobs:
        wanted: defaultdict[Remote, dict[str, Location]] = defaultdict(dict)
        async for chunk in in_chunks([file for build in builds for file in build.copy.copied.values()]):
            for location, blob in chunk:
                wanted[location.tree.remote].setdefault(blob, location)
        blobs: dict[tuple[Remote, str], File | GatewayError | None] = {}
        for remote, locations in wanted.items():
            files = await self._git.read_files(remote, [(each.tree.commit, each.path) for each in locations.values()])
            blobs.update(zip(((remote, blob) for blob in locations), files, strict=True))
        return blobs

    def _result(self, build: Build, blobs: _Blobs) -> Manifests | GatewayError:
        try:
            return self._render(build, _contents(build, blobs))
        except GatewayError as error:
            # A new error, since a cached traceback would hold the whole batch in memory.
            return type(error)(self._masker.mask(str(error).replace(f"{SOURCE_FOLDER}/", "")))
        except RecursionError:
            return InvalidSourceData("an object is nested too deeply")

    def _render(self, build: Build, contents: dict[str, bytes]) -> Manifests:
        if build.tool is SourceType.DIRECTORY:
            documents = [each for name, content in contents.items() for each in parse_manifest_file(content, name)]
            return manifests_of(documents, self._masker)
        if self._kustomize is None:
            return Manifests(reasons=(f"the gateway cannot render Kustomize: {INSTALL_ADVICE}",))
        copy = build.copy
        output = self._kustomize.build(copy.root, contents | copy.written, copy.symlinks, build.flags)
        return manifests_of((each.value for each in read_documents(output, "kustomize's output")), self._masker)


def _contents(build: Build, blobs: _Blobs) -> dict[str, bytes]:
    contents = {}
    for path, (location, blob) in build.copy.copied.items():
        file = blobs[location.tree.remote, blob]
        if not isinstance(file, File):
            raise file or InvalidSourceData(f"there is no file {location.describe()}")
        contents[path] = file.content
    if sum(map(len, (*contents.values(), *build.copy.written.values()))) > MAX_INPUT_BYTES:
        raise InvalidSourceData(f"its files are over the limit of {MAX_INPUT_BYTES >> 20} MB")
    return contents
