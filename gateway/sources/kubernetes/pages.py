"""Splits a list reply into items as it arrives. The server's cache ignores `limit`, so a page may hold every app."""

import re

import msgspec

from gateway.model.metadata import WireStruct
from gateway.sources.kubernetes.objects import decode_envelope

_SPLIT_BYTES = 2**20
# Captures how the first item begins. Where that text recurs, another item probably begins, which decoding verifies.
_OPENING = re.compile(rb'"items":\s*\[\s*(\{[^{}\[\]]{0,200}?"metadata")')


class PageMetadata(WireStruct):
    resource_version: str
    continue_: str = msgspec.field(default="", name="continue")


class _Items(WireStruct):
    items: list[msgspec.Raw] | None


class ListResponse(_Items):
    metadata: PageMetadata


_ITEMS, _PAGE = msgspec.json.Decoder(_Items), msgspec.json.Decoder(ListResponse)


class PageSplitter:
    def __init__(self, split_bytes: int = _SPLIT_BYTES) -> None:
        self._text = bytearray()  # always the start of a list: its opening, then the items not yet given out
        self._split_bytes = self._split_at = split_bytes

    def feed(self, chunk: bytes) -> list[msgspec.Raw]:
        """Add a chunk, and return the items that are now known to be complete."""
        self._text += chunk
        if len(self._text) < self._split_at:
            return []
        items = self._split()
        self._split_at = len(self._text) + (self._split_bytes if items else len(self._text))
        return items

    def end(self) -> ListResponse:
        """Return the list with its remaining items. Raises msgspec.DecodeError if the reply was not a list."""
        return decode_envelope(_PAGE, self._text)

    def _split(self) -> list[msgspec.Raw]:
        text = self._text
        opening = _OPENING.match(text, text.find(b'"items"'))
        if opening is None or (cut := text.rfind(opening[1], opening.end())) < 0:
            return []
        try:
            # Closing the list here gives valid JSON only if the cut lies between two of its own items.
            items = decode_envelope(_ITEMS, text[:cut].rstrip().removesuffix(b",") + b"]}").items
        except msgspec.DecodeError:
            return []
        if items:
            del text[opening.start(1) : cut]
        return items or []
