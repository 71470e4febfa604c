"""Real Argo CD's deploys reach the open page, and the page's buttons reach Argo CD."""

import re

import pytest
from playwright.sync_api import expect

from tests.journeys.managed_apps import ManagedApps, config_map
from tests.web.board import open_board


@pytest.fixture(scope="module")
def lab(argocd, git_daemon):
    with ManagedApps(argocd, git_daemon.repository("on-board"), settle_seconds=1, git_poll_seconds=1) as lab:
        yield lab


def release(lab, name, message, files):
    commit = lab.repository.commit(message, files)
    lab.until(name, "revision", lambda app: app["revision"] == commit)
    return commit


def test_a_deploy_appears_on_the_open_page(browser, lab):
    lab.repository.commit("Begin", {"watched/a.json": config_map("watched")})
    lab.create("watched", syncPolicy={"automated": {}})
    lab.until("watched", "lastDeploy { deployId }", lambda app: app["lastDeploy"])
    with open_board(browser, lab.client.url) as board:
        board.open("changes", service="watched")
        expect(board.entry("Deploy #0")).to_be_visible()
        expect(board.page.get_by_role("banner")).to_contain_text("Connected")

        commit = release(lab, "watched", "Raise the value", {"watched/a.json": config_map("watched", "2")})
        expect(board.entry("Deploy #1")).to_contain_text(re.compile(f"{commit[:7]}.*auto-sync.*Raise the value.*Good"))
        board.entry("Deploy #1").get_by_role("button", name="Diff").click()
        expect(board.page.locator(".diff .added")).to_have_text(re.compile("value: .2."))
        assert len([url for url in board.urls if "/board/changes" in url]) == 1  # It was never reloaded.

        board.entry("Deploy #1").get_by_role("link", name="watched").click()
        board.press("Roll back…")
        board.dialog.get_by_role("combobox").select_option("0")
        expect(board.dialog).to_contain_text(re.compile("Auto-sync would undo.*Taken out.*Raise the value"))
        expect(board.dialog.get_by_role("button", name="Roll back to #0")).to_be_disabled()


def test_sync_and_rollback_show_what_they_would_change_and_then_do_it(browser, lab):
    lab.repository.commit("Begin", {"pressed/a.json": config_map("pressed"), "pressed/b.json": config_map("spare")})
    lab.create("pressed", syncPolicy={"syncOptions": ["PrunePropagationPolicy=background"]})
    app_id = "GitOpsApp:lab/argocd/pressed"
    lab.until("pressed", "sync", lambda app: app["sync"] == "OutOfSync")

    def await_deploy(number):
        wanted = {"operationRequested": False, "lastDeploy": {"deployId": number, "outcome": "GOOD"}}
        lab.until("pressed", "operationRequested lastDeploy { deployId outcome }", lambda app: app == wanted)

    with open_board(browser, lab.client.url) as board:
        confirm = board.dialog.get_by_role("button", name="Sync", exact=True)
        board.open("app", id=app_id, do="sync")
        confirm.click()
        await_deploy(0)

        release(lab, "pressed", "Release 2", {"pressed/a.json": config_map("pressed", "2"), "pressed/b.json": None})
        board.press("Sync…")
        expect(board.dialog).to_contain_text(re.compile("Release 2.*Kept ConfigMap/spare"))
        board.dialog.get_by_label("Prune").check()
        expect(board.dialog).to_contain_text("Removed ConfigMap/spare")
        assert board.serious_violations() == {}

        # Closing the dialog while it checks once more sends nothing.
        held = []
        board.page.route(
            "**/graphql",
            lambda route: held.append(route) if "WouldSync" in route.request.post_data else route.fallback(),
        )
        with board.page.expect_event("requestfailed", lambda request: "WouldSync" in request.post_data):
            with board.page.expect_request(lambda request: "WouldSync" in (request.post_data or "")):
                confirm.click()
            board.page.keyboard.press("Escape")
        board.page.unroute_all(behavior="ignoreErrors")
        board.press("Sync…")
        board.dialog.get_by_label("Prune").check()
        expect(board.dialog).to_contain_text("Removed ConfigMap/spare")

        # A commit that lands while the dialog is open is shown before it is deployed.
        release(lab, "pressed", "Release 3", {"pressed/a.json": config_map("pressed", "3")})
        confirm.click()
        expect(board.dialog).to_contain_text(re.compile("Release 3.*is different now"))
        assert lab.value_of("pressed") == "1"
        confirm.click()
        await_deploy(1)
        assert (lab.value_of("pressed"), lab.value_of("spare")) == ("3", None)

        expect(board.entry("Deploy #1")).to_contain_text("Release 3")
        board.press("Roll back…")
        expect(board.dialog).to_contain_text(
            re.compile("the last good one.*Taken out.*Release 3.*Added ConfigMap/spare")
        )
        board.press("Roll back to #0")
        expect(board.entry("Rollback #2 to #0")).to_be_visible()
        assert (lab.value_of("pressed"), lab.value_of("spare")) == ("1", "1")
