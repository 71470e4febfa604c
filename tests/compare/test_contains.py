"""`contains` agrees with git, and says so when it cannot know."""

import json
import random
from collections import defaultdict

import pytest

from tests.fleet.manifests import URL, app, failures, helm_source, repository, serving_manifests, synced, tracking
from tests.lab.git import GitDaemon
from tests.sources.git.stores import processes
from tests.subscriptions.stage import staged

pytestmark = pytest.mark.slow

QUERY = "query($commit: String!) { gitOpsApps(first: 2000) { nodes { name contains(commit: $commit) } } }"
SOURCE = helm_source()


def contains(client, commit):
    """Each app's answer, or its error's code."""
    reply = client.reply(QUERY, commit=commit)
    codes = {path[2]: code for path, code in failures(reply).items()}
    nodes = reply["data"]["gitOpsApps"]["nodes"]
    return {node["name"]: codes.get(index, node["contains"]) for index, node in enumerate(nodes)}


def deployed(name, *commits, source=SOURCE):
    return tracking(name, source, commits[-1], *commits)


def import_commits(repo, parents_of, dates):
    """Makes commits with these parents, by position, each on a branch of its own. Returns their ids."""
    stream = ""
    for number, (parents, date) in enumerate(zip(parents_of, dates, strict=True)):
        stream += f"commit refs/heads/b{number}\nmark :{number + 1}\ncommitter A <a@example.test> {date} +0000\n"
        stream += f"data {len(str(number))}\n{number}\n"
        stream += "".join(f"{'merge' if at else 'from'} :{parent + 1}\n" for at, parent in enumerate(parents))
        stream += f"\nget-mark :{number + 1}\n"
    return repo.git("fast-import", "--quiet", stdin=stream.encode()).split()


@pytest.mark.parametrize("seed", range(3))
def test_it_agrees_with_git_on_histories_with_merges_and_wrong_clocks(tmp_path, seed):
    chance, repo = random.Random(seed), repository(tmp_path)
    parents = [chance.sample(range(max(0, n - 6), n), min(n, chance.choice((0, 1, 1, 1, 1, 2, 2)))) for n in range(40)]
    commits = import_commits(repo, parents, [chance.randrange(10**9, 2 * 10**9) for _ in parents])
    histories = {tip: repo.git("rev-list", tip).split() for tip in chance.sample(commits, 12)}
    with serving_manifests(tmp_path, [deployed(tip, tip) for tip in histories], repo) as client:
        for commit in chance.sample(commits, 15):
            written = chance.choice((commit, commit[:7], commit[:12].upper(), f" {commit}\n"))
            assert contains(client, written) == {tip: commit in history for tip, history in histories.items()}


def test_it_is_the_last_deploy_that_counts(tmp_path):
    repo, other = repository(tmp_path), repository(tmp_path, "https://git.example/other.git")
    old, fix, elsewhere = repo.commit("old", {"a": "1"}), repo.commit("fix", {"a": "2"}), other.commit("x", {"b": "1"})
    chart = {"repoURL": "https://charts.example", "chart": "web", "targetRevision": "1.0.0"}

    def several(name, *pinned):
        sources, revisions = zip(*pinned, strict=True)
        return app(name, {"history": [{"id": 0, "sources": sources, "revisions": revisions}]}, sources=sources)

    no_history = synced(SOURCE, fix) | {"operationState": {"phase": "Succeeded", "syncResult": {"revision": fix}}}
    unread = helm_source(url="https://git.example/closed.git")
    expected = [
        (deployed("deployed", old, fix), True),
        (deployed("rolled-back", old, fix, old), False),
        (tracking("compared-only", SOURCE, fix, old), False),
        (tracking("never", SOURCE, fix), None),
        (app("no-history", no_history, source=SOURCE), True),
        (deployed("other-repository", elsewhere, source=helm_source(url=other.url)), None),
        (deployed("packaged", "1.0.0", source=chart), None),
        (deployed("force-pushed", "1" * 40), "SOURCE_UNAVAILABLE"),
        (several("values-in-git", (chart, "1.0.0"), ({"repoURL": URL, "ref": "values"}, fix)), True),
        (several("two-repositories", (helm_source(url=other.url), elsewhere), (SOURCE, old)), False),
        (several("found-beside-unread", (unread, old), (SOURCE, fix)), True),
        (several("missed-beside-unread", (unread, old), (SOURCE, old)), "FORBIDDEN"),
    ]
    with serving_manifests(tmp_path, [item for item, _ in expected], repo, other) as client:
        assert contains(client, fix[:8]) == {item["metadata"]["name"]: answer for item, answer in expected}


def test_at_chooses_the_deployed_the_compared_or_the_failed_revision(tmp_path):
    repo = repository(tmp_path)
    commits = [repo.commit("Edit", {"a": str(n)}) for n in range(4)]

    def attempted(name, phase, **request):
        result = {"revision": commits[1], "source": SOURCE}
        state = {"phase": phase, "operation": {"sync": request}, "syncResult": result}
        return app(name, synced(SOURCE, commits[2], commits[0]) | {"operationState": state}, source=SOURCE)

    query = """query($name: String!, $commit: String!) { gitOpsApp(name: $name) {
      deployed: contains(commit: $commit)
      failed: contains(commit: $commit, at: FAILED)
      compared: contains(commit: $commit, at: COMPARED)
    } }"""
    apps = [attempted("failed", "Failed"), attempted("dry", "Failed", dryRun=True), attempted("running", "Running")]
    with serving_manifests(tmp_path, apps, repo) as client:
        assert [list(client.data(query, name="failed", commit=commit).values()) for commit in commits] == [
            [True, True, True],
            [False, True, True],
            [False, False, True],
            [False, False, False],
        ]
        for name in "dry", "running":
            assert client.data(query, name=name, commit=commits[0])["failed"] is None


