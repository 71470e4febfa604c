"""GraphiQL in headless Chromium: its tabs and its history lose no work, and keep nothing that was removed."""

import json

import pytest
from playwright.sync_api import expect

from tests.lab.browser import GraphiQL
from tests.lab.processes import wait_for
from tests.web.examples import examples

pytestmark = pytest.mark.slow

EXAMPLES = examples()
NAMES = "query Names { gitOpsApps { nodes { name } } }"


def titles(ide, section):
    return ide.page.get_by_role("list", name=section).locator("strong")


def type_at_the_end(ide, text):
    ide.page.locator(".graphiql-query-editor .monaco-editor").click()
    ide.page.keyboard.press("ControlOrMeta+End")
    ide.page.keyboard.type(text)


def stored(ide):
    return ide.page.evaluate("JSON.stringify([{...localStorage}, {...sessionStorage}])")


def test_nothing_offers_to_rewrite_a_query_without_its_comments(ide):
    expect(ide.page.get_by_label("Prettify editors")).to_be_visible()
    assert ide.page.get_by_label("Query Builder").count() == 0
    assert not ide.page.get_by_label("Merge fragments").is_visible()


def test_the_history_has_each_run_and_nothing_that_was_only_typed(ide):
    some = "query Some($n: Int! = 1) { gitOpsApps(first: $n) { nodes { name } } }"
    history = ide.open_panel("History")
    ide.ask(some, "nodes")
    ide.write('{"n": 2}', "variables")
    for _ in range(2):
        with ide.page.expect_response("**/graphql"):
            ide.run()
        ide.reply("nodes")

    held = []
    ide.page.route("**/graphql", lambda route: held.append(route))
    ide.write(NAMES)
    ide.write("", "variables")
    ide.run()
    wait_for("the request", lambda: ide.query() and held)  # a call lets events in
    type_at_the_end(ide, " #typed")
    wait_for("the tab to be saved", lambda: "#typed" in stored(ide))
    held[0].continue_()
    ide.reply("nodes")

    expect(history.get_by_role("listitem")).to_have_count(3)
    for place, request in enumerate([(NAMES, ""), (some, '{"n": 2}'), (some, "")]):
        titles(ide, "Runs").nth(place).click()
        assert (ide.query(), ide.text("variables")) == request


def test_a_history_entry_does_not_bring_back_a_header(ide):
    ide.write('{"Authorization": "Bearer old"}', "headers")
    ide.ask(NAMES, "nodes")
    ide.write("", "headers")
    ide.open_panel("History").get_by_text("Names", exact=True).click()
    with ide.page.expect_request(lambda request: "Names" in (request.post_data or "")) as sent:
        ide.run()
    assert "authorization" not in sent.value.headers
    assert "Bearer old" not in stored(ide)


def test_favourites_outlast_the_runs_and_those_of_the_first_release_are_read(ide):
    saved = {
        "graphiql:favorites": json.dumps({"favorites": [{"query": NAMES, "label": "Mine", "favorite": True}]}),
        "graphiql:queries": json.dumps({"queries": [{"query": f"query Old{n} {{ __typename }}"} for n in range(20)]}),
    }
    ide.page.evaluate("saved => Object.assign(localStorage, saved)", saved)
    history = ide.open_panel("History")
    history.get_by_label("Favourite: Old0").click()
    ide.ask("query New { __typename }", "Query")
    expect(titles(ide, "Runs")).to_have_text(["New", *(f"Old{n}" for n in range(19, 0, -1))])
    expect(titles(ide, "Favourites")).to_have_text(["Old0", "Mine"])

    history.get_by_label("Favourite: Mine").click()
    expect(titles(ide, "Favourites")).to_have_text(["Old0"])
    expect(titles(ide, "Runs").first).to_have_text("Mine")


def test_what_was_cleared_does_not_return(ide):
    ide.ask("query Private { __typename }", "Query")
    ide.page.get_by_label("Settings").click()
    with ide.page.expect_event("load"):
        ide.page.get_by_role("button", name="Clear data").click()
    ide.page.locator(".graphiql-query-editor .view-line").first.wait_for()
    assert ide.query() == EXAMPLES[0]

    ide.open_tab("Drift")
    ide.ask(NAMES, "nodes")
    ide.open_panel("History")
    expect(titles(ide, "Runs")).to_have_text(["Names"])
    assert "Private" not in stored(ide)


