"""The example of docs/changes.md, and a pending change, on the demo."""

import pytest

from tests.compare.building import flattened
from tests.lab import tools
from tests.manual.pages import EXAMPLES
from tests.running import serving

pytestmark = pytest.mark.slow

LAST_DEPLOY = EXAMPLES["OwnCommits"]
PENDING = """{
  gitOpsApp(name: "payments-payouts") {
    pendingChanges { changed commits { author message } values { path before after } }
  }
}"""


@pytest.fixture(scope="module")
def client():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", tools.environment()["PATH"])
        with serving(demo=True) as client:
            yield client


def test_a_kustomize_deploy_at_an_unrelated_commit(client):
    last, first = client.data(LAST_DEPLOY)["history"]
    changes = flattened(last["changes"])
    assert (last["commit"]["message"], first["changes"]) == ("Update the on-call rota", None)
    assert [commit[1] for commit in changes["commits"]] == [
        "Release the edge cache 7.6.1",
        "Give the edge cache more memory",
    ]
    ((kind, _, (image, memory)),) = changes["objects"]
    assert (kind, memory[1:], [image[1:]]) == ("Deployment", ("256Mi", "1Gi"), changes["images"])
    assert changes["complete"]


def test_a_release_that_waits_for_a_sync(client):
    changes = flattened(client.data(PENDING)["pendingChanges"])
    assert (changes["changed"], changes["values"]) == (True, [("image.tag", "2.0.3", "2.1.0")])
    assert [message for _, message in changes["commits"]] == ["Release payments/payouts 2.1.0"]
