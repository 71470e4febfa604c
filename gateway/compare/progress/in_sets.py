"""Tells what a commit does to the Applications of an ApplicationSet, and whether the controller has written them.

The controller records nothing of the commits that it has read. So an Application is compared with what the set
generates before the commit, with it, and today.
"""

from dataclasses import dataclass
from functools import cached_property, partial

import msgspec

from gateway.app_sets import Action, GeneratedApp, Generation, Pin, reconcile
from gateway.compare.objects import ObjectChange
from gateway.compare.progress.edits import Readers
from gateway.compare.progress.records import UNAFFECTED, CommitState, Progress
from gateway.errors import GatewayError, SourceUnavailable
from gateway.model.app_set import AppSet, decode_app_set
from gateway.model.application import App
from gateway.model.application_decoding import decode_application
from gateway.model.installation import Installation
from gateway.runtime.batches import Batches
from gateway.values.parsing import Values

_NOT_WRITTEN = "the controller has yet to read the commit"


@dataclass(eq=False)
class SetEdit:
    batches: Batches
    installation: Installation
    before: Generation | None  # None if the commit creates the set
    after: Generation | None  # None if it removes the set
    today: Generation
    reached_set: Progress  # how far the commit has come in the set's own manifest and its generators' branches

    @cached_property
    def names(self) -> set[str]:
        """The apps whose row or template the commit changes."""
        if self.before and self.after:
            return self.after.differing_from(self.before)
        return {name for side in (self.before, self.after) if side for name in side.names}

    async def progress(self, app: App) -> Progress:
        """Return how far the commit has come in the Application object."""
        if app.name not in self.names:
            is_known = app.name in self.today.names or not self.today.reasons
            return UNAFFECTED if is_known else UNAFFECTED._replace(doubt=self.today.reasons[0])
        before, after = await self._generated(self.before, app.name), await self._generated(self.after, app.name)
        old = before.manifest if before else None
        written = reconcile(self.today.app_set, self.installation, old, after, set_is_deleted=self.after is None)
        if written.action is Action.NONE:
            return UNAFFECTED._replace(doubt=written.unknown)
        if self.reached_set.state is not CommitState.APPLIED:
            return self.reached_set
        today = await self._generated(self.today, app.name)
        if written.manifest is None:
            return Progress(CommitState.UNDONE, "the set generates it again") if today else _waiting()
        return _compared(app, old, written.manifest, today.manifest if today else None)

    async def _generated(self, generation: Generation | None, name: str) -> GeneratedApp | None:
        """Render one app. Those that are asked for together share one parsing of the templates."""
        if generation is None:
            return None
        found: GeneratedApp | None = await self.batches.load(generation, partial(_generate, generation), name)
        return found

    async def created(self) -> list[App]:
        """List the Applications that the commit makes the set create, and that it still generates."""
        if not (self.after and self.reached_set.is_tracked and self.reached_set.state is CommitState.APPLIED):
            return []
        names = [
            name for name in self.names if name in self.after.names and not (self.before and name in self.before.names)
        ]
        generated = (await self.today.applications(sorted(names))).values()
        accepted = [each for each in generated if isinstance(each, GeneratedApp) and not each.refusal]
        return [_decoded(each.manifest, self.installation.plane) for each in accepted]


async def find_set_edit(
    readers: Readers, app_set: AppSet, own_change: ObjectChange | None, in_manifest: Progress | None
) -> SetEdit | None:
    """Return None if the commit leaves the set's manifest alone, and no generator's repository has it."""
    joins = readers.joins
    before_pins, after_pins, is_tracked = await _pins(readers, app_set)
    is_edited = in_manifest is not None and in_manifest.state is not CommitState.UNAFFECTED
    if not (is_edited or after_pins):
        return None
    before: AppSet | None = app_set
    after: AppSet | None = app_set
    reached_set = Progress(CommitState.APPLIED)
    if in_manifest and is_edited:
        reached_set = in_manifest
        if own_change is None or not in_manifest.is_tracked:
            return await _unknown_edit(readers, app_set, in_manifest)
        before, after = (side and _with_spec_of(app_set, side.unmasked) for side in own_change.sides())
    elif not is_tracked:
        reached_set = Progress(CommitState.WAITING, "no branch that it follows has the commit", is_tracked=False)
    return SetEdit(
        readers.batches,
        joins.view.installation_for(app_set),
        await joins.generation(before, before_pins) if before else None,
        await joins.generation(after, after_pins) if after else None,
        await joins.generation(app_set),
        reached_set,
    )


