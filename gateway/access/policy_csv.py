"""Argo CD's policy text: its rules, and its links from members to roles."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

MAX_LINKS = 10  # the longest chain of roles that casbin follows

# These follow Go's white space and its strict CSV, because Python's reader accepts lines that Argo CD refuses.
_SPACE = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
_FIELD = re.compile(f'[{_SPACE}]*+(?:"((?:[^"]|"")*+)"|([^",]*+))(,|\\Z)')
_UNUSED_SECTIONS = ("r", "e", "m")  # sections of casbin's model, whose lines load but have no effect


class Rule(NamedTuple):
    resource: str
    action: str
    object: str
    effect: str


@dataclass
class PolicyRules:
    rules: dict[str, list[Rule]] = field(default_factory=dict)  # by subject
    roles: dict[str, list[str]] = field(default_factory=dict)  # by member

    def read(self, text: str) -> None:
        """Add the lines of `text`. Raises ValueError, which names a bad line by number and never quotes it."""
        for number, padded in enumerate(text.split("\n"), 1):
            line = padded.strip(_SPACE)
            if not line or line.startswith("#"):
                continue
            match _fields(line):
                case ["p", subject, resource, action, target, effect]:
                    self.rules.setdefault(subject, []).append(Rule(resource, action, target, effect))
                case ["g", member, role]:
                    self.roles.setdefault(member, []).append(role)
                case [section, *_] if section in _UNUSED_SECTIONS:
                    pass
                case fields:
                    raise ValueError(f"line {number} {_describe_bad_line(line, fields)}")

    def names(self) -> set[str]:
        """Return the subjects and members of its lines. The rules say nothing about any other name."""
        return self.rules.keys() | self.roles.keys()


def _fields(line: str) -> list[str] | None:
    fields: list[str] = []
    position = 0
    while found := _FIELD.match(line, position):
        quoted, plain, comma = found.groups()
        fields.append(plain if quoted is None else quoted.replace('""', '"'))
        if not comma:
            return fields
        position = found.end()
    return None


def _describe_bad_line(line: str, fields: list[str] | None) -> str:
    if line.startswith("\ufeff"):
        return "starts with a byte order mark, which Argo CD refuses too"
    if fields is None:
        return "has a misplaced quotation mark"
    if expected := {"p": 6, "g": 3}.get(fields[0]):
        return f"has {len(fields)} fields, where a {fields[0]} line needs {expected}"
    return "starts with neither p nor g"


def identities(subject: str, rule_sets: Sequence[PolicyRules]) -> set[str]:
    """Return the subject, and every role that it holds directly or through other roles."""
    reached = newest = {subject}
    for _ in range(MAX_LINKS):
        newest = {role for member in newest for each in rule_sets for role in each.roles.get(member, ())} - reached
        if not newest:
            break
        reached = reached | newest
    return reached


def rules_of(subject: str, rule_sets: Sequence[PolicyRules]) -> Iterable[Rule]:
    return (rule for name in identities(subject, rule_sets) for each in rule_sets for rule in each.rules.get(name, ()))


def built_in() -> PolicyRules:
    """Return Argo CD's built-in roles, as far as they concern applications, their sets and repositories."""
    changes = ("create", "update", "delete")
    app_actions = (*changes, "update/*", "delete/*", "sync", "rollback", "override", "action/*")

    def allowed(resource: str, *actions: str) -> list[Rule]:
        objects = "*" if resource == "repositories" else "*/*"
        return [Rule(resource, action, objects, "allow") for action in actions]

    reading = allowed("applications", "get") + allowed("applicationsets", "get") + allowed("repositories", "get")
    writing = allowed("applications", *app_actions)
    writing += allowed("applicationsets", "get", *changes) + allowed("repositories", *changes)
    return PolicyRules(
        rules={"role:readonly": reading, "role:admin": writing},
        roles={"role:admin": ["role:readonly"], "admin": ["role:admin"]},
    )
