"""Writes text from a repository or a cluster into Markdown, so that it stays in its place and notifies nobody.

Each result but that of `code_block` is one line, for use after other text or a list's marker. None is for a table.
"""

import re
from urllib.parse import quote

from gateway.cli.terminal.output import printable

_ZERO_WIDTH_SPACE = "&#8203;"
# Hosts find mentions, references, emoji and addresses after escapes are resolved, so these are split instead.
_REFERENCE_START = re.compile(r"[@#!~%&$:](?=\S)|(?<=www)\.|(?<=gh)-", re.IGNORECASE)
_MARKUP = re.compile(r"[\\`*_\[\]<>|~#!&$@:{}]|^[-+=/]|(?<=\d)[.)](?= |$)")
_BACKTICKS = re.compile("`+")


def text(value: str) -> str:
    """Escape prose, such as a commit's subject."""
    line = printable(value).strip()
    written = list(line)
    for found in _MARKUP.finditer(line):
        written[found.start()] = f"\\{found[0]}"
    for found in _REFERENCE_START.finditer(line):
        written[found.start()] += _ZERO_WIDTH_SPACE
    return "".join(written)


def code(value: str) -> str:
    """Write a code span, in which hosts resolve nothing."""
    line = printable(value)
    if not line.strip():
        line = f'"{line}"'
    fence = "`" * (_longest_backticks(line) + 1)
    padding = " " if line[0] in "` " or line[-1] in "` " else ""
    return f"{fence}{padding}{line}{padding}{fence}"


def code_block(value: str, language: str = "") -> list[str]:
    """Write a fenced block that its content cannot close. Put its lines at the left margin."""
    fence = "`" * max(3, _longest_backticks(value) + 1)
    return [f"{fence}{language}", *map(printable, value.removesuffix("\n").split("\n")), fence]


def link(label: str, url: str | None) -> str:
    """Link a label that is Markdown already. Anything but a web address leaves it unlinked."""
    if not url or not url.startswith(("https://", "http://")):
        return label
    return f"[{label}]({quote(url, safe=':/%#?=', errors='replace')})"


def _longest_backticks(value: str) -> int:
    return max(map(len, _BACKTICKS.findall(value)), default=0)
