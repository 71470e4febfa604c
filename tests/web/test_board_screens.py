"""Each screen's main job, in headless Chromium, on the demo."""

import json
import re
from urllib.parse import parse_qsl, urlsplit

import pytest
from playwright.sync_api import expect

from tests.fleet.manifests import fields_of, matching
from tests.lab.node import NodeProject
from tests.web.board import DESKTOP, PHONE, open_board

pytestmark = pytest.mark.slow

CHECKOUT = "GitOpsApp:demo/argocd/shop-checkout"
REPO = "https://git.example.test/platform/deploy.git"
PROMOTION = {"promote": "shop-checkout", "from": f"{CHECKOUT}-staging", "to": CHECKOUT}
VIEWS = [
    ("", {}),
    ("", {"at": "2020-01-01T00:00:00Z"}),
    *(("app", {"id": CHECKOUT, "tab": tab}) for tab in ("timeline", "pending", "values", "set", "palette")),
    ("changes", {}),
    ("changes", {"show": "bad"}),
    ("services", {}),
    ("services", PROMOTION),
    ("delivery", {"by": "project", "period": "year"}),
    ("preview", {"repo": REPO, "revision": "proposal"}),
]


@pytest.fixture(scope="module")
def demo(rendering_demo):
    return rendering_demo


@pytest.fixture
def board(browser, demo):
    with open_board(browser, demo.url) as opened:
        yield opened


def test_fleet_puts_what_needs_attention_first_and_its_counts_filter(board, demo):
    board.open()
    expect(board.page.get_by_role("rowheader").first).to_have_text("shop-checkout")
    expect(board.row("shop-checkout")).to_contain_text("exceeded its progress deadline")

    troubled = matching(demo, {"needsAttention": True})
    board.press(f"{len(troubled)} need attention")
    board.page.get_by_role("button", name="App", exact=True).click()
    board.lists(*troubled)
    board.press("1 Degraded")
    board.lists("shop-checkout")
    board.has_view({"attention": "1", "sort": "NAME", "health": "Degraded"})

    board.page.go_back()
    board.lists(*troubled)
    board.page.reload()
    board.lists(*troubled)


def test_an_app_with_no_status_is_counted_apart_from_the_healthy(board, demo):
    (unassessed,) = (app for app in demo.data("{ gitOpsApps { nodes { name health } } }")["nodes"] if not app["health"])
    board.open()
    board.press("1 Not assessed")
    board.press("1 Not compared")
    board.lists(unassessed["name"])
    expect(board.row(unassessed["name"])).not_to_contain_text("Healthy")


@pytest.mark.parametrize(
    ("by", "text", "where"),
    [
        ("Name", "CHECKOUT", {"search": "checkout"}),
        ("Image", "checkout:2.4.0", {"usesImage": {"name": "checkout", "version": "2.4.0"}}),
        ("Image", "storefront <3.10", {"usesImage": {"name": "storefront", "version": "<3.10"}}),
        ("Chart", "service", {"usesChart": {"name": "service"}}),
        ("Value in git", "replicas=4", {"value": {"path": "replicas", "equals": 4}}),
        ("Deployed value", "image.tag = 2.4.0", {"deployedValue": {"path": "image.tag", "equals": "2.4.0"}}),
    ],
)
def test_fleet_searches(board, demo, by, text, where):
    query = "query($where: GitOpsAppFilter) { gitOpsApps(where: $where) { nodes { name } } }"
    found = demo.reply(query, where=where)["data"]["gitOpsApps"]["nodes"]
    assert 0 < len(found) < 38
    board.open(sort="NAME")
    board.page.get_by_label("Search by").select_option(by)
    board.search(text)
    board.lists(*(app["name"] for app in found))


def test_fleet_shows_the_time_before_the_incident(board, demo):
    board.open(q="checkout", health="Degraded")
    board.lists("shop-checkout")
    board.press("Show an earlier time")
    board.shows("This is the past.")
    board.lists("shop-checkout")

    before = fields_of(demo, "shop-checkout", "lastDeploy { startedAt }")["lastDeploy"]["startedAt"]
    board.open(q="checkout", at=before)
    expect(board.row("shop-checkout").get_by_role("cell").first).to_have_text("Healthy")
    expect(board.row("shop-checkout").get_by_role("cell").last).to_have_text("Degraded")
    board.press("Back to now")
    expect(board.row("shop-checkout").get_by_role("cell").first).to_have_text("Degraded")


