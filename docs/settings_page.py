"""Writes docs/settings.md from the settings' own descriptions and defaults. `make settings` runs it."""

from pathlib import Path
from typing import get_args, get_origin

from pydantic.fields import FieldInfo

from gateway.graph.limits import OperationLimits
from gateway.http.options import HttpOptions
from gateway.settings import ServerSettings, SourceSettings, flag

PAGE = Path(__file__).with_name("settings.md")
_INTRODUCTION = """\
# Settings

<!-- `make settings` writes this page. Edit gateway/settings.py or docs/settings_page.py. -->

Give a setting as a flag (`--port 9000`), a variable (`GATEWAY_PORT=9000`), or a key (`port: 9000`) in the YAML file
of `--config` or `GATEWAY_CONFIG`. A flag beats a variable, which beats the file. An empty one counts as unset.

… marks a list, which replaces its default. Repeat the flag, or write `a,b` or a JSON list in the variable. Regular
expressions and a glob's `{a,b}` are not split. Relative paths start at the working directory.
"""


def _default(name: str, field: FieldInfo) -> str:
    match field.default:
        case _ if name.endswith("_pattern"):
            return "built in"
        case port if name == "port":
            return str(port)
        case None:
            return ""
        case bool(is_on):
            return "on" if is_on else "off"
        case int(number) | float(number):
            return f"{number:,.12g}"
        case tuple(entries):
            return ", ".join(f"`{entry}`" for entry in entries)
        case text:
            return f"`{text}`"


def _row(name: str, field: FieldInfo) -> str:
    is_list = get_origin(field.annotation) is tuple
    default = _default(name, field)
    choices = [f"`{choice}`" for choice in get_args(field.annotation) if isinstance(choice, str)]
    meaning = f"{field.description} One of {', '.join(choices)}." if choices else field.description
    return f"| `{flag(name)}`{'…' if is_list else ''} | {default} | {meaning} |\n"


def _section(title: str, fields: dict[str, FieldInfo]) -> str:
    rows = "".join(_row(name, field) for name, field in fields.items())
    return f"\n## {title}\n\n| Setting | Default | Meaning |\n|---|---|---|\n{rows}"


def page_text() -> str:
    """Return the page as it should be."""
    serving = ServerSettings.model_fields | HttpOptions.model_fields | OperationLimits.model_fields
    limits = {name: field for name, field in serving.items() if name.startswith("max_")}
    server = {name: field for name, field in serving.items() if name not in limits}
    sections = {"Sources": SourceSettings.model_fields, "Server": server, "Limits": limits}
    return _INTRODUCTION + "".join(_section(title, fields) for title, fields in sections.items())


if __name__ == "__main__":
    PAGE.write_text(page_text())
