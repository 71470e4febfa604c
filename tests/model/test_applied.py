"""What each record adds to the applied state that the record before it knew."""

from functools import reduce

from hypothesis import given
from hypothesis import strategies as st

from gateway.model.following import following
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


def record(compared, sync, *deployed, operation=None, at=0, phase="Succeeded", reconciled=9):
    status = synced(SOURCE, compared, *deployed, sync=sync) | {
        "reconciledAt": f"2026-01-01T00:{at:02}:{reconciled:02}Z"
    }
    if operation:
        kind, revision = operation
        time = f"2026-01-01T00:{at:02}:00Z"
        status["operationState"] = {
            "phase": phase,
            "startedAt": time,
            "finishedAt": time,
            "operation": {"sync": REQUESTS[kind], "initiatedBy": {"automated": kind == "self-heal"}},
            "syncResult": {"revision": revision, "source": SOURCE, "resources": [APPLIED]},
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
