"""Carries over to an app's record what the record before it knew, and the Application no longer tells.

An Application describes only its last operation and its last few deploys. A dry run or a retry erases a failed sync
from it, while the objects that the sync applied stay in the cluster.
"""

from msgspec.structs import replace

from gateway.model.application import App, Deploy
from gateway.model.applied import applied_state
from gateway.model.image_reports import reports_to_keep

# Caches are looked up by these fields of an app, which is far quicker while each stays the same object.
_CACHE_KEYS = ("id", "labels", "packed_notes")


def following(earlier: App, app: App) -> App:
    """Return the record to keep in the place of `earlier`."""
    if app.uid != earlier.uid:
        return app
    known = {name: kept for name in _CACHE_KEYS if (kept := getattr(earlier, name)) == getattr(app, name)}
    if app.deploys != earlier.deploys:
        known["deploys"] = _with_replaced_release(earlier, _with_facts_of(earlier.deploys, app.deploys))
    app = replace(app, **known)
    app = replace(app, applied=applied_state(app, earlier), earlier_reports=reports_to_keep(earlier, app))
    if earlier.partial_apply and not app.partial_apply and not _is_repaired(earlier, app):
        app = replace(app, partial_apply=earlier.partial_apply)
    return app


def _is_repaired(earlier: App, app: App) -> bool:
    """Tell whether a sync has brought every object to one state since the earlier record."""
    has_deployed = bool(app.deploys) and app.deploys[:1] != earlier.deploys[:1]
    is_whole = app.operation is not None and app.operation.applied_in_full
    return has_deployed or is_whole or app.applied.sources != earlier.applied.sources


def _with_facts_of(earlier: tuple[Deploy, ...], deploys: tuple[Deploy, ...]) -> tuple[Deploy, ...]:
    """Keep each deploy's `replaced`, and its `rollback_of` as it was inferred when the history reached further back."""
    known = {(deploy.deploy_id, deploy.deployed_at, deploy.revision): deploy for deploy in earlier}
    kept = []
    for deploy in deploys:
        then = known.get((deploy.deploy_id, deploy.deployed_at, deploy.revision), deploy)
        is_same = (then.rollback_of, then.replaced) == (deploy.rollback_of, deploy.replaced)
        kept.append(deploy if is_same else replace(deploy, rollback_of=then.rollback_of, replaced=then.replaced))
    return tuple(kept)


def _with_replaced_release(earlier: App, deploys: tuple[Deploy, ...]) -> tuple[Deploy, ...]:
    """Note on the first new deploy the release that it replaced, if the history has no entry for that."""
    applied = earlier.applied
    if applied.is_in_history or not earlier.deploys or earlier.deploys[0] not in deploys[1:]:
        return deploys
    position = deploys.index(earlier.deploys[0]) - 1
    if deploys[position].started_at == applied.started_at:
        return deploys  # It is the entry of that very sync.
    return (*deploys[:position], replace(deploys[position], replaced=applied.sources), *deploys[position + 1 :])
