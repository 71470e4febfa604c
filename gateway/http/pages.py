"""Serves the pages that hatch_build.py bundles when the package is built, and their assets."""

from collections.abc import Iterable
from functools import cache
from html import escape
from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.responses import PlainTextResponse, Response
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

NOT_BUNDLED = "built without npm, so there is no board, and GraphiQL is Strawberry's page, which needs the internet"
NOT_FRAMED = "frame-ancestors 'none'"

_STATIC = Path(__file__).with_name("static")
_POLICY = ("default-src 'self'", "object-src 'none'", "base-uri 'none'", "form-action 'none'", NOT_FRAMED)


def is_bundled() -> bool:
    return (_STATIC / "board").exists()


def page_headers(directives: Iterable[str] = ()) -> dict[str, str]:
    """Return the headers of a page that loads only its own files, but for what `directives` allow."""
    return {
        "Content-Security-Policy": "; ".join((*_POLICY, *directives)),
        "Cache-Control": "no-cache",
        "X-Content-Type-Options": "nosniff",
        "Referrer-Policy": "same-origin",
    }


@cache
def page_html(page: str, authenticates: bool, oidc_settings: str | None = None) -> str:
    """Return a page whose root element says how to sign in. The policy allows no inline script that could say it."""
    html = (_STATIC / page / "index.html").read_text("utf-8")
    if not authenticates:
        return html
    oidc = f' data-oidc="{escape(oidc_settings)}"' if oidc_settings else ""
    return html.replace('data-authenticates="false"', f'data-authenticates="true"{oidc}')


class Assets(StaticFiles):
    """A page's files. They have its headers too, since a worker obeys its own script's policy."""

    def __init__(self, page: str, headers: dict[str, str]) -> None:
        super().__init__(directory=_STATIC / page)
        self._headers = headers

    async def get_response(self, path: str, scope: Scope) -> Response:
        try:
            response = await super().get_response(path, scope)
        except HTTPException as error:  # no layer above turns these into replies
            return PlainTextResponse(error.detail, error.status_code, error.headers)
        response.headers.update(self._headers)
        return response
