"""After a restart, the ledger gives an app's record back what a gateway that never stopped would know."""

import itertools
import random

import pytest
from msgspec.structs import replace

from gateway.compare.running import is_mixed
from gateway.ledger.recall import amended
from gateway.ledger.redaction import Redactor
from gateway.ledger.stored import LastKnownState, pack, unpack
from gateway.ledger.transitions import Transition
from gateway.model.following import following
from gateway.model.parts import states_of_objects
from gateway.values.masking import Masker
from tests.ledger.apps import DEPLOYMENT, Story, sha

PASSWORD = "hunter2-not-a-real-one"


class NothingEarlier:
    def states(self, *, has_stored_rows):
        return {}

    def has_deploy(self, deploy):
        return False

    def has_operation(self, started):
        return False


def records(story):
    """Yield for each observation the record of a gateway that saw them all, and the ledger's stored state."""
    seqs, redactor = itertools.count(1), Redactor(Masker())
    followed = last_known = None
    for observation in story.observations:
        followed = following(followed, observation.app) if followed else observation.app
        transition = Transition(observation, last_known, observation.seen_at, redactor, seqs, NothingEarlier())
        last_known = unpack(pack(transition.run(identity_changed=False).last_known), LastKnownState)
        assert PASSWORD not in repr(last_known)
        yield observation.app, followed, last_known


def walk(seed, **options):
    chance, story = random.Random(seed), Story(step=2)
    life = story.app("web", **options)
    for _ in range(60):
        revision = sha(chance.randrange(4))
        action = chance.randrange(10)
        if action == 0:
            life.sync(revision, applied="web:1")
        elif action == 1:
            life.sync(revision, "Failed", applied=chance.choice(["web:1", None]), retries=chance.randrange(2))
        elif action == 2:
            life.sync(revision, dryRun=True)
        elif action == 3:
            life.sync(revision, applied="web:1", resources=[DEPLOYMENT])
        elif action in (4, 5) and life.status.get("history", life.limit == 0):
            life.heal(revision)
        elif action == 6:
            life.edit(destination=life.spec["destination"] | {"namespace": chance.choice("ab")})
        else:
            life.compare(revision, chance.choice(["Synced", "OutOfSync"]))
    return story


def facts(app):
    return app.applied, app.partial_apply, [deploy.replaced for deploy in app.deploys]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    "options", [{}, {"limit": 0}, {"limit": 1}, {"helm": {"values": f"password: {PASSWORD}\n"}, "limit": 100}]
)
def test_a_restart_at_any_point_loses_nothing(seed, options):
    has_deployed = False
    for fresh, followed, last_known in records(walk(seed, **options)):
        has_deployed |= bool(followed.applied.sources)
        if has_deployed or "helm" not in options:  # Until then, nothing in the Application keeps the password.
            assert facts(amended(fresh, last_known)) == facts(followed)
        assert facts(amended(followed, last_known)) == facts(followed)
    assert has_deployed


def test_a_state_whose_masked_values_are_gone_is_unknown_after_a_restart():
    story = Story()
    life = story.app("web", helm={"values": f"password: {PASSWORD}\n"})
    life.sync(sha("a"))
    life.source["helm"] = {"values": f"password: {PASSWORD}-2\n"}
    life.sync(sha("b"), "Failed", applied="web:b")
    life.sync(sha("b"), dryRun=True)
    *_, (fresh, followed, last_known) = records(story)
    assert fresh.applied.mixed_with == ()
    assert amended(fresh, last_known).applied.mixed_with == ((),)
    assert amended(followed, last_known).applied == followed.applied


def test_a_restart_keeps_what_is_known_of_each_object():
    def compare(revision, **objects):
        life.status["resources"] = [
            {"kind": "Deployment", "name": name, "status": each} for name, each in objects.items()
        ]
        life.compare(revision, "OutOfSync")

    story = Story()
    life = story.app("web")
    life.sync(sha("a"))
    life.sync(sha("b"), "Failed", applied="web:b")
    hook = {"kind": "Job", "name": "migrate", "hookType": "PreSync", "hookPhase": "Succeeded"}
    life.status["operationState"]["syncResult"]["resources"].append(hook)
    life.status["operationState"]["finishedAt"] = story.clock.tick()
    compare(sha("b"), web="Synced", db="Synced", new="OutOfSync")
    compare(sha("b"), web="Synced", db="OutOfSync", new="OutOfSync")
    life.sync(sha("b"), dryRun=True)
    *_, (fresh, followed, last_known) = records(story)
    applied = amended(fresh, last_known).applied
    assert applied == followed.applied
    assert [part.objects for part in applied.parts] == [{("Deployment", "web")}]
    assert (applied.some_hooks.objects, applied.drifted) == ({("Job", "migrate")}, {("Deployment", "db")})


def test_a_self_heal_that_completes_a_state_ends_a_partial_apply():
    story = Story()
    life = story.app("web")
    life.sync(sha("a"))
    life.sync(sha("b"), "Failed", applied="web:b")
    life.sync(sha("b"), dryRun=True)
    assert list(records(story))[-1][2].partial_apply == (sha("b"), "done")
    life.heal(sha("b"))
    assert list(records(story))[-1][2].partial_apply is None


def test_a_failed_sync_that_an_older_format_kept_stays_in_doubt_until_the_app_is_synced():
    story = Story()
    life = story.app("web")
    life.sync(sha("a"))
    life.sync(sha("b"), "Failed", applied="web:b")
    life.status["resources"] = [{"kind": "Deployment", "name": name, "status": "OutOfSync"} for name in ("web", "db")]
    life.compare(sha("b"), "OutOfSync")
    life.sync(sha("b"), dryRun=True)
    *_, (fresh, _, last_known) = records(story)
    older = replace(last_known, applied=None)
    upgraded = amended(fresh, older)
    assert amended(upgraded, older) is upgraded
    life.sync(sha("c"), applied="web:c", resources=[DEPLOYMENT])
    life.compare(sha("c"), "OutOfSync")
    selective = following(upgraded, story.observations[-1].app)
    db, web = ("Deployment", "db"), ("Deployment", "web")
    assert states_of_objects(selective.applied, selective, [db, web]) == {db: {()}, web: {selective.operation.sources}}
    life.compare(sha("c"), "Synced")
    assert not is_mixed(following(selective, story.observations[-1].app))
