"""Writes CSV in which text stays text when a spreadsheet opens it."""

import csv
import io
from collections.abc import Iterable, Sequence

from gateway.cli.terminal.output import printable

Value = str | float | None


def as_text(text: str) -> str:
    """Put an apostrophe before a user's text, unless it starts with a letter.

    A spreadsheet would run `=1+1`, `-A1` or `@A1` as a formula, and turn `1.10` into a number. Quotes do not help.
    """
    return text if not text or text[0].isalpha() else f"'{text}"


def csv_lines(rows: Iterable[Sequence[Value]]) -> list[str]:
    """Return one line for each row. All text is quoted, so that no other separator, such as `;`, can start a cell."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    for row in rows:
        writer.writerow([printable(value) if isinstance(value, str) else value for value in row])
    return buffer.getvalue().split("\n")[:-1]
