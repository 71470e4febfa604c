"""An app's annotations and links, as they may be shown.

To give a link a title, write the value of its `link.argocd.argoproj.io/*` annotation as `title|url`. The deep links in
`argocd-cm` are not evaluated. An app's `argocd.argoproj.io/managed-by-url` annotation replaces `url` in `argocd-cm` as
the base of its own page.
"""

import re
from typing import NamedTuple
from urllib.parse import quote

from gateway.errors import SourceUnavailable
from gateway.formats.urls import without_credentials
from gateway.model.application import App
from gateway.model.installation import ARGOCD_GROUPS, Installation, key_prefix
from gateway.model.notes import argocd_annotation, unpack_notes
from gateway.values.masking import MASK, Masker

_LINK_PREFIXES = {f"link.{key_prefix(group)}" for group in ARGOCD_GROUPS}
# Browsers read a backslash as a slash and skip control characters, so the host could be other than it seems.
_WEB_URL = re.compile(r"https?://[^\s\x00-\x1f\x7f/?#@\\]+(?:[/?#][^\x00-\x1f\x7f]*)?", re.IGNORECASE)


class Link(NamedTuple):
    title: str | None
    url: str


def masked_annotations(app: App, masker: Masker) -> dict[str, str]:
    masked: dict[str, str] = masker.mask({key: without_credentials(text) for key, text in app.annotations.items()})
    return masked


def page_url(app: App, installation: Installation) -> str | None:
    """Return the app's page in the Argo CD that its managed-by-url annotation names, or else in its plane's."""
    base = _web_url(argocd_annotation(app.annotations, "managed-by-url") or "")
    if base is None:
        if installation.settings_error:
            raise SourceUnavailable(f"plane {app.plane}: reading Argo CD's url: {installation.settings_error}")
        base = _web_url(installation.settings.get("url", ""))
    if base is None:
        return None
    root = re.split(r"[?#]", base)[0].rstrip("/")
    return f"{root}/applications/{quote(app.namespace, safe='')}/{quote(app.name, safe='')}"


def links_of(app: App, masker: Masker) -> list[Link]:
    """List each URL once: those of link annotations, then of `spec.info`, then Argo CD's external URLs."""
    notes = unpack_notes(app.packed_notes)
    written: list[Link] = []
    for key, text in notes.annotations.items():
        prefix, _, name = key.partition("/")
        if prefix in _LINK_PREFIXES:
            written.append(_split_title(text, name))
    written += [Link(name or None, value) for name, value in notes.info]
    written += [_split_title(text, None) for text in notes.external_urls]

    links: dict[str, Link] = {}
    for link in written:
        url = _web_url(link.url)
        if url and url not in links:
            title = link.title and masker.mask(without_credentials(link.title))
            links[url] = Link(title, _masked_url(url, link.title or "url", masker))
    return list(links.values())


def _masked_url(url: str, title: str, masker: Masker) -> str:
    """Mask a URL as the value of its title. One that counts as a credential keeps only its scheme and host."""
    masked: str = masker.mask({title: url})[title]
    if _WEB_URL.fullmatch(masked):
        return masked
    scheme, _, rest = url.partition("://")
    return f"{scheme}://{re.split('[/?#]', rest)[0]}/{MASK}"


def _split_title(text: str, default_title: str | None) -> Link:
    """Read `title|url`, or a bare URL, which may have a `|` of its own."""
    title, separator, url = text.partition("|")
    if separator and "://" not in title:
        return Link(title.strip() or default_title, url)
    return Link(default_title, text)


def _web_url(text: str) -> str | None:
    url = without_credentials(text.strip())
    return url if _WEB_URL.fullmatch(url) else None
