"""GraphiQL in headless Chromium, worked as a new user would: it never shows a misleading state."""

import json
import signal
from datetime import UTC, datetime
from urllib.parse import quote, urlencode

import pytest
from playwright.sync_api import expect

from tests.lab import fleet
from tests.lab.browser import GraphiQL
from tests.lab.oidc import Issuer
from tests.lab.processes import wait_for
from tests.running import serving, serving_command
from tests.web.examples import examples, without_times

pytestmark = pytest.mark.slow

EXAMPLES = examples()
NAMES = "query Names { gitOpsApps { nodes { name } } }"
PHONE = {"width": 390, "height": 844}


@pytest.fixture
def one_app(tmp_path):
    """The files of a fleet whose one app is in the project `retail`, and which the group `readers` may read."""
    policy = fleet.argocd_settings()[2] | {"data": {"policy.csv": "g, readers, role:readonly"}}
    app = fleet.application(fleet.Member(1, "retail", "web"), "https://git.example.test/web.git", ["0" * 40], "")
    (tmp_path / "fleet.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": [policy, app]}))
    return [str(tmp_path)]


def notices(ide):
    return ide.page.get_by_label("Errors and warnings")


def visible_text(ide):
    return ide.page.locator("body").inner_text()


def test_the_table_view_shows_errors_and_never_the_rows_of_an_earlier_run(ide):
    rows, status = ide.page.get_by_role("table"), ide.page.locator(".graphiql-response-status")
    ide.ask(NAMES, "nodes")
    ide.page.get_by_text("Table", exact=True).click()
    expect(rows).to_contain_text("shop-checkout")
    expect(status).to_be_visible()

    ide.write("{broken", "variables")
    ide.run()
    expect(notices(ide)).to_contain_text("Request not sent. Variables")
    expect(rows).to_be_hidden()
    expect(status).to_be_hidden()

    ide.write("", "variables")
    partial = ide.ask('{ gitOpsApps { nodes { name } } gitOpsApp(id: "wrong") { name } }', "BAD_USER_INPUT")
    expect(notices(ide)).to_contain_text(partial["errors"][0]["message"])
    expect(rows).to_contain_text("shop-checkout")


@pytest.mark.parametrize("path", ["/graphql?", "/?", "/graphql#"])
def test_a_link_opens_its_query_in_a_new_tab_and_does_not_run_it(browser, demo, path):
    query = 'query Linked($n: Int!) {\n  gitOpsApps(first: $n, where: {search: "é&+#%20"}) { totalCount }\n}'
    link = f"{demo.url}{path}" + urlencode({"query": query, "variables": '{"n": 1}', "headers": '{"X": "1"}'})
    with GraphiQL(browser, link) as ide:
        ide.wait_for_tab("Linked")
        assert (ide.query(), ide.text("variables"), ide.text("headers")) == (query, '{"n": 1}', "")
        expect(ide.page.get_by_text("1 var · valid")).to_be_in_viewport()
        expect(ide.open_panel("History")).to_contain_text("No queries run yet")
        assert ide.text("response") == ""

        ide.reload()
        assert ide.tabs()[len(EXAMPLES) :] == ["Linked"]
        ide.open_tab("Fleet")
        assert ide.query() == EXAMPLES[0]


