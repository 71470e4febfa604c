"""The board stays live, and says so when it is not, or when an answer is in doubt."""

import re
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from gateway.model.kinds import FeedState, Kind
from tests.fleet.manifests import helm_source, repository, serving_manifests, tracking
from tests.lab.oidc import Issuer
from tests.lab.processes import LOOPBACK, free_port, wait_for
from tests.lab.proxy import Proxy
from tests.ledger.cluster import Namespace
from tests.running import serving
from tests.subscriptions.objects import app, policy
from tests.subscriptions.stage import staged
from tests.web.board import open_board

pytestmark = pytest.mark.slow

WEB = "GitOpsApp:files/argocd/web"
CHART = {"chart/Chart.yaml": "apiVersion: v2\nname: web\nversion: 1.0.0\n", "chart/values.yaml": "replicas: 1\n"}
MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script>'


def test_a_long_list_draws_few_rows_reaches_its_end_and_stays_live_there(browser, tmp_path):
    apps = [app(f"app-{number:03}") for number in range(450)]
    with staged(tmp_path, apps) as stage, open_board(browser, stage.client.url) as board:
        board.open(sort="NAME")
        board.shows("450 apps")
        scroll_to_end = "void scrollTo(0, document.body.scrollHeight)"
        wait_for("the last row", lambda: board.page.evaluate(scroll_to_end) or board.row("app-449").count())
        assert board.page.get_by_role("row").count() < 60

        stage.await_subscribers(1)
        stage.put(app("app-449", health="Degraded"))
        stage.delete(app("app-448"))
        expect(board.row("app-449")).to_contain_text("Degraded")
        expect(board.row("app-448")).to_have_count(0)
        board.shows("449 apps", "1 Degraded")

        board.page.evaluate("void scrollTo(0, 0)")
        board.shows("Reading more…")  # The last page is forgotten, so a refresh does not read it.


def test_a_stale_plane_is_marked_on_the_page_on_each_row_and_on_the_app(browser, tmp_path):
    with staged(tmp_path, [app("web")]) as stage, open_board(browser, stage.client.url) as board:
        stage.inside(lambda: stage.feed(Kind.APPLICATION).report(FeedState.STALE, "the watch was cut"))
        board.open()
        board.shows("The plane files is stale.", "the watch was cut")
        expect(board.row("web")).to_contain_text("Stale")
        board.follow("web")
        board.shows("Check Argo CD before you act on it.")
        expect(board.main).not_to_contain_text("It is Healthy and Synced")

        stage.inside(lambda: stage.feed(Kind.APPLICATION).report(FeedState.LIVE))
        expect(board.main).not_to_contain_text(re.compile("stale", re.IGNORECASE))


@pytest.mark.parametrize("fault", ["refuse", "black_hole"])
def test_a_lost_connection_is_shown_and_what_was_missed_comes_afterwards(browser, tmp_path, fault):
    with (
        staged(tmp_path, [app("web")]) as stage,
        Proxy(urlsplit(stage.client.url).port) as proxy,
        open_board(browser, f"http://{LOOPBACK}:{proxy.port}") as board,
    ):
        board.open()
        expect(board.page.get_by_role("banner")).to_contain_text("Connected")
        board.lists("web")
        getattr(proxy, fault)()
        stage.put(app("web", health="Degraded"))
        board.shows("Not live.")
        expect(board.row("web")).to_contain_text("Healthy")

        proxy.restore()
        proxy.cut()
        expect(board.row("web")).to_contain_text("Degraded")
        expect(board.page.get_by_role("alert")).to_have_count(0)


def test_a_request_that_fails_marks_what_is_shown_as_out_of_date(browser, tmp_path):
    with staged(tmp_path, [app("web")]) as stage, open_board(browser, stage.client.url) as board:
        board.open()
        board.lists("web")
        board.page.route("**/graphql", lambda route: route.fulfill(status=502, body="<h1>Bad gateway</h1>"))
        stage.put(app("web", health="Degraded"))
        board.shows("Out of date.", "HTTP status 502", "This is as of")
        board.follow("Services")
        board.shows("Cannot read the services.", "Try again")
        board.page.unroute("**/graphql")
        expect(board.row("web")).to_contain_text("Degraded")


def test_with_git_down_apps_are_in_doubt_and_values_are_not_empty(browser, tmp_path):
    web = tracking("web", helm_source(), "1" * 40, "1" * 40)
    settings = {"git_mirror": [f"{helm_source()['repoURL']}={tmp_path}/absent.git"]}
    with staged(tmp_path, [web], **settings) as stage, open_board(browser, stage.client.url) as board:
        board.open(by="value", q="replicas=1")
        board.shows("Some apps are in doubt")
        expect(board.main).not_to_contain_text(re.compile("No app matches|0 apps"))
        board.page.get_by_text("Check them by hand").click()
        board.follow("files/argocd/web")
        board.follow("Values")
        board.wait_until_read()
        board.shows("Incomplete.")
        expect(board.main).not_to_contain_text(re.compile("it has no values|It is Healthy and Synced"))


def test_a_refused_field_says_so_and_the_rest_is_shown(browser, tmp_path):
    git = repository(tmp_path)
    commit = git.commit("Begin", CHART)
    manifests = [tracking("web", helm_source(), commit, commit), policy("p, ann, applications, get, */*, allow")]
    with Issuer("ES256") as issuer:
        settings = {"oidc_issuer": issuer.url, "oidc_audience": ["gateway"], "strict_values": True}
        with (
            serving_manifests(tmp_path, manifests, git, **settings) as client,
            open_board(browser, client.url) as board,
        ):
            board.open("app", id=WEB, tab="values")
            board.page.get_by_label("Bearer token").fill(issuer.token("ann"))
            board.press("Use token")
            board.wait_until_read()
            board.shows("Not allowed.", "Healthy")
            expect(board.main).not_to_contain_text(re.compile("it has no values|replicas"))


