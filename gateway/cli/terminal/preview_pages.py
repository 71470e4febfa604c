"""Asks for a preview page by page, and joins the pages."""

from collections import defaultdict
from typing import NamedTuple

from gateway.cli.terminal.client import PAGE, PLANES, Client, Json, ReplyError, errors_of, field_of
from gateway.cli.terminal.differences import OBJECT_FIELDS
from gateway.cli.terminal.failures import CommandError
from gateway.cli.terminal.proposals import Proposal

_FIELD = "gitOpsPreview"
_NODES = [_FIELD, "apps", "nodes"]
_PAGE_SIZE = 100
_MOST_STARTS = 3
DOCUMENT = f"""query Preview($repo: String!, $revision: String!, $base: String, $first: Int!, $after: String) {{
  {_FIELD}(repoUrl: $repo, revision: $revision, base: $base) {{
    baseCommit commit complete reason
    apps(first: $first, after: $after) {{ stale {PAGE} nodes {{
      plane namespace name difference environment automated
      spec {{ path before after }}
      risks {{ kind message }}
      changes {{
        complete reason
        values {{ path before after }}
        images {{ repository before after }}
        objects {{ group namespace keptBecause {OBJECT_FIELDS} }}
      }}
    }} }}
  }}
  {PLANES}
}}"""


class Joined(NamedTuple):
    preview: Json  # a GitOpsPreview with all its apps
    app_errors: dict[int, list[str]]  # by the app's position


def ask_preview(client: Client, proposal: Proposal) -> Joined | None:
    """Return None if it failed, with the error noted by the client. One app's errors do not fail the command."""
    for _ in range(_MOST_STARTS):
        try:
            return _ask_pages(client, proposal)
        except _BaseMoved:
            continue
    raise CommandError(f"the base branch moved during each of {_MOST_STARTS} attempts to read the preview; try again")


class _BaseMoved(Exception):
    pass


def _ask_pages(client: Client, proposal: Proposal) -> Joined | None:
    variables = {"repo": proposal.repo_url, "revision": proposal.revision, "base": proposal.base}
    nodes: list[Json] = []
    app_errors: defaultdict[int, list[str]] = defaultdict(list)
    reasons: dict[str, None] = {}
    base_commit, is_stale, size = None, False, _PAGE_SIZE
    while True:
        reply, size = _ask_page(client, variables, size)
        page, errors = field_of(reply, _FIELD), errors_of(reply)
        if not (page and page["apps"]):
            client.take_notes(reply, errors)
            return None
        client.take_notes(reply, [error for error in errors if _position(error) is None])
        if base_commit not in (None, page["baseCommit"]):
            raise _BaseMoved
        for error in errors:
            if (position := _position(error)) is not None:
                app_errors[len(nodes) + position].append(error.message)
        apps, base_commit = page["apps"], page["baseCommit"]
        nodes += apps["nodes"]
        is_stale |= apps["stale"]
        if page["reason"]:
            reasons[page["reason"]] = None
        if not apps["pageInfo"]["hasNextPage"]:
            whole = {"complete": not reasons, "reason": "; ".join(reasons) or None}
            return Joined(page | whole | {"apps": apps | {"nodes": nodes, "stale": is_stale}}, app_errors)
        variables |= {"revision": page["commit"], "after": apps["pageInfo"]["endCursor"]}
        size = min(size + 1, _PAGE_SIZE)


def _ask_page(client: Client, variables: Json, size: int) -> tuple[Json, int]:
    """Halve the page while it is over a limit of time or size. The gateway keeps the work that it has finished."""
    while True:
        reply = client.connection.execute(DOCUMENT, variables | {"first": size}, None)
        limits = [error for error in errors_of(reply) if error.extensions.code == "LIMIT_EXCEEDED"]
        if size == 1 or all(_position(error) is not None for error in limits):
            return reply, size
        size //= 2


def _position(error: ReplyError) -> int | None:
    """Return the place in its page of the app that an error is about, if it is about one."""
    path = error.path or []
    return int(path[3]) if path[:3] == _NODES and len(path) > 3 else None