def test_a_token_in_the_headers_pane_loads_the_schema_and_no_token_is_shared(browser, one_app):
    with (
        Issuer() as issuer,
        serving(files=one_app, oidc_issuer=issuer.url, oidc_audience=["gateway"]) as gateway,
        GraphiQL(browser, gateway.url, permissions=["clipboard-read", "clipboard-write"]) as ide,
    ):
        docs = ide.open_panel("Documentation Explorer")
        expect(docs).to_contain_text("Error fetching schema")
        ide.write(json.dumps({"Authorization": f"Bearer {issuer.token('reader', groups=['readers'])}"}), "headers")
        expect(docs).to_contain_text("Subscription")
        expect(notices(ide)).to_be_empty()

        ide.page.get_by_label("Bearer token").fill(issuer.token("another"))
        ide.write(NAMES)
        ide.write('{"a": 1}', "variables")
        ide.wait_for_tab("Names")
        ide.page.get_by_role("button", name="Share").click()
        expect(ide.page.get_by_role("dialog")).to_contain_text("Link copied")
        link = ide.page.evaluate("navigator.clipboard.readText()")
        shared = urlencode({"query": NAMES, "variables": '{"a": 1}', "operationName": "Names"}, quote_via=quote)
        assert link.replace("+", "%20") == f"{gateway.url}/graphql#{shared}"
        expect(ide.page.get_by_role("textbox", name="Link")).to_have_value(link)

        ide.page.keyboard.press("Escape")
        ide.page.goto(link)  # as if pasted into the same window, which does not load the page again
        wait_for("the link's tab", lambda: ide.tabs().count("Names") == 2)
        with GraphiQL(browser, link) as colleague:
            colleague.wait_for_tab("Names")
            assert (colleague.query(), colleague.text("variables")) == (NAMES, '{"a": 1}')


def test_every_example_can_be_opened_again(ide):
    ide.write("query Mine { __typename }")
    entries = ide.open_panel("Examples").get_by_role("listitem")
    expect(entries).to_have_count(len(EXAMPLES))
    for entry, example in zip(entries.all(), EXAMPLES, strict=True):
        assert example.splitlines()[0].removeprefix("# ") in entry.inner_text()
        entry.click()
        assert without_times(ide.query()) == without_times(example)
        expect(ide.page.locator(".graphiql-tab-active")).to_be_in_viewport(ratio=0.9)
    ide.open_tab("Mine")
    assert ide.query() == "query Mine { __typename }"


def test_ctrl_enter_runs_the_open_tab_once_wherever_the_last_click_was(ide):
    ran = []

    def note(request):
        if request.method == "POST" and "__schema" not in request.post_data:
            ran.append(request.post_data_json["operationName"])

    def press_and_expect(text):
        ide.page.keyboard.press("ControlOrMeta+Enter")
        ide.reply(text)

    ide.page.on("request", note)
    press_and_expect("appliedRevision")
    ide.open_tab("Incident")
    press_and_expect("OOMKilled")
    ide.open_panel("Examples").get_by_text("Promotion", exact=True).click()
    press_and_expect("Give checkout its memory back")
    ide.ask(NAMES, "nodes")
    ide.write("query Kind { __typename }")
    ide.wait_for_tab("Kind")
    ide.page.get_by_label("Show editor tools").click()
    ide.page.locator(".graphiql-editor-tool .monaco-editor").first.click()
    press_and_expect("__typename")

    assert len(ran) == 5
    assert ran[:3] == ["Fleet", "Incident", "Promotion"]
    assert len(ide.tabs()) == len(EXAMPLES) + 1


def test_the_opening_example_finds_apps_in_any_fleet(browser, one_app):
    with serving(files=one_app, git_allow=["https://nothing.example.test/*"]) as gateway:
        (app,) = gateway.data("{ gitOpsApps { nodes { name project } } }")["nodes"]
        assert app["project"] == "retail"
        with GraphiQL(browser, gateway.url) as ide:
            ide.run()
            assert [node["name"] for node in ide.reply()["data"]["gitOpsApps"]["nodes"]] == [app["name"]]


def test_an_unknown_status_gets_a_hint_and_the_docs_list_the_known_ones(ide):
    for field, value, meant in (("health", "Degarded", "Degraded"), ("sync", "OUT_OF_SYNC", "OutOfSync")):
        reply = ide.ask(f'{{ gitOpsApps(where: {{{field}: ["{value}"]}}) {{ nodes {{ name }} }} }}', value)
        assert reply["data"] == {"gitOpsApps": {"nodes": []}}
        assert meant in reply["extensions"]["warnings"][0]["knownValues"]
        expect(notices(ide)).to_contain_text(f'Did you mean "{meant}"?')

    docs = ide.open_panel("Documentation Explorer")
    docs.get_by_text("GitOpsAppFilter", exact=True).click()
    expect(docs).to_contain_text("Healthy, Suspended, Progressing, Missing, Degraded, Unknown")
    expect(docs).to_contain_text("Synced, OutOfSync, Unknown")


