"""Follows every reference of a kustomization through git, one level of the graph at a time.

The result gives both the inputs and the scratch copy. A reference that was not followed to a place inside a
repository never reaches the program: it is left out of the copy, or nothing is built.
"""

import posixpath
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from gateway.errors import Forbidden, GatewayError, InvalidSourceData, SourceUnavailable
from gateway.formats.urls import without_credentials
from gateway.model.sources import Source
from gateway.render.batch_files import Location, RepoAtCommit
from gateway.render.inputs.collector import Collector
from gateway.render.kustomize import references
from gateway.render.kustomize.components import app_components
from gateway.render.kustomize.references import Reference, Use, kustomization_references
from gateway.render.kustomize.remote_bases import is_remote, names_one_release, parse_remote_base
from gateway.render.request import RenderRequest
from gateway.render.source_types import KUSTOMIZATION_FILES, SourceFolder, resolve_repo_path
from gateway.sources.git import InSubmodule, ResolvedPath
from gateway.values.parsing import Values

MAX_KUSTOMIZATIONS = 2_000
MAX_DEPTH = 50
# A kustomization that does more than list plugin configurations could rewrite the paths in them.
_LISTING_FIELDS = {"apiversion", "kind", "metadata", "resources", "bases"}


class Kustomization(NamedTuple):
    name: str  # of its file
    content: Values
    remote_bases: dict[str, Location | None]  # by entry as written; None for one that is not read
    references: list[Reference]  # other than those within inline plugin configurations


@dataclass
class Graph:
    root: Location
    kustomizations: dict[Location, Kustomization] = field(default_factory=dict)  # by folder
    files: dict[Location, str] = field(default_factory=dict)  # blob ids
    configurations: dict[Location, list[Values]] = field(default_factory=dict)  # of plugins, parsed
    inline_plugins: dict[str, list[Values]] = field(default_factory=dict)  # likewise, by their text
    inline_patches: list[tuple[Location, str]] = field(default_factory=list)  # each with the folder that uses it
    symlinks: dict[Location, str] = field(default_factory=dict)  # their targets
    users: defaultdict[Location, set[Location]] = field(default_factory=lambda: defaultdict(set))  # of each folder
    errors: list[str] = field(default_factory=list)  # why kustomize would fail
    buildable: bool = True  # False if something that alters other objects is left out


class _Visit(NamedTuple):
    folder: Location
    # For a folder of plugin configurations, the kustomization that runs them. Their paths start there.
    plugins_of: Location | None = None


def read_graph(collector: Collector, source: SourceFolder, request: RenderRequest) -> Graph:
    """Read the graph of a Kustomize source, and count its files as inputs. Faults in it are noted, not raised."""
    return _Walk(collector, source, request).run()


