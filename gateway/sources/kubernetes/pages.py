"""A list reply, taken apart as it arrives. The server's cache ignores `limit`, so one page may be the whole fleet."""

import re

import msgspec

from gateway.model.metadata import WireStruct
from gateway.sources.kubernetes.objects import decode_envelope

_SPLIT_BYTES = 2**20
# The list's opening, and how its items begin: a guess at where to cut, which decoding then proves or refutes.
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
        self._split_bytes = self._due = split_bytes

    def feed(self, chunk: bytes) -> list[msgspec.Raw]:
        """Items that are now known to be whole."""
        self._text += chunk
        if len(self._text) < self._due:
            return []
        items = self._split()
        self._due = len(self._text) + (self._split_bytes if items else len(self._text))
        return items

    def end(self) -> ListResponse:
        """With the remaining items. Raises msgspec.DecodeError if the reply was no list."""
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
