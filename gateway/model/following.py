"""Carries over to an app's record what the record before it knew, and the Application no longer tells.

An Application describes only its last operation and its last few deploys. A dry run or a retry erases a failed sync
from it, while the objects that the sync applied stay in the cluster.
"""

from msgspec.structs import replace

from gateway.model.application import App, Deploy, Destination
from gateway.model.applied import applied_state, is_same_entry
from gateway.model.image_reports import reports_to_keep
from gateway.model.nulls import nulls_given, nulls_in

# Caches are looked up by these fields of an app, which is far quicker while each stays the same object.
_CACHE_KEYS = ("id", "labels", "packed_notes")
_DEPLOY_FACTS = ("rollback_of", "replaced", "destination", "nulls")


def following(earlier: App, app: App) -> App:
    """Return the record to keep in the place of `earlier`."""
    if app.uid != earlier.uid:
        return app
    known = {name: kept for name in _CACHE_KEYS if (kept := getattr(earlier, name)) == getattr(app, name)}
    if app.deploys != earlier.deploys:
        deploys = _with_replaced_release(earlier, _with_facts_of(earlier.deploys, app.deploys))
        known["deploys"] = _with_watched_nulls(earlier, app, deploys)
    app = replace(app, **known)
    if (left := earlier.applied.destination or earlier.destination) != app.destination:
        app = replace(app, deploys=_with_destination(left, earlier.deploys, app.deploys))
    app = replace(app, applied=applied_state(app, earlier), earlier_reports=reports_to_keep(earlier, app))
    if earlier.partial_apply and not app.partial_apply and not _is_repaired(earlier, app):
        app = replace(app, partial_apply=earlier.partial_apply)
    return app


def _is_repaired(earlier: App, app: App) -> bool:
    """Tell whether a sync has brought every object to one state since the earlier record."""
    has_deployed = bool(app.deploys) and not is_same_entry(app.deploys, earlier.deploys)
    is_whole = app.operation is not None and app.operation.applied_in_full
    return has_deployed or is_whole or app.applied.sources != earlier.applied.sources


def _with_facts_of(earlier: tuple[Deploy, ...], deploys: tuple[Deploy, ...]) -> tuple[Deploy, ...]:
    """Keep what was watched of each deploy, and its `rollback_of` as inferred when the history reached further back."""
    known = {(deploy.deploy_id, deploy.deployed_at, deploy.revision): deploy for deploy in earlier}
    kept = []
    for deploy in deploys:
        then = known.get((deploy.deploy_id, deploy.deployed_at, deploy.revision), deploy)
        facts = {name: getattr(then, name) for name in _DEPLOY_FACTS}
        kept.append(deploy if then == deploy else replace(deploy, **facts))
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


def _with_watched_nulls(earlier: App, app: App, deploys: tuple[Deploy, ...]) -> tuple[Deploy, ...]:
    """Give a new deploy the spec's nulls, unless it is not known whether they were edited before or after it."""
    if not deploys or is_same_entry(deploys, earlier.deploys) or nulls_in(earlier.sources) != nulls_in(app.sources):
        return deploys
    newest = deploys[0]
    nulls = nulls_given(app.sources, newest.sources)
    if nulls is None or (nulls and newest.rollback_of is not None and not newest.automated):
        return deploys  # A rollback takes its sources from the history, and so has no nulls.
    return (replace(newest, nulls=nulls), *deploys[1:])


def _with_destination(
    left: Destination, earlier: tuple[Deploy, ...], deploys: tuple[Deploy, ...]
) -> tuple[Deploy, ...]:
    """Note the destination that the app has left on the earlier deploys that went there."""
    return tuple(
        replace(deploy, destination=left) if deploy.destination is None and deploy in earlier else deploy
        for deploy in deploys
    )
