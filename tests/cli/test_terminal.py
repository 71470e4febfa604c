"""What each terminal command answers on the demo, through the installed program."""

import csv
import json
import re
from pathlib import Path

import pytest

from gateway.cli.terminal.spreadsheets import as_text, csv_lines
from gateway.demo.history import REMOTE
from tests.cli.program import complete_in_bash, run, run_on_terminal
from tests.fleet.manifests import app
from tests.running import run_command

pytestmark = pytest.mark.slow

COMMANDS = [
    ("apps", "-p", "org-00"),
    ("show", "shop-checkout"),
    ("changes", "shop-checkout"),
    ("services", "shop-checkout"),
    ("metrics",),
]
ROOT = Path(__file__).parents[2]
COLOR = re.compile(r"\x1b\[[0-9;]*m")


@pytest.fixture(scope="module")
def demo(rendering_demo):
    return rendering_demo


@pytest.fixture
def ask(demo):
    def ask_demo(*words, code=0):
        done = run(*words, "--url", demo.url)
        assert done.returncode == code, done.stderr
        return done

    return ask_demo


def rows(text):
    """Each line of a table, by heading. Cutting at the headings' positions also checks the alignment."""
    heading, *lines = text.splitlines()
    columns = list(re.finditer(r"\S+(?: \S+)*", heading))
    ends = [column.start() for column in columns[1:]] + [None]
    return [
        {column[0]: line[column.start() : end].rstrip() for column, end in zip(columns, ends, strict=True)}
        for line in lines
    ]


def test_apps_lists_what_the_schema_does(ask, demo):
    nodes = demo.data("{ gitOpsApps { nodes { name project health } } }")["nodes"]
    listed = rows(ask("apps").stdout)
    assert [(row["NAME"], row["PROJECT"], row["HEALTH"]) for row in listed] == [
        (node["name"], node["project"], node["health"] or "<unknown>") for node in nodes
    ]
    (checkout,) = rows(ask("apps", "--health=Degraded,Missing", "--sync=Synced", "-l", "team=shop").stdout)
    assert checkout["NAME"] == "shop-checkout"
    assert re.fullmatch(r"[0-9a-f]{7} \d\dm", f"{checkout['REVISION']} {checkout['DEPLOYED']}")


def test_what_broke_the_degraded_app_who_changed_it_and_whether_the_fix_is_in_prod(ask):
    shown = ask("show", "shop-checkout").stdout
    assert "OOMKilled" in shown
    assert "resources.limits.memory: 512Mi → 256Mi" in shown
    assert "Release shop/checkout 2.4.0  Shop Team <shop-team@example.test>" in shown
    fix = re.search(r"commit +(\w{7})  Give checkout its memory back", shown)[1]
    assert rows(ask("services", "shop-checkout", "--commit", fix).stdout) == [
        {"SERVICE": "shop-checkout", "DEV": "yes: 2.4.1", "STAGING": "yes: 2.4.1", "PROD": "no: 2.4.0 Degraded"}
    ]
    assert "is Synced and Healthy" in ask("wait", "shop-checkout-staging", "--commit", fix).stdout
    assert f"does not include {fix}" in ask("wait", "shop-checkout", "--commit", fix, "--timeout=0", code=4).stderr


def test_the_commands_that_the_readme_and_the_manual_open_with(ask):
    in_table = re.findall(r"^\| .*\? \|.*\| `(.*)` \|$", (ROOT / "README.md").read_text(), re.MULTILINE)
    manual = (ROOT / "docs" / "getting-started.md").read_text().partition("## Write a query")[0]
    in_block = re.findall(r"^gitops-gateway (.*?) +# ", manual, re.MULTILINE)
    assert in_table
    assert in_block
    for line in {*in_table, *in_block}:
        implied_by_demo = ["--repo", REMOTE] if line.startswith("preview") else []
        assert ask(*line.split(), *implied_by_demo).stdout, line


def test_show_gives_blockers_what_is_pending_and_a_rollback(ask):
    shown = ask("show", "argocd/payments-api").stdout
    sections = dict(part.split(":\n", 1) for part in shown.split("\n\n")[1:])
    assert "Auto-sync is off." in sections["Blockers"]
    assert "image.tag: 5.2.0 → 5.3.0" in sections["In git, and not deployed"]
    assert "unknown" not in sections["In git, and not deployed"]
    assert "unknown" not in sections["Last deploys"]
    assert re.search(r"by on-call  rollback to #\d+.*\n +undoes +\w{7}  Release payments/api 5.3.0", shown)


