"""GraphiQL's page and its assets, which hatch_build.py bundles when the package is built."""

from functools import cache
from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import BaseRoute, Mount
from starlette.staticfiles import StaticFiles
from starlette.types import Scope
from strawberry.http.ides import get_graphql_ide_html

NOT_BUNDLED = "built without npm, so GraphiQL is Strawberry's page, which needs the internet"

_STATIC = Path(__file__).with_name("static")
_NOT_FRAMED = "frame-ancestors 'none'"
_POLICY = (
    "default-src 'self'",
    "style-src 'self' 'unsafe-inline'",  # the editor writes style elements
    "img-src 'self' data:",
    "font-src 'self' data:",
    "object-src 'none'",
    "base-uri 'none'",
    "form-action 'none'",
    _NOT_FRAMED,
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),  # on assets too: a worker obeys its own script's policy
    "Cache-Control": "no-cache",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


class _Assets(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        try:
            response = await super().get_response(path, scope)
        except HTTPException as error:  # no layer above turns these into replies
            return PlainTextResponse(error.detail, error.status_code, error.headers)
        response.headers.update(_HEADERS)
        return response


def is_bundled() -> bool:
    return (_STATIC / "index.html").exists()


@cache
def _html(authenticates: bool) -> str:
    html = (_STATIC / "index.html").read_text("utf-8")
    return html.replace('data-authenticates="false"', 'data-authenticates="true"') if authenticates else html


def page(authenticates: bool) -> Response:
    headers = _HEADERS | {"Vary": "Accept"}  # the same address answers queries
    if is_bundled():
        return HTMLResponse(_html(authenticates), headers=headers)
    return HTMLResponse(get_graphql_ide_html(), headers=headers | {"Content-Security-Policy": _NOT_FRAMED})


def routes() -> list[BaseRoute]:
    return [Mount("/graphql/assets", _Assets(directory=_STATIC))] if is_bundled() else []
