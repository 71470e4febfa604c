"""GraphiQL's page and its assets."""

from starlette.responses import HTMLResponse, Response
from starlette.routing import BaseRoute, Mount
from strawberry.http.ides import get_graphql_ide_html

from gateway.http.pages import NOT_FRAMED, Assets, is_bundled, page_headers, page_html

# The editor writes style elements, and embeds its icons and fonts.
_HEADERS = page_headers(["style-src 'self' 'unsafe-inline'", "img-src 'self' data:", "font-src 'self' data:"])


def page(authenticates: bool) -> Response:
    headers = _HEADERS | {"Vary": "Accept"}  # the same address answers queries
    if is_bundled():
        return HTMLResponse(page_html("graphiql", authenticates), headers=headers)
    return HTMLResponse(get_graphql_ide_html(), headers=headers | {"Content-Security-Policy": NOT_FRAMED})


def routes() -> list[BaseRoute]:
    return [Mount("/graphql/assets", Assets("graphiql", _HEADERS))] if is_bundled() else []