def test_changes_follows_since_and_says_when_it_stops_short(ask):
    def names(text):
        return re.findall(r"^(\S+)  #\d+", text, re.MULTILINE)

    recent = names(ask("changes", "--since=2h", "-p", "org-00,org-01").stdout)
    assert recent == ["shop-checkout", "payments-api"]
    limited = ask("changes", "--since=90d", "--limit=23")  # more than a page
    assert len(names(limited.stdout)) == 23
    assert "the newest 23 of" in limited.stderr


def test_metrics_gives_the_reports_figures_with_a_bar_for_each_interval(ask):
    reply = json.loads(ask("metrics", "-o", "json").stdout)["data"]
    (total,), trend = reply["total"]["rows"], reply["trend"]["rows"]
    figures = {row["FIGURE"]: row for row in rows(ask("metrics").stdout)}
    assert list(figures) == ["Deploys/day", "Lead time", "Fail rate", "Recovery", "Rework"]
    assert figures["Deploys/day"]["DETAIL"] == f"{total['deploys']:,} in {total['knownDays']:.0f} known days"
    assert figures["Fail rate"]["DETAIL"].startswith(f"{total['failedDeploys']} of {total['deploys']} deploys;")
    assert figures["Lead time"]["DETAIL"].startswith(f"median of {total['leadTime']['count']:,} commits;")
    assert figures["Fail rate"]["VALUE"] == f"{total['changeFailRate']:.0%}"
    for figure in figures.values():
        assert re.fullmatch(f"[▁-█·]{{{len(trend)}}}", figure["TREND"])
        assert "█" in figure["TREND"]
    assert {"org-00", "platform"} <= {row["PROJECT"] for row in rows(ask("metrics", "--by=project").stdout)}
    assert "shop" in {row["TEAM"] for row in rows(ask("metrics", "--by=label=team", "--since=7d").stdout)}


def test_metrics_gives_the_same_counts_as_a_table_and_as_csv_and_ends_at_until(ask):
    def counts(*flags):
        return {row["PROJECT"]: int(row["DEPLOYS"]) for row in rows(ask("metrics", "--by=project", *flags).stdout)}

    written = list(csv.DictReader(ask("metrics", "--by=project", "--until=30d", "-o", "csv").stdout.splitlines()))
    earlier = counts("--until=30d")
    assert {row["group"]: int(row["deploys"]) for row in written} == earlier
    assert 0 < sum(earlier.values()) < sum(counts().values())


def test_csv_keeps_users_text_as_text(tmp_path):
    groups = ["=1+1", "+1", "-1", "@A1", "\t=1", " =1", "\uff1d1", "1.10", 'a",=1', "a;=1", "a\n=1", "shop"]
    cells = [cell for (cell,) in csv.reader(csv_lines([as_text(group)] for group in groups))]
    assert cells[:8] == ["'=1+1", "'+1", "'-1", "'@A1", "'\\t=1", "' =1", "'\uff1d1", "'1.10"]
    assert cells[8:] == ['a",=1', "a;=1", "a\\n=1", "shop"]

    history = [{"id": 0, "revision": "a" * 40, "deployedAt": "2026-03-01T10:00:00Z"}]
    file = tmp_path / "app.json"
    file.write_text(json.dumps(app("web", {"history": history}, project="=1+1")))
    words = ["metrics", f"--files={file}", "--since=2026-03-01", "--until=2026-03-02", "--by=project", "-o", "csv"]
    (row,) = csv.DictReader(run_command(*words).stdout.splitlines())
    assert (row["group"], row["deploys"], row["complete"]) == ("'=1+1", "1", "false")


def test_a_trend_shows_no_zero_for_the_months_before_the_ledger(ask):
    frequency, *_ = rows(ask("metrics", "--since=365d").stdout)
    assert re.fullmatch("·{8,}[▁-█]{3,5}", frequency["TREND"])


def test_a_commit_that_no_repository_has_is_unknown_and_explained(ask):
    done = ask("services", "shop-checkout", "--commit=ffffffff")
    assert done.stdout.count("unknown:") == 3
    assert "the commit was not found" in done.stderr


@pytest.mark.parametrize("output", ["table", "json"])
def test_incomplete_coverage_is_printed(ask, output):
    assert "Warning: coverage is incomplete" in ask("metrics", "--since=365d", "-o", output).stderr


