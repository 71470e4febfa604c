"""Reads a repository's URL as a user gives it, and tells which URLs in the fleet name that repository."""

import re
from collections.abc import Callable
from functools import cache

from gateway.errors import BadUserInput
from gateway.formats.git_hosts import repository_key

MAX_URL_LENGTH = 1_024

_WITHOUT_HOST = re.compile(r"[\w-]+(/[\w.-]*)*")  # such as `org/name`, which is how CI systems name a repository
_WEB_PAGE = re.compile(r"/(-|tree|blob|pull|commit)(?=/)")


def repository_test(url: str, argument: str) -> Callable[[str], bool]:
    """Return a test for the repository's URLs. The given one may be that of a web page within it."""
    if not url.strip() or len(url) > MAX_URL_LENGTH:
        raise BadUserInput(f"{argument}: expected a URL of at most {MAX_URL_LENGTH:,} characters")
    if _WITHOUT_HOST.fullmatch(url.strip()):
        raise BadUserInput(f"{argument}: it has no host; expected a URL such as https://github.com/org/name")
    key = repository_key(url)
    keys = {key, *(key[: page.start()] for page in _WEB_PAGE.finditer(key))}
    return cache(lambda other: repository_key(other) in keys)
