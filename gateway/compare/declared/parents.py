"""An app as the declarer of an Application or an ApplicationSet."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from gateway.compare.declared.records import Declarer, NotTraceable, Track, Version, source_settings, sources_in
from gateway.compare.edits import Location
from gateway.formats.json import as_go_writes
from gateway.formats.times import parse_time
from gateway.formats.urls import normalize_repo_url
from gateway.model.application import App, Deploy
from gateway.model.installation import ARGOCD_GROUPS
from gateway.model.sources import PinnedSource, PinnedSources, Source
from gateway.render.inputs.records import Inputs, Role
from gateway.render.manifests.records import Manifests
from gateway.render.state import AppState
from gateway.values.parsing import Values
from gateway.values.paths import nested_value_at

if TYPE_CHECKING:
    from gateway.compare.declared.declarers import Declarers


class Child(NamedTuple):
    kind: str
    namespace: str
    name: str


def start_of(deploy: Deploy | None) -> float:
    """Return when a deploy took its settings. What has no time counts as the newest."""
    time = deploy and (deploy.started_at or deploy.deployed_at)
    return parse_time(time).timestamp() if time else float("inf")


@dataclass(frozen=True)
class Parent:
    declarers: "Declarers"
    app: App
    child: Child
    keeps_history = True

    @property
    def label(self) -> str:
        return f"the app {self.app.name}"

    def settings_in(self, spec: Values) -> Values:
        if self.child.kind == "Application":
            return source_settings(sources_in(spec))
        return as_go_writes(spec) or {}

    async def is_in_git(self) -> bool:
        return True

    async def applied_at(self, seconds: float) -> list[Version]:
        return [_ParentVersion(self, deploy.sources) for deploy in self._deploys_at(seconds)]

    async def newest_for(self, seconds: float) -> Version:
        """Prefer what was compared, since a partial or a running sync is not in the history."""
        deploys, compared = self._deploys_at(seconds), _ParentVersion(self, self.app.compared)
        if not deploys and not self.app.deploys:
            return compared
        deployed = _ParentVersion(self, (deploys or self.app.deploys)[0].sources)
        has_its_settings = not deploys or deploys[0] == self.app.deploys[0] or deployed.settings == compared.settings
        return compared if has_its_settings and all(pinned.revision for pinned in self.app.compared) else deployed

    async def refresh(self) -> bool:
        return False  # Its status has the commits.

    def own_declarer(self) -> Declarer | None:
        return self.declarers.of(self.app)

    def _deploys_at(self, seconds: float) -> list[Deploy]:
        """List the deploys that began in that second, and the last one before it."""
        same = [deploy for deploy in self.app.deploys if start_of(deploy) == seconds]
        return same + [deploy for deploy in self.app.deploys if start_of(deploy) < seconds][:1]


@dataclass(frozen=True)
class _ParentVersion:
    parent: Parent
    sources: PinnedSources

    @property
    def settings(self) -> Values:
        return source_settings([pinned.source for pinned in self.sources])

    @property
    def _state(self) -> AppState:
        return AppState.earlier(self.parent.app, self.sources)

    async def tracks(self) -> list[Track]:
        declarers = self.parent.declarers
        inputs: Inputs = await declarers.batches.load("declarers' inputs", declarers.joins.inputs, self._state)
        roots: dict[Track, set[str]] = {}
        for part in inputs.repositories:
            track = Track(Location(part.tree.remote, part.tree.repo_url, ()), part.tree.commit)
            if part.role is not Role.REMOTE_BASE and any(_is_on(track, pinned) for pinned in self.sources):
                roots.setdefault(track, set()).update(part.reads.roots)
        return [Track(track.location._replace(paths=tuple(sorted(own))), track.commit) for track, own in roots.items()]

    def at(self, track: Track, commit: str) -> Version:
        sources = (PinnedSource(each.source, commit) if _is_on(track, each) else each for each in self.sources)
        return replace(self, sources=tuple(sources))

    async def with_spec(self, spec: Values, earlier: Version) -> Version:
        assert isinstance(earlier, _ParentVersion), "both are versions of one declarer"
        known = {_target(pinned.source): pinned.revision for pinned in (*earlier.sources, *self.sources)}
        sources = tuple(PinnedSource(source, known.get(_target(source), _fixed(source))) for source in sources_in(spec))
        state = await self.parent.declarers.joins.at_heads(AppState(self.parent.app, sources))
        return replace(self, sources=state.sources)

    async def declared(self) -> Values | None:
        declarers = self.parent.declarers
        manifests: Manifests | None = await declarers.batches.load(
            "declarers' manifests", declarers.joins.manifests, self._state
        )
        if manifests is None:
            return None
        for item in reversed(manifests.unmasked):  # Of two objects with one name, Argo CD applies the last.
            if self._is_child(item):
                return item["spec"] if isinstance(item.get("spec"), dict) else {}
        if not manifests.complete:
            raise NotTraceable(manifests.reason)
        return None

    def _is_child(self, item: Values) -> bool:
        child = self.parent.child
        if item.get("kind") != child.kind or nested_value_at(item, ("metadata", "name")) != child.name:
            return False
        namespace = item["metadata"].get("namespace") or self.parent.app.destination.namespace
        return namespace == child.namespace and str(item.get("apiVersion")).partition("/")[0] in ARGOCD_GROUPS


def _is_on(track: Track, pinned: PinnedSource) -> bool:
    is_same_repository = normalize_repo_url(pinned.source.repo_url) == normalize_repo_url(track.location.repo_url)
    return is_same_repository and pinned.revision == track.commit


def _target(source: Source) -> tuple[str | None, ...]:
    return normalize_repo_url(source.repo_url), source.chart, source.target_revision


def _fixed(source: Source) -> str | None:
    """Return a packaged source's version as it is written. A git source's is resolved later."""
    return None if source.is_git else source.target_revision
