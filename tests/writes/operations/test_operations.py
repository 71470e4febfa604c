"""The rules of argocd-server, against an API server where no controller runs."""

import asyncio
import json

import pytest

from gateway.errors import BadUserInput, Conflict, Forbidden, InvalidSourceData, NotFound, SourceUnavailable
from gateway.model.installation import Installation
from gateway.writes.operations import Operations
from gateway.writes.operations.operations import ATTEMPTS
from tests.lab import crds
from tests.writes.scratch import marked

ARGO = "argoproj.io/v1alpha1"
REPO = "https://git.example/cfg"
SOURCE = {"repoURL": REPO, "path": "web", "targetRevision": "main", "helm": {"valuesObject": {"unset": None}}}
CHART = {"repoURL": "https://charts.example", "chart": "web", "targetRevision": "2.*"}
VALUES = {"repoURL": f"{REPO}.git", "ref": "values", "targetRevision": "main"}
HYDRATOR = {"drySource": SOURCE, "syncSource": {"targetBranch": "env/prod", "path": "out"}}
HISTORY = [
    {"revision": "aaa", "source": {"repoURL": REPO, "path": "old"}},
    {"id": 1, "revisions": ["bbb", "2.1.0"], "source": {"repoURL": ""}, "sources": [VALUES, CHART]},
    {"id": 2, "revision": "ccc", "source": {"repoURL": ""}},
    {"id": 3, "source": SOURCE},
]
POLICY = {"syncOptions": ["CreateNamespace=true"], "retry": {"limit": 3}}
ALWAYS_DENY = {"kind": "deny", "schedule": "* * * * *", "duration": "1h", "applications": ["sh*"]}
OVERRIDE = {"application.sync.requireOverridePrivilegeForRevisionSync": "true"}


class Plane:
    """An app `shop` in the project `team`, and Dana's operations on it."""

    def __init__(self, scratch, tap):
        self.scratch, self.tap, self.asked, self.denied = scratch, tap, [], set()
        self.project, self.app = (
            scratch.object(ARGO, *names) for names in (("AppProject", "team"), ("Application", "shop"))
        )
        self.path = scratch.path(self.app)
        scratch.create(self.project)
        scratch.create(self.app | {"spec": {"project": "team", "source": SOURCE}, "status": {"history": HISTORY}})

    def authorize(self, action, project):
        self.asked.append((action, project))
        if {action, project} & self.denied:
            raise Forbidden(f"dana may not {action}")

    def operations(self, **installation):
        installation = Installation("lab", **{"namespace": self.scratch.name} | installation)
        return Operations(self.tap, installation, "dana", self.authorize)

    def edit(self, **patch):
        self.scratch.edit(self.app, patch)

    def take_operation(self):
        """Read the request and clear it, as the controller does on finishing."""
        operation = self.scratch.live(self.app)["operation"]
        self.edit(operation=None)
        return operation

    async def refuses(self, request, error, message):
        before = self.scratch.live(self.app)
        with pytest.raises(error, match=rf"^Application lab/{self.scratch.name}/shop: \w+: .*{message}"):
            await request
        assert self.scratch.live(self.app) == before


@pytest.fixture
def plane(scratch, tap):
    return Plane(scratch, tap)


async def test_a_sync_carries_the_caller_and_the_specs_options(plane, scratch):
    plane.edit(spec={"syncPolicy": POLICY})
    accepted = await plane.operations().sync(plane.path, prune=True)
    live = scratch.live(plane.app)
    assert (json.loads(accepted.body), accepted.resource_version) == (live, live["metadata"]["resourceVersion"])
    sync = {"source": SOURCE, "revision": "main", "prune": True, "syncOptions": POLICY["syncOptions"]}
    assert live["operation"] == {"initiatedBy": {"username": "dana"}, "retry": {"limit": 3}, "sync": sync}


