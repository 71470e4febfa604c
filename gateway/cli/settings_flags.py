"""Builds a flag for each setting. This imports much of the server, so a command does it only when it needs them."""

from functools import cache
from typing import Literal, get_args, get_origin

import click
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from gateway.cli.startup import ClientLimits
from gateway.graph.limits import OperationLimits
from gateway.http.options import HttpOptions
from gateway.settings import ServerSettings, SourceSettings, flag

_GROUPS: dict[str, tuple[type[BaseModel], ...]] = {
    "serve": (SourceSettings, ServerSettings, HttpOptions, OperationLimits),
    "doctor": (SourceSettings, ServerSettings),
    "query": (SourceSettings, ClientLimits),
}
# A terminal command completes only these, so that its own few flags are not lost among the settings.
_COMMON = ("kubeconfig", "context", "files", "demo")


def _option(name: str, field: FieldInfo, *, hidden: bool) -> click.Option:
    """Build the flag for one field of Settings."""
    kind, help_text = field.annotation, field.description or ""
    if kind is bool:
        names = f"{flag(name)}/--no-{flag(name)[2:]}" if name != "no_auth" else flag(name)
        return click.Option([names, name], is_flag=True, default=None, help=help_text, hidden=hidden)
    if get_origin(kind) is tuple:
        return click.Option([flag(name), name], multiple=True, help=f"{help_text} Repeatable.", hidden=hidden)
    metavar = "|".join(get_args(kind)) if get_origin(kind) is Literal else "N" if kind in (int, float) else "TEXT"
    default = "" if field.default is None else f"  [default: {field.default}]"
    return click.Option([flag(name), name], metavar=metavar, help=help_text + default, hidden=hidden)


@cache
def settings_flags(command: str) -> list[click.Option]:
    """Return the flags of a command's settings. A terminal command takes those of `query`."""
    is_terminal = command not in _GROUPS
    groups = _GROUPS["query" if is_terminal else command]
    return [
        _option(name, field, hidden=is_terminal and name not in _COMMON)
        for group in groups
        for name, field in group.model_fields.items()
    ]
