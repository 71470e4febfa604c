"""One subject's rules for one action, and what can be proved of them for a whole project at once.

An object is `project/name` or `project/namespace/name`. A proof errs only towards "cannot tell".
"""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from gateway.access.policy_csv import Rule
from gateway.formats.deny_globs import deny_glob_expression
from gateway.formats.globs import Matcher, glob_expression, regex

_GLOB_HEAD = re.compile(r"[^*?\[{\\]*")
_REGEX_HEAD = re.compile(r"\^((?:[\w/-](?![*?{]))*)[^|]*")
_SEES_END = re.compile(r"\$|\\[zbBQ]")
_SEES_START = re.compile(r"\^|\\A")
_OPEN_END = re.compile(r"(?<!\\)\.\*\$\Z")


class Pattern(NamedTuple):
    expression: str  # for RE2
    matches: Matcher
    head: str  # whatever matches starts with this
    open_start: bool  # a match survives any text put before it
    open_end: bool  # and any text put after it

    def matches_all_with_prefix(self, prefix: str) -> bool:
        """Whether it matches every object that starts with `prefix`. Every object at all, if that is empty."""
        if not prefix:
            return self.open_start and self.open_end and self.matches("/")
        return self.open_end and self.matches(prefix)

    def may_match_prefix(self, prefix: str) -> bool:
        return self.head.startswith(prefix) or prefix.startswith(self.head)


@lru_cache(maxsize=16384)
def _pattern(text: str, is_regex: bool, denies: bool) -> Pattern | None:
    """None for a malformed one."""
    try:
        expression = text if is_regex else glob_expression(text)
        matches = regex(expression)
    except ValueError:
        return None
    if is_regex:
        head = _REGEX_HEAD.fullmatch(text)
        open_start = not _SEES_START.search(text[1:] if text.startswith("^.*") else text)
        open_end = not _SEES_END.search(_OPEN_END.sub("", text))
        return Pattern(expression, matches, head[1] if head else "", open_start, open_end)
    head = _GLOB_HEAD.match(text)
    # The expression tells a final star from one that is escaped, or inside braces left open.
    open_end = expression.endswith(".*)$")
    if denies:
        expression = deny_glob_expression(text)
        matches = regex(expression)
    return Pattern(expression, matches, head[0] if head else "", text.startswith("*"), open_end)


def _any_of(patterns: Sequence[Pattern]) -> Matcher:
    """One search, however many patterns."""
    if not patterns:
        return lambda text: False
    expression = "|".join(sorted(f"(?:{pattern.expression})" for pattern in patterns))
    try:
        if "\\Q" not in expression:  # a quotation left open would run on into the next pattern
            return regex(expression)
    except ValueError:
        pass  # too big for one program
    return lambda text: any(pattern.matches(text) for pattern in patterns)


class Grant(NamedTuple):
    """An object passes if some allow matches it, and no deny does."""

    allowed: frozenset[Pattern]
    denied: frozenset[Pattern]

    def allows(self, name: str) -> bool:
        is_allowed = any(allow.matches(name) for allow in self.allowed)
        return is_allowed and not any(deny.matches(name) for deny in self.denied)

    def matches_all_with_prefix(self, prefix: str) -> bool:
        return not any(deny.may_match_prefix(prefix) for deny in self.denied) and any(
            allow.matches_all_with_prefix(prefix) for allow in self.allowed
        )

    def within(self, prefix: str) -> Matcher | None:
        """The test for objects that start with `prefix`. None if none of them can pass."""
        allowed = [allow for allow in self.allowed if allow.may_match_prefix(prefix)]
        denied = [deny for deny in self.denied if deny.may_match_prefix(prefix)]
        if not allowed or any(deny.matches_all_with_prefix(prefix) for deny in denied):
            return None
        is_allowed, is_denied = _any_of(allowed), _any_of(denied)
        if any(allow.matches_all_with_prefix(prefix) for allow in allowed):
            return lambda text: not is_denied(text)
        return lambda text: is_allowed(text) and not is_denied(text)


def merged(grants: Iterable[Grant], prefix: str) -> list[Grant]:
    """For objects that start with `prefix`: those with the same denies as one, so many groups cost one search."""
    by_denies: dict[frozenset[Pattern], set[Pattern]] = {}
    for allowed, denied in grants:
        by_denies.setdefault(frozenset(deny for deny in denied if deny.may_match_prefix(prefix)), set()).update(allowed)
    return [Grant(frozenset(allowed), denied) for denied, allowed in by_denies.items()]


def grant(rules: Iterable[Rule], resource: str, action: str, *, is_regex: bool) -> Grant:
    effects: dict[str, set[Pattern]] = {"allow": set(), "deny": set()}
    for rule in rules:
        for text, asked in ((rule.resource, resource), (rule.action, action), (rule.object, None)):
            pattern = _pattern(text, is_regex, rule.effect == "deny")
            if pattern is None and is_regex:
                # Reaching a bad expression aborts casbin's whole decision. The built-in roles' `*/*` is one.
                return Grant(frozenset(), frozenset())
            if pattern is None or (asked is not None and not pattern.matches(asked)):
                break
            if asked is None and rule.effect in effects:
                effects[rule.effect].add(pattern)
    return Grant(frozenset(effects["allow"]), frozenset(effects["deny"]))