def test_a_closed_tab_can_be_opened_again_up_to_its_last_keystroke(ide):
    ide.write("query Draft { unfinished")
    ide.write('{"draft": 1}', "variables")
    ide.wait_for_tab("Draft")
    ide.page.clock.install(time=0)
    ide.page.clock.pause_at(3600)  # GraphiQL notes the text only after a pause in typing
    type_at_the_end(ide, " #more")
    ide.close_tab("Draft")
    ide.page.clock.resume()
    ide.close_tab("Drift")  # an example that was not edited

    ide.open_panel("History")
    expect(titles(ide, "Closed tabs")).to_have_text(["Draft"])
    titles(ide, "Closed tabs").click()
    assert (ide.query(), ide.text("variables")) == ("query Draft { unfinished #more", '{"draft": 1}')


def test_closing_a_tab_asks_first_if_the_storage_is_full(ide):
    ide.write("query Draft { unfinished")
    ide.wait_for_tab("Draft")
    ide.page.evaluate(
        "() => { Storage.prototype.setItem = () => { throw new DOMException('', 'QuotaExceededError') } }"
    )
    questions = []
    ide.page.on("dialog", lambda dialog: (questions.append(dialog.message), dialog.dismiss()))
    ide.page.locator(".graphiql-tab-active").get_by_label("Close Tab").click()
    wait_for("the question", lambda: ide.query() and questions)
    assert "storage is full" in questions[0]
    assert ide.query() == "query Draft { unfinished"


def test_looking_at_a_tab_or_closing_it_keeps_another_windows_edit(browser, demo, ide):
    ide.open_tab("Incident")  # which saves the tabs
    other = GraphiQL(browser, demo.url, beside=ide)
    for title in ("Drift", "Values"):
        other.open_tab(title)
        other.write(f"query Edited{title} {{ unfinished")
        other.wait_for_tab(f"Edited{title}")
    wait_for("the edits to be shared", lambda: "EditedValues" in stored(ide))
    other.page.close()

    ide.open_tab("Values")
    ide.open_tab("Fleet")
    ide.close_tab("Drift")
    ide.close_tab("Unwell")
    wait_for("the closing to be saved", lambda: "query Unwell" not in stored(ide))
    tabs = GraphiQL(browser, demo.url, beside=ide).tabs()
    assert {"EditedDrift", "EditedValues"} <= set(tabs)
    assert len(tabs) == len(EXAMPLES) - 1


def test_a_history_entry_opens_in_a_new_tab(ide):
    ide.ask(NAMES, "nodes")
    ide.write("query Draft { unfinished")
    ide.write('{"draft": 1}', "variables")
    ide.write('{"X-Team": "shop"}', "headers")
    ide.wait_for_tab("Draft")
    ide.open_panel("History").get_by_text("Names", exact=True).click()

    ide.wait_for_tab("Names")
    assert (ide.query(), ide.text("variables"), ide.text("headers")) == (NAMES, "", '{"X-Team": "shop"}')
    assert len(ide.tabs()) == len(EXAMPLES) + 1
    ide.open_tab("Draft")
    assert (ide.query(), ide.text("variables")) == ("query Draft { unfinished", '{"draft": 1}')


def test_two_windows_keep_their_own_work_and_a_new_one_has_that_of_both(browser, demo, ide):
    def work(window, name):
        window.ask(f"query {name} {{ {name}: __typename }}", name)
        window.wait_for_tab(name)

    work(ide, "Start")
    other = GraphiQL(browser, demo.url, beside=ide)
    work(ide, "First")
    work(other, "Second")  # in the same tab as First
    ide.open_tab("Drift")
    work(ide, "Edited")
    other.page.get_by_label("New tab").click()
    work(other, "Added")

    for window, kept, active in ((ide, "First", "Edited"), (other, "Second", "Added")):
        tabs = window.tabs()
        window.reload()
        assert window.tabs() == tabs
        assert tabs[0] == kept
        assert active in window.query()

    third = GraphiQL(browser, demo.url, beside=ide)
    assert {"Edited", "Added"} <= set(third.tabs())
    third.open_panel("History")
    expect(titles(third, "Runs")).to_have_text(["Added", "Edited", "Second", "First", "Start"])
    expect(titles(third, "Closed tabs")).to_have_text(["First"])  # Second took its place