@pytest.mark.parametrize(
    ("words", "code", "said"),
    [
        (["show", "shop-chekout"], 5, "Did you mean shop-checkout?"),
        (["changes", "shop-chekout"], 5, "Did you mean shop-checkout?"),
        (["wait", "shop-chekout"], 5, "Did you mean shop-checkout?"),
        (["show", "shop/shop-checkout"], 5, "Did you mean demo/argocd/shop-checkout?"),
        (["services", "shop-chekout"], 0, 'Did you mean "shop-checkout"?'),
        (["apps", "--project=platfrom"], 0, 'Did you mean "platform"?'),
        (["apps", "--health=Degarded"], 0, 'Did you mean "Degraded"?'),
        (["apps", "-l", "a=("], 1, "labelSelector"),
        (["wait", "shop-checkout"], 3, "exceeded its progress deadline"),
        (["wait", "search-indexer", "--timeout=1s"], 4, "not ready after 1s: its health is Progressing"),
        (["wait", "shop-checkout", "--timeout=10"], 2, "a duration with a unit"),
        (["wait", "shop-checkout", "--commit=main"], 2, "not a branch"),
        (["wait", "shop-checkout", "--commit="], 2, "expected a commit id"),  # an unset variable in a pipeline
        (["wait", ""], 2, "expected NAME"),
        (["changes", "--since=2026-01-01T10:00"], 2, "no offset"),
        (["metrics", "--by=team"], 2, "label=KEY"),
        (["metrics", "--until=100d"], 2, "must be after --since"),
        (["apps", "--demo"], 2, "--demo is for a source"),
    ],
)
def test_a_mistake_or_a_failure_has_its_message_and_exit_code(ask, words, code, said):
    done = ask(*words, code=code)
    assert said in done.stderr
    assert done.stdout == ""


@pytest.mark.parametrize("words", COMMANDS, ids=lambda words: words[0])
def test_json_is_a_graphql_reply(ask, words):
    reply = json.loads(ask(*words, "-o", "json").stdout)
    assert list(reply) == ["data"]
    assert [plane["name"] for plane in reply["data"].pop("gitOpsPlanes")] == ["demo"]
    assert all(reply["data"].values())


@pytest.mark.parametrize("words", COMMANDS, ids=lambda words: words[0])
def test_colour_is_only_for_a_terminal(ask, demo, words):
    piped = ask(*words).stdout
    assert "\x1b" not in piped
    colored = run_on_terminal(*words, GATEWAY_URL=demo.url)
    assert COLOR.search(colored)
    assert piped.split()[:3] == COLOR.sub("", colored.rpartition("\x1b[K")[2]).split()[:3]


@pytest.mark.parametrize("variables", [{"NO_COLOR": "1"}, {"TERM": "dumb"}])
def test_colour_can_be_refused(demo, variables):
    shown = run_on_terminal("apps", GATEWAY_URL=demo.url, **variables)
    assert "Degraded" in shown
    assert not COLOR.search(shown)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (COMMANDS[0], "Degraded"),
        (COMMANDS[1], "OOMKilled"),
        (COMMANDS[2], "512Mi → 256Mi"),
        (COMMANDS[3], "2.4.0 Degraded"),
        (COMMANDS[4], "Fail rate"),
        (("wait", "accounts-login"), "Synced and Healthy"),
    ],
)
def test_each_command_reads_a_source_which_beats_the_url_variable(words, said):
    done = run(*words, "--demo", GATEWAY_URL="not a URL", GATEWAY_TOKEN="unused")
    assert done.returncode == 0, done.stderr
    assert said in done.stdout


@pytest.mark.parametrize(
    "words", [*COMMANDS, ("wait", "accounts-login"), ("query", "{ __typename }")], ids=lambda words: words[0]
)
def test_with_a_url_none_of_the_server_is_imported(demo, words):
    done = run(*words, "--url", demo.url, PYTHONPROFILEIMPORTTIME="1")
    assert done.returncode == 0
    imported = set(re.findall(r"^import time:.*\| +(\S+)$", done.stderr, re.MULTILINE))
    assert "gateway.cli.terminal.remote" in imported
    own = {name for name in imported if name.startswith("gateway.") and not name.startswith("gateway.cli.terminal")}
    assert own <= {
        "gateway.cli",
        "gateway.cli.ledger",
        "gateway.cli.main",
        "gateway.cli.settings_command",
        "gateway.errors",
        "gateway.model",
        "gateway.model.statuses",
    }
    assert not imported & {"aiohttp", "asyncio", "graphql", "pydantic", "rich", "sqlalchemy", "strawberry"}


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("se", ["serve", "services"]),
        ("apps --hea", ["--health"]),
        ("apps --kubec", ["--kubeconfig"]),
        ("apps --health De", ["Degraded"]),
        ("metrics --by pr", ["project"]),
        ("wait shop-checkout-", ["shop-checkout-dev", "shop-checkout-staging"]),
    ],
)
def test_bash_completes_with_the_printed_script(demo, line, offered):
    assert complete_in_bash(line, GATEWAY_URL=demo.url) == offered
