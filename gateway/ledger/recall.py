"""Adds to the fleet's records the facts that the ledger has kept and the Application no longer shows.

The facts are put into the records as they are written, so that no live query waits for the ledger.
"""

from typing import NamedTuple

from msgspec.structs import replace

from gateway.ledger.applied import RememberedApp
from gateway.ledger.marks import newest_entry, operation_mark
from gateway.ledger.stored import LastKnownState
from gateway.model.application import App, Applied, Part
from gateway.model.following import following
from gateway.model.operation import PartialApply
from gateway.model.sources import PinnedSource, PinnedSources


class Recall(NamedTuple):
    """An app's last known state, on its way from the ledger to the fleet."""

    namespace: str
    name: str
    uid: str
    last_known: LastKnownState

    def applies_to(self, app: App) -> bool:
        """Tell whether the record is at the last known deploy and operation. If not, a later Recall will apply."""
        last_known = self.last_known
        at_same_deploy = not app.deploys or newest_entry(app.deploys) == last_known.entry
        return (app.uid or "") == self.uid and at_same_deploy and operation_mark(app.operation) == last_known.operation


def amended(app: App, last_known: LastKnownState) -> App:
    """Return the record with the remembered facts, or the record itself if they add nothing."""
    rollbacks = last_known.rollbacks
    if any(deploy.rollback_of != rollbacks.get(deploy.deploy_id) for deploy in app.deploys):
        deploys = tuple(replace(deploy, rollback_of=rollbacks.get(deploy.deploy_id)) for deploy in app.deploys)
        app = replace(app, deploys=deploys)
    if last_known.applied is None:
        return amended_from_older_format(app, last_known)
    remembered = RememberedApp(last_known, last_known.applied, app)
    known = following(remembered.record, app)
    deploys = tuple(
        own if recalled.replaced in remembered.masked else recalled
        for own, recalled in zip(app.deploys, known.deploys, strict=True)
    )
    applied = _best_known(app, known.applied, remembered.masked)
    partial_apply = app.partial_apply or known.partial_apply
    if (deploys, applied, partial_apply) == (app.deploys, app.applied, app.partial_apply):
        return app
    return replace(app, deploys=deploys, applied=applied, partial_apply=partial_apply)


def _best_known(app: App, recalled: Applied, masked: set[PinnedSources]) -> Applied:
    """Join what the ledger and the record know. The record may have masked values, or syncs of a gap, that it lacks."""
    own, operation = app.applied, app.operation
    # At first sight, a sync that only repaired a state looks like the one that brought it. The ledger knows better.
    is_from_operation = operation is not None and own.started_at == operation.started_at
    if (own.finished_at or "") > (recalled.finished_at or "") and not is_from_operation:
        return own

    def unmasked(state: PinnedSources, *own_states: PinnedSources) -> PinnedSources:
        if state not in masked:
            return state
        return next((each for each in own_states if _revisions(each) == _revisions(state)), ())

    parts = [Part(unmasked(part.sources, *own.mixed_with), part.objects) for part in recalled.parts]
    drifted = recalled.drifted
    if own.started_at == recalled.started_at:
        drifted |= own.drifted
        parts += _missed_parts(own, parts, operation.sources if operation else ())
    some_hooks = recalled.some_hooks
    if some_hooks:
        own_state = own.some_hooks.sources if own.some_hooks else ()
        some_hooks = Part(unmasked(some_hooks.sources, own_state), some_hooks.objects)
    return replace(
        recalled,
        sources=unmasked(recalled.sources, own.sources),
        destination=recalled.destination or own.destination,
        nulls=own.nulls if recalled.nulls is None else recalled.nulls,
        previous=unmasked(recalled.previous, own.previous),
        hooks=unmasked(recalled.hooks, own.hooks),
        some_hooks=some_hooks,
        parts=tuple(parts),
        drifted=drifted,
        out_of_sync=own.out_of_sync or recalled.out_of_sync,
        matched=unmasked(recalled.matched, own.matched),
    )


def _missed_parts(own: Applied, recalled: list[Part], followed: PinnedSources) -> list[Part]:
    """Return what only the record knows to have been written, by other syncs than its last, which was followed."""
    missed = []
    for part in own.parts:
        known = {key for each in recalled if each.sources == part.sources for key in each.objects}
        if part.sources != followed and part.objects - known:
            missed.append(Part(part.sources, part.objects - known))
    return missed


def _revisions(state: PinnedSources) -> list[str | None]:
    return [pinned.revision for pinned in state]


def amended_from_older_format(app: App, last_known: LastKnownState) -> App:
    """Add the facts that formats 0001 and 0002 kept, in the place of `LastKnownState.applied`."""
    operation = app.operation
    if not app.deploys and last_known.deploy and app.applied_revision is None:
        revision = last_known.deploy.revision
        sources = (PinnedSource(app.sources[0].source, revision),) if len(app.sources) == 1 else ()
        app = replace(app, applied=replace(app.applied, revision=revision, sources=sources, hooks=sources))
    is_repaired = operation is not None and (
        operation.applied_in_full or operation.started_at == app.applied.started_at
    )
    if last_known.partial_apply and not app.partial_apply and not is_repaired:
        app = replace(app, partial_apply=PartialApply(*last_known.partial_apply), applied=_with_unknown_part(app))
    return app


def _with_unknown_part(app: App) -> Applied:
    """Note that a failed sync may have written any object, unless the app has been found Synced since."""
    applied = app.applied
    if app.sync == "Synced" or applied.matched:
        return applied
    objects = frozenset((each.kind, each.name) for each in app.managed_resources)
    return replace(applied, parts=(Part((), objects), *applied.parts))


def adds_facts(last_known: LastKnownState, app: App) -> bool:
    return amended(app, last_known) is not app
