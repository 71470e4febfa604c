"""What each record adds to the applied state that the record before it knew."""

from functools import reduce

from hypothesis import given
from hypothesis import strategies as st

from gateway.model.following import following
from gateway.model.parts import MAX_PARTS
from tests.fleet.manifests import A, B, C, helm_source, synced
from tests.model.building import decoded

SOURCE = helm_source()
APPLIED = {"kind": "Deployment", "name": "web", "status": "Synced"}
SOME = {"resources": [{"kind": "Deployment", "name": "web"}]}
REQUESTS = {
    "full": {},
    "without hooks": {"syncStrategy": {"apply": {}}},
    "self-heal": SOME | {"autoHealAttemptsCount": 1},
    "selective": SOME,
    "dry": {"dryRun": True},
}


def record(
    compared, sync, *deployed, operation=None, at=0, phase="Succeeded", reconciled=9, results=(APPLIED,), **objects
):
    """`objects` gives the sync status of each Deployment."""
    status = synced(SOURCE, compared, *deployed, sync=sync) | {
        "reconciledAt": f"2026-01-01T00:{at:02}:{reconciled:02}Z"
    }
    status["resources"] = [{"kind": "Deployment", "name": name, "status": each} for name, each in objects.items()]
    if operation:
        kind, revision = operation
        time = f"2026-01-01T00:{at:02}:00Z"
        status["operationState"] = {
            "phase": phase,
            "startedAt": time,
            "finishedAt": time,
            "operation": {"sync": REQUESTS[kind], "initiatedBy": {"automated": kind == "self-heal"}},
            "syncResult": {"revision": revision, "source": SOURCE, "resources": list(results)},
        }
        if kind == "without hooks":
            status["history"][-1]["deployStartedAt"] = time
    return decoded(status, source=SOURCE)


def revisions(sources):
    return [pinned.revision for pinned in sources]


def test_a_release_by_self_heal_outlives_its_operation():
    healed = record(B, "Synced", A, operation=("self-heal", B))
    applied = following(healed, record(C, "OutOfSync", A, operation=("dry", C), at=1)).applied
    assert (applied.revision, revisions(applied.previous), revisions(applied.hooks)) == (B, [A], [A])
    assert not applied.is_in_history


def test_a_sync_that_skips_hooks_leaves_the_earlier_ones():
    applied = record(B, "Synced", A, B, operation=("without hooks", B)).applied
    assert (applied.revision, revisions(applied.hooks)) == (B, [A])


def test_a_selective_sync_mixes_two_states_until_the_app_is_synced():
    selective = record(B, "OutOfSync", A, operation=("selective", B))
    erased = following(selective, record(C, "OutOfSync", A, operation=("dry", C), at=1))
    assert (erased.applied_revision, list(map(revisions, erased.applied.mixed_with))) == (A, [[B]])
    finished = following(erased, record(C, "Synced", A, operation=("selective", C), at=2))
    assert (finished.applied_revision, finished.applied.mixed_with) == (C, ())


def test_a_synced_status_is_remembered_unless_it_came_before_argo_cd_saw_the_rollback():
    def after(reconciled):
        rolled_back = {"operation": ("full", A), "reconciled": reconciled}
        return following(record(B, "Synced", A, **rolled_back), record(B, "OutOfSync", A, **rolled_back))

    assert (revisions(after(0).applied.matched), revisions(after(30).applied.matched)) == ([], [B])


def written(*names, status="Synced"):
    return [{"kind": "Deployment", "name": name, "status": status} for name in names]


def parts(app):
    return {part.sources[0].revision: sorted(name for _, name in part.objects) for part in app.applied.parts}


def drifted(app):
    return sorted(name for _, name in app.applied.drifted)


