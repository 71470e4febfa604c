"""Adds to the fleet's records the facts that the ledger has kept and the Application no longer shows.

The facts are put into the records as they are written, so that no live query waits for the ledger.
"""

from typing import NamedTuple

from msgspec.structs import replace

from gateway.ledger.stored import LastKnownState
from gateway.ledger.transitions import newest_entry, operation_mark
from gateway.model.application import App
from gateway.model.operation import PartialApply
from gateway.model.sources import PinnedSource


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
    if not app.deploys and last_known.deploy and app.applied_revision is None:
        revision = last_known.deploy.revision
        sources = (PinnedSource(app.sources[0].source, revision),) if len(app.sources) == 1 else ()
        app = replace(app, applied=replace(app.applied, revision=revision, sources=sources, hooks=sources))
    if last_known.partial_apply and not app.partial_apply:
        app = replace(app, partial_apply=PartialApply(*last_known.partial_apply))
    return app


def adds_facts(last_known: LastKnownState, app: App) -> bool:
    return amended(app, last_known) is not app
