"""Writes to the terminal. All text becomes a `Text` first, which makes its control characters visible and harmless."""

import re
import sys
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from os import environ

import click

from gateway.cli.terminal.progress import printing
from gateway.cli.terminal.standard_output import takes_escapes

# Control characters, line separators, the marks that reorder text, and the surrogates of undecodable arguments.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_ONE_COLUMN_EACH = re.compile("[ -~→…·▁-█]*")  # with the commands' own symbols, which must not cost the import of rich
_GAP = "   "
_STATUS_COLORS = {
    **dict.fromkeys(("Healthy", "Synced", "Succeeded", "GOOD"), "green"),
    **dict.fromkeys(("Progressing", "OutOfSync", "Missing", "Unknown", "Running", "Terminating"), "yellow"),
    **dict.fromkeys(("Degraded", "Failed", "Error", "DEGRADED", "STALLED", "UNDONE"), "red"),
    "Suspended": "cyan",
}

NONE = "<none>"
UNKNOWN = "<unknown>"


def printable(text: str) -> str:
    """Write control characters as escapes such as `\\x1b`, so that text cannot steer the terminal or forge a line."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


class Text:
    """Part of one line, with and without its colours."""

    def __init__(self, text: str = "", color: str | None = None, *, bold: bool = False, dim: bool = False) -> None:
        self.plain = self.styled = printable(text)
        if text and (color or bold or dim):
            self.styled = click.style(self.plain, fg=color, bold=bold or None, dim=dim or None)

    @cached_property
    def width(self) -> int:
        """The columns that it takes on a screen, where some characters take two and some none."""
        if _ONE_COLUMN_EACH.fullmatch(self.plain):
            return len(self.plain)
        from rich.cells import cell_len

        return cell_len(self.plain)


Cell = Text | str


def join(parts: Iterable[Cell | None], separator: str = " ") -> Text:
    """Join the parts that are not empty."""
    texts = [_as_text(part) for part in parts if part]
    texts = [text for text in texts if text.plain]
    joined = Text()
    joined.plain = separator.join(text.plain for text in texts)
    joined.styled = separator.join(text.styled for text in texts)
    return joined


def _as_text(cell: Cell) -> Text:
    return cell if isinstance(cell, Text) else Text(cell)


def indented(lines: Iterable[Cell], spaces: int = 2) -> list[Text]:
    return [join([" " * spaces, line], "") for line in lines]


@cache
def status(value: str | None) -> Text:
    """Colour a health, a sync status, a phase or an outcome."""
    return Text(value or UNKNOWN, _STATUS_COLORS.get(value or ""))


def align(rows: Sequence[Sequence[Cell]]) -> list[Text]:
    """Pad rows of equal length into columns. As in kubectl, nothing is cut or wrapped, so a row stays one line."""
    as_text = cache(_as_text)  # Most cells of a long table are repeated.
    texts = [list(map(as_text, row)) for row in rows]
    widths = [max(text.width for text in column) for column in zip(*texts, strict=True)]
    lines = []
    for row in texts:
        while len(row) > 1 and not row[-1].plain:
            row.pop()
        gaps = [" " * (width - text.width) + _GAP for text, width in zip(row[:-1], widths, strict=False)]
        line = Text()
        line.plain = "".join([text.plain + gap for text, gap in zip(row, gaps, strict=False)]) + row[-1].plain
        line.styled = "".join([text.styled + gap for text, gap in zip(row, gaps, strict=False)]) + row[-1].styled
        lines.append(line)
    return lines


def table(headings: Sequence[str], rows: Iterable[Sequence[Cell]]) -> list[Text]:
    return align([[Text(heading, bold=True) for heading in headings], *rows])


def print_lines(lines: Iterable[Cell], *, err: bool = False) -> None:
    """Print lines, in colour only on a terminal and without NO_COLOR."""
    stream = sys.stderr if err else sys.stdout
    in_color = takes_escapes(stream) and not environ.get("NO_COLOR")
    text = "".join(f"{line.styled if in_color else line.plain}\n" for line in map(_as_text, lines))
    with printing():
        click.echo(text.encode(stream.encoding, "backslashreplace"), nl=False, err=err)


def note(message: str) -> None:
    print_lines([message], err=True)


def warn(message: str) -> None:
    print_lines([join([Text("Warning:", "yellow"), message])], err=True)


def print_reply(reply: object, *, indent: bool = False) -> None:
    """Print a reply as JSON, which is indented on a terminal, and otherwise one line unless `indent` is set."""
    import msgspec

    encoded = msgspec.json.encode(reply)
    if indent or sys.stdout.isatty():
        encoded = msgspec.json.format(encoded)
    # JSON escapes only the first 32 control characters, and a terminal obeys more than those.
    escaped = _UNSAFE.sub(lambda found: "\n" if found[0] == "\n" else f"\\u{ord(found[0]):04x}", encoded.decode())
    with printing():
        click.echo(escaped.encode())