def test_a_state_is_dropped_once_later_syncs_have_overwritten_its_objects():
    def after(earlier, revision, at, results):
        failed = {"operation": ("full", revision), "phase": "Failed", "at": at, "results": results}
        return following(earlier, record(C, "OutOfSync", A, **failed, web="OutOfSync", db="OutOfSync"))

    both = after(record(A, "Synced", A), B, 1, written("web", "db"))
    one_each = after(both, C, 2, written("web") + written("db", status="SyncFailed"))
    overwritten = after(one_each, C, 3, written("db"))
    taken_back = after(overwritten, A, 4, written("web", "db"))
    assert list(map(parts, (both, one_each, overwritten, taken_back))) == [
        {B: ["db", "web"]},
        {B: ["db"], C: ["web"]},
        {C: ["db", "web"]},
        {},
    ]


def test_the_oldest_of_many_failed_syncs_become_one_unknown_state():
    app, names = record(A, "Synced", A), [f"web-{at}" for at in range(20)]
    for at, name in enumerate(names):
        failed = {"operation": ("full", f"{at:040}"), "phase": "Failed", "at": at, "results": written(name)}
        app = following(app, record(C, "OutOfSync", A, **failed))
    unknown, *known = app.applied.parts
    assert [revisions(part.sources) for part in known] == [[f"{at:040}"] for at in range(21 - MAX_PARTS, 20)]
    assert (unknown.sources, {name for _, name in unknown.objects}) == ((), set(names[: -len(known)]))


def test_an_object_has_drifted_if_its_status_changes_with_no_sync_and_no_commit():
    pending = record(B, "OutOfSync", A, web="OutOfSync", db="Synced")
    edited = following(pending, record(B, "OutOfSync", A, web="OutOfSync", db="OutOfSync"))
    released = following(pending, record(C, "OutOfSync", A, web="OutOfSync", db="OutOfSync"))
    moved_on = following(edited, record(C, "OutOfSync", A, web="OutOfSync", db="OutOfSync"))
    selective = {"operation": ("selective", C), "at": 1, "results": written("db")}
    repaired = following(moved_on, record(C, "OutOfSync", A, **selective, web="OutOfSync", db="Synced"))
    assert list(map(drifted, (pending, edited, released, moved_on, repaired))) == [[], ["db"], [], ["db"], []]


def test_an_object_has_drifted_for_as_long_as_it_differs_from_the_state_that_wrote_it():
    edited = record(A, "OutOfSync", A, web="OutOfSync", db="OutOfSync")
    half_undone = following(edited, record(A, "OutOfSync", A, web="OutOfSync", db="Synced"))
    undone = following(half_undone, record(A, "Synced", A, web="Synced", db="Synced"))
    assert list(map(drifted, (edited, half_undone, undone))) == [["db", "web"], ["web"], []]


def test_an_edit_soon_after_a_sync_and_a_commit_for_another_app_is_drift():
    deployed = {"operation": ("full", A), "reconciled": 1}
    early = record(B, "Synced", A, **deployed, web="Synced")
    assert drifted(following(early, record(B, "OutOfSync", A, **deployed, web="OutOfSync"))) == ["web"]


def test_a_rollback_that_argo_cd_notices_late_is_no_drift():
    rolled_back = {"operation": ("without hooks", A), "reconciled": 0}
    early = record(B, "Synced", A, B, A, **rolled_back, web="Synced")
    assert drifted(following(early, record(B, "OutOfSync", A, B, A, **rolled_back, web="OutOfSync"))) == []


@given(st.lists(st.tuples(st.sampled_from(["full", "self-heal", "dry"]), st.sampled_from([A, B, C])), max_size=8))
def test_the_applied_revision_is_that_of_the_last_real_sync(operations):
    deployed, expected, records = [A], A, [record(A, "Synced", A)]
    for at, (kind, revision) in enumerate(operations):
        deployed += [revision] * (kind == "full")
        expected = expected if kind == "dry" else revision
        records += [
            record(C, "OutOfSync", *deployed, operation=(kind, revision), at=at)
        ] * 2  # It is also listed again.
    assert reduce(following, records).applied_revision == expected
