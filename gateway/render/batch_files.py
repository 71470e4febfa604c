"""Reads the files of a batch of requests from git, in rounds.

Each request is computed by synchronous code that asks a BatchFileReader for files. Asking for one that has not been
fetched stops that request, which starts again after the next round. A round fetches what all requests want, so the
number of git processes depends on the depth of a chart, not on the number of apps or commits. Only large files take
more rounds: git gives a few megabytes of them at a time, and they are dropped before the next are fetched.

Starting again is most of the cost of a small request. So of the requests for the same folders, one goes first, and the
others run when it has read all that they share, such as a chart.
"""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Iterable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple, TypeVar, cast

from msgspec.structs import replace

from gateway.errors import GatewayError, InvalidSourceData
from gateway.model.argocd_settings import LFS
from gateway.model.sources import Source
from gateway.model.unsupported import Unsupported
from gateway.render.packaged_tree import PackagedTree
from gateway.render.parsed_files import ParsedFiles
from gateway.render.request import ProjectRepoScope, RenderRequest
from gateway.runtime.budget import MAX_COST, Budget, OverBudget
from gateway.runtime.results import by_group
from gateway.runtime.threads import NeedsThread
from gateway.runtime.yielding import LoopYielder, in_chunks
from gateway.sources.charts import ChartRequest, Package
from gateway.sources.charts.store import ChartStore
from gateway.sources.git import Commit, File, Head, InLfs, Remote, ResolvedPath
from gateway.sources.git import FolderListing as FolderListing
from gateway.sources.git.objects import LARGE_FILE_BYTES
from gateway.sources.git.records import NotReadYet
from gateway.sources.git.store import GitStore
from gateway.values.packing import LARGE_BYTES
from gateway.values.parsing import Parsed, parse_values, size_of

T = TypeVar("T")
Requests = Sequence[RenderRequest]

HEAVY_BYTES = 8_000  # of YAML: a few milliseconds of parsing


class RepoAtCommit(NamedTuple):
    remote: Remote
    commit: str
    repo_url: str
    enables_lfs: bool | None = False  # Argo CD fetches its files from Git LFS; None if that is not known

    def describe(self, path: str) -> str:
        return f"{path} in {self.repo_url} at {self.version}"

    @property
    def version(self) -> str:
        return self.commit[:8]


class Location(NamedTuple):
    tree: RepoAtCommit
    path: str

    def describe(self) -> str:
        return self.tree.describe(self.path or ".")


FileTree = RepoAtCommit | PackagedTree


class FileLocation(NamedTuple):
    """A file in git or in a packaged chart."""

    tree: FileTree
    path: str

    def describe(self) -> str:
        return self.tree.describe(self.path)


class FileNotFetched(Exception):
    """Stops a request until the next round has fetched the file that it asked for."""


class _Step(NamedTuple):
    """A result that the requests of a batch share. Each that uses it pays its cost."""

    result: Any
    cost: int


