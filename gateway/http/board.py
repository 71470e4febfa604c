"""The board's page and its assets. The page itself chooses the screen, by the address."""

import json
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route

from gateway.http.pages import NOT_BUNDLED, Assets, is_bundled, page_headers, page_html

if TYPE_CHECKING:
    from gateway.sources.oidc import IssuerKeys


class OidcLogin(NamedTuple):
    """The public OIDC client that the board signs in with."""

    issuer_keys: "IssuerKeys"
    client_id: str
    scopes: Sequence[str]  # If there are none, the page chooses among those that the issuer offers.
    uses_user_info: Callable[[], bool]

    def page_settings(self) -> str:
        """Return what web/board/src/login/settings.ts reads."""
        settings = {
            "issuer": self.issuer_keys.issuer,
            "clientId": self.client_id,
            "scopes": self.scopes,
            "prefersAccessToken": self.uses_user_info(),  # Most userinfo endpoints refuse an ID token.
        }
        return json.dumps(settings)


def routes(authenticates: bool, login: OidcLogin | None) -> list[BaseRoute]:
    async def add_slash(request: Request) -> Response:
        query = request.url.query
        return RedirectResponse(f"board/?{query}" if query else "board/")  # relative, for a path prefix

    async def page(request: Request) -> Response:
        if not is_bundled():
            return PlainTextResponse(f"This gateway was {NOT_BUNDLED}.\n", 404)
        if login is None:
            return HTMLResponse(page_html("board", authenticates), headers=page_headers())
        connect = " ".join(("connect-src 'self'", *await login.issuer_keys.login_origins()))
        return HTMLResponse(page_html("board", authenticates, login.page_settings()), headers=page_headers([connect]))

    assets = [Mount("/board/assets", Assets("board", page_headers()))] if is_bundled() else []
    return [Route("/board", add_slash), Route("/board/", page), Route("/board/{screen}", page), *assets]
