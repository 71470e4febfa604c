"""Makes a preview: merges, finds the apps and sets that read what changed, and walks down from them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, Protocol

from gateway.app_sets import Pin
from gateway.errors import BadUserInput, Conflict, GatewayError, NotFound, SourceUnavailable
from gateway.fleet.index import SORT_KEY
from gateway.formats.git_hosts import repository_key
from gateway.formats.urls import without_credentials
from gateway.joins.proposals import ProposalJoins
from gateway.model.app_set import AppSet
from gateway.model.application import App
from gateway.model.installation import Project
from gateway.preview.app_previews import AppPreview, Details
from gateway.preview.children import ProjectKey, changes_between
from gateway.preview.declarations import Change, Declaration, Key
from gateway.preview.permissions import newly_refused
from gateway.preview.revisions import Revisions, edited_sources, written_urls
from gateway.preview.sides import SideMaker
from gateway.preview.touched import touched_apps
from gateway.preview.uncreated import uncreated
from gateway.preview.walk import Walk
from gateway.render.inputs.paths import ChangedPaths
from gateway.render.inputs.records import joined_reasons
from gateway.runtime.batches import Batches
from gateway.search.matches import Search
from gateway.sources.git import CommitRange, Remote
from gateway.sources.git.records import Merge

MAX_ARGUMENT_LENGTH = 1_024
_MAX_READERS_TRIED = 5


@dataclass(frozen=True)
class Preview:
    base_commit: str
    commit: str
    apps: list[AppPreview]  # in order
    stale: bool
    reason: str | None

    @property
    def complete(self) -> bool:
        return self.reason is None


class FileDeclarations(NamedTuple):
    """What a plane's own files declare at the base and after the merge."""

    before: Mapping[Key, Declaration]
    after: Mapping[Key, Declaration]
    reasons: Sequence[str] = ()  # why either may lack something
    projects: Sequence[Project] = ()  # as they would be afterwards


class FileRoot(Protocol):
    """Files that lie in a repository and make up a plane. They declare apps and sets, as a parent app does."""

    plane: str
    repo_url: str

    async def declarations(self, remote: Remote, merge: Merge, changed: ChangedPaths) -> FileDeclarations: ...


class _Reader(NamedTuple):
    """One way in which the fleet reads the repository."""

    record: App | AppSet | None  # None for a plane's own files
    plane: str
    project: str
    url: str