class BatchFileReader:
    """Holds the files of one batch. Its synchronous methods are for the `job` that `run_batch` calls.

    Without `charts`, no packaged chart is read.
    """

    def __init__(self, git: GitStore, parsed_files: ParsedFiles, charts: ChartStore | None = None) -> None:
        self._git, self._parsed_files = git, parsed_files
        self.charts = charts
        self._packages: dict[ChartRequest, Package | GatewayError] = {}
        self._wanted_packages: set[ChartRequest] = set()
        self._files: dict[tuple[FileTree, str], File | GatewayError | None] = {}
        self._listings: dict[tuple[FileTree, str], FolderListing | GatewayError | None] = {}
        self._wanted_files: dict[tuple[RepoAtCommit, str], None] = {}  # in the order of the requests
        self._wanted_listings: set[tuple[RepoAtCommit, str]] = set()
        self._resolved: dict[tuple[FileTree, str], ResolvedPath | GatewayError] = {}
        self._wanted_paths: set[tuple[RepoAtCommit, str]] = set()
        self._names: dict[tuple[FileTree, str, str], bool | GatewayError] = {}
        self._wanted_names: set[tuple[RepoAtCommit, str, str]] = set()
        self._heads: dict[tuple[Remote, str], Head | GatewayError] = {}
        self._wanted_heads: set[tuple[Remote, str]] = set()
        self._commits: dict[tuple[Remote, str], Commit | GatewayError] = {}
        self._wanted_commits: set[tuple[Remote, str]] = set()
        self.budget = Budget()  # of the request that is running
        self._done: dict[Hashable, _Step] = {}
        self._least_costs: dict[Hashable, int] = {}  # of the steps that did not fit a request's budget
        self._waiting: set[Hashable] = set()
        self._parsed: dict[str, Parsed] = {}
        self._unparsable: dict[tuple[FileTree, str, str], GatewayError] = {}
        self._left_by_threads = 0  # the most that the shared results of long requests cost
        self._has_postponed = False
        self._in_thread = False
        self._work = 0

    async def run_batch(self, job: Callable[[RenderRequest], T], requests: Requests) -> list[T | GatewayError]:
        """Return what `job` returns or raises for each request. It may be called several times for the same one."""
        yielder = LoopYielder()
        results: dict[int, T | GatewayError] = {}
        long_requests: dict[int, Budget] = {}  # A budget outlasts an attempt only if time was spent from it.
        leaders = await _leaders(requests)
        while len(results) < len(requests):
            await self._fetch()
            finished_before = len(results)
            for index, request in enumerate(requests):
                # A leader that waits for a package holds nobody back, so that all packages are fetched at once.
                may_run = leaders[index] == index or leaders[index] in results or self._wanted_packages
                if may_run and index not in results:
                    self.budget = long_requests.pop(index) if index in long_requests else Budget()
                    try:
                        results[index] = await self._attempt(job, request)
                    except GatewayError as error:
                        results[index] = _detached(error)
                    except OverBudget as over:
                        results[index] = over.error
                    except (RecursionError, OverflowError):
                        results[index] = InvalidSourceData("the values are nested too deeply, or a number is too large")
                    except FileNotFetched:
                        if self._in_thread:
                            long_requests[index] = self.budget
                    if self._in_thread:
                        self._bound_shared_results()
                    if yielder.is_due():
                        await yielder.yield_if_due()
            # Until a request finishes nothing is dropped, so the batch ends however much one request needs.
            if self._has_postponed and len(results) > finished_before:
                self._drop_large_files()
        self._done.clear()  # Its results refer to this reader, so they would wait for a full garbage collection.
        return [results[index] for index in range(len(requests))]

    def _bound_shared_results(self) -> None:
        """Free the shared results once long requests have left a budget's worth, so that theirs do not add up."""
        self._left_by_threads += self.budget.spent
        if self._left_by_threads > MAX_COST:
            self._left_by_threads = 0
            self._done.clear()
            self._parsed.clear()

    def _drop_large_files(self) -> None:
        self._files = {
            location: file
            for location, file in self._files.items()
            if not (isinstance(file, File) and len(file.content) > LARGE_FILE_BYTES)
        }

    async def _attempt(self, job: Callable[[RenderRequest], T], request: RenderRequest) -> T:
        self._in_thread, self._work = False, 0
        try:
            self.budget.start_over()
            return job(request)
        except NeedsThread:
            self._in_thread = True
        self.budget.start_over()
        return await self.budget.run_in_thread(partial(job, request))

    def charge_cpu(self, yaml_bytes: int) -> None:
        """Announce work comparable to parsing this much YAML. Too much of it restarts the request in a thread."""
        self._work += yaml_bytes
        if self._in_thread:
            self.budget.check_time()
        elif self._work > HEAVY_BYTES:
            raise NeedsThread

    def charge_yaml(self, data: bytes) -> None:
        """Announce that this is about to be parsed. A few aliases can stand for far more than the file's length."""
        self.charge_cpu(len(data) * (1 + data.count(b"*") if b"&" in data else 1))

    def memoize(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Compute a result once for all the requests of the batch that ask for it under this key."""
        step = self._done.get(key)
        if step is None:
            step = self._done[key] = self._compute(key, compute)
        elif step.cost:
            self.budget.spend_once(key, step.cost)
        return unwrapped(step.result)  # type: ignore[no-any-return]

    def _compute(self, key: Hashable, compute: Callable[[], object]) -> _Step:
        if key in self._waiting:
            raise FileNotFetched
        if self._least_costs:
            self.budget.require(self._least_costs.get(key, 0))
        spent_before = self.budget.spent
        try:
            result = compute()
        except GatewayError as error:
            result = _detached(error)
        except FileNotFetched:
            self._waiting.add(key)
            raise
        except OverBudget:
            self._least_costs[key] = self.budget.spent - spent_before
            raise
        self.budget.mark_paid(key)
        return _Step(result, self.budget.spent - spent_before)

    def map_prefetching(self, step: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
        """Apply `step` to each item, so that the files of all the items are fetched in the same round."""
        results, waiting = [], False
        for item in items:
            try:
                results.append(step(item))
            except FileNotFetched:
                waiting = True
        if waiting:
            raise FileNotFetched
        return results

    def tree(self, source: Source, commit: str, scope: ProjectRepoScope) -> RepoAtCommit:
        """Return a source's repository at a commit. Raises Forbidden if the project may not read it."""

        def admit() -> RepoAtCommit:
            remote = self._git.remote(source.fetch_url, scope.project, scope.installation)
            enables_lfs = scope.installation.enables_lfs(source.repo_url, scope.project)
            return RepoAtCommit(remote, commit, source.repo_url, enables_lfs)

        return self.memoize((source.fetch_url, commit, scope), admit)

    def package(self, request: ChartRequest) -> Package:
        """Return a packaged chart, or raise the reason why it cannot be read."""
        if request not in self._packages:
            self._wanted_packages.add(request)
            raise FileNotFetched
        return unwrapped(self._packages[request])

    def prefetch(self, tree: FileTree, *paths: str) -> None:
        """Have these fetched in the next round, if there is one."""
        if isinstance(tree, RepoAtCommit):
            for path in paths:
                if (tree, path) not in self._files:
                    self._wanted_files[tree, path] = None

    def prefetch_resolved(self, tree: FileTree, path: str) -> None:
        """Do as `prefetch` for `resolve`, which reads no content."""
        if isinstance(tree, RepoAtCommit) and (tree, path) not in self._resolved:
            self._wanted_paths.add((tree, path))

    def file(self, tree: FileTree, path: str) -> File | None:
        """Return the file, or None if there is none. Raises InSubmodule, or its InLfs, if git does not have it."""
        if (tree, path) not in self._files:
            if isinstance(tree, PackagedTree):
                self._files[tree, path] = tree.file(path)
            else:
                self._wanted_files[tree, path] = None
                raise FileNotFetched
        file = unwrapped(self._files[tree, path])
        if file and len(file.content) > LARGE_FILE_BYTES:
            self.budget.spend_once((tree, path), len(file.content))
        elif file and _may_use_lfs(tree) and file.is_lfs_pointer:
            raise InLfs(f"{tree.describe(path)} is a pointer, and {Unsupported.of(LFS).reason}")
        return file

    def paths_under(self, tree: FileTree, folder: str) -> FolderListing | None:
        """List the files and submodules below a folder. None for a folder behind a symlink, which git does not list.

        Raises InSubmodule if the folder is a submodule or lies under one.
        """
        if isinstance(tree, PackagedTree):
            self.charge_cpu(len(tree.archive.files))
            return tree.paths_under(folder)
        if (tree, folder) not in self._listings:
            self._wanted_listings.add((tree, folder))
            raise FileNotFetched
        return unwrapped(self._listings[tree, folder])

    def may_have_names(self, tree: FileTree, folder: str, prefix: str) -> bool:
        """Tell whether a name in the folder may start with `prefix`. If not, no such file need be asked for."""
        if isinstance(tree, PackagedTree):
            return True
        found = self._names.get((tree, folder, prefix))
        if found is None:
            self._wanted_names.add((tree, folder, prefix))
            raise FileNotFetched
        return unwrapped(found)

    def resolve(self, tree: RepoAtCommit, path: str) -> ResolvedPath:
        """Follow a path's symlinks. Raises InvalidSourceData if it leaves the repository or enters a submodule."""
        if (tree, path) not in self._resolved:
            self._wanted_paths.add((tree, path))
            raise FileNotFetched
        return unwrapped(self._resolved[tree, path])

    def head(self, remote: Remote, revision: str) -> Head:
        if (remote, revision) not in self._heads:
            self._wanted_heads.add((remote, revision))
            raise FileNotFetched
        return unwrapped(self._heads[remote, revision])

    def commit(self, remote: Remote, sha: str) -> Commit:
        if (remote, sha) not in self._commits:
            self._wanted_commits.add((remote, sha))
            raise FileNotFetched
        return unwrapped(self._commits[remote, sha])

    def parsed(
        self,
        tree: FileTree,
        path: str,
        blob: str,
        parse: Callable[[bytes, str, Budget], T],
        size: Callable[[T], int] = size_of,
    ) -> T:
        """Return what `parse` makes of a file's content and name. A blob is read at only one of its commits."""

        def read(name: str) -> Parsed:
            file = self.file(tree, path)
            if file is None:
                raise InvalidSourceData(f"there is no file {name}")
            self.charge_yaml(file.content)
            result: Any = parse(file.content, name, self.budget)
            return Parsed(result, size(result))

        if isinstance(tree, RepoAtCommit) and tree.enables_lfs:
            self.file(tree, path)  # The same pointer may have been parsed for a repository that does not enable LFS.
        return cast(T, self.keep(self.parse_once(f"{blob} by {parse.__name__}", tree, path, read)).values)

    def values(self, tree: FileTree, path: str) -> Parsed | None:
        """Return a values file, parsed, or None if there is no such file."""
        file = self.file(tree, path)
        return self.parse_once(file.blob, tree, path, partial(self.parse, file.content)) if file else None

    def parse_once(self, content_id: str, tree: FileTree, path: str, parse: Callable[[str], Parsed]) -> Parsed:
        """Return what `parse` makes of a file, given its name. Files with the same `content_id` share the result."""
        if parsed := self._parsed.get(content_id):
            self.budget.spend_once(content_id, parsed.cost)
            return parsed
        if error := self._unparsable.get((tree, path, content_id)):
            raise error.with_traceback(None)
        with self._parsed_files.parsing(content_id) if self._in_thread else nullcontext():
            parsed = self._parsed_files.get(content_id)
            if parsed is None:
                spent_before = self.budget.spent
                try:
                    parsed = parse(tree.describe(path))
                except InvalidSourceData as failure:
                    self._unparsable[tree, path, content_id] = _detached(failure)
                    raise
                parsed = replace(parsed, content_id=content_id, cost=self.budget.spent - spent_before)
                self.budget.mark_paid(content_id)
                self._parsed_files.put(parsed)
        self.budget.spend_once(content_id, parsed.cost)
        if parsed.size <= LARGE_BYTES:  # A batch may have more large files than there is memory for.
            self._parsed[content_id] = parsed
        return parsed

    def keep(self, parsed: Parsed) -> Parsed:
        """Return the batch's one copy of a file, and hold it until the batch ends even if it is large."""
        return self._parsed.setdefault(parsed.content_id, parsed)

    def parse(self, data: bytes, name: str) -> Parsed:
        self.charge_yaml(data)
        return parse_values(data, name, self.budget)

    async def _fetch(self) -> None:
        files, self._wanted_files = self._wanted_files, {}
        listings, self._wanted_listings = self._wanted_listings, set()
        paths, self._wanted_paths = self._wanted_paths, set()
        names, self._wanted_names = self._wanted_names, set()
        heads, self._wanted_heads = self._wanted_heads, set()
        commits, self._wanted_commits = self._wanted_commits, set()
        self._waiting = set()
        if self._has_postponed or not (files or listings or names):
            # Packages come last and all at once, so that the waits for several silent registries do not add up.
            # They do not wait for postponed files, or no request could finish until the batch held all of those.
            packages, self._wanted_packages = self._wanted_packages, set()
            await asyncio.gather(*map(self._fetch_package, packages))
        await asyncio.gather(
            _fill(self._files, files, self._git.read_some_files),
            _fill(self._listings, listings, self._git.list_folders),
            _fill(self._resolved, paths, self._git.resolve_paths),
            _fill(self._names, names, self._git.may_have_names),
            *(self._fetch_head(remote, revision) for remote, revision in heads),
            *(self._fetch_commit(remote, sha) for remote, sha in commits),
        )
        self._has_postponed = False
        for location in files:
            if type(self._files[location]) is NotReadYet:
                del self._files[location]
                self._has_postponed = True

    async def _fetch_head(self, remote: Remote, revision: str) -> None:
        try:
            self._heads[remote, revision] = await self._git.head(remote, revision)
        except GatewayError as error:
            self._heads[remote, revision] = _detached(error)

    async def _fetch_commit(self, remote: Remote, sha: str) -> None:
        (self._commits[remote, sha],) = await self._git.read_commits(remote, [sha])

    async def _fetch_package(self, request: ChartRequest) -> None:
        assert self.charts  # A request is made with a repository that the store has admitted.
        try:
            self._packages[request] = await self.charts.get(request)
        except GatewayError as error:
            self._packages[request] = _detached(error)


async def _leaders(requests: Requests) -> list[int]:
    """Return, for each request, the index of the first that has the same folders at the same revisions."""
    first_by_folders: dict[Hashable, int] = {}
    leaders = []
    async for chunk in in_chunks(range(len(requests))):
        for index in chunk:
            request = requests[index]
            folders = [(each.source.repo_url, each.source.path, each.revision) for each in request.sources]
            leaders.append(first_by_folders.setdefault((request.position, *folders), index))
    return leaders


def _may_use_lfs(tree: FileTree) -> bool:
    return isinstance(tree, RepoAtCommit) and tree.enables_lfs is not False


async def _fill(
    fetched: dict[Any, Any],
    wanted: Iterable[tuple[RepoAtCommit, *tuple[str, ...]]],
    read: Callable[[Remote, list[Any]], Awaitable[Sequence[object]]],
) -> None:
    locations = list(wanted)
    results = await by_group(read, [(tree.remote, (tree.commit, *rest)) for tree, *rest in locations])
    fetched.update(zip(locations, results, strict=True))


def _detached(error: GatewayError) -> GatewayError:
    """Remove an error's traceback and causes, through which a cached error would hold the whole batch in memory."""
    error.__context__ = error.__cause__ = None
    return error.with_traceback(None)


def unwrapped(result: T | GatewayError) -> T:
    if isinstance(result, GatewayError):
        raise result.with_traceback(None)
    return result