def test_a_time_is_typed_in_the_readers_zone_and_linked_in_utc(browser, demo):
    with open_board(browser, demo.url, timezone_id="Asia/Kolkata") as board:
        board.open(at="2020-01-01T00:00:00Z")
        board.shows("Something may be missing.", "No app is known to match")
        expect(board.page.get_by_label("Time, in your zone")).to_have_value(re.compile("2020-01-01T05:30"))
        board.page.get_by_label("Time, in your zone").fill("2020-07-01T12:00")
        board.has_view({"at": "2020-07-01T06:30:00Z"})


def test_app_gives_the_cause_then_the_commit_and_the_diff(board):
    board.open()
    board.follow("shop-checkout")
    troubles = board.page.get_by_role("region", name="What is wrong")
    for text in ("exceeded its progress deadline", "OOMKilled", "Release shop/checkout 2.4.0", "is not ready"):
        expect(troubles).to_contain_text(text)
    expect(board.entry("Palette counterpart changed")).to_contain_text("palette.ready: true → false")
    expect(board.page.get_by_role("link", name="Argo CD")).to_have_attribute("href", re.compile("^https://.*checkout"))
    expect(board.page.get_by_role("button", name="Sync…")).to_have_count(0)  # The demo allows no write.

    board.entry("Deploy #1").get_by_role("button", name="Diff").click()
    board.page.reload()
    expect(board.entry("Deploy #1")).to_contain_text('resources.limits.memory: "512Mi" → "256Mi"')
    expect(board.page.locator(".diff .added").filter(has_text="memory")).to_contain_text("256Mi")


def test_app_has_values_with_their_origin_its_set_and_its_counterpart(board):
    board.open("app", id=CHECKOUT)
    board.follow("Values")
    board.search("memory", "Find a value")
    expect(board.row("resources.limits.memory")).to_contain_text('"256Mi"teams/shop/checkout.yaml')
    board.follow("ApplicationSet")
    board.shows("services", '"replicas": 4')
    board.follow("Palette")
    board.shows("Not ready", "checkout 2.0.1")


def test_app_gives_its_blockers_and_what_is_not_applied(board, demo):
    app = fields_of(demo, "edge-proxy-prod-us", "id blockers { message } pendingChanges { commits { message } }")
    board.open("app", id=app["id"])
    board.shows(app["blockers"][0]["message"])
    board.follow("See what is not applied")
    board.shows(app["pendingChanges"]["commits"][0]["message"].strip())


def test_changes_says_what_shipped_by_whom_and_how_it_ended(board):
    board.open("changes")
    expect(board.entry("Rollback #3 to #1")).to_contain_text(re.compile("payments-api.*by on-call.*Took out"))
    expect(board.entry("payments-ledger")).to_contain_text(re.compile("ledger-migrate failed.*Failed"))
    board.follow("Bad deploys")
    expect(board.page.locator(".entry").filter(has_text="Good")).to_have_count(0)
    expect(board.entry("shop-checkout")).to_contain_text(re.compile("shop-checkout.*Shop Team.*Degraded"))
    board.entry("shop-checkout").get_by_role("button", name="Diff").click()
    board.shows('"512Mi" → "256Mi"')


@pytest.mark.parametrize("form", ["{}", " https://git.example.test/platform/deploy/-/commit/{} "])
def test_a_pasted_commit_shows_how_far_it_has_come(board, demo, form):
    commit = fields_of(demo, "edge-proxy-prod-us", "pendingChanges { commits { sha } }")["pendingChanges"]["commits"][0]
    board.open("changes")
    board.search(form.format(commit["sha"]), "Commit")
    expect(board.row("edge-proxy-prod-us")).to_contain_text("Waiting")
    board.shows("It runs in 0 of the 2 apps")
    board.page.get_by_label("Environment").select_option("prod")
    board.shows("among those that the filters above keep")
    board.search("0123456789", "Commit")
    board.shows("Not found.")


def test_services_shows_what_awaits_promotion(board):
    board.open("services")
    board.follow("Versions differ")
    expect(board.page.get_by_role("columnheader")).to_have_text(["Service", "dev", "staging", "prod"])
    expect(board.row("shop-checkout")).to_contain_text(re.compile(r"2\.4\.0Degraded"))
    expect(board.row("backups")).to_have_count(0)
    board.row("shop-checkout").get_by_role("link", name="Differs from staging").click()
    expect(board.dialog).to_contain_text("Give checkout its memory back")
    expect(board.dialog).to_contain_text('"256Mi" → "512Mi"')
    board.page.keyboard.press("Escape")
    expect(board.dialog).to_have_count(0)
    board.has_view({"show": "differing"})


