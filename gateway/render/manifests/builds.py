"""Carries plans out: reads each build's files, renders them when its app's turn comes, and caches that."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

from cachetools import LRUCache, TTLCache

from gateway.errors import GatewayError, InvalidSourceData, LimitExceeded
from gateway.render.batch_files import Location, RepoAtCommit
from gateway.render.manifests.overrides import without_overridden
from gateway.render.manifests.plans import Build, Plans
from gateway.render.manifests.records import Manifests
from gateway.render.manifests.results import HeldParts, ResultCache
from gateway.render.manifests.surveys import Survey, names_argocd_api
from gateway.render.packaged_tree import PackagedTree
from gateway.render.renderers import Renderers
from gateway.runtime.budget import Budget, OverBudget, TimedOut
from gateway.runtime.cache import MISS, BatchCache
from gateway.runtime.results import by_group, map_each
from gateway.runtime.yielding import in_chunks
from gateway.sources.git import File, Remote
from gateway.sources.git.records import NotReadYet
from gateway.sources.git.store import GitStore
from gateway.values.masking import Masker

MAX_INPUT_BYTES = 32 << 20  # of one build
MAX_HELD_BYTES = 64 << 20  # of the packed objects that one query's field waits for
RETRY_SECONDS = 120  # after a time-out, so that one endless build does not keep the others waiting
_FILES_PER_READ = 500
_BUILDS_PREFETCHED = 100
_MAX_SURVEYED_BUILDS = 50_000
_MAX_PREFETCHED_FILES = 50  # of one build

_Built = dict[Build, Manifests | GatewayError]


class Builder:
    def __init__(
        self,
        git: GitStore,
        masker: Masker,
        renderers: Renderers,
        max_memory_bytes: int,
        lender: "Builder | None" = None,
    ) -> None:
        """Take from `lender` what it has rendered already. Nothing is ever added to its cache."""
        self._lender = lender
        self._names_argocd_api: LRUCache[bytes, bool] = LRUCache(_MAX_SURVEYED_BUILDS)  # by digest
        self._git, self._masker, self._renderers = git, masker, renderers
        self._timed_out: TTLCache[bytes, TimedOut] = TTLCache(1_000, RETRY_SECONDS)  # by digest
        self._results: BatchCache[Build, Manifests] = BatchCache(
            self._build_each, ResultCache(max_memory_bytes), stops_unwanted_work=True
        )

    async def close(self) -> None:
        await self._results.close()

    async def render(self, planned: Sequence[Plans | GatewayError]) -> list[Manifests | GatewayError | None]:
        """Render each app's plans. The result is None for an app that has no source."""
        builds = dict.fromkeys(build for plans in planned if isinstance(plans, Plans) for build in plans.builds)
        built = await self._build_in_turn(list(builds))
        return await map_each(planned, partial(_combine, built))

    def has_rendered(self, plans: Plans) -> bool:
        """Tell whether the plans give complete objects without reading a file."""
        results = map(self._results.peek, plans.builds)
        is_whole = all(plan.build and not plan.reasons for plan in plans.sources)
        return is_whole and all(isinstance(result, Manifests) and result.complete for result in results)

    async def survey(self, planned: Sequence[Plans | GatewayError]) -> list[Survey | GatewayError]:
        """Look through each app's files without rendering them."""
        builds = dict.fromkeys(build for plans in planned if isinstance(plans, Plans) for build in plans.builds)
        found: dict[Build, bool] = {}
        async for chunk in in_chunks(list(builds), _BUILDS_PREFETCHED):
            await self._prefetch([build for build in chunk if build.digest not in self._names_argocd_api])
            for build in chunk:
                found[build] = await self._search_files(build)

        def survey_of(plans: Plans) -> Survey:
            return Survey.of(plans, names_argocd_api=any(found[build] for build in plans.builds))

        return await map_each(planned, survey_of)

    async def _search_files(self, build: Build) -> bool:
        """Tell whether a build's files or settings name Argo CD's API. What cannot be read may."""
        if (is_named := self._names_argocd_api.get(build.digest)) is None:
            try:
                contents = _with_packaged_files(build, await self._read_files(build))
            except GatewayError:
                return True
            is_named = any(map(names_argocd_api, (ascii(build.job).encode(), *contents.values())))
            self._names_argocd_api[build.digest] = is_named
        return is_named

    async def _build_in_turn(self, builds: list[Build]) -> _Built:
        """Ask for a few builds at a time, so that a large query takes turns with a later small one.

        Once the results are over the limit, the remaining builds are not started.
        """
        built: _Built = {}
        held = HeldParts()

        async def ask(waiting: Iterator[Build]) -> None:
            for build in waiting:
                if held.size > MAX_HELD_BYTES:
                    return
                (result,) = await self._results.get_many([build])
                built[build] = result
                held.add(result.packed if isinstance(result, Manifests) else ())

        async for chunk in in_chunks(builds, _BUILDS_PREFETCHED):
            await self._prefetch([build for build in chunk if self._results.peek(build) is MISS])
            waiting = iter(chunk)
            # One more than the renderers, so that the next build's files are read while those run.
            askers = min(len(chunk), self._renderers.slots.concurrency + 1)
            await asyncio.gather(*(ask(waiting) for _ in range(askers)))
            if held.size > MAX_HELD_BYTES:
                refusal = LimitExceeded(
                    f"it is not rendered, since the objects that the query asks for are over the limit of "
                    f"{MAX_HELD_BYTES >> 20} MB, compressed. Ask for fewer apps or deploys at a time"
                )
                return dict.fromkeys(builds, refusal) | built
        return built

    async def _prefetch(self, builds: list[Build]) -> None:
        """Bring the files of many small builds into git's cache with one read, which is far quicker than one each."""
        small = [build for build in builds if len(build.files) <= _MAX_PREFETCHED_FILES]
        locations = [location for build in small for _, location in _files_in_git(build)]
        await by_group(self._git.read_some_files, [(tree.remote, (tree.commit, path)) for tree, path in locations])

    async def _build_each(self, builds: list[Build]) -> list[Manifests | GatewayError]:
        return [await self._build(build) for build in builds]

    async def _build(self, build: Build) -> Manifests | GatewayError:
        if failure := self._timed_out.get(build.digest):
            return failure
        if self._lender and isinstance(lent := self._lender._results.peek(build), Manifests):
            return lent
        contents = await self._read_files(build)
        result = await self._renderers.slots.run(build.app, partial(self._render_in_thread, build, contents))
        if isinstance(result, TimedOut):
            self._timed_out[build.digest] = result
        return result

    async def _read_files(self, build: Build) -> dict[str, bytes]:
        """Read a few megabytes at a time, so that a build over the limit is refused before the rest is read."""
        unread: defaultdict[Remote, list[tuple[str, Location]]] = defaultdict(list)
        for name, location in _files_in_git(build):
            unread[location.tree.remote].append((name, location))
        contents = dict.fromkeys(build.files, b"")  # The files keep their order.
        size = build.size
        for remote, pending in unread.items():
            while pending:
                some, pending = pending[:_FILES_PER_READ], pending[_FILES_PER_READ:]
                files = await self._git.read_some_files(remote, [(each.tree.commit, each.path) for _, each in some])
                for (name, location), file in zip(some, files, strict=True):
                    if isinstance(file, File):
                        contents[name] = file.content
                        size += len(file.content)
                    elif isinstance(file, NotReadYet):
                        pending.append((name, location))
                    else:
                        raise file or InvalidSourceData(f"there is no file {location.describe()}")
                _check_size(size)
        return contents

    async def _render_in_thread(self, build: Build, contents: dict[str, bytes]) -> Manifests | GatewayError:
        budget = Budget()

        def render() -> Manifests:
            return build.job.render(_with_packaged_files(build, contents), self._renderers, self._masker, budget)

        try:
            return await budget.run_in_thread(render, self._renderers.slots.threads)
        except OverBudget as over:
            return over.error
        except GatewayError as error:
            # A new error, since a cached traceback would hold the files in memory.
            return type(error)(self._masker.mask(str(error)))
        except RecursionError:
            return InvalidSourceData("an object is nested too deeply")