def test_a_misspelt_field_is_not_called_a_connection_error(ide):
    ide.ask("{ gitOpsApps { nodes { helth } } }", "helth")
    expect(notices(ide)).to_contain_text("Did you mean 'health'")
    assert "Connection error" not in visible_text(ide)


def test_a_gateway_that_is_down_is_told_in_a_sentence(browser, one_app):
    with serving(files=one_app) as gateway:
        ide = GraphiQL(browser, gateway.url)
        ide.open_tab("Live")
        ide.run()
        ide.reply("SNAPSHOT_END")
    with ide:
        (ended,) = ide.reply("errors")["errors"]
        assert "stack" not in ended
        expect(ide.page.get_by_label("Subscription", exact=True)).to_contain_text("Stopped after 2 events")

        sentence = f"The gateway at {gateway.url}/graphql cannot be reached. Check that it is running, then run again."
        assert ide.ask(NAMES, "Check that") == {"errors": [{"message": sentence}]}

        ide.page.route(f"{gateway.url}/graphql", lambda route: route.fulfill(status=502, body="<h1>Bad Gateway</h1>"))
        ide.run()
        assert "with HTTP status 502, is not GraphQL" in ide.reply("502")["errors"][0]["message"]


def test_a_subscription_shows_its_recent_events_and_whether_it_runs(demo, ide):
    count = demo.data("{ gitOpsApps { totalCount } }")["totalCount"] + 1
    state = ide.page.get_by_label("Subscription", exact=True)
    events = ide.page.get_by_label("Recent events").get_by_role("listitem")
    sockets = []
    ide.page.on("websocket", lambda socket: sockets.append(socket))

    ide.open_tab("Live")
    expect(state).to_contain_text("Not running")
    ide.run()
    expect(state).to_contain_text(f"Running, with {count} events")
    shown = events.all_inner_texts()
    assert len(shown) == min(count, 50) > 1
    assert "SNAPSHOT_END" in shown[0]
    assert "ADDED" in shown[1]

    ide.open_tab("Fleet")
    expect(state).to_be_hidden()
    ide.open_tab("Live")
    expect(state).to_contain_text(f"Stopped after {count} events")
    assert events.all_inner_texts() == shown
    assert "Connected" not in visible_text(ide)
    wait_for("the socket to close", lambda: ide.query() and sockets[0].is_closed())  # a call lets events in


def test_a_subscription_outlasts_a_quiet_gateway_and_ends_with_a_frozen_one(browser, one_app, tmp_path):
    with (
        serving_command("--files", *one_app, log=tmp_path / "log") as gateway,
        GraphiQL(browser, gateway.url) as ide,
    ):
        state, frames = ide.page.get_by_label("Subscription", exact=True), []
        ide.page.on("websocket", lambda socket: socket.on("framereceived", lambda frame: frames.append(frame)))
        ide.open_tab("Live")
        ide.page.clock.install(time=0)
        ide.page.clock.pause_at(3600)
        ide.run()
        ide.reply("SNAPSHOT_END")

        def five_seconds_bring_a_pong():
            before = len(frames)
            ide.page.clock.fast_forward(5000)
            wait_for("a pong", lambda: ide.query() and len(frames) > before)  # a call lets events in

        for _ in range(4):
            five_seconds_bring_a_pong()
        expect(state).to_contain_text("Running, with 2 events")

        gateway.process.send_signal(signal.SIGSTOP)
        try:
            ide.page.clock.fast_forward(15_000)
            expect(state).to_contain_text("Stopped after 2 events")
            expect(notices(ide)).to_contain_text("the gateway has not answered for 15 s")

            with ide.page.expect_websocket():  # which never opens
                ide.run()
            ide.page.clock.fast_forward(15_000)
            expect(state).to_contain_text("Stopped after 0 events")
        finally:
            gateway.process.send_signal(signal.SIGCONT)