async def test_a_full_sync_does_not_inherit_the_last_operations_resource_filter(plane, scratch, tap):
    partial = {"sync": {"resources": [{"kind": "Service", "name": "web"}]}}
    plane.edit(status={"operationState": {"phase": "Succeeded", "operation": partial}})
    version = scratch.live(plane.app)["metadata"]["resourceVersion"]
    await plane.operations().sync(plane.path)

    [(_, _, patch)] = tap.writes
    assert {"op": "add", "path": "/metadata/resourceVersion", "value": version} in json.loads(patch)
    live = scratch.live(plane.app)
    assert live["status"] == {"history": HISTORY}
    assert live["operation"]["sync"] == {"source": SOURCE, "revision": "main"}
    await plane.refuses(plane.operations().sync(plane.path), Conflict, "already in progress")
    await plane.refuses(plane.operations().rollback(plane.path, 0), Conflict, "already in progress")


async def test_of_two_syncs_at_once_one_is_accepted(plane, scratch, tap):
    both_have_read = asyncio.Barrier(2)

    async def line_up(verb, path):
        if verb == "PATCH":
            await asyncio.wait_for(both_have_read.wait(), 60)

    plane.edit(status={"operationState": {"phase": "Succeeded"}})
    tap.hook = line_up
    syncs = (plane.operations().sync(plane.path, revision=revision) for revision in "ab")
    outcomes = dict(zip("ab", await asyncio.gather(*syncs, return_exceptions=True), strict=True))
    winner = scratch.live(plane.app)["operation"]["sync"]["revision"]
    assert outcomes.pop(winner).uid == scratch.uid(plane.app)
    assert [type(error) for error in outcomes.values()] == [Conflict]


async def test_each_retry_is_judged_afresh(plane, tap):
    async def move(verb, path):
        if verb == "PATCH":
            plane.edit(spec={"project": "other"})

    tap.hook, plane.denied = move, {"other"}
    with pytest.raises(Forbidden):
        await plane.operations().sync(plane.path)
    assert plane.asked == [("get", "team"), ("sync", "team"), ("get", "other")]


async def test_retries_are_bounded(plane, scratch, tap):
    async def meddle(verb, path):
        if verb == "PATCH":
            plane.edit(status={"count": len(tap.writes)})

    tap.hook = meddle
    with pytest.raises(Conflict, match="nothing was written"):
        await plane.operations().sync(plane.path)
    assert len(tap.writes) == ATTEMPTS
    assert "operation" not in scratch.live(plane.app)


async def test_a_lost_answer_is_not_retried(plane, tap):
    async def hang_up(verb, path):
        if verb == "PATCH":
            raise SourceUnavailable("no answer in time")

    tap.hook = hang_up
    await plane.refuses(plane.operations().sync(plane.path), SourceUnavailable, "not known whether")
    assert len(tap.writes) == 1


@pytest.mark.parametrize(
    ("verb", "arguments", "settings", "actions"),
    [
        ("sync", {"revision": "other"}, {}, ["get", "sync"]),
        ("sync", {"revision": "main"}, OVERRIDE, ["get", "sync"]),
        ("sync", {"revision": "other", "dry_run": True}, OVERRIDE, ["get", "sync", "override"]),
        ("rollback", {"deploy_id": 0}, OVERRIDE, ["sync"]),
        ("rollback", {"deploy_id": 0}, {"server.rbac.rollback.enforce.enable": "true"}, ["rollback"]),
        ("refresh", {}, {}, ["get"]),
        ("terminate", {}, {}, ["sync"]),
    ],
)
async def test_the_actions_that_are_checked(plane, verb, arguments, settings, actions):
    if verb == "terminate":
        plane.edit(operation={"sync": {}}, status={"operationState": {"phase": "Running"}})
    ask = getattr(plane.operations(settings=settings), verb)
    for action in actions:
        plane.denied = {action}
        await plane.refuses(ask(plane.path, **arguments), Forbidden, f"may not {action}")
    plane.denied, plane.asked = set(), []
    await ask(plane.path, **arguments)
    assert plane.asked == [(action, "team") for action in actions]


async def test_auto_sync(plane):
    operations = plane.operations()
    plane.edit(spec={"syncPolicy": {"automated": {}}})
    await plane.refuses(operations.sync(plane.path, revision="other"), Conflict, "auto-sync is on")
    await plane.refuses(operations.rollback(plane.path, 0, dry_run=True), Conflict, "auto-sync is on")
    await operations.sync(plane.path, revision="main")
    assert plane.take_operation()["sync"]["revision"] == "main"
    await operations.sync(plane.path, revision="other", dry_run=True)
    assert plane.take_operation()["sync"] == {"source": SOURCE, "revision": "other", "dryRun": True}
    plane.edit(spec={"syncPolicy": {"automated": {"enabled": False}}})
    await operations.rollback(plane.path, 0)
    assert plane.take_operation()["sync"]["revision"] == "aaa"


