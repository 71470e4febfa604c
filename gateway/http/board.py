"""The board's page and its assets. The page itself chooses the screen, by the address."""

from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route

from gateway.http.pages import NOT_BUNDLED, Assets, is_bundled, page_headers, page_html


def routes(authenticates: bool) -> list[BaseRoute]:
    async def add_slash(request: Request) -> Response:
        query = request.url.query
        return RedirectResponse(f"board/?{query}" if query else "board/")  # relative, for a path prefix

    async def page(request: Request) -> Response:
        if not is_bundled():
            return PlainTextResponse(f"This gateway was {NOT_BUNDLED}.\n", 404)
        return HTMLResponse(page_html("board", authenticates), headers=page_headers())

    assets = [Mount("/board/assets", Assets("board", page_headers()))] if is_bundled() else []
    return [Route("/board", add_slash), Route("/board/", page), Route("/board/{screen}", page), *assets]
