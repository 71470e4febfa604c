"""The cost estimate takes a page to hold no more items than the caller sees."""

import json
import re
import subprocess

import pytest

from tests.http.wire import assert_over, write_fleet
from tests.lab.oidc import Issuer
from tests.running import COMMAND, serving

FIVE_APPS = "{ gitOpsApps(first: 10000) { nodes { name history { valueChanges { path before after } } } } }"
NESTED = "appSet { apps(first: 10000) { nodes { name } } }"
KEY = '{__typename: "GitOpsApp", id: "GitOpsApp:files/argocd/org-01-svc-00001"}'


@pytest.fixture(scope="module")
def issuer():
    with Issuer("ES256") as issuer:
        yield issuer


@pytest.fixture(scope="module")
def strict(small_fleet, issuer):
    """A gateway that refuses any page, so that its message gives the estimate."""
    with serving(files=[str(small_fleet)], oidc_issuer=issuer.url, oidc_audience=["gateway"], max_cost=1) as client:
        yield client


def estimate(reply):
    assert_over("max-cost", reply)
    return int(re.search(r"cost, ([\d,]+) fields", reply["errors"][0]["message"])[1].replace(",", ""))


@pytest.mark.parametrize(
    ("query", "for_member", "for_stranger"),
    [
        # The member sees 20 of the 40 apps, each with 3 deploys, 5 of the 10 Palette apps, and no ApplicationSet.
        ("{ gitOpsApps(first: 10000) { nodes { name } } }", 2 + 20, 2),
        ("{ gitOpsApps(first: 7) { nodes { name } } }", 2 + 7, 2),
        ("{ cdApps(first: 10000) { edges { node { name } } } }", 2 + 20 * 2, 2),
        ("{ gitOpsDeploys(first: 10000) { nodes { revision } } }", 2 + 60, 2),
        ("{ paletteApps(first: 10000) { nodes { name } } }", 2 + 5, 2),
        ("{ gitOpsAppSets(first: 10000) { nodes { name } } }", 2, 2),
        (f"{{ gitOpsApps(first: 10000) {{ nodes {{ {NESTED} }} }} }}", 2 + 20 * (3 + 20), 2),
        (f"{{ _entities(representations: [{KEY * 5}]) {{ ... on GitOpsApp {{ {NESTED} }} }} }}", 1 + 5 * 23, 1 + 5 * 3),
    ],
)
def test_the_estimate_counts_only_what_the_caller_sees(strict, issuer, query, for_member, for_stranger):
    member, stranger = issuer.token("ann", groups=["team-one"]), issuer.token("bob", groups=[])
    assert estimate(strict.post(query, member).json()) == for_member
    assert estimate(strict.post(query, stranger).json()) == for_stranger


def test_a_subscription_is_estimated_with_full_pages(strict, issuer):
    token = issuer.token("ann", groups=["team-one"])
    with strict.subscribe(f"subscription {{ gitOpsAppChanged {{ app {{ {NESTED} }} }} }}", token) as subscription:
        assert estimate({"errors": subscription.message()["payload"]}) == 5 + 10_000


def test_a_large_first_is_served_on_a_small_fleet(tmp_path):
    with serving(files=[str(write_fleet(tmp_path, 5, deploys=1))]) as client:
        assert len(client.data(FIVE_APPS)["nodes"]) == 5


@pytest.mark.slow
def test_the_query_command_estimates_from_the_loaded_fleet(tmp_path):
    command = [*COMMAND, "query", f"--files={write_fleet(tmp_path, 5, deploys=1)}", FIVE_APPS]
    served, refused = (
        json.loads(subprocess.run([*command, *flags], capture_output=True, timeout=120, check=False).stdout)
        for flags in ([], ["--max-cost=100"])
    )
    assert len(served["data"]["gitOpsApps"]["nodes"]) == 5
    assert estimate(refused) == 2 + 5 * (2 + 10 * (1 + 3 * 3))
