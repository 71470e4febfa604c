"""Rollbacks, the last operation's details, and syncs that applied objects and then failed."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from gateway.fleet.feeds import StoredFeed
from tests.fleet.manifests import URL, A, B, C, helm_source
from tests.model.building import decoded

SOURCE = helm_source()
APPLIED = {"kind": "Deployment", "name": "web", "status": "Synced", "hookPhase": "Running"}
REFUSED = {"kind": "Service", "name": "web", "status": "SyncFailed", "hookPhase": "Failed"}
HOOK = {"kind": "Job", "name": "migrate", "status": "Synced", "hookType": "PreSync", "hookPhase": "Failed"}


def rollbacks(*states):
    history = [{"id": n, "revision": revision, "source": source} for n, (revision, source) in enumerate(states)]
    return [deploy.rollback_of for deploy in reversed(decoded({"history": history}).deploys)]


def synced(phase, *resources, revision=B, source=SOURCE, request=None, deployed=(A,), **state):
    history = [{"id": n, "revision": commit, "source": SOURCE} for n, commit in enumerate(deployed)]
    result = {"revision": revision, "source": source, "resources": resources}
    state = {"phase": phase, "operation": {"sync": request or {}}, "syncResult": result, **state}
    return decoded({"history": history, "operationState": state}, source=SOURCE)


@pytest.mark.parametrize(
    ("revisions", "expected"),
    [
        ([A, B, A, B], [None, None, 0, None]),
        ([A, B, A, A], [None, None, 0, None]),
        ([A, B, C, B, A], [None, None, None, 1, 0]),
        ([A, B, A, C, B], [None, None, 0, None, 1]),
        (["", B, ""], [None, None, None]),
    ],
)
def test_a_rollback_returns_to_a_state_first_deployed_before_the_one_it_replaces(revisions, expected):
    assert rollbacks(*((revision, SOURCE) for revision in revisions)) == expected


@given(st.lists(st.sampled_from([A, B, C]), max_size=8))
def test_a_rollback_names_an_earlier_deploy_of_the_same_state_and_never_the_one_just_before(revisions):
    for position, target in enumerate(rollbacks(*((revision, SOURCE) for revision in revisions))):
        assert target is None or (target < position - 1 and revisions[target] == revisions[position])


@pytest.mark.parametrize("tool", ["helm", "kustomize", "directory", "plugin"])
def test_settings_are_part_of_a_deploys_state(tool):
    old, new = ({"repoURL": URL, tool: {"setting": value}} for value in "12")
    assert rollbacks((A, old), (A, new), (A, old)) == [None, None, 0]
    assert rollbacks((A, old), (B, old), (A, new)) == [None, None, None]


def test_pinning_the_target_to_an_old_commit_is_a_rollback():
    assert rollbacks((A, SOURCE), (B, SOURCE), (A, helm_source(target=A))) == [None, None, 0]


def test_an_operation_says_who_asked_for_what():
    asked = {"sync": {"resources": [{"kind": "Service", "name": "web"}]}, "initiatedBy": {"automated": True}}
    operation = synced("Running", APPLIED, REFUSED, HOOK, operation=asked, retryCount=2).operation
    assert (operation.partial, operation.automated, operation.initiated_by) == (True, True, None)
    assert (operation.dry_run, operation.retry_count) == (False, 2)
    assert [(each.hook_type, each.failed) for each in operation.resources] == [
        (None, False),
        (None, True),
        ("PreSync", True),
    ]
    assert synced("Running").operation.resources == []


def test_a_synced_resources_message_has_no_credentials():
    (resource,) = synced("Failed", HOOK | {"message": "https://me:s3cret@git.example failed"}).operation.resources
    assert resource.message == "https://git.example failed"


PARTLY_APPLIED = {
    "one object refused": synced("Failed", APPLIED, REFUSED),
    "pruned": synced("Error", APPLIED | {"status": "Pruned"}),
    "waiting to retry": synced("Running", APPLIED, REFUSED, finishedAt="2026-12-01T10:00:00Z"),
    "never deployed": synced("Failed", APPLIED, deployed=()),
    "new settings": synced("Failed", APPLIED, revision=A, source=helm_source("other.yaml")),
}
NOT_PARTLY_APPLIED = {
    "only a hook ran": synced("Failed", HOOK),
    "all refused": synced("Failed", REFUSED),
    "dry run": synced("Failed", APPLIED, REFUSED, request={"dryRun": True}),
    "successful dry run": synced("Succeeded", APPLIED, request={"dryRun": True}),
    "some objects only": synced("Succeeded", APPLIED, request={"resources": [{}]}),
    "running": synced("Running", APPLIED),
    "the last deploy again": synced("Failed", APPLIED, HOOK, revision=A),
}


@pytest.mark.parametrize("name", [*PARTLY_APPLIED, *NOT_PARTLY_APPLIED])
def test_only_a_failed_sync_that_changed_objects_is_a_partial_apply(name):
    assert bool((PARTLY_APPLIED | NOT_PARTLY_APPLIED)[name].partial_apply) == (name in PARTLY_APPLIED)


@pytest.mark.parametrize("relisted", [False, True])
def test_a_partial_apply_lasts_until_a_full_sync_or_until_the_app_is_made_again(relisted):
    failed, key = PARTLY_APPLIED["one object refused"], ("argocd", "web")

    def after(*records):
        feed = StoredFeed("", lambda keys: None, lambda: None)
        for record in (failed, *records):
            feed.replace({key: record}) if relisted else feed.put(key, record)
        return feed.records[key].partial_apply

    assert after(replace(failed, operation=None, partial_apply=None), *NOT_PARTLY_APPLIED.values()).revision == B
    assert after(synced("Succeeded", APPLIED, deployed=())) is None  # with revisionHistoryLimit: 0
    assert after(synced("Succeeded", request={"dryRun": True}, deployed=(A, B))) is None  # the sync was missed
    assert after(replace(NOT_PARTLY_APPLIED["running"], uid="new")) is None
