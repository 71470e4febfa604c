"""Applies a chart's .helmignore as Helm does."""

import posixpath
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from gateway.errors import InvalidSourceData
from gateway.formats.globs import Matcher, path_glob

_MAX_KEPT_RULE_LENGTH = 100
_MAX_KEPT_FILE_BYTES = 1_000
_MAX_KEPT_PATH_LENGTH = 200


class _Rule(NamedTuple):
    matches: Matcher
    whole_path: bool  # as opposed to its last name only
    folders_only: bool
    negated: bool


class HelmIgnore(NamedTuple):
    rules: tuple[_Rule, ...] = ()
    short_content: bytes | None = None  # the file, if it is small enough for its verdicts to be kept

    @classmethod
    def parse(cls, content: bytes, name: str) -> "HelmIgnore":
        """Read the rules of a file. `name` is used in error messages."""
        lines = (line.strip() for line in content.decode("utf-8-sig", "replace").split("\n"))
        try:
            rules = tuple(_rule(line) for line in lines if line and not line.startswith("#"))
        except ValueError as error:
            raise InvalidSourceData(f"{name}: {error}") from None
        return cls(rules, content if len(content) <= _MAX_KEPT_FILE_BYTES else None)

    def ignores(self, path: str) -> bool:
        """Tell whether Helm leaves out a file, given by its path from the chart's folder."""
        if self.rules and self.short_content and len(path) <= _MAX_KEPT_PATH_LENGTH:
            return _kept_verdict(self.short_content, path)
        return self.apply_rules(path)

    def apply_rules(self, path: str) -> bool:
        parts = path.split("/")
        for depth, last in enumerate(parts, 1):
            for rule in self.rules:
                applies = depth < len(parts) or not rule.folders_only
                hit = applies and rule.matches("/".join(parts[:depth]) if rule.whole_path else last)
                if hit != rule.negated:  # to Helm, `!x` means "ignore all but x"
                    return True
        return False

    def kept_under(self, folder: str) -> Callable[[str], bool] | None:
        """Return the test for a path from one of the chart's folders, or None if nothing is ignored."""
        if not self.rules:
            return None
        return lambda path: not self.ignores(posixpath.join(folder, path))


@lru_cache(2048)
def _kept_verdict(content: bytes, path: str) -> bool:
    """Judge a path once, since a chart is listed again at each commit, and each rule is a call to the regex engine."""
    return _kept_rules(content).apply_rules(path)


@lru_cache(8)
def _kept_rules(content: bytes) -> HelmIgnore:
    return HelmIgnore.parse(content, ".helmignore")


def _rule(line: str) -> _Rule:
    """Compile a rule. Short ones are kept, since most charts have those of `helm create`, at every commit."""
    return _kept_rule(line) if len(line) <= _MAX_KEPT_RULE_LENGTH else _compiled_rule(line)


@lru_cache(256)
def _kept_rule(line: str) -> _Rule:
    return _compiled_rule(line)


def _compiled_rule(line: str) -> _Rule:
    if "**" in line:
        raise ValueError("Helm does not support **")
    pattern = line.removeprefix("!").removesuffix("/")
    matches = path_glob(pattern.removeprefix("/"), doublestar=False)
    return _Rule(matches, "/" in pattern, line[-1] == "/", line[0] == "!")