async def test_rollback(plane, scratch):
    operations = plane.operations()
    plane.edit(spec={"syncPolicy": POLICY})
    common = {"syncOptions": POLICY["syncOptions"], "syncStrategy": {"apply": {}}}
    await operations.rollback(plane.path, 0, app_uid=scratch.uid(plane.app), prune=True)
    sync = common | {"revision": "aaa", "source": HISTORY[0]["source"], "prune": True}
    assert plane.take_operation() == {"initiatedBy": {"username": "dana"}, "retry": {}, "sync": sync}
    await operations.rollback(plane.path, 1)
    assert plane.take_operation()["sync"] == common | {"revisions": ["bbb", "2.1.0"], "sources": [VALUES, CHART]}

    await plane.refuses(operations.rollback(plane.path, 9), NotFound, r"no deploy 9 \(it has: 0, 1, 2, 3\)")
    await plane.refuses(operations.rollback(plane.path, 0, app_uid="earlier"), Conflict, "recreated")
    for incomplete in (2, 3):
        await plane.refuses(operations.rollback(plane.path, incomplete), Conflict, "does not record")


async def test_several_sources(plane):
    operations = plane.operations()
    plane.edit(spec={"sources": [VALUES, CHART]})
    await plane.refuses(operations.sync(plane.path, revision="abc"), BadUserInput, "cannot say which")
    await operations.sync(plane.path)
    assert plane.take_operation()["sync"] == {"sources": [VALUES, CHART], "revisions": ["main", "2.*"]}
    for sources in ([VALUES, VALUES | {"repoURL": REPO, "path": "web"}], [CHART]):
        plane.edit(spec={"sources": sources})
        await operations.sync(plane.path, revision="abc")
        assert plane.take_operation()["sync"] == {"sources": sources, "revisions": ["abc"] * len(sources)}


async def test_a_hydrated_app_syncs_its_hydrated_branch(plane, scratch):
    plane.edit(spec={"sourceHydrator": HYDRATOR, "sources": [CHART], "syncPolicy": {"automated": {}}})
    await plane.refuses(plane.operations().sync(plane.path, revision="main"), Conflict, "not its target")
    await plane.operations().sync(plane.path)
    source = {"repoURL": REPO, "path": "out", "targetRevision": "env/prod"}
    assert plane.take_operation()["sync"] == {"source": source, "revision": "env/prod"}
    await plane.operations().refresh(plane.path)
    assert scratch.live(plane.app)["metadata"]["annotations"]["argocd.argoproj.io/hydrate"] == "normal"


async def test_sync_windows_are_read_fresh_from_the_project_and_its_global_projects(plane, scratch):
    rules = "- projectName: everyone\n  labelSelector: {matchLabels: {tier: prod}}\n- projectName: absent\n"
    operations = plane.operations(settings={"globalProjects": rules})
    scratch.create(scratch.object(ARGO, "AppProject", "everyone", spec={"syncWindows": [ALWAYS_DENY]}))
    await operations.sync(plane.path)
    plane.take_operation()

    inheriting = {"metadata": {"labels": {"tier": "prod"}}}
    for patch in (inheriting, {"metadata": {"labels": None}, "spec": {"syncWindows": [ALWAYS_DENY]}}):
        scratch.edit(plane.project, patch)
        await plane.refuses(operations.sync(plane.path), Forbidden, "deny window")
        await plane.refuses(operations.rollback(plane.path, 0), Forbidden, "deny window")
    scratch.edit(plane.project, {"spec": {"syncWindows": [ALWAYS_DENY | {"manualSync": True}]}})
    await operations.sync(plane.path)