def test_with_the_ledger_down_the_past_is_not_empty_and_argo_cds_history_is_listed(browser, kubernetes):
    home = Namespace(kubernetes)
    home.app("web").sync("1" * 40)
    ledger = f"postgresql://gateway@{LOOPBACK}:{free_port()}/ledger"
    with serving(ledger=ledger, **home.settings) as client, open_board(browser, client.url) as board:
        board.open("changes")
        expect(board.entry("Deploy #0")).to_contain_text(re.compile("web.*1111111.*Not judged"))
        board.shows("ledger")
        for screen, view in (("", {"at": "2026-01-01T00:00:00Z"}), ("delivery", {})):
            board.open(screen, **view)
            board.wait_until_read()
            board.shows("ledger")
            expect(board.main).not_to_contain_text(re.compile("0 apps|No app|no data"))


def test_text_from_commits_and_clusters_stays_text_and_only_web_links_are_links(browser, tmp_path):
    git = repository(tmp_path)
    commits = [git.commit("Begin", CHART), git.commit(MARKUP, {"chart/values.yaml": f"note: '{MARKUP}'\n"})]
    info = [{"name": "Runbook", "value": "https://docs.example.test/web"}, {"name": "Run", "value": "javascript:1"}]
    web = tracking("web", helm_source(), commits[-1], *commits, info=info)
    web["status"]["health"] = {"status": "Degraded", "message": MARKUP}
    odd = tracking("odd", helm_source(url="javascript:alert(1)//https://"), commits[-1])
    with serving_manifests(tmp_path, [web, odd], git) as client, open_board(browser, client.url) as board:
        board.open("app", id=WEB)
        expect(board.page.get_by_role("region", name="What is wrong")).to_contain_text(MARKUP)
        expect(board.entry("Deploy #1")).to_contain_text(MARKUP)
        expect(board.page.get_by_role("link", name="Runbook")).to_have_attribute("href", info[0]["value"])
        assert board.main.locator("img, script, a[href^=javascript]").count() == 0

        board.open("app", id="GitOpsApp:files/argocd/odd")
        board.shows("javascript:alert(1)")
        assert board.main.locator("a[href^=javascript]").count() == 0

        board.open(q="100%25 & more+#")
        expect(board.page.get_by_role("searchbox")).to_have_value("100%25 & more+#")
        board.shows("No app matches.")


def test_slow_git_holds_up_no_entry_and_a_slow_answer_is_marked(browser, kubernetes):
    home = Namespace(kubernetes)
    web = home.app("web")
    web.sync("1" * 40)
    with serving(**home.settings) as client, open_board(browser, client.url) as board:
        held, waiting = ["query CommitsOfEvents"], []
        board.page.route(
            "**/graphql",
            lambda route: waiting.append(route) if held[0] in route.request.post_data else route.fallback(),
        )
        board.page.clock.install()
        board.open("changes")
        expect(board.entry("Deploy #0")).to_contain_text("Reading its commits…")
        web.sync("2" * 40)
        expect(board.entry("Deploy #1")).to_be_visible()

        held[0] = "query Events"
        wait_for(
            "the notice", lambda: board.page.clock.run_for(5000) or "Waiting for a newer" in board.main.inner_text()
        )
        board.shows("This is as of")
        board.page.unroute_all(behavior="ignoreErrors")


def test_a_slow_search_says_that_it_is_still_reading(browser, tmp_path):
    web = tracking("web", helm_source(), "1" * 40, "1" * 40)
    with staged(tmp_path, [web]) as stage, open_board(browser, stage.client.url) as board:
        board.open()
        board.shows("1 app")
        waiting = []
        board.page.route("**/graphql", lambda route: waiting.append(route))
        board.page.get_by_role("searchbox").fill("other")
        board.shows("Reading the apps…", "web")
        board.page.unroute_all(behavior="ignoreErrors")


def test_with_git_down_a_commits_progress_is_not_known(browser, tmp_path):
    web = tracking("web", helm_source(), "1" * 40, "1" * 40)
    settings = {"git_mirror": [f"{helm_source()['repoURL']}={tmp_path}/absent.git"]}
    with staged(tmp_path, [web], **settings) as stage, open_board(browser, stage.client.url) as board:
        board.open("changes", commit="2" * 40)
        board.shows("is known to run in 0 of the 1 app that it may change", "Not known for 1")


def test_versions_that_are_not_known_may_differ_and_the_app_that_differs_is_compared(browser, tmp_path):
    def deployed(name, service, environment, version=None):
        made = app(name, summary={"images": [f"{service}:{version}"] if version else []}, sync="Unknown")
        made["metadata"]["labels"] = {"service": service, "env": environment}
        return made

    apps = [
        *(deployed(f"bank-{environment}", "bank", environment) for environment in ("staging", "prod")),
        *(deployed(f"mail-{environment}", "mail", environment, "1") for environment in ("staging", "prod")),
        deployed("shop-staging", "shop", "staging", "2"),
        deployed("shop-eu", "shop", "prod", "2"),
        deployed("shop-us", "shop", "prod", "1"),
    ]
    with staged(tmp_path, apps) as stage, open_board(browser, stage.client.url) as board:
        board.open("services", show="differing")
        board.lists("bank", "shop")
        expect(board.row("bank")).to_contain_text(re.compile("not known.*Sync not known.*May differ from staging"))
        board.follow("Differs from staging")
        expect(board.page).to_have_url(re.compile("[?&]to=[^&]*(/|%2F)shop-us(&|$)"))
