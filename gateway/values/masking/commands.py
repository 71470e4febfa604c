"""Finds the passwords in command lines, whether written as one text or as a list of arguments."""

import re
from collections.abc import Sequence
from typing import Any

from gateway.values.masking.forms import MASK

ARGUMENT = r"""(?:"(?:[^"\\\n]|\\.){0,512}+"|'[^'\n]{0,512}+'|\S)++"""

# A short flag means a password only to certain programs: to most others, `-p` is a port.
_PROGRAMS_BY_FLAG = {
    "-a": r"(?:redis|valkey|keydb)-(?:cli|benchmark)|http",
    "-p": r"mongo(?:sh|dump|restore|import|export)?|sshpass|cqlsh|rabbitmqadmin|cypher-shell|login",
    "-P": r"sqlcmd|bcp|mosquitto_[ps]ub|ipmitool|zip|unzip",
    "-w": r"ldap(?:search|add|modify|delete|whoami|passwd)",
    "-b": r"curl",
}
_MYSQL = r"(?:mysql|mariadb)(?:-?(?:admin|dump|check|import))?"  # these take the password joined to `-p`


def _program(names: str) -> str:
    return rf"(?<![\w.-])(?:{names})(?![\w.:/-])"


_REST_OF_COMMAND = r"(?:\\\r?\n|[^\n])*+"
_ANY_PROGRAM = re.compile(_program("|".join([*_PROGRAMS_BY_FLAG.values(), _MYSQL])))
_COMMANDS = {flag: re.compile(_program(names) + _REST_OF_COMMAND) for flag, names in _PROGRAMS_BY_FLAG.items()}
_FLAG_VALUES = {flag: re.compile(rf"(\s{flag}[ =]*+)(?!-){ARGUMENT}") for flag in _PROGRAMS_BY_FLAG}
_MYSQL_COMMAND = re.compile(_program(_MYSQL) + _REST_OF_COMMAND)
_MYSQL_VALUE = re.compile(rf"(\s-p){ARGUMENT}")

_USER_FLAG = r"(?:-[a-zA-Z]{0,6}[uU]|--(?:proxy-)?user)"
_USER_AND_PASSWORD = re.compile(
    rf"""((?<!\S){_USER_FLAG}[ =]*+(?![0-9]++:[0-9]++(?!\S))(["'])?+[^\s:"'=/]{{0,256}}+:)(?!//)"""
    rf"""(?(2)(?:(?!\2)[^\n])++|{ARGUMENT})"""
)
_LONE_USER_FLAG = re.compile(_USER_FLAG)
# Programs that take a password with no flag, after the arguments matched here.
_POSITIONAL = re.compile(
    r"(rabbitmqctl ++(?:add_user|change_password) ++\S{1,256}+ ++|mc ++alias ++set(?: ++\S{1,256}+){3} ++"
    rf"|htpasswd ++-[a-zA-Z]{{0,8}}b[a-zA-Z]{{0,8}}+ ++){ARGUMENT}(?: ++(?![|;&>]){ARGUMENT})*+"
)


def mask_command_text(text: str) -> str:
    """Mask `-u user:password`, and the passwords that well-known programs take after a short flag or none."""
    if "rabbitmqctl" in text or "alias" in text or "htpasswd" in text:
        text = _POSITIONAL.sub(rf"\1{MASK}", text)
    if "-" not in text:
        return text
    if ":" in text:
        text = _USER_AND_PASSWORD.sub(rf"\1{MASK}", text)
    for flag, command in _COMMANDS.items():
        if f" {flag}" in text:
            text = _mask_within(command, _FLAG_VALUES[flag], text)
    return _mask_within(_MYSQL_COMMAND, _MYSQL_VALUE, text) if " -p" in text else text


def _mask_within(command: re.Pattern[str], value: re.Pattern[str], text: str) -> str:
    return command.sub(lambda found: value.sub(rf"\1{MASK}", found[0]), text)


def mask_arguments(arguments: Sequence[Any], command: Any = None) -> dict[int, str]:
    """Return the masked form of each argument that holds such a password, by its position.

    `command` is a container's command, which names the program when `arguments` are its args.
    """
    words = [word for word in (*(command if type(command) is list else [command]), *arguments) if type(word) is str]
    programs = " ".join(word for word in words if _ANY_PROGRAM.fullmatch(word.rpartition("/")[2]))
    password_flags = {flag for flag, pattern in _COMMANDS.items() if pattern.search(programs)}
    joined_flags = (*password_flags, "-p") if _MYSQL_COMMAND.search(programs) else tuple(password_flags)

    masked = {}
    previous = ""
    for position, argument in enumerate(arguments):
        text = argument if type(argument) is str else ""
        if previous in password_flags and type(argument) in (str, int):
            masked[position] = MASK
        elif len(text) > 2 and text.startswith(joined_flags):
            masked[position] = text[:2] + MASK
        elif _LONE_USER_FLAG.fullmatch(previous) and ":" in text and not text.replace(":", "").isdigit():
            masked[position] = f"{text.partition(':')[0]}:{MASK}"
        previous = text
    return masked