def test_delivery_covers_the_last_30_days_and_both_views_say_what_the_ledger_missed(ide):
    ide.open_tab("Delivery")
    ide.run()
    assert ide.reply("rows")["data"]["gitOpsDeliveryMetrics"]["coverage"]["complete"]
    expect(notices(ide)).to_be_empty()

    ide.page.clock.set_system_time(datetime(2020, 3, 31, 12, tzinfo=UTC))  # before the demo's ledger began
    ide.reload()
    assert 'since: "2020-03-01T00:00:00Z"' in ide.query()
    ide.run()
    warning = "gitOpsDeliveryMetrics is incomplete: " + ide.reply("rows")["data"]["gitOpsDeliveryMetrics"]["reason"]
    expect(notices(ide)).to_contain_text(warning)
    ide.page.get_by_text("Table", exact=True).click()
    expect(ide.page.get_by_role("table")).to_contain_text("deploysPerDay")
    expect(notices(ide)).to_contain_text(warning)


def test_on_a_phone_variables_and_settings_fit_and_a_swipe_scrolls_the_tabs(browser, demo):
    with GraphiQL(browser, demo.url, viewport=PHONE, has_touch=True, is_mobile=True) as ide:
        ide.page.get_by_label("Show editor tools").tap()
        for pane in (".graphiql-query-editor", ".graphiql-editor-tool"):
            editor = ide.page.locator(f"{pane} .monaco-editor").first
            wait_for(f"room in {pane}", lambda editor=editor: editor.bounding_box()["height"] >= 100)

        tabs, row = ide.tabs(), ide.page.locator(".graphiql-tabs")
        box, screen = row.bounding_box(), ide.context.new_cdp_session(ide.page)
        right, y = int(box["x"] + box["width"]) - 30, box["y"] + box["height"] / 2
        screen.send("Input.dispatchTouchEvent", {"type": "touchStart", "touchPoints": [{"x": right, "y": y}]})
        for x in range(right, 10, -10):
            screen.send("Input.dispatchTouchEvent", {"type": "touchMove", "touchPoints": [{"x": x, "y": y}]})
        screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        wait_for("the tabs to scroll", lambda: row.evaluate("row => row.scrollLeft") > 50)
        assert ide.tabs() == tabs

        ide.page.get_by_label("Settings").click()
        settings = ide.page.get_by_role("dialog")
        for control in (settings.get_by_text("Extra Large"), settings.get_by_role("button", name="Clear data")):
            expect(control).to_be_in_viewport(ratio=0.99)
        assert settings.evaluate("dialog => dialog.scrollWidth <= dialog.clientWidth")


def test_on_a_phone_the_panes_are_stacked_and_run_is_in_view(browser, demo):
    with GraphiQL(browser, demo.url, viewport=PHONE) as ide:
        run_button = ide.page.locator(".graphiql-top-bar").get_by_role("button").first
        expect(run_button).to_be_in_viewport(ratio=1)
        board = ide.page.get_by_role("link", name="Board").bounding_box()
        assert 0 < board["x"] + board["width"] <= run_button.bounding_box()["x"]
        run_button.click()
        ide.reply("totalCount")

        def assert_stacked(*selectors):
            bottom = 0
            for selector in selectors:
                box = ide.page.locator(selector).bounding_box()
                assert box["width"] >= 380
                assert box["height"] >= 120
                assert box["y"] >= bottom
                bottom = box["y"] + box["height"]
            assert bottom <= PHONE["height"] + 1
            assert ide.page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]

        assert_stacked(".graphiql-query-editor", ".result-window")
        ide.open_panel("Examples")
        assert_stacked(".graphiql-side-panel", ".graphiql-query-editor", ".result-window")
