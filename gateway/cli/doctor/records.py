"""One line of the `doctor` command's report."""

from typing import Literal, NamedTuple

Level = Literal["ok", "warning", "problem"]


class Check(NamedTuple):
    level: Level
    subject: str
    detail: str
    remedy: str = ""