class Previewer:
    """Serves one caller for one operation. `search` has the caches of queries, and `joins` those of previews."""

    def __init__(self, search: Search, joins: ProposalJoins, batches: Batches, roots: Sequence[FileRoot] = ()) -> None:
        self._search, self._joins, self._batches, self._roots = search, joins, batches, roots
        self._view = joins.view

    async def preview(self, repo_url: str, revision: str, base: str | None, planes: Collection[str] | None) -> Preview:
        for name, text in (("repoUrl", repo_url), ("revision", revision), ("base", base)):
            if text is not None and not (text.strip() and len(text) <= MAX_ARGUMENT_LENGTH and text.isprintable()):
                raise BadUserInput(f"{name}: expected 1 to {MAX_ARGUMENT_LENGTH:,} printable characters")
        if unknown := sorted({*(planes or ())} - self._view.installations().keys()):
            raise NotFound(f"plane: there is no plane {unknown[0][:100]!r}")
        await self._view.warm_visibility_cache()
        apps, app_sets = self._view.apps(planes), self._view.app_sets_in_view(planes)
        key = repository_key(repo_url)
        roots = [
            root
            for root in self._roots
            if repository_key(root.repo_url) == key and root.plane in (planes or [root.plane])
        ]
        remote, merge = await self._merge(repo_url, _readers(key, apps.items, app_sets.items, roots), revision, base)
        stale = apps.stale or app_sets.stale
        changed = await self._changed_paths(remote, merge)
        if not changed.paths:
            return Preview(merge.base, merge.head, [], stale, None)

        # Where the default branch is not known, it is most likely the base.
        pin = Pin.of_branch(
            remote.url, merge.branch, merge.base, is_default=merge.is_default or not merge.knows_default
        )
        maker = SideMaker(self._joins, Revisions(pin), Revisions(pin._replace(commit=merge.merged)))
        touched = await touched_apps(self._search, self._joins, apps.items, maker.before, changed)
        generating = [each for each in app_sets.items if _may_generate_from(maker.before, each)]
        at_base = SideMaker(self._joins, maker.before, maker.before)
        waiting = await uncreated(at_base, apps.items, app_sets.items, changed)
        changes = [*map(Change.of_fleet, touched.apps), *map(Change.of_fleet, generating), *waiting.changes]
        touched_keys = {change.key for change in changes}
        reasons = [*self._doubts(apps.items, maker.before, merge), *touched.reasons, *waiting.reasons]
        if stale:
            reasons.append("a plane is disconnected or has not loaded, so its apps and sets may be others by now")
        projects: dict[ProjectKey, Project] = {}
        for root in roots:
            declared = await root.declarations(remote, merge, changed)
            changes += changes_between(self._view, None, declared.before, declared.after)
            reasons += declared.reasons
            projects |= {(root.plane, project.name): project for project in declared.projects}
        walked = await Walk(maker).run(changes)

        projects |= walked.projects
        listed = {change.key: change for change in walked.changes if change.key in touched_keys or not _is_void(change)}
        for app in await newly_refused(self._view, apps.items, projects):
            listed.setdefault(Key.of(app), Change.of_fleet(app))

        details = Details(maker, self._batches, projects)
        previews = [
            AppPreview(change, record, change.key in touched_keys, details)
            for change in listed.values()
            if isinstance(record := change.newest.record, App)
        ]
        reason = joined_reasons(tuple(dict.fromkeys(map(self._joins.masker.mask, (*walked.reasons, *reasons)))))
        return Preview(merge.base, merge.head, sorted(previews, key=SORT_KEY), stale, reason)

    async def _merge(
        self, repo_url: str, readers: Iterator[_Reader], revision: str, base: str | None
    ) -> tuple[Remote, Merge]:
        """Merge with the credentials of the first reader that the caller may use, and that the remote lets in."""
        errors: list[GatewayError] = []
        for reader in readers:
            try:
                return await self._joins.merge(*reader, revision, base)
            except (BadUserInput, Conflict, NotFound):
                raise
            except GatewayError as error:
                errors.append(error)
            if len(errors) == _MAX_READERS_TRIED or isinstance(errors[-1], SourceUnavailable):
                break
        shown = without_credentials(repo_url)[:200]
        raise errors[0] if errors else NotFound(f"repoUrl: no app or ApplicationSet that you may see reads {shown}")

    async def _changed_paths(self, remote: Remote, merge: Merge) -> ChangedPaths:
        (files,) = await self._joins.git.changed_files(remote, [CommitRange(merge.base, merge.merged, ("",))])
        if isinstance(files, GatewayError):
            raise type(files)(*files.args)
        return ChangedPaths.of(files)

    def _doubts(self, apps: Sequence[App], base: Revisions, merge: Merge) -> Iterator[str]:
        def follows(app: App) -> bool:
            return any(map(base.follows, edited_sources(app)))

        if not merge.knows_default:
            at_head = (
                source for app in apps for source in edited_sources(app) if source.target_revision in (None, "HEAD")
            )
            if any(map(base.follows, at_head)):
                yield f"the clone does not say which branch HEAD is, so it is taken to be {merge.branch}"
        for app in self._view.with_hidden_parent(apps, follows)[:1]:
            yield f"an app that you may not see declares {Key.of(app)}, and is not followed"


def _is_void(change: Change) -> bool:
    """Tell whether an app only moves from one owner to another, with the same declaration."""
    return bool(change.before and change.after and change.before.is_same_as(change.after) and not change.refusal)


def _may_generate_from(base: Revisions, app_set: AppSet) -> bool:
    return any("{{" in url or base.is_repository(url) for url in written_urls(app_set, of_generators=True))


def _readers(key: str, apps: Sequence[App], app_sets: Sequence[AppSet], roots: Sequence[FileRoot]) -> Iterator[_Reader]:
    """Yield each way in which the fleet reads a repository, once."""
    is_repository = cache(lambda url: repository_key(url) == key)
    seen = set()
    for app in apps:
        for source in edited_sources(app):
            way = (app.plane, app.effective_project, source.fetch_url)
            if source.is_git and is_repository(source.repo_url) and way not in seen:
                seen.add(way)
                yield _Reader(app, *way)
    for app_set in app_sets:
        for url in filter(is_repository, written_urls(app_set)):
            yield _Reader(app_set, app_set.plane, app_set.project, url)
    for root in roots:
        yield _Reader(None, root.plane, "default", root.repo_url)
