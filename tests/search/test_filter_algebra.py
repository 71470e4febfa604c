"""Nested filters against a naive model in three-valued logic: 1 matches, 0 does not, and a half is in doubt."""

from itertools import product
from typing import NamedTuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.fleet.manifests import CHART, app, helm_source, names, repository, serving_manifests, synced

DOUBT = 0.5


class Model(NamedTuple):
    name: str
    project: str
    sync: str
    colour: str  # its values file; the purple one cannot be parsed


MODELS = [
    Model(f"{project}-{sync}-{colour}".lower(), project, sync, colour)
    for project, sync, colour in product(("a", "b"), ("OutOfSync", "Synced"), ("blue", "purple", "red"))
]
TERMS = {
    "name": lambda wanted, model: model.name in wanted,
    "project": lambda wanted, model: model.project in wanted,
    "sync": lambda wanted, model: model.sync in wanted,
    "search": lambda part, model: part in model.name,
    "finding": lambda kinds, model: model.sync == "OutOfSync" and "OUT_OF_SYNC" in kinds,
    "value": lambda value, model: DOUBT if model.colour == "purple" else model.colour == value["equals"],
    "anyOf": lambda branches, model: max((truth(branch, model) for branch in branches), default=0),
    "not": lambda branch, model: 1 - truth(branch, model),
}


def truth(where, model):
    return min((TERMS[name](wanted, model) for name, wanted in where.items()), default=1)


def some(*choices):
    return st.lists(st.sampled_from(choices), max_size=2)


def combined(terms):
    one = st.one_of([st.tuples(st.just(name), strategy) for name, strategy in terms.items()])
    return st.lists(one, max_size=3).map(dict)


def filters(depth):
    terms = {
        "value": st.sampled_from([{"path": "colour", "equals": colour} for colour in ("red", "blue")]),
        "name": some(*(model.name for model in MODELS)),
        "project": some("a", "b"),
        "sync": some("Synced", "OutOfSync"),
        "search": st.sampled_from(["red", "purple", "e"]),
        "finding": some("OUT_OF_SYNC", "STUCK"),
    }
    if not depth:
        return combined(terms)
    inner = filters(depth - 1)
    nested = st.fixed_dictionaries({}, optional={"anyOf": st.lists(inner, max_size=3), "not": inner})
    return st.builds(dict.__or__, combined(terms), nested)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("algebra")
    git = repository(folder)
    files = {"chart/red.yaml": "colour: red", "chart/blue.yaml": "colour: blue", "chart/purple.yaml": "colour: ["}
    commit = git.commit("Colours", CHART | files)
    apps = []
    for model in MODELS:
        source = helm_source(f"{model.colour}.yaml")
        apps.append(app(model.name, synced(source, commit, sync=model.sync), source=source, project=model.project))
    with serving_manifests(folder, apps, git) as client:
        yield client


@settings(max_examples=120)
@given(where=filters(2))
def test_filters_agree_with_the_model(client, where):
    reply = client.reply("query($where: GitOpsAppFilter) { gitOpsApps(where: $where) { nodes { name } } }", where=where)
    page = reply["data"]["gitOpsApps"]
    doubted = sum(truth(where, model) == DOUBT for model in MODELS)
    assert (names(page) if page else []) == [model.name for model in MODELS if truth(where, model) == 1]
    reported = [error["message"].partition(" could not be judged")[0] for error in reply.get("errors", ())]
    assert reported == ([f"where: {doubted} of the apps"] if doubted else [])
    assert page or doubted