def linked_request(board, position=0):
    link = board.page.get_by_role("link", name="Open in GraphiQL", include_hidden=True).nth(position)
    request = dict(parse_qsl(urlsplit(link.get_attribute("href")).fragment))
    return request["query"], json.loads(request["variables"])


def test_delivery_charts_five_figures_and_marks_unwatched_time(board, demo):
    board.open("delivery")
    figures = board.page.get_by_role("figure")
    titles = ["Deploys a day", "Lead time", "Change fail rate", "Recovery time", "Rework rate"]
    expect(figures.get_by_role("heading")).to_have_text(titles)
    query, variables = linked_request(board)
    (total,) = demo.data(query, since=variables["since"])["rows"]
    expect(figures.nth(2)).to_contain_text(f"{total['failedDeploys']} of {total['deploys']} deploys")

    board.page.get_by_label("Period").select_option("Last year")
    board.page.get_by_label("Grouping").select_option("By service")
    expect(figures.first.locator(".recharts-line")).to_have_count(5)
    expect(figures.locator(".unwatched")).to_have_count(5)
    board.shows("Something may be missing.")
    board.page.get_by_role("checkbox", checked=True).first.click()
    expect(figures.first.locator(".recharts-line")).to_have_count(4)
    board.page.get_by_label("Grouping").select_option("By team")
    expect(board.row("shop")).to_be_attached()


def test_preview_lists_the_risks_first_and_explains_a_wrong_branch(board):
    board.open("preview")
    board.page.get_by_label("Branch, commit").fill("proposal")
    expect(board.page.get_by_label("Repository")).to_have_attribute("placeholder", REPO)
    board.press("Preview")
    board.shows("would change 3 apps.")
    apps = board.main.get_by_role("region")
    expect(apps.first).to_contain_text(re.compile("maintenance-page.*Risk: immutable field.*tier: edge"))
    expect(apps.nth(1)).to_contain_text(re.compile("search-suggest.*Removed"))

    board.page.get_by_label("Branch, commit").fill("https://git.example.test/platform/deploy/pull/12/files")
    board.press("Preview")
    board.shows("refs/pull/12/head")
    expect(apps).to_have_count(0)
    board.has_view({"repo": REPO, "revision": "refs/pull/12/head"})


@pytest.mark.parametrize(("viewport", "scheme"), [(DESKTOP, "light"), (PHONE, "dark")], ids=["desktop", "phone"])
def test_every_view_is_accessible_fits_the_screen_and_links_to_a_query_that_runs(browser, demo, viewport, scheme):
    with open_board(browser, demo.url, viewport=viewport, color_scheme=scheme) as board:
        for screen, view in VIEWS:
            board.open(screen, **view)
            board.wait_until_read()
            expect(board.page.get_by_role("alert")).to_have_count(0)
            assert board.serious_violations() == {}, (screen, view)
            assert board.page.evaluate("document.documentElement.scrollWidth") <= viewport["width"], (screen, view)
            query, variables = linked_request(board, -1)
            assert "errors" not in demo.reply(query, **variables), (screen, view)


def test_it_is_worked_by_keyboard_behind_a_path_prefix(browser, demo, tmp_path):
    with NodeProject(tmp_path, "tests/node") as node:
        base = node.serve("proxy", "prefix-proxy.js", demo.url, "/tools/gitops") + "/tools/gitops"
        with open_board(browser, base) as board:
            board.page.goto(f"{base}/")
            expect(board.page.get_by_role("banner")).to_contain_text("Connected")
            link = board.page.get_by_role("link", name="shop-checkout", exact=True)
            link.wait_for()
            for _ in range(50):
                board.page.keyboard.press("Tab")
                if link.evaluate("(link) => link === document.activeElement"):
                    break
            board.page.keyboard.press("Enter")
            board.shows("OOMKilled")
            board.page.reload()
            with board.page.expect_popup() as popup:
                board.page.get_by_role("link", name="Open in GraphiQL").first.press("Enter")
            expect(popup.value.locator(".graphiql-query-editor")).to_contain_text("gitOpsApp")


def test_a_link_to_the_root_with_a_request_after_its_hash_still_opens_graphiql(board, demo):
    board.page.goto(f"{demo.url}/#query=query+Linked{{__typename}}", wait_until="commit")
    expect(board.page.locator(".graphiql-query-editor")).to_contain_text("Linked")
