"""The ways in which a terminal command fails, each with its exit code. Click gives bad usage the code 2."""

import click

from gateway.cli.terminal.output import printable


class CommandError(click.ClickException):
    """An error whose message may quote a cluster or a server. The exit code is 1."""

    def format_message(self) -> str:
        return printable(self.message)


class Unavailable(CommandError):
    """The gateway gave no answer, but may if it is asked again."""


class Unreachable(Unavailable):
    """The connection to the gateway failed."""


class AppFailed(CommandError):
    exit_code = 3


class TimedOut(CommandError):
    exit_code = 4


class NoSuchApp(CommandError):
    exit_code = 5