def test_a_hydrated_app_has_the_commits_of_its_dry_source(tmp_path):
    repo = repository(tmp_path)
    dry = [repo.commit("Edit", {"web/pod.yaml": f"kind: Pod\n# {n}\n"}) for n in range(3)]
    records = [json.dumps({"drySha": commit, "repoURL": URL}) for commit in dry]
    hydrated = [repo.commit("Hydrate", {"web/hydrator.metadata": record}, "live") for record in records]
    hydrator = {
        "drySource": {"repoURL": URL, "path": "web", "targetRevision": "main"},
        "syncSource": {"path": "web", "targetBranch": "live"},
    }
    status = synced({"repoURL": URL, "path": "web", "targetRevision": "live"}, hydrated[2], hydrated[1])
    status["sourceHydrator"] = {"lastSuccessfulOperation": {"drySHA": dry[2], "hydratedSHA": hydrated[2]}}
    with serving_manifests(tmp_path, [app("web", status, sourceHydrator=hydrator)], repo) as client:
        assert [contains(client, commit)["web"] for commit in (*dry, *hydrated)] == [True, True, False] * 2


def test_an_ambiguous_id_and_other_text_are_errors(tmp_path):
    repo = repository(tmp_path)
    commits = import_commits(repo, [[n - 1] if n else [] for n in range(700)], [10**9] * 700)
    by_prefix = defaultdict(list)
    for commit in commits:
        by_prefix[commit[:4]].append(commit)
    shared = next(prefix for prefix, group in by_prefix.items() if len(group) > 1)
    unique = next(prefix for prefix, group in by_prefix.items() if len(group) == 1)
    repo.git("branch", "deadbeef", commits[0])
    with serving_manifests(tmp_path, [deployed("web", commits[-1])], repo) as client:
        assert contains(client, shared) == {"web": "AMBIGUOUS"}
        assert contains(client, unique) == contains(client, by_prefix[shared][0][:12]) == {"web": True}
        tree = repo.git("rev-parse", "b0^{tree}")
        assert contains(client, "deadbeef") == contains(client, tree) == contains(client, tree[:9]) == {"web": None}
        for text in ("", "abc", "b0", "HEAD", f"{commits[0]}0", f"{commits[0][:8]}^", "--all", "abcd\nabcd"):
            assert contains(client, text) == {"web": "BAD_USER_INPUT"}, text


def test_a_shallow_mirror_gives_no_false(tmp_path):
    repo = repository(tmp_path)
    commits = [repo.commit("Edit", {"a": str(n)}) for n in range(3)]
    (repo.folder / "shallow").write_text(f"{commits[1]}\n")
    with serving_manifests(tmp_path, [deployed("web", commits[2])], repo) as client:
        assert [contains(client, commit)["web"] for commit in commits] == ["SOURCE_UNAVAILABLE", True, True]


def test_a_commit_pushed_since_the_last_fetch_is_false_and_an_outage_is_an_error(tmp_path):
    with GitDaemon(tmp_path / "daemon") as daemon:
        daemon.boot()
        repo = daemon.repository("deploy")
        first = repo.commit("First", {"a": "1"})
        apps = [deployed("web", first, source=helm_source(url=repo.url))]
        with serving_manifests(tmp_path, apps, git_allow=[GitDaemon.ALLOW]) as client:
            assert contains(client, first[:7]) == {"web": True}
            assert contains(client, repo.commit("Second", {"a": "2"})) == {"web": False}
            assert contains(client, repo.commit("Third", {"a": "3"}, "topic")[:7]) == {"web": False}
            repo.folder.rename(tmp_path / "gone")
            assert contains(client, "1" * 40) == {"web": "SOURCE_UNAVAILABLE"}
            assert contains(client, first) == {"web": True}


@pytest.mark.parametrize("at", ["", ", at: COMPARED"])
def test_a_subscription_reads_its_snapshot_in_one_batch_and_tells_when_the_commit_arrives(tmp_path, at):
    repo = repository(tmp_path)
    *earlier, fix = import_commits(repo, [[n - 1] if n else [] for n in range(101)], range(10**9, 10**9 + 101))
    document = """subscription($commit: String!) {
      gitOpsAppChanged(initial: true) { type app { name contains(commit: $commit AT) } } }""".replace(" AT", at)
    with staged(tmp_path, [deployed(tip, tip) for tip in earlier], git_mirror=[f"{URL}={repo.folder}"]) as stage:
        before = processes()
        with stage.client.subscribe(document, commit=fix[:8]) as stream:
            assert [event["app"]["contains"] for event in stream.snapshot()] == [False] * len(earlier)
            assert processes() - before < len(earlier) / 2
            stage.put(deployed(earlier[0], earlier[0], fix))
            assert stream.event()["app"] == {"name": earlier[0], "contains": True}
        with stage.client.subscribe(document, commit="main") as refused:
            assert "BAD_USER_INPUT" in json.dumps(refused.message())


def test_the_number_of_git_processes_does_not_grow_with_the_apps(tmp_path):
    repo = repository(tmp_path)
    commits = import_commits(repo, [[n - 1] if n else [] for n in range(1001)], range(10**9, 10**9 + 1001))
    counts = []
    for tips in (commits[-1:], commits[:400] + commits[401:]):
        with serving_manifests(tmp_path, [deployed(tip, tip) for tip in tips], repo) as client:
            before = processes()
            assert contains(client, commits[400][:10]) == {tip: tip in commits[400:] for tip in tips}
            counts.append(processes() - before)
    assert counts[0] == counts[1] > 0