async def _unknown_edit(readers: Readers, app_set: AppSet, progress: Progress) -> SetEdit:
    """Count every app as changed. A spec that is not merged is never run, since it could name any repository."""
    today = await readers.joins.generation(app_set)
    doubt = progress.doubt or f"the commit edits the ApplicationSet {app_set.name} on a branch that it does not follow"
    installation = readers.joins.view.installation_for(app_set)
    return SetEdit(readers.batches, installation, None, today, today, progress._replace(doubt=doubt))


async def _pins(readers: Readers, app_set: AppSet) -> tuple[list[Pin], list[Pin], bool]:
    """Pin the generators' branches just before the commit and at it, and tell whether any has it."""
    found = []
    for remote, revision in (await readers.joins.evaluation(app_set)).revisions:
        change = await readers.commits.change(remote) if readers.is_wanted(remote.url) else None
        if change and change.parent:
            head = await readers.joins.git.head(remote, revision)
            pin = Pin(remote.url, frozenset([revision]), change.commit)
            found.append((pin._replace(commit=change.parent), pin, await readers.commits.is_in(change, head.commit)))
    tracking = [each for each in found if each[2]]
    return [each[0] for each in tracking or found], [each[1] for each in tracking or found], bool(tracking)


def _with_spec_of(app_set: AppSet, manifest: Values) -> AppSet:
    metadata = {"name": app_set.name, "namespace": app_set.namespace, "uid": app_set.uid}
    return decode_app_set(msgspec.json.encode({"metadata": metadata, "spec": manifest.get("spec")}), app_set.plane)


async def _generate(generation: Generation, names: list[str]) -> list[GeneratedApp | GatewayError | None]:
    found = map((await generation.applications(names)).get, names)
    return [SourceUnavailable(str(each)) if isinstance(each, GatewayError) else each for each in found]


def _decoded(manifest: Values, plane: str) -> App:
    return decode_application(msgspec.json.encode(manifest), plane)


def _waiting(doubt: str | None = None) -> Progress:
    return Progress(CommitState.WAITING, doubt or _NOT_WRITTEN, doubt)


def _compared(app: App, before: Values | None, after: Values, today: Values | None) -> Progress:
    """Compare the parts of the Application that the commit changes."""
    if before is None:
        return Progress(CommitState.APPLIED)
    old, new = (_parts(_decoded(manifest, app.plane)) for manifest in (before, after))
    changed = [name for name in old.keys() | new.keys() if old.get(name) != new.get(name)]

    def are_alike(one: dict[str, object], other: dict[str, object]) -> bool:
        return all(one.get(name) == other.get(name) for name in changed)

    live, newest = _parts(app), _parts(_decoded(today, app.plane)) if today else old
    if are_alike(live, new):
        return Progress(CommitState.APPLIED)
    if are_alike(newest, old):
        return Progress(CommitState.UNDONE, "a later commit has reverted it")
    if are_alike(live, newest):
        return Progress(CommitState.APPLIED)
    return _waiting(None if are_alike(live, old) else "its Application is none of those that the set generates")


def _parts(app: App) -> dict[str, object]:
    return {
        "sources": [pinned.source.as_recorded().without_empty_settings() for pinned in app.sources],
        "destination": app.destination,
        "project": app.effective_project,
        "automation": (app.automated, app.self_heal),
        **{f"label {key}": value for key, value in app.labels.items()},
        **{f"annotation {key}": value for key, value in app.annotations.items()},
    }
