"""The installed program on fleets and gateways that are unlike the demo: large, guarded, hostile or broken."""

import json
import re
import signal
import socket
from contextlib import ExitStack

import pytest

from tests.cli.program import run, run_on_terminal, started
from tests.cli.servers import Paged, Scripted
from tests.fleet.manifests import CHART, URL, A, B, app, helm_source, repository, serving_manifests, synced, tracking
from tests.lab.oidc import Issuer
from tests.lab.processes import LOOPBACK
from tests.subscriptions.objects import policy

pytestmark = pytest.mark.slow

PROGRESS = re.compile(r"\r\x1b\[KWaiting for the gateway \(\d+s\)")

SOURCE = helm_source()
ESCAPES = "\x1b]0;title\x07\x9b2J\r\u202e"
COUNT = "{ gitOpsApps { totalCount } }"


def test_text_from_commits_and_clusters_carries_no_escapes(tmp_path):
    repo = repository(tmp_path)
    first = repo.commit("Begin", CHART)
    values = json.dumps({f"key{ESCAPES}": f"value{ESCAPES}"})
    second = repo.commit(f"Subject{ESCAPES}end", {"chart/values.yaml": values})
    status = synced(SOURCE, second, first, second) | {
        "health": {"status": "Degraded", "message": f"health{ESCAPES}\nError: forged"},
        "reconciledAt": "2026-01-01T00:00:00Z",
        "summary": {"images": [f"web:tag{ESCAPES}"]},
    }
    hostile = app("web", status, source=SOURCE, project=f"project{ESCAPES}")
    everything = '{ gitOpsApp(name: "web") { project } }'
    commands = [["apps"], ["show", "web"], ["changes", "web"], ["services"], ["wait", "web"], ["query", everything]]
    with serving_manifests(tmp_path, [hostile], repo) as client:
        for words in *commands, ["show", "web", "-o", "json"]:
            shown = run_on_terminal(*words, "--url", client.url, NO_COLOR="1").rpartition("\r\x1b[K")[2]
            assert "]0;title" in shown, words
            assert shown.replace("\n", "").isprintable(), words
            assert "\nError: forged" not in shown, words


def test_a_file_that_is_refused_or_examined_carries_no_escapes(tmp_path):
    refused = tmp_path / f"refused{ESCAPES}.json"
    refused.write_text("{")
    examined = tmp_path / "examined.json"
    examined.write_text(json.dumps(app("web", source=helm_source(url=f"https://git.example/{ESCAPES}.git"))))
    for words in ["apps", "--files", refused], ["doctor", "--files", examined]:
        shown = run_on_terminal(*words, NO_COLOR="1")
        assert "]0;title" in shown, words
        assert not any(character in shown for character in "\x07\x9b\u202e"), words


@pytest.fixture
def cluster_that_is_down(tmp_path):
    """The flags for a cluster whose port is held, but not open."""
    with socket.socket() as unopened:
        unopened.bind((LOOPBACK, 0))
        kubeconfig = {
            "current-context": "down",
            "clusters": [{"name": "a", "cluster": {"server": f"http://{LOOPBACK}:{unopened.getsockname()[1]}"}}],
            "contexts": [{"name": "down", "context": {"cluster": "a", "user": "a"}}],
            "users": [{"name": "a", "user": {"token": "unused"}}],
        }
        (tmp_path / "kubeconfig").write_text(json.dumps(kubeconfig))
        yield "--kubeconfig", tmp_path / "kubeconfig"


def test_a_cluster_that_never_answered_is_an_error_and_not_an_empty_fleet(cluster_that_is_down):
    for words in ["apps"], ["show", "web"], ["changes"], ["services"], ["metrics"]:
        done = run(*words, *cluster_that_is_down)
        assert (done.returncode, done.stdout) == (1, ""), words
        assert "Warning: plane down is stale" in done.stderr


def test_a_cancelled_wait_leaves_no_files(cluster_that_is_down, tmp_path):
    temporary = tmp_path / "temporary"
    temporary.mkdir()
    with started("wait", "web", *cluster_that_is_down, TMPDIR=str(temporary)) as waiting:
        waiting.says("Waiting for web")
        assert list(temporary.iterdir())
        waiting.process.terminate()
        waiting.ends(128 + signal.SIGTERM, "Waiting for web")
    assert not list(temporary.iterdir())


