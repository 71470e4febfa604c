"""Signing in to the board, in headless Chromium, against npm's certified `oidc-provider`."""

import json
import time
from contextlib import contextmanager
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import httpx
import jwt
import pytest
from playwright.sync_api import expect

from gateway.access import authentication
from tests.lab.fleet import ARGO, application, members, resource
from tests.lab.node import NodeProject
from tests.lab.oidc import DISCOVERY, Issuer
from tests.lab.processes import LOOPBACK, free_port, wait_for
from tests.running import serving

pytestmark = pytest.mark.slow

PATIENCE_MS = 60_000
HOUR = 3600  # the lifetime of the provider's first token
POLICY = """
p, role:ann, applications, get, */anns-app, allow
p, role:bob, applications, get, */bobs-app, allow
g, team-ann, role:ann
g, team-bob, role:bob
"""


class Tab:
    """A browser tab whose clock can be moved. `requests` has all that it sent."""

    def __init__(self, context):
        self.context, self.page, self.requests = context, context.new_page(), []
        self.page.on("request", lambda request: self.requests.append(request))

    def click(self, button):
        self.page.get_by_role("button", name=button).click()

    def sees(self, text):
        expect(self.page.get_by_text(text).locator("visible=true").first).to_be_visible(timeout=PATIENCE_MS)

    def lacks(self, text):
        expect(self.page.get_by_text(text)).to_have_count(0, timeout=PATIENCE_MS)

    def until(self, what, condition):
        """Playwright delivers events only during a call, so each try makes one."""
        return wait_for(what, lambda: self.page.evaluate("true") and condition())

    def log_in(self, url, user="ann"):
        self.page.goto(url)
        self.click("Sign in with")
        self.page.get_by_label("User").fill(user)
        self.click("Continue")

    def sign_in(self, url):
        self.log_in(url)
        self.click("Allow")
        self.sees("anns-app")

    def paste(self, token):
        self.page.get_by_label("Bearer token").fill(token)
        self.click("Use token")

    def storage(self):
        return self.page.evaluate("({ ...sessionStorage })")

    def session(self):
        return next((json.loads(value) for key, value in self.storage().items() if "session" in key), None)

    def sent_to(self, path):
        """The parameters of each request to that path."""
        sent = (request for request in self.requests if urlsplit(request.url).path == path)
        return [dict(parse_qsl(request.post_data or urlsplit(request.url).query)) for request in sent]

    def renewals(self):
        return [form for form in self.sent_to("/token") if form["grant_type"] == "refresh_token"]

    def tokens_sent(self):
        headers = (request.headers.get("authorization") for request in self.requests)
        return [header.removeprefix("Bearer ") for header in headers if header]

    def sleep_until_renewed(self, seconds):
        old = self.session()["renewal"]["refreshToken"]
        self.context.clock.fast_forward(int(seconds * 1000))
        self.until("a renewal", lambda: self.session()["renewal"]["refreshToken"] != old)


@contextmanager
def open_tab(browser, **options):
    with browser.new_context(**options) as context:
        context.set_default_timeout(PATIENCE_MS)
        context.clock.install()
        faults = []
        context.on("weberror", lambda error: faults.append(str(error.error)))
        context.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        yield Tab(context)
        assert faults == []


@pytest.fixture
def tab(browser):
    with open_tab(browser) as opened:
        yield opened


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with NodeProject(tmp_path_factory.mktemp("node"), "tests/node") as project:
        yield project


@pytest.fixture(scope="module")
def provider(node):
    return node.serve("provider", "oidc-provider.js")


def named_app(name, namespace="argocd"):
    app = application(members(1, 1)[0], "https://git.example.test/a.git", ["1" * 40], "")
    return app | resource(ARGO, "Application", name, namespace)


def write_files(folder, *more):
    items = [named_app("anns-app"), named_app("bobs-app")]
    items.append(resource("v1", "ConfigMap", "argocd-rbac-cm", "argocd") | {"data": {"policy.csv": POLICY}})
    (folder / "fleet.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": [*items, *more]}))
    return [str(folder)]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return write_files(tmp_path_factory.mktemp("fleet"))


def register(provider, gateway_url, **metadata):
    """Register the client that docs/access.md describes, and return its id."""
    client = {
        "token_endpoint_auth_method": "none",
        "grant_types": ["authorization_code", "refresh_token"],
        "redirect_uris": [f"{gateway_url}/board/callback"],
    }
    return httpx.post(f"{provider}/reg", json=client | metadata, trust_env=False).json()["client_id"]


@contextmanager
def serving_board(provider, files, client=None, **settings):
    port = free_port()
    client_id = register(provider, f"http://{LOOPBACK}:{port}", **client or {})
    with serving(files=files, port=port, oidc_issuer=provider, oidc_client_id=client_id, **settings) as gateway:
        yield f"{gateway.url}/board/"


