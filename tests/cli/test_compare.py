"""`compare` and gitOpsCompare, between deploys of Argo CD's history and of the ledger."""

import json

import pytest

from gateway.ledger.observations import observe
from tests.cli.program import run
from tests.compare.building import URL, application, between, source
from tests.lab.git import Repository
from tests.render.manifests.building import deployment
from tests.subscriptions.stage import staged
from tests.visibility.past import START, staged_with_past

pytestmark = pytest.mark.slow
HOSTILE = "Fixes #1 for @everyone <img src=x> `a`"
BULK = 299


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compare")
    repository = Repository(folder / "cfg.git", URL)
    commits = [repository.commit("Begin", {"web/web.yaml": deployment(image="web:1")})]
    commits.append(repository.commit(f"{HOSTILE}\n\n# Body", {"web/web.yaml": deployment(image="web:2")}))
    edit = "commit refs/heads/main\ncommitter Lab <lab@example.test> 2000000000 +0000\ndata 4\nEdit\n"
    contents = [deployment(image=f"web:3.{number}") for number in range(BULK)]
    edits = [f"M 644 inline web/web.yaml\ndata {len(text)}\n{text}\n" for text in contents]
    repository.git("fast-import", "--quiet", stdin=f"{edit}from {commits[-1]}\n{edit.join(edits)}".encode())
    commits.append(repository.git("rev-parse", "main"))
    shop = application("shop", *([(source("web"), commit)] for commit in commits))
    prod = application("prod", [(source("web"), commits[0])])
    with staged(folder, [shop, prod], git_mirror=[f"{URL}={repository.folder}"]) as stage:
        yield stage.client


def output(client, *words):
    done = run(*words, "--url", client.url)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_two_deploys_of_one_app_in_either_order(client):
    selection = "commitCount removedCommitCount images { before after }"
    forward, back = (between(client, "shop", "shop", selection, fromDeploy=a, toDeploy=b) for a, b in ((0, 1), (2, 0)))
    assert forward == {"commitCount": 1, "removedCommitCount": 0, "images": [("web:1", "web:2")]}
    assert back == {"commitCount": 0, "removedCommitCount": BULK + 1, "images": [("web:3.298", "web:1")]}


def test_a_cut_list_gives_its_true_length(client):
    assert "and 289 more, of which -o json lists 90" in output(client, "changes", "shop")


def test_text_and_json_have_every_commit(client):
    assert output(client, "compare", "shop#1", "shop").count("  Edit  ") == BULK
    reply = json.loads(output(client, "compare", "prod", "shop", "-o", "json"))
    assert len(reply["data"]["gitOpsCompare"]["commits"]) == BULK + 1


def test_markdown(client):
    lines = output(client, "compare", "prod", "argocd/shop#1", "-o", "markdown").splitlines()
    assert lines[:3] == ["## From `prod` to `argocd/shop#1`", "", "### Commits"]
    assert "](https://github.example.test/org/cfg/commit/" in lines[4]
    assert lines[4].endswith(r") Fixes \#&#8203;1 for \@&#8203;everyone \<img src=x\> \`a\` (Lab)")
    assert lines[5:9] == ["", "### Images", "", "- `web:1` → `web:2`"]


@pytest.mark.parametrize(
    ("side", "code", "message"),
    [
        ("shop#7", 1, "toDeploy: GitOpsApp:files/argocd/shop has no deploy 7: Argo CD lists 0 to 2"),
        ("shop#last", 2, "expected a deploy's number"),
        ("shoq#1", 5, "Did you mean shop?"),
    ],
)
def test_a_side_that_does_not_exist(client, side, code, message):
    done = run("compare", "prod", side, "--url", client.url)
    assert (done.returncode, done.stdout) == (code, "") and message in done.stderr


def test_a_deploy_that_only_the_ledger_has_shows_no_change_of_a_masked_setting(tmp_path):
    repository = Repository(tmp_path / "cfg.git", URL)
    commits = [repository.commit(f"Release {tag}", {"web/web.yaml": deployment(image=f"web:{tag}")}) for tag in "abc"]
    variables = {"jsonnet": {"extVars": [{"name": "password", "value": "hunter2-in-the-spec"}]}}
    then = application("shop", *([(source("web", directory=variables), commit)] for commit in commits))
    then["metadata"]["uid"] = "shop-uid"
    now = then | {"status": then["status"] | {"history": then["status"]["history"][2:]}}
    past = [observe(json.dumps(then).encode(), "files", START)]
    with staged_with_past(tmp_path, [now], past, git_mirror=[f"{URL}={repository.folder}"]) as stage:
        found = between(stage.client, "shop", "shop", "commits { message } settings { path } reason", fromDeploy=0)
    assert found == {"commits": ["Release c", "Release b"], "settings": [], "reason": None}
