"""GraphiQL's page."""

from starlette.responses import HTMLResponse, Response
from starlette.routing import BaseRoute
from strawberry.http.ides import get_graphql_ide_html


def page(authenticates: bool) -> Response:
    return HTMLResponse(get_graphql_ide_html())


def routes() -> list[BaseRoute]:
    return []


NOT_BUNDLED = "built without npm, so GraphiQL is Strawberry's page, which needs the internet"


def is_bundled() -> bool:
    return False
