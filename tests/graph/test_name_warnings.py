"""`extensions.warnings` names what was misspelt, with the nearest name that the caller may see."""

import random

import pytest

from gateway.fleet.known_names import KnownNames
from gateway.fleet.plane import PlaneOptions
from gateway.formats.nearest import nearest_names
from gateway.graph.filter_warnings import MAX_WARNINGS
from gateway.model.kinds import Kind
from tests.graph.misspelt import COUNT, MISSPELT, fleet, hints
from tests.subscriptions.objects import app
from tests.subscriptions.stage import staged, subscription


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with staged(tmp_path_factory.mktemp("names"), fleet()) as stage:
        yield stage.client


def test_a_look_up_keeps_its_null_and_gets_the_nearest_name(client):
    warning = {
        "code": "UNKNOWN_NAME",
        "message": 'gitOpsApp: no app that you may see has the name "biling". Did you mean "billing"?',
        "field": "name",
        "value": "biling",
        "nearest": ["billing"],
        "path": ["found"],
    }
    reply = client.reply('{ found: gitOpsApp(name: "biling") { id } }')
    assert reply == {"data": {"found": None}, "extensions": {"warnings": [warning]}}


@pytest.mark.parametrize(
    ("call", "hint"),
    [
        ('cdApp(name: "checkout")', ("checkout", "shop-checkout")),
        ('cdApp(name: "billing", appNamespace: "shop")', ("billing", "files/argocd/billing")),
        ('gitOpsApp(name: "billing", plane: "fiels")', ("billing", "files/argocd/billing")),
        ('gitOpsApp(id: "GitOpsApp:files/argocd/biling")', ("GitOpsApp:files/argocd/biling", "billing")),
        ('gitOpsApp(name: "billing-in-production")', ("billing-in-production", "billing")),
        ('gitOpsApp(name: "zzz")', ("zzz",)),
        ('gitOpsApp(name: "")', ("",)),
        ('gitOpsService(name: "chekout")', ("chekout", "checkout")),
        ('gitOpsAppSet(name: "storefornt")', ("storefornt", "storefront")),
    ],
)
def test_every_look_up_by_name_is_checked(client, call, hint):
    assert hints(client.reply(f"{{ {call} {{ name }} }}")) == [hint]


@pytest.mark.parametrize(("field", "pair"), [*MISSPELT.items(), ("appSet", ("storefornt", "storefront"))])
def test_a_term_is_checked_at_any_depth_and_a_right_one_needs_no_pass_over_the_fleet(client, field, pair, monkeypatch):
    wrong, right = pair
    assert hints(client.reply(COUNT, where={field: [right, wrong], "anyOf": [{"not": {field: [wrong]}}]})) == [pair]
    monkeypatch.delattr(KnownNames, "values")
    assert client.reply(COUNT, where={field: [right]}) == {"data": {"gitOpsApps": {"totalCount": 1}}}


def test_a_long_list_gets_few_and_short_warnings(client):
    reply = client.reply(COUNT, where={"name": ["billing", *(f"{n}{'x' * 200}" for n in range(500))], "project": ["a"]})
    assert [len(value) for value, *_ in hints(reply)] == [100] * MAX_WARNINGS


def test_a_subscriber_is_warned_at_the_end_of_the_snapshot_and_not_once_the_app_exists(tmp_path):
    with (
        staged(tmp_path, fleet()) as stage,
        stage.client.subscribe(subscription(), where={"name": ["biling"]}) as stream,
    ):
        assert hints(stream.message()["payload"]) == [("biling", "billing")]
        stage.put(app("biling"))
        assert stream.message()["payload"].keys() == {"data"}


def test_a_name_that_has_gone_is_warned_of_and_one_that_may_exist_is_not(tmp_path):
    where = {"service": ["checkout"]}
    with staged(tmp_path, fleet()) as stage:
        assert hints(stage.client.reply(COUNT, where=where)) == []
        stage.put(app("shop-checkout"))
        assert hints(stage.client.reply(COUNT, where=where)) == [("checkout", "shop-checkout")]
        stage.inside(lambda: stage.fleet.add_plane("loading", PlaneOptions()).feed(Kind.APPLICATION, "argoproj.io"))
        assert hints(stage.client.reply(COUNT, where=where)) == []
        assert hints(stage.client.reply('{ gitOpsApp(name: "biling") { id } gitOpsAppSet(name: "x") { id } }')) == []


def test_one_slip_finds_its_name_among_thousands():
    chance = random.Random(3)
    parts = ["shop", "payments", "search", "billing", "ingress", "gateway", "worker", "frontend", "catalog", "ledger"]
    names = [f"{a}-{b}-{c}-{d}" for a in parts for b in parts for c in parts for d in ("staging", "production")]
    for name in chance.sample(names, 40):
        at = chance.randrange(len(name) - 1)
        slips = [name[:at] + name[at + 1 :], name[:at] + "q" + name[at:], name[:at] + "q" + name[at + 1 :]]
        assert name in nearest_names(chance.choice(slips), names)
