"""The npm packages that front ends use, and the GraphQL over HTTP audit."""

import json
import re

import graphql
import pytest

from gateway.graph.schema import schema
from tests.lab.node import ROOT, NodeProject
from tests.lab.processes import wait_for
from tests.lab.tracked_app import TrackedApp
from tests.running import serving

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with NodeProject(tmp_path_factory.mktemp("clients"), "tests/node") as project:
        yield project


@pytest.fixture(scope="module")
def demo():
    with serving(demo=True) as client:
        yield client


@pytest.fixture(scope="module")
def apollo(node, demo):
    """With the cache setting exactly as the manual prints it."""
    blocks = re.findall(r"```js\n(.*?)```", (ROOT / "docs" / "guides" / "front-end.md").read_text(), re.DOTALL)
    (setting,) = (block for block in blocks if "export const typePolicies" in block)
    (node.folder / "policies.js").write_text(setting)
    return json.loads(node.run("node", "apollo-client.js", f"{demo.url}/graphql", "./policies.js"))


def test_every_must_and_should_of_the_http_audit_passes(node, demo):
    results = json.loads(node.run("node", "audit.js", f"{demo.url}/graphql"))
    required = [result for result in results if result["name"].startswith(("MUST", "SHOULD"))]
    assert len(required) > 30
    assert [result for result in required if result["status"] != "ok"] == []


def test_the_graphql_ws_client_hears_of_a_change_by_argo_cd(node, argocd, git_daemon):
    with (
        TrackedApp(argocd, git_daemon, "heard-by-graphql-ws") as app,
        serving(kubeconfig=argocd.kubernetes.kubeconfig) as gateway,
    ):
        node.start("subscriber", "node", "subscribe.js", gateway.socket_url, app.subscription)
        wait_for("the snapshot", lambda: "SNAPSHOT_END" in node.log("subscriber"))
        commit = app.push()
        wait_for("the change", lambda: commit in node.log("subscriber"))
        node.stop("subscriber")
    heard = next(line for line in node.log("subscriber").splitlines() if commit in line)
    assert json.loads(heard) == {"data": {"gitOpsAppChanged": {"type": "MODIFIED", "app": {"revision": commit}}}}


def test_apollo_client_needs_the_manuals_cache_setting_for_objects_without_ids(apollo):
    objects = ["operation", "destination", "declaration", "appSetValues", "helmValues"]
    assert apollo["lostByDefault"] == [*objects, "history"]
    assert apollo["lostWithPolicies"] == ["history"]  # the manual says what to do about lists


def test_the_cache_setting_covers_every_single_object_without_an_id_below_an_entity(apollo):
    types = schema._schema.type_map
    wanted, parents = set(), list(types["_Entity"].types)
    for parent in parents:
        for field in parent.fields.values():
            child = graphql.get_nullable_type(field.type)
            is_object = isinstance(child, graphql.GraphQLObjectType)
            if is_object and not child.fields.keys() & {"id", "pageInfo"} and child.name not in wanted:
                wanted.add(child.name)
                parents.append(child)
    assert apollo["typePolicies"] == {name: {"merge": True} for name in wanted}


def test_apollo_client_sends_a_persisted_querys_text_only_once(apollo):
    by_hash, in_full = {"method": "GET", "hasText": False}, {"method": "POST", "hasText": True}
    assert apollo["persisted"] == {"names": ["shop-checkout"] * 2, "sent": [by_hash, in_full, by_hash]}