def test_files_give_the_same_answers_read_directly_and_through_a_gateway(tmp_path):
    repo = repository(tmp_path)
    first = repo.commit("Begin", CHART)
    second = repo.commit("Scale up", {"chart/values.yaml": "replicas: 3\n"})
    status = synced(SOURCE, second, first, second) | {"reconciledAt": "2026-01-01T00:00:00Z"}
    source = ("--files", tmp_path / "fleet.json", "--git-mirror", f"{repo.url}={repo.folder}")
    expected = {
        ("apps",): second[:7],
        ("changes", "web"): "replicas: 1 → 3",
        ("services", "--commit", first): f"yes: {second[:7]}",
        ("wait", "web", "--commit", first): f"with all that {first[:7]} changes",
    }
    with serving_manifests(tmp_path, [app("web", status, source=SOURCE)], repo) as client:
        for words, text in expected.items():
            direct, served = run(*words, *source), run(*words, "--url", client.url)
            assert (direct.returncode, direct.stdout) == (0, served.stdout), direct.stderr
            assert text in direct.stdout


def test_a_long_list_is_read_in_pages(tmp_path):
    names = [f"app-{number:04}" for number in range(2100)]
    with serving_manifests(tmp_path, map(app, names)) as client:
        for command in "apps", "services":
            assert [line.split()[0] for line in run(command, "--url", client.url).stdout.splitlines()[1:]] == names
        reply = json.loads(run("apps", "-o", "json", "--url", client.url).stdout)
        assert [node["name"] for node in reply["data"]["gitOpsApps"]["nodes"]] == names


def test_two_apps_with_one_name_are_told_apart(tmp_path):
    with serving_manifests(tmp_path, [app("web"), app("web", namespace="team")]) as client:
        listed = run("apps", "--url", client.url).stdout.splitlines()
        assert [line.split()[:2] for line in listed] == [["NAMESPACE", "NAME"], ["argocd", "web"], ["team", "web"]]
        for command in "show", "changes", "wait":
            done = run(command, "web", "--url", client.url)
            assert (done.returncode, done.stdout) == (1, "")
            assert "team/web" in done.stderr
        reply = json.loads(run("show", "team/web", "-o", "json", "--url", client.url).stdout)
        assert reply["data"]["gitOpsApp"]["id"] == "GitOpsApp:files/team/web"


def test_a_repository_that_cannot_be_read_is_not_shown_as_no_change(tmp_path):
    with serving_manifests(tmp_path, [tracking("web", SOURCE, B, A, B)]) as client:
        for command in "show", "changes":
            done = run(command, "web", "--url", client.url)
            assert "#1  bbbbbbb" in done.stdout
            assert "did not change" not in done.stdout
            assert done.stdout.count("its first deploy") == 1
            assert URL in done.stdout + done.stderr
        done = run("services", "--commit", A, "--url", client.url)
        assert (done.returncode, done.stdout.split()[-2:]) == (1, ["unknown:", "bbbbbbb"])
        assert run("wait", "web", "--commit", A, "--url", client.url).returncode == 1


def test_changes_says_when_argocd_has_forgotten_earlier_deploys(tmp_path):
    trimmed = tracking("trimmed", SOURCE, A, A)
    trimmed["status"]["history"][0]["id"] = 12
    with serving_manifests(tmp_path, [trimmed, tracking("whole", SOURCE, A, A)]) as client:
        for output in "table", "json":
            assert (
                "Warning: coverage is incomplete" in run("changes", "trimmed", "-o", output, "--url", client.url).stderr
            )
        assert run("changes", "whole", "--url", client.url).stderr == ""


def test_a_revision_that_is_not_all_that_runs_is_pointed_out(tmp_path):
    applied = {"kind": "ConfigMap", "name": "a", "status": "Synced", "hookPhase": "Running", "syncPhase": "Sync"}
    result = {"revision": B, "source": SOURCE, "resources": [applied]}
    state = {"phase": "Failed", "operation": {"sync": {}}, "syncResult": result}
    mixed = app("mixed", synced(SOURCE, B, A, sync="OutOfSync") | {"operationState": state}, source=SOURCE)
    with serving_manifests(tmp_path, [mixed, tracking("whole", SOURCE, A, A)]) as client:
        for command in "apps", "services":
            assert run(command, "--url", client.url).stderr.endswith("than the one shown: mixed\n")
        assert run("apps", "--sync=Synced", "--url", client.url).stderr == ""


def test_wait_ends_though_a_force_push_removed_the_last_deploys_commit(tmp_path):
    repo = repository(tmp_path)
    commit = repo.commit("Rewritten", CHART)
    status = synced(SOURCE, commit, A) | {"reconciledAt": "2026-01-01T00:00:00Z"}
    with serving_manifests(tmp_path, [app("web", status, source=SOURCE)], repo) as client:
        done = run("wait", "web", "--commit", commit, "--timeout=0", "--url", client.url)
    assert done.returncode == 0, done.stderr