@pytest.fixture(scope="module")
def board(provider, files):
    with serving_board(provider, files) as url:
        yield url


@pytest.fixture(scope="module")
def issuer():
    with Issuer("ES256") as server:
        yield server


@pytest.fixture(scope="module")
def board_without_client(issuer, files):
    with serving(files=files, oidc_issuer=issuer.url, oidc_audience=["gateway"]) as gateway:
        yield f"{gateway.url}/board/"


@pytest.fixture
def expire_first_tokens(monkeypatch):
    """Gives a function that moves the clock by which the gateway judges a token two hours on."""
    later = SimpleNamespace(time=lambda: time.time() + 2 * HOUR)
    return lambda: monkeypatch.setattr(authentication, "time", later)


def revoke(provider, session):
    client_id = jwt.decode(session["token"], options={"verify_signature": False})["aud"]
    form = {"client_id": client_id, "token": session["renewal"]["refreshToken"]}
    httpx.post(f"{provider}/token/revocation", data=form, trust_env=False).raise_for_status()


def test_a_deep_link_survives_the_login_which_leaves_no_trace_and_calls_nobody_else(tab, board, provider):
    link = f"{board}?search=s-app&state=kept#end"
    tab.sign_in(link)
    tab.sees("ann@example.test")
    tab.lacks("bobs-app")
    assert tab.page.url == link

    first, second = tab.sent_to("/auth")
    assert (first["code_challenge_method"], first["scope"]) == ("S256", "openid email groups offline_access")
    assert (first.get("prompt"), second["prompt"]) == (None, "consent")
    history = tab.context.new_cdp_session(tab.page).send("Page.getNavigationHistory")["entries"]
    assert [entry["url"] for entry in history if "code=" in entry["url"] or first["state"] in entry["url"]] == []
    assert list(tab.storage()) == [f"gitops-gateway session {board}"]
    assert "eyJ" not in tab.page.evaluate("JSON.stringify(localStorage) + document.cookie")
    assert {urlsplit(request.url).netloc for request in tab.requests} == {
        urlsplit(url).netloc for url in (board, provider)
    }

    tab.page.reload()
    tab.sees("anns-app")
    assert len(tab.sent_to("/auth")) == 2


def test_the_login_works_behind_a_path_prefix(tab, node, provider, files):
    port = free_port()
    outside = node.serve("proxy", "prefix-proxy.js", f"http://{LOOPBACK}:{port}", "/tools/gitops") + "/tools/gitops"
    with serving(files=files, port=port, oidc_issuer=provider, oidc_client_id=register(provider, outside)):
        tab.sign_in(f"{outside}/")
        assert tab.page.url == f"{outside}/board/"


def test_a_rotating_token_is_renewed_before_it_expires_without_losing_the_page(tab, board):
    tab.sign_in(board)
    heading = tab.page.get_by_role("heading", name="Fleet", exact=True).element_handle()
    first = tab.session()["token"]
    tab.sleep_until_renewed(0.8 * HOUR)
    assert tab.session()["token"] != first
    tab.sleep_until_renewed(80 * HOUR)
    assert heading.evaluate("(element) => element.isConnected")
    assert len({form["refresh_token"] for form in tab.renewals()}) == len(tab.renewals()) == 2


def test_a_page_that_wakes_with_an_expired_token_renews_it_before_it_asks(tab, board, expire_first_tokens):
    tab.sign_in(board)
    old = tab.session()["token"]
    tab.page.goto("about:blank")
    expire_first_tokens()
    tab.context.clock.fast_forward(2 * HOUR * 1000)
    tab.requests.clear()
    tab.page.goto(board)
    tab.sees("anns-app")
    assert (old in tab.tokens_sent(), len(tab.renewals())) == (False, 1)


def test_a_token_that_the_gateway_refuses_early_is_renewed(tab, board, expire_first_tokens):
    tab.sign_in(board)
    old = tab.session()["token"]
    expire_first_tokens()
    tab.page.reload()
    tab.until("a renewal", lambda: tab.session()["token"] != old)
    tab.sees("ann@example.test")


def test_a_duplicated_tab_leaves_the_refresh_token_to_the_first(tab, board):
    tab.sign_in(board)
    with tab.page.expect_popup() as opened:
        tab.page.evaluate("void open(location.href)")  # This copies sessionStorage, as Duplicate does.
    opened.value.get_by_text("anns-app").first.wait_for()
    wait_for("the copy", lambda: "refreshToken" not in opened.value.evaluate("JSON.stringify(sessionStorage)"))
    tab.sleep_until_renewed(0.8 * HOUR)
    tab.sleep_until_renewed(80 * HOUR)