async def test_an_app_outside_argo_cds_namespace_needs_its_projects_consent(plane, scratch):
    elsewhere = marked(plane.project, name=scratch.name, namespace="argocd")
    scratch.create(scratch.tracked(elsewhere))
    plane.edit(spec={"project": scratch.name})
    operations = plane.operations(namespace="argocd")
    await plane.refuses(operations.sync(plane.path), Forbidden, "does not admit")
    for pattern in ("w*", "/^w[0-9a-f]+$/"):
        scratch.edit(elsewhere, {"spec": {"sourceNamespaces": [pattern]}})
        await operations.sync(plane.path)
        plane.take_operation()


@pytest.mark.parametrize(
    ("spec", "installation", "error", "message"),
    [
        ({"project": "gone"}, {}, Conflict, "project gone does not exist"),
        ({"project": "../appprojects/team"}, {}, Conflict, "does not exist"),
        ({"source": None}, {}, Conflict, "no source"),
        ({"syncPolicy": "yes"}, {}, InvalidSourceData, "malformed"),
        ({}, {"settings_error": "forbidden"}, SourceUnavailable, "settings"),
        ({}, {"settings": {"globalProjects": "a: b"}}, InvalidSourceData, "globalProjects"),
        ({}, {"settings": dict.fromkeys(OVERRIDE, "yes")}, InvalidSourceData, "neither true nor false"),
        (
            {"syncPolicy": {"syncOptions": ["Replace=true"]}},
            {"parameters": {"server.sync.replace.allowed": "false"}},
            Forbidden,
            "Replace=true",
        ),
    ],
)
async def test_other_refusals(plane, spec, installation, error, message):
    plane.edit(spec=spec)
    await plane.refuses(plane.operations(**installation).sync(plane.path, revision="abc"), error, message)


@pytest.mark.parametrize("revision", ["--upload-pack=x", "a\nb", "a" * 256])
async def test_a_bad_revision(plane, revision):
    await plane.refuses(plane.operations().sync(plane.path, revision=revision), BadUserInput, "revision")


async def test_an_app_that_is_being_deleted_or_gone(plane, scratch, kubernetes):
    plane.edit(metadata={"finalizers": ["example.test/hold"]})
    kubernetes.request("DELETE", plane.path)
    await plane.refuses(plane.operations().sync(plane.path), Conflict, "being deleted")
    await plane.refuses(plane.operations().rollback(plane.path, 0), Conflict, "being deleted")
    scratch.release(plane.app)
    await plane.refuses(plane.operations().refresh(plane.path), NotFound, "does not exist")


async def test_terminate(plane, scratch):
    operations = plane.operations()
    await plane.refuses(operations.terminate(plane.path), Conflict, "no operation")
    await operations.sync(plane.path)
    await plane.refuses(operations.terminate(plane.path), Conflict, "not started")
    plane.edit(status={"operationState": {"phase": "Running", "message": "waiting"}})
    before = scratch.live(plane.app)
    await operations.terminate(plane.path)
    live = scratch.live(plane.app)
    assert live["operation"] == before["operation"]
    assert live["status"] == {"history": HISTORY, "operationState": {"phase": "Terminating", "message": "waiting"}}


async def test_refresh_keeps_other_annotations_and_a_pending_hard_refresh(plane, scratch):
    plane.edit(metadata={"annotations": {"kept": "yes"}})
    for hard, expected in ((False, "normal"), (True, "hard"), (False, "hard")):
        await plane.operations().refresh(plane.path, hard=hard)
        annotations = scratch.live(plane.app)["metadata"]["annotations"]
        assert annotations == {"kept": "yes", "argocd.argoproj.io/refresh": expected}


async def test_argo_cd_under_another_group(plane, scratch, kubernetes):
    kubernetes.install(*map(scratch.tracked, crds.argocd(scratch.group, "v1")))
    project = scratch.object(f"{scratch.group}/v1", "AppProject", "default")
    app = scratch.object(f"{scratch.group}/v1", "Application", "shop", spec={"source": {"repoURL": REPO}})
    kubernetes.apply(project, app)
    await plane.operations().sync(scratch.path(app))
    await plane.operations().refresh(scratch.path(app))
    live = scratch.live(app)
    assert live["operation"]["sync"]["revision"] == "HEAD"
    assert live["metadata"]["annotations"] == {f"{scratch.group}/refresh": "normal"}
