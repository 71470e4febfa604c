"""One subject's rules for one action, and what can be proved of them for a whole project at once.

An app's name in the policy is `project/name` or `project/namespace/name`. Where the rules cannot be shown to treat
all names with a project's prefix alike, each name is matched on its own.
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
_END_ANCHOR = re.compile(r"\$|\\[zbBQ]")
_START_ANCHOR = re.compile(r"\^|\\A")
_OPEN_END = re.compile(r"(?<!\\)\.\*\$\Z")


class Pattern(NamedTuple):
    """A compiled pattern of a rule, with the properties that let a whole prefix be decided at once."""

    expression: str  # for RE2
    matches: Matcher
    head: str  # literal text with which every match starts
    open_start: bool  # a matching name still matches with any text put before it
    open_end: bool  # a matching name still matches with any text put after it

    def matches_all_with_prefix(self, prefix: str) -> bool:
        """Say whether it matches every name that starts with `prefix`, which may be empty."""
        if not prefix:
            return self.open_start and self.open_end and self.matches("/")
        return self.open_end and self.matches(prefix)

    def may_match_prefix(self, prefix: str) -> bool:
        return self.head.startswith(prefix) or prefix.startswith(self.head)


@lru_cache(maxsize=16384)
def _pattern(text: str, is_regex: bool, denies: bool) -> Pattern | None:
    """Compile a rule's pattern, or return None if it is malformed."""
    try:
        expression = text if is_regex else glob_expression(text)
        matches = regex(expression)
    except ValueError:
        return None
    if is_regex:
        head = _REGEX_HEAD.fullmatch(text)
        open_start = not _START_ANCHOR.search(text[1:] if text.startswith("^.*") else text)
        open_end = not _END_ANCHOR.search(_OPEN_END.sub("", text))
        return Pattern(expression, matches, head[1] if head else "", open_start, open_end)
    head = _GLOB_HEAD.match(text)
    # The expression is tested, not the text, whose last star may be escaped or inside braces that were left open.
    open_end = expression.endswith(".*)$")
    if denies:
        expression = deny_glob_expression(text)
        matches = regex(expression)
    return Pattern(expression, matches, head[0] if head else "", text.startswith("*"), open_end)


def _any_of(patterns: Sequence[Pattern]) -> Matcher:
    """Combine the patterns into one matcher, which is a single RE2 search where possible."""
    if not patterns:
        return lambda text: False
    expression = "|".join(sorted(f"(?:{pattern.expression})" for pattern in patterns))
    try:
        if "\\Q" not in expression:  # a \Q with no \E would also quote the next pattern
            return regex(expression)
    except ValueError:
        pass  # the combined expression is too large for RE2
    return lambda text: any(pattern.matches(text) for pattern in patterns)


class Grant(NamedTuple):
    """Holds one subject's patterns for one action. A name passes if some allow matches it, and no deny does."""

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
        """Return the matcher for names that start with `prefix`, or None if none of them can pass."""
        allowed = [allow for allow in self.allowed if allow.may_match_prefix(prefix)]
        denied = [deny for deny in self.denied if deny.may_match_prefix(prefix)]
        if not allowed or any(deny.matches_all_with_prefix(prefix) for deny in denied):
            return None
        is_allowed, is_denied = _any_of(allowed), _any_of(denied)
        if any(allow.matches_all_with_prefix(prefix) for allow in allowed):
            return lambda text: not is_denied(text)
        return lambda text: is_allowed(text) and not is_denied(text)


def merged(grants: Iterable[Grant], prefix: str) -> list[Grant]:
    """Merge the grants that have the same denies under `prefix`, so that many groups cost one search."""
    by_denies: dict[frozenset[Pattern], set[Pattern]] = {}
    for allowed, denied in grants:
        by_denies.setdefault(frozenset(deny for deny in denied if deny.may_match_prefix(prefix)), set()).update(allowed)
    return [Grant(frozenset(allowed), denied) for denied, allowed in by_denies.items()]


def grant(rules: Iterable[Rule], resource: str, action: str, *, is_regex: bool) -> Grant:
    """Collect the object patterns of the rules that apply to this resource and action."""
    effects: dict[str, set[Pattern]] = {"allow": set(), "deny": set()}
    for rule in rules:
        for text, asked in ((rule.resource, resource), (rule.action, action), (rule.object, None)):
            pattern = _pattern(text, is_regex, rule.effect == "deny")
            if pattern is None and is_regex:
                # casbin denies the request on reaching a bad expression, such as the built-in roles' `*/*`.
                return Grant(frozenset(), frozenset())
            if pattern is None or (asked is not None and not pattern.matches(asked)):
                break
            if asked is None and rule.effect in effects:
                effects[rule.effect].add(pattern)
    return Grant(frozenset(effects["allow"]), frozenset(effects["deny"]))