def test_the_token_is_sent_and_never_printed(tmp_path):
    with Issuer("ES256") as issuer:
        settings = {"oidc_issuer": issuer.url, "oidc_audience": ["gateway"]}
        with serving_manifests(tmp_path, [app("web"), policy()], **settings) as client:
            expired = issuer.token("reader", lifetime=-3600)
            for token, advice in ("", "Put a token in GATEWAY_TOKEN"), (expired, "Check GATEWAY_TOKEN"):
                for words in ["apps"], ["wait", "web"]:
                    done = run(*words, "--url", client.url, GATEWAY_TOKEN=token)
                    assert (done.returncode, done.stdout) == (1, "")
                    assert advice in done.stderr
                    assert expired not in done.stderr
            assert run("query", COUNT, "--url", client.url).returncode == 1
            token = f"{issuer.token('reader')}\r\n"  # as read from a file
            assert run("query", COUNT, "--url", client.url, GATEWAY_TOKEN=token).returncode == 0
            # Argo CD's policy gives this caller nothing.
            assert run("show", "web", "--url", client.url, GATEWAY_TOKEN=token).returncode == 5


def test_query_with_a_url_prints_what_it_does_on_a_source(tmp_path):
    document = "query A { __typename } query B($name: String) { gitOpsApp(name: $name) { id } }"
    cases = [["-", "--operation-name=B", "--variables", '{"name": "web"}'], ["{ absent }"], ["{ gitOpsApp { id } }"]]
    with serving_manifests(tmp_path, [app("web")]) as client:
        for words, code in zip(cases, (0, 1, 1), strict=True):
            remote = run("query", *words, "--url", f"{client.url}/graphql", input=document)
            local = run("query", *words, "--files", tmp_path / "fleet.json", input=document)
            assert (remote.returncode, remote.stdout) == (local.returncode, local.stdout)
            assert remote.returncode == code


def test_query_follows_a_subscription_and_fails_when_the_gateway_goes(tmp_path):
    with ExitStack() as stack:
        with serving_manifests(tmp_path, [app("web")]) as client:
            document = "subscription { gitOpsAppChanged(initial: true) { type app { name } } }"
            following = stack.enter_context(started("query", document, "--url", client.url))
            following.says('"name":"web"')
            following.says("SNAPSHOT_END")
        following.ends(1)


@pytest.mark.parametrize(
    ("status", "headers", "said"),
    [
        (200, {}, "the reply is not GraphQL"),
        (502, {}, "answered 502"),
        (307, {"Location": "/login?state=private"}, "it redirects to /login\n"),
    ],
)
def test_a_url_that_is_not_a_gateway(status, headers, said):
    with Scripted(status, headers) as server:
        for words in ["apps"], ["query", COUNT]:
            done = run(*words, "--url", server.url, GATEWAY_TOKEN="private")
            assert (done.returncode, done.stdout) == (1, "")
            assert said in done.stderr
    assert server.targets == ["/graphql"] * 2


def test_wait_gives_up_on_a_url_that_never_connected_and_outlasts_a_busy_gateway():
    with socket.socket() as unopened:
        unopened.bind((LOOPBACK, 0))
        done = run("wait", "web", "--url", f"http://{LOOPBACK}:{unopened.getsockname()[1]}")
    assert done.returncode == 1
    assert "cannot reach" in done.stderr
    with Scripted(503) as server, started("wait", "web", "--timeout=3s", "--url", server.url) as waiting:
        waiting.ends(4, "answered 503")


def test_a_slow_answer_shows_progress_only_on_a_terminal():
    with Scripted(502, seconds=2.5) as server:
        assert PROGRESS.search(run_on_terminal("apps", "--url", server.url))
        assert "Waiting" not in run("apps", "--url", server.url).stderr


def test_a_slow_query_shows_progress():
    with Scripted(502, seconds=2.5) as server:
        assert "\r\x1b[KWorking (" in run_on_terminal("query", "{ __typename }", "--url", server.url)


def test_many_quick_pages_show_progress_and_erase_it_before_the_table():
    with Paged(pages=8, seconds=0.3) as server:
        before, _, after = run_on_terminal("services", "--url", server.url, NO_COLOR="1").rpartition("\r\x1b[K")
    assert PROGRESS.search(before)
    assert after.split() == ["SERVICE", *(f"service-{page}" for page in range(8))]