def _files_in_git(build: Build) -> list[tuple[str, Location]]:
    located = ((name, *file.location) for name, file in build.files.items())
    return [(name, Location(tree, path)) for name, tree, path in located if isinstance(tree, RepoAtCommit)]


def _with_packaged_files(build: Build, from_git: dict[str, bytes]) -> dict[str, bytes]:
    contents = dict(from_git)
    size = sum(map(len, contents.values()))
    for name, ((tree, path), _) in build.files.items():
        if isinstance(tree, PackagedTree) and (file := tree.file(path)):
            contents[name] = file.content
            size += len(file.content)
            _check_size(size)
    return contents


def _check_size(size: int) -> None:
    if size > MAX_INPUT_BYTES:
        raise InvalidSourceData(f"its files are over the limit of {MAX_INPUT_BYTES >> 20} MB")


def _combine(built: _Built, plans: Plans) -> Manifests | None:
    """Join the results of an app's sources, or raise the error of one."""
    if not plans.sources:
        return None
    parts: list[Manifests] = []
    reasons: list[str] = []
    lacks_objects = False
    for plan in plans.sources:
        reasons += plan.reasons
        result = built[plan.build] if plan.build else Manifests()
        if isinstance(result, InvalidSourceData) and plan.reasons:
            # The failure may be due to what was left out, such as a patch whose target is in a remote base.
            reasons.append(f"the rest of {plan.subject} is not rendered: {result}")
            lacks_objects = True
        elif isinstance(result, GatewayError):
            raise type(result)(f"{plan.subject}: {result}")
        else:
            parts.append(result)
            reasons += result.reasons
            # A job that cannot run, as without its program, gives reasons and no objects.
            lacks_objects |= plan.build is None or plan.is_partial or not (result.packed or result.complete)
    joined = Manifests(
        packed=tuple(item for part in parts for item in part.packed),
        reasons=tuple(dict.fromkeys(reasons)),
        remote_bases=tuple(base for plan in plans.sources for base in plan.remote_bases),
        lacks_objects=lacks_objects,
        unpinned_part=next((plan.unpinned_part for plan in plans.sources if plan.unpinned_part), None),
        taken_from_today=tuple(dict.fromkeys(each for part in parts for each in part.taken_from_today)),
        uses_project_name=any(plan.uses_project_name for plan in plans.sources),
    )
    return without_overridden(joined, plans.namespace)