def test_a_session_that_the_provider_ended_says_so_and_stays_on_its_view(tab, board, provider, expire_first_tokens):
    tab.sign_in(f"{board}?search=anns")
    revoke(provider, tab.session())
    expire_first_tokens()
    tab.context.clock.fast_forward(2 * HOUR * 1000)
    tab.sees("Your session has ended")
    tab.sees("invalid_grant")
    tab.lacks("anns-app")
    assert (tab.page.url, tab.storage(), len(tab.renewals())) == (f"{board}?search=anns", {}, 1)


def test_a_renewal_without_an_id_token_does_not_prolong_the_session(tab, board, provider, expire_first_tokens):
    def leave_out_id_token(route):
        reply = route.fetch()
        route.fulfill(response=reply, json={key: value for key, value in reply.json().items() if key != "id_token"})

    tab.sign_in(board)
    tab.context.route(f"{provider}/token", leave_out_id_token)
    tab.sleep_until_renewed(0.8 * HOUR)
    expire_first_tokens()
    tab.context.clock.fast_forward(HOUR * 1000)
    tab.sees("Your session has ended")


def test_a_session_outlasts_an_outage_of_the_provider(tab, board, provider, expire_first_tokens):
    tab.sign_in(board)
    tab.context.route(f"{provider}/**", lambda route: route.abort())
    expire_first_tokens()
    tab.context.clock.fast_forward(2 * HOUR * 1000)
    tab.sees("Your session could not be renewed")
    tab.lacks("anns-app")
    tab.context.unroute(f"{provider}/**")
    tab.sees("anns-app")
    assert len(tab.sent_to("/auth")) == 2


def test_signing_out_forgets_and_revokes_the_tokens(tab, board, provider):
    tab.sign_in(board)
    refresh_token = tab.session()["renewal"]["refreshToken"]
    with tab.page.expect_response(f"{provider}/token/revocation") as revocation:
        tab.click("Sign out")
    tab.sees("You have signed out")
    tab.lacks("anns-app")
    assert (tab.storage(), revocation.value.status) == ({}, 200)
    (sent,) = tab.sent_to("/token/revocation")
    form = {"grant_type": "refresh_token", "client_id": sent["client_id"], "refresh_token": refresh_token}
    assert httpx.post(f"{provider}/token", data=form, trust_env=False).json()["error"] == "invalid_grant"


def test_the_providers_error_is_shown_as_text_and_keeps_the_link(tab, board):
    tab.page.goto(f"{board}?search=anns")
    tab.click("Sign in with")
    tab.click("Deny")
    tab.sees("access_denied: <b>No</b>")
    assert (tab.page.url, len(tab.sent_to("/auth"))) == (f"{board}?search=anns", 1)


def test_declining_offline_access_leaves_a_session_that_is_not_renewed(tab, board):
    tab.log_in(board)
    tab.page.get_by_role("button", name="Allow").wait_for()
    tab.click("Deny")
    tab.sees("anns-app")
    assert "renewal" not in tab.session()


def test_a_client_without_refresh_tokens_is_asked_for_consent_only_once(tab, provider, files):
    with serving_board(provider, files, {"grant_types": ["authorization_code"]}) as board:
        tab.sign_in(board)
        assert ("renewal" in tab.session(), len(tab.sent_to("/auth"))) == (False, 2)


def test_an_answer_that_this_tab_did_not_ask_for_is_not_believed(tab, board):
    tab.page.goto(f"{board}callback?state=unknown&code=1&error=oops&error_description=Call+this+number")
    tab.sees("began in another tab")
    tab.lacks("Call this number")
    assert (tab.page.url, tab.sent_to("/token")) == (board, [])


def test_a_new_token_that_the_gateway_refuses_ends_the_login(tab, board, expire_first_tokens):
    expire_first_tokens()
    tab.log_in(board)
    tab.sees("whoever runs the gateway")
    tab.sees("it has expired")
    assert (tab.storage(), len(tab.sent_to("/auth"))) == ({}, 1)


@pytest.mark.parametrize(("audiences", "sent_type"), [(["urn:example:gateway"], "at+jwt"), ([], None)])
def test_with_groups_from_userinfo_an_accepted_access_token_is_sent(tab, provider, tmp_path, audiences, sent_type):
    config = json.dumps({"issuer": provider, "enableUserInfoGroups": True, "userInfoPath": "/me"})
    files = write_files(
        tmp_path, resource("v1", "ConfigMap", "argocd-cm", "argocd") | {"data": {"oidc.config": config}}
    )
    client = {"client_name": "with JWT access tokens"}
    with serving_board(provider, files, client, oidc_audience=audiences, oidc_scope=["email", "groups"]) as board:
        tab.log_in(board)
        tab.sees("ann@example.test")
        assert jwt.get_unverified_header(tab.session()["token"]).get("typ") == sent_type
        assert [request["scope"] for request in tab.sent_to("/auth")] == ["openid email groups"]


