"""A command that takes settings as flags, and imports them only when its command line may hold one."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

_OWN_FLAGS_ONLY = "gateway.own_flags_only"  # a key of the context's `meta`


class SettingsCommand(click.Command):
    """Its callback takes `config`, and the settings as further keywords. Those are absent if none was given."""

    def __init__(self, *arguments: Any, help_lists_settings: bool = True, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._help_lists_settings = help_lists_settings
        described = "A YAML file of settings, named as the flags are."
        config = click.Option(["--config"], type=Path, envvar="GATEWAY_CONFIG", metavar="FILE", help=described)
        self.params.append(config)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        own = {name for parameter in self.params for name in parameter.opts}
        if not self._help_lists_settings:
            own.add("--help")
        given = {word.partition("=")[0] for word in args if word.startswith("--")}
        ctx.meta[_OWN_FLAGS_ONLY] = given <= own
        return super().parse_args(ctx, args)

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        declared = super().get_params(ctx)
        if ctx.meta.get(_OWN_FLAGS_ONLY):
            return declared
        from gateway.cli.settings_flags import settings_flags

        help_option = declared[len(self.params) :]
        return [*self.params, *settings_flags(self.name or ""), *help_option]

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list["CompletionItem"]:
        ctx.meta[_OWN_FLAGS_ONLY] = not incomplete.startswith("-")
        return super().shell_complete(ctx, incomplete)
