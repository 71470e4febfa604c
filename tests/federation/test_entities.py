"""`_entities`, asked as a router asks it."""

import json
import random

import pytest
from prometheus_client import REGISTRY

from tests.lab.node import ROOT
from tests.running import serving

IDS = "__typename " + " ".join(
    f"... on {name} {{ id }}" for name in ("GitOpsApp", "CdApp", "GitOpsAppSet", "PaletteApp")
)
CHECKOUT = {"__typename": "GitOpsApp", "id": "GitOpsApp:demo/argocd/shop-checkout"}
BY_NAME = {"__typename": "GitOpsApp", "plane": "demo", "namespace": "argocd", "name": "shop-checkout"}


def asking(selection=IDS):
    return f"query ($keys: [_Any!]!) {{ _entities(representations: $keys) {{ {selection} }} }}"


def keys_of(gateway, field):
    return gateway.data(f"{{ {field} {{ nodes {{ __typename id }} }} }}")["nodes"]


@pytest.fixture(scope="module")
def demo():
    with serving(demo=True) as client:
        yield client


def test_every_type_is_answered_in_the_order_asked_with_repeats(demo):
    keys = [key for field in ("gitOpsApps", "cdApps", "gitOpsAppSets", "paletteApps") for key in keys_of(demo, field)]
    assert len({key["__typename"] for key in keys}) == 4
    asked = random.Random(1).choices(keys, k=2_000)
    assert demo.data(asking(), keys=asked) == asked


@pytest.mark.parametrize("key", [BY_NAME, BY_NAME | {"id": None}, BY_NAME | CHECKOUT, CHECKOUT | {"owner": "shop"}])
def test_either_key_finds_an_app_whatever_else_comes_with_it(demo, key):
    assert demo.data(asking(), keys=[key]) == [CHECKOUT]


def test_the_two_views_of_an_app_keep_their_own_meanings(demo):
    selection = "... on GitOpsApp { namespace cd { id } } ... on CdApp { landing: namespace gitOps { id } }"
    cd = {"__typename": "CdApp", "id": "CdApp:demo/argocd/shop-checkout"}
    landing = demo.data('{ cdApp(name: "shop-checkout") { namespace } }')["namespace"]
    assert landing != "argocd"
    assert demo.data(asking(selection), keys=[CHECKOUT, cd]) == [
        {"namespace": "argocd", "cd": {"id": cd["id"]}},
        {"landing": landing, "gitOps": {"id": CHECKOUT["id"]}},
    ]


@pytest.mark.parametrize(
    "key",
    [
        BY_NAME | {"name": "gone"},
        BY_NAME | {"namespace": ""},
        BY_NAME | {"plane": "elsewhere"},
        BY_NAME | {"plane": ""},
        {"__typename": "GitOpsAppSet", "id": "GitOpsAppSet:demo/argocd/gone"},
        {"__typename": "PaletteApp", "id": "PaletteApp:demo//gone"},
    ],
)
def test_what_does_not_exist_is_null_without_an_error(demo, key):
    assert demo.data(asking(), keys=[key, CHECKOUT]) == [None, CHECKOUT]


@pytest.mark.parametrize(
    ("key", "cause"),
    [
        (CHECKOUT | {"__typename": "Invoice"}, "__typename must be one of"),
        (CHECKOUT | {"__typename": ["GitOpsApp"]}, "__typename must be one of"),
        ({"id": CHECKOUT["id"]}, "__typename must be one of"),
        (CHECKOUT["id"], "__typename must be one of"),
        ([CHECKOUT], "__typename must be one of"),
        ({"__typename": "GitOpsApp"}, "no complete key"),
        (CHECKOUT | {"id": 7}, "no complete key"),
        (BY_NAME | {"plane": None}, "no complete key"),
        (BY_NAME | {"name": {"a": 1}}, "no complete key"),
        (BY_NAME | {"__typename": "CdApp"}, "no complete key"),
        (CHECKOUT | {"id": ""}, "expected an id like GitOpsApp:"),
        (CHECKOUT | {"id": "shop-checkout"}, "expected an id like GitOpsApp:"),
        (CHECKOUT | {"__typename": "PaletteApp"}, "expected an id like PaletteApp:"),
    ],
)
def test_a_bad_representation_costs_that_entity_alone(demo, key, cause):
    reply = demo.reply(asking(), keys=[CHECKOUT, key, BY_NAME])
    assert reply["data"]["_entities"] == [CHECKOUT, None, CHECKOUT]
    (error,) = reply["errors"]
    assert (error["path"], error["extensions"]["code"]) == (["_entities", 1], "BAD_USER_INPUT")
    assert cause in error["message"]


def test_the_joins_of_all_entities_are_one_batch():
    def declarations():
        samples = (f"gateway_loader_batch_size_{part}" for part in ("count", "sum"))
        return [REGISTRY.get_sample_value(name, {"loader": "declaration"}) or 0 for name in samples]

    with serving(demo=True) as cold:
        keys = keys_of(cold, 'gitOpsApps(where: {project: ["org-00", "org-01", "org-02"]})')
        batches, loaded = declarations()
        found = cold.data(asking("... on GitOpsApp { declaration { path } }"), keys=keys)
        assert declarations() == [batches + 1, loaded + len(keys)]
    assert len({entity["declaration"]["path"] for entity in found}) == len(keys) > 5


def test_too_many_representations_are_refused(demo):
    code, message = demo.error(asking(), keys=[CHECKOUT] * 10_001)
    assert code == "LIMIT_EXCEEDED"
    assert "max-entities" in message


def test_the_example_companys_keys_are_those_of_the_demo(demo):
    records = json.loads((ROOT / "deploy" / "federation" / "company.json").read_text())
    keys = [{"__typename": "GitOpsApp", **entry["delivery"]} for entry in records["applications"]]
    keys += [{"__typename": "CdApp", **entry["app"]} for entry in records["incidents"]]
    assert [bool(entity) for entity in demo.data(asking(), keys=keys)] == [True] * 3