def test_while_the_provider_is_down_the_page_says_so_and_takes_a_pasted_token(tab, files):
    with Issuer("ES256") as issuer, serving(files=files, oidc_issuer=issuer.url, oidc_client_id="gateway") as gateway:
        token = issuer.token("ann", groups=["team-ann"])
        assert gateway.post("{ __typename }", token).status_code == 200  # The gateway now has the keys.
        issuer.replies[DISCOVERY] = (503, {}, {})
        tab.page.goto(f"{gateway.url}/board/")
        tab.click("Sign in with")
        tab.sees("The identity provider gave no usable answer")
        assert tab.page.url == f"{gateway.url}/board/"
        tab.paste(token)
        tab.sees("anns-app")


def test_pasted_tokens_each_show_their_own_apps_and_load_no_oidc_library(tab, board_without_client, issuer):
    tab.page.goto(board_without_client)
    tab.paste(f" Bearer {issuer.token('ann', groups=['team-ann'], email='änn@example.test')} ")
    tab.sees("anns-app")
    tab.sees("änn@example.test")
    tab.click("Sign out")
    tab.lacks("Sign in with")
    tab.paste(issuer.token("bob", groups=["team-bob"]))
    tab.sees("bobs-app")
    assert "anns-app" not in tab.page.content()
    assert [request.url for request in tab.requests if "/oidc-" in request.url] == []


def test_a_service_accounts_token_works_with_kubernetes_authentication(tab, kubernetes):
    home = "board-login"
    user = f"system:serviceaccount:{home}:viewer"
    policy = {"policy.csv": f"p, {user}, applications, get, */*, allow"}
    kubernetes.apply(
        resource("v1", "Namespace", home),
        resource("v1", "ServiceAccount", "viewer", home),
        resource("v1", "ConfigMap", "argocd-rbac-cm", home) | {"data": policy},
        named_app("reviewed-app", home),
    )
    _, minted = kubernetes.request("POST", f"/api/v1/namespaces/{home}/serviceaccounts/viewer/token", {"spec": {}})
    where = {"kubeconfig": kubernetes.kubeconfig, "namespace": [home], "argocd_namespace": home}
    with serving(**where, kubernetes_auth=True) as gateway:
        tab.page.goto(f"{gateway.url}/board/")
        tab.paste(minted["status"]["token"])
        tab.sees("reviewed-app")
        tab.sees(user)


def test_a_refused_token_gets_the_gateways_reason(tab, board_without_client, issuer):
    tab.page.goto(board_without_client)
    for token, reason in [
        (issuer.token("ann", audience="another"), "meant for another audience"),
        (issuer.token("ann", lifetime=-1), "it has expired"),
        ("nonsense", "not a JWT"),
        ("eyJ…", "That is not a token"),
    ]:
        tab.paste(token)
        tab.sees(reason)
    assert tab.storage() == {}


def test_only_the_gateway_decides_that_a_pasted_token_has_expired(
    tab, board_without_client, issuer, expire_first_tokens
):
    tab.page.goto(board_without_client)
    tab.context.clock.fast_forward(2 * HOUR * 1000)
    tab.paste(issuer.token("ann", groups=["team-ann"]))
    tab.sees("anns-app")
    expire_first_tokens()
    tab.context.clock.fast_forward(60_000)
    tab.sees("Paste a new token")
    tab.lacks("anns-app")


def test_an_insecure_origin_says_what_to_do_and_still_takes_a_token(browser, issuer, files):
    with (
        serving(files=files, oidc_issuer=issuer.url, oidc_client_id="gateway") as gateway,
        open_tab(browser, proxy={"server": gateway.url}) as tab,  # The name is not loopback, and the connection is.
    ):
        tab.page.goto("http://board.example.test/board/")
        tab.sees("Open the board over https")
        assert tab.page.get_by_role("button", name="Sign in with").is_disabled()
        tab.paste(issuer.token("ann", groups=["team-ann"]))
        tab.sees("anns-app")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_sign_in_page_fits_a_phone_and_passes_axe(browser, node, board, scheme):
    with open_tab(browser, viewport={"width": 390, "height": 800}, color_scheme=scheme) as tab:
        tab.page.goto(board)
        tab.paste("nonsense")
        tab.sees("not a JWT")
        assert tab.page.evaluate("document.documentElement.scrollWidth") == 390
        tab.page.evaluate((node.folder / "node_modules/axe-core/axe.min.js").read_text())
        assert tab.page.evaluate("async () => (await axe.run()).violations") == []