class _Walk:
    def __init__(self, collector: Collector, source: SourceFolder, request: RenderRequest) -> None:
        self._collector, self._reader, self._source, self._request = collector, collector.reader, source, request
        self._graph = Graph(Location(source.tree, source.path))
        self._next: list[_Visit] = []

    def run(self) -> Graph:
        graph = self._graph
        root = self._follow(graph.root)
        if root is None:
            return graph
        if root.kind != "folder":
            graph.errors.append(f"there is no folder {graph.root.describe()}")
            return graph
        graph.root = Location(graph.root.tree, root.path)
        level, seen = [_Visit(graph.root)], set[_Visit]()
        for _ in range(MAX_DEPTH):
            seen.update(level)
            if not level or len(seen) > MAX_KUSTOMIZATIONS:
                break
            self._next = []
            self._reader.map_prefetching(self._visit, level)
            level = [visit for visit in dict.fromkeys(self._next) if visit not in seen]
        if level:
            limits = f"over {MAX_KUSTOMIZATIONS:,} kustomizations, or over {MAX_DEPTH} levels of them"
            self._fail(f"{graph.root.describe()} has {limits}")
        return graph

    def _visit(self, visit: _Visit) -> None:
        try:
            kustomization = self._read_kustomization(visit.folder)
            if kustomization is None:
                return
            listed = self._references(visit, kustomization)
        except InvalidSourceData as error:
            self._fail(str(error))
            return
        self._reader.charge_cpu(50 * len(listed))
        self._reader.map_prefetching(lambda reference: self._add(visit, reference), listed)

    def _read_kustomization(self, folder: Location) -> Kustomization | None:
        if folder in self._graph.kustomizations:
            return self._graph.kustomizations[folder]
        candidates = {name: Location(folder.tree, posixpath.join(folder.path, name)) for name in KUSTOMIZATION_FILES}
        resolved = self._reader.map_prefetching(self._follow, candidates.values())
        found = {name: each for name, each in zip(KUSTOMIZATION_FILES, resolved, strict=True) if each and each.blob}
        if len(found) != 1:
            amount = "more than one kustomization file" if found else "no kustomization file"
            self._graph.errors.append(f"{folder.describe()} has {amount}")
            return None
        ((name, file),) = found.items()
        content = self._reader.parsed(folder.tree, file.path, file.blob, references.parse_kustomization)
        # The copy gets a plain file here, since two folders may link to one file and need different edits.
        self._graph.symlinks.pop(candidates[name], None)
        listed = self._reader.memoize(("references", file.blob), lambda: kustomization_references(content))
        if folder == self._graph.root and self._source.settings:
            content = self._with_app_components(content)
            listed = kustomization_references(content)
        self._graph.kustomizations[folder] = Kustomization(name, content, {}, listed)
        return self._graph.kustomizations[folder]

    def _with_app_components(self, content: Values) -> Values:
        """Append the app's own patches and components, which are the overrides that can name files."""
        settings = self._source.settings
        components = app_components(self._collector, *self._graph.root, settings)
        extended = dict(content)
        if components:
            extended["components"] = list(dict.fromkeys((*references.texts(content, "components"), *components)))
        if patches := references.field(settings, "patches"):
            extended["patches"] = [*references.field(content, "patches"), *patches]
        return extended

    def _references(self, visit: _Visit, kustomization: Kustomization) -> list[Reference]:
        where, content = visit.folder.describe(), kustomization.content
        listed = list(kustomization.references)
        if visit.plugins_of and not _LISTING_FIELDS.issuperset(content):
            self._leave_out(f"{where} edits the configurations of plugins, which is not followed")
        if content.get("helmchartinflationgenerator"):
            self._collector.reasons.append(f"{where} has helmCharts in their deprecated form, which is not rendered")
        for entry in (each.written for each in kustomization.references if each.use is Use.INLINE_PLUGIN):
            self._reader.charge_yaml(entry.encode(errors="replace"))
            parsed = references.parse_configurations(entry, f"an inline plugin of {where}", self._reader.budget)
            self._graph.inline_plugins[entry] = parsed
            listed += self._plugin_references(parsed, where)
        return [reference for reference in listed if reference.use is not Use.INLINE_PLUGIN]

    def _plugin_references(self, configurations: list[Values], where: str) -> list[Reference]:
        needs = references.plugin_needs(configurations)
        for kind in needs.unsupported:
            self._leave_out(f"{where} uses the plugin {kind}, and plugins are not run")
        return needs.references

    def _add(self, visit: _Visit, reference: Reference) -> None:
        if reference.use is Use.INLINE_PATCH:
            self._graph.inline_patches.append((visit.folder, reference.written))
            return
        try:
            if "\n" in reference.written or reference.written.startswith("{"):
                # It may be a Secret, so it must not be quoted as a missing file's name.
                raise InvalidSourceData("an entry that must name a file or folder holds several lines, or JSON")
            if is_remote(reference.written) and not self._is_local_file(visit.folder, reference.written):
                self._add_remote(visit, reference)
            else:
                path = self._path(visit.folder, reference.written)
                self._add_local(visit, reference, Location(visit.folder.tree, path))
        except InvalidSourceData as error:
            cause = str(error)
            if reference.key is not None:
                cause = f"{_entry_with_key(reference)} names no file, or leads out of the repository"
            self._fail(f"{visit.folder.describe()}: {cause}")

    def _is_local_file(self, folder: Location, written: str) -> bool:
        """Kustomize tries a file first, so a name such as getty@.service is not taken for user@host."""
        return ":" not in written and self._reader.resolve(folder.tree, self._path(folder, written)).kind == "file"

    @staticmethod
    def _path(folder: Location, written: str) -> str:
        if written.startswith("/"):
            raise InvalidSourceData(f"the path {written[:200]!r} leads out of the repository")
        return resolve_repo_path(folder.path, written)

    def _add_local(self, visit: _Visit, reference: Reference, location: Location) -> None:
        if reference.use is Use.CHART:
            self._collector.add_tree(*location)
            return
        found = self._follow(location)
        if found is None:
            return
        real = Location(location.tree, found.path)
        plugins_of = visit.plugins_of if reference.use is Use.RESOURCE else None
        if reference.use is Use.PLUGIN:
            plugins_of = visit.folder
        if found.kind == "folder" and reference.use is not Use.DATA:
            self._next.append(_Visit(real, plugins_of))
            self._graph.users[real].add(visit.folder)
        elif found.kind != "file":
            missing = location.describe() if reference.key is None else f"for {_entry_with_key(reference)}"
            self._graph.errors.append(f"there is no file {missing}, named in {visit.folder.path or '.'}")
        elif plugins_of:
            configurations = self._reader.parsed(real.tree, real.path, found.blob, references.parse_configurations)
            self._graph.configurations[real] = configurations
            needed = self._plugin_references(configurations, real.describe())
            self._reader.map_prefetching(lambda each: self._add(_Visit(plugins_of), each), needed)
        else:
            self._graph.files[real] = found.blob

    def _add_remote(self, visit: _Visit, reference: Reference) -> None:
        is_base = reference.use in (Use.RESOURCE, Use.COMPONENT)
        try:
            location = self._pinned_base(reference.written) if is_base else None
            cause = "it is not in git, or is not pinned to a commit or tag"
        except GatewayError as error:
            self._collector.may_change |= isinstance(error, SourceUnavailable | Forbidden)
            location, cause = None, str(error)
        if is_base:
            self._graph.kustomizations[visit.folder].remote_bases[reference.written] = location
        if location:
            self._add_local(visit, reference, location)
            return
        if is_base and (base := parse_remote_base(reference.written, "HEAD")):
            self._collector.unread_bases.add(Source(without_credentials(base.repo_url), target_revision=base.ref))
        shown = without_credentials(reference.written).partition("?")[0][:200]
        if reference.key is not None:
            shown = _entry_with_key(reference)
        self._collector.reasons.append(f"{shown}, named in {visit.folder.describe()}, is not read: {cause}")
        if reference.use not in (Use.RESOURCE, Use.CHART) or visit.plugins_of:
            self._graph.buildable = False

    def _pinned_base(self, written: str) -> Location | None:
        base = parse_remote_base(written)
        if base is None:
            return None
        remote = self._reader.tree(Source(base.repo_url), "", self._request.scope).remote
        head = self._reader.head(remote, base.ref)
        self._collector.may_change |= head.commit != base.ref
        if head.is_branch:
            return None
        tree = RepoAtCommit(remote, head.commit, without_credentials(base.repo_url))
        location = Location(tree, resolve_repo_path("", base.path))
        if tree != self._source.tree:
            self._collector.remote_bases.add(tree)
        self._reader.resolve(*location)  # Fails here if the repository is unavailable.
        if self._request.is_deploy and not head.commit.startswith(base.ref.lower()):
            self._note_moved_tag(base.ref, tree)
        return location

    def _note_moved_tag(self, tag: str, tree: RepoAtCommit) -> None:
        """Say if a tag may have meant another commit at the deploy, which Argo CD does not record."""
        subject, synced_at = f"the tag {tag[:100]} of {tree.repo_url}", self._request.synced_at
        if synced_at and self._reader.commit(tree.remote, tree.commit).committed_at > synced_at:
            self._collector.reasons.append(f"{subject} has moved since that deploy, and its commit of today is used")
        elif not names_one_release(tag):
            self._collector.reasons.append(f"{subject} is no full version, so it may have moved since that deploy")

    def _follow(self, location: Location) -> ResolvedPath | None:
        found = self._collector.follow(*location)
        if found is None:
            self._graph.buildable = False
            try:
                self._reader.resolve(*location)
            except InSubmodule:
                pass
            except InvalidSourceData as error:
                self._graph.errors.append(str(error))
            return None
        for link in found.symlinks:
            self._graph.symlinks[Location(location.tree, link.path)] = link.target
        return found

    def _leave_out(self, reason: str) -> None:
        self._collector.reasons.append(reason)
        self._graph.buildable = False

    def _fail(self, error: str) -> None:
        """Note a fault that also keeps part of the graph from being followed."""
        self._collector.reasons.append(error)
        self._graph.errors.append(error)


def _entry_with_key(reference: Reference) -> str:
    """Name a generator's entry without its path, which is a secret if `files` was written in place of `literals`."""
    return f"the generator's key {str(reference.key)[:100]!r}"
